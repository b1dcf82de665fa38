"""The checks on a sparse call's arguments that need not read an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError, SumOverflowError
from lattice.fields.operands import checked_scale
from lattice.geometry.extents import whole_number
from lattice.runtime.array import MAX_ELEMENTS, Array, byte_bounds
from lattice.runtime.writing import check_writable
from lattice.sparse.arrays import MOST_INT64, copied, is_usable, usable

MOST_ROWS = MAX_ELEMENTS - 1
_KINDS = "ifc"


def vector(array: Array, name: str, most_axes: int = 1) -> Array:
    """Ready to be read."""
    check_axes(array, name, most_axes)
    return usable(array)


def integers(array: Array, name: str) -> Array:
    check_integers(array, name)
    return vector(array, name)


def check_integers(array: Array, name: str) -> None:
    if array.dtype.kind != "i":
        raise InvalidTypeError(f"{name} must be int32 or int64, got {array.dtype}")


def check_axes(array: Array, name: str, most_axes: int) -> None:
    if len(array.shape) > most_axes:
        wanted = "one axis" if most_axes == 1 else "one or two axes"
        raise InvalidValueError(f"{name} must have {wanted}, got shape {array.shape}")


def check_length(array: Array, name: str, length: int, reason: str) -> None:
    if array.shape[0] != length:
        raise InvalidValueError(f"{name} has length {array.shape[0]}, and needs {length}: {reason}")


def check_target(target: Array, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """For results of this shape and dtype."""
    if target.shape != shape:
        raise InvalidValueError(f"{name} has shape {target.shape}, and the result {shape}")
    if _KINDS.index(dtype.kind) > _KINDS.index(target.dtype.kind):
        lost = "imaginary parts" if dtype.kind == "c" else "fractions"
        raise InvalidTypeError(f"{name} is {target.dtype}, and would lose the {lost} of {dtype}")
    check_writable(target, name)


def overlap(one: Array, other: Array) -> bool:
    """Whether they may share memory."""
    low, high = byte_bounds(one.shape, one.strides, one.dtype.itemsize)
    other_low, other_high = byte_bounds(other.shape, other.strides, other.dtype.itemsize)
    distance = other.pointer - one.pointer
    return other_low + distance < high and low < other_high + distance


def stand_in(target: Array, *inputs: Array, is_read: bool = True) -> Array:
    """The target, or a copy to work on if it cannot be written directly while the inputs are read."""
    if is_usable(target):
        for array in inputs:
            if overlap(target, array):
                break
        else:
            return target
    return copied(target) if is_read else target.device.empty(target.shape, target.dtype.newbyteorder("="))


def checked_integer(value: Any, name: str, least: int = 0, most: int = MOST_INT64) -> int:
    try:
        number = whole_number(value)
    except TypeError:
        raise InvalidTypeError(f"{name} must be an integer, got {value!r:.200}") from None
    if not least <= number <= most:
        raise InvalidValueError(f"{name} must lie between {least} and {most}, got {number}")
    return number


def checked_shape(shape: Any) -> tuple[int, int]:
    try:
        nrows, ncols = shape
    except (TypeError, ValueError):
        raise InvalidTypeError(f"shape must be (rows, columns), got {shape!r:.200}") from None
    return checked_integer(nrows, "shape[0]", most=MOST_ROWS), checked_integer(ncols, "shape[1]")


def number_for(target: Array, value: Any, name: str, is_stored: bool = True) -> NDArray[Any]:
    """A number of a kind that the target takes, as a wide array with no axes. One that is to be stored must fit."""
    kind: str = target.dtype.kind
    number = checked_scale(value, name)
    if type(number) is complex and kind != "c":
        raise InvalidTypeError(f"{name} is complex, and an array of {target.dtype} would lose its imaginary part")
    if kind != "i":
        return np.asarray(number)
    if np.asarray(value).dtype.kind == "f" and not (isinstance(number, float) and number.is_integer()):
        raise InvalidTypeError(f"{name} is {value}, and an array of {target.dtype} holds only integers")
    limits = np.iinfo(target.dtype if is_stored else np.int64)
    if not limits.min <= int(value) <= limits.max:
        raise SumOverflowError(f"{name} is {value}, which does not fit {limits.dtype.name}")
    return np.asarray(int(value), np.int64)
