"""Reads `b` and what goes with it as a list of systems, each with the same components."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.provenance import Source, merged, source_of
from lattice.runtime.array import Array
from lattice.solver.parts import FieldPart, Part, part_for
from lattice.sparse.arrays import FLOAT64, copy_into
from lattice.sparse.home import Home


class Systems:
    """A list is a batch, and so are the columns of an array beside a matrix. A tuple holds one system's components."""

    def __init__(self, b: Any, matrix_home: Home | None, has_matrix: bool) -> None:
        self.is_list = isinstance(b, list) and not (b and all(map(_is_number, b)))
        if self.is_list and not b:
            raise InvalidValueError("b is an empty list, so there is nothing to solve")
        first = b[0] if self.is_list else b
        self.is_tuple = isinstance(first, tuple) and not (first and all(map(_is_number, first)))
        if self.is_tuple and not first:
            raise InvalidValueError("b is an empty tuple, so there is nothing to solve")
        self.parts: list[Part] = []
        for value in first if self.is_tuple else [first]:
            beside = self.parts[0].home if self.parts else matrix_home
            self.parts.append(part_for(value, "b", self.rows, beside, as_array=has_matrix))
        # The part that all of a two-dimensional b would be.
        self.block: Part | None = None
        if has_matrix and not (self.is_list or self.is_tuple) and len(self.parts[0].shape) == 2:
            self.block = block = self.parts[0]
            self.parts = [Part(block.home, block.shape[:1], (1,), 0)]
        self.values = self.read(b, "b")

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def is_batch(self) -> bool:
        return self.is_list or self.block is not None

    def read(self, given: Any, name: str) -> list[list[Any]]:
        """Something arranged as b is: each system's components, ready to be written."""
        if self.block:
            array = self.block.checked(given, name)
            return [[array.part(np.s_[:, column])] for column in range(array.shape[1])]
        if not self.is_list:
            return [self._components(given, name)]
        if not isinstance(given, list):
            raise InvalidTypeError(f"{name} must be a list, as b is, got {type(given).__name__}")
        return [self._components(own, f"{name}[{number}]") for number, own in enumerate(given)]

    def _components(self, given: Any, name: str) -> list[Any]:
        if not self.is_tuple:
            return [self.parts[0].checked(given, name)]
        if not isinstance(given, tuple) or len(given) != len(self.parts):
            raise InvalidTypeError(f"{name} must be a tuple of {len(self.parts)} components")
        return [part.checked(own, f"{name}[{n}]") for n, (part, own) in enumerate(zip(self.parts, given, strict=True))]

    def real_for_each_row(self, given: Any, name: str) -> Array:
        """From one array or field for all components, or a tuple. A field may have one number for a whole site."""
        device, count = self.parts[0].home.device, len(self.parts)
        is_tuple = isinstance(given, tuple) and self.is_tuple
        if is_tuple and len(given) != count:
            raise InvalidValueError(f"{name} has {len(given)} components, and b has {count}")
        rows = device.empty((self.rows, 1), FLOAT64)
        for part, own in zip(self.parts, given if is_tuple else [given] * count, strict=True):
            is_field = isinstance(part, FieldPart) and isinstance(own, Expression)
            value = own if is_field and not own.site_shape else part.checked(own, name)
            if value.dtype.kind == "c":
                raise InvalidTypeError(f"{name} must be real, got {value.dtype}")
            if isinstance(part, FieldPart) and value.lattice:
                stored = value if isinstance(value, Field) else value.eval(device=device.name)
                value = stored.to(layout=part.layout)
            part.write(rows, 0, value)
        return rows

    def is_dense_matrix(self, value: Any) -> bool:
        """Whether it is square, and not of a component's shape."""
        shape = tuple(getattr(value, "shape", ()))
        return len(shape) == 2 and shape[0] == shape[1] and all(len(part.shape) == 1 for part in self.parts)

    def write(self, vector: Array, systems: Sequence[Sequence[Any]]) -> None:
        for column, components in enumerate(systems):
            for part, value in zip(self.parts, components, strict=True):
                part.write(vector, column, value)


class Results:
    """Collects the solutions, to give them as b was given."""

    def __init__(self, systems: Systems, dtype: np.dtype[Any], quark: Source | None) -> None:
        self._systems, self._quark, self._found = systems, quark, list[Any]()
        self._block = systems.block.home.empty(systems.block.shape, dtype) if systems.block else None

    def take(self, x: Array) -> None:
        systems, first, count = self._systems, len(self._found), x.shape[1]
        if self._block:
            copy_into(self._block.part(np.s_[:, first : first + count]), x)
        for column in range(count):
            own = () if self._block else tuple(part.copy(x, column) for part in systems.parts)
            for field, b in zip(own, systems.values[first + column], strict=False):
                if isinstance(b, Expression) and isinstance(field, Field):
                    field._array.source = merged([source_of(b), self._quark])
            self._found.append(own if systems.is_tuple or self._block else own[0])

    def arranged(self) -> Any:
        if self._block:
            return self._systems.parts[0].home.give(self._block)
        return self._found if self._systems.is_list else self._found[0]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.number)
