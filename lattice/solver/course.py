"""The host's view of one system: what its residuals were, and what to do about each true one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.solver.state import Status, System
from lattice.solver.tuning import LONGEST_RUN

# These are all ratios of squared norms.
# Mixed precision renews the residual once it has fallen so far below its peak.
_RENEWAL = 1e-3
# An estimate this far below the true residual has lost touch with it.
_DRIFT = 4.0
# What a restart must gain to count as progress, and how far below the goal it aims.
_PROGRESS = 0.25

_LONGEST_WITHOUT_RENEWAL = 256
_MOST_FRUITLESS_RESTARTS = 3
INTERRUPTED = "the solve was interrupted"
EXHAUSTED = "it reached the limit on iterations: raise maxiter"
STAGNATED = "rounding keeps the residual from falling further: raise rtol"
NOT_FINITE = "a NaN or an infinity came up: look for one, or for numbers so large that they overflow, in the input"
_FAILURES: dict[int, str] = {
    Status.INDEFINITE: "the operator is not positive definite",
    Status.BAD_PRECONDITIONER: "the preconditioner is not positive definite",
    Status.NOT_FINITE: NOT_FINITE,
}


class Course:
    """`size2` is the squared norm that residuals are relative to, in the system's scale."""

    def __init__(self, system: System, size2: float, rtol: float) -> None:
        self._system, self._size2, self._goal = system, size2, rtol**2 * size2
        self._norms2 = [system.norm2]
        self._renewed_at, self._peak, self._best = 0, 0.0, math.inf
        self._fruitless = 0
        self.is_over = False
        self.failure: str | None = None

    @property
    def iterations(self) -> int:
        return len(self._norms2) - 1

    @property
    def residual(self) -> float:
        return math.sqrt(self._norms2[-1] / self._size2) if self._size2 else 0.0

    @property
    def history(self) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            return np.sqrt(np.divide(self._norms2, self._size2 or math.inf))

    def catch_up(self) -> None:
        """With the iterations since the last look."""
        ring = self._system.history
        new = [ring[n % LONGEST_RUN] for n in range(self.iterations, self._system.iterations)]
        self._norms2 += new
        self._peak = max([self._peak, *new])

    @property
    def wants_renewal(self) -> bool:
        is_due = self.iterations - self._renewed_at >= _LONGEST_WITHOUT_RENEWAL
        return self._system.status == Status.RUNNING and (is_due or self._norms2[-1] < _RENEWAL * self._peak)

    def review(self, dtype: np.dtype[Any], is_mixed: bool) -> bool:
        """Takes in the true residual, and ends the system or sets it running in this dtype.

        It says whether the system needs more precision than that, which is possible only if it `is_mixed`.
        """
        system = self._system
        if self.is_over:
            return False
        true, estimate, status = system.norm2, self._norms2[-1], system.status
        self._norms2[-1], self._renewed_at, self._peak = true, self.iterations, true
        restarts = status != Status.RUNNING or true > _DRIFT * estimate
        if true < _PROGRESS * self._best:
            self._best, self._fruitless = true, 0
        else:
            self._fruitless += restarts
        if not math.isfinite(true) or not math.isfinite(self._size2):
            return self.end(NOT_FINITE)
        if true <= self._goal:
            return self.end(None)
        if status in _FAILURES and not is_mixed:
            return self.end(_FAILURES[status])
        if self.iterations >= system.limit:
            return self.end(EXHAUSTED)
        if self._fruitless >= _MOST_FRUITLESS_RESTARTS:
            return self.end(STAGNATED + ", or give b in double precision" * (dtype.char in "fF"))
        if restarts:
            self.restart()
        # Far below the last true residual, an estimate means nothing.
        depth = 1e-10 if is_mixed else (float(np.finfo(dtype).eps) / 100) ** 2
        system.goal = max(self._goal * (_PROGRESS if estimate <= self._goal else 1), depth * true)
        system.status = Status.RUNNING
        return is_mixed and (status in _FAILURES or self._fruitless > 0 or 2 * self.iterations > system.limit)

    def restart(self) -> None:
        """The next direction owes nothing to the last."""
        self._system.old_rho = math.inf

    def begin_again(self) -> None:
        """In another precision, which is not to blame for what went before."""
        self._system.status, self._best = Status.STOPPED, math.inf

    def end(self, failure: str | None) -> bool:
        self._system.status, self.is_over, self.failure = Status.STOPPED, True, failure
        return False
