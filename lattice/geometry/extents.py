"""Checks extents, and resolves the names of axes."""

import math
import operator
from collections.abc import Iterable
from typing import Any

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.runtime.array import MAX_ELEMENTS

MAX_DIMENSIONS = 6
AXIS_NAMES = ("x", "y", "z", "t")


def positive_integers(values: Iterable[int], what: str) -> tuple[int, ...]:
    try:
        if isinstance(values, set | frozenset | dict | bytes):
            raise TypeError
        integers = tuple(map(whole_number, values))
    except TypeError:
        raise InvalidTypeError(f"{what} must be a sequence of integers, got {values!r}") from None
    if any(value < 1 for value in integers):
        raise InvalidValueError(f"{what} {integers}: a zero or negative extent is not allowed, use 1 or more")
    return integers


def whole_number(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return operator.index(value)


def checked_extents(extents: Iterable[int]) -> tuple[int, ...]:
    checked = positive_integers(extents, "extents")
    if not 1 <= len(checked) <= MAX_DIMENSIONS:
        raise InvalidValueError(f"a lattice has 1 to {MAX_DIMENSIONS} dimensions, got extents {checked}")
    if math.prod(checked) > MAX_ELEMENTS:
        raise InvalidValueError(f"extents {checked} are past the limit of 2**40 sites")
    return checked


def resolve_axis(axis: int | str | None, dimensions: int) -> int:
    """The number of a lattice axis, with x as 0. None means the last axis."""
    if axis is None and dimensions <= len(AXIS_NAMES):
        return dimensions - 1
    named = dimensions == len(AXIS_NAMES)
    choices = f"0 to {dimensions - 1}" + (', or "x", "y", "z" or "t"' if named else "")
    if axis is None:
        raise InvalidValueError(
            f"in {dimensions} dimensions the axis has no default, as codes disagree on where the fifth "
            f"one stands: give {choices}"
        )
    if isinstance(axis, str):
        if named and axis.lower() in AXIS_NAMES:
            return AXIS_NAMES.index(axis.lower())
    else:
        try:
            number = whole_number(axis)
        except TypeError:
            raise InvalidTypeError(f"axis {axis!r} is neither an integer nor a name: use {choices}") from None
        if -dimensions <= number < dimensions:
            return number % dimensions
    raise InvalidValueError(f"unknown axis {axis!r} on a lattice of {dimensions} dimensions: use {choices}")


def axis_name(axis: int, dimensions: int) -> str:
    return AXIS_NAMES[axis] if dimensions == len(AXIS_NAMES) else str(axis)


def as_site(origin: Any, name: str = "origin") -> tuple[int, ...]:
    try:
        return tuple(map(whole_number, origin))
    except TypeError:
        raise InvalidTypeError(f"{name} must be a site's coordinates, x first, got {origin!r}") from None


def checked_origin(origin: Any, extents: tuple[int, ...], name: str = "origin") -> tuple[int, ...]:
    site = as_site(origin, name)
    if len(site) != len(extents) or not all(-extent <= x < extent for x, extent in zip(site, extents, strict=True)):
        raise InvalidValueError(f"{name} {site} is not a site of a lattice with extents {extents}: give x first")
    return tuple(x % extent for x, extent in zip(site, extents, strict=True))
