"""Reads a gauge file in whichever format it has."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from lattice.errors import FormatError, InvalidTypeError, InvalidValueError
from lattice.fields.field import Field
from lattice.fields.lattice import Lattice
from lattice.geometry.extents import checked_extents
from lattice.io.files import FilePath, opened
from lattice.io.ildg import read_ildg
from lattice.io.lime import is_lime
from lattice.io.links import CheckedLinks
from lattice.io.nersc import is_nersc, read_nersc
from lattice.runtime.array import supported_dtype

_TELLING_BYTES = 4096


def read_gauge(path: FilePath, extents: Iterable[int] | None = None, *, dtype: DTypeLike = np.complex128) -> Field:
    """Reads a NERSC or ILDG file, told apart by content, into a lexicographic field on the CPU.

    A site is (direction x, y, z, t; row; column). The file's length is checked before anything is allocated,
    and its checksum and link trace wherever it states them. `extents` (X, Y, Z, T) are needed only for a
    file that has none. `dtype` is complex128, which holds any file's numbers exactly, or complex64.
    """
    return read_described_gauge(path, extents, dtype)[0]


def read_described_gauge(path: FilePath, extents: Iterable[int] | None, dtype: DTypeLike) -> tuple[Field, CheckedLinks]:
    """The field, and what its file turned out to be."""
    given = None if extents is None else checked_extents(extents)
    if given is not None and len(given) != 4:
        raise InvalidValueError(f"a gauge file has four extents (X, Y, Z, T), got {given}")
    wanted = supported_dtype(dtype).newbyteorder("=")
    if wanted.kind != "c":
        raise InvalidTypeError(f"links are complex: dtype must be complex128 or complex64, got {wanted}")
    with opened(path) as file:
        start = file.read(_TELLING_BYTES)
        file.seek(0)
        if is_lime(start):
            found = read_ildg(file, given, wanted)
        elif is_nersc(start):
            found = read_nersc(file, given, wanted)
        elif not start:
            raise FormatError("the file is empty: copy it again from its source")
        else:
            raise FormatError(
                "it is neither a NERSC file (BEGIN_HEADER) nor an ILDG file (LIME records): "
                "unpack it, or convert it to one of those. The command also takes other fields as .npy files."
            )
    return Lattice(found.links.shape[3::-1]).field(found.links, indices="-cc"), found
