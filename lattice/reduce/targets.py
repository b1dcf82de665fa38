"""The arrays that a caller gives as `out`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lattice.codegen.load import SUM_BYTES
from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.reduce.plain import as_field
from lattice.reduce.requests import Result
from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.foreign import wrap

_NO_MEMORY = (Expression, int, float, complex, np.generic, list, tuple)


def checked_targets(
    outs: Any, results: Sequence[Result], device: Device | None, read: list[tuple[int, int]]
) -> list[Array]:
    """`read` has the first address and the end of each operand. With no device, there is nothing to read."""
    if not isinstance(outs, list | tuple) or len(outs) != len(results):
        raise InvalidTypeError(f"out must be a list of {len(results)} arrays, one for each result")
    targets = []
    for out, result in zip(outs, results, strict=True):
        target = array_of(out)
        _check(target, result, device or target.device)
        start, end = target.pointer, target.pointer + result.nbytes
        for low, high in read:
            if low < end and start < high:
                raise InvalidValueError("out overlaps an operand or another result: give it memory of its own")
        read.append((start, end))
        targets.append(target)
    return targets


def write(target: Array, values: Any) -> None:
    """For results that passed through the host."""
    values = np.ascontiguousarray(values).reshape(target.shape)
    target.device.wait_for(target)
    if target.device.cuda:
        target.device.copy(target, wrap(values))
    else:
        target.view()[...] = values


def array_of(out: Any) -> Array:
    if isinstance(out, Field):
        return out._array
    if isinstance(out, _NO_MEMORY):
        raise InvalidTypeError(
            f"out must be an array to write into, got {type(out).__name__}: for one entry, give a[k : k + 1]"
        )
    array: Array = as_field(out)._operands[0]
    return array


def _check(target: Array, result: Result, device: Device) -> None:
    # Leading extents of 1 let a number go into a slice of a longer array.
    if target.shape != (1,) * (len(target.shape) - len(result.shape)) + result.shape:
        raise InvalidValueError(f"out has shape {target.shape}, and the result has shape {result.shape}")
    if target.dtype != result.dtype:
        raise InvalidTypeError(f"out has dtype {target.dtype}, and the result is {result.dtype}")
    if target.device is not device:
        context = " in another CUDA context," * (target.device.name == device.name)
        raise InvalidValueError(
            f"out lies on {target.device.name}{context} and the operands on {device.name}: "
            "allocate it there, or leave it out to get the result on the host"
        )
    if target.readonly:
        raise InvalidValueError("out is read-only: give an array that can be written")
    if not target.is_plain or (device.cuda and target.pointer % SUM_BYTES):
        raise InvalidValueError("out must be contiguous and aligned, and not lazily conjugated or negated")
