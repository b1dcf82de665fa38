"""Checks a product's operands against each other, and sorts each side into groups of vectors that are stored alike."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.form import common_device
from lattice.fields.lattice import Lattice
from lattice.geometry.extents import AXIS_NAMES, resolve_axis
from lattice.geometry.layouts import Layout, Lexicographic, checked_layout
from lattice.geometry.storage import Storage
from lattice.linalg.problem import Axis, strided
from lattice.linalg.product import Address
from lattice.linalg.vectors import Vectors
from lattice.runtime.array import Array, check_size, contiguous_strides
from lattice.runtime.devices import Device
from lattice.runtime.recent import remember

MOST_VECTORS = 1 << 15


class Group(NamedTuple):
    # Of one vector. A plain array is the one site of its lattice.
    storage: Storage
    conjugated: bool
    negated: bool
    # Their places among the side's vectors.
    members: Sequence[int]
    # From one vector to the next, or None if each has an address of its own.
    stride: int | None
    on_lattice: bool
    indices: str | None = None

    def lines(self, *outer: tuple[int, int]) -> Axis:
        """The vectors, and then any slower digits."""
        return None if self.stride is None else strided((len(self.members), self.stride), *outer)

    def addresses(self, vectors: Vectors) -> list[int]:
        if vectors.is_listed:
            return [vectors.pointers[member] for member in self.members]
        return [vectors.pointers[0] + member * (self.stride or 0) for member in self.members]


class Stacking(NamedTuple):
    """How a call that takes slices reads plain arrays."""

    lattice: Lattice | None
    layout: Layout | None


class Operands(NamedTuple):
    sides: list[list[Group]]
    counts: list[int]
    device: Device | None

    @classmethod
    def checked(cls, named: dict[str, Vectors], stacking: Stacking | None) -> Operands:
        """With no `stacking`, an array's columns are its vectors."""
        if stacking:
            stacking = _completed(stacking, named)
        sides = {name: _groups(vectors, name, stacking) for name, vectors in named.items()}
        first_name, first = max(
            ((name, group) for name, groups in sides.items() for group in groups),
            key=lambda pair: (pair[1].on_lattice, len(pair[1].storage.site) > 1),
            default=("", None),
        )
        matched = [[_matched(g, name, first, first_name) for g in groups if first] for name, groups in sides.items()]
        if len(labels := {group.indices for groups in matched for group in groups} - {None}) > 1:
            _check_indices(sorted(map(str, labels)))
        device = common_device(a.device for vectors in named.values() for a in vectors.arrays if 0 not in a.shape)
        counts = [sum(len(group.members) for group in groups) for groups in matched]
        return cls([[g for g in groups if g.members and g.storage.nbytes] for groups in matched], counts, device)

    def slices(self, axis: int | str | None) -> tuple[int, tuple[int]]:
        """The axis's number, and the shape that it adds to a result."""
        extents = self.sides[0][0].storage.extents
        number = resolve_axis(axis, len(extents))
        return number, (extents[number],)


class Addresses:
    """Gives the kernel one group's address, or a table with each vector's."""

    def __init__(self, group: Group, device: Device, offsets: Sequence[int] = (0,)) -> None:
        self._members, self._is_listed = group.members, group.stride is None
        self._device, self._offsets = device, offsets
        self._tables: dict[tuple[int, ...], Array] = {}

    def __call__(self, vectors: Vectors) -> Address:
        pointers = vectors.pointers
        if not self._is_listed:
            return pointers[self._members[0]] if self._members else 0, 0, None
        if (table := self._tables.get(pointers)) is None:
            own = np.add.outer(self._offsets, np.take(pointers, self._members))
            table = remember(self._tables, pointers, self._device.upload(own))
        return 0, table.pointer, table


def _completed(stacking: Stacking, named: dict[str, Vectors]) -> Stacking:
    lattice, layout = stacking.lattice, checked_layout(stacking.layout)
    if not (lattice is None or isinstance(lattice, Lattice)):
        raise InvalidTypeError(f"lattice must be a Lattice, got {lattice!r:.200}: write lt.Lattice(extents)")
    for name, vectors in named.items():
        if not vectors.arrays or 0 in vectors.arrays[0].shape:
            raise InvalidValueError(f"{name} is empty: give at least one vector")
        if vectors.are_fields and isinstance(vectors.forms, tuple) and (own := vectors.forms[0].lattice):
            if lattice not in (None, own):
                raise InvalidValueError(f"{name} lies on a lattice with extents {own.extents}, and not on {lattice}")
            lattice = own
    if lattice is None:
        name, vectors = next(iter(named.items()))
        shape = vectors.arrays[0].shape[not vectors.is_listed :]
        if layout != Lexicographic() or len(shape) < len(AXIS_NAMES):
            raise InvalidValueError(
                f"{name} has shape {vectors.arrays[0].shape}. Stacked vectors are (vectors, T, Z, Y, X, *site), "
                "and any other order or number of dimensions needs lattice= and perhaps layout="
            )
        lattice = Lattice(shape[: len(AXIS_NAMES)][::-1])
    return Stacking(lattice, layout)


def _groups(vectors: Vectors, name: str, stacking: Stacking | None) -> list[Group]:
    if not isinstance(vectors.forms, tuple):
        (a,) = vectors.arrays
        if not stacking and len(a.shape) not in (1, 2):
            raise InvalidValueError(
                f"{name} has shape {a.shape}, and a matrix of vectors is (K, M): "
                "for vectors stacked along the first axis, pass list(array)"
            )
        axis = 0 if stacking else 1
        count, stride = (a.shape[axis], a.strides[axis]) if len(a.shape) > axis else (1, 0)
        _check_count(count, name)
        shape, strides = (own[:axis] + own[axis + 1 :] for own in (a.shape, a.strides))
        storage = _plain_storage(a, shape, strides, name, stacking)
        return [Group(storage, a.conjugated, a.negated, range(count), stride, bool(stacking))]

    _check_count(len(vectors.forms), name)
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for member, (form, a) in enumerate(zip(vectors.forms, vectors.arrays, strict=True)):
        own = form.detail.storage if vectors.are_fields else _plain_storage(a, a.shape, a.strides, name, stacking)
        _check_dtype(a, name)
        alike[own._replace(alignment=0), a.conjugated, a.negated, form.site.indices].append(member)
    return [
        Group(
            storage._replace(alignment=min(vectors.arrays[member].alignment for member in members)),
            conjugated,
            negated,
            members,
            None if len(members) > 1 else 0,
            vectors.are_fields or bool(stacking),
            indices,
        )
        for (storage, conjugated, negated, indices), members in alike.items()
    ]


def _plain_storage(
    a: Array, shape: tuple[int, ...], strides: tuple[int, ...], name: str, stacking: Stacking | None
) -> Storage:
    _check_dtype(a, name)
    check_size(a.shape)
    if stacking and stacking.lattice and stacking.layout:
        try:
            return Storage.of(stacking.lattice.local_extents, stacking.layout, shape, a.dtype, strides, a.alignment)
        except InvalidValueError as error:
            raise InvalidValueError(
                f"a vector of {name}, which has the vectors along its first axis: {error}"
            ) from None
    return Storage((1,), Lexicographic(), shape, a.dtype, (0, *strides), a.alignment)


def _matched(group: Group, name: str, first: Group, first_name: str) -> Group:
    """A flat vector beside a field has the field's entries in lexicographic order."""
    own, other = group.storage, first.storage
    if (own.extents, own.site, group.on_lattice) == (other.extents, other.site, first.on_lattice):
        return group
    shape = (*other.extents[::-1], *other.site)
    if group.on_lattice or own.site != (math.prod(shape),):
        sizes = f"{name} has {_described(group)}, and {first_name} has {_described(first)}"
        if first.on_lattice and not group.on_lattice and math.prod(own.site) == math.prod(shape):
            raise InvalidValueError(f"{sizes}: wrap an array with lat.field(array), which says its layout")
        raise InvalidValueError(f"the vectors differ in size: {sizes}")
    strides = contiguous_strides(shape, own.strides[-1])
    return group._replace(storage=own._replace(extents=other.extents, site=other.site, strides=strides))


def _described(group: Group) -> str:
    extents, site = group.storage.extents, group.storage.site
    if group.on_lattice:
        return f"fields with extents {extents} and site shape {site} ({math.prod((*extents, *site))} entries)"
    return f"{site[0]} rows" if len(site) == 1 else f"arrays of shape {site}"


def _check_indices(labels: Sequence[str]) -> None:
    if any(len(set(letters) - {"-"}) > 1 for letters in zip(*labels, strict=True)):
        raise InvalidValueError(f"the vectors' indices differ: {' and '.join(map(repr, labels))}")


def _check_dtype(array: Array, name: str) -> None:
    if array.dtype.kind == "i":
        raise InvalidTypeError(f"{name} has dtype {array.dtype}: convert it to a real or complex one")


def _check_count(count: int, name: str) -> None:
    if count > MOST_VECTORS:
        raise InvalidValueError(
            f"{name} has {count:,} vectors, and the limit is {MOST_VECTORS:,}: "
            "a matrix has the vectors as its columns, so perhaps it needs transposing"
        )
