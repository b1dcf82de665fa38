"""Views of a part of a lexicographic field, and fields that vary along one axis alone."""

import dataclasses
from typing import Any

from numpy.typing import NDArray

from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.lattice import Lattice
from lattice.geometry.layouts import Lexicographic
from lattice.runtime.cpu import CPU


def section(field: Field, axis: int, coordinate: int) -> Field:
    """One slice of a lexicographic field, as a field on a lattice without that axis. It shares the memory."""
    array, extents, position = field._array, field.lattice.extents, field.lattice.ndim - 1 - axis
    view = dataclasses.replace(
        array,
        pointer=array.pointer + coordinate * array.strides[position],
        shape=_without(array.shape, position),
        strides=_without(array.strides, position),
        owner=array,
        jax_array=None,
    )
    return Field(Lattice(_without(extents, axis)), view, field.layout, field.indices)


def along(like: Expression, axis: int, values: NDArray[Any]) -> Field:
    """On the lattice and the device of `like`, with a value for each coordinate."""
    lattice, line = like.lattice, (like._form.device or CPU).upload(values)
    assert lattice
    strides = tuple(line.strides[0] * (own == axis) for own in reversed(range(lattice.ndim)))
    return Field(lattice, dataclasses.replace(line, shape=lattice.extents[::-1], strides=strides), Lexicographic())


def _without(numbers: tuple[int, ...], position: int) -> tuple[int, ...]:
    return numbers[:position] + numbers[position + 1 :]
