"""Maps a NumPy .npy file into memory as a field."""

import tokenize
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import FormatError, InvalidValueError
from lattice.fields.field import Field
from lattice.fields.lattice import Lattice
from lattice.geometry.layouts import Layout, Simd
from lattice.io.files import FilePath, damaged, file_length, opened


def is_npy(path: FilePath) -> bool:
    with opened(path) as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def map_npy(path: FilePath, layout: Layout, dimensions: int, extents: tuple[int, ...] | None = None) -> Field:
    """The array in the file, which is stored in `layout`. Its extents follow from its shape unless given."""
    with opened(path) as file:
        try:
            array = np.lib.format.open_memmap(path, "r")
        except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise FormatError(
                f"the .npy file is truncated or not an array of numbers ({error}): save it again"
            ) from None
        if (extra := file_length(file) - array.offset - array.nbytes) > 0:
            raise damaged(f"{extra} bytes follow the array of shape {array.shape} that its header describes")
    return Lattice(extents or _extents(array, layout, dimensions)).field(array, layout)


def _extents(array: NDArray[Any], layout: Layout, dimensions: int) -> tuple[int, ...]:
    # The layout's axes on a small lattice that fits it say which array axis means what.
    before, after = layout.axes(layout.lanes if isinstance(layout, Simd) else (2,) * dimensions)
    if array.ndim < len(before) + len(after):
        raise InvalidValueError(
            f"an array of shape {array.shape} has too few axes for {layout} in {dimensions} dimensions: "
            "--layout must name the layout that the array is stored in, and --dimensions its lattice's dimensions"
        )
    extents = [1] * dimensions
    sizes = array.shape[: len(before)] + array.shape[array.ndim - len(after) :]
    for axis, size in zip(before + after, sizes, strict=True):
        if axis.dimension is not None:
            extents[axis.dimension] *= size
    extents[0] *= 2 if layout.halves_x else 1
    return tuple(extents)
