"""The lattice, which makes fields."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field, computed
from lattice.fields.random import position, random_values
from lattice.fields.rules import checked_indices
from lattice.geometry.extents import checked_extents, positive_integers, resolve_axis
from lattice.geometry.layouts import Layout, checked_layout
from lattice.runtime.array import supported_dtype
from lattice.runtime.devices import find_device
from lattice.runtime.foreign import wrap


@dataclass(frozen=True, init=False)
class Lattice:
    """A lattice of 1 to 6 dimensions, with extents (X, Y, Z, T): x comes first and runs fastest."""

    extents: tuple[int, ...]

    def __init__(self, extents: Iterable[int]) -> None:
        object.__setattr__(self, "extents", checked_extents(extents))

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def volume(self) -> int:
        return math.prod(self.extents)

    @property
    def local_extents(self) -> tuple[int, ...]:
        """The extents of the part that this process holds, which is the whole lattice."""
        return self.extents

    @property
    def offset(self) -> tuple[int, ...]:
        """The coordinates of this process's first site."""
        return (0,) * self.ndim

    def field(self, array: Any, layout: Layout | None = None, indices: str | None = None) -> Field:
        """Wraps a NumPy, memmap, PyCUDA, CuPy, PyTorch or JAX array with no copy.

        `layout` says how the array is ordered: Lexicographic() unless given. `indices` has one letter per
        site axis: "s" for spin, "c" for colour, "-" for neither.
        """
        if isinstance(array, Field):
            raise InvalidTypeError("this is a Field already: change its layout with field.to(layout=...)")
        if isinstance(array, Expression):
            raise InvalidTypeError("this is an expression: make a field of it with .eval()")
        wrapped = wrap(array)
        if 0 in wrapped.shape:
            raise InvalidValueError(f"the array has a zero extent, shape {wrapped.shape}: every axis needs at least 1")
        return Field(self, wrapped, checked_layout(layout), indices)

    def zeros(
        self,
        site: Iterable[int] = (),
        dtype: DTypeLike = np.complex128,
        *,
        layout: Layout | None = None,
        device: str = "cpu",
        indices: str | None = None,
    ) -> Field:
        """A new field of zeros with site shape `site`."""
        layout = checked_layout(layout)
        shape = layout.shape(self.local_extents, positive_integers(site, "site shape"))
        array = find_device(device).empty(shape, supported_dtype(dtype).newbyteorder("="), zeroed=True)
        return Field(self, array, layout, indices)

    def random(
        self,
        site: Iterable[int] = (),
        dtype: DTypeLike = np.complex128,
        *,
        distribution: str = "normal",
        seed: int | None = None,
        draw: int = 0,
        layout: Layout | None = None,
        device: str = "cpu",
        indices: str | None = None,
    ) -> Field:
        """The `draw`-th field of `seed`, with the same bits in every layout and on every device.

        "normal" has a mean square modulus of 1, "uniform" puts each part in [0, 1), "z2" is 1 or -1, and
        "z4" is 1, i, -1 or -i. With no seed, the operating system supplies one.
        """
        site, dtype = positive_integers(site, "site shape"), supported_dtype(dtype).newbyteorder("=")
        seed = int.from_bytes(os.urandom(8)) if seed is None else seed
        values = random_values(self, site, dtype, distribution, seed, draw)
        return computed(values, checked_layout(layout), find_device(device), checked_indices(indices, site))

    def coordinate(self, axis: int | str) -> Expression:
        """Each site's coordinate along `axis`, as an int64 expression that takes no memory."""
        number = resolve_axis(axis, self.ndim)
        return position(self, tuple(int(dimension == number) for dimension in range(self.ndim)))
