"""Keeps freed memory for reuse, because the driver's own allocation and release are slow."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

_SMALLEST_BLOCK = 512
_SIZE_BITS = 6


class Lease:
    """The use of one block, which goes back to its pool when the lease is dropped."""

    __slots__ = ("__weakref__", "memory")

    def __init__(self, memory: Any) -> None:
        self.memory = memory


class Pool:
    """Holds at most `idle_limit` idle bytes, so that other libraries on the device are not starved."""

    def __init__(self, allocate: Callable[[int], Any], free: Callable[[Any], None], idle_limit: int) -> None:
        self._allocate = allocate
        self._free = free
        self._idle_limit = idle_limit
        self._idle: dict[int, list[Any]] = {}
        # Leased blocks are owned here too, so that nothing but `free` ever releases one.
        self._leased: dict[int, Any] = {}
        # Re-entrant, as the garbage collector may drop a lease at any moment.
        self._lock = threading.RLock()
        self.idle_bytes = 0

    def lease(self, nbytes: int) -> Lease:
        size = _block_size(nbytes)
        with self._lock:
            memory = self._take_idle(size)
        if memory is None:
            memory = self._allocate(size)
        self._leased[id(memory)] = memory
        lease = Lease(memory)
        weakref.finalize(lease, self._give_back, id(memory), size).atexit = False
        return lease

    def release_idle(self, keep: int = 0) -> None:
        with self._lock:
            for size in list(self._idle):
                while self.idle_bytes > keep and (memory := self._take_idle(size)) is not None:
                    self._free(memory)

    def _take_idle(self, size: int) -> Any:
        try:
            memory = self._idle[size].pop()
        except (KeyError, IndexError):
            return None
        self.idle_bytes -= size
        return memory

    def _give_back(self, identity: int, size: int) -> None:
        memory = self._leased.pop(identity)
        if size > self._idle_limit:
            self._free(memory)
            return
        with self._lock:
            self.release_idle(keep=self._idle_limit - size)
            self._idle.setdefault(size, []).append(memory)
            self.idle_bytes += size


def _block_size(nbytes: int) -> int:
    """Rounds up by at most 3%, so that nearly equal requests share blocks."""
    step = max(_SMALLEST_BLOCK, 1 << max(nbytes.bit_length() - _SIZE_BITS, 0))
    return max(-(-nbytes // step), 1) * step
