"""Where a product's operands wait: stages of shared memory on the GPU, panels in the cache on the CPU."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

from lattice.codegen.index_map import ceil_div, round_up
from lattice.linalg.problem import Matrix, Problem
from lattice.linalg.shapes import Shape, buffered_lines
from lattice.linalg.tuning import ProductTuning
from lattice.runtime.array import WIDEST_LOAD
from lattice.runtime.hardware import CACHE_LINE, WARP

# CUDA keeps this much of a multiprocessor's shared memory for each block.
_RESERVED_BYTES = 1 << 10
_SMALLEST_COPY = 4
_LINE_DOUBLES = 8


class Stage(NamedTuple):
    """A matrix's part of a stage. `pitch` counts elements, and `start` bytes."""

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


class Panel(NamedTuple):
    pitch: int
    # Of the axis along which it is copied, or 0 if that is not compiled in.
    stride: int


class Staging(NamedTuple):
    stages: int = 0
    stage_bytes: int = 0
    shared_bytes: int = 0
    resident: int = 1


# For each matrix's name, whether it is copied along its lines, and its buffer.
Buffers = dict[str, tuple[bool, Stage | Panel]]


def gpu_buffers(problem: Problem, shape: Shape, tuning: ProductTuning) -> tuple[Buffers, Staging]:
    stages: dict[str, Stage] = {}
    directions, end = {}, 0
    spans = zip((*problem.spans, 1), (*shape.tile, 1), strict=True)
    for name, (span, tile) in zip(("left", "right", "weights"), spans, strict=True):
        if (matrix := getattr(problem, name)) is None:
            continue
        directions[name] = matrix.along_lines
        if name == "right" and problem.reads_once(shape.tile):
            stages[name] = stages["left"]
            continue
        stages[name] = stage = _stage(matrix, span, tile, shape)._replace(start=end)
        rows = round_up(shape.depth if matrix.along_lines else stage.lines, stage.group_rows)
        end += round_up(rows * stage.pitch * matrix.dtype.itemsize, CACHE_LINE)

    directions["target"] = problem.target.along_lines
    rows, row = (stages[name].lines for name in (("right", "left") if directions["target"] else ("left", "right")))
    stages["target"] = Stage(row | 1)
    layers = ceil_div(shape.layers, WARP) if shape.path == "registers" else shape.layers
    cell_bytes = layers * rows * stages["target"].pitch * problem.sum_bytes

    room = (tuning.shared_bytes + _RESERVED_BYTES) // tuning.resident - _RESERVED_BYTES
    count = max(2, min(tuning.most_stages, room // end))
    used = count if problem.kind == "inner" else min(count, ceil_div(problem.depth, shape.depth))
    is_narrow_update = problem.kind == "update" and shape.path == "registers"
    resident = tuning.narrow_update_resident if is_narrow_update else tuning.resident
    staging = Staging(count, end, max(used * end, cell_bytes), resident)
    return {name: (directions[name], stage) for name, stage in stages.items()}, staging


def cpu_buffers(problem: Problem, shape: Shape) -> Buffers:
    outer = shape.path == "outer"
    directions = {"left": outer, "right": outer and problem.right.along_lines, "weights": False}
    buffers: Buffers = {}
    for name, tile in (("left", shape.tile[0]), ("right", shape.tile[1]), ("weights", 1), ("target", 0)):
        if (matrix := getattr(problem, name)) is None:
            continue
        along_lines = directions.get(name, matrix.along_lines)
        row = shape.tile[0] if name == "target" else tile if along_lines else shape.depth
        stride = (matrix.lines if along_lines else matrix.depth).digits[0].stride
        # An odd number of cache lines spreads a column over the cache's sets.
        pitch = (ceil_div(row, _LINE_DOUBLES) | 1) * _LINE_DOUBLES
        buffers[name] = along_lines, Panel(pitch, stride if 0 < stride <= 4 * matrix.dtype.itemsize else 0)
    return buffers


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
    stage = Stage(pitch, lines, vector=vector, copy_bytes=vector * unit * is_direct, dense=dense, even_rows=even_rows)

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
