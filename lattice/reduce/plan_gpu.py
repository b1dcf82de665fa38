"""Plans a slice sum for the GPU.

A block owns a tile of kept indices, and its threads sit in that tile in memory order, so that a warp reads
adjacent bytes whichever axis is summed. On the small path a thread holds a site's words in registers; on the
large path words are kept indices like any other.
"""

import math
from dataclasses import dataclass, replace

from lattice.codegen.arguments import pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, IndexMap, ceil_div
from lattice.codegen.load import SUM_BYTES, Load
from lattice.reduce.plan import Plan
from lattice.reduce.problem import Path, Problem, Run, by_role, index_map, size_of
from lattice.reduce.result import ResultOrder
from lattice.reduce.tuning import GpuTuning
from lattice.runtime.array import WIDEST_LOAD
from lattice.runtime.render import Launch, Program
from lattice.runtime.workspace import COUNTERS, PARTIAL_BYTES

_WARP = 32
_CACHE_LINE = 128
# What fits in registers without spilling, and in the shared memory that every GPU has.
_SUMS_PER_THREAD, _WORDS_PER_THREAD, _SUMS_PER_BLOCK, _MOST_IN_FLIGHT = 32, 16, 4096, 8
# A thread's seat holds its row in the low bits and its kept index above them.
_KEPT_SEAT = 1 << 16
_SEAT_RANK, _KEPT_RANK = 4, 2


@dataclass(frozen=True)
class _Variant:
    load: Load
    geometry: tuple[str, ...]
    wide: bool
    words: int
    lanes: int
    parities: int
    in_flight: int
    max_threads: int
    resident_blocks: int


@dataclass(frozen=True)
class _Seating:
    """A block's threads as `kept` indices by `rows` summed ones."""

    digits: tuple[Digit, ...] = ()
    kept: int = 1
    rows: int = 1

    @property
    def threads(self) -> int:
        return self.kept * self.rows

    def grown(self, factor: int, kept: bool) -> "_Seating":
        if kept:
            return _Seating((*self.digits, Digit(factor, self.kept * _KEPT_SEAT)), self.kept * factor, self.rows)
        return _Seating((*self.digits, Digit(factor, self.rows)), self.kept, self.rows * factor)


def plan_gpu(problem: Problem, path: Path, tuning: GpuTuning) -> Plan:
    element_runs = problem.runs(separate_words=path == "small")
    load, runs = _widest_load(problem, element_runs)
    summed, kept, words = by_role(runs)
    summed_count, kept_count, word_count = size_of(summed), size_of(kept), size_of(words)

    lanes = load.elements if runs and runs[0].kept else 1
    word_sums = lanes * load.parts
    chunks = ceil_div(word_count, min(_WORDS_PER_THREAD, _SUMS_PER_THREAD // (word_sums * problem.parities)))
    chunk = ceil_div(word_count, chunks)
    thread_sums = chunk * word_sums * problem.parities
    # Values assembled from pieces take a register for each piece.
    loaded_bytes = chunk * max(load.nbytes, 4 * load.nbytes // load.unit)
    in_flight = max(1, min(_MOST_IN_FLIGHT, tuning.bytes_in_flight // loaded_bytes))
    max_threads = min(tuning.threads, 1 << _floor_log2(_SUMS_PER_BLOCK // thread_sums))
    # Told nothing, the compiler saves registers by waiting for each load before it starts the next.
    resident_blocks = (1024 if thread_sums <= 4 else 512 if thread_sums <= 8 else 256) // max_threads

    seating = _seat_threads(runs, load, max_threads, in_flight, tuning)
    threads = ceil_div(seating.threads, _WARP) * _WARP
    columns, kept_tiles = seating.kept * thread_sums, ceil_div(kept_count, seating.kept)
    tiles = kept_tiles * chunks

    splits = min(
        tuning.multiprocessors * tuning.resident_threads // (max_threads * tiles),
        summed_count * seating.kept * chunk * load.nbytes // tuning.least_block_bytes,
        PARTIAL_BYTES // (tiles * columns * SUM_BYTES) if tiles <= COUNTERS else 1,
    )
    span = ceil_div(summed_count, max(splits, 1) * seating.rows) * seating.rows
    splits = ceil_div(summed_count, span)

    # The index that a load's lanes run along is the faster one in the result.
    words_fastest = lanes == 1 or runs[0].word
    kept_step, word_step = (word_sums * word_count, word_sums) if words_fastest else (word_sums, word_sums * kept_count)
    parity_step = word_sums * word_count * kept_count
    _, kept_elements, word_elements = by_role(element_runs)
    result = ResultOrder.of(
        problem,
        parity_step,
        (kept_elements, kept_step if words_fastest else load.parts),
        (word_elements, load.parts if words_fastest else word_step),
    )

    # An odd pitch spreads a tile's columns over the banks of shared memory.
    pitch = seating.rows | 1
    declarations, geometry = pack_geometry(
        block_tile=IndexMap((Digit(tiles, 1), Digit(splits, 0))[:: tuning.order]),
        block_split=IndexMap((Digit(tiles, 0), Digit(splits, 1))[:: tuning.order]),
        tile_word=IndexMap((Digit(chunks, chunk), Digit(kept_tiles, 0))),
        tile_kept=IndexMap((Digit(chunks, 0), Digit(kept_tiles, seating.kept))),
        seats=IndexMap.of(seating.digits, _SEAT_RANK),
        kept=index_map(kept, _KEPT_RANK),
        words=index_map(words),
        summed=index_map(summed),
        kept_count=kept_count,
        word_count=word_count,
        summed_count=summed_count,
        kept_per_tile=seating.kept,
        rows=seating.rows,
        pitch=pitch,
        span=span,
        splits=splits,
        block_group_bits=_group_bits(threads, columns, seating.rows),
        grid_group_bits=_group_bits(threads, columns, splits),
        parity=problem.parity,
        parity_step=parity_step,
        kept_step=kept_step,
        word_step=word_step,
    )
    wide = max(summed_count, kept_count * word_count) >= NARROW_INDEX_LIMIT
    variant = _Variant(
        load, declarations, wide, chunk, lanes, problem.parities, in_flight, max_threads, resident_blocks
    )
    program = Program("reduce", "slice_sum", True, variant)
    launch = Launch(program, geometry, tiles * splits, threads, columns * pitch * SUM_BYTES)
    return Plan(path, launch, result, tiles * splits * columns * SUM_BYTES if splits > 1 else 0)


def _widest_load(problem: Problem, runs: list[Run]) -> tuple[Load, list[Run]]:
    """Takes several elements of the innermost run per load, if every such load would be aligned."""
    dtype, alignment = problem.storage.dtype, problem.storage.alignment
    if runs and runs[0].stride == dtype.itemsize and not runs[0].parity:
        inner, *outer = runs
        width = math.gcd(WIDEST_LOAD, inner.extent * dtype.itemsize, alignment, *(run.stride for run in outer))
        if width > dtype.itemsize:
            elements = width // dtype.itemsize
            return Load.of(dtype, elements), [
                replace(inner, extent=inner.extent // elements, stride=width),
                *outer,
            ]
    return Load.of(dtype, aligned_to=[alignment, *(run.stride for run in runs)]), runs


def _seat_threads(runs: list[Run], load: Load, threads: int, in_flight: int, tuning: GpuTuning) -> _Seating:
    summed, kept, _ = by_role(runs)
    adjacent = min(threads, tuning.adjacent_bytes // load.nbytes)
    seating, least_rows = _Seating(), 1
    # First cover enough adjacent memory.
    for run in (run for run in runs if not run.word):
        wanted = ceil_div(adjacent, seating.threads)
        if run.extent <= min(2 * wanted if run.kept else wanted - 1, threads // seating.threads):
            seating = seating.grown(run.extent, run.kept)
            continue
        if run.kept:
            seating = seating.grown(
                _even_piece(run.extent, wanted, seating.threads * load.nbytes, threads // seating.threads),
                True,
            )
        else:
            least_rows = wanted
        break
    # Then spend the other threads on summed sites, while each still has a full set of loads to make.
    useful_rows = max(least_rows, ceil_div(size_of(summed), seating.rows * in_flight))
    rows = min(threads // seating.threads, useful_rows)
    line_rows = _CACHE_LINE // math.gcd(_CACHE_LINE, seating.threads * load.nbytes)
    seating = seating.grown(rows - rows % line_rows if rows >= 3 * line_rows else rows, kept=False)
    return seating.grown(min(threads // seating.threads, ceil_div(size_of(kept), seating.kept)), kept=True)


def _even_piece(extent: int, wanted: int, step_bytes: int, most: int) -> int:
    """A size near `wanted` that cuts a run evenly and on cache lines, or failing that `wanted` itself."""
    sizes = range(ceil_div(wanted, 2), min(2 * wanted, most) + 1)
    even = [size for size in sizes if extent % size == 0 and size * step_bytes % _CACHE_LINE == 0]
    return min(even, key=lambda size: abs(math.log(size / wanted)), default=min(wanted, most))


def _group_bits(threads: int, columns: int, rows: int) -> int:
    """Log2 of the number of lanes that add up one column together."""
    return _floor_log2(max(1, min(_WARP, threads // columns, rows)))


def _floor_log2(number: int) -> int:
    return number.bit_length() - 1
