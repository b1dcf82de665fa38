"""Momenta for reproducible sums. Each site's value is multiplied by its whole phase, and only then added.

The usual way sums one direction before it applies the next one's phase, and so rounds on the way.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.index_map import even_chunk
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.form import common_place
from lattice.fields.functions import multiply
from lattice.fields.lattice import Lattice
from lattice.geometry.layouts import Lexicographic
from lattice.reduce.momenta import Momenta, moving_dimensions
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU

# A pass takes as many momenta as give a site this many products, within a limit on the tables that it reads.
_MOST_PRODUCTS, _MOST_MOMENTA = 256, 16


def with_phases(
    members: Sequence[Expression], axis: int, momenta: Momenta, origin: tuple[int, ...]
) -> Iterator[list[Expression]]:
    """The members times a few phases at a time, along a new first site axis. Zero momenta fill up the last."""
    lattice, device = common_place(*(member._form for member in members))
    assert lattice
    components = sum(math.prod(member.site_shape) for member in members)
    size = even_chunk(len(momenta), max(1, min(_MOST_MOMENTA, _MOST_PRODUCTS // components)))
    dimensions = sorted(moving_dimensions(momenta, axis, lattice.extents)) or [axis]
    for first in range(0, len(momenta), size):
        own = [(*momentum[:axis], 0, *momentum[axis:]) for momentum in momenta[first : first + size]]
        own += [(0,) * lattice.ndim] * (size - len(own))
        tables = {}
        for d in dimensions:
            extent = lattice.extents[d]
            distances = np.arange(lattice.local_extents[d]) + (lattice.offset[d] - origin[d])
            turns = np.multiply.outer(distances, [momentum[d] % extent for momentum in own]) % extent
            tables[d] = (device or CPU).upload(roots_of_unity(extent)[turns])
        phases = {
            rank: functools.reduce(multiply, [along(lattice, d, table, rank) for d, table in tables.items()])
            for rank in {len(member.site_shape) for member in members}
        }
        yield [multiply(phases[len(member.site_shape)], member) for member in members]


@functools.lru_cache(maxsize=16)
def roots_of_unity(extent: int) -> NDArray[np.complex128]:
    """exp(2 pi i k / extent) for each k, from sums and products alone: maths libraries differ in their sines."""
    quarters, rest = np.divmod(8 * np.arange(extent) + extent, 2 * extent)
    angle = (rest - extent) / extent * (np.pi / 4)
    square, sine, cosine = angle * angle, np.ones(extent), np.ones(extent)
    for n in range(18, 0, -2):
        sine = 1 - sine * square / (n * (n + 1))
        cosine = 1 - cosine * square / (n * (n - 1))
    sine *= angle
    parts = [np.choose(quarters % 4, c) for c in ((cosine, -sine, -cosine, sine), (sine, cosine, -sine, -cosine))]
    roots: NDArray[np.complex128] = np.stack(parts, axis=1).view(np.complex128)[:, 0]
    return roots


def along(lattice: Lattice, dimension: int, table: Array, rank: int = 0) -> Expression:
    """A table with a row for each coordinate as a field, with `rank` further site axes to broadcast over."""
    strides = [table.strides[0] * (d == dimension) for d in reversed(range(lattice.ndim))]
    shape = (*lattice.local_extents[::-1], *table.shape[1:], *[1] * rank)
    view = dataclasses.replace(table, shape=shape, strides=(*strides, *table.strides[1:], *[0] * rank))
    return Field(lattice, view, Lexicographic())
