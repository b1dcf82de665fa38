"""NERSC gauge files: a text header, then the links."""

import math
import re
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lattice.errors import FormatError
from lattice.io.files import damaged, file_length
from lattice.io.links import CheckedLinks, StoredLinks, stated_checksum, stated_extents

_HEADER_LIMIT = 1 << 20
_BEGIN = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*BEGIN_HEADER[ \t]*\r?$", re.MULTILINE | re.IGNORECASE)
_END = re.compile(rb"^[ \t]*END_HEADER[ \t]*\r?\n", re.MULTILINE | re.IGNORECASE)
_ROWS = {"4D_SU3_GAUGE": 2, "4D_SU3_GAUGE_3X3": 3}
_DTYPES = {"IEEE32": ">c8", "IEEE32BIG": ">c8", "IEEE32LITTLE": "<c8", "IEEE64BIG": ">c16", "IEEE64LITTLE": "<c16"}
# Writers work the trace out in single precision, or before rounding the links to it.
_TRACE_TOLERANCE = 1e-5


def is_nersc(start: bytes) -> bool:
    return bool(_BEGIN.search(start))


def read_nersc(file: BinaryIO, extents: tuple[int, ...] | None, dtype: np.dtype[Any]) -> CheckedLinks:
    header = _Header(file)
    stored = StoredLinks(
        stated_extents([header.required(f"DIMENSION_{n}") for n in (1, 2, 3, 4)], extents),
        np.dtype(_choice(_DTYPES, "FLOATING_POINT", header.get("FLOATING_POINT") or "IEEE32BIG")),
        _choice(_ROWS, "DATATYPE", header.required("DATATYPE")),
    )
    stored.check_length(file_length(file) - file.tell())
    stated = stated_checksum("CHECKSUM", text) if (text := header.get("CHECKSUM")) else None
    word, checksum = np.dtype(np.uint32).newbyteorder(stored.dtype.byteorder), 0

    def add_words(_: int, raw: NDArray[np.uint8]) -> None:
        nonlocal checksum
        checksum = (checksum + int(raw.view(word).sum(dtype=np.uint32))) % 2**32

    links = stored.read(file, dtype, add_words)
    if stated not in (None, checksum):
        raise damaged(f"the checksum of the links is {checksum:08x}, but the header states {stated:08x}")
    if text := header.get("LINK_TRACE"):
        _check_link_trace(links, text)
    return CheckedLinks(links, "NERSC", stated is not None)


class _Header:
    """Leaves the file at the first link."""

    def __init__(self, file: BinaryIO) -> None:
        start = file.read(_HEADER_LIMIT)
        end = _END.search(start)
        if not end:
            raise damaged("the NERSC header has no END_HEADER line within 1 MiB")
        file.seek(end.end())
        self._values: dict[str, list[str]] = {}
        for line in start[: end.start()].decode("latin-1").split("\n"):
            key, _, value = line.partition("=")
            self._values.setdefault(key.strip().upper(), []).append(value.strip())

    def get(self, key: str) -> str | None:
        values = list(dict.fromkeys(filter(None, self._values.get(key, []))))
        if len(values) > 1:
            raise FormatError(f"the header gives {key} as both {values[0]!r} and {values[1]!r}: remove one")
        return values[0] if values else None

    def required(self, key: str) -> str:
        if value := self.get(key):
            return value
        raise damaged(f"the NERSC header has no line '{key} = ...'")


def _choice(known: dict[str, Any], key: str, value: str) -> Any:
    if value.upper() not in known:
        raise FormatError(f"{key} is {value!r}, which is not supported: convert the file to {' or '.join(known)}")
    return known[value.upper()]


def _check_link_trace(links: NDArray[Any], text: str) -> None:
    """The checksum is blind to words that swap places, and to a header that misnames what the words are."""
    number = re.fullmatch(r"[-+]?(?=\.?[0-9])[0-9]*\.?([0-9]*)(?:[eE]([-+]?[0-9]{1,2}))?", text)
    if not number:
        raise FormatError(f"LINK_TRACE is {text!r}, which is not a number: repair the header")
    last_digit = 10.0 ** (int(number[2] or 0) - len(number[1]))
    with np.errstate(all="ignore"):
        diagonals = np.einsum("nii->", links.reshape(-1, 3, 3).real, dtype=np.float64)
    trace = float(diagonals) / (3 * math.prod(links.shape[:-2]))
    if not abs(trace - float(text)) <= max(_TRACE_TOLERANCE, last_digit):
        raise damaged(f"the link trace is {trace:.10g}, but the header states {text}")
