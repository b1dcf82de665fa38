"""Single and mixed precision, and the range of a double."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import lattice as lt
from tests.solver import textbook
from tests.solver.textbook import (
    N,
    assert_course,
    assert_follows,
    assert_solves,
    badly_scaled,
    chain,
    csr,
    diagonal,
    either_operator,
    failure,
    function,
    noise,
    residual,
)
from tests.sparse.arrays import assert_bits, get, put

A, B = chain(), noise()


@pytest.mark.parametrize(("operator", "dtype"), [(function, "float32"), (csr, "float32"), (csr, "complex64")])
def test_single_precision(device, operator, dtype):
    matrix, b = chain(dtype), noise(N, dtype)
    result, expected = lt.cg(operator(matrix, device), put(b, device), 1e-4), textbook.cg(matrix, b, 1e-4)
    assert result.x.dtype == dtype
    np.testing.assert_allclose(result.history, expected.history, rtol=1e-2)
    assert 1e-4 >= result.residual == pytest.approx(residual(matrix, get(result.x, device), b), rel=1e-2)


def test_single_precision_cannot_reach_the_default_rtol(device):
    matrix, b = chain("float32"), noise(N, "float32")
    result = failure("double precision", csr(matrix, device), put(b, device))
    assert result.residual == pytest.approx(residual(matrix, get(result.x, device), b), rel=0.3)
    assert result.residual < 1e-5


@pytest.mark.parametrize(("of_A", "of_b", "of_x"), ["fdd", "dfd", "did", "DdD", "dDD"])
def test_the_dtype_of_x(device, of_A, of_b, of_x):
    matrix, b = chain(of_A), (100 * noise(N, "D" if of_b == "D" else "d")).astype(of_b)
    result = lt.cg(csr(matrix, device), put(b, device))
    assert result.x.dtype == of_x
    assert_follows(result, textbook.cg(matrix, b), device)


def test_a_complex_guess_makes_x_complex(device):
    x0 = noise(N, "complex128")
    assert_follows(lt.cg(csr(A, device), put(B, device), x0=put(x0, device)), textbook.cg(A, B, x0=x0), device)


@pytest.mark.parametrize(("operator", "dtype"), [(function, "float64"), (csr, "float64"), (csr, "complex128")])
def test_mixed_precision_reaches_double_precision(device, operator, dtype):
    """Single precision cannot hold this matrix."""
    matrix, b = chain(dtype, shift=0.03) / 3, noise(N, dtype)
    result = lt.cg(operator(matrix, device), put(b, device), 1e-12, mixed=True)
    assert result.x.dtype == dtype
    assert_solves(result, matrix, b, device, 1e-12)
    assert result.iterations < 1.2 * len(textbook.cg(matrix, b, 1e-12).history)


def test_a_function_gets_mostly_single_precision_if_mixed(device):
    seen, apply = [], function(A, device)
    result = lt.cg(lambda v: seen.append(v.dtype.char) or apply(v), put(B, device), 1e-12, mixed=True)
    assert seen.count("f") == result.iterations
    assert 1 < seen.count("d") < result.iterations / 4


def test_a_mixed_batch(device):
    """Complex, to share the Dirac solver's kernels."""
    b = noise((N, 5), "complex128") * [1, 0, 1e-200, 1e200, 1]
    x0 = np.zeros_like(b)
    x0[:, 4] = textbook.cg(A, b[:, 4], 1e-8).x
    result = lt.cg(csr(A, device), put(b, device), 1e-12, x0=put(x0, device), mixed=True)
    x = get(result.x, device)
    assert 0 == result.iterations[1] < result.iterations[4] < result.iterations[0]
    for column, size in [(0, 1), (2, 1e-200), (3, 1e200), (4, 1)]:
        true = residual(A, x[:, column] / size, b[:, column] / size)
        assert 1e-12 >= result.residual[column] == pytest.approx(true, rel=1e-2, abs=0)


def test_mixed_precision_with_a_preconditioner(device):
    matrix = badly_scaled()
    M = function(diagonal(1 / matrix.diagonal()), device)
    result = lt.cg(csr(matrix, device), put(B, device), 1e-11, M=M, mixed=True)
    assert_solves(result, matrix, B, device, 1e-11)
    assert result.iterations < 150


def test_maxiter_in_mixed_precision(device):
    result = failure("maxiter", csr(A, device), put(B, device), maxiter=21, mixed=True)
    assert result.iterations == 21
    assert_solves(result, A, B, device, 0.1)


def test_mixed_precision_goes_on_in_double_where_single_finds_the_matrix_singular(device):
    matrix = scipy.sparse.kron(scipy.sparse.eye_array(50), [[1 + 1e-9, -1], [-1, 1 + 1e-9]], format="csr")
    b = noise(100)
    result = lt.cg(csr(matrix, device), put(b, device), 1e-5, mixed=True)
    assert residual(matrix, get(result.x, device), b) <= 1.1e-5


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("exponent", [-1000, -600, 600, 1000])
def test_the_size_of_b_only_scales_x(device, exponent, mixed):
    matrix = csr(A, device)
    plain, scaled = (lt.cg(matrix, put(np.ldexp(B, own), device), mixed=mixed) for own in (0, exponent))
    x = np.ldexp(get(scaled.x, device), -exponent)
    assert residual(A, x, B) <= 1e-10
    assert_course(x, scaled.iterations, scaled.history, textbook.Answer(get(plain.x, device), plain.history))


@pytest.mark.parametrize(("exponent", "rtol"), [(1020, 1e-10), (-1040, 1e-6)])
def test_b_at_the_ends_of_the_range(device, exponent, rtol):
    matrix, b = chain(shift=1), np.ldexp(B, exponent)
    x = get(lt.cg(csr(matrix, device), put(b, device), rtol).x, device)
    assert residual(matrix, np.ldexp(x, -exponent), np.ldexp(b, -exponent)) <= 1.01 * rtol


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("size", [1e-100, 1e-40, 1e40, 1e100])
def test_a_matrix_beyond_the_range_of_single_precision(device, size, mixed):
    assert_solves(lt.cg(csr(size * A, device), put(B, device), mixed=mixed), size * A, B, device)


@either_operator
@pytest.mark.parametrize("has_guess", [False, True])
def test_a_zero_b_gives_zero(device, operator, has_guess):
    result = lt.cg(operator(A, device), put(np.zeros(N), device), x0=put(B, device) if has_guess else None)
    assert (result.iterations, result.residual, list(result.history)) == (0, 0, [0])
    assert_bits(get(result.x, device), np.zeros(N))
