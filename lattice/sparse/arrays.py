"""Copies, conversions and views of plain arrays on either device."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.fields.field import Field
from lattice.fields.libraries import plain_field
from lattice.runtime.array import Array, contiguous_strides
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import Device
from lattice.runtime.foreign import wrap

INT32, INT64, FLOAT64 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.float64)
MOST_INT32, MOST_INT64 = 2**31 - 1, 2**63 - 1


def index_dtype(largest: int, *arrays: Array | None) -> np.dtype[Any]:
    """The narrowest that holds a number and those of these arrays."""
    return INT64 if largest > MOST_INT32 or any(a and a.dtype.itemsize == 8 for a in arrays) else INT32


def columns_of(array: Array) -> int:
    return array.shape[1] if len(array.shape) > 1 else 1


def is_usable(array: Array) -> bool:
    """Whether the device's own routines can take it as it is: NumPy takes any view, and our kernels dense ones."""
    if array.device.cuda:
        return array.is_plain and not array.pointer % array.dtype.itemsize
    return array.dtype.isnative and not (array.conjugated or array.negated)


def reshaped(array: Array, shape: tuple[int, ...], first_row: int = 0) -> Array:
    """Part or all of a dense array."""
    pointer = array.pointer + first_row * array.strides[0]
    return replace(array, pointer=pointer, shape=shape, strides=contiguous_strides(shape, array.dtype.itemsize))


def as_flat_field(array: Array) -> Field:
    flattens = len(array.shape) > 1 and array.is_contiguous
    return plain_field(reshaped(array, (math.prod(array.shape),)) if flattens else array)


def copy_into(target: Array, source: Array) -> Array:
    """They have one shape, and lie apart. The target is on the same device, or else dense."""
    if 0 in target.shape:
        return target
    device = target.device if target.device.cuda else source.device
    if not device.cuda and is_usable(target) and is_usable(source):
        CPU.wait_for(source)
        with np.errstate(all="ignore"):
            np.copyto(target.view(), source.view(), "unsafe")
    elif device.cuda and target.dtype == source.dtype and target.is_plain and source.is_plain:
        target.device.wait_for(target)
        device.copy(target, source)
    elif target.device is source.device:
        plain_field(target).assign(plain_field(source).astype(target.dtype.newbyteorder("=")))
    else:
        copy_into(target, copied(source, target.dtype))
    return target


def copied(array: Array, dtype: np.dtype[Any] | None = None, device: Device | None = None) -> Array:
    """Dense, and in native byte order."""
    dtype = array.dtype.newbyteorder("=") if dtype is None else dtype
    return copy_into((device or array.device).empty(array.shape, dtype), array)


def usable(array: Array) -> Array:
    return array if is_usable(array) else copied(array)


def on_host(array: Array) -> NDArray[Any]:
    """The values, which may be in the array's own memory."""
    if array.device.cuda or not is_usable(array):
        return copied(array, device=CPU).view()
    return array.view()


def placed(values: NDArray[Any], device: Device) -> Array:
    return copied(wrap(values), device=device) if device.cuda else wrap(values)
