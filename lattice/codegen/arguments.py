"""Declares and packs a kernel's `Geometry` structure from one description, so the two cannot disagree."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.index_map import Digit, IndexMap


@dataclass(frozen=True, eq=False)
class Table:
    """An array member. Its capacity is compiled in and its length is not."""

    values: NDArray[np.int64]
    capacity: int


Member = int | Digit | IndexMap | Table


def pack_geometry(**members: Member) -> tuple[tuple[str, ...], bytes]:
    """The members' C++ declarations and their bytes. Each is a multiple of 8 bytes, so there is no padding."""
    declarations, packed = [], []
    for name, member in members.items():
        if isinstance(member, IndexMap):
            declarations.append(f"IndexMap<{len(member.digits)}> {name}")
            packed += [digit.pack() for digit in member.digits]
        elif isinstance(member, Digit):
            declarations.append(f"Digit {name}")
            packed.append(member.pack())
        elif isinstance(member, Table):
            declarations.append(f"int64 {name}[{member.capacity}]")
            # Nothing is read past a table's values, so the last member needs no filling.
            unused = 0 if name == next(reversed(members)) else member.capacity - member.values.size
            packed += [member.values.tobytes(), bytes(8 * unused)]
        else:
            declarations.append(f"int64 {name}")
            packed.append(struct.pack("q", member))
    return tuple(declarations), b"".join(packed)
