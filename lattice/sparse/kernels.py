"""Queues sparse kernels on a GPU, and reads what they report."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.render import Launch, Program, Start
from lattice.runtime.workspace import PARTIAL_BYTES, SCRATCH_BYTES, Workspace, take_workspace
from lattice.sparse.tuning import Shape

if TYPE_CHECKING:
    from lattice.runtime.cuda.gpu import Gpu

_pack_one, _pack_ending = struct.Struct("Q").pack, struct.Struct("4Q").pack
_LAST_MARK = 2**32 - 1
_CELLS = {"i4": "int", "i8": "int64", "f4": "float", "f8": "double", "c8": "Complex<float>", "c16": "Complex<double>"}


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
        kinds: list[Hashable] = []
        words = []
        member: Any
        for member in members.values():
            if member.__class__ is Array:
                self._arrays.add(member)
                words.append(member.pointer)
                kinds.append(member.dtype.char)
            elif member.__class__ is int:
                words.append(member)
                kinds.append(int)
            else:
                kinds.append((member,))
        start, pack = _prepared(self.gpu, name, shape, blocks, tuple(members), tuple(kinds))
        self._jobs.append((start, pack(*words)))

    def each(self, name: str, shape: Shape, count: int, /, **members: Hashable) -> None:
        """With blocks enough for `count` jobs."""
        self.launch(name, shape, -(-count // shape.tile), count=count, **members)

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
        gpu, queued, arrays, scratch_bytes, board_bytes, words = self
        if not queued:
            return Report(False, [0] * words)
        workspace = take_workspace(gpu)
        scratch, report = workspace.partials, workspace.result[: words + 1]
        if scratch_bytes > PARTIAL_BYTES + SCRATCH_BYTES:
            arrays += (gpu.empty((-(-scratch_bytes // 8),), np.dtype(np.int64)),)
            scratch = arrays[-1].pointer
        report.fill(0)
        board = _board(gpu, workspace, board_bytes) if board_bytes else 0
        beginning = b"".join([_pack_one(array.pointer) for array in varying])
        ending = _pack_ending(workspace.result_pointer, scratch, board, workspace.mark)
        jobs = [
            (start, beginning + own + ending) if start else (gpu.clear, _pack_one(scratch) + own)
            for start, own in queued
        ]
        gpu.run(jobs, arrays + varying)
        fault, *reported = report.tolist()
        gpu.workspaces.append(workspace)
        return Report(fault != 0, reported)


def _board(gpu: Gpu, workspace: Workspace, nbytes: int) -> int:
    """Its address, after moving on to a mark that it has never held."""
    if workspace.board is None or workspace.board.shape[0] < nbytes or workspace.mark >= _LAST_MARK:
        workspace.board = gpu.empty((1 << (nbytes - 1).bit_length(),), np.dtype(np.uint8), zeroed=True)
        workspace.mark = 0
    workspace.mark += 1
    return workspace.board.pointer


class _Pointer(NamedTuple):
    """What a template knows of an array."""

    type: str
    kind: str
    itemsize: int
    parts: int


class _Variant(SimpleNamespace):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(vars(self).values()))


@functools.lru_cache(maxsize=1024)
def _prepared(
    gpu: Gpu, name: str, shape: Shape, blocks: int, names: tuple[str, ...], kinds: tuple[Any, ...]
) -> tuple[Start, Callable[..., bytes]]:
    known: dict[str, Hashable] = {}
    declarations = []
    for member, kind in zip(names, kinds, strict=True):
        if kind is int:
            declarations.append(f"int64 {member}")
        elif isinstance(kind, str):
            dtype = np.dtype(kind)
            cell = _CELLS[dtype.str[1:]]
            known[member] = _Pointer(cell, dtype.kind, dtype.itemsize, 1 + (dtype.kind == "c"))
            declarations.append(f"{cell}* {member}")
        else:
            (known[member],) = kind
    program = Program("sparse", name, True, _Variant(name=name, shape=shape, declarations=tuple(declarations), **known))
    return gpu.starter(Launch(program, b"", blocks, shape.threads)), struct.Struct(f"{len(declarations)}q").pack
