"""A strided array on some device, whoever owns its memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lattice.errors import InvalidTypeError, InvalidValueError

if TYPE_CHECKING:
    from lattice.runtime.devices import Device

MAX_ELEMENTS = 2**40
WIDEST_LOAD = 16
DTYPE_NAMES = ("float32", "float64", "complex64", "complex128", "int32", "int64")
_DTYPES = {dtype for name in DTYPE_NAMES for dtype in (np.dtype(name), np.dtype(name).newbyteorder())}


@dataclass(slots=True, eq=False)
class Array:
    device: Device
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: Any
    readonly: bool = False
    # PyTorch's lazy views: the values are the stored ones, conjugated or negated.
    conjugated: bool = False
    negated: bool = False
    # Gives the stream that the owner works on now (0 for the default), and raises if the memory is gone.
    producer: Callable[[], int] | None = None
    # Handed to another library, which may be using it on any stream.
    exported: bool = False
    # The JAX array that this is, if any. JAX cannot take read-only memory back through DLPack.
    jax_array: Any = None
    # What fields/provenance.py knows of the quark source that the values stem from.
    source: Any = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def alignment(self) -> int:
        return math.gcd(self.pointer, WIDEST_LOAD)

    @property
    def is_contiguous(self) -> bool:
        return is_contiguous(self.shape, self.strides, self.dtype.itemsize)

    @property
    def is_plain(self) -> bool:
        """Whether a copy of the bytes is a copy of the values, in order."""
        return self.is_contiguous and self.dtype.isnative and not (self.conjugated or self.negated)

    def interface(self) -> dict[str, Any]:
        """The keys that NumPy's array interface and CUDA's have in common."""
        return {
            "version": 3,
            "data": (self.pointer, self.readonly),
            "shape": self.shape,
            "strides": None if self.is_contiguous else self.strides,
            "typestr": self.dtype.str,
        }

    def view(self) -> NDArray[Any]:
        """The stored values as a NumPy array, which may be read only if they lie in host memory."""
        return np.asarray(_HostMemory(self))

    def part(self, key: Any) -> Array:
        """NumPy works out the view, and reads no memory for it."""
        view = self.view()[key]
        return replace(self, pointer=view.ctypes.data, shape=view.shape, strides=view.strides)


class _HostMemory:
    def __init__(self, array: Array) -> None:
        self.array = array
        self.__array_interface__ = array.interface()


@functools.lru_cache(maxsize=1024)
def contiguous_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    dense = contiguous_strides(shape, itemsize)
    return strides == dense or all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True))


@functools.lru_cache(maxsize=1024)
def byte_bounds(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The first byte and the one past the last, counted from the first value."""
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + itemsize


@functools.lru_cache(maxsize=1024)
def entries_share_memory(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    reach = itemsize
    for stride, extent in sorted((abs(s), n) for s, n in zip(strides, shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def supported_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if (found := np.dtype(dtype)) in _DTYPES:
            return found
        dtype = found
    except (TypeError, ValueError, SyntaxError):
        pass
    raise InvalidTypeError(f"dtype {dtype} is not supported: convert to one of {', '.join(DTYPE_NAMES)}")


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise InvalidValueError(
            f"an array of shape {shape} is past the limit of 2**40 elements: check the extents and site shape"
        )


def format_bytes(count: int) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"
