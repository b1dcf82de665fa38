"""Plans and runs Y = alpha X C + beta Y for one group of each."""

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.geometry.addressing import Addressing
from lattice.linalg.groups import Addresses, Group
from lattice.linalg.problem import Matrix, Problem, strided
from lattice.linalg.product import NO_TERMS, ProductPlan, ProductTables
from lattice.linalg.rows import Rows, has_parity, parities_of, slice_sites
from lattice.linalg.tuning import ProductTuning
from lattice.linalg.vectors import Vectors
from lattice.runtime.array import WIDEST_LOAD, Array, contiguous_strides
from lattice.runtime.devices import Device
from lattice.runtime.foreign import wrap
from lattice.runtime.render import Start
from lattice.runtime.workspace import RESULT_BYTES, take_workspace

_pack_two = struct.Struct("2Q").pack


class UpdatePlan:
    def __init__(
        self, x: Group, y: Group, c: NDArray[Any] | Array, axis: int | None, in_place: bool, tuning: ProductTuning
    ) -> None:
        self.groups, fixed = (x, y), [] if axis is None else [axis]
        rows, held = Rows([y.storage, x.storage], fixed), parities_of(y.storage)
        corners = rows.corners(slice_sites(y.storage.extents, fixed), held)[:, 0]
        of_x, of_y = Addressing.of(x.storage), Addressing.of(y.storage)

        on_host = isinstance(c, np.ndarray)
        strides = list(contiguous_strides(c.shape, c.dtype.itemsize) if on_host else c.strides)
        slice_stride = 0 if axis is None else strides.pop(0)
        batches = np.stack(
            np.broadcast_arrays(
                of_x.site_offsets(corners),
                np.arange(len(corners))[:, None] * slice_stride,
                of_y.site_offsets(corners),
                np.where(has_parity(corners, parities_of(x.storage)), 0, NO_TERMS),
            ),
            axis=-1,
        )
        self.batches = batches[has_parity(corners, held)]
        alignments = x.storage.alignment, c.alignment if isinstance(c, Array) else WIDEST_LOAD, y.storage.alignment
        left, right, target = (
            math.gcd(a, int(np.gcd.reduce(own))) for a, own in zip(alignments, self.batches.T, strict=False)
        )
        depth, width = len(x.members), len(y.members)
        conjugated = isinstance(c, Array) and c.conjugated
        problem = Problem(
            "update",
            Matrix(x.storage.dtype, left, rows.axis(of_x), x.lines(), x.conjugated),
            Matrix(c.dtype, right, strided((width, strides[-1])), strided((depth, strides[0])), conjugated),
            Matrix(y.storage.dtype, target, rows.axis(of_y), y.lines()),
            rows.count,
            width,
            depth,
            in_place=in_place,
        )
        self.sign = -1 if x.negated != (isinstance(c, Array) and c.negated) else 1
        self.product = ProductPlan(problem, tuning)
        self.launch = self.product.launch(len(self.batches))


class UpdateRun:
    def __init__(self, plan: UpdatePlan, device: Device) -> None:
        self._sign, self._device = plan.sign, device
        self._x, self._y = (Addresses(group, device) for group in plan.groups)
        self._tables = ProductTables(plan.product, plan.batches, None, device)
        self._start = device.starter(plan.launch)

    def __call__(self, x: Vectors, c: NDArray[Any] | Array, y: Vectors, alpha: complex, beta: complex) -> None:
        device, arrays, of_x, of_y = self._device, [*x.arrays, *y.arrays], self._x(x), self._y(y)
        alpha = alpha if self._sign > 0 else -alpha

        def product(address: int) -> tuple[Start, bytes]:
            return self._start, self._tables.arguments(of_x, (address, 0, None), of_y, 0, alpha, beta)

        if isinstance(c, np.ndarray) and device.cuda and 0 < c.nbytes <= RESULT_BYTES:
            # From pinned memory, the copy is queued like a kernel.
            workspace = take_workspace(device)
            np.ndarray(c.shape, c.dtype, workspace.result)[...] = c
            upload = device.copier(c.nbytes), _pack_two(workspace.partials, workspace.result_pointer)
            device.run([upload, product(workspace.partials)], arrays)
            device.workspaces.append(workspace)
            return
        if isinstance(c, np.ndarray):
            c = device.upload(c) if device.cuda and c.size else wrap(c)
        device.run([product(c.pointer)], [*arrays, c])
