"""The measured numbers behind every plan."""

import os
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class GpuTuning:
    # The default describes an H100, for planning without a GPU.
    multiprocessors: int = 132
    # The largest site that takes the small path.
    small_site_bytes: int = 16
    # What a thread loads before it adds any of it.
    bytes_in_flight: int = 64
    # Up to this size a sum is bound by latency: fewer threads a multiprocessor do, and leave fewer partial sums.
    short_sum_bytes: int = 48 << 20
    short_sum_threads: int = 512
    # Adjacent bytes that a block reads at each place it visits, in order of preference.
    adjacent_bytes: tuple[int, ...] = (512, 256, 128)
    # Up to this size, sparing a sum its partial sums gains more than the narrowest tile loses.
    narrow_tile_bytes: int = 384 << 20
    # The partial sums that one block adds at the end should stay below this share of the field's bytes.
    last_block_share: float = 1 / 6000
    # A block reads at least this much before its slice is split between more blocks.
    least_block_bytes: int = 32 << 10
    # Blocks that cannot all run at once come in several waves, so that a part-filled last one costs little.
    waves: int = 8
    least_wave_block_bytes: int = 256 << 10
    # From this size on, several waves also beat one that is only part full.
    many_waves_bytes: int = 2 << 30
    # An exact sum holds its terms until they are all added, and more of them would spill.
    exact_terms_in_flight: int = 16


@dataclass(frozen=True)
class CpuTuning:
    # Of the machine, not of this process: the order of additions must not depend on how a job was started.
    cores: int = os.cpu_count() or 1
    small_site_bytes: int = 16
    # Places that a thread reads side by side.
    streams: int = 4
    # Long rows read well, as long as their sums stay in the core's own caches.
    sums_per_task: int = 8192
    # A row takes this much of a long summed axis.
    row_bytes: int = 1024
    # Folding a row costs as much as adding several, so a task should add this many.
    rows_per_fold: int = 128
    # Big fields get this many tasks a core, which also shares well among fewer threads than cores.
    tasks_per_core: int = 8
    least_task_bytes: int = 32 << 10
    ample_task_bytes: int = 1 << 20
    # The least that is worth sharing with threads that are awake, and with ones that are asleep.
    threaded_bytes: int = 256 << 10
    waking_bytes: int = 4 << 20


@dataclass(frozen=True)
class FoldTuning:
    # A block reads at least this much.
    least_block_bytes: int = 32 << 10
    # A sum is cut into one wave of blocks, or into this many if it is long or one wave would be uneven.
    waves: int = 16
    many_waves_bytes: int = 768 << 20
    # The share of a usual tile that is left beside the running sums.
    tile_share: float = 0.75
    # A tile of lines reads this much at each place.
    adjacent_bytes: int = 512
    # What exact additions take, beside the running sums.
    exact_registers: int = 20
    # The running sums that a core keeps of each column.
    lanes: int = 32


def fold_tuning(cuda: bool) -> FoldTuning:
    return FoldTuning() if cuda else FoldTuning(least_block_bytes=128 << 10, waves=8, many_waves_bytes=0)


# One block would take too long to add more partial sums than this, so several add a band each first.
MOST_BYTES_IN_ONE_STAGE = 64 << 10


class ClusterRule(NamedTuple):
    """Launches that are faster with clusters: each quantity lies in its range."""

    bytes_read: range
    blocks: range
    # For one tile of results: its blocks, and their partial sums.
    splits: range
    partial_bytes: range

    def holds(self, *quantities: int) -> bool:
        return all(quantity in allowed for quantity, allowed in zip(quantities, self, strict=True))


_ANY = range(1 << 62)
# Everywhere else, a cluster's barriers and its place in the grid cost more than it saves.
CLUSTER_RULES = (
    # One cluster takes the place of the grid layer.
    ClusterRule(bytes_read=range(32 << 20), blocks=range(256), splits=range(2, 9), partial_bytes=_ANY),
    # Clusters shorten a long grid layer.
    ClusterRule(bytes_read=range(32 << 20), blocks=range(288), splits=range(128, 288), partial_bytes=_ANY[40 << 10 :]),
)
