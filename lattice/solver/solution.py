"""What a solve gives, or raises, and the checks on the options that all solves share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import ConvergenceError, InvalidValueError
from lattice.fields.operands import checked_scale
from lattice.solver.course import INTERRUPTED
from lattice.sparse.operands import checked_integer

_LEAST_DEFAULT_LIMIT, _MOST_DEFAULT_LIMIT = 1000, 100_000


@dataclass(frozen=True, eq=False)
class Solution:
    """`x` is of the same kind as b. `residual` is |b - A x| / |b|, computed afresh from `x`.

    `history` has the relative residual before the first iteration and after each. For a batch, `iterations` and
    `residual` are arrays, and `history` is a list.
    """

    x: Any = field(repr=False)
    iterations: Any
    residual: Any
    history: Any = field(repr=False)


class Outcome(NamedTuple):
    """Of one system."""

    history: NDArray[np.float64]
    failure: str | None


def concluded(x: Any, outcomes: Sequence[Outcome], is_batch: bool, rtol: float) -> Solution:
    """It raises unless every system has converged."""
    histories = [own.history for own in outcomes]
    iterations, residuals = [len(own) - 1 for own in histories], [float(own[-1]) for own in histories]
    if is_batch:
        result = Solution(x, np.array(iterations, np.int64), np.array(residuals), histories)
    else:
        result = Solution(x, iterations[0], residuals[0], histories[0])
    if not (failed := [number for number, own in enumerate(outcomes) if own.failure]):
        return result
    first = failed[0]
    error: Any
    if was_interrupted(outcomes):
        error = KeyboardInterrupt()
    else:
        which = f" for {len(failed)} of {len(outcomes)} right-hand sides, first for number {first}" * is_batch
        error = ConvergenceError(
            f"CG failed{which}, with a residual of {residuals[first]:.3g} after {iterations[first]:,} iterations "
            f"and rtol={rtol:g}, because {outcomes[first].failure}"
        )
    error.result = result
    raise error


def was_interrupted(outcomes: Sequence[Outcome]) -> bool:
    return any(own.failure == INTERRUPTED for own in outcomes)


def checked_limits(rtol: Any, maxiter: Any, unknowns: int) -> tuple[float, int]:
    tolerance = checked_scale(rtol, "rtol")
    if not isinstance(tolerance, float) or not 0 <= tolerance < math.inf:
        raise InvalidValueError(f"rtol must be a real number of 0 or more, got {rtol}")
    if maxiter is None:
        return tolerance, min(max(10 * unknowns, _LEAST_DEFAULT_LIMIT), _MOST_DEFAULT_LIMIT)
    return tolerance, checked_integer(maxiter, "maxiter")
