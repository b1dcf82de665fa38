"""Plans a *fold*: an expression's kernel that ends in the reduction tree, and so needs no second launch."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lattice.codegen.body import Body
from lattice.codegen.index_map import Digit, IndexMap, ceil_div, floor_log2
from lattice.codegen.load import SUM_BYTES
from lattice.fields import rules
from lattice.fields.lowering import Lowering
from lattice.fields.operands import Pattern
from lattice.fields.space import Space
from lattice.fields.steps import Step, in_order
from lattice.fields.tiles import TilePlan, TilePlanner
from lattice.fields.traversal import Traversal, count, fields_read, flat_traversal, most_seats, read_order, run_bytes
from lattice.fields.tuning import TileTuning
from lattice.geometry.addressing import Addressing, Piece
from lattice.geometry.addressing import Step as Stride
from lattice.reduce.choices import Choices
from lattice.reduce.launcher import Reader
from lattice.reduce.requests import Result
from lattice.reduce.terms import Column, columns_of
from lattice.reduce.tree import LIMBS, Tree, check_exact_terms, in_clusters, sum_bytes
from lattice.reduce.tuning import FoldTuning, fold_tuning
from lattice.runtime.workspace import COUNTERS, PARTIAL_BYTES

_LINE_RANK, _STREAMED_RUN_BYTES = 2, 64
# The doubles of running sums that a thread holds in registers, and that a block's lines hold between them.
_MOST_FLAT_SUMS, _MOST_TILE_SUMS = 32, 2048
_NO_DIGITS = (Piece(0, 1),)


class Job(NamedTuple):
    """A request with its operands."""

    op: str
    steps: Sequence[Step]
    result: Result


class FoldPlan(NamedTuple):
    tiles: TilePlan
    tree: Tree
    readers: tuple[Reader, ...]


class _Sink(NamedTuple):
    # The column after each result's last, and after each run of one rule.
    result_ends: tuple[int, ...]
    rule_ends: tuple[tuple[int, str], ...]
    # The running sums of one column, and the slots that they take.
    rows: int
    pitch: int
    cells_kept: int
    # For a flat kernel: each column's cells, and the places that a CPU reads side by side.
    cells: tuple[tuple[int, ...], ...] = ()
    streams: int = 1
    # For tiles: C++ for the range of `column`'s terms, and for the cell of `term`.
    first_term: str = ""
    end_term: str = ""
    cell: str = ""
    template: str = "reduce/fold.j2"


def plan_fold(
    jobs: Sequence[Job],
    extents: tuple[int, ...],
    axis: int | None,
    patterns: Mapping[int, Pattern],
    choices: Choices,
    tuning: TileTuning,
) -> FoldPlan:
    """With an axis, there is a result for each of its slices."""
    exact, own = choices.reproducible, fold_tuning(tuning.cuda)
    space = _space(jobs, extents, axis, exact)
    lowering = Lowering(space, patterns, tuning.tile_side, exact)
    by_result = [columns_of(lowering, *job) for job in jobs]
    columns, flat = list(itertools.chain(*by_result)), space.mode == "flat"
    body = lowering.body([node for column in columns for node in column.nodes], flat or choices.path == "small")

    batch_dimensions = range(len(extents), len(space.extents)) if jobs[0].op == "sum" else ()
    kept = [*([] if axis is None else [axis]), *batch_dimensions]
    doubles = len(columns) * (LIMBS if exact else 1)
    traversal = flat_traversal(lowering, tuning) if flat else _traversal(lowering, body, kept, doubles, tuning, own)
    if exact:
        check_exact_terms(count(traversal.march) * max(len(column.nodes) for column in columns))
    planner = TilePlanner(lowering, body, traversal, tuning)
    rows = _rows(traversal, columns, flat, exact, tuning, own)
    pitch = rows | 1
    sink = _Sink(
        result_ends=tuple(itertools.accumulate(map(len, by_result))),
        rule_ends=tuple(
            (n, a.rule) for n, a in enumerate(columns, 1) if n == len(columns) or columns[n].rule != a.rule
        ),
        rows=rows,
        pitch=pitch,
        cells_kept=traversal.width * doubles * pitch,
    )
    starts = list(itertools.accumulate((len(column.nodes) for column in columns), initial=0))
    if flat:
        cells = tuple(body.outputs[first:end] for first, end in itertools.pairwise(starts))
        sink, registers = sink._replace(cells=cells, streams=tuning.streams), 2 * doubles
    else:
        lookup, registers = planner.tables.lookup, 0
        sink = sink._replace(
            first_term=lookup(starts[:-1], "column"),
            end_term=lookup(starts[1:], "column"),
            cell=lookup(body.outputs or [0], "term"),
        )
        planner.members["line_points"] = _line_points(traversal.lines, kept, space.extents)
    registers += own.exact_registers * exact

    block = planner.block(sink.cells_kept, registers)
    tree = Tree(traversal.line_tiles, traversal.width * len(columns), 1, exact=exact)
    tiles, split_bytes = tree.tiles_per_launch, tree.columns * sum_bytes(exact)
    splits = own.splits(tiles, planner.read_bytes * tiles // tree.tiles, tuning.processors * block.resident)
    splits = min(splits, ceil_div(count(traversal.march), traversal.steps), PARTIAL_BYTES // (tiles * split_bytes))
    cluster, splits = in_clusters(
        choices.cluster, tiles, splits if tiles <= COUNTERS else 1, split_bytes, planner.read_bytes
    )
    planner.traversal = traversal._replace(cluster=cluster).split(splits)
    tree = tree._replace(splits=planner.traversal.splits, cluster=cluster)
    planner.members |= tree.members(block.threads, rows)

    nowhere = Addressing((Stride(0),) * len(space.extents))
    slices, batches = () if axis is None else (extents[axis],), math.prod(space.extents[d] for d in batch_dimensions)
    readers = tuple(job.result.reader(slices, batches) for job in jobs)
    return FoldPlan(planner.plan(sink, nowhere, registers, tree.blocks), tree, readers)


def _space(jobs: Sequence[Job], extents: tuple[int, ...], axis: int | None, exact: bool) -> Space:
    if len({(job.op == "sum" and math.prod(job.result.shape) > 1, job.steps[0].site.shape) for job in jobs}) > 1:
        return Space.whole_sites(extents)
    steps = in_order(step for job in jobs for step in job.steps)
    first = next((step for step in steps if step.op == "field"), None)
    words = sum(job.result.reader((), 1).words for job in jobs)
    may_be_flat = (
        first is not None
        and axis is None
        and math.prod(jobs[0].result.shape) == 1
        and words * (LIMBS if exact else 1) <= _MOST_FLAT_SUMS
        and all(rules.common_support(step.site for step in job.steps) == first.site.support for job in jobs)
    )
    return Space.of(
        extents, steps, jobs[0].steps[0].site.shape, first.detail.storage if first and may_be_flat else None
    )


def _traversal(
    lowering: Lowering, body: Body, kept: Sequence[int], doubles: int, tuning: TileTuning, own: FoldTuning
) -> Traversal:
    """A tile takes as many lines as lie among the sites closest to each other in memory."""
    smaller = dataclasses.replace(tuning, tile_bytes=int(tuning.tile_bytes * own.tile_share))
    pieces, seats = read_order(lowering, body), most_seats(body, smaller, SUM_BYTES * max(doubles, _MOST_TILE_SUMS))
    lines = tuple(piece for piece in pieces if piece.dimension in kept) or _NO_DIGITS
    march = tuple(piece for piece in pieces if piece.dimension not in kept) or _NO_DIGITS
    reads = fields_read(lowering, body)
    adjacent = min(seats, ceil_div(own.adjacent_bytes, run_bytes(*reads[0], lowering.space.extents))) if reads else 1
    width, covered = 1, 1
    for piece in pieces:
        taken = min(piece.extent, ceil_div(adjacent, covered))
        width, covered = width * (taken if piece.dimension in kept else 1), covered * taken
    # Short marches leave room for more lines.
    width = min(seats, max(width, min(seats // count(march), count(lines))))
    width = 1 << floor_log2(max(1, min(width, _MOST_TILE_SUMS // doubles)))
    dimension, extent, weight = march[-1]
    if reads and run_bytes(*reads[0], lowering.space.extents) >= _STREAMED_RUN_BYTES and extent % tuning.streams == 0:
        share = extent // tuning.streams
        apart = [Piece(dimension, tuning.streams, weight * share)] * (tuning.streams > 1)
        march = (*apart, *march[:-1], Piece(dimension, share, weight))
    return Traversal(lines, width, march, seats // width)


def _rows(
    traversal: Traversal, columns: Sequence[Column], flat: bool, exact: bool, tuning: TileTuning, own: FoldTuning
) -> int:
    """Enough running sums for each column to keep a block's threads, or a core's lanes, busy."""
    if flat:
        return tuning.flat_threads if tuning.cuda else 1 if exact else own.lanes
    few, many = tuning.threads if tuning.cuda else (1, 1)
    items = (many if traversal.seats >= many else few) // (traversal.width * len(columns))
    return 1 << floor_log2(max(1, min(items, traversal.steps * max(len(column.nodes) for column in columns))))


def _line_points(lines: Sequence[Piece], kept: Sequence[int], extents: tuple[int, ...]) -> IndexMap:
    """The number of a line's slice and batch among the results."""
    strides = {dimension: math.prod(extents[d] for d in kept[n + 1 :]) for n, dimension in enumerate(kept)}
    return IndexMap.of((Digit(extent, weight * strides.get(d, 0)) for d, extent, weight in lines), _LINE_RANK)
