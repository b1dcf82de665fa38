"""Moves a user's vectors into the solver's memory and out of it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field, computed
from lattice.fields.lattice import Lattice
from lattice.fields.libraries import in_library, plain_field
from lattice.fields.targets import natural_layout
from lattice.geometry.layouts import Layout
from lattice.runtime.array import Array, contiguous_strides
from lattice.runtime.devices import Device
from lattice.sparse.arrays import copy_into
from lattice.sparse.home import FIELDS, Home, gathered


@dataclass(frozen=True)
class Part:
    """One component of a system: an array whose first number is in row `first`, and whose strides count rows."""

    home: Home
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    first: int

    @property
    def rows(self) -> int:
        return math.prod(self.shape)

    def stored(self, vector: Array, column: int = 0) -> Array:
        step = vector.strides[0]
        pointer = vector.pointer + self.first * step + column * vector.dtype.itemsize
        return replace(vector, pointer=pointer, shape=self.shape, strides=tuple(step * n for n in self.strides))

    def checked(self, value: Any, name: str) -> Any:
        """Ready for `write`, and with a dtype."""
        array = value if isinstance(value, Array) else gathered({name: value}, self.home)[1][0]
        if array.shape != self.shape:
            raise InvalidValueError(f"{name} has shape {array.shape}, and needs {self.shape}")
        return array

    def write(self, vector: Array, column: int, value: Any) -> None:
        copy_into(self.stored(vector, column), value)

    def lent(self, vector: Array) -> Any:
        """In the user's library, and read-only where that can be said."""
        library, array = self.home.library, self.stored(vector)
        if library == FIELDS:
            return plain_field(replace(array, readonly=True))
        return in_library(replace(array, readonly=library == "numpy"), library)

    def copy(self, vector: Array, column: int = 0) -> Any:
        return self.home.give(copy_into(self.home.empty(self.shape, vector.dtype), self.stored(vector, column)))


@dataclass(frozen=True)
class FieldPart(Part):
    lattice: Lattice
    layout: Layout
    site: tuple[int, ...]
    indices: str | None
    # That of the user's own field.
    given_layout: Layout

    def field(self, vector: Array, column: int = 0) -> Field:
        return Field(self.lattice, self.stored(vector, column), self.layout, self.indices)

    def checked(self, value: Any, name: str) -> Any:
        if not isinstance(value, Expression):
            raise InvalidTypeError(f"{name} must be a field or an expression, as b is, got {type(value).__name__}")
        if value.site_shape != self.site:
            raise InvalidValueError(f"{name} has sites of shape {value.site_shape}, and needs {self.site}")
        if value.lattice and value.lattice != self.lattice:
            raise InvalidValueError(f"{name} lies on {value.lattice}, and b on {self.lattice}: the lattices differ")
        return value

    def write(self, vector: Array, column: int, value: Any) -> None:
        self.field(vector, column).assign(value)

    def lent(self, vector: Array) -> Any:
        return self.field(replace(vector, readonly=True))

    def copy(self, vector: Array, column: int = 0) -> Any:
        return computed(self.field(vector, column), self.given_layout, self.home.device, self.indices)


def part_for(value: Any, name: str, first: int, beside: Home | None, as_array: bool) -> Part:
    """One that is dense, and like this value."""
    if isinstance(value, Expression) and not as_array:
        if not (lattice := value.lattice):
            raise InvalidValueError(f"{name} has no field in it, and so no lattice")
        layout = value.layout if isinstance(value, Field) else natural_layout(value._form)
        shape, home = layout.shape(lattice.extents, value.site_shape), Home(_device(value, name), FIELDS)
        described = lattice, layout, value.site_shape, value.indices, layout
        return FieldPart(home, shape, contiguous_strides(shape, 1), first, *described)
    home, (array,) = gathered({name: value}, beside)
    return Part(home, array.shape, contiguous_strides(array.shape, 1), first)


def _device(value: Expression, name: str) -> Device:
    if not value._form.device:
        raise InvalidValueError(f"{name} has no field in it, and so no device: use .eval(device=...)")
    return value._form.device


def check_stays_real(dtype: np.dtype[Any], given: np.dtype[Any], name: str) -> None:
    if given.kind == "c" and dtype.kind != "c":
        raise InvalidTypeError(f"{name} is complex, and b is real: convert b to a complex dtype")
