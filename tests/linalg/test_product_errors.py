"""A product that is refused names the cause, compiles nothing and writes nothing."""

import numpy as np
import pytest

import lattice as lt
from tests import oracle
from tests.expressions import refused
from tests.linalg.tall import NARROW, ROWS, SITE, Placed, fields, matrix, numbers, stack_of
from tests.oracle import EXTENTS


def read_only(array):
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    else:
        array.__cuda_array_interface__["data"] = (array.__cuda_array_interface__["data"][0], True)
    return array


@pytest.mark.parametrize(
    ("wrong", "kind", "message"),
    [
        ({"B": numbers((ROWS - 1, 2))}, ValueError, "B has 1008 rows, and A has 1009 rows"),
        ({"A": numbers((ROWS, 3, 1))}, ValueError, r"a matrix of vectors is \(K, M\)"),
        ({"A": numbers((ROWS, 3), "int32")}, TypeError, "A has dtype int32"),
        ({"A": numbers((2, 32_769), "float32")}, ValueError, "32,769 vectors.*transposing"),
        ({"B": "vectors"}, TypeError, "B must be an array, a field, or a list"),
        ({"out": numbers((2, 3))}, ValueError, r"out has shape \(2, 3\), and the result has shape \(3, 2\)"),
        ({"out": numbers(NARROW, "complex64")}, TypeError, "out has dtype complex64"),
        ({"out": numbers(NARROW, "float64")}, TypeError, "out has dtype float64, and the result is complex128"),
        ({"out": None, "beta": 1}, ValueError, "needs out="),
        ({"alpha": "2"}, TypeError, "alpha must be a number"),
        ({"conj": "no"}, TypeError, "conj"),
    ],
)
def test_block_inner(device, wrong, kind, message):
    given = {"A": numbers((ROWS, 3)), "B": numbers((ROWS, 2)), "out": numbers(NARROW)}
    assert_refused(lt.block_inner, given | wrong, device, kind, message)


@pytest.mark.parametrize(
    ("wrong", "kind", "message"),
    [
        ({"Y": numbers((ROWS - 1, 2))}, ValueError, "Y has 1008 rows, and X has 1009 rows"),
        ({"C": numbers((2, 3))}, ValueError, r"C has shape \(2, 3\) and needs \(3, 2\)"),
        ({"C": numbers((3,))}, ValueError, r"C has shape \(3,\)"),
        ({"C": numbers((2, 3)), "Y": None}, ValueError, r"C has shape \(2, 3\)"),
        ({"C": numbers((3, 32_769)), "Y": None}, ValueError, "32,769 vectors"),
        ({"C": [["a", "b"]] * 3}, TypeError, "C must be a matrix of numbers"),
        ({"Y": numbers((ROWS, 2), "int64")}, TypeError, "Y has dtype int64"),
        ({"X": numbers((ROWS, 3))}, TypeError, "imaginary part"),
        ({"C": numbers(NARROW)}, TypeError, "imaginary part"),
        ({"alpha": 1j}, TypeError, "imaginary part"),
        ({"beta": 1j}, TypeError, "imaginary part"),
        ({"X": [], "C": [], "Y": None}, ValueError, "give Y"),
    ],
)
def test_block_axpy(device, wrong, kind, message):
    given = {"X": numbers((ROWS, 3), float), "C": numbers(NARROW, float), "Y": numbers((ROWS, 2), float)}
    assert_refused(lt.block_axpy, given | wrong, device, kind, message)


def stack(count, extents=EXTENTS, site=SITE):
    return numbers((count, *extents[::-1], *site))


@pytest.mark.parametrize(
    ("wrong", "kind", "message"),
    [
        ({"right": stack(2, (4, 6, 8, 2))}, ValueError, "a vector of right"),
        ({"right": stack(2, site=(3, 4))}, ValueError, "differ in size"),
        ({"right": []}, ValueError, "right is empty"),
        ({"layout": lt.Planar()}, ValueError, "needs lattice="),
        ({"lattice": EXTENTS}, TypeError, "lattice must be a Lattice"),
        ({"axis": 4}, ValueError, "axis"),
        ({"axis": "x"}, ValueError, "out has shape"),
        ({"momenta": [(1, 0)]}, ValueError, "moment"),
        ({"origin": (0, 0)}, ValueError, "origin"),
        ({"gammas": ["g7"]}, ValueError, "g7"),
        ({"left": stack(3, site=(3, 4)), "right": stack(2, site=(3, 4)), "gammas": ["g5"]}, ValueError, "4 spins"),
    ],
)
def test_slice_inner(device, wrong, kind, message):
    given = {"left": stack(3), "right": stack(2), "out": numbers((EXTENTS[3], *NARROW))}
    assert_refused(lt.slice_inner, given | wrong, device, kind, message)


@pytest.mark.parametrize("shape", [NARROW, (4, 3, 2), (8, 2, 3)])
def test_slice_madd_needs_a_matrix_for_each_slice(device, shape):
    given = {"X": stack(3), "C": numbers(shape), "Y": stack(2)}
    assert_refused(lt.slice_madd, given, device, ValueError, r"needs \(8, 3, 2\)")


def assert_refused(function, arguments, device, kind, message):
    placed = {name: Placed(value, device) for name, value in arguments.items() if isinstance(value, np.ndarray)}
    with refused(kind, message, device):
        function(**arguments | {name: own.array for name, own in placed.items()})
    for own in placed.values():
        own.assert_untouched()


def test_out_may_not_overlap_an_input(device):
    a, b = matrix(device, 3), matrix(device, 2)
    # A call that was accepted must not vouch for other memory.
    lt.block_inner(a.array, b.array, out=Placed(numbers(NARROW), device).array)
    for out in (a[:3, 1:], b[-3:]):
        with refused(ValueError, "out overlaps an input", device):
            lt.block_inner(a.array, b.array, out=out)
    a.assert_untouched()
    b.assert_untouched()


@pytest.mark.parametrize("order", ["C", "F"])
def test_y_may_not_overlap_x(device, order):
    v = matrix(device, 5, form=order)
    lt.block_axpy(v[:, :3], numbers(NARROW), matrix(device, 5, form=order)[:, 3:])
    for y in (v[:, :2], v[:, 2:4], v[::-1, 2::2]):
        with refused(ValueError, "Y overlaps an input", device):
            lt.block_axpy(v[:, :3], numbers(NARROW), y)
    v.assert_untouched()


def test_y_may_not_overlap_c(device):
    x, y = matrix(device, 3), matrix(device, 2)
    with refused(ValueError, "Y overlaps an input", device):
        lt.block_axpy(x.array, y[-3:], y.array)
    y.assert_untouched()


def test_a_field_may_not_be_in_y_twice_or_in_x_too(device):
    v, before = fields(device, 4)
    for y, message in [([v[3], v[3]], "Y overlaps another of its own vectors"), ([v[3], v[1]], "Y overlaps an input")]:
        for function, c in [(lt.block_axpy, numbers(NARROW)), (lt.slice_madd, numbers((EXTENTS[3], *NARROW)))]:
            with refused(ValueError, message, device):
                function(v[:3], c, y)
    np.testing.assert_array_equal(stack_of(v), before)


def test_entries_that_are_written_may_not_share_memory(device):
    x, memory = matrix(device, 3), numbers((ROWS + 1,))
    y, out = (np.lib.stride_tricks.as_strided(memory, (rows, 2), (16, 16)) for rows in (ROWS, 3))
    y, out = oracle.place(y, device), oracle.place(out, device)
    with refused(ValueError, "Y is a view whose entries share memory", device):
        lt.block_axpy(x.array, numbers(NARROW), y)
    with refused(ValueError, "out is a view whose entries share memory", device):
        lt.block_inner(x.array, y, out=out)


def test_read_only_memory(device):
    x, y, out = read_only(matrix(device, 3).array), matrix(device, 2), Placed(numbers(NARROW), device)
    lt.block_axpy(x, np.zeros(NARROW, complex), y.array)
    with refused(ValueError, "Y is read-only", device):
        lt.block_axpy(x, numbers(NARROW), read_only(y.array))
    with refused(ValueError, "out is read-only", device):
        lt.block_inner(x, y.array, out=read_only(out.array))
    y.assert_untouched()
    out.assert_untouched()


@pytest.mark.parametrize("layout", [None, lt.EvenOdd(), lt.Checkerboard(1)], ids=str)
def test_y_may_not_drop_a_parity(device, layout):
    x, _ = fields(device, 3, layout)
    # The first could be written, and must not be.
    y = fields(device, 1)[0] + fields(device, 1, lt.Checkerboard(0))[0]
    before = stack_of(y)
    for function, c in [(lt.block_axpy, numbers(NARROW)), (lt.slice_madd, numbers((EXTENTS[3], *NARROW)))]:
        with refused(ValueError, "drop the other sites", device):
            function(x, c, y)
    np.testing.assert_array_equal(stack_of(y), before)


def test_fields_that_do_not_go_together(device):
    a, _ = fields(device, 2, lt.Simd((1, 2, 1, 1)), indices="sc")
    for b, kind, message in [
        (fields(device, 2, extents=(6, 4, 2, 8))[0], ValueError, "differ in size"),
        (fields(device, 2, site=(3, 4))[0], ValueError, "differ in size"),
        (fields(device, 2, indices="cc")[0], ValueError, "indices differ"),
        (fields(device, 2, lt.Simd((1, 3, 1, 1)))[0], ValueError, "do not nest"),
        ([a[0], numbers((5,))], TypeError, "mixes fields with ndarray"),
    ]:
        with refused(kind, message, device):
            lt.block_inner(a, b)


def test_an_expression_cannot_be_written_to(device):
    (x, y), _ = fields(device, 2)
    with refused(TypeError, "Y has an expression in it", device):
        lt.block_axpy(x, [[1]], 2 * y)


@pytest.mark.gpu
def test_mixed_devices():
    x, y = ({device: matrix(device, count) for device in ("cpu", "gpu")} for count in NARROW)
    small = Placed(numbers(NARROW), "gpu")
    for function, arguments, keywords in [
        (lt.block_inner, (x["cpu"].array, y["gpu"].array), {}),
        (lt.block_inner, ([x["gpu"][:, 0], x["cpu"][:, 1]], y["gpu"].array), {}),
        (lt.block_inner, (x["cpu"].array, y["cpu"].array), {"out": small.array}),
        (lt.block_axpy, (x["gpu"].array, small.given, y["cpu"].array), {}),
        (lt.block_axpy, (x["cpu"].array, small.given, y["gpu"].array), {}),
        (lt.block_axpy, (x["cpu"].array, small.array, y["cpu"].array), {}),
    ]:
        with refused(ValueError, r"cpu.*gpu:0|gpu:0.*cpu", "gpu"):
            function(*arguments, **keywords)
    for placed in (*y.values(), small):
        placed.assert_untouched()
