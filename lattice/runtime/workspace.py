"""The scratch memory of one reduction in progress."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from lattice.runtime.array import Array
    from lattice.runtime.devices import Device

PARTIAL_BYTES = 4 << 20
COUNTERS = 1 << 14
RESULT_BYTES = 1 << 20
# Behind the partial sums, for what one kernel leaves to the next.
SCRATCH_BYTES = 12 << 20


@dataclass(slots=True, eq=False)
class Workspace:
    """A device keeps its idle workspaces in a list, and a call takes one off it, so threads never share."""

    result: NDArray[np.int64]
    # Addresses for kernels. The 32-bit counters are zero between calls.
    result_pointer: int
    partials: int
    counters: int
    owners: tuple[Any, ...]
    # For exact sums, once there has been one. It too is zero between calls.
    ledger: Array | None = None
    # For scans. Each call marks what it posts there with a new number, so nothing needs clearing.
    board: Array | None = None
    mark: int = 0


def take_workspace(device: Device, result_bytes: int = 0) -> Workspace:
    """One with room for an unusually large result is new, and is not to be put among the idle ones."""
    if result_bytes <= RESULT_BYTES:
        try:
            return device.workspaces.pop()
        except IndexError:
            pass
    return device.workspace(max(result_bytes, RESULT_BYTES))


def drop_extras(device: Device) -> None:
    """The ledgers and boards of idle workspaces, which are taken off the list meanwhile so that no thread uses them."""
    taken = []
    with contextlib.suppress(IndexError):
        while True:
            taken.append(device.workspaces.pop())
    for workspace in taken:
        workspace.ledger = workspace.board = None
    device.workspaces += taken
