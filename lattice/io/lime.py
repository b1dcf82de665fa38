"""The LIME container: a sequence of typed records."""

import struct
from typing import BinaryIO, NamedTuple

from lattice.errors import FormatError
from lattice.io.files import damaged, file_length

_MAGIC = bytes.fromhex("456789ab")
_HEADER = struct.Struct(">4sHHQ128s")
_RECORD_LIMIT = 100_000
_TEXT_LIMIT = 1 << 20


class Record(NamedTuple):
    type: str
    offset: int
    length: int

    def text(self, file: BinaryIO) -> str:
        if self.length > _TEXT_LIMIT:
            raise damaged(f"the {self.type} record claims {self.length} bytes of text")
        file.seek(self.offset)
        return file.read(self.length).decode("latin-1")


def is_lime(start: bytes) -> bool:
    return start.startswith(_MAGIC)


def list_records(file: BinaryIO) -> list[Record]:
    """Message flags are ignored, as some writers never close their messages."""
    records: list[Record] = []
    position, end = 0, file_length(file)
    while position < end:
        if len(records) == _RECORD_LIMIT:
            raise FormatError(f"it has more than {_RECORD_LIMIT} LIME records: extract one gauge field from it")
        file.seek(position)
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise damaged(f"it is truncated within the LIME record header at byte {position}")
        magic, _, _, length, name = _HEADER.unpack(header)
        if magic != _MAGIC:
            raise damaged(f"no LIME record starts at byte {position}")
        record = Record(name.partition(b"\0")[0].decode("latin-1"), position + _HEADER.size, length)
        if record.offset + length > end:
            raise damaged(
                f"it is truncated: the {record.type!r} record needs {length} bytes, and {end - record.offset} are left"
            )
        records.append(record)
        position = record.offset + length + -length % 8
    return records
