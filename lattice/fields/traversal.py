"""The order in which a kernel visits sites, and how many of them make a tile."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lattice.codegen.body import Body
from lattice.codegen.index_map import ceil_div, floor_log2
from lattice.errors import InvalidValueError
from lattice.fields.lowering import Lowering, Source
from lattice.fields.space import Space
from lattice.fields.tuning import TileTuning
from lattice.geometry.addressing import Addressing, Piece
from lattice.runtime.array import format_bytes

CELL_BYTES = 8
_FLAT_CPU_STEPS, _MOST_POINTS = 4096, 16


class Traversal(NamedTuple):
    """A site is a *line* and a place on the *march* along it, each a number with these digits, fastest first.

    A tile is `width` lines by `steps` places, and a block takes up to `span` places, a tile at a time.
    """

    lines: tuple[Piece, ...]
    width: int
    march: tuple[Piece, ...] = ()
    steps: int = 1
    span: int = 1
    # Only sites of this parity are visited, and the digits leave out the last bit of x.
    parity: int | None = None
    # A dimension whose digits run past its end.
    overshot: int | None = None
    # The splits come in clusters of this many, so the last ones may have nothing to do.
    cluster: int = 1

    @property
    def seats(self) -> int:
        return self.width * self.steps

    @property
    def line_tiles(self) -> int:
        return ceil_div(count(self.lines), self.width)

    @property
    def splits(self) -> int:
        return ceil_div(count(self.march), self.span * self.cluster) * self.cluster

    def split(self, splits: int) -> "Traversal":
        """With the march shared among at most this many blocks."""
        return self._replace(span=ceil_div(count(self.march), max(splits, 1) * self.steps) * self.steps)


def count(pieces: Iterable[Piece]) -> int:
    return math.prod(piece.extent for piece in pieces)


def memory_order(space: Space, addressings: Sequence[Addressing]) -> list[Piece]:
    """The coordinates' digits as they lie in the first operand, or in a SIMD one, whose lanes must stay together."""
    if not addressings:
        return [Piece(dimension, extent) for dimension, extent in enumerate(space.extents)]
    leader = max(addressings, key=lambda own: any(step.fine_stride for step in own.steps))
    return [piece for _, piece in leader.digits(space.extents)]


def fields_read(lowering: Lowering, body: Body) -> list[tuple[Source, int]]:
    """Each with its words a site, the most first. One that repeats along the lattice is cached, and comes last."""

    def rank(read: tuple[Source, int]) -> tuple[bool, int]:
        distances = [distance for distance, _ in read[0].addressing.digits(lowering.space.extents)]
        return math.inf in distances, -read[1]

    sources = list(lowering.sources)
    reads = [(sources[fetch.source], len(fetch.offsets)) for fetch in body.fetches]
    return sorted((read for read in reads if read[0].storage), key=rank)


def run_bytes(source: Source, words: int, extents: tuple[int, ...]) -> int:
    """How much of a site lies in one place."""
    assert source.storage
    return source.storage.dtype.itemsize * (words if source.addressing.adjacent_sites(extents) == 1 else 1)


def read_order(lowering: Lowering, body: Body) -> list[Piece]:
    return memory_order(lowering.space, [source.addressing for source, _ in fields_read(lowering, body)])


def flat_traversal(lowering: Lowering, tuning: TileTuning) -> Traversal:
    """A block for each tile. A GPU's thread loads several points before it computes any."""
    steps = _FLAT_CPU_STEPS
    if tuning.cuda:
        point_bytes = sum(source.storage.dtype.itemsize for source in lowering.sources if source.storage)
        steps = tuning.flat_threads * min(max(tuning.flat_bytes // max(point_bytes, 1), 1), _MOST_POINTS)
    return Traversal((), 1, (Piece(0, lowering.space.extents[0]),), steps, steps)


def most_seats(body: Body, tuning: TileTuning, sink_bytes: int = 0) -> int:
    """A power of two. Large sites get a larger tile than is ideal, but still leave room for a second block."""
    seat_bytes = CELL_BYTES * (body.cell_count + 1 + len(body.fetches))
    seats = min(max(tuning.tile_bytes // seat_bytes, tuning.least_seats), tuning.most_seats)
    seats = min(seats, max(1, (tuning.shared_bytes // 2 - sink_bytes) // seat_bytes - 1))
    if seat_bytes + sink_bytes > tuning.shared_bytes:
        raise InvalidValueError(
            f"the expression needs {format_bytes(seat_bytes + sink_bytes)} a site, more than this GPU's shared memory: "
            "evaluate part of it first with .eval()"
        )
    return 1 << floor_log2(seats)
