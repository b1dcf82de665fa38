"""Kernels that take plain arrays (see templates/codegen/cells.j2), and get their arguments by name."""

import functools
from collections.abc import Hashable, Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from lattice.runtime.array import Array

_TYPES = {"i4": "int", "i8": "int64", "f4": "float", "f8": "double", "c8": "Complex<float>", "c16": "Complex<double>"}


class Cell(NamedTuple):
    """What a template knows of an array."""

    type: str
    kind: str
    itemsize: int
    parts: int


@functools.cache
def cell_of(dtype: np.dtype[Any]) -> Cell:
    return Cell(_TYPES[dtype.str[1:]], dtype.kind, dtype.itemsize, 1 + (dtype.kind == "c"))


class Variant(SimpleNamespace):
    """A template's variables, for kernels whose members differ from call to call."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(vars(self).values()))


def split_members(members: Iterable[Any], arrays: set[Array]) -> tuple[tuple[Hashable, ...], list[int]]:
    """Arrays and ints become arguments, and all else is compiled in. It gives what `variant_of` needs of each member,
    and the arguments, and adds the arrays to the set."""
    kinds: list[Hashable] = []
    words = []
    for member in members:
        if member.__class__ is Array:
            arrays.add(member)
            words.append(member.pointer)
            kinds.append(member.dtype.char)
        elif member.__class__ is int:
            words.append(member)
            kinds.append(int)
        else:
            kinds.append((member,))
    return tuple(kinds), words


def variant_of(names: tuple[str, ...], kinds: tuple[Any, ...], **known: Hashable) -> Variant:
    """Its `declarations` are those of the arguments, each of 8 bytes."""
    declarations = []
    for member, kind in zip(names, kinds, strict=True):
        if kind is int:
            declarations.append(f"int64 {member}")
        elif isinstance(kind, str):
            known[member] = cell = cell_of(np.dtype(kind))
            declarations.append(f"{cell.type}* {member}")
        else:
            (known[member],) = kind
    return Variant(declarations=tuple(declarations), **known)
