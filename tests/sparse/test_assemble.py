"""From triplets to a matrix."""

import numpy as np
import pytest
import scipy.sparse

import lattice as lt
from tests.sparse.arrays import (
    INTEGERS,
    MANY,
    PATTERNS,
    assembled,
    assert_all_equal,
    assert_equal,
    assert_matrix,
    changed,
    exact,
    get,
    integers,
    put_all,
    raises_at,
    raises_in_row,
    rough,
    row_numbers,
    sample,
    skewed,
    small,
)


@pytest.fixture(params=[False, True], ids=["ascending", "diagonal_first"])
def first(request):
    return request.param


def assert_assembles(device, rows, cols, values, shape, first=False):
    given = put_all(device, rows, cols, values)
    found = lt.sparse.assemble(*given, shape, diagonal_first=first)
    assert_matrix(found, assembled(rows, cols, values, shape, first), device)
    assert_all_equal(given, (rows, cols, values), device)


def triplets(pattern, dtype="float64", index="int32"):
    parts = sample(pattern, index=index)
    order = np.random.default_rng(0).permutation(len(parts.data))
    return row_numbers(parts.indptr)[order], parts.indices[order], exact(len(order), dtype), parts.shape


@pytest.mark.parametrize("pattern", PATTERNS)
def test_rows_of_every_length(device, first, pattern):
    assert_assembles(device, *triplets(pattern), first)


@pytest.mark.parametrize(
    ("dtype", "index"),
    [("float32", "int32"), ("complex64", "int32"), ("complex128", "int64"), ("int32", "int32"), ("int64", "int64")],
)
def test_duplicates_are_rounded_once(device, dtype, index):
    assert_assembles(device, *triplets("edges", dtype, index))


@pytest.mark.parametrize("size", [1, 2, 4095, 4096, 4097, 6144, 6145, MANY])
@pytest.mark.parametrize("side", [1, 40])
def test_many_duplicates(device, first, size, side):
    assert_assembles(device, skewed(size, side), skewed(size, side, seed=1), exact(size), (side, side), first)


def test_against_scipy(device):
    rows, cols, values, shape = skewed(MANY, 20_000), integers(0, 30_000, MANY, seed=1), rough(MANY), (20_000, 30_000)
    found = lt.sparse.assemble(*put_all(device, rows, cols, values), shape)
    expected, sizes = (scipy.sparse.coo_array((v, (rows, cols)), shape).tocsr() for v in (values, np.abs(values)))
    np.testing.assert_array_equal(get(found.indptr, device), expected.indptr)
    np.testing.assert_array_equal(get(found.indices, device), expected.indices)
    assert (np.abs(get(found.data, device) - expected.data) <= 1e-14 * sizes.data).all()


def test_the_diagonal_comes_first_where_there_is_one(device):
    rows, cols = np.int32([3, 1, 2, 1, 1, 2, 1, 0, 3]), np.int32([2, 2, 1, 1, 0, 0, 1, 0, 0])
    found = lt.sparse.assemble(*put_all(device, rows, cols, np.arange(9.0)), (4, 3), diagonal_first=True)
    assert_matrix(found, small([[(0, 7)], [(1, 9), (0, 4), (2, 1)], [(0, 5), (1, 2)], [(0, 8), (2, 0)]], 3), device)


def test_zeros_are_kept(device):
    found = lt.sparse.assemble(*put_all(device, np.int32([1, 0, 1]), np.int32([0, 1, 0]), [2.0, 0, -2]), (2, 2))
    assert_matrix(found, small([[(1, 0)], [(0, 0)]], 2), device)


def test_nan_and_inf_stay_in_their_entries(device):
    rows, cols, values, shape = triplets("edges")
    assert_assembles(device, rows, cols, changed(values, {0: np.nan, 9: np.inf, 30_000: np.inf}), shape)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (5000, 4)])
def test_no_entries(device, first, shape):
    none = np.zeros(0, "int32")
    found = lt.sparse.assemble(none, none, np.zeros(0, "complex64"), shape, diagonal_first=first)
    assert found.device == "cpu"
    assert_matrix(found.to(device), small([[]] * shape[0], shape[1], "complex64"), device)


@pytest.mark.parametrize("ncols", [2**31, 2**32 + 1, 2**40, 2**62, 2**63 - 1])
def test_huge_numbers_of_columns(device, first, ncols):
    rng = np.random.default_rng(0)
    pool = np.array([*range(40), *rng.integers(0, ncols, 40), ncols - 2, ncols - 1])
    assert_assembles(device, rng.integers(0, 70, 9001), rng.choice(pool, 9001), exact(9001), (70, ncols), first)


@pytest.mark.parametrize("shape", [(256, 256), (257, 256), (65536, 65536), (65537, 65536), (3, 2**31 - 1)])
def test_the_corners_of_a_matrix_whose_keys_just_fill_a_word(device, first, shape):
    rows, cols = (np.int32([0, 1, n - 2, n - 1])[integers(0, 4, 200, seed=seed)] for seed, n in enumerate(shape))
    assert_assembles(device, rows, cols, exact(200), shape, first)


@pytest.mark.parametrize(("rows_dtype", "cols_dtype"), [("int32", "int64"), ("int32", "int32")])
def test_narrow_indices_in_a_wide_matrix(device, rows_dtype, cols_dtype):
    last = min(2**40 - 1, np.iinfo(cols_dtype).max)
    rows, cols = np.array([1, 0, 1], rows_dtype), np.array([last, 5, 0], cols_dtype)
    found = lt.sparse.assemble(*put_all(device, rows, cols, [1.0, 2, 3]), (2, 2**40))
    assert found.shape == (2, 2**40)
    assert [get(part, device).tolist() for part in (found.indptr, found.indices)] == [[0, 1, 3], [5, 0, last]]


def test_the_matrix_does_not_share_its_inputs(device):
    given = put_all(device, np.int32([0, 1]), np.int32([1, 0]), [1.0, 2])
    found = lt.sparse.assemble(*given, (2, 2))
    for array in given:
        lt.sparse.fill(array, 0)
    assert_matrix(found, small([[(1, 1)], [(0, 2)]], 2), device)


@pytest.mark.parametrize(("name", "size"), [("rows", 30), ("cols", 50)])
@pytest.mark.parametrize(("dtype", "bad"), [("int32", None), ("int32", -1), ("int64", 2**32), ("int64", -(2**63))])
@pytest.mark.parametrize("position", [0, 17, 20_010])
def test_an_index_out_of_range(device, name, size, dtype, bad, position):
    indices = {"rows": integers(0, 30, 20_011, dtype), "cols": integers(0, 50, 20_011, dtype)}
    indices[name][position::1001] = bad or size
    with raises_at(lt.InvalidIndexError, name, position):
        lt.sparse.assemble(*put_all(device, *indices.values(), np.ones(20_011)), (30, 50))


def test_the_first_fault_is_named_whichever_array_has_it(device):
    early, late, values = put_all(device, np.int32([0, 9, 0, 0]), np.int32([0, 0, 0, 9]), np.ones(4))
    with raises_at(lt.InvalidIndexError, "rows", 1):
        lt.sparse.assemble(early, late, values, (2, 2))
    with raises_at(lt.InvalidIndexError, "cols", 1):
        lt.sparse.assemble(late, early, values, (2, 2))


@pytest.mark.parametrize(("shape", "name"), [((0, 3), "rows"), ((3, 0), "cols")])
def test_an_empty_matrix_has_no_index(device, shape, name):
    with raises_at(lt.InvalidIndexError, name, 0):
        lt.sparse.assemble(*put_all(device, np.int32([0]), np.int32([0]), [1.0]), shape)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_exact_edge_of_overflow(device, dtype, sign):
    edge = np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    rows, cols = np.array([9, 7, 0, 7, 9, 7], dtype), np.array([1, 2, 0, 2, 1, 2], dtype)
    values = np.array([edge - sign, edge, 5, sign, sign, -sign], dtype)
    found = lt.sparse.assemble(*put_all(device, rows, cols, values), (10, 3))
    assert_equal(found.data, np.array([5, edge, edge], dtype), device)
    values[[3, 4]] += sign
    with raises_in_row(lt.SumOverflowError, 7):
        lt.sparse.assemble(*put_all(device, rows, cols, values), (10, 3))
