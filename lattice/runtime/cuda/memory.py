"""One GPU's device memory and pinned host memory."""

import gc
import weakref
from typing import Any

import numpy as np
from pycuda import driver

from lattice.errors import OutOfMemoryError
from lattice.runtime.array import format_bytes
from lattice.runtime.cuda.context import LEGACY_STREAM, Context, wait_for_stream
from lattice.runtime.pool import Lease, Pool
from lattice.runtime.workspace import COUNTERS, PARTIAL_BYTES, SCRATCH_BYTES, Workspace

_IDLE_SHARE_OF_DEVICE = 1 / 8
_IDLE_PINNED_BYTES = 256 << 20


class Memory:
    def __init__(self, context: Context, total_bytes: int) -> None:
        self._context = context
        self._total_bytes = total_bytes
        self._device = Pool(
            self._allocate_device, lambda block: context.release(block.free), int(total_bytes * _IDLE_SHARE_OF_DEVICE)
        )
        self._pinned = Pool(self._allocate_pinned, lambda array: context.release(array.base.free), _IDLE_PINNED_BYTES)

    def lease(self, nbytes: int, zeroed: bool = False) -> Lease:
        lease = self._device.lease(nbytes)
        if zeroed:
            with self._context.current():
                driver.memset_d8(lease.memory, 0, nbytes)
                wait_for_stream(LEGACY_STREAM)
        return lease

    def note_export(self, lease: Lease) -> None:
        """Our later work follows our earlier work, but another library's may outlive its hold on a block."""
        # The newest finaliser runs first, so this wait comes before the pool has the block back.
        weakref.finalize(lease, self._context.release, self._context.synchronize).atexit = False

    def workspace(self, result_bytes: int) -> Workspace:
        """Kernels write the result straight into pinned host memory, which saves a copy command."""
        partials, counters = self.lease(PARTIAL_BYTES + SCRATCH_BYTES), self.lease(4 * COUNTERS, zeroed=True)
        result, mapped = self.pinned(result_bytes)
        addresses = mapped, int(partials.memory), int(counters.memory)
        return Workspace(result.memory.view(np.int64), *addresses, owners=(result, partials, counters))

    def pinned(self, nbytes: int) -> tuple[Lease, int]:
        """Host memory, and the address at which kernels see it."""
        with self._context.current():
            lease = self._pinned.lease(nbytes)
            return lease, lease.memory.base.get_device_pointer()

    def free_bytes(self) -> int:
        with self._context.current():
            return int(driver.mem_get_info()[0]) + self._device.idle_bytes

    def release_idle(self) -> None:
        self._device.release_idle()
        self._pinned.release_idle()

    def _allocate_device(self, nbytes: int) -> Any:
        with self._context.current():
            attempts = 2 if nbytes <= self._total_bytes else 0
            for _ in range(attempts):
                try:
                    return driver.mem_alloc(nbytes)
                except driver.MemoryError:
                    gc.collect()
                    self._device.release_idle()
            free_bytes = driver.mem_get_info()[0]
        raise OutOfMemoryError(
            f"{self._context.name} is out of memory: {format_bytes(nbytes)} needed, "
            f"{format_bytes(free_bytes)} of {format_bytes(self._total_bytes)} free. "
            "Drop fields that are no longer needed, empty other libraries' caches, or use the CPU."
        )

    def _allocate_pinned(self, nbytes: int) -> Any:
        try:
            return driver.pagelocked_empty(nbytes, np.uint8, mem_flags=driver.host_alloc_flags.DEVICEMAP)
        except driver.MemoryError:
            raise OutOfMemoryError(
                f"out of pinned host memory: {format_bytes(nbytes)} needed for a result. "
                "Sum fewer components at a time, or use the CPU."
            ) from None
