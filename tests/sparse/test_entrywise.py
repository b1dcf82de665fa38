"""fill, scale and narrow."""

import numpy as np
import pytest

import lattice as lt
from tests.linalg.tall import Placed
from tests.sparse.arrays import INTEGERS, MANY, assert_bits, assert_equal, changed, exact, get, integers, put, raises_at


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float64", -0.0), ("float64", 3), ("float32", 0.1), ("complex128", 1 - 2j), ("int32", -7), ("int64", 2**62 + 1)],
)
def test_fill(device, dtype, value):
    for shape in [(1,), (MANY,), (37, 3), (5, 4, 3)]:
        # Its memory starts as NaN, which scaling by zero would not clear.
        x = Placed(np.full(shape, -1 if dtype in INTEGERS else np.nan, dtype), device)
        assert lt.sparse.fill(x.array, value) is x.array
        assert_bits(x.read(), np.full(shape, value, dtype))


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [
        ("float64", 0.1),
        ("float64", np.float32(-3)),
        ("float32", 0.5),
        ("complex128", 2 - 3j),
        ("int32", -7),
        ("int64", 1_000_003),
        ("int64", 0),
    ],
)
def test_scale(device, dtype, factor):
    for shape in [(1,), (MANY,), (37, 3), (5, 4, 3)]:
        values = exact(shape, dtype)
        x = Placed(values, device)
        assert lt.sparse.scale(x.array, factor) is x.array
        np.testing.assert_array_equal(x.read(), values * factor, strict=True)


@pytest.mark.parametrize("name", ["fill", "scale"])
@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_nothing_to_write(name, shape):
    x = np.zeros(shape)
    assert getattr(lt.sparse, name)(x, 2) is x


def test_scaling_by_zero_is_a_product(device):
    x = lt.sparse.scale(put([1, np.nan, np.inf], device), 0.0)
    assert_equal(x, np.array([0, np.nan, np.nan]), device)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_fill_at_the_edge_of_overflow(device, dtype):
    x = put([1, 2, 3], device, dtype)
    for edge, beyond in [(np.iinfo(dtype).max, 1), (np.iinfo(dtype).min, -1)]:
        lt.sparse.fill(x, edge)
        with pytest.raises(lt.SumOverflowError):
            lt.sparse.fill(x, edge + beyond)
        assert_equal(x, np.full(3, edge, dtype), device)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("factor", [2, 3, -2, -7])
def test_scale_at_the_edge_of_overflow(device, dtype, factor):
    limits = np.iinfo(dtype)
    low, high = sorted(
        (abs(edge) // abs(factor)) * (1 if edge * factor > 0 else -1) for edge in (limits.min, limits.max)
    )
    values = changed(np.ones(9001, dtype), {5: low, 8200: high})
    assert get(lt.sparse.scale(put(values, device), factor), device).tolist() == [v * factor for v in values.tolist()]
    for position, changes in [(5, {5: low - 1, 8200: high + 1}), (8200, {8200: high + 1, 9000: low - 1})]:
        x = Placed(changed(values, changes), device)
        with raises_at(lt.SumOverflowError, "x", position):
            lt.sparse.scale(x.array, factor)
        x.assert_untouched()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_least_integer_cannot_be_negated(device, dtype):
    x = Placed(np.array([np.iinfo(dtype).max, 0, np.iinfo(dtype).min], dtype), device)
    with raises_at(lt.SumOverflowError, "x", 2):
        lt.sparse.scale(x.array, -1)
    x.assert_untouched()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_factor_beyond_the_dtype_does_not_wrap(device, dtype):
    x = Placed(np.array([1, 2], dtype), device)
    with pytest.raises(lt.SumOverflowError):
        lt.sparse.scale(x.array, 2 ** np.iinfo(dtype).bits + 1)
    x.assert_untouched()


@pytest.mark.parametrize("size", [0, 1, MANY])
def test_narrow(device, size):
    a = integers(-(2**31), 2**31, size, "int64")
    assert_equal(lt.sparse.narrow(put(a, device)), a.astype("int32"), device)


def test_narrow_copies_what_is_narrow_already(device):
    a = put([1, -2, 3], device, "int32")
    found = lt.sparse.narrow(a)
    lt.sparse.fill(a, 0)
    assert_equal(found, np.int32([1, -2, 3]), device)


@pytest.mark.parametrize("beyond", [2**31, -(2**31) - 1, 2**32, 2**32 + 5, -(2**63), 2**63 - 1])
def test_narrow_at_the_edge_of_overflow(device, beyond):
    a = changed(np.zeros(20_000, "int64"), {0: 2**31 - 1, 1: -(2**31)})
    assert_equal(lt.sparse.narrow(put(a, device)), a.astype("int32"), device)
    for position in (2, 8192, 19_999):
        with raises_at(lt.SumOverflowError, "a", position):
            lt.sparse.narrow(put(changed(a, {position: beyond, 19_999: beyond}), device))
