"""Runs an inner product's plan, into an array beside the vectors or to the host."""

import math
import struct
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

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

Job = tuple[Start, bytes]


class _Arguments(NamedTuple):
    """What the steps of one call have in common. It keeps their memory alive."""

    left: Address
    right: Address
    scratch: int
    lease: Array | None
    alpha: complex
    beta: complex


class _Bound(NamedTuple):
    """A call with a small result, ready to be repeated."""

    key: Hashable
    arguments: _Arguments
    jobs: list[Job]
    words: NDArray[np.int64]
    values: NDArray[Any]


class InnerRun:
    def __init__(self, plan: InnerPlan, shape: tuple[int, ...], dtype: np.dtype[Any], device: Device) -> None:
        """`shape` is the plan's, without the axes that the user did not ask for."""
        self._plan, self._shape, self._dtype, self._device = plan, shape, dtype, device
        self._left, self._right = (Addresses(g, device, plan.spin_offsets(n)) for n, g in enumerate(plan.groups))
        self._negated = plan.groups[0].negated != plan.groups[1].negated
        self._tables = ProductTables(plan.product, plan.batches, plan.waves.weights() if plan.waves else None, device)
        self._finish_tables = [None if table is None else device.upload(table) for table in plan.finish_tables()]
        self._finish_pointers = struct.pack("4q", *(table.pointer if table else 0 for table in self._finish_tables))
        self._starts = [(device.starter(step.product), device.starter(step.finish)) for step in plan.steps]
        self._strides = contiguous_strides(plan.shape, dtype.itemsize)
        self._nbytes = math.prod(shape) * dtype.itemsize
        self._latest: _Bound | None = None

    def to_host(self, left: Vectors, right: Vectors, alpha: complex) -> NDArray[Any]:
        device, arrays = self._device, [*left.arrays, *right.arrays]
        workspace = take_workspace(device)
        if self._nbytes <= RESULT_BYTES:
            bound, key = self._latest, (left.pointers, right.pointers, alpha, workspace)
            if bound is None or bound.key != key:
                bound = self._bind(key, self._arguments(left, right, workspace, alpha), workspace)
            device.run(bound.jobs, arrays, bound.words)
            result = bound.values.copy()
        else:
            arguments, memory = self._arguments(left, right, workspace, alpha), CPU.empty(self._shape, self._dtype)
            if device.cuda:
                self._staged(arguments, arrays, memory.pointer)
            else:
                device.run(self._jobs(arguments, memory.pointer, self._strides), arrays)
            result = memory.owner.view(self._dtype).reshape(self._shape)
        device.workspaces.append(workspace)
        return result

    def to_device(
        self, left: Vectors, right: Vectors, alpha: complex, beta: complex, out: Array, strides: Sequence[int]
    ) -> None:
        device = self._device
        assert device.cuda
        workspace = take_workspace(device)
        arguments = self._arguments(left, right, workspace, alpha, beta)
        device.queue(self._jobs(arguments, out.pointer, strides), [*left.arrays, *right.arrays, out])
        device.workspaces.append(workspace)

    def _arguments(
        self, left: Vectors, right: Vectors, workspace: Workspace, alpha: complex, beta: complex = 0
    ) -> _Arguments:
        needed = self._plan.scratch_bytes
        lease = self._device.empty((needed,), _BYTE) if needed > PARTIAL_BYTES + SCRATCH_BYTES else None
        scratch = lease.pointer if lease else workspace.partials
        return _Arguments(
            self._left(left), self._right(right), scratch, lease, -alpha if self._negated else alpha, beta
        )

    def _bind(self, key: Hashable, arguments: _Arguments, workspace: Workspace) -> _Bound:
        jobs = list(self._jobs(arguments, workspace.result_pointer, self._strides))
        words = workspace.result[: self._nbytes // SUM_BYTES]
        bound = _Bound(key, arguments, jobs, words, words.view(self._dtype).reshape(self._shape))
        self._latest = None if arguments.lease else bound
        return bound

    def _staged(self, arguments: _Arguments, arrays: list[Array], result: int) -> None:
        """A step at a time through pinned memory, of which a whole result could need too much."""
        device, plan, strides, itemsize = self._device, self._plan, self._strides, self._dtype.itemsize
        assert device.cuda
        pinned, address = device.memory.pinned(itemsize * max(math.prod(step.entries) for step in plan.steps))

        def collect(step: Step) -> None:
            momenta = plan.waves.places[step.momenta] if plan.waves else np.zeros(1, np.int64)
            places = np.add.outer(momenta * strides[0], np.arange(step.entries[1]) * strides[1])
            first = result + step.slices.start * strides[2]
            copy_rows(pinned.memory.ctypes.data, first, places, step.entries[2] * strides[2])

        def jobs(number: int) -> Iterator[Job]:
            yield self._product(number, arguments)
            # The host empties the pinned memory while the product runs.
            if number:
                collect(plan.steps[number - 1])
            own = contiguous_strides(plan.steps[number].entries, itemsize)
            yield self._finish(number, arguments, address, own, staged=True)

        for number in range(len(plan.steps)):
            device.run(jobs(number), arrays)
        collect(plan.steps[-1])

    def _jobs(self, arguments: _Arguments, target: int, strides: Sequence[int]) -> Iterator[Job]:
        for number in range(len(self._starts)):
            yield self._product(number, arguments)
            yield self._finish(number, arguments, target, strides)

    def _product(self, number: int, arguments: _Arguments) -> Job:
        first = self._plan.steps[number].first_batch
        # A batch's place counts from the first of all, and the scratch begins with this step's.
        partials = arguments.scratch - first * self._plan.batch_bytes, 0, None
        return self._starts[number][0], self._tables.arguments(arguments.left, arguments.right, partials, first)

    def _finish(
        self, number: int, arguments: _Arguments, target: int, strides: Sequence[int], staged: bool = False
    ) -> Job:
        *_, scratch, _, alpha, beta = arguments
        packed = _pack_finish(scratch, target, *strides, staged, alpha.real, alpha.imag, beta.real, beta.imag)
        return self._starts[number][1], packed + self._finish_pointers
