"""Where a field's values lie relative to its first one: all that a plan needs to know about it."""

import math
from typing import Any, NamedTuple

import numpy as np

from lattice.geometry.layouts import Checkerboard, LatticeAxis, Layout
from lattice.runtime.array import WIDEST_LOAD, byte_bounds, check_size, contiguous_strides


class Storage(NamedTuple):
    extents: tuple[int, ...]
    layout: Layout
    site: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    # Of the first value's address, up to the widest load.
    alignment: int

    @staticmethod
    def of(
        extents: tuple[int, ...],
        layout: Layout,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: tuple[int, ...],
        alignment: int,
    ) -> "Storage":
        """An array's storage, once its shape is found to fit."""
        site = layout.site_shape(extents, shape)
        check_size(shape)
        return Storage(extents, layout, site, dtype, strides, alignment)

    @classmethod
    def contiguous(
        cls, extents: tuple[int, ...], layout: Layout, site: tuple[int, ...], dtype: np.dtype[Any]
    ) -> "Storage":
        shape = layout.shape(extents, site)
        check_size(shape)
        return cls(extents, layout, site, dtype, contiguous_strides(shape, dtype.itemsize), WIDEST_LOAD)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape(self.extents, self.site)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def site_bytes(self) -> int:
        return math.prod(self.site) * self.dtype.itemsize

    @property
    def only_parity(self) -> int | None:
        """The parity of every stored site, if the other one is absent."""
        return self.layout.parity if isinstance(self.layout, Checkerboard) else None

    @property
    def byte_bounds(self) -> tuple[int, int]:
        return byte_bounds(self.shape, self.strides, self.dtype.itemsize)

    def lattice_axes(self) -> list[tuple[LatticeAxis, int]]:
        """The array axes that locate a site, each with its stride in bytes."""
        before, after = self.layout.axes(self.extents)
        strides = self.strides[: len(before)] + self.strides[len(before) + len(self.site) :]
        return list(zip(before + after, strides, strict=True))

    def site_axes(self) -> list[tuple[int, int]]:
        """The extent and stride of each axis within a site."""
        first = len(self.layout.axes(self.extents)[0])
        return list(zip(self.site, self.strides[first : first + len(self.site)], strict=True))
