import itertools
import json

import numpy as np
import pytest

import lattice as lt
from tests import oracle
from tests.oracle import DTYPES, EXTENTS, LAYOUTS

SITES = [(), (2, 2), (5,), (4, 4), (17,), (4, 4, 3, 3)]


def check(values, extents, layout, device, path, axes=None):
    dimensions = len(extents)
    field = lt.Lattice(extents).field(oracle.stored(values, dimensions, layout), layout).to(device)
    values = oracle.represented(values, dimensions, layout)
    for axis in axes or range(dimensions):
        oracle.assert_sums(lt.slice_sum(field, axis, path=path), values, dimensions, axis)


@pytest.mark.parametrize(
    ("site", "layout", "dtype"),
    # A Latin square: every site meets every layout, and every layout every dtype.
    [(site, layout, DTYPES[(i + j) % 6]) for i, site in enumerate(SITES) for j, layout in enumerate(LAYOUTS)],
    ids=str,
)
def test_sites_layouts_and_dtypes(device, path, site, layout, dtype):
    check(oracle.random_values(EXTENTS, site, dtype), EXTENTS, layout, device, path)


@pytest.mark.parametrize("layout", [lt.Lexicographic(), lt.Planar()], ids=str)
def test_an_object_of_20736_components(device, path, layout):
    extents = (3, 2, 5, 4)
    check(oracle.random_values(extents, (4, 4, 3, 3) * 2), extents, layout, device, path)


@pytest.mark.parametrize("colours", [2, 3, 4, 5])
def test_colours(device, path, colours):
    check(oracle.random_values(EXTENTS, (colours, colours)), EXTENTS, lt.Lexicographic(), device, path)


@pytest.mark.parametrize(
    "extents",
    [
        (1,),
        (1031,),
        (1, 1, 1, 1),
        (1, 7, 1, 3),
        (13, 3, 11, 5),
        (2, 65537),
        (3, 5, 7),
        (2, 3, 4, 5, 6),
        (3, 1, 2, 5, 4, 7),
    ],
    ids=str,
)
def test_awkward_extents(device, path, extents):
    check(oracle.random_values(extents, (3,)), extents, lt.Lexicographic(), device, path)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(("site", "dtype"), [((), "float32"), ((3, 3), "complex128")], ids=str)
def test_slices_that_are_split_between_blocks(device, path, layout, site, dtype):
    extents = (22, 26, 18, 4) if site else (68, 74, 62, 4)
    check(oracle.random_values(extents, site, dtype), extents, layout, device, path)


@pytest.mark.parametrize(("site", "dtype"), [((5, 3), "complex128"), ((2,), "float32")], ids=str)
def test_planes_with_long_slices(device, site, dtype):
    extents = (32, 34, 3, 5)
    check(oracle.random_values(extents, site, dtype), extents, lt.Planar(), device, "large")


@pytest.mark.parametrize("parity", [0, 1])
@pytest.mark.parametrize("extents", [(6,), (2, 2), EXTENTS], ids=str)
def test_a_checkerboard_along_x(device, path, parity, extents):
    check(oracle.random_values(extents, (2,)), extents, lt.Checkerboard(parity), device, path, axes=[0])


@pytest.mark.parametrize("seed", range(60))
def test_random_fields_in_random_views(device, seed):
    extents, site, dtype, layout = oracle.random_case(seed)
    rng, dimensions = np.random.default_rng(seed), len(extents)
    values = oracle.random_values(extents, site, np.dtype(dtype).newbyteorder("S" if seed % 7 == 0 else "="), seed)
    array = oracle.stored(values, dimensions, layout)
    array = [array, oracle.scattered(array, rng), oracle.misaligned(array, 2 ** (seed % 4))][seed % 3]
    field = lt.Lattice(extents).field(oracle.place(array, device), layout)
    values = oracle.represented(values, dimensions, layout)
    for axis, path in [(0, "small"), (int(rng.integers(dimensions)), "large")]:
        oracle.assert_sums(lt.slice_sum(field, axis, path=path), values, dimensions, axis)


def test_a_broadcast_view(device, path):
    values = np.broadcast_to(oracle.random_values((4, 1, 2, 1), (1, 3)), (*EXTENTS[::-1], 2, 3))
    field = lt.Lattice(EXTENTS).field(oracle.place(values, device))
    for axis in range(4):
        oracle.assert_sums(lt.slice_sum(field, axis, path=path), values, 4, axis)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_special_value_stays_in_its_slice_and_component(device, path, layout, special):
    values, where = oracle.random_values(EXTENTS, (3,)), (7, 1, 4, 3)
    values.imag[(*where, 1)] = special
    field = lt.Lattice(EXTENTS).field(oracle.stored(values, 4, layout), layout).to(device)
    for axis in range(4):
        sums = lt.slice_sum(field, axis, path=path)
        assert np.isfinite(sums.real).all()
        assert np.argwhere(~np.isfinite(sums.imag)).tolist() == [[where[3 - axis], 1]]
        np.testing.assert_equal(sums.imag[where[3 - axis], 1], special)


def test_single_precision_is_summed_in_double(device, path):
    values = np.ones((2, 4096), np.float32)
    values[0, ::2], values[1] = 2**24, 3e38
    sums = lt.slice_sum(lt.Lattice((4096, 2)).field(values).to(device), path=path)
    assert sums.tolist() == [2048 * (2**24 + 1), 4096 * float(np.float32(3e38))]


def test_integer_sums_are_exact_to_the_ends_of_int64(device):
    rows = [[2**62, 2**62, 2**62, -(2**62) - 1], [-(2**63), 2**63 - 1, -(2**63), 1], [2**53, 1, -2, 2]]
    assert lt.slice_sum(lt.Lattice((4, 3)).field(np.array(rows)).to(device)).tolist() == list(map(sum, rows))


@pytest.mark.parametrize("row", [[2**62, 2**62], [-(2**63), -1]])
def test_an_integer_sum_that_overflows_raises(device, row):
    with pytest.raises(OverflowError, match="slice 1 overflows int64"):
        lt.slice_sum(lt.Lattice((2, 2)).field(np.array([[1, 2], row])).to(device))


def test_every_run_gives_the_same_bits(device, path):
    extents = (22, 26, 18, 4)
    values = oracle.random_values(extents, (3, 3))
    for axis in (0, 3):
        fields = [lt.Lattice(extents).field(values.copy()).to(device) for _ in range(3)]
        assert len({lt.slice_sum(field, axis, path=path).tobytes() for field in fields * 10}) == 1


def test_the_thread_count_changes_no_bit(run_python):
    script = """if True:
        import numpy as np, lattice as lt
        field = lt.Lattice((22, 26, 18, 8)).field(np.random.default_rng(0).normal(size=(8, 18, 26, 22, 9)))
        print([lt.slice_sum(field, axis).tolist() for axis in range(4)])"""
    outputs = {run_python("-c", script, OMP_NUM_THREADS=threads).stdout for threads in (1, 2, 7)}
    assert len(outputs) == 1
    assert outputs.pop().startswith("[[[")


def test_a_result_is_the_callers_own_and_follows_the_data():
    values = np.ones((2, 3))
    field = lt.Lattice((3, 2)).field(values)
    first = lt.slice_sum(field)
    values[1] = 2
    assert (first.tolist(), lt.slice_sum(field).tolist()) == ([3, 3], [3, 6])


def test_axis_names_and_default():
    values = oracle.random_values(EXTENTS)
    field = lt.Lattice(EXTENTS).field(values)
    for axis, number in [(None, 3), ("x", 0), ("y", 1), ("Z", 2), ("t", 3), (-1, 3), (np.int64(1), 1)]:
        oracle.assert_sums(lt.slice_sum(field, axis=axis), values, 4, number)


@pytest.mark.parametrize(
    ("extents", "arguments", "kind", "message"),
    [
        (EXTENTS, {"axis": "w"}, ValueError, "unknown axis 'w'.*0 to 3"),
        (EXTENTS, {"axis": 4}, ValueError, "unknown axis 4"),
        (EXTENTS, {"axis": 1.5}, TypeError, "neither an integer nor a name"),
        (EXTENTS, {"axis": True}, TypeError, "neither an integer nor a name"),
        (EXTENTS, {"axis": [0]}, TypeError, "neither an integer nor a name"),
        ((2, 3, 4), {"axis": "x"}, ValueError, "3 dimensions: use 0 to 2"),
        ((2, 3, 4, 5, 6), {}, ValueError, "no default"),
        (EXTENTS, {"path": "medium"}, ValueError, "unknown path 'medium'"),
    ],
)
@pytest.mark.parametrize("function", [lt.slice_sum, lt.explain])
def test_bad_arguments(function, extents, arguments, kind, message):
    field = lt.Lattice(extents).zeros()
    function(field, 1)
    with pytest.raises(kind, match=message) as caught:
        function(field, **arguments)
    assert isinstance(caught.value, lt.LatticeError)


def test_a_bare_array_is_refused_with_the_remedy():
    with pytest.raises(lt.InvalidTypeError, match=r"\.field\(array\)"):
        lt.slice_sum(np.ones((2, 2)))


@pytest.mark.parametrize("name", ["complexD", "complexF", "colourvectorD"])
def test_grids_memory_gives_grids_sums(device, path, data, name):
    dump = data / "grid" / "layout" / f"{name}_4x6x4x8.bin"
    recorded = json.loads(dump.with_suffix(".json").read_text())
    lanes = recorded["simd_layout"]
    array = np.fromfile(dump, recorded["dtype"]).reshape(*recorded["shape"][:-1], *lanes[::-1])
    field = lt.Lattice(recorded["extents"]).field(array, lt.Simd(lanes)).to(device)
    for axis, pairs in recorded["slice_sum"].items():
        tolerance = 3e-5 if name == "complexF" else 1e-12
        np.testing.assert_allclose(lt.slice_sum(field, axis, path=path), np.array(pairs) @ [1, 1j], 0, tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("extents", [(2**31 + 11, 1), (1301, 1291, 641, 2)], ids=str)
def test_more_than_2_to_the_31_elements(extents):
    cupy = pytest.importorskip("cupy")
    field = lt.Lattice(extents).zeros(dtype="int32", device="gpu")
    flat = cupy.asarray(field).reshape(-1)
    flat[:] = 1
    marks = {0: 10, 2**31 - 1: 100, 2**31: 1000, flat.size - 1: 10000}
    for index, value in marks.items():
        flat[index] += value
    converted = field.to(layout=lt.Simd((1,) * (len(extents) - 1) + (extents[-1],)))
    for axis, path, each in itertools.product(range(len(extents)), ["small", "large"], [field, converted]):
        if extents[axis] < 2**20:
            expected = np.full(extents[axis], flat.size // extents[axis])
            for index, value in marks.items():
                expected[np.unravel_index(index, extents, order="F")[axis]] += value
            np.testing.assert_array_equal(lt.slice_sum(each, axis, path=path), expected)
