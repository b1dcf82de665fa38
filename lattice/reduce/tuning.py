"""The measured numbers behind every plan. docs/performance.md has the method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GpuTuning:
    # The default describes an H100, for planning without a GPU.
    multiprocessors: int = 132
    # The largest site that takes the small path.
    small_site_bytes: int = 16
    threads: int = 256
    order: int = 1
    # Bytes that a thread loads before it adds any.
    bytes_in_flight: int = 64
    # Adjacent bytes that a block should read at each place it visits.
    adjacent_bytes: int = 512
    # The grid's size to aim for, in threads per multiprocessor.
    resident_threads: int = 1024
    # A block reads at least this much before its slice is split between more blocks.
    least_block_bytes: int = 32 << 10


@dataclass(frozen=True)
class CpuTuning:
    small_site_bytes: int = 16
    rows_in_flight: int = 4
    # A row grows along a summed axis up to this size.
    row_bytes: int = 1024
    tasks: int = 512
    least_task_bytes: int = 64 << 10
