"""The measured numbers behind the plans of tall-skinny products."""

import functools
import os
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from lattice.runtime.devices import Device


@dataclass(frozen=True)
class GpuProductTuning:
    cuda: ClassVar[Literal[True]] = True
    # The defaults describe an H100, for planning without a GPU.
    processors: int = 132
    shared_bytes: int = 227 << 10
    warps: int = 4
    # Blocks that take turns on a multiprocessor, so that one multiplies while another waits at its barrier.
    resident: int = 2
    stage_bytes: int = 32 << 10
    most_stages: int = 4
    # One thread does a term's real multiplications up to this many. Beyond them, the tensor cores take over.
    most_narrow_products: int = 64
    most_narrow_vectors: int = 8
    # The fragments of results that a warp keeps.
    most_fragments: int = 16
    # Bytes a clock that a multiprocessor gets from the second-level cache, if it reads `adjacent_bytes` at a place.
    cache_speed: int = 20
    adjacent_bytes: int = 256
    # What it costs to begin and end a task, in fetches.
    task_overhead: int = 6
    # Inner products take their slices and momenta a few at a time, to keep their scratch below this.
    scratch_bytes: int = 512 << 20
    # The real multiplications for each result from which an update is bound by them.
    deep_update: int = 512

    def doubled(self) -> "GpuProductTuning":
        """One block in the place of two, if there is room for it."""
        if self.shared_bytes < 5 * self.stage_bytes:
            return self
        return replace(self, warps=2 * self.warps, resident=1, stage_bytes=2 * self.stage_bytes)

    def for_update(self, is_narrow: bool, products: int) -> "GpuProductTuning":
        """Most updates have few terms, and overlap their reads and writes by having more and smaller blocks."""
        if is_narrow:
            return replace(self, resident=6, stage_bytes=8 << 10)
        return (
            replace(self, resident=3, stage_bytes=16 << 10, most_fragments=8) if products < self.deep_update else self
        )


@dataclass(frozen=True)
class CpuProductTuning:
    cuda: ClassVar[Literal[False]] = False
    # The doubles of a vector register, and how many of those a core has.
    lanes: int
    registers: int
    # The machine's cores and not this process's, so that the order of additions does not depend on the job.
    processors: int = os.cpu_count() or 1
    # Tasks for each core, so that fewer threads share them evenly too.
    resident: int = 4
    task_overhead: int = 1
    scratch_bytes: int = 64 << 20
    # Independent sums that keep a core's multiply-add units busy.
    sums_in_flight: int = 10
    # A tile's side, and the least terms taken at a time, on either path.
    tile_side: int = 128
    outer_depth: int = 64
    dots_side: int = 32
    dots_depth: int = 256
    # Panels should fit the first-level cache. They lie on a thread's stack, which may be small.
    panel_bytes: int = 32 << 10
    most_panel_bytes: int = 256 << 10
    # Places that are read side by side, and the entries at each.
    streams: int = 8
    longest_row: int = 1024
    least_rows: int = 64
    # Turning columns into rows pays if each is then used this often.
    least_transposed: int = 12
    most_uses_in_place: int = 2
    least_units_ahead: int = 4


ProductTuning = GpuProductTuning | CpuProductTuning


@functools.cache
def product_tuning(device: Device) -> ProductTuning:
    if device.cuda:
        tuning = GpuProductTuning(processors=device.multiprocessors, shared_bytes=device.shared_bytes)
        # The sums pass through shared memory at the end, and the most take 72 KiB.
        return tuning if device.shared_bytes >= 96 << 10 else replace(tuning, most_fragments=8)
    return CpuProductTuning(device.vector_bytes // 8, 32 if device.vector_bytes == 64 else 16)
