"""Cuts a matrix product into tiles and units, for the GPU's two paths and the CPU's two."""

import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from lattice.codegen.index_map import ceil_div, even_chunk, floor_log2, round_up
from lattice.codegen.load import SUM_BYTES
from lattice.linalg.problem import Problem
from lattice.linalg.tuning import ProductTuning
from lattice.runtime.hardware import CACHE_LINE, WARP

Path = Literal["registers", "tensor", "dots", "outer"]

# Up to this many vectors, an update can be made in place.
MOST_IN_PLACE = 64
# A tensor instruction's results and terms, and the multiplications that a multiprocessor's tensor cores do in a clock.
_FRAGMENT, _FRAGMENT_DEPTH, _TENSOR_SPEED = (16, 8), 4, 128
_MOST_FRAGMENTS = (8, 8)
# In clocks.
_TILE_OVERHEAD = 400
_EXACT_LINES = 8


class Shape(NamedTuple):
    path: Path
    tile: tuple[int, int]
    # What one thread, warp or set of vector registers keeps.
    unit: tuple[int, int]
    depth: int
    # The units that share the depth.
    layers: int = 1
    threads: int = 1
    # Of a CPU's vector register.
    lanes: int = 1


def buffered_lines(span: int, tile: int) -> int:
    """Rounded up, so that a basis that grows a vector at a time does not need a kernel for each size."""
    return min(tile, span if span <= _EXACT_LINES else round_up(span, 4))


def choose_shape(problem: Problem, tuning: ProductTuning) -> tuple[bool, Shape]:
    """Whether to exchange i and j, and the shape for the problem as it is then."""
    if not tuning.cuda:
        return _cpu_shape(problem, tuning)
    widths = (problem.size_i if problem.kind == "inner" else max(problem.depth, 1)), problem.size_j
    if widths[0] * widths[1] <= tuning.most_narrow_results and max(widths) <= tuning.most_narrow_vectors:
        return False, _register_shape(problem, tuning)
    swaps = problem.kind == "inner" and problem.size_j > problem.size_i
    own = problem.swapped() if swaps else problem
    return swaps, min(_tensor_shapes(own, tuning), key=lambda shape: tensor_clocks(own, shape, tuning))


def tensor_clocks(problem: Problem, shape: Shape, tuning: ProductTuning) -> float:
    """An estimate for one multiprocessor that does a whole batch."""
    (tile_i, tile_j), (unit_i, unit_j), left, right = shape.tile, shape.unit, problem.left, problem.right
    multiplying = tile_i * tile_j * problem.parts[0] * problem.parts[1] / _TENSOR_SPEED
    from_shared = tile_i * tile_j * (left.dtype.itemsize / unit_j + right.dtype.itemsize / unit_i) / CACHE_LINE
    from_cache = _term_bytes(problem, shape.tile) / tuning.cache_speed
    if not left.along_lines and shape.depth < problem.depth:
        from_cache *= max(1, tuning.adjacent_bytes / (shape.depth * left.dtype.itemsize))
    # The three overlap, but not perfectly.
    a_term = max(multiplying, from_shared, from_cache) + (multiplying + from_shared + from_cache) / 8
    return problem.tile_count(shape.tile) * (problem.depth * a_term + _TILE_OVERHEAD)


def _term_bytes(problem: Problem, tile: tuple[int, int]) -> int:
    lines = list(map(buffered_lines, problem.spans, tile))
    right = 0 if problem.reads_once(tile) else lines[1] * problem.right.dtype.itemsize
    return lines[0] * problem.left.dtype.itemsize + right + (problem.weights.dtype.itemsize if problem.weights else 0)


def _doublings(room: int, size: int) -> int:
    """The largest power of two by which `size` can be multiplied within `room`, and at least 1."""
    return 1 << floor_log2(max(1, room // size))


def _register_shape(problem: Problem, tuning: ProductTuning) -> Shape:
    threads = tuning.warps * WARP
    if problem.kind == "inner":
        tile = problem.spans
        depth = threads * _doublings(tuning.stage_bytes, threads * _term_bytes(problem, tile))
        return Shape("registers", tile, tile, depth, threads, threads)
    depth = max(problem.depth, 1)
    row_bytes = max(depth * problem.left.dtype.itemsize, problem.size_j * problem.sum_bytes)
    rows = _doublings(tuning.narrow_update_bytes, threads * row_bytes)
    return Shape("registers", (rows * threads, problem.size_j), (rows, problem.size_j), depth, 1, threads)


def _tensor_shapes(problem: Problem, tuning: ProductTuning) -> Iterator[Shape]:
    is_inner, counts = problem.kind == "inner", [range(1, most + 1) for most in _MOST_FRAGMENTS]
    left_parts, planes = problem.parts[0], max(problem.parts) // problem.parts[0]
    splits = [n for n in range(1, tuning.warps + 1) if tuning.warps % n == 0]
    for fragments_i, fragments_j, warps_i, warps_j in itertools.product(*counts, splits, splits):
        layers, idle = divmod(tuning.warps, warps_i * warps_j)
        unit = fragments_i * _FRAGMENT[0] // left_parts, fragments_j * _FRAGMENT[1]
        tile = unit[0] * warps_i, unit[1] * warps_j
        if idle or fragments_i * fragments_j * planes > tuning.most_fragments:
            continue
        if (layers > 1 and not is_inner) or (problem.in_place and tile[1] < problem.size_j):
            continue
        granule, term_bytes = _FRAGMENT_DEPTH * layers, _term_bytes(problem, tile)
        if granule * term_bytes > tuning.stage_bytes:
            continue
        depth = granule * _doublings(tuning.stage_bytes, granule * term_bytes)
        if not is_inner and problem.depth < 2 * depth:
            depth = round_up(max(problem.depth, 1), granule)
        yield Shape("tensor", tile, unit, depth, layers, tuning.warps * WARP)


def _cpu_shape(problem: Problem, tuning: ProductTuning) -> tuple[bool, Shape]:
    """ "outer" fills a vector with results along i, and "dots" with the terms of one result."""
    lanes, is_inner, parts = tuning.lanes, problem.kind == "inner", max(problem.parts)
    if is_inner:
        swaps = problem.size_j > problem.size_i
    else:
        swaps = not problem.target.along_lines and problem.size_j >= 2 * lanes
    own = problem.swapped() if swaps else problem
    # Three quarters of the vector registers hold sums.
    sums = (24 if lanes == 8 else 12) // parts
    as_dots = is_inner and not (own.left.along_lines and own.spans[0] >= 2 * lanes)
    width = 1 if as_dots else lanes
    span_i, span_j = own.spans
    options = [(i * width, even_chunk(span_j, sums // i)) for i in range(1, 4) if i == 1 or (i - 1) * width < span_i]

    def clocks(unit: tuple[int, int]) -> float:
        vectors = unit[0] // width
        busy = max(vectors * unit[1], 8 // parts) + (vectors + unit[1]) / 2
        return ceil_div(span_i, unit[0]) * ceil_div(span_j, unit[1]) * busy

    unit = min(options, key=clocks)
    tile_i, tile_j = (round_up(even_chunk(n, tuning.tile_side), u) for n, u in zip(own.spans, unit, strict=True))
    if is_inner:
        term_bytes = SUM_BYTES * (tile_i * own.parts[0] + tile_j * own.parts[1])
        depth = min(512, max(256 if as_dots else 32, _doublings(tuning.panel_bytes, term_bytes)))
    else:
        depth = even_chunk(max(own.depth, 1), tuning.tile_side)
        rows = max(
            tuning.tile_side, _doublings(tuning.panel_bytes // 4, SUM_BYTES * parts * max(depth, problem.size_j))
        )
        tile_i, tile_j = (tile_i, round_up(rows, unit[1])) if swaps else (round_up(rows, unit[0]), tile_j)
    return swaps, Shape("dots" if as_dots else "outer", (tile_i, tile_j), unit, depth, lanes=lanes)
