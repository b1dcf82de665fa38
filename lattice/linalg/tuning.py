"""The measured numbers behind the plans of tall-skinny products."""

import functools
import os
from dataclasses import dataclass

from lattice.runtime.devices import Device


@dataclass(frozen=True)
class ProductTuning:
    # The defaults describe an H100, for planning without a GPU.
    cuda: bool = True
    processors: int = 132
    shared_bytes: int = 227 << 10
    warps: int = 4
    # Blocks that take turns on a multiprocessor, so that one multiplies while another waits at its barrier.
    resident: int = 2
    stage_bytes: int = 32 << 10
    most_stages: int = 4
    # An update has few terms, so it overlaps its reads and writes by having more blocks.
    narrow_update_bytes: int = 8 << 10
    narrow_update_resident: int = 6
    # One thread keeps up to this many results. Beyond them, the tensor cores take over.
    most_narrow_results: int = 16
    most_narrow_vectors: int = 8
    # A tile should read this much at each place that it visits.
    adjacent_bytes: int = 256
    # The real fragments of results that a warp keeps.
    most_fragments: int = 16
    # Bytes a clock that a multiprocessor gets from the second-level cache.
    cache_speed: int = 20
    # What it costs to begin and end a task, in fetches.
    task_overhead: int = 6
    # Inner products take their slices and momenta a few at a time, to keep their scratch below this.
    scratch_bytes: int = 512 << 20
    prefetch: int = 1
    fresh: int = 1
    # For the CPU: the doubles of a vector register, a tile's side, and the bytes of terms that are copied at a time.
    lanes: int = 4
    tile_side: int = 64
    panel_bytes: int = 32 << 10


@functools.cache
def product_tuning(device: Device) -> ProductTuning:
    if device.cuda:
        return ProductTuning(processors=device.multiprocessors, shared_bytes=device.shared_bytes)
    # The machine's cores and not this process's, so that the order of additions does not depend on the job.
    return ProductTuning(
        cuda=False,
        processors=os.cpu_count() or 1,
        resident=4,
        task_overhead=1,
        scratch_bytes=64 << 20,
        lanes=device.vector_bytes // 8,
    )
