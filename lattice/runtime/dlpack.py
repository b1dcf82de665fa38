"""Exports arrays through DLPack."""

import ctypes
from typing import Any

from lattice.errors import ExportError
from lattice.runtime.array import Array

_CPU, _CUDA = 1, 2
# Where a capsule's structure holds its two device numbers, by the capsule's name (see dlpack.h).
_DEVICE_OFFSET = {b"dltensor": 8, b"dltensor_versioned": 40}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def dlpack_device(array: Array) -> tuple[int, int]:
    return (_CUDA, array.device.ordinal) if array.device.cuda else (_CPU, 0)


def dlpack_capsule(array: Array, max_version: tuple[int, int] | None) -> Any:
    """NumPy builds the capsule and its deleter without reading the data; only the device is ours to fill in."""
    if any(stride < 0 and extent > 1 for extent, stride in zip(array.shape, array.strides, strict=True)):
        raise ExportError("a reversed view would make PyTorch abort and JAX fail: pass field.copy()")
    if array.jax_array is not None and max_version is None:
        return array.jax_array.__dlpack__()
    try:
        capsule = array.view().__dlpack__(max_version=max_version)
    except BufferError as error:
        raise ExportError(f"{error} Pass field.copy() instead.") from None
    name = _capsule_name(capsule)
    device = (ctypes.c_int32 * 2).from_address(_capsule_pointer(capsule, name) + _DEVICE_OFFSET[name])
    device[0], device[1] = dlpack_device(array)
    return capsule


def gpu_ordinal(source: Any) -> int | None:
    """Where another library's array lies, which is known even if it is empty."""
    kind, ordinal = source.__dlpack_device__()
    return int(ordinal) if kind == _CUDA else None
