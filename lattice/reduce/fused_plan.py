"""Plans the slice sum of an expression.

The expression's kernel sums along lines, with the weights of the first direction that has momenta. What it leaves is
small. A plain slice sum and a few constant matrices then finish the other directions.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.index_map import Digit, IndexMap, ceil_div, even_chunk
from lattice.codegen.load import SUM_BYTES
from lattice.fields.lowering import Lowering
from lattice.fields.tiles import TilePlan, TilePlanner
from lattice.fields.traversal import count
from lattice.fields.tuning import TileTuning
from lattice.geometry.addressing import Addressing, Step
from lattice.geometry.layouts import Lexicographic
from lattice.geometry.storage import Storage
from lattice.reduce.choices import Choices
from lattice.reduce.fused_grid import Sweep, choose_sweep
from lattice.reduce.linear_map import Block, MapPlan, VectorAxis, plan_map
from lattice.reduce.momenta import Momenta, Phases, moving_dimensions
from lattice.reduce.plan import Plan
from lattice.reduce.planner import plan_slice_sum
from lattice.reduce.tuning import CpuTuning, GpuTuning
from lattice.runtime.render import Launch

_MOST_WEIGHTS, _REGISTERS_PER_WEIGHT = 8, 5
_LINE_RANK, _CACHE_LINE_DOUBLES = 3, 16
# A further block leaves further partial sums, and must handle this many cells for each.
_CELLS_PER_PARTIAL = 32


class _Sink(NamedTuple):
    columns: int
    # C++ for the cell of `column`.
    cell: str
    columns_first: bool
    weighted: bool
    weights: int
    # Few sums wait in the tile until a block ends, and many in the output.
    cells_kept: int
    template: str = "reduce/project.j2"


@dataclass(frozen=True, eq=False)
class FusedPlan:
    """The launches for one chunk of the slices, in order. Sizes and strides count doubles."""

    tiles: TilePlan
    weights: NDArray[np.float64]
    # The slice sum that adds the kernel's partial sums, unless there is just one.
    adding: Launch | None
    directions: tuple[MapPlan, ...]
    # For `results_map`: the column of each node, and the vectors of columns.
    columns: NDArray[np.int64]
    vectors: tuple[VectorAxis, ...]
    # From products of waves to momenta.
    recombination: MapPlan | None
    # What each launch but the last writes.
    sizes: tuple[int, ...]
    extents: tuple[int, ...]
    axis: int
    chunk_starts: tuple[int, ...]
    # ([momenta,] slices, batches, reals)
    result_shape: tuple[int, ...]

    def results_map(self, blocks: Sequence[Block]) -> MapPlan:
        """Follows the directions. The columns of `blocks` are nodes."""
        placed = (block._replace(columns=self.columns[block.columns]) for block in blocks)
        return plan_map(placed, self.vectors, self.tiles.launch.program.cuda)


def plan_fused(
    lowering: Lowering,
    nodes: Sequence[int],
    rows: int,
    axis: int,
    momenta: Momenta | None,
    choices: Choices,
    tuning: TileTuning,
) -> FusedPlan:
    """`nodes` are the columns to sum, from which `rows` reals will be made for each point and momentum."""
    space, columns = lowering.space, len(nodes)
    lattice = space.extents[: space.lattice_rank]
    body = lowering.body(nodes, choices.path == "small")
    sweep = choose_sweep(lowering, body, axis, moving_dimensions(momenta or (), axis, lattice), tuning)
    order = sweep.order
    phases = Phases(momenta, axis, lattice, order) if momenta else None
    weights, per_item = _grouped(phases.first_weights() if phases and order else np.ones((1, 1)))
    levels = phases.levels if phases else []

    # After each direction a point has the coordinates still to sum, the next one innermost, by products by columns.
    widths = [weights.shape[1] * per_item * columns, *(len(level) * columns for level in levels[1:])]
    per_point = [width * math.prod(lattice[d] for d in order[n + 1 :]) for n, width in enumerate(widths)]
    products, spare = len(levels[-1]) if levels else 1, sweep.spare_lines
    scratch = SUM_BYTES * sweep.points * (spare * per_point[0] + sum(per_point[spare == 1 :]) + products * rows)
    sweep, chunk_starts = sweep.in_chunks(axis, ceil_div(scratch, tuning.scratch_bytes))
    chunk = sweep.points * per_point[0]
    worth_splitting = count(sweep.traversal.march) * max(body.cell_count, 4) // (_CELLS_PER_PARTIAL * widths[0])
    most_splits = min(worth_splitting, tuning.scratch_bytes // (2 * SUM_BYTES * spare * chunk))
    traversal = sweep.split(most_splits, tuning.blocks(any(source.shift for source in lowering.sources)))

    planner = TilePlanner(lowering, body, traversal, tuning)
    line_sums = IndexMap.of(_line_digits(sweep, lattice, widths[0], per_point[0]), _LINE_RANK)
    planner.members |= {"weight_groups": weights.shape[1], "split_step": spare * chunk, "line_sums": line_sums}
    by_cell = sorted(zip(body.outputs, nodes, strict=True))
    cell = planner.tables.lookup([cell for cell, _ in by_cell], "column")
    running = traversal.width * widths[0] * (traversal.span > traversal.steps)
    kept = running if weights.shape[1] == 1 and running <= tuning.most_kept_sums else 0
    sink = _Sink(columns, cell, columns >= min(traversal.width, 16) or not tuning.cuda, bool(order), per_item, kept)
    weights_of = Addressing(tuple(Step(weights[0].size * (order[:1] == (d,))) for d in range(len(space.extents))))

    adding = _plan_adding(spare * traversal.splits, chunk, choices.cluster, tuning)
    sizes = [spare * traversal.splits * chunk, *([adding.result.nbytes // SUM_BYTES] if adding else [])]
    directions = []
    for n, dimension in enumerate(order[1:], 1):
        assert phases
        sizes.append(sweep.points * per_point[n])
        outer = VectorAxis(sizes[-1] // widths[n], lattice[dimension] * widths[n - 1], widths[n])
        blocks = phases.blocks(n, widths[n - 1], columns)
        directions.append(plan_map(blocks, [VectorAxis(columns, 1, 1), outer], tuning.cuda))

    batches = math.prod(space.extents[space.lattice_rank :])
    # Each batch and slice of a chunk, as it lies in the result.
    points = [
        Digit(extent, rows * weight * (batches if dimension == axis else math.prod(space.extents[dimension + 1 :])))
        for dimension, extent, weight in traversal.lines
        if dimension in sweep.kept
    ]
    vectors, recombination = _from_dense(points, per_point[-1]), None
    if phases:
        vectors = [VectorAxis(products, columns, rows), VectorAxis(sweep.points, per_point[-1], products * rows)]
        sizes.append(sweep.points * products * rows)
        blocks = phases.recombination(rows, lattice[axis] * batches * rows)
        recombination = plan_map(
            blocks, [VectorAxis(rows // 2, 2, 2), *_from_dense(points, products * rows)], tuning.cuda
        )
    column_of = np.zeros(max(nodes) + 1, np.int64)
    column_of[[node for _, node in by_cell]] = range(columns)
    return FusedPlan(
        tiles=planner.plan(sink, weights_of, sink_registers=_REGISTERS_PER_WEIGHT * per_item),
        weights=weights,
        adding=adding.launch if adding else None,
        directions=tuple(directions),
        columns=column_of,
        vectors=tuple(vectors),
        recombination=recombination,
        sizes=tuple(size + -size % _CACHE_LINE_DOUBLES for size in sizes),
        extents=lattice,
        axis=axis,
        chunk_starts=chunk_starts,
        result_shape=(*([phases.count] if phases else []), lattice[axis], batches, rows),
    )


def _from_dense(targets: Sequence[Digit], source_stride: int) -> list[VectorAxis]:
    """Vectors that follow each other in the source."""
    axes = []
    for extent, stride, _ in targets:
        axes.append(VectorAxis(extent, source_stride, stride))
        source_stride *= extent
    return axes


def _grouped(waves: NDArray[np.float64]) -> tuple[NDArray[np.float64], int]:
    """The weights as (coordinate, group, weight) padded to whole vectors, and how many a group has."""
    per_item = even_chunk(waves.shape[1], _MOST_WEIGHTS)
    groups = np.pad(waves, ((0, 0), (0, -waves.shape[1] % per_item))).reshape(len(waves), -1, per_item)
    return np.pad(groups, ((0, 0), (0, 0), (0, -per_item % 4))), per_item


def _line_digits(sweep: Sweep, lattice: tuple[int, ...], width: int, per_point: int) -> Iterator[Digit]:
    """Where a line's sums go: by spare line, then point, then the coordinates that are still to sum."""
    later = sweep.order[1:]
    strides = {True: per_point, False: sweep.points * per_point}
    for dimension, extent, weight in sweep.traversal.lines:
        if dimension in later:
            yield Digit(extent, weight * width * math.prod(lattice[d] for d in later[: later.index(dimension)]))
        else:
            yield Digit(extent, strides[dimension in sweep.kept])
            strides[dimension in sweep.kept] *= extent


def _plan_adding(partials: int, size: int, cluster: bool | None, tuning: TileTuning) -> Plan | None:
    """Partial sums are a field with one slice."""
    if partials == 1:
        return None
    storage = Storage.contiguous((partials, 1), Lexicographic(), (size,), np.dtype(np.float64))
    choices = Choices("large", cluster=cluster)
    return plan_slice_sum(storage, 1, choices, GpuTuning(tuning.processors) if tuning.cuda else CpuTuning())
