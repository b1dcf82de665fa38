"""Making, moving, converting and slicing a matrix, and its diagonal."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import lattice as lt
from tests.sparse.arrays import (
    INTEGERS,
    PATTERNS,
    Parts,
    added,
    assert_equal,
    assert_matrix,
    changed,
    exact,
    get,
    integers,
    put,
    raises_at,
    raises_in_row,
    row_numbers,
    sample,
    small,
)

# Its columns are out of order, and one repeats.
TINY = small([[(2, 1), (0, 2), (2, 3)], [], [(1, 4), (2, 5)]], 4)
EMPTY_SHAPES = [(0, 0), (0, 3), (3, 0), (4, 3)]


def empty(shape):
    return small([[]] * shape[0], shape[1])


@pytest.mark.parametrize(
    ("pattern", "dtype", "index"),
    [("one", "float64", "int32"), ("gaps", "complex128", "int64"), ("third", "int32", "int32")],
)
def test_a_matrix_keeps_its_arrays_as_given(device, pattern, dtype, index):
    parts = sample(pattern, dtype, index)
    assert_matrix(parts.on(device), parts, device)


@pytest.mark.parametrize("shape", EMPTY_SHAPES)
def test_no_entries(device, shape):
    matrix = empty(shape).on(device)
    assert_matrix(matrix, empty(shape), device)
    assert_matrix(matrix[:], empty(shape), device)
    assert_matrix(pickle.loads(pickle.dumps(matrix)), empty(shape), device)
    assert_equal(matrix.diagonal(), np.zeros(min(shape)), device)
    assert (matrix.to_scipy().shape, matrix.to_scipy().nnz) == (shape, 0)
    assert lt.sparse.CSR.from_scipy(scipy.sparse.csr_array(shape), device).shape == shape


def test_the_arrays_are_copied(device):
    given = [put(array, device) for array in TINY.arrays]
    matrix = lt.sparse.CSR(*given, TINY.shape)
    for array in given:
        lt.sparse.fill(array, 99)
    assert_matrix(matrix, TINY, device)


@pytest.mark.parametrize(
    ("indptr", "position"),
    [([1, 3, 3, 5], 0), ([-1, 3, 3, 5], 0), ([0, 3, 2, 5], 2), ([0, -1, -2, 5], 1), ([0, 4, 5, 4], 3)],
)
def test_bad_pointers(device, indptr, position):
    count = indptr[-1]
    with raises_at(lt.InvalidValueError, "indptr", position):
        Parts(np.int32(indptr), TINY.indices[:count], TINY.data[:count], TINY.shape).on(device)


@pytest.mark.parametrize("indptr", [[0, 3, 3, 4], [0, 3, 3, 6], [0, 3, 5], [0, 3, 3, 5, 5]])
def test_pointers_that_do_not_match_the_entries_or_the_rows(device, indptr):
    with pytest.raises(lt.InvalidValueError, match="indptr"):
        Parts(np.int32(indptr), TINY.indices, TINY.data, TINY.shape).on(device)


@pytest.mark.parametrize(("index", "bad"), [("int32", 997), ("int32", -1), ("int64", 2**32)])
@pytest.mark.parametrize("position", [0, 8192, 35_020])
def test_a_column_out_of_range(device, index, bad, position):
    parts = sample("uniform", index=index)
    with raises_at(lt.InvalidIndexError, "indices", position):
        Parts(parts.indptr, changed(parts.indices, {position: bad, -1: bad}), parts.data, parts.shape).on(device)


def test_moving(device):
    home = TINY.on("cpu")
    moved = home.to(device)
    assert_matrix(moved, TINY, device)
    assert moved.device == {"cpu": "cpu", "gpu": "gpu:0"}[device]
    assert home.to("cpu") is home
    assert moved.to(device) is moved
    assert moved.to(moved.device) is moved
    assert_matrix(moved.to("cpu"), TINY, "cpu")


def test_an_unknown_device(device):
    with pytest.raises(lt.InvalidValueError, match="tpu"):
        TINY.on(device).to("tpu")


def test_data_may_be_changed_or_assigned(device):
    matrix, x = TINY.on(device), put(np.arange(4.0), device)
    # Anything that the first calls keep must not hold the old values.
    for factor, change in [
        (1, lambda: None),
        (2, lambda: lt.sparse.scale(matrix.data, 2)),
        (5, lambda: setattr(matrix, "data", put(5 * TINY.data, device))),
        (15, lambda: lt.sparse.scale(matrix.data, 3)),
    ]:
        change()
        assert_equal(matrix @ x, factor * np.array([8.0, 0, 14]), device)
        assert_equal(matrix.diagonal(), factor * np.array([2.0, 0, 5]), device)
        np.testing.assert_array_equal(matrix.to_scipy().data, factor * TINY.data)


def test_data_may_be_changed_by_an_operator(device):
    matrix = TINY.on(device)
    matrix.data *= 2
    assert_equal(matrix.data, 2 * TINY.data, device)


def test_data_of_another_length_is_refused(device):
    matrix = TINY.on(device)
    with pytest.raises(lt.InvalidValueError):
        matrix.data = put(np.ones(4), device)
    assert_matrix(matrix, TINY, device)


@pytest.mark.parametrize("name", ["indptr", "indices"])
def test_the_other_arrays_cannot_be_assigned(device, name):
    matrix = TINY.on(device)
    with pytest.raises(AttributeError):
        setattr(matrix, name, put(getattr(TINY, name), device))


@pytest.mark.parametrize("clone", [lambda matrix: pickle.loads(pickle.dumps(matrix)), copy.deepcopy])
def test_pickling(device, clone):
    parts, x = sample("ragged"), exact(997, bits=14)
    matrix = parts.on(device)
    assert_equal(matrix @ put(x, device), parts.scipy() @ x, device)
    twin = clone(matrix)
    lt.sparse.fill(matrix.data, 0)
    assert_matrix(twin, parts, device)
    assert_equal(twin @ put(x, device), parts.scipy() @ x, device)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_from_scipy_in_any_format(device, form, kind):
    dense = exact((6, 8)) * (integers(0, 3, (6, 8)) == 0)
    matrix = lt.sparse.CSR.from_scipy(getattr(scipy.sparse, f"{form}_{kind}")(dense), device=device)
    assert matrix.device.startswith(device)
    np.testing.assert_array_equal(matrix.to_scipy().toarray(), dense, strict=True)


@pytest.mark.parametrize(("dtype", "index"), [("float32", "int32"), ("complex128", "int64"), ("int64", "int64")])
def test_to_scipy_and_back(device, dtype, index):
    parts = sample("ragged", dtype, index)
    converted = parts.on(device).to_scipy()
    assert (type(converted), converted.shape, converted.dtype) == (scipy.sparse.csr_array, parts.shape, dtype)
    np.testing.assert_array_equal(converted.toarray(), parts.scipy().toarray())
    back = lt.sparse.CSR.from_scipy(converted, device)
    assert back.dtype == dtype
    np.testing.assert_array_equal(back.to_scipy().toarray(), parts.scipy().toarray())


def test_conversions_are_copies(device):
    source = TINY.scipy()
    matrix = lt.sparse.CSR.from_scipy(source, device)
    np.testing.assert_array_equal(source.indices, TINY.indices)
    for other in (source, matrix.to_scipy()):
        other.data[:], other.indices[:], other.indptr[:] = 0, 0, 0
    np.testing.assert_array_equal(matrix.to_scipy().toarray(), TINY.scipy().toarray())


def test_from_scipy_is_on_the_cpu_unless_told():
    assert lt.sparse.CSR.from_scipy(TINY.scipy()).device == "cpu"


def test_scipys_arrays_are_checked_too(device):
    source = TINY.scipy()
    source.indices[3] = 4
    with raises_at(lt.InvalidIndexError, "indices", 3):
        lt.sparse.CSR.from_scipy(source, device)


def test_a_huge_number_of_columns(device):
    parts = Parts(np.array([0, 2, 3]), np.array([2**62 - 1, 0, 2**32 + 1]), np.array([1.0, 2, 3]), (2, 2**62))
    matrix = parts.on(device)
    assert_equal(matrix.diagonal(), np.array([2.0, 0]), device)
    assert_matrix(matrix[[1, 0]], parts.rows([1, 0]), device)
    converted = matrix.to_scipy()
    assert (converted.shape, sorted(converted.indices)) == (parts.shape, sorted(parts.indices))


@pytest.mark.parametrize(
    ("pattern", "dtype", "index", "ncols"),
    [
        *[(pattern, "float64", "int32", 997) for pattern in PATTERNS],
        ("edges", "float32", "int32", 5),
        ("edges", "complex128", "int64", 40),
        ("edges", "int32", "int32", 40),
    ],
)
def test_the_diagonal_sums_its_entries_wherever_they_stand(device, pattern, dtype, index, ncols):
    base = sample(pattern, dtype, index, ncols)
    rows, data = row_numbers(base.indptr), exact(len(base.data), dtype)
    indices = np.where((integers(0, 6, len(rows), seed=1) == 0) & (rows < ncols), rows, base.indices)
    on = indices == rows
    found = Parts(base.indptr, indices, data, base.shape).on(device).diagonal()
    assert_equal(found, added(np.zeros(min(base.shape), dtype), rows[on], data[on]), device)


def test_the_diagonal_ignores_nan_and_inf_beside_it(device):
    matrix = small([[(1, np.nan), (0, 2)], [(0, np.inf)], [(2, np.inf), (0, -np.inf)], [(3, np.nan)]], 4).on(device)
    assert_equal(matrix.diagonal(), np.array([2, 0, np.inf, np.nan]), device)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_diagonal_does_not_wrap(device, dtype):
    most = np.iinfo(dtype).max
    rows = [[(row, most - 1), (0 if row else 1, most), (row, 1)] for row in range(10)]
    assert_equal(small(rows, 10, dtype).on(device).diagonal(), np.full(10, most, dtype), device)
    for row in (7, 9):
        rows[row].append((row, 1))
    with raises_in_row(lt.SumOverflowError, 7):
        small(rows, 10, dtype).on(device).diagonal()


@pytest.mark.parametrize(
    "chosen", np.s_[2:5, :, :1, 100:, 7:7, 9:2, -3:, 400:9999, 9999:, ::3, ::-1, 300:5:-7], ids=str
)
def test_a_slice_of_rows(device, chosen):
    parts = sample("edges")
    assert_matrix(parts.on(device)[chosen], parts.rows(range(parts.shape[0])[chosen]), device)


@pytest.mark.parametrize("pattern", ["one", "third", "gaps", "edges"])
def test_rows_that_repeat_and_come_in_any_order(device, pattern):
    parts = sample(pattern)
    longest = np.diff(parts.indptr).argmax()
    rows = changed(integers(0, parts.shape[0], 2500), {3: longest, 2000: longest})
    assert_matrix(parts.on(device)[put(rows, device)], parts.rows(rows), device)


def test_no_rows(device):
    assert_matrix(TINY.on(device)[np.zeros(0, "int32")], empty((0, 4)), device)


def test_rows_from_a_list(device):
    found = TINY.on(device)[[2, 1, 2]]
    assert get(found.indptr, device).tolist() == [0, 2, 2, 4]
    assert get(found.indices, device).tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("chosen", np.s_[:, 0:2])
def test_a_slice_has_its_own_data(device, chosen):
    matrix = TINY.on(device)
    lt.sparse.fill(matrix[chosen].data, 0)
    assert_matrix(matrix, TINY, device)


@pytest.mark.parametrize("bad", [3, -1])
def test_a_row_out_of_range(device, bad):
    with raises_at(lt.InvalidIndexError, "rows", 2):
        TINY.on(device)[put([0, 2, bad, 1, bad], device, "int32")]
