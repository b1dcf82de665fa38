"""Conjugate gradient in NumPy, and systems to compare on.

Kernels are compiled for each dtype, for one column or many, and with or without a weight or a diagonal. The tests keep
to a few such combinations.
"""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse

import lattice as lt
from tests.sparse.arrays import assert_bits, get, put, wide

# A prime, of more than one GPU block's rows.
N = 1201


class Answer(NamedTuple):
    x: np.ndarray
    history: np.ndarray


def norm(values, weight=1):
    return np.sqrt(np.sum(weight * np.abs(values) ** 2))


def residual(A, x, b, weight=1):
    return norm(wide(b) - A @ wide(x), weight) / norm(wide(b), weight)


def cg(A, b, rtol=1e-10, maxiter=10_000, x0=None, M=None, weight=1):
    """In double precision. A and M are matrices."""
    b = wide(b)
    x = np.zeros_like(b) if x0 is None else x0
    r, p, old_rho = b - A @ x, 0, np.inf
    history = [norm(r, weight) / norm(b, weight)]
    while history[-1] > rtol and len(history) <= maxiter:
        z = r if M is None else M @ r
        rho = np.vdot(r, weight * z).real
        p = z + rho / old_rho * p
        q = A @ p
        alpha = rho / np.vdot(p, weight * q).real
        x, r, old_rho = x + alpha * p, r - alpha * q, rho
        history.append(norm(r, weight) / norm(b, weight))
    return Answer(x, np.array(history))


def diagonal(values):
    return scipy.sparse.diags_array(values, format="csr")


def chain(dtype="float64", shift=0.0625, size=N):
    """Its spectrum is so even that rounding does not change the course of CG, which takes about 90 iterations."""
    hop = np.exp(0.7j) if np.dtype(dtype).kind == "c" else 1.0
    bands = [-np.conj(hop), 2 + shift, -hop]
    return scipy.sparse.diags_array(bands, offsets=[-1, 0, 1], shape=(size, size), format="csr").astype(dtype)


def noise(shape=N, dtype="float64", seed=0):
    real, imaginary = (np.random.default_rng([seed, part]).standard_normal(shape) for part in range(2))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def positive(shape=N, seed=0):
    return 10 ** np.random.default_rng(seed).uniform(-1, 1, shape)


def badly_scaled(dtype="float64"):
    """Jacobi's preconditioner turns it back into the chain."""
    return diagonal(positive()) @ chain(dtype) @ diagonal(positive())


def hermitian_in(weight, A):
    return diagonal(weight**-0.5) @ A @ diagonal(weight**0.5)


def csr(A, device):
    """With one index type, so that the kernels are the same."""
    A = A.tocsr()
    arrays = A.data, A.indices.astype("int32"), A.indptr.astype("int32")
    return lt.sparse.CSR.from_scipy(scipy.sparse.csr_array(arrays, A.shape), device)


def function(A, device):
    """SciPy does the work, on either device."""

    def apply(vector):
        values = get(vector, device)
        return put((A @ values.ravel()).reshape(values.shape), device)

    return apply


either_operator = pytest.mark.parametrize("operator", [csr, function])


def failure(cause, *arguments, **options):
    """The partial result of a solve that must raise."""
    with pytest.raises(lt.ConvergenceError, match=cause) as caught:
        lt.cg(*arguments, **options)
    return caught.value.result


def assert_course(x, iterations, history, expected):
    assert iterations == len(expected.history) - 1
    assert x.shape == expected.x.shape
    np.testing.assert_allclose(x, expected.x, rtol=0, atol=1e-11 * np.abs(expected.x).max())
    np.testing.assert_allclose(history, expected.history, rtol=1e-6, atol=1e-14)


def assert_follows(result, expected, device):
    """A tuple's components are joined."""
    parts = result.x if isinstance(result.x, tuple) else [result.x]
    x = np.concatenate([get(part, device).ravel() for part in parts])
    assert_course(x, result.iterations, result.history, expected)
    assert result.history[-1] == result.residual


def assert_solves(result, A, b, device, rtol=1e-10):
    true = residual(A, get(result.x, device), b)
    assert result.residual <= rtol
    assert result.residual == pytest.approx(true, rel=1e-3, abs=1e-15)
    assert (len(result.history), result.history[-1]) == (result.iterations + 1, result.residual)


def assert_same_bits(first, second, device):
    assert_bits(get(first.x, device), get(second.x, device))
    assert_bits(np.hstack(first.history), np.hstack(second.history))
