"""Runs a kernel that reduces in one launch, and brings its results to the host or leaves them on the GPU."""

import functools
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.load import SUM_BYTES
from lattice.reduce.tree import Tree
from lattice.runtime.array import Array
from lattice.runtime.cpu import out_of_host_memory
from lattice.runtime.devices import Device
from lattice.runtime.render import Start
from lattice.runtime.workspace import RESULT_BYTES, Workspace, take_workspace

# Packs a kernel's own pointers from an expression's operands, and gives the arrays that they point to.
Arguments = Callable[[Sequence[Any]], tuple[bytes, Sequence[Array]]]


class Reader(NamedTuple):
    """How one result leaves the workspace."""

    words: int
    # Given the words where the kernel will write, makes a function that gives what the user gets.
    prepare: Callable[[NDArray[np.int64]], Callable[[], Any]]


def copier(values: NDArray[Any]) -> Callable[[], Any]:
    """Gives a copy of the array, or its number if it has no axes."""
    return values.copy if values.ndim else functools.partial(values.__getitem__, ())


class _Bound(NamedTuple):
    workspace: Workspace
    ending: bytes
    words: NDArray[np.int64]
    reads: list[Callable[[], Any]]


class Launcher:
    def __init__(
        self, start: Start, arguments: Arguments, tree: Tree, readers: Sequence[Reader], device: Device
    ) -> None:
        self._start = _in_parts(start, tree.first_tiles) if tree.exact else start
        self._arguments, self._readers, self._device = arguments, readers, device
        *self._firsts, self._words = itertools.accumulate((reader.words for reader in readers), initial=0)
        self._nbytes, self._ledger_bytes = SUM_BYTES * self._words, tree.ledger_bytes
        # Binding takes a tenth of a small sum's time, and the workspace seldom changes.
        self._latest: _Bound | None = None

    def to_host(self, operands: Sequence[Any]) -> list[Any]:
        device, bound = self._device, self._latest
        workspace = take_workspace(device, self._nbytes)
        if bound is None or bound.workspace is not workspace:
            bound = self._bind(workspace)
        packed, arrays = self._arguments(operands)
        packed += bound.ending + self._ledger(workspace) if self._ledger_bytes else bound.ending
        device.run(((self._start, packed),), arrays, bound.words)
        try:
            results = [read() for read in bound.reads]
        except MemoryError:
            raise out_of_host_memory(self._nbytes) from None
        if self._nbytes <= RESULT_BYTES:
            self._latest = bound
            device.workspaces.append(workspace)
        return results

    def to_device(self, operands: Sequence[Any], targets: Sequence[Array]) -> None:
        device = self._device
        assert device.cuda
        workspace = take_workspace(device)
        ending = _ending(workspace, [target.pointer for target in targets])
        ending += self._ledger(workspace) if self._ledger_bytes else b""
        packed, arrays = self._arguments(operands)
        device.queue(((self._start, packed + ending),), [*arrays, *targets])
        device.workspaces.append(workspace)

    def _bind(self, workspace: Workspace) -> _Bound:
        ending = _ending(workspace, [workspace.result_pointer + SUM_BYTES * first for first in self._firsts])
        words = workspace.result[: self._words]
        reads = [
            own.prepare(words[first:][: own.words]) for own, first in zip(self._readers, self._firsts, strict=True)
        ]
        return _Bound(workspace, ending, words, reads)

    def _ledger(self, workspace: Workspace) -> bytes:
        if workspace.ledger is None or workspace.ledger.nbytes < self._ledger_bytes:
            # A power of two, so that it seldom grows.
            size = 1 << (self._ledger_bytes - 1).bit_length()
            workspace.ledger = self._device.empty((size,), np.dtype(np.uint8), zeroed=True)
        return struct.pack("Q", workspace.ledger.pointer)


def _ending(workspace: Workspace, results: Sequence[int]) -> bytes:
    """The results' pointers, and then those of templates/reduce/tree_members.j2 up to the ledger."""
    return struct.pack(f"{len(results) + 2}Q", *results, workspace.partials, workspace.counters)


def _in_parts(start: Start, first_tiles: Sequence[int]) -> Start:
    """An exact sum's last argument is the first tile of its launch."""
    firsts = [struct.pack("q", first) for first in first_tiles]

    def start_each(arguments: bytes, stream: Any) -> None:
        for first in firsts:
            start(arguments + first, stream)

    return start_each
