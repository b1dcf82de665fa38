"""Plans a slice sum for the GPU.

A block owns a tile of kept indices, and its threads sit in that tile in memory order, so that a warp reads
adjacent bytes whichever axis is summed. On the small path a thread holds a site's words in registers; on the
large path words are kept indices like any other.
"""

import math
from dataclasses import dataclass, replace

from lattice.codegen.arguments import pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, IndexMap, ceil_div, even_chunk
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
_SUMS_PER_THREAD, _WORDS_PER_THREAD, _LOADED_BYTES, _MOST_IN_FLIGHT = 32, 16, 256, 8
_SUMS_PER_BLOCK, _MOST_THREADS = 4096, 512
# A thread's seat holds its row in the low bits and its kept index above them.
_KEPT_SEAT = 1 << 16
_SEAT_RANK, _KEPT_RANK = 4, 2


@dataclass(frozen=True)
class _Thread:
    """What one thread loads and keeps, and so how many such threads fit."""

    load: Load
    words: int
    lanes: int
    parities: int
    in_flight: int

    @classmethod
    def of(cls, load: Load, runs: list[Run], parities: int, tuning: GpuTuning) -> "_Thread":
        lanes = load.elements if runs and runs[0].kept else 1
        # A value that is assembled from pieces takes a register for each piece.
        register_bytes = max(load.nbytes, 4 * load.nbytes // load.unit)
        most_words = min(_LOADED_BYTES // register_bytes, _SUMS_PER_THREAD // (lanes * load.parts * parities))
        words = even_chunk(size_of(by_role(runs)[2]), min(most_words, _WORDS_PER_THREAD))
        in_flight = max(1, min(_MOST_IN_FLIGHT, tuning.bytes_in_flight // (words * register_bytes)))
        return cls(load, words, lanes, parities, in_flight)

    @property
    def sums(self) -> int:
        return self.words * self.lanes * self.load.parts * self.parities

    @property
    def per_block(self) -> int:
        return min(_MOST_THREADS, self.per_multiprocessor, 1 << _floor_log2(_SUMS_PER_BLOCK // self.sums))

    @property
    def per_multiprocessor(self) -> int:
        """Sets the registers that the compiler may use. Left to itself it saves some by loading one at a time."""
        if self.sums > 8 or self.load.unit < 4:
            return 256
        return 512 if self.sums > 4 else 1024


@dataclass(frozen=True)
class _Variant:
    load: Load
    thread: _Thread
    geometry: tuple[str, ...]
    wide: bool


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
    thread = _Thread.of(load, runs, problem.parities, tuning)

    grid = tuning.short_sum if problem.storage.nbytes <= tuning.short_sum_bytes else tuning.long_sum
    block_threads = min(grid.threads, thread.per_block)
    seating = _seat_threads(runs, thread, block_threads, grid.adjacent_bytes)
    threads, columns = ceil_div(seating.threads, _WARP) * _WARP, seating.kept * thread.sums
    chunks, kept_tiles = ceil_div(word_count, thread.words), ceil_div(kept_count, seating.kept)
    tiles = kept_tiles * chunks

    wave = tuning.multiprocessors * min(grid.resident_threads, thread.per_multiprocessor) // block_threads
    splits = min(
        wave // tiles or ceil_div(tuning.least_waves * wave, tiles),
        summed_count * seating.kept * thread.words * load.nbytes // grid.least_block_bytes,
        PARTIAL_BYTES // (tiles * columns * SUM_BYTES) if tiles <= COUNTERS else 1,
    )
    span = ceil_div(summed_count, max(splits, 1) * seating.rows) * seating.rows
    splits = ceil_div(summed_count, span)

    # The index that a load's lanes run along is the faster one in the result.
    words_fastest, word_sums = thread.lanes == 1 or runs[0].word, thread.lanes * load.parts
    kept_step = word_sums * (word_count if words_fastest else 1)
    word_step = word_sums * (1 if words_fastest else kept_count)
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
        block_tile=IndexMap((Digit(splits, 0), Digit(tiles, 1))),
        block_split=IndexMap((Digit(splits, 1), Digit(tiles, 0))),
        tile_word=IndexMap((Digit(chunks, thread.words), Digit(kept_tiles, 0))),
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
    program = Program("reduce", "slice_sum", True, _Variant(load, thread, declarations, wide))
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


def _seat_threads(runs: list[Run], thread: _Thread, threads: int, adjacent_bytes: int) -> _Seating:
    load = thread.load
    summed, kept, _ = by_role(runs)
    adjacent = min(threads, adjacent_bytes // load.nbytes)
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
    useful_rows = max(least_rows, ceil_div(size_of(summed), seating.rows * thread.in_flight))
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
