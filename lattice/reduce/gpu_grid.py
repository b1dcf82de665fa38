"""Shares a reduction out among a GPU's threads and blocks."""

import math
from dataclasses import dataclass

from lattice.codegen.index_map import Digit, ceil_div, even_chunk, floor_log2
from lattice.codegen.load import SUM_BYTES, Load
from lattice.reduce.plan import most_splits
from lattice.reduce.problem import Run, by_role, size_of
from lattice.reduce.tree import LIMBS, in_clusters
from lattice.reduce.tuning import GpuTuning
from lattice.runtime.hardware import CACHE_LINE
from lattice.runtime.workspace import COUNTERS

# What fits in registers without spilling, and in the shared memory that every GPU has.
_SUMS_PER_THREAD, _WORDS_PER_THREAD, _LOADED_BYTES, _MOST_IN_FLIGHT = 32, 16, 256, 16
_SUMS_PER_BLOCK, _MOST_THREADS = 4096, 256
# A thread's seat holds its row in the low bits and its kept index above them.
_KEPT_SEAT = 1 << 16


@dataclass(frozen=True)
class Thread:
    """What one thread loads and keeps, and so how many such threads fit."""

    load: Load
    words: int
    lanes: int
    parities: int
    in_flight: int
    # The doubles of one sum.
    limbs: int
    # Sets the registers that the compiler may use. Left to itself it saves some by loading one at a time.
    per_multiprocessor: int

    @classmethod
    def of(cls, load: Load, runs: list[Run], parities: int, exact: bool, tuning: GpuTuning) -> "Thread":
        lanes = load.elements if runs and runs[0].kept else 1
        # A value that is assembled from pieces takes a register for each piece.
        register_bytes = parities * max(load.nbytes, 4 * load.nbytes // load.unit)
        limbs = LIMBS if exact else 1
        word_doubles = lanes * load.parts * parities * limbs
        most_words = min(_LOADED_BYTES // register_bytes, _SUMS_PER_THREAD // word_doubles, _WORDS_PER_THREAD)
        words = even_chunk(size_of(by_role(runs)[2]), most_words)
        doubles = words * word_doubles
        if exact:
            # A thread that needs all the registers it can have makes up for it with twice the loads.
            is_heavy = doubles * load.scalar_bytes > 64
            resident = 256 if is_heavy or load.unit < 4 else 512
            terms = words * parities * load.elements * load.parts
            in_flight = tuning.exact_terms_in_flight * (2 if is_heavy and words == 1 and load.unit >= 4 else 1) // terms
        else:
            resident = 256 if doubles > 8 or load.unit < 4 else 512 if doubles > 4 else 1024
            in_flight = tuning.bytes_in_flight // (words * register_bytes)
        in_flight = max(1, min(_MOST_IN_FLIGHT // parities, in_flight))
        return cls(load, words, lanes, parities, in_flight, limbs, resident)

    @property
    def sums(self) -> int:
        return self.words * self.lanes * self.load.parts * self.parities

    @property
    def per_block(self) -> int:
        return min(_MOST_THREADS, 1 << floor_log2(_SUMS_PER_BLOCK // (self.sums * self.limbs)))


@dataclass(frozen=True)
class Seating:
    """A block's threads as `kept` indices by `rows` summed ones."""

    digits: tuple[Digit, ...] = ()
    kept: int = 1
    rows: int = 1

    @property
    def threads(self) -> int:
        return self.kept * self.rows

    def grown(self, factor: int, kept: bool) -> "Seating":
        if kept:
            return Seating((*self.digits, Digit(factor, self.kept * _KEPT_SEAT)), self.kept * factor, self.rows)
        return Seating((*self.digits, Digit(factor, self.rows)), self.kept, self.rows * factor)


@dataclass(frozen=True)
class Grid:
    """Tiles of kept indices and of words, each summed by `splits` blocks that take `span` summed indices."""

    seating: Seating
    columns: int
    kept_tiles: int
    chunks: int
    splits: int
    span: int
    cluster: int

    @property
    def tiles(self) -> int:
        return self.kept_tiles * self.chunks


def choose_grid(runs: list[Run], thread: Thread, nbytes: int, cluster: bool | None, tuning: GpuTuning) -> Grid:
    """Wide tiles suit DRAM, but leave a tile's last block more partial sums to add while the others idle."""
    resident = thread.per_multiprocessor
    if nbytes <= tuning.short_sum_bytes:
        resident = min(resident, tuning.short_sum_threads)
    wave = tuning.multiprocessors * resident // thread.per_block
    grids = [_grid(runs, thread, nbytes, adjacent, wave, cluster, tuning) for adjacent in tuning.adjacent_bytes]
    *wide, narrowest = grids
    fast_enough = grids if nbytes <= tuning.narrow_tile_bytes else wide
    in_waves = nbytes >= tuning.many_waves_bytes
    filling = [grid for grid in fast_enough if 2 * grid.tiles > wave and (grid.splits == 1 or in_waves)]
    most_partials = nbytes * tuning.last_block_share / (SUM_BYTES * thread.limbs)
    quick = [grid for grid in wide if grid.columns * grid.splits // grid.cluster <= most_partials]
    return [*filling, *quick, narrowest][0]


def _grid(
    runs: list[Run], thread: Thread, nbytes: int, adjacent_bytes: int, wave: int, forced: bool | None, tuning: GpuTuning
) -> Grid:
    summed_count, kept_count, word_count = map(size_of, by_role(runs))
    seating = _seat_threads(runs, thread, adjacent_bytes)
    columns = seating.kept * thread.sums
    kept_tiles, chunks = ceil_div(kept_count, seating.kept), ceil_div(word_count, thread.words)
    tiles = kept_tiles * chunks
    tile_bytes = summed_count * thread.parities * seating.kept * thread.words * thread.load.nbytes
    # Exact sums are bound by arithmetic, so for them a multiprocessor with less to do is lost time.
    is_uneven = thread.limbs > 1 and nbytes > tuning.short_sum_bytes and 8 * (wave % tiles) > wave
    if tiles <= (wave // 2 if nbytes >= tuning.many_waves_bytes else wave) and not is_uneven:
        splits = min(wave // tiles, tile_bytes // tuning.least_block_bytes)
    else:
        splits = min(ceil_div(tuning.waves * wave, tiles), tile_bytes // tuning.least_wave_block_bytes)
    split_bytes = columns * thread.limbs * SUM_BYTES
    splits = min(splits, most_splits(nbytes, tiles * split_bytes) if tiles <= COUNTERS else 1)
    cluster, splits = in_clusters(forced, tiles, splits, split_bytes, nbytes)
    span = ceil_div(summed_count, splits * seating.rows) * seating.rows
    return Grid(seating, columns, kept_tiles, chunks, ceil_div(summed_count, span * cluster) * cluster, span, cluster)


def _seat_threads(runs: list[Run], thread: Thread, adjacent_bytes: int) -> Seating:
    load, threads = thread.load, thread.per_block
    summed, kept, _ = by_role(runs)
    adjacent = min(threads, adjacent_bytes // load.nbytes)
    seating, least_rows = Seating(), 1
    # First cover enough adjacent memory.
    for run in (run for run in runs if not run.word):
        wanted = ceil_div(adjacent, seating.threads)
        if run.extent <= min(2 * wanted if run.kept else wanted - 1, threads // seating.threads):
            seating = seating.grown(run.extent, run.kept)
            continue
        if run.kept:
            piece = _even_piece(run.extent, wanted, seating.threads * load.nbytes, threads // seating.threads)
            seating = seating.grown(piece, kept=True)
        else:
            least_rows = wanted
        break
    # Then spend the other threads on summed sites, while each still has a full set of loads to make.
    useful_rows = max(least_rows, ceil_div(size_of(summed), seating.rows * thread.in_flight))
    rows = min(threads // seating.threads, useful_rows)
    line_rows = CACHE_LINE // math.gcd(CACHE_LINE, seating.threads * load.nbytes)
    seating = seating.grown(rows - rows % line_rows if rows >= 3 * line_rows else rows, kept=False)
    return seating.grown(min(threads // seating.threads, ceil_div(size_of(kept), seating.kept)), kept=True)


def _even_piece(extent: int, wanted: int, step_bytes: int, most: int) -> int:
    """A size near `wanted` that cuts a run evenly and on cache lines, or failing that `wanted` itself."""
    sizes = range(ceil_div(wanted, 2), min(2 * wanted, most) + 1)
    even = [size for size in sizes if extent % size == 0 and size * step_bytes % CACHE_LINE == 0]
    return min(even, key=lambda size: abs(math.log(size / wanted)), default=min(wanted, most))
