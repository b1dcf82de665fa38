"""The measured numbers behind every plan."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GridTuning:
    threads: int
    # Adjacent bytes that a block reads at each place it visits, in order of preference.
    adjacent_bytes: tuple[int, ...]
    # The grid's size to aim for, in threads per multiprocessor.
    resident_threads: int
    # A block reads at least this much before its slice is split between more blocks.
    least_block_bytes: int = 64 << 10


@dataclass(frozen=True)
class GpuTuning:
    # The default describes an H100, for planning without a GPU.
    multiprocessors: int = 132
    # The largest site that takes the small path.
    small_site_bytes: int = 16
    # What a thread loads before it adds any of it.
    bytes_in_flight: int = 64
    # Up to this size a sum is bound by latency, and past it by the speed of memory.
    short_sum_bytes: int = 48 << 20
    short_sum: GridTuning = GridTuning(threads=512, adjacent_bytes=(128,), resident_threads=512)
    long_sum: GridTuning = GridTuning(threads=256, adjacent_bytes=(512, 256, 128), resident_threads=1024)
    # Blocks that cannot all run at once come in this many waves, so that a part-filled last one costs little.
    least_waves: int = 8
    # The partial sums that one block adds at the end should stay below this share of the field's bytes.
    last_block_share: float = 1 / 6000


@dataclass(frozen=True)
class CpuTuning:
    small_site_bytes: int = 16
    # Places that a thread reads side by side.
    streams: int = 4
    # These stay in the first-level cache.
    sums_per_task: int = 2048
    # A row takes this much of a long summed axis.
    row_bytes: int = 2048
    # Folding a row costs as much as adding several, so a task should add this many.
    rows_per_fold: int = 256
    tasks: int = 256
    least_task_bytes: int = 128 << 10
