"""A progress bar for long solves, on a terminal."""

import math
import sys
import time
from collections.abc import Sequence
from typing import Any, Self

from lattice.solver.course import Course

_PATIENCE = 1.0


class Progress:
    """For so many systems, a batch after another. It appears only once the solve has taken a while."""

    def __init__(self, systems: int, rtol: float, wanted: bool) -> None:
        self._systems, self._digits = systems, -math.log10(min(max(rtol, 1e-16), 0.1))
        self._due = time.monotonic() + _PATIENCE if wanted else math.inf
        self._bar: Any = None
        self.finished = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def show(self, courses: Sequence[Course]) -> None:
        if time.monotonic() < self._due:
            return
        if not self._bar:
            if not (sys.stderr and sys.stderr.isatty()):
                self._due = math.inf
                return
            self._open()
        residual, iterations = max(own.residual for own in courses), max(own.iterations for own in courses)
        share = min(-math.log10(residual) / self._digits, 1) if 0 < residual < 1 else 0
        text = f"CG: iteration {iterations:,}, residual {residual:.1e}"
        self._bar.update(0, completed=self.finished + share * len(courses), description=text)

    def _open(self) -> None:
        from rich.console import Console
        from rich.progress import Progress as Bar

        self._bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
        self._bar.add_task("CG", total=self._systems)
        self._bar.start()
