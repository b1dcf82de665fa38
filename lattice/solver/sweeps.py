"""Prepares and runs the kernels that pass over a solve's vectors, and brings its scalars to the host."""

import ctypes
import functools
import struct
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from lattice.codegen.arguments import pack_geometry
from lattice.codegen.cells import split_members, variant_of
from lattice.codegen.index_map import Digit, ceil_div
from lattice.reduce.tree import Tree
from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.render import Launch, Program, Start
from lattice.runtime.workspace import take_workspace
from lattice.solver import tuning
from lattice.solver.state import Role, State, Status, System
from lattice.sparse.storage import structure_has_changed

Job: TypeAlias = tuple[Start, bytes]
# A kernel, or work in Python.
Step: TypeAlias = Job | Callable[[], None]

_pack_two = struct.Struct("2Q").pack


class Sweeps:
    """For vectors of shape (rows, columns). `state` is as the last run left it, and `run` can send changes back."""

    def __init__(self, device: Device, rows: int, columns: int, weight: Array | None) -> None:
        self.device, self.rows, self.columns, self._weight = device, rows, columns, weight
        self.workspace = take_workspace(device)
        self.arrays: set[Array] = set()
        # The first word is where sparse kernels report a fault.
        self.workspace.result[0] = 0
        offset, nbytes = 64, State.systems.offset + columns * ctypes.sizeof(System)
        self.state = State.from_buffer(self.workspace.result.data, offset)
        self._address = self.workspace.result_pointer + offset
        self._send: list[Job] = []
        self._fetch: list[Job] = []
        if device.cuda:
            self._on_device = device.empty((nbytes,), np.dtype(np.uint8))
            mirror, self._address = self._address, self._on_device.pointer
            self._send.append((device.copier(nbytes), _pack_two(self._address, mirror)))
            self._fetch.append((device.copier(nbytes), _pack_two(mirror, self._address)))

    def close(self) -> None:
        if self.workspace.result[0]:
            structure_has_changed()
        self.device.workspaces.append(self.workspace)

    def gate(self, pauses: bool) -> int:
        return self._address + (State.running.offset if pauses else State.always.offset)

    def job(
        self, name: str, pauses: bool, shape: tuning.Shape | None = None, rows: int = 0, /, **members: Hashable
    ) -> Job:
        """If it `pauses`, it does nothing once all systems have stopped. Members are as in `split_members`."""
        kinds, words = split_members([*members.values(), self._weight], self.arrays)
        sizes = shape or tuning.SHAPES[name], rows or self.rows, self.columns
        start, pack = _prepared(self.device, name, *sizes, (*members, "weight"), kinds)
        return start, pack(*words, self.gate(pauses), self._address, self.workspace.partials, self.workspace.counters)

    def inner(self, out: Array, source: Array, role: Role) -> list[Job]:
        """What follows an operator that does not take the inner product itself."""
        return [] if role == Role.CHECK else [self.job("inner", True, out=out, source=source, role=int(role))]

    def run(self, steps: Iterable[Step], sends: bool = False, may_stop: bool = False) -> None:
        """If it `may_stop`, work in Python is left out once all systems have stopped."""
        jobs = [*self._send] if sends else []
        for step in steps:
            if isinstance(step, tuple):
                jobs.append(step)
                continue
            if jobs:
                self.device.run(jobs + self._fetch, self.arrays)
                jobs = []
            if self.state.running or not may_stop:
                step()
        self.device.run(jobs + self._fetch, self.arrays)


@functools.lru_cache(maxsize=512)
def _prepared(
    device: Device, name: str, shape: tuning.Shape, rows: int, columns: int, names: tuple[str, ...], kinds: Any
) -> tuple[Start, Callable[..., bytes]]:
    seats = tuning.THREADS // columns
    if device.cuda:
        blocks = min(ceil_div(rows, seats * shape.per_thread), shape.resident * device.multiprocessors)
    else:
        blocks = min(ceil_div(rows * columns, tuning.TASK_ELEMENTS), tuning.MOST_TASKS)
    layers = Tree(1, max(shape.sums, 1) * columns, blocks).members(tuning.THREADS, seats)
    geometry, packed = pack_geometry(rows=rows, columns=columns, splits=Digit(blocks, 1), **layers)
    variant = variant_of(
        names,
        kinds,
        name=name,
        shape=shape,
        has_columns=columns > 1,
        geometry=geometry,
        wide=False,
        threads=tuning.THREADS,
        statuses=tuple(Status.__members__),
        roles=tuple(Role.__members__),
        most_columns=tuning.MOST_COLUMNS,
        most_slots=tuning.MOST_SLOTS,
        longest_run=tuning.LONGEST_RUN,
    )
    launch = Launch(Program("solver", name, device.cuda, variant, is_shared=True), packed, blocks, tuning.THREADS)
    return device.starter(launch), struct.Struct(f"{len(variant.declarations) + 4}q").pack
