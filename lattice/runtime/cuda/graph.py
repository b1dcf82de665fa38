"""Records a list of launches as a CUDA graph, which the driver then replays with far shorter gaps."""

import functools
import weakref
from typing import Any

from cuda.bindings import driver as bindings
from pycuda import driver

from lattice.runtime.cuda.context import LEGACY_STREAM, Context, check
from lattice.runtime.render import Start

# CU_STREAM_NON_BLOCKING. With the mode, it lets other threads use the GPU while this one records.
_NON_BLOCKING = 1
_MODE = bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL


@functools.lru_cache(maxsize=32)
def recorded(context: Context, jobs: tuple[tuple[Start, bytes], ...]) -> Start:
    """One job, with no arguments, for all of them. A pool gives out the same addresses again, so graphs recur."""
    with context.current():
        stream = driver.Stream(_NON_BLOCKING)
        check(bindings.cuStreamBeginCapture(stream.handle, _MODE), "cuStreamBeginCapture")
        try:
            for start, arguments in jobs:
                start(arguments, stream)
        finally:
            captured = bindings.cuStreamEndCapture(stream.handle)
        check(captured, "cuStreamEndCapture")
        made = bindings.cuGraphInstantiate(captured[1], 0)
        bindings.cuGraphDestroy(captured[1])
        check(made, "cuGraphInstantiate")
        # It must go while its context is current.
        del stream

    def replay(_: bytes, stream: Any) -> None:
        check(bindings.cuGraphLaunch(made[1], stream.handle if stream else LEGACY_STREAM), "cuGraphLaunch")

    weakref.finalize(replay, context.release, functools.partial(bindings.cuGraphExecDestroy, made[1])).atexit = False
    return replay
