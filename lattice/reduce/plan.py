"""What a back end's planner hands back."""

from dataclasses import dataclass

from lattice.reduce.problem import Path
from lattice.reduce.result import ResultOrder
from lattice.runtime.render import Launch


@dataclass(frozen=True)
class Plan:
    path: Path
    launch: Launch
    result: ResultOrder
    # Partial sums, written when a slice is split between blocks or tasks.
    scratch_bytes: int
