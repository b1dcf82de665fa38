"""One system, step for step against the textbook."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import lattice as lt
from lattice.solver import tuning
from tests.solver import textbook
from tests.solver.textbook import (
    N,
    assert_follows,
    assert_same_bits,
    assert_solves,
    badly_scaled,
    chain,
    csr,
    diagonal,
    either_operator,
    failure,
    function,
    hermitian_in,
    noise,
    positive,
    residual,
)
from tests.sparse.arrays import assert_bits, get, put, put_all

A, B = chain(), noise()
# Around the window of 8 directions, and the 32 iterations between two looks by the host.
COUNTS = [1, 2, 7, 8, 9, 16, 31, 32, 33, 64, 69]


@pytest.mark.parametrize(("operator", "dtype"), [(function, "float64"), (csr, "float64"), (csr, "complex128")])
def test_a_whole_solve(device, operator, dtype):
    matrix, b = chain(dtype), noise(N, dtype)
    result = lt.cg(operator(matrix, device), put(b, device))
    assert result.x.dtype == dtype
    assert_follows(result, textbook.cg(matrix, b), device)
    assert_solves(result, matrix, b, device)
    np.testing.assert_allclose(get(result.x, device), scipy.sparse.linalg.spsolve(matrix, b), rtol=0, atol=1e-8)


@either_operator
@pytest.mark.parametrize("count", COUNTS)
def test_it_stops_at_the_first_iteration_within_rtol(device, operator, count):
    # A smooth b would make the first residuals rise.
    b = A @ B
    expected = textbook.cg(A, b, maxiter=count)
    rtol = 1.01 * expected.history[-1]
    assert expected.history[:-1].min() > rtol
    assert_follows(lt.cg(operator(A, device), put(b, device), rtol), expected, device)


@either_operator
@pytest.mark.parametrize("count", [0, *COUNTS])
def test_maxiter_leaves_every_step_in_x(device, operator, count):
    result = failure("maxiter", operator(A, device), put(B, device), maxiter=count)
    assert_follows(result, textbook.cg(A, B, maxiter=count), device)


def test_converging_on_the_last_permitted_iteration_is_no_failure(device):
    expected = textbook.cg(A, B)
    assert_follows(lt.cg(csr(A, device), put(B, device), maxiter=len(expected.history) - 1), expected, device)


@either_operator
def test_a_guess(device, operator):
    x0 = textbook.cg(A, B, 1e-4).x
    assert_follows(lt.cg(operator(A, device), put(B, device), x0=put(x0, device)), textbook.cg(A, B, x0=x0), device)


def test_a_guess_that_is_good_enough_comes_back_as_it_is(device):
    x0 = scipy.sparse.linalg.spsolve(A, B)
    result = lt.cg(csr(A, device), put(B, device), x0=put(x0, device))
    assert result.iterations == 0
    assert_bits(get(result.x, device), x0)


def test_a_guess_that_is_far_off(device):
    result = lt.cg(csr(A, device), put(B, device), x0=put(1e12 * noise(seed=1), device))
    assert_solves(result, A, B, device)


@pytest.mark.parametrize("kind", ["jacobi", "diagonal", "matrix", "function"])
def test_each_way_to_give_jacobis_preconditioner(device, kind):
    matrix = badly_scaled()
    inverse = diagonal(1 / matrix.diagonal())
    ways = {"diagonal": put(inverse.diagonal(), device), "matrix": csr(inverse, device)}
    M = {**ways, "jacobi": "jacobi", "function": function(inverse, device)}[kind]
    b = positive() * B
    assert_follows(lt.cg(csr(matrix, device), put(b, device), M=M), textbook.cg(matrix, b, M=inverse), device)


@either_operator
@pytest.mark.parametrize("preconditioner", [csr, function])
def test_a_preconditioner_that_is_not_diagonal(device, operator, preconditioner):
    M, x0 = abs(chain(shift=1)), noise(seed=1)
    result = lt.cg(operator(A, device), put(B, device), x0=put(x0, device), M=preconditioner(M, device))
    assert_follows(result, textbook.cg(A, B, x0=x0, M=M), device)


def test_the_exact_inverse_takes_one_iteration(device):
    M = function(np.linalg.inv(A.toarray()), device)
    result = lt.cg(csr(A, device), put(B, device), M=M)
    assert result.iterations == 1
    assert_solves(result, A, B, device)


@pytest.mark.parametrize("has_M", [False, True])
def test_a_weight(device, has_M):
    weight = positive()
    matrix, M = hermitian_in(weight, A), hermitian_in(weight, abs(chain(shift=1))) if has_M else None
    b = B / np.sqrt(weight)
    result = lt.cg(
        csr(matrix, device), put(b, device), M=function(M, device) if has_M else None, weight=put(weight, device)
    )
    assert_follows(result, textbook.cg(matrix, b, M=M, weight=weight), device)


def test_the_residual_is_not_the_estimate(device):
    """The estimate would fall without end."""
    result = failure("rounding", csr(A, device), put(B, device), 1e-25)
    assert result.residual == pytest.approx(residual(A, get(result.x, device), B), rel=0.5, abs=0)
    assert 1e-17 < result.residual == result.history[-1] < 1e-14


def test_vectors_too_long_for_the_longest_run(device):
    size = tuning.SHORT_VECTOR_BYTES // 8 + 7
    matrix, b = chain(shift=4, size=size), noise(size)
    assert_follows(lt.cg(csr(matrix, device), put(b, device)), textbook.cg(matrix, b), device)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_smallest_systems(device, size):
    matrix, b = csr(scipy.sparse.csr_array(np.eye(size) + 1), device), noise(size)
    result = lt.cg(matrix, put(b, device))
    assert result.iterations == min(size, 2)
    np.testing.assert_allclose(get(result.x, device), b - b.sum() / (size + 1), rtol=1e-13)


@pytest.mark.parametrize(("operator", "columns"), [(csr, ()), (function, ()), (csr, (5,))])
def test_inputs_are_left_untouched(device, operator, columns):
    values = noise((N, *columns)), noise((N, *columns), seed=1)
    given, matrix = put_all(device, *values), operator(A, device)
    result = lt.cg(matrix, given[0], x0=given[1])
    assert result.x is not given[1]
    for array, before in zip(given, values, strict=True):
        assert_bits(get(array, device), before)
    if operator is csr:
        assert (matrix.to_scipy() != A).nnz == 0


@pytest.mark.parametrize("option", ["M", "weight"])
def test_a_diagonal_or_a_weight_is_left_untouched(device, option):
    given = put(positive(), device)
    lt.cg(csr(diagonal(positive(seed=1)), device), put(B, device), 1e-3, **{option: given})
    assert_bits(get(given, device), positive())


def test_a_later_solve_leaves_an_earlier_result(device):
    matrix = csr(A, device)
    first = lt.cg(matrix, put(B, device))
    lt.cg(matrix, put(noise(seed=1), device))
    assert_follows(first, textbook.cg(A, B), device)


def test_a_matrix_whose_values_change_between_solves(device):
    matrix, other = csr(A, device), chain(shift=1)
    lt.cg(matrix, put(B, device), mixed=True)
    matrix.data = put(other.data, device)
    assert_follows(lt.cg(matrix, put(B, device)), textbook.cg(other, B), device)
    assert_solves(lt.cg(matrix, put(B, device), mixed=True), other, B, device)


@pytest.mark.parametrize(
    ("columns", "options"), [((), {}), ((), {"mixed": True}), ((), {"M": "jacobi"}), ((5,), {})], ids=str
)
def test_a_solve_repeats_to_the_bit(device, columns, options):
    size = 40_009
    matrix, b = csr(chain(shift=0.5, size=size), device), put(noise((size, *columns)), device)
    first = lt.cg(matrix, b, **options)
    lt.cg(csr(A, device), put(B, device))
    for _ in range(2):
        assert_same_bits(lt.cg(matrix, b, **options), first, device)


def test_the_number_of_threads_changes_no_bit(run_python):
    script = (
        "import hashlib, lattice as lt; from tests.solver.textbook import chain, noise\n"
        "print(hashlib.sha256(lt.cg(chain(shift=1, size=200_003), noise(200_003)).x).hexdigest())"
    )
    one, three = (run_python("-c", script, OMP_NUM_THREADS=threads).stdout.strip() for threads in (1, 3))
    assert len(one) == 64 and one == three
