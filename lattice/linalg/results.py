"""New vectors of the same kind as a user's own."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.libraries import in_library
from lattice.fields.targets import layout_of_all_sites
from lattice.linalg.groups import MOST_VECTORS
from lattice.linalg.vectors import Vectors
from lattice.reduce.plain import plain_form
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU
from lattice.runtime.foreign import library_of


class NewVectors(NamedTuple):
    vectors: Vectors
    # To be called once they are filled.
    handed_over: Callable[[], Any]


def new_vectors(given: Any, like: Vectors, count: int | None, is_complex: bool, stacked: bool) -> NewVectors:
    """With no `count`, one vector on its own. They have the precision of `like`, which was made of `given`."""
    if not like.arrays or (like.arrays[0].shape[1:] == (0,) and count != 0 and not isinstance(given, np.ndarray)):
        raise InvalidValueError("X has no vectors, and so does not say where the new ones should lie: give Y")
    if (count or 1) > MOST_VECTORS:
        raise InvalidValueError(f"C asks for {count:,} vectors, and the limit is {MOST_VECTORS:,}")
    first = like.arrays[0]
    dtype = np.result_type(*like.dtypes, *[np.complex64] * is_complex)
    device = first.device

    def allocated(shape: tuple[int, ...]) -> Array:
        return (CPU if 0 in shape else device).empty(shape, dtype)

    if isinstance(like.forms, tuple):
        numbers = range(1 if count is None else count)
        if like.are_fields:
            form, layouts = like.forms[0], [own.detail.storage.layout for own in like.forms]
            layout = layouts[0] if len(set(layouts)) == 1 else layout_of_all_sites(layouts)
            assert form.lattice
            indices = next(filter(None, (own.site.indices for own in like.forms)), None)
            shape = layout.shape(form.lattice.local_extents, form.site.shape)
            fields = [Field(form.lattice, allocated(shape), layout, indices) for _ in numbers]
            return NewVectors(Vectors.of_list(fields, True), lambda: fields[0] if count is None else fields)
        arrays = [allocated(first.shape) for _ in numbers]
        vectors = Vectors.of_list([Expression(plain_form(array), (array,)) for array in arrays])
        if count is None:
            return NewVectors(vectors, lambda: _in_library(arrays[0], given[0]))
        return NewVectors(vectors, lambda: [_in_library(array, given[0]) for array in arrays])

    if stacked:
        array = allocated((1 if count is None else count, *first.shape[1:]))
        shown = array.part(0) if count is None else array
    elif count is None:
        shown = array = allocated(first.shape[:1])
    elif len(first.shape) == 2 and first.shape[1] > 1 and abs(first.strides[0]) < abs(first.strides[1]):
        rows = allocated((count, first.shape[0]))
        shown = array = dataclasses.replace(rows, shape=rows.shape[::-1], strides=rows.strides[::-1])
    else:
        shown = array = allocated((*first.shape[:1], count))
    return NewVectors(Vectors.of_array(array), lambda: _in_library(shown, given))


def _in_library(array: Array, like: Any) -> Any:
    return array.view() if 0 in array.shape or not array.shape else in_library(array, library_of(like.__class__))
