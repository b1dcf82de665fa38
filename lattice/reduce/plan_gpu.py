"""Plans a slice sum for the GPU.

A block owns a tile of kept indices, and its threads sit in that tile in memory order, so that a warp reads
adjacent bytes whichever axis is summed. On the small path a thread holds a site's words in registers; on the
large path words are kept indices like any other.
"""

import math
from dataclasses import dataclass, replace

from lattice.codegen.arguments import Member, pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, IndexMap, ceil_div
from lattice.codegen.load import Load
from lattice.reduce.choices import Choices, Path
from lattice.reduce.gpu_grid import Thread, choose_grid
from lattice.reduce.plan import Plan
from lattice.reduce.problem import Problem, Run, by_role, index_map, size_of
from lattice.reduce.result import ResultOrder
from lattice.reduce.tree import Tree, check_exact_terms, sum_bytes
from lattice.reduce.tuning import GpuTuning
from lattice.runtime.array import WIDEST_LOAD
from lattice.runtime.hardware import WARP
from lattice.runtime.render import Launch, Program

_SEAT_RANK, _KEPT_RANK = 3, 2
_LONG_STRETCH_BYTES = 4096


@dataclass(frozen=True)
class _Variant:
    load: Load
    thread: Thread
    geometry: tuple[str, ...]
    wide: bool
    keeps_words: bool
    in_pairs: bool


def plan_gpu(problem: Problem, path: Path, choices: Choices, tuning: GpuTuning) -> Plan:
    element_runs = problem.runs(separate_words=path == "small")
    if path == "large":
        element_runs = _in_result_order(problem, element_runs)
    load, runs = _widest_load(problem, element_runs)
    runs, partner = _in_pairs(runs)
    summed, kept, words = by_role(runs)
    summed_count, kept_count, word_count = size_of(summed), size_of(kept), size_of(words)
    exact = choices.reproducible
    thread = Thread.of(load, runs, problem.parities, exact, tuning)
    if exact:
        check_exact_terms(size_of(by_role(element_runs)[0]))

    grid = choose_grid(runs, thread, problem.storage.nbytes, choices.cluster, tuning)
    seating, tree = grid.seating, Tree(grid.tiles, grid.columns, grid.splits, grid.cluster, exact)
    threads = ceil_div(seating.threads, WARP) * WARP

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
    word_members: dict[str, Member] = {
        "chunks": Digit(grid.chunks, 0),
        "words": index_map(words),
        "word_count": word_count,
        "word_step": word_step,
    }
    # In the order of use, and only what is used: each line of the arguments costs a cache miss.
    declarations, geometry = pack_geometry(
        splits=Digit(tree.splits, 0),
        seats=IndexMap.of(seating.digits, _SEAT_RANK),
        kept_per_tile=seating.kept,
        rows=seating.rows,
        kept_count=kept_count,
        kept=index_map(kept, _KEPT_RANK),
        span=grid.span,
        summed_count=summed_count,
        summed=index_map(summed),
        pitch=pitch,
        **tree.members(threads, seating.rows),
        parity=problem.parity,
        parity_step=parity_step,
        **({} if partner is None else {"partner": partner}),
        kept_step=kept_step,
        **(word_members if words else {}),
    )
    wide = max(summed_count, kept_count * word_count) >= NARROW_INDEX_LIMIT
    variant = _Variant(load, thread, declarations, wide, bool(words), partner is not None)
    program = Program("reduce", "slice_sum", True, variant, exact)
    launch = Launch(program, geometry, tree.blocks, threads, tree.columns * pitch * sum_bytes(exact), tree.cluster)
    return Plan(path, launch, result, tree)


def _in_result_order(problem: Problem, runs: list[Run]) -> list[Run]:
    """Where blocks read long stretches anyway, their order is free, and this one saves the host a transpose."""
    if not runs or runs[0].kept or runs[0].extent * abs(runs[0].stride) < _LONG_STRETCH_BYTES:
        return runs
    kept = sorted((replace(axis, word=False) for axis in problem.axes if axis.kept), key=lambda axis: -axis.kept_as[0])
    return [*by_role(runs)[0], *kept]


def _in_pairs(runs: list[Run]) -> tuple[list[Run], int | None]:
    """Where parity decides the slice, a thread takes neighbours two at a time, and so has one of each.

    Gives the runs of the first sites of the pairs, and the bytes from there to the second ones.
    """
    for n, run in enumerate(runs):
        if run.parity:
            return [*runs[:n], Run(run.extent // 2, 2 * run.stride), *runs[n + 1 :]], run.stride
    return runs, None


def _widest_load(problem: Problem, runs: list[Run]) -> tuple[Load, list[Run]]:
    """Takes several elements of the innermost run per load, if every such load would be aligned."""
    dtype, alignment = problem.storage.dtype, problem.storage.alignment
    if runs and runs[0].stride == dtype.itemsize and not runs[0].parity:
        inner, *outer = runs
        width = math.gcd(WIDEST_LOAD, inner.extent * dtype.itemsize, alignment, *(run.stride for run in outer))
        if width > dtype.itemsize:
            elements = width // dtype.itemsize
            return Load.of(dtype, elements), [replace(inner, extent=inner.extent // elements, stride=width), *outer]
    return Load.of(dtype, aligned_to=[alignment, *(run.stride for run in runs)]), runs
