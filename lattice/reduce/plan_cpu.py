"""Plans a slice sum for the CPU.

A row is the innermost stretch of memory, summed and kept axes alike. A task adds many rows element by element,
which vectorises whatever they mean, and sorts the sums into slices once at its end. On the small path a task
holds whole sites; on the large path a site's words may go to different tasks.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from lattice.codegen.arguments import Table, pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, IndexMap, ceil_div
from lattice.codegen.load import Load
from lattice.reduce.plan import Plan
from lattice.reduce.problem import Path, Problem, Run, by_role, index_map, size_of
from lattice.reduce.result import ResultOrder
from lattice.reduce.tuning import CpuTuning
from lattice.runtime.render import Launch, Program
from lattice.runtime.workspace import PARTIAL_BYTES

# A task's sums stay in the first-level cache.
_SUMS_PER_TASK = 2048
_WORDS_PER_TASK = 16
# Folding a row costs about as much as adding several, so a task should add many.
_ROWS_PER_FOLD = 32
_SHORTEST_ROW_BYTES = 128
_KEPT_RANK, _SUMMED_RANK = 2, 2


@dataclass(frozen=True)
class _Variant:
    load: Load
    geometry: tuple[str, ...]
    wide: bool
    words: int
    parities: int
    in_flight: int
    row_capacity: int
    dense: bool


@dataclass(frozen=True)
class _Rows:
    """The runs within a row and outside it. `cut` is a run that stands in both, as a piece and the pieces."""

    inside: list[Run]
    outside: list[Run]
    cut: Run | None = None

    @property
    def length(self) -> int:
        return size_of(self.inside)

    def pieces(self, kept: bool) -> tuple[IndexMap, int]:
        """The number of pieces if a run of this kind is cut, and the length of a row in the last one."""
        if self.cut is None or self.cut.kept != kept:
            return IndexMap((Digit(1, 0),)), self.length
        piece, pieces = self.inside[-1].extent, self.outside[0].extent
        return IndexMap((Digit(pieces, 0),)), self.length // piece * (self.cut.extent - (pieces - 1) * piece)


def plan_cpu(problem: Problem, path: Path, tuning: CpuTuning) -> Plan:
    storage = problem.storage
    load = Load.of(storage.dtype)
    capacity = _SUMS_PER_TASK // (load.parts * problem.parities)
    rows, words = _cut_rows(problem.runs(separate_words=False), load, capacity, tuning), []
    if path == "small" and not _holds_whole_sites(problem, rows):
        runs = problem.runs(separate_words=True)
        words = by_role(runs)[2]
    word_count = size_of(words)
    chunks = ceil_div(word_count, _WORDS_PER_TASK)
    chunk = ceil_div(word_count, chunks)
    if words:
        capacity //= chunk
        rows = _cut_rows([run for run in runs if not run.word], load, capacity, tuning)

    summed, kept, _ = by_role(rows.outside)
    kept_inside = by_role(rows.inside)[1]
    summed_count, kept_tiles, kept_per_tile = size_of(summed), size_of(kept), size_of(kept_inside)
    tiles = kept_tiles * chunks

    # A cut run and the words are padded to whole pieces in the kernel's output.
    word_step = kept_tiles * kept_per_tile * load.parts
    parity_step = word_step * chunks * chunk
    padded = kept_inside + kept
    if rows.cut and rows.cut.kept:
        padded = [
            *kept_inside[:-1],
            replace(rows.cut, extent=kept_inside[-1].extent * kept[0].extent),
            *kept[1:],
        ]
    result = ResultOrder.of(problem, parity_step, (padded, load.parts), (words, word_step))

    splits = min(
        ceil_div(tuning.tasks, tiles),
        storage.nbytes // (tiles * tuning.least_task_bytes),
        summed_count // (4 * _ROWS_PER_FOLD),
        PARTIAL_BYTES // result.nbytes,
    )
    span = ceil_div(summed_count, max(splits, 1))
    splits = ceil_div(summed_count, span)

    offsets = index_map(rows.inside).offsets()
    dense = np.array_equal(offsets, np.arange(rows.length) * load.nbytes)
    kept_pieces, last_kept_length = rows.pieces(kept=True)
    summed_pieces, last_summed_length = rows.pieces(kept=False)
    declarations, geometry = pack_geometry(
        tile_word=IndexMap((Digit(chunks, chunk), Digit(kept_tiles, 0))),
        tile_kept=IndexMap((Digit(chunks, 0), Digit(kept_tiles, 1))),
        kept=index_map(kept, _KEPT_RANK),
        words=index_map(words),
        summed=index_map(summed, _SUMMED_RANK),
        kept_pieces=kept_pieces,
        summed_pieces=summed_pieces,
        last_kept_length=last_kept_length,
        last_summed_length=last_summed_length,
        row_length=rows.length,
        word_count=word_count,
        summed_count=summed_count,
        kept_per_tile=kept_per_tile,
        tiles=tiles,
        span=span,
        splits=splits,
        worth_threads=storage.nbytes >= 2 * tuning.least_task_bytes,
        parity=problem.parity,
        parity_step=parity_step,
        word_step=word_step,
        row_targets=Table(_row_targets(rows.inside), capacity),
        **({} if dense else {"row_offsets": Table(offsets, capacity)}),
    )
    wide = max(summed_count, tiles, word_count) >= NARROW_INDEX_LIMIT
    variant = _Variant(load, declarations, wide, chunk, problem.parities, tuning.rows_in_flight, capacity, dense)
    launch = Launch(Program("reduce", "slice_sum", False, variant), geometry, tiles * splits)
    return Plan(path, launch, result, splits * result.nbytes if splits > 1 else 0)


def _cut_rows(runs: list[Run], load: Load, capacity: int, tuning: CpuTuning) -> _Rows:
    summed_outside = size_of(by_role(runs)[0])
    length, dense = 1, True
    for count, run in enumerate(runs):
        row_bytes = length * load.nbytes
        # A gap ends a row that is long enough already, since a row with gaps is read through a table.
        if dense and run.stride != row_bytes and row_bytes >= _SHORTEST_ROW_BYTES:
            return _Rows(runs[:count], runs[count:])
        dense = dense and run.stride == row_bytes
        most = capacity // length
        if not run.kept:
            shortest = ceil_div(_SHORTEST_ROW_BYTES, row_bytes)
            most = min(most, max(shortest, min(tuning.row_bytes // row_bytes, summed_outside // _ROWS_PER_FOLD)))
            summed_outside //= run.extent
        if run.extent > most:
            piece = _piece(run, most)
            if piece == 1:
                return _Rows(runs[:count], runs[count:])
            pieces = replace(run, extent=ceil_div(run.extent, piece), stride=run.stride * piece, parity=False)
            return _Rows([*runs[:count], replace(run, extent=piece)], [pieces, *runs[count + 1 :]], run)
        length *= run.extent
    return _Rows(runs, [])


def _piece(run: Run, most: int) -> int:
    """How much of a run goes into a row: a divisor if one is near `most`, and even if it carries parity."""
    sizes = [size for size in range(most, most // 2, -1) if not (run.parity and size % 2)]
    return next((size for size in sizes if run.extent % size == 0), sizes[0] if sizes else 1)


def _holds_whole_sites(problem: Problem, rows: _Rows) -> bool:
    """Whether a site is small enough for one task, and each row has all the words of its sites."""
    words = {axis for run in problem.axes if run.word for axis in run.kept_as}
    outside = {axis for run in rows.outside for axis in run.kept_as}
    return math.prod(problem.storage.site) <= _WORDS_PER_TASK and not words & outside


def _row_targets(inside: list[Run]) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
    digits, step = [], 1
    for run in inside:
        digits.append(Digit(run.extent, step if run.kept else 0, run.parity))
        step *= run.extent if run.kept else 1
    row = IndexMap(tuple(digits))
    return 2 * row.offsets() + row.parities()
