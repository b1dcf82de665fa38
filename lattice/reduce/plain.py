"""Makes fields of plain arrays, so that reductions treat both alike."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import field_form
from lattice.fields.form import Form, SiteType
from lattice.fields.lattice import Lattice
from lattice.geometry.extents import MAX_DIMENSIONS
from lattice.geometry.layouts import Lexicographic
from lattice.reduce.requests import OPERANDS, Request, with_operands
from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.foreign import wrap

_NUMBERS_AND_LISTS = (int, float, complex, np.generic, list, tuple)


def plain_operand(value: Any) -> Expression:
    return _as_field(_wrapped(value))


def plain_operands(requests: Sequence[Request], values: Sequence[Any]) -> list[Expression]:
    """They have one shape, to which a weight may broadcast. An array that is given twice is read once."""
    arrays = {id(value): value for value in values}
    arrays = {key: _wrapped(value) for key, value in arrays.items()}
    shape, operands = arrays[id(values[0])].shape, []
    for op, own in with_operands(requests, values):
        for position, value in enumerate(own):
            if (array := arrays[id(value)]).shape != shape:
                array = _broadcast(array, shape, is_weight=position == OPERANDS[op])
            operands.append(_as_field(array))
    return operands


def _wrapped(value: Any) -> Array:
    if isinstance(value, Expression):
        raise mixture()
    if isinstance(value, _NUMBERS_AND_LISTS):
        raise InvalidTypeError(
            f"expected a field, an expression or an array, got {type(value).__name__}: convert numbers with np.asarray"
        )
    return wrap(value)


def mixture() -> InvalidTypeError:
    return InvalidTypeError("fields go only with fields and expressions: wrap an array with lat.field(array)")


def _broadcast(array: Array, shape: tuple[int, ...], is_weight: bool) -> Array:
    if not is_weight:
        raise InvalidValueError(f"arrays that are reduced together need one shape, got {shape} and {array.shape}")
    # NumPy would align missing axes at the end, and a site's weight belongs at the start.
    if len(array.shape) != len(shape) or any(n not in (1, m) for n, m in zip(array.shape, shape, strict=True)):
        raise InvalidValueError(
            f"the weight has shape {array.shape} and the arrays {shape}: give it as many axes, as in w[:, None]"
        )
    strides = tuple(stride * (n > 1) for n, stride in zip(array.shape, array.strides, strict=True))
    return dataclasses.replace(array, shape=shape, strides=strides)


def _as_field(a: Array) -> Expression:
    return Expression(_form(a.shape, a.dtype, a.strides, a.alignment, a.conjugated, a.negated, a.device), (a,))


@functools.lru_cache(maxsize=1024)
def _form(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    strides: tuple[int, ...],
    alignment: int,
    conjugated: bool,
    negated: bool,
    device: Device,
) -> Form:
    """The array's axes are the lattice's, as far as it has any. An empty array has no lattice and no device."""
    if 0 in shape:
        return Form("empty", None, SiteType((), dtype.newbyteorder("=")))
    shape, strides = shape or (1,), strides or (0,)
    lattice = Lattice(shape[:MAX_DIMENSIONS][::-1])
    return field_form(lattice, Lexicographic(), shape, dtype, strides, alignment, conjugated, negated, device, None)
