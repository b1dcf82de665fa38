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
from lattice.runtime.workspace import PARTIAL_BYTES, SCRATCH_BYTES, take_workspace
from lattice.sparse.tuning import Shape

if TYPE_CHECKING:
    from lattice.runtime.cuda.gpu import Gpu

_pack_two = struct.Struct("2Q").pack
_CELLS = {"i4": "int", "i8": "int64", "f4": "float", "f8": "double", "c8": "Complex<float>", "c16": "Complex<double>"}


class Report(NamedTuple):
    """A kernel only says that something is wrong. The host then finds what and where."""

    fault: bool
    words: list[int]


class Kernels:
    """They run in order. Each has the same scratch memory, which keeps its contents until the end of a `run`."""

    __slots__ = ("_arrays", "_jobs", "_scratch_bytes", "gpu")

    def __init__(self, device: Device) -> None:
        assert device.cuda
        self.gpu: Gpu = device
        self._jobs: list[tuple[Start, bytes] | int] = []
        self._arrays: set[Array] = set()
        self._scratch_bytes = 0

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
            self._jobs.append(nbytes)

    def run(self, words: int = 0) -> Report:
        """Waits for all that was launched. The report has so many words, which were zero before."""
        gpu, queued, arrays, scratch_bytes = self.gpu, self._jobs, self._arrays, self._scratch_bytes
        if not queued:
            return Report(False, [0] * words)
        self._jobs, self._arrays, self._scratch_bytes = [], set(), 0
        workspace = take_workspace(gpu)
        scratch, report = workspace.partials, workspace.result[: words + 1]
        if scratch_bytes > PARTIAL_BYTES + SCRATCH_BYTES:
            arrays.add(larger := gpu.empty((-(-scratch_bytes // 8),), np.dtype(np.int64)))
            scratch = larger.pointer
        report.fill(0)
        ending = _pack_two(workspace.result_pointer, scratch)
        jobs = [
            (gpu.clear, _pack_two(scratch, job)) if isinstance(job, int) else (job[0], job[1] + ending)
            for job in queued
        ]
        gpu.run(jobs, arrays)
        fault, *reported = report.tolist()
        gpu.workspaces.append(workspace)
        return Report(bool(fault), reported)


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
