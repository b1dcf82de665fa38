"""Reads SU(3) links stored in the standard order: x fastest, then direction, row and column."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import FormatError, InvalidValueError
from lattice.io.files import damaged
from lattice.runtime.cpu import CPU

LINK_SHAPE = (4, 3, 3)
# Small enough that a chunk is checked, converted and completed while it is in the cache.
_CHUNK_SITES = 1024


class CheckedLinks(NamedTuple):
    links: NDArray[Any]
    format: str
    has_checksum: bool


@dataclass(frozen=True)
class StoredLinks:
    extents: tuple[int, ...]
    # A complex type, in the file's byte order.
    dtype: np.dtype[Any]
    rows: int = 3

    @property
    def site_bytes(self) -> int:
        return 4 * self.rows * 3 * self.dtype.itemsize

    def check_length(self, length: int) -> None:
        expected = math.prod(self.extents) * self.site_bytes
        if length != expected:
            raise damaged(
                f"extents {self.extents} with {self.rows} rows of {4 * self.dtype.itemsize}-bit numbers need "
                f"{expected} bytes of links, but there are {length}"
                + (": it is truncated" if length < expected else "")
            )

    def read(
        self, file: BinaryIO, dtype: np.dtype[Any], inspect: Callable[[int, NDArray[np.uint8]], None]
    ) -> NDArray[Any]:
        """The links from the file's position on. `inspect` sees each chunk's first site and bytes, a row a site."""
        links = CPU.empty((*self.extents[::-1], *LINK_SHAPE), dtype).view()
        sites = links.reshape(-1, *LINK_SHAPE)
        buffer = np.empty((_CHUNK_SITES, self.site_bytes), np.uint8)
        for first in range(0, len(sites), _CHUNK_SITES):
            chunk = sites[first : first + _CHUNK_SITES]
            raw = buffer[: len(chunk)]
            if file.readinto(raw) != raw.nbytes:  # type: ignore[attr-defined]
                raise damaged("it became shorter while it was read")
            inspect(first, raw)
            # Damaged numbers may overflow here, before the checksum has had its say.
            with np.errstate(all="ignore"):
                chunk[:, :, : self.rows] = raw.view(self.dtype).reshape(-1, 4, self.rows, 3)
                if self.rows == 2:
                    _complete_third_row(chunk.reshape(-1, 3, 3))
        return links


def _complete_third_row(links: NDArray[Any]) -> None:
    for column in range(3):
        i, j = (column + 1) % 3, (column + 2) % 3
        np.conjugate(links[:, 0, i] * links[:, 1, j] - links[:, 0, j] * links[:, 1, i], out=links[:, 2, column])


def stated_extents(texts: Sequence[str], given: tuple[int, ...] | None) -> tuple[int, ...]:
    """The extents in a header, which must agree with the caller's if there are any."""
    if not all(re.fullmatch(r"\+?0*[1-9][0-9]{0,17}", text) for text in texts):
        raise damaged(f"the extents {tuple(texts)} are not positive integers")
    extents = tuple(map(int, texts))
    if given not in (None, extents):
        raise InvalidValueError(f"extents {given} were given, but the file states {extents}: leave them out")
    return extents


def stated_checksum(name: str, text: str) -> int:
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", text):
        raise FormatError(f"{name} is {text!r}, which is not a hexadecimal checksum: repair the header")
    return int(text, 16)
