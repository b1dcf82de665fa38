"""Coupled tuples, and batches of independent systems."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import lattice as lt
from lattice.runtime.devices import find_device
from lattice.solver import iteration, tuning
from tests.solver import textbook
from tests.solver.textbook import (
    N,
    assert_course,
    assert_follows,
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
from tests.sparse.arrays import get, put, put_all

A = chain()
COMPONENTS = [noise(seed=seed) * size for seed, size in enumerate([1, 30, 0.01])]
JOINED = np.concatenate(COMPONENTS)


def blocks(matrix, count):
    return scipy.sparse.block_diag([matrix] * count, format="csr")


def modes(count):
    """A sum of so many of the chain's eigenvectors, which takes as many iterations."""
    numbers = (2 * np.arange(count) + 1) * N // (2 * count)
    return np.sin(np.pi * np.outer(np.arange(1, N + 1), numbers) / (N + 1)).sum(axis=1)


def assert_batch(result, expected, device):
    x = [get(own, device) for own in result.x] if isinstance(result.x, list) else get(result.x, device).T
    assert isinstance(result.history, list)
    assert result.iterations.shape == result.residual.shape == (len(expected),)
    for course in zip(x, result.iterations, result.history, expected, strict=True):
        assert_course(*course)
    assert list(result.residual) == [history[-1] for history in result.history]


@either_operator
def test_components_share_their_scalars(device, operator):
    result = lt.cg(operator(A, device), tuple(put_all(device, *COMPONENTS)))
    assert [own.shape for own in result.x] == [(N,)] * 3
    assert_follows(result, textbook.cg(blocks(A, 3), JOINED), device)


@pytest.mark.parametrize("count", [1, tuning.MOST_FUSED_COMPONENTS + 1])
def test_one_component_and_more_than_a_kernel_takes(device, count):
    b = noise((count, N))
    result = lt.cg(csr(A, device), tuple(put_all(device, *b)))
    assert isinstance(result.x, tuple)
    assert_follows(result, textbook.cg(blocks(A, count), b.ravel()), device)


def test_components_with_jacobi_a_guess_and_maxiter(device):
    matrix, x0 = badly_scaled(), noise((3, N), seed=7)
    b, guess = (tuple(put_all(device, *values)) for values in (COMPONENTS, x0))
    result = failure("maxiter", csr(matrix, device), b, maxiter=13, x0=guess, M="jacobi")
    whole = blocks(matrix, 3)
    assert_follows(result, textbook.cg(whole, JOINED, 0, 13, x0.ravel(), diagonal(1 / whole.diagonal())), device)


def test_a_zero_component_stays_zero(device):
    b = [COMPONENTS[0], np.zeros(N), COMPONENTS[2]]
    result = lt.cg(csr(A, device), tuple(put_all(device, *b)))
    assert not get(result.x[1], device).any()
    assert_follows(result, textbook.cg(blocks(A, 3), np.concatenate(b)), device)


def test_a_function_may_return_the_same_array_each_time(device):
    out = lt.Lattice((N,)).field(np.zeros(N)).to(device)

    def apply(vector):
        out.assign(lt.Lattice((N,)).field(A @ get(vector, device)).to(device))
        return out

    assert_follows(lt.cg(apply, tuple(put_all(device, *COMPONENTS))), textbook.cg(blocks(A, 3), JOINED), device)


@pytest.mark.parametrize("has_M", [False, True])
def test_a_function_of_the_whole_tuple_with_a_weight_for_each_component(device, has_M):
    def split(values):
        return put(values[:1000].reshape(250, 4), device), put(values[1000:], device)

    def on_tuple(matrix):
        return lambda parts: split(matrix @ np.concatenate([get(part, device).ravel() for part in parts]))

    weight = positive()
    matrix, M = hermitian_in(weight, A), hermitian_in(weight, abs(chain(shift=1))) if has_M else None
    b = noise() / np.sqrt(weight)
    result = lt.cg(on_tuple(matrix), split(b), M=on_tuple(M) if has_M else None, weight=split(weight), whole=True)
    assert [own.shape for own in result.x] == [(250, 4), (N - 1000,)]
    assert_follows(result, textbook.cg(matrix, b, M=M, weight=weight), device)


@pytest.mark.parametrize(("operator", "as_list"), [(csr, False), (csr, True), (function, True)])
def test_each_system_stops_at_its_own_iteration(device, operator, as_list):
    columns = [modes(3), 1e100 * noise(), modes(8), 1e-100 * modes(33), modes(1), modes(17)]
    b = put_all(device, *columns) if as_list else put(np.transpose(columns), device)
    result = lt.cg(operator(A, device), b)
    assert isinstance(result.x, list) == as_list
    assert len(set(result.iterations)) == len(columns)
    assert_batch(result, [textbook.cg(A, own) for own in columns], device)


@pytest.mark.parametrize("count", [1, 2, 3, 31, 32, 33, 70])
def test_any_number_of_columns_with_guesses(device, count):
    matrix, b = chain(shift=1), noise((N, count))
    solved = scipy.sparse.linalg.splu(matrix.tocsc()).solve(b)
    x0 = solved + noise((N, count), seed=1) * 10.0 ** -(np.arange(count) % 9)
    result = lt.cg(csr(matrix, device), put(b, device), x0=put(x0, device))
    assert_batch(result, [textbook.cg(matrix, own, x0=guess) for own, guess in zip(b.T, x0.T, strict=True)], device)


@pytest.mark.parametrize("has_guess", [False, True])
def test_a_zero_column(device, has_guess):
    b = noise((N, 3)) * [1, 0, 1]
    result = lt.cg(csr(A, device), put(b, device), x0=put(noise((N, 3), seed=1), device) if has_guess else None)
    x = get(result.x, device)
    assert (result.iterations[1], result.residual[1], list(result.history[1])) == (0, 0, [0])
    assert not x[:, 1].any()
    assert max(residual(A, x[:, column], b[:, column]) for column in (0, 2)) <= 1e-10


def test_a_complex_batch_of_tuples_with_one_weight_and_diagonal(device):
    weight, b = positive(seed=1), noise((3, 2, N), "complex128")
    matrix = hermitian_in(weight, badly_scaled("complex128"))
    inverse = 1 / matrix.diagonal().real
    systems = [tuple(put_all(device, *own)) for own in b]
    result = lt.cg(csr(matrix, device), systems, M=put(inverse, device), weight=put(weight, device))
    assert [type(own) for own in result.x] == [tuple] * 3
    for own, x, iterations, history in zip(b, result.x, result.iterations, result.history, strict=True):
        expected = textbook.cg(
            blocks(matrix, 2), own.ravel(), M=diagonal(np.tile(inverse, 2)), weight=np.tile(weight, 2)
        )
        assert_course(np.concatenate([get(part, device) for part in x]), iterations, history, expected)


def test_a_batch_with_a_function_as_M(device):
    M, b = abs(chain(shift=1)), noise((N, 3))
    result = lt.cg(csr(A, device), put(b, device), M=function(M, device))
    assert_batch(result, [textbook.cg(A, own, M=M) for own in b.T], device)


def test_maxiter_fails_only_the_systems_that_need_more(device):
    columns = [modes(3), noise(), modes(8), noise(seed=1)]
    result = failure("2 of 4 .* number 1,", csr(A, device), put(np.transpose(columns), device), maxiter=21)
    assert_batch(result, [textbook.cg(A, own, maxiter=21) for own in columns], device)


@pytest.mark.parametrize(("cause", "value"), [("NaN", np.nan), ("NaN", np.inf), ("not positive definite", 1e3)])
def test_the_other_systems_are_finished_after_one_fails(device, cause, value):
    """There are two passes, and only the failing column reaches the last row."""
    matrix, b = scipy.sparse.block_diag([chain(shift=1), [[-1.0]]], format="csr"), noise((N + 1, 34))
    b[-1] = 0
    b[-1, 2] = value
    result = failure(f"1 of 34 .* number 2,.*{cause}", csr(matrix, device), put(b, device))
    x = get(result.x, device)
    for column in {*range(34)} - {2}:
        expected = textbook.cg(matrix, b[:, column])
        assert_course(x[:, column], result.iterations[column], result.history[column], expected)


@pytest.mark.parametrize(
    ("vectors", "size"), [(34, (4, 4)), (26, (4, 2)), (22, (4, 1)), (17, (2, 4)), (5.5, (1, 1))], ids=str
)
def test_short_memory_means_fewer_directions_and_then_fewer_systems(device, monkeypatch, vectors, size):
    matrix, b, sizes, start = csr(A, device), noise((N, 4)), [], iteration.Iteration.__init__

    def recording(self, problem, *chosen):
        sizes.append(chosen)
        start(self, problem, *chosen)

    monkeypatch.setattr(iteration.Iteration, "__init__", recording)
    monkeypatch.setattr(tuning, "LITTLE_MEMORY", 0)
    monkeypatch.setattr(type(find_device(device)), "free_bytes", lambda _: int(vectors * N * 8 / 0.7))
    result = lt.cg(matrix, put(b, device))
    assert sizes[0] == size
    assert_batch(result, [textbook.cg(A, own) for own in b.T], device)
