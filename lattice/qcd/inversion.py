"""Solves D x = b for many fermions at once.

CG runs on M M^dagger y = b', where M is the Schur complement if there is one, and x = M^dagger y. Its residual is then
that of x itself. What rounding leaves of the true one is solved for again.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.qcd.action import Action
from lattice.qcd.blocks import EVEN, ODD, Chain, ChainInSolver, all_columns, fermion_part
from lattice.qcd.distant import LooseSlices
from lattice.reduce import whole
from lattice.runtime.array import Array
from lattice.solver.course import EXHAUSTED, INTERRUPTED, STAGNATED, Course
from lattice.solver.iteration import Iteration, Problem
from lattice.solver.progress import Progress
from lattice.solver.solution import Outcome, was_interrupted
from lattice.sparse.arrays import copy_into, reshaped

_DOUBLE = np.dtype(np.complex128)
# Each pass aims a little below the tolerance, to leave room for rounding.
_MARGINS = (0.98, 0.5, 0.25)
# Enough to follow a propagator down to the smallest doubles.
_DEEPEST_DISTANT_PASS, _MOST_DISTANT_PASSES = 1e-10, 64
_DISTANT_FAILURES = {
    EXHAUSTED: f"distant time slices were still less accurate than slice_rtol when {EXHAUSTED}",
    STAGNATED: "rounding keeps distant time slices from becoming as accurate as slice_rtol: raise that",
}


class Options(NamedTuple):
    rtol: float
    maxiter: int
    slice_rtol: float
    mixed: bool
    # The most that are solved at once.
    columns: int
    progress: bool


def invert(
    action: Action, x: Sequence[Field], b: Sequence[Expression], has_guess: bool, options: Options
) -> list[Outcome]:
    """Each x holds a guess, or zeros."""
    chain, outcomes = Chain(action, action.has_even_odd, (True, False)), list[Outcome]()
    problem = Problem(action.device, fermion_part(action, chain.layout).rows, _DOUBLE, ChainInSolver(chain))
    problem = problem._replace(mixed=options.mixed)
    other_bytes = 2 * fermion_part(action, action.layout).rows * _DOUBLE.itemsize
    with Progress(len(b), options.rtol, options.progress) as progress:
        while (first := len(outcomes)) < len(b):
            columns, slots = problem.batch_size(len(b) - first, options.columns, other_bytes)
            chosen, progress.finished = slice(first, first + columns), first
            stops = was_interrupted(outcomes)
            batch = _Batch(chain, problem, x[chosen], b[chosen], slots)
            found = batch.solve(has_guess, options._replace(maxiter=0) if stops else options, progress)
            outcomes += [own._replace(failure=INTERRUPTED) for own in found] if stops else found
            del batch
    return outcomes


class _Batch:
    def __init__(self, chain: Chain, problem: Problem, x: Sequence[Field], b: Sequence[Expression], slots: int) -> None:
        self._chain, self._action, self._x, self._b = chain, chain.action, x, b
        part = fermion_part(self._action, self._action.layout)
        # The first holds the residual, and then what is to be added to x.
        self._work, self._spare = (problem.device.empty((part.rows, len(b)), _DOUBLE) for _ in range(2))
        self._columns, self._images = ([part.field(own, n) for n in range(len(b))] for own in (self._work, self._spare))
        spares = self._halves(self._spare) if chain.reduced else [self._spare]
        self._iteration = Iteration(problem._replace(A=ChainInSolver(chain, spares)), len(b), slots)

    def solve(self, has_guess: bool, options: Options, progress: Progress) -> list[Outcome]:
        for column, b in zip(self._columns, self._b, strict=True):
            column.assign(b)
        sizes = list(map(_norm, self._columns))
        for x in (x for x, size in zip(self._x, sizes, strict=True) if has_guess and not size):
            x.assign(0)
        residuals = self._residuals(sizes) if has_guess else [size and size / size for size in sizes]
        self._histories, self._failures = [[residual] for residual in residuals], [STAGNATED] * len(sizes)
        for margin in _MARGINS:
            if not (unsolved := self._can_go_on([not history[-1] <= options.rtol for history in self._histories])):
                break
            self._pass(unsolved, margin * options.rtol, sizes, sizes, options.maxiter, progress)
        lacking = [not history[-1] <= options.rtol for history in self._histories]
        if options.slice_rtol < math.inf and not any(lacking):
            lacking = self._refine_distant_slices(sizes, options, progress)
            self._failures = [_DISTANT_FAILURES.get(own, own) for own in self._failures]
        return [
            Outcome(np.array(history), failure if lacks or failure == INTERRUPTED else None)
            for history, failure, lacks in zip(self._histories, self._failures, lacking, strict=True)
        ]

    def _refine_distant_slices(self, sizes: Sequence[float], options: Options, progress: Progress) -> list[bool]:
        """Says which columns are still not good enough."""
        for passes in itertools.count():
            loose = [LooseSlices.of(*own, options.slice_rtol) for own in zip(self._x, self._columns, strict=True)]
            lacking = [bool(own.which.any()) for own in loose]
            if passes == _MOST_DISTANT_PASSES or not (unsolved := self._can_go_on(lacking)):
                break
            for own, column in zip(loose, self._columns, strict=True):
                own.keep_alone(column)
            rtol = max(min(own.reduction for own in loose) / 10, _DEEPEST_DISTANT_PASS)
            self._pass(unsolved, rtol, list(map(_norm, self._columns)), sizes, options.maxiter, progress)
        return [lacks or not own[-1] <= options.rtol for lacks, own in zip(lacking, self._histories, strict=True)]

    def _can_go_on(self, lacking: Sequence[bool]) -> list[int]:
        """Those that nothing but rounding has held up."""
        return [n for n, lacks in enumerate(lacking) if lacks and self._failures[n] == STAGNATED]

    def _pass(
        self,
        unsolved: Sequence[int],
        rtol: float,
        norms: Sequence[float],
        sizes: Sequence[float],
        maxiter: int,
        progress: Progress,
    ) -> None:
        """Solves for what the columns hold, down to `rtol` times the norms. `sizes` are those of b."""
        courses = self._correct(rtol, maxiter - max(len(self._histories[n]) - 1 for n in unsolved), norms, progress)
        self._failures = [course.failure or STAGNATED for course in courses]
        for history, course, residual in zip(self._histories, courses, self._residuals(sizes), strict=True):
            # Work on distant slices hardly shows in the whole residual.
            history += course.history[1:].tolist() if norms is sizes else history[-1:] * course.iterations
            history[-1] = residual

    def _correct(self, rtol: float, maxiter: int, sizes: Sequence[float], progress: Progress) -> list[Course]:
        """Adds to x the solution for the residual."""
        action, chain, iteration = self._action, self._chain, self._iteration
        target, y = (all_columns(action, own, chain.layout) for own in (self._work, iteration.x))
        if chain.reduced:
            even, target = (
                all_columns(action, *own) for own in zip(self._halves(self._work), (EVEN, ODD), strict=True)
            )
            spare = all_columns(action, self._spare, EVEN)
            action.device.run(action.reduce(all_columns(action, iteration.b, ODD), even, target, spare), ())
        else:
            copy_into(iteration.b, self._work)
        courses = iteration.solve(rtol, maxiter, False, progress, sizes)
        if chain.reduced:
            action.device.run([*action.apply_schur(target, y, spare, dagger=True), action.complete(even, target)], ())
        else:
            action.device.run([action.apply(target, y, dagger=True)], ())
        for x, column in zip(self._x, self._columns, strict=True):
            x.assign(x + column)
        return courses

    def _residuals(self, sizes: Sequence[float]) -> list[float]:
        """Leaves b - D x in the columns, and gives their relative norms."""
        action = self._action
        for x, column in zip(self._x, self._columns, strict=True):
            column.assign(x)
        image_of_all, x_of_all = (all_columns(action, own, action.layout) for own in (self._spare, self._work))
        action.device.run([action.apply(image_of_all, x_of_all)], ())
        for column, b, image in zip(self._columns, self._b, self._images, strict=True):
            column.assign(b - image)
        return [_norm(column) / (size or 1) for column, size in zip(self._columns, sizes, strict=True)]

    @staticmethod
    def _halves(vector: Array) -> list[Array]:
        rows, columns = vector.shape
        return [reshaped(vector, (rows // 2, columns), first) for first in (0, rows // 2)]


def _norm(field: Field) -> float:
    """It neither overflows nor vanishes where its square would."""
    largest = float(whole.max(abs(field)))
    return largest * math.sqrt(whole.norm2(field / largest)) if 0 < largest < math.inf else largest
