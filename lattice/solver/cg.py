"""lt.cg"""

import math
import sys
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.libraries import plain_field
from lattice.reduce import whole as reductions
from lattice.reduce.choices import checked_flag
from lattice.runtime.array import Array
from lattice.solver.course import INTERRUPTED
from lattice.solver.iteration import Iteration, Operator, Problem
from lattice.solver.operators import Dense, FieldOperator, Function, Matrix, check_fits, is_matrix, matrix_of
from lattice.solver.parts import FieldPart
from lattice.solver.progress import Progress
from lattice.solver.solution import Outcome, Solution, checked_limits, concluded, was_interrupted
from lattice.solver.systems import Results, Systems
from lattice.solver.tuning import MOST_COLUMNS
from lattice.sparse.arrays import FLOAT64, on_host
from lattice.sparse.checks import first_true
from lattice.sparse.home import Home
from lattice.sparse.storage import Compressed

# Weighted norms then neither overflow nor vanish.
_WEIGHTS = (1e-100, 1e100)


def cg(
    A: Any,
    b: Any,
    rtol: float = 1e-10,
    maxiter: int | None = None,
    x0: Any = None,
    M: Any = None,
    weight: Any = None,
    *,
    mixed: bool = False,
    whole: bool = False,
    progress: bool = True,
) -> Solution:
    """Solves A x = b by conjugate gradient, for a Hermitian, positive definite A, until |b - A x| <= rtol |b|.

    `A` is a CSR or SciPy matrix, a Dirac operator's `.normal`, or a function of arrays or fields like `b`. `M`
    approximates its inverse: "jacobi", a diagonal, a matrix or a function. `weight` is that of the inner product.
    A tuple `b` is one coupled system, with `A` and `M` applied to each component, or if `whole` to the tuple. A list
    is a batch of independent systems, and so are the columns of `b` for a matrix. `mixed` iterates in single
    precision, and still reaches `rtol`. Any failure raises ConvergenceError, whose `result` is what was reached.
    """
    mixed, whole = checked_flag(mixed, "mixed"), checked_flag(whole, "whole")
    matrix = matrix_of(A)
    if not matrix and is_matrix(A) and not callable(A):
        A = Dense(A, "A")
    systems = Systems(b, (matrix or A).home if matrix or isinstance(A, Dense) else None, is_matrix(A))
    rtol, maxiter = checked_limits(rtol, maxiter, systems.rows)
    guesses = None if x0 is None else systems.read(x0, "x0")
    if guesses is not None and len(guesses) != len(systems.values):
        raise InvalidValueError(f"x0 has {len(guesses)} systems, and b has {len(systems.values)}")

    operator = _operator(matrix or A, "A", systems, whole)
    preconditioner, diagonal, failure = _preconditioner(M, matrix, systems, whole)
    weights = None if weight is None else _checked_weight(systems.real_for_each_row(weight, "weight"))
    dtype = _dtype(matrix.data if matrix else A, systems.values, M, guesses)
    device = systems.parts[0].home.device
    problem = Problem(device, systems.rows, dtype, operator, preconditioner, diagonal, weights, mixed)

    results = Results(systems, dtype, A._quark if isinstance(A, FieldOperator) else None)
    outcomes, count = list[Outcome](), len(systems.values)
    has_function = isinstance(operator, Function) or isinstance(preconditioner, Function)
    with Progress(count, rtol, checked_flag(progress, "progress")) as bar:
        while (first := len(outcomes)) < count:
            columns, slots = problem.batch_size(count - first, 1 if has_function else MOST_COLUMNS)
            iteration, bar.finished = Iteration(problem, columns, slots), first
            systems.write(iteration.b, systems.values[first : first + columns])
            if guesses:
                systems.write(iteration.x, guesses[first : first + columns])
            stops = failure or (INTERRUPTED if was_interrupted(outcomes) else None)
            courses = iteration.solve(rtol, 0 if stops else maxiter, bool(guesses), bar)
            outcomes += [Outcome(own.history, own.failure and (stops or own.failure)) for own in courses]
            results.take(iteration.x)
            del iteration
    return concluded(results.arranged(), outcomes, systems.is_batch, rtol)


def _operator(given: Any, name: str, systems: Systems, whole: bool) -> Operator:
    parts = systems.parts
    if not systems.rows:
        raise InvalidValueError("b has no entries, so there is nothing to solve")
    if isinstance(given, Compressed):
        return Matrix(given, name, parts, whole)
    if isinstance(given, FieldOperator):
        given.check_is_hermitian(name)
        is_one_field = name == "A" and len(parts) == 1 and not whole
        if is_one_field and isinstance(parts[0], FieldPart) and (own := given.within_solver(parts[0])):
            parts[0], operator = own
            return operator
    if is_matrix(given):
        check_fits(tuple(given.shape), name, parts, whole)
        given = given if callable(given) else Dense(given, name)
    if callable(given):
        return Function(given, name, parts, whole)
    raise InvalidTypeError(f"{name} must be a matrix or a function, got {type(given).__name__}")


def _preconditioner(
    M: Any, matrix: Compressed | None, systems: Systems, whole: bool
) -> tuple[Operator | None, Array | None, str | None]:
    """An operator or a diagonal, or else the reason why CG cannot work."""
    if M is None:
        return None, None, None
    if isinstance(M, str):
        if M.lower() != "jacobi":
            raise InvalidValueError(f'unknown M {M!r:.200}: use "jacobi", a diagonal, a matrix or a function')
        if not matrix:
            raise InvalidValueError('M="jacobi" needs A to be a sparse matrix: for a function, pass 1 / diagonal as M')
        entries = plain_field(matrix.diagonal(Home.default(matrix.home.device))).real.astype(FLOAT64)
        diagonal = systems.real_for_each_row((1 / entries).eval()._array, "M")
        culprit = "the operator is not positive definite: its diagonal"
    elif (own := matrix_of(M)) or callable(M) or systems.is_dense_matrix(M):
        return _operator(own or M, "M", systems, whole), None, None
    else:
        diagonal, culprit = systems.real_for_each_row(M, "M"), "the preconditioner is not positive definite: it"
    if (row := _first_outside(diagonal, math.ulp(0), sys.float_info.max)) is None:
        return None, diagonal, None
    return None, None, f"{culprit} is zero, negative or not finite in row {row}"


def _checked_weight(weights: Array) -> Array:
    if (row := _first_outside(weights, *_WEIGHTS)) is not None:
        raise InvalidValueError(
            f"a weight must be positive, from {_WEIGHTS[0]} to {_WEIGHTS[1]}, "
            f"and number {row} is {on_host(weights)[row, 0]}"
        )
    return weights


def _first_outside(values: Array, least: float, most: float) -> int | None:
    field = plain_field(values)
    low, high = reductions.reduce_many([("min", field), ("max", field)])
    if least <= low and high <= most:
        return None
    found = on_host(values)
    return first_true(~((least <= found) & (found <= most)))


def _dtype(A: Any, values: list[list[Any]], M: Any, guesses: list[list[Any]] | None) -> np.dtype[Any]:
    """A and b decide on the precision, and anything may make it complex."""
    dtypes = {value.dtype for components in values for value in components}
    if isinstance(own := getattr(A, "dtype", None), np.dtype) and own.kind in "ifc":
        dtypes.add(own)
    others = [getattr(M, "dtype", None), *(value.dtype for components in guesses or () for value in components)]
    is_complex = any(getattr(dtype, "kind", "") == "c" for dtype in [*dtypes, *others])
    is_single = all(dtype.char in "fF" for dtype in dtypes)
    return np.dtype(("dD", "fF")[is_single][is_complex])
