"""Plans a *fold*: an expression's kernel that ends in the reduction tree, and so needs no second launch."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lattice.codegen.index_map import Digit, IndexMap
from lattice.codegen.tables import Tables
from lattice.fields import rules
from lattice.fields.lowering import Lowering
from lattice.fields.operands import Pattern
from lattice.fields.space import Space
from lattice.fields.steps import Step, in_order
from lattice.fields.tiles import TilePlan, TilePlanner
from lattice.fields.traversal import count, flat_traversal
from lattice.fields.tuning import TileTuning
from lattice.geometry.addressing import Addressing, Piece
from lattice.geometry.addressing import Step as Stride
from lattice.reduce.choices import Choices
from lattice.reduce.fold_grid import rows_of, split, tile_traversal
from lattice.reduce.launcher import Reader
from lattice.reduce.requests import Result
from lattice.reduce.terms import Column, columns_of
from lattice.reduce.tree import LIMBS, Tree, check_exact_terms
from lattice.reduce.tuning import fold_tuning

_LINE_RANK = 2
# The doubles of running sums that a thread holds in registers.
_MOST_FLAT_SUMS = 32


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
    if flat:
        traversal = flat_traversal(lowering, tuning)
        rows = tuning.flat_threads if tuning.cuda else 1 if exact else own.lanes
        # An exact sum holds each of a thread's points until it has added them all.
        registers = 2 * doubles + exact * (own.exact_registers + traversal.steps // rows)
    else:
        traversal = tile_traversal(lowering, body, kept, doubles, tuning, own)
        rows, registers = rows_of(traversal, columns, tuning), exact * own.exact_registers
    if exact:
        check_exact_terms(count(traversal.march) * max(len(column.nodes) for column in columns))
    planner = TilePlanner(lowering, body, traversal, tuning)
    sink = _sink(by_result, body.outputs, rows, traversal.width * doubles, None if flat else planner.tables, tuning)

    block = planner.block(sink.cells_kept, registers)
    unsplit = Tree(traversal.line_tiles, traversal.width * len(columns), 1, exact=exact)
    wave = tuning.processors * block.resident
    planner.traversal, tree = split(traversal, unsplit, planner.read_bytes, wave, choices.cluster, own)
    planner.members |= tree.members(block.threads, rows)
    if not flat:
        planner.members["line_points"] = _line_points(traversal.lines, kept, space.extents)

    nowhere = Addressing((Stride(0),) * len(space.extents))
    slices, batches = () if axis is None else (extents[axis],), math.prod(space.extents[d] for d in batch_dimensions)
    readers = tuple(job.result.reader(slices, batches) for job in jobs)
    return FoldPlan(planner.plan(sink, nowhere, registers, tree.blocks), tree, readers)


def _sink(
    by_result: Sequence[Sequence[Column]],
    cells: tuple[int, ...],
    rows: int,
    doubles: int,
    tables: Tables | None,
    tuning: TileTuning,
) -> _Sink:
    """`cells` hold the columns' terms in order. A flat kernel has them compiled in, and needs no `tables`."""
    columns = list(itertools.chain(*by_result))
    rule_ends = tuple((n, a.rule) for n, a in enumerate(columns, 1) if n == len(columns) or columns[n].rule != a.rule)
    # An odd pitch spreads the columns over the banks of shared memory.
    sink = _Sink(tuple(itertools.accumulate(map(len, by_result))), rule_ends, rows, rows | 1, doubles * (rows | 1))
    starts = list(itertools.accumulate((len(column.nodes) for column in columns), initial=0))
    if tables is None:
        return sink._replace(cells=tuple(cells[a:b] for a, b in itertools.pairwise(starts)), streams=tuning.streams)
    return sink._replace(
        first_term=tables.lookup(starts[:-1], "column"),
        end_term=tables.lookup(starts[1:], "column"),
        cell=tables.lookup(cells or [0], "term"),
    )


def _space(jobs: Sequence[Job], extents: tuple[int, ...], axis: int | None, exact: bool) -> Space:
    if len({(job.op == "sum" and math.prod(job.result.shape) > 1, job.steps[0].site.shape) for job in jobs}) > 1:
        return Space.whole_sites(extents)
    steps = in_order(step for job in jobs for step in job.steps)
    first = next((step for step in steps if step.op == "field"), None)
    words = sum(job.result.words for job in jobs)
    may_be_flat = (
        first is not None
        and axis is None
        and math.prod(jobs[0].result.shape) == 1
        and words * (LIMBS if exact else 1) <= _MOST_FLAT_SUMS
        and all(rules.common_support(step.site for step in job.steps) == first.site.support for job in jobs)
    )
    like = first.detail.storage if first and may_be_flat else None
    return Space.of(extents, steps, jobs[0].steps[0].site.shape, like)


def _line_points(lines: Sequence[Piece], kept: Sequence[int], extents: tuple[int, ...]) -> IndexMap:
    """The number of a line's slice and batch among the results."""
    strides = {dimension: math.prod(extents[d] for d in kept[n + 1 :]) for n, dimension in enumerate(kept)}
    return IndexMap.of((Digit(extent, weight * strides.get(d, 0)) for d, extent, weight in lines), _LINE_RANK)
