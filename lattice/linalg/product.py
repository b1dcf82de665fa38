"""Plans the matrix product's kernel, and packs its arguments."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.arguments import Member, pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, ceil_div, round_up
from lattice.codegen.load import Load
from lattice.linalg.cpu_shapes import Panel, cpu_shape, panels
from lattice.linalg.gpu_shapes import gpu_shape
from lattice.linalg.problem import Problem
from lattice.linalg.shapes import Shape
from lattice.linalg.stages import Stage, Staging, stages
from lattice.linalg.tuning import ProductTuning
from lattice.runtime.devices import Device
from lattice.runtime.render import Launch, Program

# A batch's offsets are for left, right, target and weights. This in the last place leaves it without terms.
BATCH_BYTES, NO_TERMS = 32, -1

# A matrix's pointer, that of its table, and whatever keeps the table alive.
Address = tuple[int, int, object]

_pack_pointers = struct.Struct("9q4d").pack


class _Matrix(NamedTuple):
    name: str
    load: Load
    conjugated: bool
    listed: str | None
    buffer: Stage | Panel


@dataclass(frozen=True)
class _Variant:
    geometry: tuple[str, ...]
    wide: bool
    shape: Shape
    staging: Staging
    matrices: tuple[_Matrix, ...]
    parts: tuple[int, int]
    weighted: bool
    updates: bool
    read_once: bool
    symmetric: bool
    listed_tiles: bool
    long_i: bool


class ProductPlan:
    def __init__(self, problem: Problem, tuning: ProductTuning) -> None:
        self.swapped, self.shape = gpu_shape(problem, tuning) if tuning.cuda else cpu_shape(problem, tuning)
        self.problem = problem = problem.swapped() if self.swapped else problem
        self._tuning = tuning
        self.tiles = _listed_tiles(problem, self.shape.tile)
        self.tile_count = problem.tile_count(self.shape.tile) if self.tiles is None else len(self.tiles)

    def splits(self, batches: int, most: int) -> int:
        """Into how many tasks to cut each tile's depth, so that the last wave of them is nearly full."""
        tuning, fetches = self._tuning, ceil_div(self.problem.depth, self.shape.depth)
        slots, tasks = tuning.processors * self.shape.resident, self.tile_count * batches
        counts = np.arange(1, max(1, min(most, fetches, ceil_div(16 * slots, tasks))) + 1)
        times = -(-tasks * counts // slots) * (-(-fetches // counts) + tuning.task_overhead)
        return int(counts[times.argmin()])

    def launch(self, batches: int, splits: int = 1, split_stride: int = 0) -> Launch:
        problem, shape, tuning, cuda = self.problem, self.shape, self._tuning, self._tuning.cuda
        buffers: Mapping[str, Stage | Panel]
        if tuning.cuda:
            buffers, staging = stages(problem, shape, tuning)
        else:
            buffers, staging = panels(problem, shape, tuning), Staging()
        matrices, maps = [], dict[str, Member]()
        for name, matrix in problem.matrices().items():
            axes = {"line": matrix.lines, "depth": matrix.depth}
            maps |= {f"{name}_{axis}": digits for axis, digits in axes.items() if digits}
            listed = next((axis for axis, digits in axes.items() if not digits), None)
            load = Load.of(matrix.dtype, 1, matrix.steps if cuda else ())
            matrices.append(_Matrix(name, load, matrix.conjugated and matrix.parts > 1, listed, buffers[name]))
        long_i = problem.kind == "inner" or not self.swapped
        declarations, geometry = pack_geometry(
            tiles=Digit(self.tile_count, 0),
            inner_tiles=Digit(ceil_div(problem.spans[long_i], shape.tile[long_i]), 0),
            batches=Digit(batches, 0),
            splits=splits,
            split_stride=split_stride,
            span=round_up(ceil_div(problem.depth, splits), shape.depth),
            task_cost=ceil_div(problem.depth + 1, splits)
            * max(problem.parts)
            * (sum(shape.tile) + shape.tile[0] * shape.tile[1] // 8),
            size_i=problem.size_i,
            size_j=problem.size_j,
            depth=problem.depth,
            **maps,
        )
        tasks = self.tile_count * batches * splits
        variant = _Variant(
            geometry=declarations,
            wide=max(problem.size_i, problem.size_j, problem.depth, tasks) >= NARROW_INDEX_LIMIT,
            shape=shape,
            staging=staging,
            matrices=tuple(matrices),
            parts=problem.parts,
            weighted=problem.weights is not None,
            updates=problem.kind == "update",
            read_once=problem.reads_once(shape.tile) if cuda else problem.shares_panel(shape.tile),
            symmetric=problem.symmetric,
            listed_tiles=self.tiles is not None,
            long_i=long_i,
        )
        return Launch(Program("linalg", "product", cuda, variant), geometry, tasks, shape.threads, staging.shared_bytes)


class ProductTables:
    """What all the launches of a plan look up."""

    def __init__(
        self, plan: ProductPlan, batches: NDArray[np.int64], weights: NDArray[np.complex128] | None, device: Device
    ) -> None:
        self._swapped = plan.swapped
        tables = weights, batches[:, [1, 0, 2, 3]] if plan.swapped else batches, plan.tiles
        self._arrays = [None if table is None else device.upload(table) for table in tables]
        self._weights, self._batches, self._tiles = (array.pointer if array else 0 for array in self._arrays)

    def arguments(
        self,
        left: Address,
        right: Address,
        target: Address,
        first_batch: int = 0,
        alpha: complex = 1,
        beta: complex = 0,
    ) -> bytes:
        if self._swapped:
            left, right = right, left
        return _pack_pointers(
            *(left[0], right[0], target[0], left[1], right[1], target[1]),
            *(self._weights, self._batches + BATCH_BYTES * first_batch, self._tiles),
            *(alpha.real, alpha.imag, beta.real, beta.imag),
        )


def _listed_tiles(problem: Problem, tile: tuple[int, int]) -> NDArray[np.int64] | None:
    if problem.regions is None and (not problem.symmetric or problem.tile_count(tile) == 1):
        return None
    return np.array(
        [
            (i, min(i + tile[0], end_i), j, min(j + tile[1], end_j))
            for first_i, end_i, first_j, end_j in problem.regions or [(0, problem.size_i, 0, problem.size_j)]
            for i in range(first_i, end_i, tile[0])
            for j in range(first_j, end_j, tile[1])
            if not problem.symmetric or i < j + tile[1]
        ]
    )
