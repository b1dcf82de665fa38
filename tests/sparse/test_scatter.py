"""scatter_add, its plan, and scatter_constant."""

import numpy as np
import pytest

import lattice as lt
from lattice.sparse import tuning
from tests.linalg.tall import Placed
from tests.sparse.arrays import (
    INTEGERS,
    MANY,
    PATTERNS,
    added,
    assert_bits,
    assert_equal,
    changed,
    exact,
    get,
    integers,
    pointers,
    put,
    put_all,
    raises_at,
    rough,
    row_lengths,
    row_numbers,
    skewed,
)


def planned(x, index, values):
    shape = x.shape if hasattr(x, "shape") else x.__cuda_array_interface__["shape"]
    return lt.sparse.ScatterPlan(index, shape[0]).add(x, values)


@pytest.fixture(params=["once", "plan"])
def add(request):
    return planned if request.param == "plan" else lt.sparse.scatter_add


def shuffled(pattern, dtype="int32"):
    """Indices, and the size that they are for."""
    lengths = row_lengths(pattern)
    return np.random.default_rng(0).permutation(row_numbers(pointers(lengths, dtype))), len(lengths)


def assert_adds(add, device, x, index, values):
    target, given = Placed(x, device), put_all(device, index, values)
    assert add(target.array, *given) is target.array
    np.testing.assert_array_equal(target.read(), added(x, index, values), strict=True)
    assert_equal(given[0], index, device)
    assert_equal(given[1], values, device)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_indices_that_repeat_in_every_way(device, add, pattern):
    index, size = shuffled(pattern)
    assert_adds(add, device, exact(size), index, exact(len(index), seed=1))


@pytest.mark.parametrize(
    ("dtype", "values_dtype", "index_dtype"),
    [
        ("float32", "float32", "int64"),
        ("float32", "float64", "int32"),
        ("float64", "int32", "int32"),
        ("complex64", "complex64", "int32"),
        ("complex128", "float64", "int64"),
        ("int32", "int32", "int32"),
        ("int64", "int64", "int64"),
    ],
)
def test_sums_are_rounded_once(device, add, dtype, values_dtype, index_dtype):
    index, size = shuffled("edges", index_dtype)
    assert_adds(add, device, exact(size, dtype), index, exact(len(index), values_dtype, seed=1))


@pytest.mark.parametrize("width", [1, 3, 33])
def test_a_second_axis(device, add, width):
    index, size = shuffled("edges")
    assert_adds(add, device, exact((size, width)), index, exact((len(index), width), seed=1))


@pytest.mark.parametrize(
    ("tail", "dtype", "value"), [((), "float64", 0.25), ((3,), "float64", -2), ((), "complex64", 1j), ((), "int32", 1)]
)
def test_one_number_for_all(device, add, tail, dtype, value):
    index, size = shuffled("edges")
    x = exact((size, *tail), dtype)
    assert_equal(add(*put_all(device, x, index), value), added(x, index, value), device)


def test_a_few_indices_into_a_long_array(device, add):
    assert_adds(add, device, exact(MANY), np.int32([MANY - 1, 0, 70_000, 0]), exact(4))


@pytest.mark.parametrize("size", [0, 5])
def test_no_indices(device, add, size):
    x, none = put(np.arange(float(size)), device), np.zeros(0, "int32")
    assert add(x, none, np.zeros(0)) is x
    assert add(x, none, 1.0) is x
    assert lt.sparse.scatter_constant(x, none, 1.0) is x
    assert_equal(x, np.arange(float(size)), device)


def test_entries_that_no_index_names_keep_their_bits(device, add):
    x = np.array([-0.0, 1, np.nan, -0.0, 2, -np.inf, -0.0])
    found = add(*put_all(device, x, np.int32([4, 1, 4]), np.ones(3)))
    assert_bits(get(found, device), changed(x, {1: 2, 4: 4}))


def test_nan_and_inf_stay_in_their_entries(device, add):
    index, size = shuffled("edges")
    assert_adds(add, device, exact(size), index, changed(exact(len(index)), {0: np.nan, 9: np.inf, 30_000: np.inf}))


@pytest.mark.parametrize("tail", [(), (3,)])
@pytest.mark.parametrize(("count", "size"), [(MANY, 1000), (20_011, MANY), (50, 3)])
def test_a_plan_gives_the_same_bits_as_one_call(device, tail, count, size):
    index = skewed(count, size)
    plan = lt.sparse.ScatterPlan(put(index, device), size)
    for seed in range(2):
        x, values = rough((size, *tail), seed), rough((count, *tail), seed + 2)
        once = get(lt.sparse.scatter_add(*put_all(device, x, index, values)), device)
        assert_bits(get(plan.add(*put_all(device, x, values)), device), once)
        bound = 1e-13 * added(np.abs(x), index, np.abs(values))
        assert (np.abs(once - added(x, index, values)) <= bound).all()


@pytest.mark.parametrize("count", [20_011, 20_480])
@pytest.mark.parametrize(("tail", "dtype"), [((), "float64"), ((2,), "float64"), ((), "complex128"), ((), "int32")])
def test_values_too_many_for_the_cache(device, monkeypatch, count, tail, dtype):
    monkeypatch.setattr(tuning, "DETOUR", tuning.DetourSizes(64, 1000, 16))
    index = integers(0, 3000, count)
    assert_adds(planned, device, exact((3000, *tail), dtype), index, exact((count, *tail), dtype))
    assert_equal(planned(*put_all(device, np.zeros(3000), index), 2), 2.0 * np.bincount(index, minlength=3000), device)
    x, values = rough((3000, *tail)), rough((count, *tail), 1)
    once, again = (get(add(*put_all(device, x, index, values)), device) for add in (lt.sparse.scatter_add, planned))
    assert_bits(again, once)


def test_one_plan_serves_any_dtype_and_width(device):
    index = skewed(5000, 100)
    plan = lt.sparse.ScatterPlan(put(index, device), 100)
    for tail, dtype in [((), "float64"), ((33,), "float64"), ((), "int32"), ((), "complex64"), ((), "float64")]:
        x, values = exact((100, *tail), dtype), exact((5000, *tail), dtype)
        assert_equal(plan.add(*put_all(device, x, values)), added(x, index, values), device)


@pytest.mark.parametrize("index", [[2, 0, 2], [0, 2, 2]], ids=["unsorted", "sorted"])
def test_a_plan_has_its_own_copy_of_the_index(device, index):
    given = put(index, device, "int32")
    plan = lt.sparse.ScatterPlan(given, 3)
    lt.sparse.fill(given, 1)
    assert_equal(plan.add(*put_all(device, np.zeros(3), np.ones(3))), np.array([1.0, 0, 2]), device)


@pytest.mark.parametrize(
    ("tail", "dtype", "index_dtype", "value"),
    [
        ((), "float64", "int32", -0.0),
        ((3,), "float64", "int32", np.nan),
        ((), "complex64", "int64", 1 - 2j),
        ((), "int64", "int32", 2**62 + 1),
    ],
)
@pytest.mark.parametrize("count", [1, 20_011])
def test_scatter_constant(device, tail, dtype, index_dtype, value, count):
    values, index = exact((30_000, *tail), dtype), skewed(count, 30_000, index_dtype)
    x = Placed(values, device)
    assert lt.sparse.scatter_constant(x.array, put(index, device), value) is x.array
    values[index] = value
    assert_bits(x.read(), values)


@pytest.mark.parametrize(
    ("dtype", "bad"), [("int32", 100), ("int32", -1), ("int32", -(2**31)), ("int64", 2**32 + 1), ("int64", -(2**63))]
)
@pytest.mark.parametrize("position", [0, 5, 20_010])
def test_an_index_out_of_range(device, dtype, bad, position):
    index = integers(0, 100, 20_011, dtype)
    index[position::1001] = bad
    x, (index, values) = Placed(exact(100), device), put_all(device, index, np.ones(len(index)))
    for call in [
        lambda: lt.sparse.scatter_add(x.array, index, values),
        lambda: lt.sparse.scatter_add(x.array, index, 1.0),
        lambda: lt.sparse.scatter_constant(x.array, index, 1.0),
        lambda: lt.sparse.ScatterPlan(index, 100),
    ]:
        with raises_at(lt.InvalidIndexError, "index", position):
            call()
    x.assert_untouched()


@pytest.mark.parametrize(
    ("dtype", "tail", "bound"), [("int32", (), 2**12), ("int64", (), 2**44), ("int64", (3,), 2**44)]
)
@pytest.mark.parametrize("pattern", ["third", "gaps"])
def test_integers_at_indices_that_repeat(device, pattern, dtype, tail, bound):
    index, size = shuffled(pattern, dtype)
    x, values = (np.random.default_rng(n).integers(-bound, bound, (n, *tail), dtype) for n in (size, len(index)))
    assert_adds(lt.sparse.scatter_add, device, x, index, values)
    target = Placed(x, device)
    with raises_at(lt.InvalidIndexError, "index", 7):
        lt.sparse.scatter_add(target.array, *put_all(device, changed(index, {7: size, -1: -1}), values))
    target.assert_untouched()


def test_an_empty_array_has_no_index(device, add):
    with raises_at(lt.InvalidIndexError, "index", 0):
        add(np.zeros(0), *put_all(device, np.int32([0]), [1.0]))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize("one_number", [False, True])
def test_the_exact_edge_of_overflow(device, add, dtype, sign, repeats, one_number):
    edge = np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    index = put(np.tile(np.arange(10, dtype=dtype)[::-1], repeats), device)
    values = sign if one_number else put(np.full(10 * repeats, sign, dtype), device)
    start = np.full(10, edge - sign * repeats, dtype)
    assert_equal(add(put(start, device), index, values), np.full(10, edge, dtype), device)
    start[[7, 9]] += sign
    x = Placed(start, device)
    with raises_at(lt.SumOverflowError, "x", 7):
        add(x.array, index, values)
    x.assert_untouched()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_only_the_result_must_fit(device, add, dtype):
    most = np.iinfo(dtype).max
    # The values for x[0] add up to twice the most, and those for x[1] pass it on their way.
    x, index, values = [-most, 0], [0, 0, 1, 1, 1], [most, most, most, most, -most]
    found = add(*(put(array, device, dtype) for array in (x, index, values)))
    assert_equal(found, np.array([most, most], dtype), device)


def test_wide_values_do_not_wrap_into_a_narrow_array(device, add):
    x, index = put([1, 2], device, "int32"), put([0, 0, 1], device, "int32")
    add(x, index, put([2**40, 3 - 2**40, 5], device))
    with raises_at(lt.SumOverflowError, "x", 1):
        add(x, index, put([1, 1, 2**32], device))
    with pytest.raises(lt.SumOverflowError):
        add(x, index, 2**32)
    with pytest.raises(lt.SumOverflowError):
        lt.sparse.scatter_constant(x, index, 2**31)
    assert_equal(x, np.int32([4, 7]), device)
