"""Queues sparse kernels on a GPU, and reads what they report."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lattice.codegen.cells import split_members, variant_of
from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.render import Launch, Program, Start
from lattice.runtime.workspace import PARTIAL_BYTES, SCRATCH_BYTES, Workspace, take_workspace
from lattice.sparse.tuning import Shape

if TYPE_CHECKING:
    from lattice.runtime.cuda.gpu import Gpu

_pack_one, _pack_ending = struct.Struct("Q").pack, struct.Struct("4Q").pack
_LAST_MARK = 2**32 - 1


class Report(NamedTuple):
    """A kernel only says that something is wrong. The host then finds what and where."""

    fault: bool
    words: list[int]


class Kernels:
    """They run in order. Each has the same scratch memory, which keeps its contents until the end of a `run`."""

    __slots__ = ("_arrays", "_board_bytes", "_jobs", "_scratch_bytes", "gpu")

    def __init__(self, device: Device) -> None:
        assert device.cuda
        self.gpu: Gpu = device
        self._jobs: list[tuple[Start | None, bytes]] = []
        self._arrays: set[Array] = set()
        self._scratch_bytes = self._board_bytes = 0

    def launch(self, name: str, shape: Shape, blocks: int, /, **members: Hashable) -> None:
        """Arrays and ints become the kernel's arguments. Other members, and the arrays' types, are compiled in."""
        if not blocks:
            return
        kinds, words = split_members(members.values(), self._arrays)
        start, pack = _prepared(self.gpu, name, shape, blocks, tuple(members), kinds)
        self._jobs.append((start, pack(*words)))

    def each(self, name: str, shape: Shape, count: int, /, **members: Hashable) -> None:
        """With blocks enough for `count` jobs."""
        self.launch(name, shape, -(-count // shape.tile), **members, count=count)

    def sweep(self, name: str, shape: Shape, count: int, /, **members: Hashable) -> int:
        """With no more blocks than run at once. It gives their number."""
        blocks = min(-(-count // shape.tile), shape.resident * self.gpu.multiprocessors)
        self.launch(name, shape, blocks, count=count, **members)
        return blocks

    def need_scratch(self, nbytes: int, zeroed: bool = False) -> None:
        self._scratch_bytes = max(self._scratch_bytes, nbytes)
        if zeroed:
            self._jobs.append((None, _pack_one(nbytes)))

    def need_board(self, nbytes: int) -> None:
        """For one kernel of the run. No word on the board has that run's mark in its upper half."""
        self._board_bytes = nbytes

    def run(self, words: int = 0) -> Report:
        """Waits for all that was launched. The report has so many words, which were zero before."""
        return self.replay(words)()

    def replay(self, words: int = 0, *varying: Array) -> Replay:
        """What was launched, to be run later and often. Each launch's first members were the `varying` arrays."""
        jobs = [(start, packed[8 * len(varying) :]) for start, packed in self._jobs]
        replay = Replay(
            self.gpu, jobs, (*self._arrays.difference(varying),), self._scratch_bytes, self._board_bytes, words
        )
        self._jobs, self._arrays, self._scratch_bytes, self._board_bytes = [], set(), 0, 0
        return replay


class Replay(NamedTuple):
    gpu: Gpu
    # One with no kernel clears scratch memory.
    jobs: list[tuple[Start | None, bytes]]
    arrays: tuple[Array, ...]
    scratch_bytes: int
    board_bytes: int
    words: int

    def __call__(self, *varying: Array) -> Report:
        """The arrays have the shapes and dtypes of those that they stand for."""
        gpu, queued, arrays, _, _, words = self
        if not queued:
            return Report(False, [0] * words)
        workspace = take_workspace(gpu)
        report, used = workspace.result[: words + 1], [*arrays, *varying]
        report.fill(0)
        gpu.run(self.bound(workspace, varying, used), used)
        fault, *reported = report.tolist()
        gpu.workspaces.append(workspace)
        return Report(fault != 0, reported)

    def bound(self, workspace: Workspace, varying: Sequence[Array], used: list[Array]) -> list[tuple[Start, bytes]]:
        """The launches with all their arguments. Memory that they need beyond the workspace joins `used`."""
        gpu, queued, _, scratch_bytes, board_bytes, _ = self
        scratch = workspace.partials
        if scratch_bytes > PARTIAL_BYTES + SCRATCH_BYTES:
            used.append(gpu.empty((scratch_bytes,), np.dtype(np.uint8)))
            scratch = used[-1].pointer
        board = _board(gpu, workspace, board_bytes) if board_bytes else 0
        beginning = b"".join([_pack_one(array.pointer) for array in varying])
        ending = _pack_ending(workspace.result_pointer, scratch, board, workspace.mark if board else 0)
        return [
            (start, beginning + own + ending) if start else (gpu.clear, _pack_one(scratch) + own)
            for start, own in queued
        ]


def _board(gpu: Gpu, workspace: Workspace, nbytes: int) -> int:
    """Its address, after moving on to a mark that it has never held."""
    if workspace.board is None or workspace.board.shape[0] < nbytes or workspace.mark >= _LAST_MARK:
        workspace.board = gpu.empty((1 << (nbytes - 1).bit_length(),), np.dtype(np.uint8), zeroed=True)
        workspace.mark = 0
    workspace.mark += 1
    return workspace.board.pointer


@functools.lru_cache(maxsize=1024)
def _prepared(
    gpu: Gpu, name: str, shape: Shape, blocks: int, names: tuple[str, ...], kinds: tuple[Any, ...]
) -> tuple[Start, Callable[..., bytes]]:
    variant = variant_of(names, kinds, name=name, shape=shape)
    start = gpu.starter(Launch(Program("sparse", name, True, variant), b"", blocks, shape.threads))
    return start, struct.Struct(f"{len(variant.declarations)}q").pack
