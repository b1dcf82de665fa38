"""New GPU arrays from CuPy's and PyTorch's own pools, which is quicker than handing them one of ours."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lattice.errors import OutOfMemoryError
from lattice.runtime.array import Array, check_size, contiguous_strides, format_bytes
from lattice.runtime.devices import Device, release_memory
from lattice.runtime.foreign import stream_of

Allocator = Callable[[tuple[int, ...], np.dtype[Any]], Array]


@functools.cache
def allocator(library: str, device: Device) -> Allocator:
    """For those two libraries on a GPU, the owner of each array is the library's own. Otherwise it is the device's."""
    if not device.cuda or library not in ("cupy", "torch"):
        return device.empty
    module, ordinal = sys.modules[library], device.ordinal
    make, stream = _from_cupy if library == "cupy" else _from_torch, stream_of(library, ordinal)
    exhausted = MemoryError if library == "cupy" else module.cuda.OutOfMemoryError

    def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        check_size(shape)
        for _ in range(2):
            try:
                owner, pointer = make(module, ordinal, shape, dtype)
            except exhausted:
                release_memory()
            else:
                strides = contiguous_strides(shape, dtype.itemsize)
                return Array(device, pointer, shape, strides, dtype, owner, producer=stream)
        needed = format_bytes(math.prod(shape) * dtype.itemsize)
        raise OutOfMemoryError(f"{device.name} is out of memory: {library} cannot allocate {needed} for a result")

    return allocate


def _from_cupy(cupy: Any, ordinal: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
    if cupy.cuda.runtime.getDevice() != ordinal:
        with cupy.cuda.Device(ordinal):
            return _from_cupy(cupy, ordinal, shape, dtype)
    array = cupy.ndarray(shape, dtype)
    return array, array.data.ptr


def _from_torch(torch: Any, ordinal: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
    tensor = torch.empty(shape, dtype=_torch_dtype(dtype), device=ordinal)
    return tensor, tensor.data_ptr()


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
