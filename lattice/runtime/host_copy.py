"""Takes a large result out of pinned memory. One core would need as long for that as the GPU did to compute it."""

import functools
import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lattice.runtime.cpu import CPU
from lattice.runtime.render import Launch, Program, Start


@dataclass(frozen=True)
class _Variant:
    pass


def copy_rows(source: int, target: int, places: NDArray[np.int64], row_bytes: int) -> None:
    """The source's rows lie end to end, and `places` has each one's offset in the target."""
    _kernel()(struct.pack("5q", source, target, places.ctypes.data, places.size, row_bytes), None)


@functools.cache
def _kernel() -> Start:
    return CPU.starter(Launch(Program("runtime", "copy_rows", False, _Variant()), b"", 1))
