"""reduce_by_key."""

import numpy as np
import pytest

import lattice as lt
from tests.sparse.arrays import (
    INTEGERS,
    MANY,
    PATTERNS,
    assert_all_equal,
    assert_equal,
    changed,
    exact,
    integers,
    pointers,
    put_all,
    raises_at,
    reduced,
    row_lengths,
    row_numbers,
    sorting,
)


def runs(lengths):
    """Pairs that repeat this often. Some runs differ only in a, and some only in b."""
    groups = row_numbers(pointers(lengths))
    return (groups + 1) // 2 - 40, groups // 2 - 9


def assert_reduces(device, *arrays):
    given = put_all(device, *arrays)
    assert_all_equal(lt.sparse.reduce_by_key(*given), reduced(*arrays), device)
    assert_all_equal(given, arrays, device)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_runs_of_every_length(device, pattern):
    a, b = runs(row_lengths(pattern))
    assert_reduces(device, a, b, exact(len(a)))


@pytest.mark.parametrize("size", [0, 1, 2, 2047, 2048, 2049, 8192, 8193, MANY])
def test_pairs_that_all_differ(device, size):
    assert_reduces(device, *runs(np.ones(size, int)), exact(size))


@pytest.mark.parametrize("order", ["ascending", "diagonal_first"])
@pytest.mark.parametrize(("a_dtype", "b_dtype"), [("int32", "int32"), ("int64", "int64"), ("int32", "int64")])
def test_both_orders(device, order, a_dtype, b_dtype):
    a, b = integers(-30, 30, 9001, a_dtype), integers(-30, 30, 9001, b_dtype, seed=1)
    permutation = sorting(a, b, order)
    assert_reduces(device, a[permutation], b[permutation], exact(9001))


def test_keys_that_differ_only_in_their_high_bits(device):
    keys = np.array([-(2**63), -(2**32), 0, 2**32, 2**62, 2**62 + 1, 2**63 - 1])
    a, b = np.repeat(keys, 14), np.tile(np.repeat(keys, 2), 7)
    assert_reduces(device, a, b, exact(len(a)))


def test_no_values(device):
    assert_reduces(device, *runs(row_lengths("ragged")))


def test_values_of_every_kind_are_rounded_once(device):
    a, b = runs(row_lengths("edges"))
    kinds = [((), "float32"), ((), "complex128"), ((), "int32"), ((), "int64"), ((3,), "float64"), ((2,), "complex64")]
    assert_reduces(device, a, b, *(exact((len(a), *tail), dtype) for tail, dtype in kinds))


def test_no_entries_keep_their_second_axis(device):
    assert_reduces(device, *runs([0]), np.zeros((0, 3), "complex64"))


def test_nan_and_inf_stay_in_their_runs(device):
    a, b = runs(row_lengths("edges"))
    assert_reduces(device, a, b, changed(exact(len(a)), {1918: np.nan, 3839: np.inf, 20_000: -np.inf, 30_000: np.nan}))


@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.parametrize("position", [1, 2, 4096, MANY - 1])
def test_falling_keys(device, name, position):
    keys = {"a": np.full(MANY, -5, "int32"), "b": 5 + np.arange(MANY, dtype="int32")}
    keys[name][position::1001] -= 2
    with raises_at(lt.InvalidValueError, "[ab]", position):
        lt.sparse.reduce_by_key(*put_all(device, keys["a"], keys["b"], np.ones(MANY)))


@pytest.mark.parametrize(
    ("b", "position"),
    [([1, 0, 1], 2), ([0, 1, 0], 2), ([0, 2, 1], 2), ([1, 2, 1], 2), ([1, 1, 0, 0, 1], 4), ([1, *[0] * 9000, 1], 9001)],
    ids=range(6),
)
def test_a_diagonal_pair_cannot_excuse_a_pair_that_comes_twice(device, b, position):
    with raises_at(lt.InvalidValueError, "[ab]", position):
        lt.sparse.reduce_by_key(*put_all(device, np.ones(len(b), "int32"), np.int32(b), np.ones(len(b))))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("length", [2, 5000])
def test_the_exact_edge_of_overflow(device, dtype, sign, length):
    edge = np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    a, b = runs([1] * 7 + [length, 1, length])
    values = changed(np.full(len(a), sign, dtype), dict.fromkeys([7, -1], edge - sign * (length - 1)))
    expected = np.array([sign] * 7 + [edge, sign, edge], dtype)
    assert_equal(lt.sparse.reduce_by_key(*put_all(device, a, b, values))[2], expected, device)
    values[[7, -1]] += sign
    # The run is number 7, and starts at entry 7.
    with pytest.raises(lt.SumOverflowError, match=r"\b7\b"):
        lt.sparse.reduce_by_key(*put_all(device, a, b, values))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_only_the_whole_sum_must_fit(device, dtype):
    most = np.iinfo(dtype).max
    values = np.array([most] * 3000 + [-most] * 2999 + [most, most, -most, -1], dtype)
    found = lt.sparse.reduce_by_key(*put_all(device, *runs([5999, 4]), values))
    assert_equal(found[2], np.array([most, most - 1], dtype), device)
