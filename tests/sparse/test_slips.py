"""Damaged matrices of other libraries, and arguments as users really give them."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import lattice as lt
from tests.sparse.arrays import added, assert_equal, exact, integers, put, raises_at, raises_in_row, sample


@pytest.mark.parametrize(
    ("indices", "indptr", "error", "name", "position"),
    [
        ([1, 2, 3], [0, 1, 2, 3], lt.InvalidIndexError, "indices", 2),
        ([0, -1, 2], [0, 1, 2, 3], lt.InvalidIndexError, "indices", 1),
        ([0, 10**8, 2], [0, 1, 2, 3], lt.InvalidIndexError, "indices", 1),
        ([0, 1, 2], [0, 10**6, 1, 3], lt.InvalidValueError, "indptr", 2),
    ],
)
@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
def test_scipys_unchecked_structures_are_checked(form, indices, indptr, error, name, position):
    data, side = (np.ones((3, 2, 2)), 6) if form == "bsr" else (np.ones(3), 3)
    damaged = getattr(scipy.sparse, f"{form}_array")((data, indices, indptr), shape=(side, side))
    with raises_at(error, name, position):
        lt.sparse.CSR.from_scipy(damaged)


def test_scipys_matrices_with_parts_of_unequal_length():
    columns, lists = scipy.sparse.csc_array(np.eye(3)), scipy.sparse.lil_array(np.eye(3))
    columns.data = columns.data[:2].copy()
    lists.rows[1].append(2)
    with pytest.raises(lt.InvalidValueError, match="data has length 2"):
        lt.sparse.CSR.from_scipy(columns)
    with raises_in_row(lt.InvalidValueError, 1):
        lt.sparse.CSR.from_scipy(lists)
    with pytest.raises(lt.InvalidValueError, match="two axes"):
        lt.sparse.CSR.from_scipy(scipy.sparse.coo_array(np.ones(3)))


@pytest.mark.parametrize("count", [0, 5000])
@pytest.mark.parametrize("twin", [copy.deepcopy, lambda plan: pickle.loads(pickle.dumps(plan))])
def test_a_plan_can_be_copied(device, twin, count):
    index, values, x = integers(0, 70, count), exact(count), exact(70, seed=1)
    plan = twin(lt.sparse.ScatterPlan(put(index, device), 70))
    assert_equal(plan.add(put(x, device), put(values, device)), added(x, index, values), device)


def test_numpys_error_state_stops_no_call_half_way():
    y, matrix = np.ones(2, "float32"), lt.sparse.assemble([0, 1], [0, 1], [1e300, 2], (2, 2))
    with np.errstate(all="raise"):
        assert matrix.matvec([1.0, 1], out=y).tolist() == [np.inf, 2]
        assert lt.sparse.scatter_constant(y, [0], 1e-60).tolist() == [0, 2]
        assert lt.sparse.scatter_add(y, [0], [1e-60]).tolist() == [0, 2]


def test_empty_lists(device):
    matrix = lt.sparse.assemble([], [], [], (2, 2))
    assert (matrix.dtype, matrix.indices.dtype) == (np.float64, np.int32)
    assert_equal(lt.sparse.scatter_add(put([4, 5], device), [], []), np.array([4, 5]), device)


def test_an_expression_is_read_and_never_written(device):
    parts = sample("ragged")
    matrix = parts.on(device)
    matrix.data = matrix.data * 2
    assert_equal(matrix.data, parts.data * 2, device)
    field = lt.Lattice((3,)).field(np.ones(3)).to(device)
    with pytest.raises(lt.InvalidValueError, match="read-only"):
        lt.sparse.fill(field + 1, 0)


def test_few_wide_rows_and_a_number_with_no_axes(device):
    x, values = exact((4, 3000)), exact((3, 3000), seed=1)
    assert_equal(
        lt.sparse.scatter_add(put(x, device), [0, 3, 3], put(values, device)), added(x, [0, 3, 3], values), device
    )
    assert_equal(lt.sparse.scatter_add(put(x, device), [1, 1], np.array(2.0)), added(x, [1, 1], 2), device)


def test_a_beta_of_zero_leaves_z_alone(device):
    x, y, z = (put([np.inf, 4.0], device) for _ in range(3))
    lt.sparse.diag_scale([1.0, 2], x, y, 0, z=z)
    assert_equal(z, np.array([np.inf, 4]), device)
    assert_equal(y, np.array([np.inf, 2]), device)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda A: A @ A, lt.InvalidTypeError, "x must be a dense array"),
        (lambda A: lt.sparse.diag_scale(A.to_scipy(), [1.0], np.ones(1)), lt.InvalidTypeError, "CSR.from_scipy"),
        (lambda A: A[np.array([True])], lt.InvalidTypeError, "np.flatnonzero"),
        (lambda A: A[[True]], lt.InvalidTypeError, "np.flatnonzero"),
        (lambda A: lt.sparse.inclusive_scan([1, 2**63]), lt.InvalidValueError, "does not fit int64"),
    ],
)
def test_refusals_say_what_to_do(call, error, words):
    with pytest.raises(error, match=words):
        call(lt.sparse.assemble([0], [0], [1.0], (1, 1)))


def test_a_list_beside_other_arrays_is_no_target(device):
    index, values = put([0, 1], device), put([1.0, 2], device)
    for call in (
        lambda: lt.sparse.scatter_add([0.0, 0], index, values),
        lambda: lt.sparse.inclusive_scan(values, out=[0.0, 0]),
        lambda: lt.sparse.assemble(index, index, values, (2, 2)).matvec(values, out=[0.0, 0]),
    ):
        with pytest.raises(lt.InvalidValueError, match="read-only"):
            call()


@pytest.mark.gpu
@pytest.mark.parametrize("was_used", [False, True])
@pytest.mark.parametrize("shift", [1, 10**9])
def test_pointers_that_were_written_to_are_noticed(shift, was_used):
    matrix, x = sample("third").on("gpu"), put(np.ones(997), "gpu")
    if was_used:
        matrix @ x
    indptr = matrix.indptr
    indptr += shift
    for call in (lambda: matrix @ x, matrix.diagonal, matrix.to_scipy, lambda: matrix[:]):
        with pytest.raises(lt.InvalidValueError, match="indptr"):
            call()


@pytest.mark.gpu
def test_a_tensor_that_was_pointed_elsewhere_is_noticed():
    torch = pytest.importorskip("torch")
    index, ones = torch.arange(3, device="cuda"), torch.ones(3, device="cuda")
    matrix = lt.sparse.assemble(index, index, ones, (3, 3))
    matrix.data.set_(2 * ones)
    with pytest.raises(lt.InvalidValueError, match="moved"):
        matrix @ ones
    matrix.data = matrix.data
    assert (matrix @ ones).tolist() == [2, 2, 2]
