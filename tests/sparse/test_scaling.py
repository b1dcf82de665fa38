"""inverse_axpy and diag_scale."""

import numpy as np
import pytest

import lattice as lt
from tests.linalg.tall import Placed
from tests.oracle import random_values
from tests.sparse.arrays import (
    Parts,
    assert_equal,
    changed,
    get,
    integers,
    put,
    put_all,
    raises_at,
    raises_in_row,
    small,
    wide,
)

ROWS = 5003


def numbers(*tail, dtype="float64", seed=0):
    return random_values((), (ROWS, *tail), dtype, seed)


def divisors(dtype="float64"):
    values = numbers(dtype=dtype, seed=9)
    return values + np.sign(values)


def by_row(a, x):
    return a.reshape(-1, *[1] * (x.ndim - 1))


def assert_close(found, expected, dtype="float64"):
    assert (found.shape, found.dtype) == (expected.shape, dtype)
    np.testing.assert_allclose(found, expected, rtol=0, atol=50 * np.finfo(dtype).eps)


def around(diagonal, missing=()):
    """A matrix with three entries in each row, among which the diagonal one stands anywhere."""
    rows = np.arange(ROWS)[:, None]
    offsets = np.random.default_rng(0).permuted(np.tile([0, 1, 5], (ROWS, 1)), axis=1)
    offsets[list(missing)] += 1
    data = np.where(offsets == 0, diagonal[:, None], 77).ravel()
    indices = ((rows + offsets) % ROWS).ravel().astype("int32")
    return Parts(3 * np.arange(ROWS + 1, dtype="int32"), indices, data, (ROWS, ROWS))


@pytest.fixture(params=["matrix", "diagonal"])
def operator(request, device):
    def make(diagonal):
        matrix = around(diagonal).on(device)
        return matrix if request.param == "matrix" else matrix.diagonal()

    return make


@pytest.mark.parametrize(
    ("tail", "a_dtype", "dtype"),
    [((), "float64", "float64"), ((3,), "float64", "complex128"), ((), "complex64", "complex64")],
)
def test_inverse_axpy(device, tail, a_dtype, dtype):
    a, x, y = divisors(a_dtype), numbers(*tail, dtype=dtype), Placed(numbers(*tail, dtype=dtype, seed=1), device)
    assert lt.sparse.inverse_axpy(*put_all(device, a, x), y.array) is y.array
    assert_close(y.read(), y.given + wide(x) / by_row(a, x), dtype)


def test_integers_are_divided_as_real_numbers(device):
    found = lt.sparse.inverse_axpy(*put_all(device, np.int32([2, -4]), np.int32([1, 3]), np.ones(2)))
    assert_equal(found, np.array([1.5, 0.25]), device)


@pytest.mark.parametrize(
    ("tail", "dtype", "options"),
    [((), "int32", {}), ((), "int32", {"value": -1}), ((), "int32", {"value": 9}), ((3,), "int64", {"value": 0})],
)
def test_only_marked_rows_are_divided_and_checked(device, tail, dtype, options):
    marker = integers(-1, 3, ROWS, dtype)
    marked = marker == options.get("value", 1)
    a, x, y = divisors(), numbers(*tail), numbers(*tail, seed=1)
    expected = y + x / by_row(a, x)
    a[~marked], x[~marked], y[~marked] = 0, np.nan, -0.0
    found = get(lt.sparse.inverse_axpy(*put_all(device, a, x, y), marker=put(marker, device), **options), device)
    assert_close(found[marked], expected[marked])
    assert found[~marked].tobytes() == y[~marked].tobytes()


def test_a_marker_is_compared_as_an_integer(device):
    ones, marker = np.ones((3, 3)), put([2**62, 2**62 + 1, 1], device)
    found = lt.sparse.inverse_axpy(*put_all(device, ones[0], ones, ones), marker=marker, value=2**62 + 1)
    assert_equal(found, changed(ones, {1: 2}), device)


@pytest.mark.parametrize("zero", [0.0, -0.0])
@pytest.mark.parametrize("position", [0, 2, ROWS - 1])
def test_a_zero_divisor(device, zero, position):
    a, y = changed(divisors(), {position: zero, -1: zero}), Placed(numbers(), device)
    with raises_at(lt.InvalidValueError, "a", position):
        lt.sparse.inverse_axpy(*put_all(device, a, numbers()), y.array)
    y.assert_untouched()


def test_the_first_marked_zero_is_named(device):
    a, x, marker = put_all(device, [0.0, 1, 0, 0], np.ones(4), np.int32([0, 1, 1, 1]))
    y = Placed(np.ones(4), device)
    with raises_at(lt.InvalidValueError, "a", 2):
        lt.sparse.inverse_axpy(a, x, y.array, marker=marker)
    y.assert_untouched()


def test_tiny_and_imaginary_divisors_are_not_zero(device):
    tiny = np.array([5e-324, 1e-200, 1e300])
    assert_equal(lt.sparse.inverse_axpy(*put_all(device, tiny, 2 * tiny, np.ones(3))), np.full(3, 3.0), device)
    a = np.complex64([1j, 2.0**-100 * 1j, 2.0**100])
    assert_close(get(lt.sparse.inverse_axpy(*put_all(device, a, 2 * a, 0 * a)), device), np.full(3, 2), "complex64")


@pytest.mark.parametrize(
    ("tail", "dtype", "beta"),
    [((), "float64", 1), ((), "float64", -0.3), ((3,), "complex128", 1 - 2j), ((), "float32", 0.5)],
)
def test_diag_scale(device, operator, tail, dtype, beta):
    d, x, y = divisors(dtype), numbers(*tail, dtype=dtype), Placed(numbers(*tail, dtype=dtype, seed=1), device)
    assert lt.sparse.diag_scale(operator(d), put(x, device), y.array, beta) is y.array
    assert_close(y.read(), wide(x) / by_row(d, x) + beta * y.given, dtype)


@pytest.mark.parametrize("options", [{}, {"beta": 0}, {"beta": 0.0}])
def test_y_is_not_read_if_beta_is_zero(device, operator, options):
    d, x = divisors(), numbers()
    found = lt.sparse.diag_scale(operator(d), *put_all(device, x, np.full(ROWS, np.nan)), **options)
    assert_close(get(found, device), x / d)


@pytest.mark.parametrize(("tail", "beta"), [((), 1), ((), 0), ((3,), -0.3)])
def test_diag_scale_with_z(device, operator, tail, beta):
    d, x = divisors(), numbers(*tail)
    y, z = Placed(np.full(x.shape, np.nan), device), Placed(numbers(*tail, seed=1), device)
    assert lt.sparse.diag_scale(operator(d), put(x, device), y.array, beta=beta, z=z.array) is y.array
    assert_close(y.read(), x / by_row(d, x))
    assert_close(z.read(), z.given + beta * x / by_row(d, x))


def test_x_may_be_y_or_z(device, operator):
    d, x, other = divisors(), numbers(), numbers(seed=1)
    y = put(x, device)
    assert_close(get(lt.sparse.inverse_axpy(put(d, device), y, y), device), x + x / d)
    y = put(x, device)
    assert_close(get(lt.sparse.diag_scale(operator(d), y, y, 2), device), x / d + 2 * x)
    for start in [(x, other), (other, x)]:
        y, z = put_all(device, *start)
        lt.sparse.diag_scale(operator(d), y if start[0] is x else z, y, beta=2, z=z)
        assert_close(get(y, device), x / d)
        assert_close(get(z, device), start[1] + 2 * x / d)


def test_a_repeated_diagonal_entry_is_summed(device):
    matrix = small([[(0, 0), (1, 9), (0, 2)], [(1, 1), (1, 3)]], 2).on(device)
    assert_equal(lt.sparse.diag_scale(matrix, *put_all(device, [1.0, 1], [0.0, 0])), np.array([0.5, 0.25]), device)


@pytest.mark.parametrize("with_z", [False, True])
@pytest.mark.parametrize(
    ("zero", "missing", "row"),
    [([7, 4000], [], 7), ([], [7, 4000], 7), ([7], [8], 7), ([8], [7], 7), ([0], [], 0), ([], [ROWS - 1], ROWS - 1)],
)
def test_a_zero_or_missing_diagonal(device, with_z, zero, missing, row):
    matrix = around(changed(divisors(), dict.fromkeys(zero, 0)), missing).on(device)
    x, y, z = put(numbers(), device), Placed(numbers(), device), Placed(numbers(), device)
    options = {"beta": 1, "z": z.array} if with_z else {}
    with raises_in_row(lt.InvalidValueError, row):
        lt.sparse.diag_scale(matrix, x, y.array, **options)
    with pytest.raises(lt.InvalidValueError, match=rf"\brow {row}\b|\[{row}\]"):
        lt.sparse.diag_scale(matrix.diagonal(), x, y.array, **options)
    y.assert_untouched()
    z.assert_untouched()


@pytest.mark.parametrize(
    ("last", "ncols"), [([], 2), ([(1, 3), (1, -3)], 2), ([(0, 1)], 1)], ids=["empty", "cancels", "tall"]
)
def test_every_row_needs_a_diagonal(device, last, ncols):
    with raises_in_row(lt.InvalidValueError, 1):
        lt.sparse.diag_scale(small([[(0, 1)], last], ncols).on(device), *put_all(device, np.ones(2), np.ones(2)))


def test_a_wide_matrix_has_a_whole_diagonal(device):
    matrix = small([[(2, 1), (0, 2)], [(1, 4)]], 3).on(device)
    assert_equal(lt.sparse.diag_scale(matrix, *put_all(device, [1.0, 1], [0.0, 0])), np.array([0.5, 0.25]), device)


@pytest.mark.parametrize("shape", [(0,), (0, 3)])
def test_no_rows(device, shape):
    x, y, z = (np.zeros(shape) for _ in range(3))
    assert lt.sparse.inverse_axpy(np.zeros(0), x, y) is y
    assert lt.sparse.diag_scale(small([], 0).on(device), x, y) is y
    assert lt.sparse.diag_scale(np.zeros(0), x, y, beta=1, z=z) is y
