"""Lays out the stages of shared memory in which a product's operands wait."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

from lattice.codegen.index_map import ceil_div, round_up
from lattice.linalg.gpu_shapes import buffered_lines
from lattice.linalg.problem import Matrix, Problem
from lattice.linalg.shapes import Shape
from lattice.linalg.tuning import GpuProductTuning
from lattice.runtime.array import WIDEST_LOAD
from lattice.runtime.hardware import CACHE_LINE, WARP

# CUDA keeps this much of a multiprocessor's shared memory for each block.
_RESERVED_BYTES = 1 << 10
_SMALLEST_COPY = 4


class Stage(NamedTuple):
    """A matrix's part of a stage. `pitch` counts elements, and `start` bytes."""

    along_lines: bool
    pitch: int
    lines: int = 0
    start: int = 0
    group_rows: int = 1
    pieces: int = 1
    piece_bytes: int = 0
    # The elements that a thread copies at once, and in pieces of how many bytes. With 0 they pass through registers.
    vector: int = 1
    copy_bytes: int = 0
    # Whether its rows lie end to end in global memory, and whether they are at least evenly spaced.
    dense: bool = False
    even_rows: bool = False
    # Whether it uses all of each cache line that it touches, and whether its copies pass by the first-level cache.
    whole_lines: bool = False
    bypasses: bool = False


class Staging(NamedTuple):
    stages: int = 0
    stage_bytes: int = 0
    shared_bytes: int = 0


def stages(problem: Problem, shape: Shape, tuning: GpuProductTuning) -> tuple[dict[str, Stage], Staging]:
    """The target's part is for the sums, which take the stages' place at the end."""
    matrices, end = problem.matrices(), 0
    found: dict[str, Stage] = {}
    for name, span, tile in zip(("left", "right", "weights"), (*problem.spans, 1), (*shape.tile, 1), strict=True):
        if name == "right" and problem.reads_once(shape.tile):
            found[name] = found["left"]
        elif matrix := matrices.get(name):
            found[name] = stage = _stage(matrix, span, tile, shape)._replace(start=end)
            rows = round_up(shape.depth if stage.along_lines else stage.lines, stage.group_rows)
            end += round_up(rows * stage.pitch * matrix.dtype.itemsize, CACHE_LINE)

    along_lines = problem.target.along_lines
    rows, row = (found[name].lines for name in (("right", "left") if along_lines else ("left", "right")))
    found["target"] = Stage(along_lines, row | 1)
    layers = ceil_div(shape.layers, WARP) if shape.path == "registers" else shape.layers
    cell_bytes = layers * rows * found["target"].pitch * problem.sum_bytes

    room = (tuning.shared_bytes + _RESERVED_BYTES) // shape.resident - _RESERVED_BYTES
    count = max(2, min(tuning.most_stages, room // end))
    used = count if problem.kind == "inner" else min(count, ceil_div(problem.depth, shape.depth))
    return found, Staging(count, end, max(used * end, cell_bytes))


def _stage(matrix: Matrix, span: int, tile: int, shape: Shape) -> Stage:
    size, along_lines, lines = matrix.dtype.itemsize, matrix.along_lines, buffered_lines(span, tile)
    unit = math.gcd(size, *matrix.steps)
    is_direct = unit >= _SMALLEST_COPY and matrix.dtype.isnative
    vector = matrix.adjacent_elements() if is_direct else 1
    slow = matrix.depth if along_lines else matrix.lines
    even_rows = slow is not None and len(slow.digits) == 1
    dense = is_direct and span <= tile and shape.depth % 4 == 0 and matrix.is_dense(span)
    if dense:
        lines, vector = span, WIDEST_LOAD // size
    elif along_lines:
        lines = round_up(lines, vector)
    else:
        vector = math.gcd(vector, shape.depth)
    pitch = lines if along_lines else shape.depth
    stage = Stage(
        along_lines, pitch, lines, vector=vector, copy_bytes=vector * unit * is_direct, dense=dense, even_rows=even_rows
    )

    fast = matrix.lines if along_lines else matrix.depth
    assert fast
    run, *others = fast.digits
    if dense or (run.stride == size and run.extent * size >= CACHE_LINE):
        # The first-level cache joins the halves of a line that two copies share, but slows the tensor cores' reads.
        is_aligned = not any(digit.stride % CACHE_LINE for digit in (*others, *(slow.digits if slow else ())))
        bypasses = (is_aligned or dense) and shape.path == "tensor" and stage.copy_bytes == WIDEST_LOAD
        stage = stage._replace(whole_lines=True, bypasses=bypasses)

    # The line and the term that each lane of a warp reads.
    if shape.path == "tensor":
        seats = [(min(lane // 4, lines - 1), lane % 4) for lane in range(WARP)]
    else:
        seats = [(0, lane) if shape.layers > 1 else (lane % lines, 0) for lane in range(WARP)]
    return _swizzled(stage, [seat[::-1] if along_lines else seat for seat in seats], size)


def _swizzled(stage: Stage, seats: list[tuple[int, int]], size: int) -> Stage:
    """With the fewest bank conflicts for these rows and elements (see `place_of` in templates/linalg/fetch.cu.j2)."""
    row_bytes = stage.pitch * size

    def conflicts(own: Stage) -> int:
        places = {
            (row * row_bytes + element * size) ^ (row // own.group_rows % own.pieces * own.piece_bytes)
            for row, element in seats[: CACHE_LINE // size]
        }
        return max(Counter(place % CACHE_LINE for place in places).values())

    options = [
        stage._replace(group_rows=rows, pieces=pieces, piece_bytes=nbytes)
        for rows, pieces, nbytes in itertools.product((1, 2, 4), (2, 4, 8), (64, 32, 16))
        if math.gcd(rows * row_bytes, CACHE_LINE) % (pieces * nbytes) == 0
    ]
    return min(stage, *options, key=conflicts) if options else stage
