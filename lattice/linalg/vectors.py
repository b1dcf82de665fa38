"""The vectors that a user gives: a matrix's columns, a stack or a list. None is copied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field, viewed
from lattice.fields.form import Form
from lattice.fields.operands import WIDE_DTYPES
from lattice.reduce.plain import named_array, plain_form
from lattice.runtime.array import Array

_LISTS = (list, tuple)


class Vectors(NamedTuple):
    """Valid only while the caller holds what it was made of."""

    # Equal for vectors that differ only in their addresses: one array's form, or a form for each member of a list.
    forms: Form | tuple[Form, ...]
    arrays: Sequence[Array]
    pointers: tuple[int, ...]
    are_fields: bool = False
    # Of each member, if some were expressions, whose arrays are double whatever their own precision.
    declared: Sequence[np.dtype[Any]] = ()

    @classmethod
    def of(cls, given: Any, name: str, written: bool = False) -> Vectors:
        """A field on its own is a list of one."""
        if not isinstance(given, _LISTS):
            if isinstance(given, Expression):
                return cls.of([given], name, written)
            plain = named_array(given, name)
            return cls(plain._form, plain._operands, (plain._operands[0].pointer,))
        if set(map(type, given)) <= {Field}:
            return cls.of_list(given, True)
        if any(isinstance(member, Expression) for member in given):
            fields = [_stored(member, name, written) for member in given]
            return cls.of_list(fields, True)._replace(declared=[np.result_type(m.dtype, np.float32) for m in given])
        members = [named_array(member, name) for member in given]
        return cls.of_list(members)

    @classmethod
    def of_list(cls, members: Sequence[Expression], are_fields: bool = False) -> Vectors:
        """Each member has one operand."""
        arrays = [member._operands[0] for member in members]
        return cls(tuple([member._form for member in members]), arrays, tuple([a.pointer for a in arrays]), are_fields)

    @classmethod
    def of_array(cls, array: Array) -> Vectors:
        return cls(plain_form(array), [array], (array.pointer,))

    @property
    def is_listed(self) -> bool:
        return isinstance(self.forms, tuple)

    @property
    def dtypes(self) -> set[np.dtype[Any]]:
        return set(self.declared or [array.dtype for array in self.arrays])

    def is_same(self, other: Vectors) -> bool:
        return self is other or (self.forms == other.forms and self.pointers == other.pointers)

    def columns(self, first: int, end: int) -> Vectors:
        if isinstance(self.forms, tuple):
            return Vectors(self.forms[first:end], self.arrays[first:end], self.pointers[first:end], self.are_fields)
        if len(self.arrays[0].shape) == 1 or (first, end) == (0, self.arrays[0].shape[1]):
            return self
        return Vectors.of_array(self.arrays[0].part((slice(None), slice(first, end))))


def _stored(given: Any, name: str, written: bool) -> Field:
    if isinstance(given, Field):
        return given
    if not isinstance(given, Expression):
        raise InvalidTypeError(f"{name} mixes fields with {type(given).__name__}: wrap an array with lat.field(array)")
    form = given._form
    if form.op == "index" and form.inputs[0].op == "field":
        return viewed(given)
    if written:
        raise InvalidTypeError(f"{name} has an expression in it, which has no memory to write to: use .eval()")
    if form.lattice is None or form.device is None:
        raise InvalidValueError(f"{name} has an expression with no field in it: place it with .eval(device=...)")
    return given.astype(WIDE_DTYPES["c" if form.site.kind == "c" else "f"]).eval()
