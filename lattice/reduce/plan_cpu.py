"""Plans a slice sum for the CPU.

A row is the innermost stretch of memory, summed and kept axes alike. A task adds many rows element by element,
which vectorises whatever they mean, and sorts the sums into slices once at its end. On the small path a task
holds whole sites; on the large path a site's words may go to different tasks.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.arguments import Table, pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, IndexMap, ceil_div, even_chunk
from lattice.codegen.load import SUM_BYTES, Load
from lattice.reduce.choices import Path
from lattice.reduce.plan import Plan, most_splits
from lattice.reduce.problem import Problem, Run, by_role, index_map, size_of
from lattice.reduce.result import ResultOrder
from lattice.reduce.tree import Tree
from lattice.reduce.tuning import CpuTuning
from lattice.runtime.render import Launch, Program

_WORDS_PER_TASK, _FEWEST_ROWS = 16, 32
_SHORTEST_ROW_BYTES, _VECTOR_BYTES = 256, 32
# With this many pieces, a short last one costs little.
_MANY_PIECES = 8
_KEPT_RANK, _SUMMED_RANK = 2, 2


@dataclass(frozen=True)
class _Variant:
    load: Load
    geometry: tuple[str, ...]
    wide: bool
    words: int
    parities: int
    streams: int
    row_capacity: int
    dense: bool
    in_quads: bool


@dataclass(frozen=True)
class _Rows:
    """The runs within a row and outside it. `cut` is a run that stands in both, as a piece and the pieces."""

    inside: list[Run]
    outside: list[Run]
    cut: Run | None = None

    @property
    def length(self) -> int:
        return size_of(self.inside)

    def last_length(self, kept: bool) -> int:
        """The length of a row in the last piece, if it is a run of this kind that is cut."""
        if self.cut is None or self.cut.kept != kept:
            return self.length
        piece, pieces = self.inside[-1].extent, self.outside[0].extent
        return self.length // piece * (self.cut.extent - (pieces - 1) * piece)


def plan_cpu(problem: Problem, path: Path, tuning: CpuTuning) -> Plan:
    storage = problem.storage
    load = Load.of(storage.dtype)
    capacity = tuning.sums_per_task // (load.parts * problem.parities)
    rows, words = _cut_rows(problem.runs(separate_words=False), load, capacity, tuning), []
    if path == "small" and not _holds_whole_sites(problem, rows):
        runs = problem.runs(separate_words=True)
        words = by_role(runs)[2]
    word_count = size_of(words)
    chunk = even_chunk(word_count, _WORDS_PER_TASK)
    chunks = ceil_div(word_count, chunk)
    if words:
        capacity //= chunk
        rows = _cut_rows([run for run in runs if not run.word], load, capacity, tuning)

    summed, kept, _ = by_role(rows.outside)
    row_count = size_of(summed)
    summed, stream_stride = _set_streams_aside(summed, tuning.streams)
    kept_inside = by_role(rows.inside)[1]
    summed_count, kept_tiles, kept_per_tile = size_of(summed), size_of(kept), size_of(kept_inside)
    tiles = kept_tiles * chunks

    # A cut run and the words are padded to whole pieces in the kernel's output.
    word_step = kept_tiles * kept_per_tile * load.parts
    parity_step = word_step * chunks * chunk
    padded = kept_inside + kept
    if rows.cut and rows.cut.kept:
        padded = [*kept_inside[:-1], replace(rows.cut, extent=kept_inside[-1].extent * kept[0].extent), *kept[1:]]
    result = ResultOrder.of(problem, parity_step, (padded, load.parts), (words, word_step))

    splits = min(
        _even_splits(tiles, storage.nbytes, tuning),
        storage.nbytes // (tiles * tuning.least_task_bytes),
        row_count // _FEWEST_ROWS,
        most_splits(storage.nbytes, result.nbytes),
    )
    span = ceil_div(summed_count, max(splits, 1))
    splits = ceil_div(summed_count, span)

    offsets = index_map(rows.inside).offsets()
    dense = np.array_equal(offsets, np.arange(rows.length) * load.nbytes)
    declarations, geometry = pack_geometry(
        tile_word=IndexMap((Digit(chunks, chunk), Digit(kept_tiles, 0))),
        tile_kept=IndexMap((Digit(chunks, 0), Digit(kept_tiles, 1))),
        kept=_unmerged(kept, _KEPT_RANK),
        words=index_map(words),
        summed=_unmerged(summed, _SUMMED_RANK),
        stream_stride=stream_stride,
        last_kept_length=rows.last_length(kept=True),
        last_summed_length=rows.last_length(kept=False),
        row_length=rows.length,
        word_count=word_count,
        summed_count=summed_count,
        kept_per_tile=kept_per_tile,
        summed_per_row=rows.length // kept_per_tile,
        tiles=tiles,
        span=span,
        splits=splits,
        worth_threads=storage.nbytes >= tuning.threaded_bytes,
        worth_waking=storage.nbytes >= tuning.waking_bytes,
        parity=problem.parity,
        parity_step=parity_step,
        word_step=word_step,
        **({} if dense else {"row_offsets": Table(offsets, capacity)}),
        row_order=Table(_row_order(rows.inside), capacity),
    )
    wide = max(summed_count, tiles, word_count) >= NARROW_INDEX_LIMIT
    in_quads = dense and load.scalar_bytes == 4 and not load.byte_swapped
    variant = _Variant(load, declarations, wide, chunk, problem.parities, tuning.streams, capacity, dense, in_quads)
    launch = Launch(Program("reduce", "slice_sum", False, variant), geometry, tiles * splits)
    return Plan(path, launch, result, Tree(1, result.nbytes // SUM_BYTES, splits))


def _even_splits(tiles: int, nbytes: int, tuning: CpuTuning) -> int:
    """How many tasks to make of each tile, so that every core gets as many as the next."""
    if tiles >= tuning.tasks_per_core * tuning.cores:
        return 1
    even = tuning.cores // math.gcd(tuning.cores, tiles)
    tasks = min(tuning.tasks_per_core * tuning.cores, nbytes // tuning.ample_task_bytes)
    return even * max(1, tasks // (tiles * even))


def _cut_rows(runs: list[Run], load: Load, capacity: int, tuning: CpuTuning) -> _Rows:
    summed_outside = size_of(by_role(runs)[0])
    shortest = ceil_div(_SHORTEST_ROW_BYTES, load.nbytes)
    capacity = min(capacity, max(2 * shortest, size_of(runs) // (tuning.cores * tuning.rows_per_fold)))
    length, dense = 1, True
    for count, run in enumerate(runs):
        row_bytes = length * load.nbytes
        # A gap ends a row that is long enough already, since a row with gaps is read through a table.
        if dense and run.stride != row_bytes and length >= shortest:
            return _Rows(runs[:count], runs[count:])
        dense = dense and run.stride == row_bytes
        most = capacity // length
        if not run.kept:
            most = min(most, max(ceil_div(shortest, length), summed_outside // tuning.rows_per_fold))
            # A long run gives sequential streams by itself, and a short row is quicker to fold.
            if run.extent > most:
                most = min(most, ceil_div(tuning.row_bytes, row_bytes))
            summed_outside //= run.extent
        if run.extent > most:
            piece = _piece(run, most, row_bytes)
            if piece == 1:
                return _Rows(runs[:count], runs[count:])
            pieces = replace(run, extent=ceil_div(run.extent, piece), stride=run.stride * piece, parity=False)
            return _Rows([*runs[:count], replace(run, extent=piece)], [pieces, *runs[count + 1 :]], run)
        length *= run.extent
    return _Rows(runs, [])


def _piece(run: Run, most: int, inner_bytes: int) -> int:
    """How much of a run goes into a row: near `most`, and even if the run carries parity."""

    def merit(size: int) -> tuple[bool, bool]:
        divides, whole_vectors = run.extent % size == 0, size * inner_bytes % _VECTOR_BYTES == 0
        return whole_vectors and (divides or run.extent > _MANY_PIECES * size), divides

    return max((size for size in range(most, most // 2, -1) if not (run.parity and size % 2)), key=merit, default=1)


def _holds_whole_sites(problem: Problem, rows: _Rows) -> bool:
    """Whether a site is small enough for one task, and each row has all the words of its sites."""
    words = {axis for run in problem.axes if run.word for axis in run.kept_as}
    outside = {axis for run in rows.outside for axis in run.kept_as}
    return math.prod(problem.storage.site) <= _WORDS_PER_TASK and not words & outside


def _set_streams_aside(summed: list[Run], streams: int) -> tuple[list[Run], int]:
    """Takes the streams from an outer summed run if one divides evenly, and gives the bytes between them.

    That leaves each stream the whole innermost run to read in sequence.
    """
    for count, run in reversed(list(enumerate(summed))[1:]):
        if run.stride and run.extent % (streams * (1 + run.parity)) == 0:
            share = replace(run, extent=run.extent // streams)
            return [*summed[:count], share, *summed[count + 1 :]], share.extent * run.stride
    return summed, 0


def _unmerged(runs: list[Run], least_rank: int) -> IndexMap:
    """A map whose fastest digit is the first run, as the kernel needs to find a short last piece."""
    return IndexMap((*(run.digit for run in runs), *[Digit(1, 0)] * (least_rank - len(runs))))


def _row_order(inside: list[Run]) -> NDArray[np.int64]:
    steps = [2 * size_of(inside[:count]) for count in range(len(inside))]
    summed_first = sorted(zip(inside, steps, strict=True), key=lambda pair: pair[0].kept)
    places = IndexMap(tuple(Digit(run.extent, step, run.parity) for run, step in summed_first))
    return places.offsets() + places.parities()
