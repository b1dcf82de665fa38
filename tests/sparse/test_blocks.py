"""A rank's rows as a diagonal block and an off-diagonal block."""

import numpy as np
import pytest

import lattice as lt
from tests.sparse.arrays import (
    PATTERNS,
    Parts,
    assert_all_equal,
    assert_equal,
    assert_matrix,
    changed,
    get,
    integers,
    put,
    raises_at,
    row_numbers,
    sample,
    small,
)

DIAG = small([[(1, 1), (0, 2)], [], [], [(0, 3)]], 2)
OFFD = small([[(2, 4)], [(1, 5), (0, 6)], [], []], 3)


def assert_splits(device, parts, first, end):
    diag, offd, col_map = lt.sparse.split(parts.on(device), first, end)
    expected = parts.split(first, end)
    assert_matrix(diag, expected[0], device)
    assert_matrix(offd, expected[1], device)
    assert_equal(col_map, expected[2], device)


def inner_first(parts, first, end, columns=None):
    """The rows with their entries from the diagonal block in front."""
    order = np.lexsort(((parts.indices < first) | (parts.indices >= end), row_numbers(parts.indptr)))
    return Parts(parts.indptr, (parts.indices if columns is None else columns)[order], parts.data[order], parts.shape)


def chosen_rows(parts):
    longest = np.diff(parts.indptr).argmax()
    return changed(integers(0, parts.shape[0], 9001 if parts.shape[0] > 999 else 20), {3: longest, 11: longest})


def lists(arrays, device):
    return [get(array, device).tolist() for array in arrays]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_split(device, pattern):
    assert_splits(device, sample(pattern), 300, 600)


@pytest.mark.parametrize(("first", "end"), [(0, 997), (0, 0), (500, 500), (997, 997), (0, 1), (996, 997)])
def test_split_with_a_block_that_is_empty_or_nearly(device, first, end):
    assert_splits(device, sample("ragged"), first, end)


@pytest.mark.parametrize("nrows", [0, 3])
def test_split_with_no_entries(device, nrows):
    assert_splits(device, small([[]] * nrows, 9), 2, 5)


def test_the_map_has_only_the_columns_in_use(device):
    assert_splits(device, sample("ragged", ncols=2**31 - 1), 2**29, 2**30)


@pytest.mark.parametrize("ncols", [2**40, 2**62])
def test_a_huge_number_of_columns(device, ncols):
    base, first = sample("ragged", "complex128", "int64"), ncols // 2
    pool = np.concatenate([first + np.arange(-5, 500), integers(0, ncols, 490, "int64"), [0, ncols - 1]])
    parts = Parts(base.indptr, pool[base.indices], base.data, (base.shape[0], ncols))
    diag, offd, col_map = lt.sparse.split(parts.on(device), first, first + 400)
    expected = parts.split(first, first + 400)
    assert_matrix(diag, expected[0], device)
    assert_matrix(offd, expected[1], device)
    assert_equal(col_map, expected[2], device)
    found = lt.sparse.copy_rows(diag, offd, first_col=first, col_map=col_map)
    assert_all_equal(found, inner_first(parts, first, first + 400).arrays, device)


@pytest.mark.parametrize(("first", "end"), [(-1, 1), (2, 1), (0, 4)])
def test_a_block_lies_within_the_matrix(device, first, end):
    with pytest.raises(lt.InvalidValueError):
        lt.sparse.split(OFFD.on(device), first, end)


@pytest.mark.parametrize("chosen", [False, True], ids=["all", "chosen"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_rows_from_both_blocks(device, pattern, chosen):
    parts = sample(pattern)
    *blocks, col_map = parts.split(300, 600)
    blocks = [block.on(device) for block in blocks]
    inside = (parts.indices >= 300) & (parts.indices < 600)
    unmapped = np.where(inside, parts.indices, -1 - np.searchsorted(col_map, parts.indices)).astype("int32")
    rows = chosen_rows(parts)
    given = put(rows, device) if chosen else None
    for columns, table in [(None, put(col_map, device)), (unmapped, None)]:
        expected = inner_first(parts, 300, 600, columns)
        expected = expected.rows(rows) if chosen else expected
        assert_all_equal(lt.sparse.copy_rows(*blocks, given, first_col=300, col_map=table), expected.arrays, device)
    assert_equal(lt.sparse.row_nnz(*blocks, given), np.diff(expected.indptr), device)


@pytest.mark.parametrize("pattern", ["third", "gaps"])
def test_rows_from_one_block(device, pattern):
    parts = sample(pattern)
    diag, rows = parts.on(device), chosen_rows(parts)
    assert_equal(lt.sparse.row_nnz(diag), np.diff(parts.indptr), device)
    assert_equal(lt.sparse.row_nnz(diag, rows=put(rows, device)), np.diff(parts.indptr)[rows], device)
    assert_all_equal(lt.sparse.copy_rows(diag), parts.arrays, device)
    indptr, indices, data = parts.rows(rows).arrays
    found = lt.sparse.copy_rows(diag, None, put(rows, device), first_col=11)
    assert_all_equal((found.indptr, found.indices, found.data), (indptr, indices + 11, data), device)


def test_a_map_need_not_rise(device):
    found = lt.sparse.copy_rows(DIAG.on(device), OFFD.on(device), [1, 0, 2], first_col=10, col_map=[70, 5, 30])
    assert lists(found, device) == [[0, 2, 5, 5], [5, 70, 11, 10, 30], [5, 6, 1, 2, 4]]


def test_the_rows_are_a_copy(device):
    diag = DIAG.on(device)
    for array in lt.sparse.copy_rows(diag):
        lt.sparse.fill(array, 9)
    assert_matrix(diag, DIAG, device)


@pytest.mark.parametrize(("rows", "indptr"), [([], [0]), ([2, 2], [0, 0, 0])])
def test_no_rows_or_only_empty_ones(device, rows, indptr):
    arguments = DIAG.on(device), OFFD.on(device), put(rows, device, "int32")
    assert_equal(lt.sparse.row_nnz(*arguments), np.zeros(len(rows), "int32"), device)
    assert_all_equal(lt.sparse.copy_rows(*arguments), (np.int32(indptr), np.int32([]), np.zeros(0)), device)


def test_a_block_with_no_columns(device):
    none = small([[]] * 4, 0).on(device)
    found = lt.sparse.copy_rows(DIAG.on(device), none, col_map=np.zeros(0, "int32"))
    assert_all_equal(found, DIAG.arrays, device)
    assert_all_equal(lt.sparse.copy_rows(none, OFFD.on(device)), (OFFD.indptr, -1 - OFFD.indices, OFFD.data), device)


@pytest.mark.parametrize(("first", "dtype"), [(2**31 - 3, "int32"), (2**31 - 1, "int64"), (2**62, "int64")])
def test_columns_become_int64_where_they_must(device, first, dtype):
    found = lt.sparse.copy_rows(DIAG.on(device), OFFD.on(device), first_col=first)
    assert_equal(found.indices, np.array([first + 1, first, -3, -2, -1, first], dtype), device)


def test_a_wide_map_gives_wide_columns(device):
    found = lt.sparse.copy_rows(DIAG.on(device), OFFD.on(device), col_map=put([7, 2**40, 2**62], device))
    assert_equal(found.indices, np.array([1, 0, 2**62, 2**40, 7, 0]), device)


def test_columns_do_not_wrap(device):
    with pytest.raises((lt.InvalidValueError, lt.SumOverflowError)):
        lt.sparse.copy_rows(DIAG.on(device), first_col=2**63 - 1)


@pytest.mark.parametrize("name", ["row_nnz", "copy_rows"])
@pytest.mark.parametrize(("dtype", "bad"), [("int32", 4), ("int32", -1), ("int64", 2**32)])
@pytest.mark.parametrize("position", [0, 17, 20_010])
def test_a_row_out_of_range(device, name, dtype, bad, position):
    rows = integers(0, 4, 20_011, dtype)
    rows[position::1001] = bad
    with raises_at(lt.InvalidIndexError, "rows", position):
        getattr(lt.sparse, name)(DIAG.on(device), OFFD.on(device), put(rows, device))


@pytest.mark.parametrize("name", ["row_nnz", "copy_rows"])
def test_the_blocks_have_the_same_rows(device, name):
    with pytest.raises(lt.InvalidValueError):
        getattr(lt.sparse, name)(DIAG.on(device), OFFD.rows([0, 1]).on(device))


def test_the_map_covers_the_block(device):
    with pytest.raises(lt.InvalidValueError, match="col_map"):
        lt.sparse.copy_rows(DIAG.on(device), OFFD.on(device), col_map=put([5, 6], device, "int32"))
