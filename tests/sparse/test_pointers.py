"""From row pointers to row numbers, and back."""

import numpy as np
import pytest

import lattice as lt
from tests.sparse.arrays import (
    INTEGERS,
    MANY,
    PATTERNS,
    assert_equal,
    changed,
    integers,
    pointers,
    put,
    put_all,
    raises_at,
    row_lengths,
    row_numbers,
)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_both_ways(device, pattern, dtype):
    indptr = pointers(row_lengths(pattern), dtype)
    rows = row_numbers(indptr)
    assert_equal(lt.sparse.ptrs_to_indices(put(indptr, device)), rows, device)
    assert_equal(lt.sparse.indices_to_ptrs(put(rows, device), len(indptr) - 1), indptr, device)


@pytest.mark.parametrize(
    ("pattern", "dtype", "table_dtype"),
    [("third", "int32", "int32"), ("gaps", "int32", "int64"), ("edges", "int64", "int64"), ("one", "int32", "int32")],
)
def test_through_a_table_of_row_numbers(device, pattern, dtype, table_dtype):
    lengths = row_lengths(pattern)
    table = integers(0, np.iinfo(table_dtype).max, len(lengths), table_dtype)
    found = lt.sparse.ptrs_to_indices(*put_all(device, pointers(lengths, dtype), table))
    assert_equal(found, np.repeat(table, lengths), device)


@pytest.mark.parametrize("nrows", [0, 1, 5000])
def test_no_entries(device, nrows):
    indptr, none = np.zeros(nrows + 1, "int32"), np.zeros(0, "int32")
    assert_equal(lt.sparse.ptrs_to_indices(put(indptr, device)), none, device)
    assert_equal(lt.sparse.ptrs_to_indices(*put_all(device, indptr, indptr[1:])), none, device)
    assert_equal(lt.sparse.indices_to_ptrs(none, nrows), indptr, "cpu")


@pytest.mark.parametrize("row", [0, 1_000_000, 2_000_002])
def test_one_entry_among_millions_of_rows(device, row):
    indptr = (np.arange(2_000_004) > row).astype("int32")
    assert_equal(lt.sparse.indices_to_ptrs(put([row], device, "int32"), 2_000_003), indptr, device)
    assert_equal(lt.sparse.ptrs_to_indices(put(indptr, device)), np.int32([row]), device)


@pytest.mark.parametrize("position", [2, 3, 2048, 70_000, MANY - 1])
def test_falling_pointers(device, position):
    indptr = 2 * np.arange(MANY, dtype="int32")
    indptr[position::1001] -= 3
    with raises_at(lt.InvalidValueError, "indptr", position):
        lt.sparse.ptrs_to_indices(put(indptr, device))


@pytest.mark.parametrize(
    ("indptr", "position"),
    [([1, 2, 3], 0), ([-1, 0, 3], 0), ([5], 0), ([1, 2, 0], 0), ([0, 2, -4], 2), ([0, 7, 0], 2), ([0, 2**62, 3], 2)],
)
def test_pointers_are_checked_before_they_are_trusted(device, indptr, position):
    with raises_at(lt.InvalidValueError, "indptr", position):
        lt.sparse.ptrs_to_indices(put(indptr, device, "int64"))


def test_a_wild_last_pointer_does_not_hide_an_earlier_fault(device):
    with raises_at(lt.InvalidValueError, "indptr", 2):
        lt.sparse.ptrs_to_indices(put([0, 5, 4, 2**39], device, "int64"))


def test_there_is_at_least_one_pointer():
    with pytest.raises(lt.InvalidValueError, match="indptr"):
        lt.sparse.ptrs_to_indices(np.zeros(0, "int32"))


def test_more_entries_than_an_array_may_have(device):
    with pytest.raises(lt.InvalidValueError):
        lt.sparse.ptrs_to_indices(put([0, 2**41], device, "int64"))


@pytest.mark.parametrize("position", [1, 17, 4096, MANY - 1])
def test_unsorted_rows(device, position):
    rows = 5 + np.arange(MANY, dtype="int32")
    rows[position::1001] -= 2
    with raises_at(lt.InvalidValueError, "rows", position):
        lt.sparse.indices_to_ptrs(put(rows, device), MANY + 5)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_rows_out_of_range(device, dtype):
    rows = np.arange(9000, dtype=dtype)
    with raises_at(lt.InvalidIndexError, "rows", 5000):
        lt.sparse.indices_to_ptrs(put(rows, device), 5000)
    with raises_at(lt.InvalidIndexError, "rows", 0):
        lt.sparse.indices_to_ptrs(put(rows - 1, device), 9000)
    with raises_at(lt.InvalidIndexError, "rows", 17):
        lt.sparse.indices_to_ptrs(put(changed(rows, {17: np.iinfo(dtype).max}), device), 9000)
    with raises_at(lt.InvalidIndexError, "rows", 0):
        lt.sparse.indices_to_ptrs(put(rows, device), 0)


def test_the_first_fault_is_named_whatever_its_kind(device):
    with raises_at(lt.InvalidValueError, "rows", 2):
        lt.sparse.indices_to_ptrs(put([0, 3, 1, 4, 99], device, "int32"), 5)
