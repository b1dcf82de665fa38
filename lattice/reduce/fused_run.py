"""The chain of launches that a fused plan becomes, and the way of its result to the host."""

import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.load import SUM_BYTES
from lattice.fields.tiles import TileKernel
from lattice.reduce.columns import INTEGER_PIECES, Output
from lattice.reduce.fused_plan import FusedPlan
from lattice.reduce.linear_map import MapKernel
from lattice.reduce.result import join_halves
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import Device
from lattice.runtime.render import Start
from lattice.runtime.workspace import PARTIAL_BYTES, RESULT_BYTES, SCRATCH_BYTES, Workspace, take_workspace

_DOUBLE = np.dtype(np.float64)
_pack_two, _pack_four = struct.Struct("2Q").pack, struct.Struct("4Q").pack
# A kernel writes a result up to this size straight to the host. A larger one is faster copied.
_DIRECT_BYTES = 32 << 10


class FusedRun:
    """All the launches but one, the map from columns to results, which changes with the waiting constants."""

    def __init__(self, plan: FusedPlan, outputs: Sequence[Output], device: Device) -> None:
        self._plan, self._outputs, self._device = plan, outputs, device
        self._tiles, self._weights = TileKernel(plan.tiles, device), device.upload(plan.weights)
        self._adding = device.starter(plan.adding) if plan.adding else None
        self._directions = [MapKernel(direction, device) for direction in plan.directions]
        self._recombination = [MapKernel(plan.recombination, device)] if plan.recombination else []
        *self._places, self._scratch_bytes = itertools.accumulate((SUM_BYTES * n for n in plan.sizes), initial=0)
        self._size = math.prod(plan.result_shape)
        nbytes = SUM_BYTES * self._size
        self._pinned = device.cuda and nbytes <= RESULT_BYTES
        self._staged = device.cuda and nbytes > _DIRECT_BYTES
        self._download = device.copier(nbytes) if device.cuda and self._staged and self._pinned else None
        self._needed_bytes = self._scratch_bytes + nbytes * self._staged
        self._pack_sink = struct.Struct(f"2Q{len(plan.extents)}q").pack
        self._alike = len(outputs) > 1 and len({output[1:] for output in outputs}) == 1
        self._slice_bytes = SUM_BYTES * math.prod(plan.result_shape[-2:])

    def __call__(
        self, operands: tuple[Any, ...], results: Callable[[], MapKernel], origin: tuple[int, ...] | None
    ) -> list[NDArray[Any]]:
        device, needed = self._device, self._needed_bytes
        leased = device.empty((needed // SUM_BYTES,), _DOUBLE) if needed > SCRATCH_BYTES else None
        host = None if self._pinned else CPU.empty((self._size,), _DOUBLE)
        workspace = take_workspace(device)
        pinned, scratch = workspace.result_pointer, leased.pointer if leased else workspace.partials + PARTIAL_BYTES
        target = scratch + self._scratch_bytes if self._staged else host.pointer if host else pinned
        arguments, arrays = self._tiles.arguments(operands)
        jobs = self._jobs(arguments, origin, results, scratch, workspace, target)
        device.run(
            itertools.chain(jobs, [(self._download, _pack_two(pinned, target))] if self._download else ()), arrays
        )
        if host and device.cuda:
            device.copy(host, Array(device, target, host.shape, host.strides, _DOUBLE, leased))
        sums = host.owner if host else workspace.result[: self._size].copy()
        device.workspaces.append(workspace)
        return self._arranged(sums.view(_DOUBLE).reshape(self._plan.result_shape))

    def _jobs(
        self,
        arguments: bytes,
        origin: tuple[int, ...] | None,
        results: Callable[[], MapKernel],
        scratch: int,
        workspace: Workspace,
        target: int,
    ) -> Iterator[tuple[Start, bytes]]:
        """Made one by one, so that the host works on the later ones while the first runs."""
        plan = self._plan
        corner = list(origin or [0] * len(plan.extents))
        first = corner[plan.axis]
        for start in plan.chunk_starts:
            corner[plan.axis] = (first + start) % plan.extents[plan.axis]
            yield self._tiles.start, arguments + self._pack_sink(scratch, self._weights.pointer, *corner)
            places = [scratch + place for place in self._places]
            if self._adding:
                yield self._adding, _pack_four(places.pop(0), places[0], workspace.partials, workspace.counters)
            places.append(target + start * self._slice_bytes)
            maps = (*self._directions, results(), *self._recombination)
            for kernel, pair in zip(maps, itertools.pairwise(places), strict=True):
                yield kernel.start, kernel.arguments(*pair)

    def _arranged(self, sums: NDArray[np.float64]) -> list[NDArray[Any]]:
        outputs = self._outputs
        if self._alike:
            stacked = np.moveaxis(sums.reshape(*sums.shape[:-1], len(outputs), -1), -2, 0)
            return list(_typed(stacked, outputs[0]))
        return [_typed(sums[..., output.first : output.first + output.reals], output) for output in outputs]


def _typed(reals: NDArray[np.float64], output: Output) -> NDArray[Any]:
    """From (..., batches, reals of a batch) to (..., *site)."""
    shape = (*reals.shape[:-2], *output.shape)
    if output.kind != "i":
        return np.ascontiguousarray(reals.view(np.complex128) if output.kind == "c" else reals).reshape(shape)
    pieces = np.moveaxis(reals.astype(np.int64, order="C").reshape(*shape, INTEGER_PIECES), -1, 0)
    return join_halves((pieces[0] + (pieces[1] << 16)).view(np.uint64), pieces[2] + (pieces[3] << 16))
