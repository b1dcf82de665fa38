"""The measured numbers behind the plans of expression kernels."""

import functools
import os
from dataclasses import dataclass

from lattice.runtime.devices import Device


@dataclass(frozen=True)
class TileTuning:
    # The defaults describe an H100, for planning without a GPU.
    cuda: bool = True
    processors: int = 132
    shared_bytes: int = 227 << 10
    # Blocks leave this much of it to the first-level cache, which holds the loads in flight.
    cache_bytes: int = 32 << 10
    # The rows and columns of a product that one thread computes, which its registers limit.
    tile_side: int = 4
    # What a thread has in flight where all the arrays lie alike.
    flat_bytes: int = 64
    flat_threads: int = 256
    flat_resident_threads: int = 1024
    flat_spare_registers: int = 24
    # Places far apart that a tile reads side by side, each in order: a CPU's prefetcher follows those best.
    streams: int = 1
    # A tile fills up to this much, so that several blocks take turns on a multiprocessor.
    tile_bytes: int = 32 << 10
    least_seats: int = 16
    most_seats: int = 1024
    # Blocks have the fewer threads, unless they would leave a multiprocessor with less than `least_threads`.
    threads: tuple[int, int] = (128, 256)
    least_threads: int = 384
    # For addresses and indices, beside a thread's data.
    spare_registers: int = 32
    most_kept_sums: int = 512
    # The registers that a thread fills from memory before it stores any.
    fetch_registers: int = 72
    # How far one thread sums along a line of a tile.
    most_steps: int = 32
    # A sum is cut into about this many blocks a processor, which evens out the last wave.
    blocks_per_processor: int = 128
    # With fewer, those that run together span several slices, and find each other's sites in the cache.
    blocks_with_shifts: int = 32
    # Sums take the slices a few at a time to keep their scratch below this.
    scratch_bytes: int = 512 << 20

    def blocks(self, shifted: bool) -> int:
        return self.processors * (self.blocks_with_shifts if shifted else self.blocks_per_processor)


@functools.cache
def tile_tuning(device: Device) -> TileTuning:
    if device.cuda:
        return TileTuning(processors=device.multiprocessors, shared_bytes=device.shared_bytes)
    # The machine's cores and not this process's, so that the order of additions does not depend on the job.
    return TileTuning(
        cuda=False,
        processors=os.cpu_count() or 1,
        shared_bytes=1 << 20,
        most_kept_sums=16384,
        tile_bytes=16 << 10,
        tile_side=2,
        streams=4,
        least_seats=16,
        most_seats=256,
        blocks_per_processor=8,
        blocks_with_shifts=8,
        scratch_bytes=16 << 20,
    )
