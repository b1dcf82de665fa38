"""Views of a part of a lexicographic field, on whichever device it lies."""

import dataclasses

from lattice.fields.field import Field
from lattice.fields.lattice import Lattice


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


def _without(numbers: tuple[int, ...], position: int) -> tuple[int, ...]:
    return numbers[:position] + numbers[position + 1 :]
