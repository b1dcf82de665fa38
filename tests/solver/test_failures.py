"""Solves that fail, are interrupted or take long."""

import functools
import io
import itertools
import signal
import sys

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import lattice as lt
from lattice.solver import progress
from tests.solver import textbook
from tests.solver.textbook import (
    N,
    assert_course,
    assert_follows,
    assert_solves,
    chain,
    csr,
    diagonal,
    either_operator,
    failure,
    function,
    noise,
)
from tests.sparse.arrays import assert_bits, get, put, put_all

A, B = chain(), noise()


def on_call(number, event, apply):
    """A function that passes one of its images through `event`."""
    calls = itertools.count(1)
    return lambda vector: event(apply(vector)) if next(calls) == number else apply(vector)


def interrupt(_):
    signal.raise_signal(signal.SIGINT)


def interrupted(*arguments, **options):
    with pytest.raises(KeyboardInterrupt) as caught:
        lt.cg(*arguments, **options)
    return caught.value.result


def assert_next_solve_is_right(device):
    assert_follows(lt.cg(csr(A, device), put(B, device)), textbook.cg(A, B), device)


def test_the_error_says_how_far_the_solve_came(device):
    with pytest.raises(lt.ConvergenceError) as caught:
        lt.cg(csr(A, device), put(B, device), 1e-9, 12)
    assert isinstance(caught.value, np.linalg.LinAlgError)
    reached = textbook.cg(A, B, maxiter=12).history[-1]
    assert f"residual of {reached:.3g} after 12 iterations and rtol=1e-09" in str(caught.value)


@pytest.mark.parametrize(("size", "limit"), [(50, 1000), (150, 1500)])
def test_the_default_maxiter(device, size, limit):
    matrix = csr(diagonal(np.geomspace(1, 1e40, size)), device)
    assert failure("maxiter", matrix, put(noise(size), device)).iterations == limit


@either_operator
@pytest.mark.parametrize("mixed", [False, True])
def test_an_operator_that_turns_out_indefinite(device, operator, mixed):
    matrix = chain(shift=-0.02)
    b = matrix @ B
    result = failure("operator is not positive definite", operator(matrix, device), put(b, device), mixed=mixed)
    assert result.iterations > 8
    assert_solves(result, matrix, b, device, np.inf)
    if not mixed:
        assert_follows(result, textbook.cg(matrix, b, maxiter=result.iterations), device)


@either_operator
@pytest.mark.parametrize("entries", [[-1.0, -2.0], [1.0, -1.0], [0.0, 0.0]], ids=["negative", "balanced", "zero"])
def test_a_breakdown_in_the_first_step(device, operator, entries):
    result = failure("not positive definite", operator(diagonal(entries), device), put(np.ones(2), device))
    assert (result.iterations, result.residual) == (0, 1)
    assert not get(result.x, device).any()


def test_a_singular_system_with_no_solution(device):
    matrix, b = diagonal([1.0, 0.0]), np.ones(2)
    assert_solves(failure("not positive definite", csr(matrix, device), put(b, device)), matrix, b, device, np.inf)


def test_a_matrix_that_is_not_hermitian_gives_no_wrong_answer(device):
    matrix = A + scipy.sparse.eye_array(N, k=1) - scipy.sparse.eye_array(N, k=-1)
    result = failure("maxiter", csr(matrix, device), put(B, device), maxiter=100)
    assert_solves(result, matrix, B, device, np.inf)


@pytest.mark.parametrize("preconditioner", [csr, function])
def test_a_preconditioner_that_is_not_positive_definite(device, preconditioner):
    M = preconditioner(-A, device)
    result = failure("preconditioner is not positive definite", csr(A, device), put(B, device), M=M)
    assert (result.iterations, result.residual) == (0, 1)


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
@pytest.mark.parametrize("culprit", ["operator", "preconditioner"])
def test_a_bad_diagonal_is_named_with_its_row(device, culprit, value):
    entries, x0 = np.ones(N), noise(seed=1)
    entries[77] = value
    matrix, M = (diagonal(entries), "jacobi") if culprit == "operator" else (A, put(entries, device))
    cause = f"{culprit} is not positive definite.* row 77$"
    result = failure(cause, csr(matrix, device), put(B, device), x0=put(x0, device), M=M)
    assert result.iterations == 0
    assert_bits(get(result.x, device), x0)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["A", "b", "x0"])
def test_an_input_that_is_not_finite(device, where, value, mixed):
    matrix, b, x0 = A.copy(), B.copy(), np.zeros(N)
    {"A": matrix.data, "b": b, "x0": x0}[where][700] = value
    guess = put(x0, device) if where == "x0" else None
    result = failure("NaN or an infinity", csr(matrix, device), put(b, device), x0=guess, mixed=mixed)
    assert result.iterations == 0
    assert_next_solve_is_right(device)


@pytest.mark.parametrize("where", ["A", "M"])
def test_a_nan_on_the_way_leaves_the_steps_before_it(device, where):
    functions = {"A": function(A, device), "M": function(diagonal(np.ones(N)), device)}
    functions[where] = on_call(12, lambda _: put(np.full(N, np.nan), device), functions[where])
    result = failure("NaN", b=put(B, device), **functions)
    assert_follows(result, textbook.cg(A, B, maxiter=11), device)


def test_a_solution_too_large_for_a_double(device):
    result = failure("NaN or an infinity", csr(1e-100 * A, device), put(1e300 * B, device))
    assert not result.residual <= 1e-10


def test_a_functions_own_error_passes_through(device):
    with pytest.raises(ZeroDivisionError):
        lt.cg(on_call(5, lambda _: 1 / 0, function(A, device)), put(B, device))
    assert_next_solve_is_right(device)


@pytest.mark.parametrize("call", [1, 6, 9, 12])
@pytest.mark.parametrize("where", ["A", "M"])
def test_ctrl_c_in_a_function(device, where, call):
    functions = {"A": function(A, device), "M": function(diagonal(np.ones(N)), device)}
    functions[where] = on_call(call, interrupt, functions[where])
    assert_follows(interrupted(b=put(B, device), **functions), textbook.cg(A, B, maxiter=call - 1), device)
    assert_next_solve_is_right(device)


def test_ctrl_c_while_the_guess_is_checked(device):
    result = interrupted(on_call(1, interrupt, function(A, device)), put(B, device), x0=put(B, device))
    assert_follows(result, textbook.cg(A, B, maxiter=0, x0=B), device)


@pytest.mark.parametrize("mixed", [False, True])
def test_ctrl_c_with_a_matrix(device, monkeypatch, mixed):
    monkeypatch.setattr(progress.Progress, "show", lambda *_: interrupt(None))
    result = interrupted(csr(A, device), put(B, device), mixed=mixed)
    monkeypatch.undo()
    assert 0 < result.iterations <= 32
    assert_solves(result, A, B, device, 1)
    assert_next_solve_is_right(device)


def test_ctrl_c_in_a_batch_keeps_what_is_finished_and_starts_nothing(device):
    first = textbook.cg(A, B)
    result = interrupted(on_call(len(first.history) + 6, interrupt, function(A, device)), put_all(device, B, B, B))
    expected = [first, *(textbook.cg(A, B, maxiter=count) for count in (5, 0))]
    for x, *course in zip(result.x, result.iterations, result.history, expected, strict=True):
        assert_course(get(x, device), *course)


def test_a_solve_within_a_preconditioner(device):
    near = chain(shift=0.25)
    inner = csr(near, device)
    result = lt.cg(csr(A, device), put(B, device), 1e-6, M=lambda r: lt.cg(inner, r, 1e-13).x)
    assert_follows(result, textbook.cg(A, B, 1e-6, M=np.linalg.inv(near.toarray())), device)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(device, monkeypatch, capsys):
    """What a solve writes to this kind of standard error, if a bar is due after so many seconds."""
    monkeypatch.setenv("TERM", "xterm")
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE", "FORCE_COLOR", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)

    def solve(stream, patience, run=lt.cg, **options):
        with monkeypatch.context() as patch:
            patch.setattr(progress, "_PATIENCE", patience)
            patch.setattr(sys, "stderr", stream)
            run(csr(A, device), put(B, device), **options)
        assert capsys.readouterr().out == ""
        return stream.getvalue()

    return solve


def test_a_long_solve_shows_progress_on_a_terminal(shown):
    assert f"CG: iteration {len(textbook.cg(A, B).history) - 1}, residual" in shown(Terminal(), 0)


def test_the_cursor_comes_back_after_a_failure(shown):
    text = shown(Terminal(), 0, functools.partial(failure, "maxiter"), maxiter=40)
    assert text.rindex("\x1b[?25h") > text.rindex("\x1b[?25l")


@pytest.mark.parametrize(
    ("stream", "patience", "wanted"),
    [(io.StringIO, 0, True), (Terminal, 0, False), (Terminal, 1e6, True)],
    ids=["no terminal", "not wanted", "short"],
)
def test_otherwise_a_solve_is_silent(shown, stream, patience, wanted):
    assert shown(stream(), patience, progress=wanted) == ""
