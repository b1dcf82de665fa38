"""Runs an inner product's plan, into an array beside the vectors or to the host."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.load import SUM_BYTES
from lattice.linalg.groups import Addresses
from lattice.linalg.inner_plan import InnerPlan, Step
from lattice.linalg.product import Address, ProductTables
from lattice.linalg.vectors import Vectors
from lattice.runtime.array import Array, contiguous_strides
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import Device
from lattice.runtime.host_copy import copy_rows
from lattice.runtime.render import Start
from lattice.runtime.workspace import PARTIAL_BYTES, RESULT_BYTES, SCRATCH_BYTES, Workspace, take_workspace

_pack_finish = struct.Struct("8q4d").pack
_BYTE = np.dtype(np.uint8)

# Where results go: an address, the strides of the five axes, and whether they are one step's alone.
Target = tuple[int, ...]
Sides = tuple[Address, Address]


class InnerRun:
    def __init__(self, plan: InnerPlan, dtype: np.dtype[Any], device: Device) -> None:
        self._plan, self._dtype, self._device = plan, dtype, device
        self._left, self._right = (Addresses(g, device, plan.spin_offsets(n)) for n, g in enumerate(plan.groups))
        self._sign = -1 if plan.groups[0].negated != plan.groups[1].negated else 1
        self._tables = ProductTables(plan.product, plan.batches, plan.waves.weights() if plan.waves else None, device)
        self._finish_tables = [None if table is None else device.upload(table) for table in plan.finish_tables()]
        self._finish_pointers = struct.pack("4q", *(table.pointer if table else 0 for table in self._finish_tables))
        self._steps = [(step, device.starter(step.product), device.starter(step.finish)) for step in plan.steps]
        self._strides = contiguous_strides(plan.shape, dtype.itemsize)
        self._nbytes = math.prod(plan.shape) * dtype.itemsize

    def to_host(self, left: Vectors, right: Vectors, alpha: complex, shape: tuple[int, ...]) -> NDArray[Any]:
        device, arrays = self._device, [*left.arrays, *right.arrays]
        sides, workspace = (self._left(left), self._right(right)), take_workspace(device)
        scratch, _lease = self._scratch(workspace)
        if self._nbytes <= RESULT_BYTES:
            words = workspace.result[: self._nbytes // SUM_BYTES]
            target = workspace.result_pointer, *self._strides, False
            device.run(self._jobs(self._steps, sides, scratch, target, alpha, 0), arrays, words)
            result: NDArray[Any] = np.ndarray(shape, self._dtype, words).copy()
        else:
            memory = CPU.empty(self._plan.shape, self._dtype)
            if device.cuda:
                self._staged(sides, arrays, scratch, alpha, memory.pointer)
            else:
                device.run(
                    self._jobs(self._steps, sides, scratch, (memory.pointer, *self._strides, False), alpha, 0), arrays
                )
            result = memory.owner.view(self._dtype).reshape(shape)
        device.workspaces.append(workspace)
        return result

    def to_device(
        self, left: Vectors, right: Vectors, alpha: complex, beta: complex, out: Array, strides: Sequence[int]
    ) -> None:
        device = self._device
        assert device.cuda
        sides, workspace = (self._left(left), self._right(right)), take_workspace(device)
        scratch, _lease = self._scratch(workspace)
        jobs = self._jobs(self._steps, sides, scratch, (out.pointer, *strides, False), alpha, beta)
        device.queue(jobs, [*left.arrays, *right.arrays, out])
        device.workspaces.append(workspace)

    def _scratch(self, workspace: Workspace) -> tuple[int, Array | None]:
        if self._plan.scratch_bytes <= PARTIAL_BYTES + SCRATCH_BYTES:
            return workspace.partials, None
        lease = self._device.empty((self._plan.scratch_bytes,), _BYTE)
        return lease.pointer, lease

    def _staged(self, sides: Sides, arrays: list[Array], scratch: int, alpha: complex, result: int) -> None:
        """A step at a time, through pinned memory, of which a whole result could need too much."""
        device, waves, itemsize = self._device, self._plan.waves, self._dtype.itemsize
        assert device.cuda
        pinned, address = device.memory.pinned(itemsize * max(math.prod(step.entries) for step in self._plan.steps))
        source, strides = pinned.memory.ctypes.data, self._strides
        for own in self._steps:
            step = own[0]
            target = address, *contiguous_strides(step.entries, itemsize), True
            device.run(self._jobs([own], sides, scratch, target, alpha, 0), arrays)
            momenta = waves.places[step.momenta] if waves else [0]
            places = np.add.outer(np.multiply(momenta, strides[0]), np.arange(step.entries[1]) * strides[1])
            copy_rows(source, result + step.slices.start * strides[2], places, step.entries[2] * strides[2])

    def _jobs(
        self,
        steps: Sequence[tuple[Step, Start, Start]],
        sides: Sides,
        scratch: int,
        target: Target,
        alpha: complex,
        beta: complex,
    ) -> Iterator[tuple[Start, bytes]]:
        for step, product, finish in steps:
            # A batch's place counts from the first of all, and the scratch begins with this step's.
            partials = scratch - step.first_batch * self._plan.batch_bytes
            yield product, self._tables.arguments(*sides, (partials, 0, None), step.first_batch)
            scales = self._sign * alpha.real, self._sign * alpha.imag, beta.real, beta.imag
            yield finish, _pack_finish(scratch, *target, *scales) + self._finish_pointers
