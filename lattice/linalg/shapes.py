"""How a matrix product is cut up, on either back end."""

from typing import Literal, NamedTuple

from lattice.codegen.index_map import floor_log2

Path = Literal["registers", "tensor", "dots", "outer"]

# Up to this many vectors, an update can be made in place.
MOST_IN_PLACE = 64


class Shape(NamedTuple):
    path: Path
    tile: tuple[int, int]
    # What one thread, warp or set of vector registers keeps.
    unit: tuple[int, int]
    depth: int
    # The tasks that share a processor.
    resident: int
    # The units that share the depth.
    layers: int = 1
    threads: int = 1
    # Of a CPU's vector register.
    lanes: int = 1


def doublings(room: int, size: int) -> int:
    """The largest power of two by which `size` can be multiplied within `room`, and at least 1."""
    return 1 << floor_log2(max(1, room // size))
