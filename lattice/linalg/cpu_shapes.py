"""Cuts a matrix product into tiles for a core's caches, and units for its vector registers."""

import itertools
import math
from typing import NamedTuple

from lattice.codegen.index_map import ceil_div, even_chunk, round_up
from lattice.codegen.load import SUM_BYTES
from lattice.linalg.problem import Problem
from lattice.linalg.shapes import Shape, doublings
from lattice.linalg.tuning import CpuProductTuning

_LINE_DOUBLES = 8
# A stride of up to this many elements is compiled in.
_SHORT_STRIDE = 4


class Panel(NamedTuple):
    """How a matrix is read (see templates/linalg/panels.cpp.j2)."""

    along_lines: bool
    lies_along_lines: bool
    pitch: int
    # Of the axis along which it is read, or 0 if that is not compiled in.
    stride: int
    transposes: bool
    # Whether it is read where it lies when that can be done, and whether its next terms are asked for beforehand.
    in_place: bool
    ahead: bool


def cpu_shape(problem: Problem, tuning: CpuProductTuning) -> tuple[bool, Shape]:
    """Whether to exchange i and j, and the shape for the problem as it is then."""
    if problem.kind == "inner":
        swaps = problem.size_j > problem.size_i
        return swaps, _inner_shape(problem.swapped() if swaps else problem, tuning)
    # A vector register holds neighbours in the target.
    swaps = not problem.target.along_lines and problem.size_j >= tuning.lanes
    return swaps, _update_shape(problem, swaps, tuning)


def panels(problem: Problem, shape: Shape, tuning: CpuProductTuning) -> dict[str, Panel]:
    outer, once = shape.path == "outer", problem.shares_panel(shape.tile)
    directions = {"left": outer, "right": outer and problem.right.along_lines, "weights": False}
    # The lines of each panel, and how many units read each of them.
    lines = {"left": max(shape.tile) if once else shape.tile[0], "right": shape.tile[1], "weights": 1, "target": 0}
    uses = {"left": shape.tile[1] // shape.unit[1], "right": shape.tile[0] // shape.unit[0]}
    # The others stay in the cache.
    if problem.kind == "inner":
        streamed = ["left"] if once else ["left", "right"]
    else:
        streamed = ["left" if problem.size_i >= problem.size_j else "right", "target"]
    found = {}
    for name, matrix in problem.matrices().items():
        along_lines = directions.get(name, matrix.along_lines)
        row = shape.tile[0] if name == "target" else lines[name] if along_lines else shape.depth
        # A list has no stride from line to line.
        is_long = problem.depth >= tuning.least_transposed or matrix.lines is None
        transposes = along_lines and not matrix.along_lines and is_long
        along_lines &= not transposes
        axis, size = matrix.lines if along_lines else matrix.depth, matrix.dtype.itemsize
        assert axis
        first, *others = axis.digits
        most_uses = tuning.most_uses_in_place if first.stride == size or (outer and name == "right") else 1
        in_place = not (others or problem.weights or transposes) and uses.get(name, math.inf) <= most_uses
        found[name] = Panel(
            along_lines=along_lines,
            lies_along_lines=matrix.along_lines,
            # An odd number of cache lines spreads a column over the cache's sets.
            pitch=(ceil_div(row, _LINE_DOUBLES) | 1) * _LINE_DOUBLES,
            stride=first.stride if 0 < first.stride <= _SHORT_STRIDE * size else 0,
            transposes=transposes,
            in_place=in_place,
            ahead=name in streamed and not in_place and math.prod(uses.values()) >= tuning.least_units_ahead,
        )
    return found


def _inner_shape(problem: Problem, tuning: CpuProductTuning) -> Shape:
    span_i, span_j = problem.spans
    as_dots = span_i < tuning.lanes or not (problem.left.along_lines or span_j >= tuning.least_transposed)
    unit = _unit(problem, as_dots, tuning)
    side = tuning.dots_side if as_dots else tuning.tile_side
    tile = round_up(even_chunk(span_i, side), unit[0]), round_up(even_chunk(span_j, side), unit[1])
    term_bytes = SUM_BYTES * (tile[0] * problem.parts[0] + tile[1] * problem.parts[1])
    depth = max(tuning.dots_depth if as_dots else tuning.outer_depth, doublings(tuning.panel_bytes, term_bytes))
    if as_dots and span_j <= unit[1]:
        # The left matrix is then read once, and needs no room in the cache.
        depth = doublings(tuning.most_panel_bytes, term_bytes)
    return Shape(
        "dots" if as_dots else "outer", tile, unit, min(depth, tuning.longest_row), tuning.resident, lanes=tuning.lanes
    )


def _update_shape(problem: Problem, swaps: bool, tuning: CpuProductTuning) -> Shape:
    lanes, terms, width = tuning.lanes, max(problem.depth, 1), problem.size_j
    as_dots = not (swaps or problem.left.along_lines) and terms >= 2 * lanes and width < lanes
    unit = _unit(problem.swapped() if swaps else problem, as_dots, tuning)
    unit_rows, unit_columns = unit[::-1] if swaps else unit
    if as_dots:
        depth = round_up(even_chunk(terms, tuning.longest_row), lanes)
        rows = doublings(tuning.panel_bytes, problem.sum_bytes * depth)
    else:
        # Columns that are read once go best a few at a time, in long stretches.
        is_streamed = not swaps and width <= unit_columns and problem.left.along_lines
        depth = even_chunk(terms, tuning.streams if is_streamed else tuning.outer_depth)
        row_bytes = problem.sum_bytes * (width if is_streamed else max(depth, width))
        rows = min(tuning.longest_row, max(tuning.least_rows, doublings(tuning.panel_bytes // 2, row_bytes)))
    tile = round_up(rows, unit_rows), round_up(even_chunk(width, tuning.tile_side), unit_columns)
    return Shape(
        "dots" if as_dots else "outer", (tile[swaps], tile[not swaps]), unit, depth, tuning.resident, lanes=lanes
    )


def _unit(problem: Problem, as_dots: bool, tuning: CpuProductTuning) -> tuple[int, int]:
    (span_i, span_j), (left_parts, right_parts), parts = problem.spans, problem.parts, max(problem.parts)
    width = 1 if as_dots else tuning.lanes

    def fits(vectors: int, columns: int) -> bool:
        # With one column, a vector of the left matrix is used at once and needs no register of its own.
        operands = (vectors if columns > 1 else 1) * left_parts + right_parts
        return vectors * columns * parts + operands <= tuning.registers and (vectors - 1) * width < span_i

    def clocks(vectors: int, columns: int) -> float:
        multiplying = max(vectors * columns * parts, tuning.sums_in_flight) * min(left_parts, right_parts)
        # Every unit reads other vectors of the left matrix, which therefore come from further away.
        loading = 2 * vectors * left_parts + columns * right_parts
        units = ceil_div(span_i, vectors * width) * ceil_div(span_j, columns)
        return units * (max(multiplying, loading) + loading / 4)

    options = itertools.product(range(1, tuning.streams + 1), range(1, min(span_j, tuning.registers // 2) + 1))
    vectors, columns = min((option for option in options if fits(*option)), key=lambda option: clocks(*option))
    return vectors * width, columns
