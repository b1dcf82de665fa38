"""Cuts a matrix product into tiles for the GPU's blocks, and units for their threads or warps."""

import itertools
import math
from collections.abc import Iterator

from lattice.codegen.index_map import round_up
from lattice.linalg.problem import Problem
from lattice.linalg.shapes import Shape, doublings
from lattice.linalg.tuning import GpuProductTuning
from lattice.runtime.hardware import CACHE_LINE, WARP

# A tensor instruction's results and terms, and the multiplications that a multiprocessor's tensor cores do in a clock.
_FRAGMENT, _FRAGMENT_DEPTH, _TENSOR_SPEED = (16, 8), 4, 128
_MOST_FRAGMENTS = (8, 8)
# In clocks.
_TILE_OVERHEAD = 400
_EXACT_LINES = 8


def buffered_lines(span: int, tile: int) -> int:
    """Rounded up, so that a basis that grows a vector at a time does not need a kernel for each size."""
    return min(tile, span if span <= _EXACT_LINES else round_up(span, 4))


def gpu_shape(problem: Problem, tuning: GpuProductTuning) -> tuple[bool, Shape]:
    """Whether to exchange i and j, and the shape for the problem as it is then."""
    is_inner, is_narrow = problem.kind == "inner", _is_narrow(problem, tuning)
    if not is_inner:
        tuning = tuning.for_update(is_narrow, problem.depth * math.prod(problem.parts))
    if is_narrow:
        return False, _register_shape(problem, tuning)
    swaps = is_inner and problem.size_j > problem.size_i
    own = problem.swapped() if swaps else problem
    shape = _tensor_shape(own, tuning)
    if is_inner and own.tile_count(shape.tile) > 1 and not own.left.along_lines:
        # One block that is twice as large reads longer pieces of each column, and each of them once.
        larger = _tensor_shape(own, tuning.doubled())
        shape = larger if own.tile_count(larger.tile) == 1 else shape
    return swaps, shape


def cost(problem: Problem) -> float:
    """For choosing between two ways to the same results. It ranks them well enough for a CPU too."""
    swaps, shape = gpu_shape(problem, tuning := GpuProductTuning())
    return _clocks(problem.swapped() if swaps else problem, shape, tuning)


def _is_narrow(problem: Problem, tuning: GpuProductTuning) -> bool:
    widths = (problem.size_i if problem.kind == "inner" else max(problem.depth, 1)), problem.size_j
    products = math.prod(widths) * math.prod(problem.parts)
    return products <= tuning.most_narrow_products and max(widths) <= tuning.most_narrow_vectors


def _clocks(problem: Problem, shape: Shape, tuning: GpuProductTuning) -> float:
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


def _register_shape(problem: Problem, tuning: GpuProductTuning) -> Shape:
    threads = tuning.warps * WARP
    if problem.kind == "inner":
        tile = problem.spans
        depth = threads * doublings(tuning.stage_bytes, threads * _term_bytes(problem, tile))
        return Shape("registers", tile, tile, depth, tuning.resident, threads, threads)
    depth = max(problem.depth, 1)
    row_bytes = max(depth * problem.left.dtype.itemsize, problem.size_j * problem.sum_bytes)
    rows = doublings(tuning.stage_bytes, threads * row_bytes)
    return Shape(
        "registers", (rows * threads, problem.size_j), (rows, problem.size_j), depth, tuning.resident, 1, threads
    )


def _tensor_shape(problem: Problem, tuning: GpuProductTuning) -> Shape:
    return min(_tensor_shapes(problem, tuning), key=lambda shape: _clocks(problem, shape, tuning))


def _tensor_shapes(problem: Problem, tuning: GpuProductTuning) -> Iterator[Shape]:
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
        depth = granule * doublings(tuning.stage_bytes, granule * term_bytes)
        if not is_inner and problem.depth < 2 * depth:
            depth = round_up(max(problem.depth, 1), granule)
        yield Shape("tensor", tile, unit, depth, tuning.resident, layers, tuning.warps * WARP)
