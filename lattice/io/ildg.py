"""ILDG gauge files: LIME records with a format description, the links and perhaps a SciDAC checksum."""

import math
import re
import zlib
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lattice.errors import FormatError
from lattice.io.files import damaged
from lattice.io.lime import Record, list_records
from lattice.io.links import CheckedLinks, StoredLinks, stated_checksum, stated_extents

_DTYPES: dict[str, np.dtype[Any]] = {"32": np.dtype(">c8"), "64": np.dtype(">c16")}
_LINKS, _FORMAT, _CHECKSUM = "ildg-binary-data", "ildg-format", "scidac-checksum"


def read_ildg(file: BinaryIO, extents: tuple[int, ...] | None, dtype: np.dtype[Any]) -> CheckedLinks:
    records = list_records(file)
    data = _only(records, _LINKS)
    if data is None:
        types = ", ".join(repr(name) for name in list(dict.fromkeys(r.type for r in records))[:8])
        cause = "it is truncated or not an ILDG gauge file. Copy it again, or convert it to ILDG or NERSC."
        if any(record.type == "scidac-binary-data" for record in records):
            cause = "it is a SciDAC file, which is not supported. Convert it to ILDG or NERSC."
        raise FormatError(f"this LIME file has no {_LINKS} record, only {types}: {cause}")
    description = _only(records, _FORMAT)
    stored = _described(description.text(file), extents) if description else _undescribed(data, extents)
    stored.check_length(data.length)

    checksum = _checksum_record(records, data)
    names = ("suma", "sumb")
    text = checksum.text(file) if checksum else None
    stated = None if text is None else [stated_checksum(name, _tag(text, name, _CHECKSUM)) for name in names]
    sums = [0, 0]

    def add_sites(first: int, raw: NDArray[np.uint8]) -> None:
        if stated:
            sums[:] = [total ^ part for total, part in zip(sums, _scidac_sums(first, raw), strict=True)]

    file.seek(data.offset)
    links = stored.read(file, dtype, add_sites)
    if stated and stated != sums:
        raise damaged(
            "the checksum of the links is {:08x} {:08x}, but the file states {:08x} {:08x}".format(*sums, *stated)
        )
    if not description and not _starts_unitary(links):
        raise FormatError(
            f"with extents {stored.extents} its length implies {4 * stored.dtype.itemsize}-bit numbers, "
            "and those are not SU(3) links: check the extents"
        )
    return CheckedLinks(links, "ILDG", bool(stated))


def _starts_unitary(links: NDArray[Any]) -> bool:
    """Doubles on one lattice take as many bytes as singles on one twice the size, and only the values tell."""
    first = links[0, 0, 0, 0]
    with np.errstate(all="ignore"):
        return np.allclose(first @ first.conj().swapaxes(1, 2), np.eye(3), rtol=0, atol=1e-3)


def _only(records: list[Record], name: str) -> Record | None:
    found = [record for record in records if record.type == name]
    if len(found) > 1:
        raise FormatError(f"it has {len(found)} {name} records: split it into one gauge field a file")
    return found[0] if found else None


def _checksum_record(records: list[Record], data: Record) -> Record | None:
    """A checksum follows the data that it covers, and a file may hold other fields with their own."""
    fields = [record for record in records if record.type.endswith("-binary-data")]
    if len(fields) > 1:
        end = min((record.offset for record in fields if record.offset > data.offset), default=math.inf)
        records = [record for record in records if data.offset < record.offset < end]
    checksum = _only(records, _CHECKSUM)
    # The SciDAC library always ends a field with its checksum, so without one the file has lost its end.
    if checksum is None and any(record.type == "scidac-private-record-xml" for record in records):
        raise damaged(f"it has SciDAC's records but not their {_CHECKSUM}: it is truncated")
    return checksum


def _tag(xml: str, name: str, record: str, default: str | None = None) -> str:
    """Tags are looked up as text, because some writers' XML is not well formed."""
    uncommented = "".join(piece.partition("-->")[2] for piece in f"-->{xml}".split("<!--"))
    found = re.search(rf"<(?:\w{{1,32}}:)?{name}(?:\s[^<>]*)?>([^<]*)</", uncommented, re.IGNORECASE)
    if found:
        return found[1].strip()
    if default is None:
        raise damaged(f"the {record} record has no <{name}>")
    return default


def _described(xml: str, extents: tuple[int, ...] | None) -> StoredLinks:
    field, precision = _tag(xml, "field", _FORMAT, "su3gauge"), _tag(xml, "precision", _FORMAT)
    if field.lower() != "su3gauge" or precision not in _DTYPES:
        raise FormatError(f"it holds {field!r} in precision {precision!r}: only su3gauge in 32 or 64 bits can be read")
    stated = stated_extents([_tag(xml, name, _FORMAT) for name in ("lx", "ly", "lz", "lt")], extents)
    return StoredLinks(stated, _DTYPES[precision])


def _undescribed(data: Record, extents: tuple[int, ...] | None) -> StoredLinks:
    if extents is None:
        raise FormatError(
            f"it has no {_FORMAT} record, so its extents are unknown: give them as extents=(X, Y, Z, T), "
            "or --extents X,Y,Z,T to the command"
        )
    for dtype in _DTYPES.values():
        stored = StoredLinks(extents, dtype)
        if math.prod(extents) * stored.site_bytes == data.length:
            return stored
    raise FormatError(f"its {data.length} bytes of links do not fit extents {extents} in either precision: check them")


def _scidac_sums(first: int, raw: NDArray[np.uint8]) -> list[int]:
    crcs = np.fromiter(map(zlib.crc32, raw), np.uint64, len(raw))
    sites = np.arange(first, first + len(raw), dtype=np.uint64)
    shifted = [int(np.bitwise_xor.reduce(crcs << sites % np.uint64(period))) for period in (29, 31)]
    # Folding the bits that were shifted out back in makes each shift a rotation.
    return [(value ^ value >> 32) & 0xFFFFFFFF for value in shifted]
