"""Makes fields of plain arrays, so that reductions treat both alike."""

import functools
from collections.abc import Generator, Hashable, Iterator, Sequence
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
from lattice.runtime.foreign import identifier, unowned, wrap
from lattice.runtime.recent import remember

# Wrapping an array takes a quarter as long as a small reduction. Those that were seen before are looked up.
_MOST_SEEN = 1024
_seen: dict[Hashable, Expression] = {}
_NO_ARRAYS = (int, float, complex, np.generic, list, tuple, Generator)


def as_field(value: Any) -> Expression:
    """It may be used only while the caller holds `value`."""
    identify = identifier(value.__class__)
    identity = identify(value) if identify else None
    if (field := _seen.get(identity)) is not None:
        return field
    if isinstance(value, Expression):
        raise mixture()
    if isinstance(value, _NO_ARRAYS):
        raise InvalidTypeError(
            f"expected a field, an expression or an array, got {type(value).__name__}: "
            "a list holds several of those, and np.asarray makes an array of numbers"
        )
    a = wrap(value)
    form = plain_form(a)
    if identity and form.device:
        return remember(_seen, identity, Expression(form, (unowned(a),)), _MOST_SEEN)
    return Expression(form, (a,))


def named_array(given: Any, name: str, wanted: str = "an array, a field, or a list of either") -> Expression:
    try:
        return as_field(given)
    except InvalidTypeError as error:
        if hasattr(given, "dtype") and not isinstance(given, np.generic):
            raise InvalidTypeError(f"{name}: {error}") from None
        raise InvalidTypeError(f"{name} must be {wanted}, and has {type(given).__name__} in place of that") from None


def plain_form(a: Array) -> Form:
    return _form(a.shape, a.dtype, a.strides, a.alignment, a.conjugated, a.negated, a.device)


def as_fields(values: Sequence[Any]) -> list[Expression]:
    """An array that is given twice is read once, which those that are looked up see to by themselves."""
    if identifier(values[0].__class__):
        return list(map(as_field, values))
    fields, known = [], {}
    for value in values:
        if id(value) not in known:
            known[id(value)] = as_field(value)
        fields.append(known[id(value)])
    return fields


def in_one_shape(requests: Sequence[Request], fields: Sequence[Expression]) -> Iterator[Expression]:
    """The first array's, to which a weight may broadcast."""
    shape = fields[0]._operands[0].shape
    for op, own in with_operands(requests, fields):
        for position, field in enumerate(own):
            (a,) = field._operands
            if a.shape != shape:
                _check_broadcast(a.shape, shape, is_weight=position == OPERANDS[op])
            strides = tuple(stride * (n > 1) for n, stride in zip(a.shape, a.strides, strict=True))
            yield Expression(_form(shape, a.dtype, strides, a.alignment, a.conjugated, a.negated, a.device), (a,))


def mixture() -> InvalidTypeError:
    return InvalidTypeError(
        "beside a field, every operand and weight is a field or an expression: wrap an array with lat.field(array), "
        "and multiply the result by a number"
    )


def _check_broadcast(own: tuple[int, ...], shape: tuple[int, ...], is_weight: bool) -> None:
    if not is_weight:
        raise InvalidValueError(f"arrays that are reduced together need one shape, got {shape} and {own}")
    # NumPy would align missing axes at the end, and a site's weight belongs at the start.
    if len(own) != len(shape) or any(n not in (1, m) for n, m in zip(own, shape, strict=True)):
        raise InvalidValueError(
            f"the weight has shape {own} and the arrays {shape}: give it as many axes, as in w[:, None]"
        )


@functools.lru_cache(maxsize=_MOST_SEEN)
def _form(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    strides: tuple[int, ...],
    alignment: int,
    conjugated: bool,
    negated: bool,
    device: Device,
) -> Form:
    """The array's axes are the lattice's, as far as it has any. An empty array has no lattice and no device.

    Each shape has a form of its own, which no field shares.
    """
    if 0 in shape:
        return Form("empty", None, SiteType((), dtype.newbyteorder("=")))
    lattice = Lattice(shape[:MAX_DIMENSIONS][::-1] or (1,))
    stored = shape or (1,), dtype, strides or (0,), alignment, conjugated, negated
    return field_form.__wrapped__(lattice, Lexicographic(), *stored, device, None)
