import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lattice as lt
from lattice.runtime.devices import find_device
from tests import oracle
from tests.expressions import RandomExpressions, dense, field_of, refused, rolled, sample, site_einsum, widened
from tests.oracle import DTYPES, EXTENTS, LAYOUTS, SIMD

SITES = [(), (3,), (2, 2), (5,), (4, 3)]
LATTICE_AXES = (0, 1, 2, 3)
# Tiles, blocks and clusters hold a power of two, or three times one.
LENGTHS = sorted({factor * 2**k + step for k in range(21) for factor in (1, 3) for step in (-1, 0, 1)} - {0})


def assert_total(found, terms, axes=None):
    terms = widened(terms)
    expected = terms.sum(axes)
    assert (type(found), found.shape, found.dtype) == (type(expected), expected.shape, expected.dtype)
    if terms.dtype.kind == "i":
        np.testing.assert_array_equal(found, expected)
    else:
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13 * abs(terms).sum(axes).max())


def assert_is(found, expected):
    expected = widened(expected)[()]
    assert type(found) is type(expected)
    np.testing.assert_equal(found, expected)


def assert_all_reductions(operand, values):
    """One pass, and so one kernel."""
    values = widened(values)
    extremes = [] if values.dtype.kind == "c" else [("max", operand), ("min", operand)]
    total, norm, *ends = lt.reduce_many([("sum", operand), ("norm2", operand), *extremes])
    assert_total(total, values, tuple(range(operand.lattice.ndim)) if isinstance(operand, lt.Expression) else None)
    assert_total(norm, (values.conj() * values).real)
    if extremes:
        assert_is(ends[0], values.max())
        assert_is(ends[1], values.min())


def small_values(shape, dtype="float64", seed=0):
    values = np.asarray(oracle.random_values((), shape, dtype, seed))
    return np.asarray(values % 2001 - 1000) if values.dtype.kind == "i" else values


def views_of(memory, device):
    """Moves a one-dimensional array once, and gives a function that finds a view's twin in it."""
    if device == "cpu":
        return lambda view: view
    owner = lt.Lattice(memory.shape).field(memory).to(device)
    return lambda view: oracle.DeviceView(owner, view, view.ctypes.data - memory.ctypes.data)


@pytest.mark.parametrize(
    ("layout", "site", "dtype"),
    [(layout, SITES[(n + 2) % 5], DTYPES[n]) for n, layout in enumerate([*LAYOUTS, lt.Checkerboard(0)])],
    ids=str,
)
def test_the_sum_of_a_field(device, layout, site, dtype):
    field, values = sample(device, site, dtype, layout)
    assert_total(lt.sum(field), values, LATTICE_AXES)


@pytest.mark.parametrize(
    ("layout", "site", "dtype"), [(layout, SITES[n], DTYPES[(n + 3) % 6]) for n, layout in enumerate(LAYOUTS)], ids=str
)
def test_every_reduction_of_a_field(device, layout, site, dtype):
    assert_all_reductions(*sample(device, site, dtype, layout))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("complex128", LAYOUTS[0]), ("complex128", LAYOUTS[0])),
        (("complex64", lt.Planar()), ("float64", lt.EvenOdd())),
        (("int32", SIMD), ("complex128", lt.Checkerboard(1))),
    ],
    ids=["alike", "complex with real", "integer with checkerboard"],
)
def test_inner_conjugates_its_first_operand(device, first, second):
    (a, x), (b, y) = sample(device, (3,), *first), sample(device, (3,), *second, seed=1)
    assert_total(lt.inner(a, b), x.conj() * y)


@pytest.mark.parametrize(("site", "dtype", "layout"), [((), "complex128", None), ((3, 3), "float32", SIMD)], ids=str)
def test_weights_for_each_site_or_component(device, site, dtype, layout):
    (a, x), (b, y) = sample(device, (3, 3)), sample(device, (3, 3), seed=1)
    weight, w = sample(device, site, dtype, layout, seed=2)
    w = w if site else w[..., None, None]
    assert_total(lt.inner(a, b, weight=weight), w * x.conj() * y)
    assert_total(lt.norm2(a, weight.real), w.real * abs(x) ** 2)


def test_a_mask_as_a_weight_and_no_weight(device):
    a, x = sample(device, (4, 3), indices="sc")
    early = a.lattice.coordinate("t") < 3
    masked, whole, product = lt.reduce_many([("norm2", a, early), ["norm2", a, None], ("inner", a, a, None)])
    assert_total(masked, abs(x[:3]) ** 2)
    assert_total(whole, abs(x) ** 2)
    assert_total(product, x.conj() * x)


def test_shifts_contractions_constants_and_coordinates(device):
    (link, u), (psi, v) = sample(device, (3, 3), layout=lt.EvenOdd()), sample(device, (3,), "complex64", seed=1)
    matrix, y = dense((2, 3)), np.indices(EXTENTS[::-1])[2]
    for steps, factor in [(1, 0.5), (-3, 2.0)]:
        hop = lt.einsum("ab,bc,c->a", matrix, link, lt.shift(psi, "t", steps)) * factor + psi.lattice.coordinate("y")
        values = site_einsum("ab,bc,c->a", matrix, u, rolled(v, 3, steps)) * factor + y[..., None]
        assert_all_reductions(hop, values)
        # The same kernel must read the constant again.
        matrix *= 1j


def test_coordinates_alone():
    lattice = lt.Lattice(EXTENTS)
    t, _, y, _ = np.indices(EXTENTS[::-1])
    assert_all_reductions(lattice.coordinate("t") - 3 * lattice.coordinate("y"), t - 3 * y)


@pytest.mark.parametrize("seed", range(300, 304))
def test_random_expressions(device, seed):
    source = RandomExpressions(seed, device)
    a = source.expression(depth=2)
    b = source.expression(a.expression.site_shape, depth=2)
    total, product, least = lt.reduce_many(
        [("sum", a.expression), ("inner", a.expression, b.expression), ("min", b.expression.real)]
    )
    tolerances = {"rtol": 0, "atol": 1e-13 * source.scale**2 * a.values.size, "err_msg": f"{a.text}, {b.text}"}
    np.testing.assert_allclose(total, a.values.sum(tuple(range(source.dimensions))), **tolerances)
    np.testing.assert_allclose([product, least], [np.vdot(a.values, b.values), b.values.real.min()], **tolerances)


@pytest.mark.parametrize(("dtype", "sign"), [("float64", -1), ("int32", 1)])
def test_a_checkerboards_other_parity_counts_as_zero(device, dtype, sign):
    values = sign * (1 + abs(small_values(EXTENTS[::-1], dtype)))
    field = field_of(values, device, lt.Checkerboard(1))
    assert_all_reductions(field, oracle.represented(values, 4, lt.Checkerboard(1)))


def test_expressions_of_checkerboards(device):
    (even, x), (odd, y) = (sample(device, (), "float64", lt.Checkerboard(p), seed=p) for p in (0, 1))
    # What is not finite on the other parity must not be seen.
    poisoned = field_of(np.where(x != 0, 2.0, np.nan), device)
    apart, shifted, product, below, filled = lt.reduce_many(
        [
            ("inner", even, odd),
            ("inner", even, lt.shift(odd, "z", 1)),
            ("inner", even, poisoned),
            ("max", -abs(even)),
            ("sum", even + 1),
        ]
    )
    assert (apart, below) == (0, 0)
    assert_total(shifted, x * rolled(y, 2))
    assert_total(product, 2 * x)
    assert_total(filled, x + 1)


@pytest.mark.parametrize("operation", ["inner", "sum"])
def test_sites_of_more_than_144_words(device, operation):
    site, extents = (5, 7, 11), (4, 6, 2, 3)
    (a, x), (b, y) = (
        sample(device, site, extents=extents),
        sample(device, site, "float32", lt.Planar(), extents=extents),
    )
    if operation == "inner":
        weight, w = sample(device, (), "float64", extents=extents)
        assert_total(lt.inner(a, b, weight), w[..., None, None, None] * x.conj() * y)
    else:
        assert_total(lt.sum(2 * a - b), 2 * x - y, LATTICE_AXES)


def test_lists_are_paired_and_a_single_operand_goes_with_each(device):
    (a, x), (b, y), (c, z) = (sample(device, (3,), seed=seed) for seed in range(3))
    for found, terms in [
        (lt.inner([a, b], c), [x.conj() * z, y.conj() * z]),
        (lt.inner(a, (b, c)), [x.conj() * y, x.conj() * z]),
        (lt.inner([a, b], [b, c]), [x.conj() * y, y.conj() * z]),
        (lt.inner([a], b), [x.conj() * y]),
    ]:
        assert isinstance(found, list)
        for member, own in zip(found, terms, strict=True):
            assert_total(member, own)


def test_a_list_of_different_sites_and_kinds(device):
    pairs = [sample(device, (2, 3)), sample(device, (), "int32", SIMD), sample(device, (5,), "float32", lt.Planar())]
    pairs.append(pairs[0])
    for found, (_, values) in zip(lt.sum([field for field, _ in pairs]), pairs, strict=True):
        assert_total(found, values, LATTICE_AXES)


VIEWS = {
    "0-d": lambda: small_values((), "float32"),
    "F order": lambda: np.asfortranarray(small_values((3, 5, 7), "complex128")),
    "strided and reversed": lambda: small_values((9, 14), "int32")[::-2, 1::3],
    "broadcast": lambda: np.broadcast_to(small_values((5, 1, 3)), (2, 5, 7, 3)),
    "misaligned": lambda: oracle.misaligned(small_values((1031,), "complex64"), 1),
    "big-endian": lambda: small_values((3, 2, 5, 4, 7), ">f8"),
    "8-d": lambda: oracle.scattered(small_values((2, 3, 1, 4, 2, 3, 5, 2)), np.random.default_rng(1)),
}


@pytest.mark.parametrize("name", VIEWS)
def test_plain_arrays(device, name):
    view = VIEWS[name]()
    array = oracle.place(view, device)
    assert_total(lt.sum(array), view)
    assert_all_reductions(array, view)


def test_plain_arrays_pair_by_index_and_not_by_address(device):
    a, b = small_values((5, 5), "complex128"), np.asfortranarray(small_values((5, 5), "float32", 1))[::-1]
    weight = small_values((5, 1), seed=2)
    assert_total(lt.inner(*(oracle.place(view, device) for view in (a, b, weight))), weight * a.conj() * b)


def test_torchs_tensors_and_lazy_views(device):
    torch = pytest.importorskip("torch")
    values = small_values((1031,), "complex128")
    tensor = torch.tensor(values, device={"cpu": "cpu", "gpu": "cuda"}[device], requires_grad=True)
    assert_total(lt.sum(tensor), values)
    assert_total(lt.sum(tensor.conj()), values.conj())
    assert_total(lt.inner(tensor.conj(), tensor), values * values)
    assert_is(lt.max(tensor.conj().imag), -values.imag.min())


def test_a_tensor_that_was_seen_before_is_taken_as_it_is_now_and_not_kept(device):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(12.0, dtype=torch.float64, device=device.replace("gpu", "cuda"))
    assert [lt.sum(view) for view in (tensor, tensor[:6], tensor[::2], tensor)] == [66, 15, 30, 66]
    assert lt.sum(tensor.resize_(3)) == 3
    assert lt.sum(tensor.set_(torch.ones_like(tensor))) == 3
    alive = weakref.ref(tensor.untyped_storage())
    del tensor
    assert alive() is None


def test_a_lazily_negated_integer_sum_is_checked_with_its_sign(device):
    torch = pytest.importorskip("torch")

    def negated(*rows):
        return lt.Lattice((2, len(rows))).field(
            torch._neg_view(torch.tensor(rows, device=device.replace("gpu", "cuda")))
        )

    assert lt.slice_sum(negated([2**62, 2**62], [-5, 2**32], [0, 0])).tolist() == [-(2**63), 5 - 2**32, 0]
    assert lt.sum(negated([2**62, 2**62])) == -(2**63)
    for function in (lt.slice_sum, lt.sum):
        with pytest.raises(OverflowError):
            function(negated([-(2**62), -(2**62)]))


def test_jax_arrays(device):
    jax = pytest.importorskip("jax")
    values = small_values((1031,))
    assert_all_reductions(jax.device_put(values, jax.devices(device)[0]) * 2, 2 * values)


@pytest.mark.gpu
def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    values = small_values((9, 14), "int32")
    assert_all_reductions(cupy.asarray(values)[::-2, 1::3], values[::-2, 1::3])
    assert_is(lt.sum(cupy.zeros((0, 3))), 0.0)


@pytest.mark.parametrize(("dtype", "start"), [("float64", 0), ("float32", 1), ("int32", 0)])
def test_lengths_round_every_tile_and_cluster(device, dtype, start):
    # Whole numbers sum exactly, and none is zero, so one element too many or too few shows.
    memory = np.random.default_rng(0).integers(1, 100, LENGTHS[-1] + 2).astype(dtype)
    twin, values = views_of(memory, device), memory[start:]
    sums, norms = np.cumsum(widened(values)), np.cumsum(widened(values) ** 2)
    for n in LENGTHS:
        array = twin(values[:n])
        assert (lt.sum(array), lt.norm2(array)) == (sums[n - 1], norms[n - 1]), n


def test_the_extremes_at_either_end_of_every_length(device):
    memory = np.arange(LENGTHS[-1] + 2.0)
    twin = views_of(memory, device)
    for n in LENGTHS:
        array = twin(memory[2 : n + 2])
        assert lt.reduce_many([("max", array), ("min", array)]) == [n + 1, 2], n


def test_lengths_of_arrays_that_are_read_in_tiles(device):
    memory = np.random.default_rng(0).integers(1, 100, 2**18 + 2).astype(float)
    twin = views_of(memory, device)
    for n in LENGTHS[: LENGTHS.index(2**17 + 1) + 1]:
        a, b = memory[:n], memory[: 2 * n : 2]
        assert lt.inner(twin(a), twin(b)) == (a * b).sum(), n


@pytest.mark.parametrize(("shape", "dtype"), [((0,), "float32"), ((3, 0, 2), "int32"), ((0, 0), ">c8")], ids=str)
def test_an_empty_array(device, shape, dtype):
    values = np.empty(shape, dtype)
    array = values if device == "cpu" else oracle.DeviceView(lt.Lattice((1,)).zeros(device=device), values, 0)
    zero = widened(values).sum()
    assert_is(lt.sum(array), zero)
    assert_is(lt.inner(array, array, array, reproducible=True), zero)
    assert_is(lt.norm2(array), zero.real)
    for function, name in [(lt.max, "max"), (lt.min, "min")] * (values.dtype.kind != "c"):
        with refused(ValueError, f"an empty array has no {name}", device):
            function(array)


def test_a_view_of_more_than_2_to_the_31_elements(device):
    # Element (i, j) is memory[i + j], so only the very last one is the largest.
    rows, columns = 2**16 + 1, 2**15 + 1
    memory = (np.arange(rows + columns - 1) % 251).astype(np.float32)
    memory[-1] = 1000
    array = views_of(memory, device)(np.lib.stride_tricks.sliding_window_view(memory, columns))
    running = np.cumsum(np.append(0, memory.astype(np.int64)))
    assert lt.sum(array) == (running[columns:] - running[:-columns]).sum()
    assert lt.max(array) == 1000


@pytest.mark.gpu
def test_a_dense_array_of_more_than_2_to_the_31_elements():
    cupy = pytest.importorskip("cupy")
    count, marks = 2**31 + 11, {0: 10, 2**31 - 1: 100, 2**31: -1000, 2**31 + 10: 10000}
    # In our own memory, which CuPy's pool would keep from the later tests.
    field = lt.Lattice((count,)).zeros(dtype="float32", device="gpu")
    array = cupy.asarray(field)
    array[:] = 1
    for index, value in marks.items():
        array[index] = value
    total, norm = (count - len(marks) + sum(value**power for value in marks.values()) for power in (1, 2))
    assert (lt.sum(array), lt.sum(array, reproducible=True), lt.norm2(array)) == (total, total, norm)
    assert lt.reduce_many([("max", array), ("min", array)]) == [10000, -1000]


@pytest.mark.parametrize("step", [1, 2], ids=["flat", "in tiles"])
def test_a_nan_wins_wherever_it_lies(device, step):
    count = 2**17 + 37
    clean = small_values((step * count,))
    # In each lane, warp, block and stream, and in the ragged end.
    for place in sorted({*(2**k - d for k in range(18) for d in (0, 1)), count // 3, count - 20, count - 1}):
        memory = clean.copy()
        memory[step * place] = math.copysign(math.nan, place % 2 - 0.5)
        array = views_of(memory, device)(memory[::step])
        assert np.isnan(lt.reduce_many([("max", array), ("min", array)])).all(), place


@pytest.mark.parametrize(
    "values",
    [
        [np.inf] * 3,
        [-np.inf] * 3,
        [-np.inf, 1, np.inf],
        [np.inf, np.nan, -np.inf],
        [np.nan] * 3,
        [5e-324, 1e-323, 1e-320],
    ],
    ids=str,
)
def test_special_values(device, values):
    values = np.array(values)
    array = oracle.place(values, device)
    assert_is(lt.max(array), values.max())
    assert_is(lt.min(array), values.min())
    with np.errstate(invalid="ignore"):
        assert_is(lt.sum(array), values.sum())


def test_single_precision_is_multiplied_and_summed_in_double(device):
    for value in (2.0**100, 2.0**-100, 1 + 2.0**-20):
        array = oracle.place(np.full(1000, value, np.float32), device)
        assert (lt.sum(array), lt.norm2(array)) == (1000 * value, 1000 * value**2)


def integers(row, device):
    """Spread among zeros, so that they meet only in the tree's last layers."""
    values = np.zeros(2**17, np.int64)
    values[np.linspace(0, values.size - 1, len(row)).astype(int)] = row
    return oracle.place(values, device)


@pytest.mark.parametrize(
    "row",
    [
        [2**62, 2**62, 2**62, -(2**62) - 1],
        [-(2**63), 2**63 - 1, -(2**63), 1],
        [2**53, 1],
        [2**63 - 1] * 9 + [-(2**63)] * 9,
    ],
)
def test_integer_sums_are_exact_to_the_ends_of_int64(device, row):
    assert_is(lt.sum(integers(row, device)), sum(row))


@pytest.mark.parametrize("row", [[-(2**63)] * 2, [2**63 - 1] * 2, [2**53 + 1, 2**53], [-1, -2]])
def test_integer_extremes_are_exact(device, row):
    array = oracle.place(np.array(row), device)
    for found, expected in zip(lt.reduce_many([("max", array), ("min", array)]), (max(row), min(row)), strict=True):
        assert_is(found, expected)


def test_integer_products_are_exact(device):
    # The products pass int64, and their sum does not.
    a, b = [2**34 + 1, 2**34 + 3, 7], [2**33 + 5, -(2**33) - 1, 3]
    assert_is(lt.inner(integers(a, device), integers(b, device)), sum(x * y for x, y in zip(a, b, strict=True)))
    assert_is(lt.norm2(integers([3037000499, 1], device)), 3037000499**2 + 1)


@pytest.mark.parametrize("reproducible", [False, True])
def test_integers_beside_real_numbers_do_not_wrap_round(device, reproducible):
    large, halves = (oracle.place(np.full(4, value), device) for value in (2**32, 0.5))
    assert_is(lt.norm2(large, halves, reproducible=reproducible), 2.0**65)
    # Here only the sum over a site would.
    field, weight = field_of(np.full((2, 3), 2 * 10**9, np.int32), device, dimensions=1), np.ones(2)
    weight = field_of(weight, device, dimensions=1)
    assert_is(lt.inner(field, field, weight, reproducible=reproducible), 2.4e19)


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lt.sum, [[2**62, 2**62]]),
        (lt.sum, [[-(2**63), -1]]),
        # These wrap round to small numbers.
        (lt.sum, [[2**62] * 4 + [5]]),
        (lt.norm2, [[2**32, 1]]),
        (lt.norm2, [[3037000500]]),
        (lt.inner, [[2**36, 2**36], [2**36, -(2**36)]]),
    ],
)
def test_integer_overflow_raises(device, function, rows):
    with pytest.raises(OverflowError, match="overflows int64: convert the values to float64") as caught:
        function(*(integers(row, device) for row in rows))
    assert isinstance(caught.value, lt.LatticeError)
    assert function(*(integers([3], device) for _ in rows)) == (3 if function is lt.sum else 9)


def test_every_call_is_one_launch(device, monkeypatch):
    backend, starts = type(find_device(device)), []
    starter = backend.starter

    def counted(*arguments):
        start = starter(*arguments)
        return lambda *own: (starts.append(start), start(*own))[1]

    # Long enough for several blocks, and of extents for which no other test has prepared a call.
    extents = (22, 26, 14, 6)
    a, b, c = (sample(device, (3,), seed=seed, extents=extents)[0] for seed in range(3))
    whole, out = sample(device, (), "int64", extents=extents)[0], lt.Lattice((1,)).zeros(device=device)
    monkeypatch.setattr(backend, "starter", counted)
    for call in [
        lambda: lt.sum(a),
        lambda: lt.sum(whole),
        lambda: lt.inner([a, b], c),
        lambda: lt.inner(a, b, out=out),
        lambda: lt.reduce_many([("sum", a), ("norm2", b), ("max", abs(lt.shift(c, 0)))], reproducible=True),
    ]:
        starts.clear()
        call()
        assert len(starts) == 1


def test_a_result_is_the_callers_own_and_follows_the_data():
    values = np.ones((*EXTENTS[::-1], 3), complex)
    field = lt.Lattice(EXTENTS).field(values)
    first = lt.sum(field)
    values *= 2
    assert (lt.sum(field).tolist(), first.tolist()) == ([768] * 3, [384] * 3)
    assert first.flags.writeable


def test_calls_from_many_threads(device):
    values = [small_values((2**17 + 1,), seed=seed) for seed in range(3)]
    arrays = [oracle.place(own, device) for own in values]

    def work(number):
        array = arrays[number % 3]
        return {(lt.sum(array), lt.norm2(array), lt.max(array)) for _ in range(20)}

    with ThreadPoolExecutor(6) as threads:
        for number, results in enumerate(threads.map(work, range(12))):
            [(total, norm, largest)], own = results, values[number % 3]
            assert_total(total, own)
            assert_total(norm, own**2)
            assert_is(largest, own.max())


def test_the_thread_count_changes_no_bit(run_python):
    script = """if True:
        import numpy as np, lattice as lt
        values = np.random.default_rng(0).normal(size=2**20)
        print([float(x) for x in (lt.sum(values), lt.norm2(values), lt.inner(values[: 2**19], values[::2]))])"""
    outputs = {run_python("-c", script, OMP_NUM_THREADS=threads).stdout for threads in (1, 2, 7)}
    assert len(outputs) == 1
    assert outputs.pop().startswith("[")


def zeros(site=(), dtype=complex, extents=EXTENTS, **options):
    return lt.Lattice(extents).zeros(site, dtype, **options)


ONES = np.ones((3, 3))
MISTAKES = [
    (lambda: lt.sum(3.0), TypeError, "got float: .*np.asarray"),
    (lambda: lt.sum([1, 2]), TypeError, "got int: a list holds several"),
    (lambda: lt.sum([[ONES]]), TypeError, "got list"),
    (lambda: lt.sum(zeros() for _ in range(2)), TypeError, "got generator: a list holds several"),
    (lambda: lt.sum(ONES, out=np.zeros(2)[0]), TypeError, r"got float64: for one entry, give a\[k : k \+ 1\]"),
    (lambda: lt.sum(ONES, out=[np.zeros(())]), TypeError, "out must be an array to write into, got list"),
    (lambda: lt.norm2([ONES.copy() for _ in range(129)]), ValueError, "limit is 128.* results at a time"),
    (lambda: lt.max([ONES] * 1025), ValueError, "1,025 results of one launch"),
    (lambda: lt.norm2(zeros((3, 3)), zeros((3,), float)), ValueError, r"as many axes, as in w\[:, None\]"),
    (lambda: lt.max(None), TypeError, "got NoneType"),
    (lambda: lt.sum(ONES > 0), TypeError, "dtype bool is not supported"),
    (lambda: lt.sum(np.ma.masked_array(ONES)), TypeError, "masked array"),
    (lambda: lt.sum([]), ValueError, "the list is empty"),
    (lambda: lt.reduce_many([]), ValueError, "the list is empty"),
    (lambda: lt.inner([ONES] * 2, [ONES] * 3), ValueError, "the lists have 2 and 3 members"),
    (lambda: lt.inner(zeros(), ONES), TypeError, r"lat\.field\(array\)"),
    (lambda: lt.inner(ONES, zeros()), TypeError, r"lat\.field\(array\)"),
    (lambda: lt.norm2(zeros(), weight=ONES), TypeError, "beside a field, every operand"),
    (lambda: lt.inner(zeros(), zeros(extents=(4, 6))), ValueError, "different lattices"),
    (lambda: lt.inner(zeros((3,)), zeros((1,))), ValueError, r"one site shape, got \(3,\) and \(1,\)"),
    (lambda: lt.inner(zeros((3,), indices="s"), zeros((3,), indices="c")), ValueError, "spin against colour"),
    (lambda: lt.norm2(zeros(), zeros((3,), float)), ValueError, "one number for each site or component"),
    (lambda: lt.norm2(zeros(), zeros()), TypeError, "a norm's weight must be real"),
    (lambda: lt.norm2(ONES, ONES + 0j), TypeError, "a norm's weight must be real"),
    (lambda: lt.inner(ONES, ONES[:1]), ValueError, r"one shape, got \(3, 3\) and \(1, 3\)"),
    (lambda: lt.sum([ONES, ONES[:0]]), ValueError, "one shape"),
    (lambda: lt.norm2(ONES, ONES[0]), ValueError, r"as many axes, as in w\[:, None\]"),
    (lambda: lt.norm2(ONES, ONES[:2]), ValueError, r"the weight has shape \(2, 3\)"),
    (lambda: lt.max(zeros()), TypeError, "no order for max"),
    (lambda: lt.min(ONES + 0j), TypeError, "no order for min"),
    (lambda: lt.sum(lt.einsum("ii->", ONES)), ValueError, "no field in it"),
    (lambda: lt.reduce_many(zeros()), TypeError, "expected a list such as"),
    (lambda: lt.reduce_many(3), TypeError, "expected a list such as"),
    (lambda: lt.reduce_many(("sum", ONES)), TypeError, "each reduction is a name and its arguments"),
    (lambda: lt.reduce_many([()]), TypeError, "each reduction is a name and its arguments"),
    (lambda: lt.reduce_many([(lt.sum, ONES)]), TypeError, "each reduction is a name and its arguments"),
    (lambda: lt.reduce_many([("mean", ONES)]), ValueError, "unknown reduction 'mean': use one of sum, inner"),
    (lambda: lt.reduce_many([("inner", ONES)]), TypeError, "inner takes 2 operand.* perhaps a weight, got 1"),
    (lambda: lt.reduce_many([("max", ONES, ONES)]), TypeError, "max takes 1 operand.*, got 2"),
    (lambda: lt.sum(ONES, reproducible="yes"), TypeError, "reproducible must be True or False"),
    (lambda: lt.sum(ONES, reproducible=[]), TypeError, "reproducible must be True or False"),
    (lambda: lt.sum(ONES, cluster=8), TypeError, "cluster must be True, False, or None"),
]


@pytest.mark.parametrize(("call", "kind", "message"), MISTAKES, ids=[message for *_, message in MISTAKES])
def test_mistakes(call, kind, message):
    with refused(kind, message):
        call()


@pytest.mark.gpu
def test_operands_on_two_devices():
    for a, b in [(zeros(), zeros(device="gpu")), (ONES, oracle.place(ONES, "gpu"))]:
        with refused(ValueError, "the operands lie on cpu and on gpu:0", "gpu"):
            lt.inner(a, b)
