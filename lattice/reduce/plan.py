"""What a back end's planner hands back."""

from dataclasses import dataclass

from lattice.reduce.choices import Path
from lattice.reduce.result import ResultOrder
from lattice.reduce.tree import Tree
from lattice.runtime.render import Launch
from lattice.runtime.workspace import PARTIAL_BYTES


@dataclass(frozen=True)
class Plan:
    path: Path
    launch: Launch
    result: ResultOrder
    tree: Tree


def most_splits(field_bytes: int, bytes_per_split: int) -> int:
    """Partial sums must fit the workspace, and stay small beside the field."""
    return min(PARTIAL_BYTES, field_bytes // 8) // bytes_per_split
