"""Makes a CUDA context current for a moment, and turns the driver's errors into ours."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from cuda.bindings import driver as bindings
from pycuda import driver

from lattice.errors import DeviceError, LatticeError, OutOfMemoryError

# Named outright, because cuda-bindings can be set to read 0 as the per-thread default stream.
LEGACY_STREAM = 1


class Context:
    """PyCUDA aborts the process if a thread ends with a context pushed, so none stays pushed between calls."""

    def __init__(self, context: Any, name: str) -> None:
        self.push = context.push
        self.pop = context.pop
        self.synchronize = context.synchronize
        self.handle: int = context.handle
        self.name = name
        self.forked = False
        os.register_at_fork(after_in_child=self._after_fork)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        try:
            # Pushed inside the `try`, because Ctrl-C is delivered just as a call returns.
            try:
                self.push()
                yield
            finally:
                self.pop()
        except driver.Error as error:
            raise self.failure(error) from error

    def release(self, action: Callable[[], object]) -> None:
        """Things are dropped in any thread and at any moment, even in a forked child that must leave CUDA alone."""
        if not self.forked:
            with self.current():
                action()

    def failure(self, error: Exception) -> LatticeError:
        if isinstance(error, driver.MemoryError):
            return OutOfMemoryError(f"{self.name} is out of memory ({error}). Free some of it, or use the CPU.")
        return DeviceError(
            f"{self.name} failed: {error}. After a fault in any library's kernel, CUDA needs a new process."
        )

    def _after_fork(self) -> None:
        def refuse() -> None:
            raise DeviceError(
                "CUDA cannot be used in a process forked after its first use. "
                'Start workers with multiprocessing.get_context("spawn").'
            )

        self.forked = True
        self.push, self.pop = refuse, lambda: None


def check(returned: tuple[Any, ...], call: str) -> None:
    if returned[0]:
        raise driver.Error(f"{call} gave {returned[0].name}")


def wait_for_stream(handle: int) -> None:
    check(bindings.cuStreamSynchronize(handle or LEGACY_STREAM), "cuStreamSynchronize")


def order_streams(first: int, second: int) -> None:
    """Makes later work on the second stream wait for what is now queued on the first."""
    created = bindings.cuEventCreate(bindings.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    check(created, "cuEventCreate")
    try:
        check(bindings.cuEventRecord(created[1], first), "cuEventRecord")
        check(bindings.cuStreamWaitEvent(second, created[1], 0), "cuStreamWaitEvent")
    finally:
        bindings.cuEventDestroy(created[1])
