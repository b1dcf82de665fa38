"""The user's choice of CUDA stream."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from lattice.errors import InvalidTypeError


class Stream(NamedTuple):
    handle: int
    source: Any


chosen_stream: ContextVar[Stream | None] = ContextVar("chosen_stream", default=None)


@contextlib.contextmanager
def use_stream(stream: Any) -> Iterator[None]:
    """Within the block, this thread's GPU calls come after all the work queued on `stream`.

    `stream` is a PyCUDA, CuPy or PyTorch stream, or has `__cuda_stream__`. Kernels run on a PyCUDA stream
    itself. PyCUDA cannot launch on another library's, so a call waits for it and then uses a stream of its
    own. Either way the call has finished when it returns, unless it leaves its result in `out`.
    """
    token = chosen_stream.set(Stream(_handle(stream), stream))
    try:
        yield
    finally:
        chosen_stream.reset(token)


def _handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if type(stream).__name__.endswith("Stream"):
        for attribute in ("cuda_stream", "ptr", "handle"):
            if hasattr(stream, attribute):
                return int(getattr(stream, attribute))
    raise InvalidTypeError(f"expected a PyCUDA, CuPy or PyTorch stream, got {type(stream).__name__}")
