"""Chooses which digits of the coordinates a fused sum keeps apart as lines, and which it adds up on the march."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lattice.codegen.body import Body
from lattice.codegen.index_map import ceil_div, even_chunk, floor_log2
from lattice.fields.lowering import Lowering, Source
from lattice.fields.traversal import Traversal, count, fields_read, most_seats, read_order, run_bytes
from lattice.fields.tuning import TileTuning
from lattice.geometry.addressing import Piece
from lattice.runtime.hardware import CACHE_LINE

# Where a site gives less than a long run of memory, a tile takes enough lines to read a whole cache line.
_LONG_RUN_BYTES = 512
_MOST_STREAMED_COLUMNS, _LONG_DIGIT = 64, 8


class Sweep(NamedTuple):
    """A traversal whose march is not yet shared among blocks."""

    traversal: Traversal
    # The sliced dimension and those of any batches.
    kept: frozenset[int]
    # The dimensions with momenta, in the order that they are summed. Only the first can be on the march.
    order: tuple[int, ...]

    @property
    def points(self) -> int:
        return count(piece for piece in self.traversal.lines if piece.dimension in self.kept)

    @property
    def spare_lines(self) -> int:
        """How many lines differ in nothing that is kept or still needs its phase."""
        named = self.kept.union(self.order[1:])
        return count(piece for piece in self.traversal.lines if piece.dimension not in named)

    def in_chunks(self, axis: int, chunks: int) -> tuple["Sweep", tuple[int, ...]]:
        """The sweep over one chunk of the slices, and each chunk's first. The last may repeat some slices."""
        lines = self.traversal.lines
        whole = next((piece for piece in lines if piece.dimension == axis and piece.weight == 1), None)
        if whole is None:
            return self, (0,)
        size = even_chunk(whole.extent, max(whole.extent // chunks, 1))
        starts = tuple(min(start, whole.extent - size) for start in range(0, whole.extent, size))
        lines = tuple(piece._replace(extent=size) if piece == whole else piece for piece in lines)
        return self._replace(traversal=self.traversal._replace(lines=lines)), starts

    def split(self, most_splits: int, blocks: int) -> Traversal:
        return self.traversal.split(min(ceil_div(blocks, self.traversal.line_tiles), most_splits))


def choose_sweep(lowering: Lowering, body: Body, axis: int, moving: set[int], tuning: TileTuning) -> Sweep:
    space, read, pieces = lowering.space, fields_read(lowering, body), read_order(lowering, body)
    kept = frozenset({axis, *range(space.lattice_rank, len(space.extents))})

    seats = most_seats(body, tuning)
    width = ceil_div(seats, tuning.most_steps)
    if read and pieces:
        width = min(max(width, _lines_to_coalesce(*read[0], space.extents, pieces[0].dimension in kept)), seats)
    one_line = width == 1
    lines, rest = _closest(pieces, width, kept, space.extents)
    sizes = {d: count(piece for piece in lines + rest if piece.dimension == d) for d in range(space.lattice_rank)}
    overshot = next((d for d, size in sizes.items() if size > space.extents[d]), None)

    def rank(dimension: int) -> tuple[bool, int, int]:
        # With one line to a tile, only the march can take in a site's neighbours in memory.
        is_next = one_line and rest[0].dimension == dimension
        return (
            not (is_next or dimension == overshot),
            -count(piece for piece in rest if piece.dimension == dimension),
            dimension,
        )

    order = tuple(sorted(moving, key=rank))
    march = tuple(piece for piece in rest if piece.dimension not in kept and piece.dimension not in order[1:])
    lines += [piece for piece in rest if piece not in march]
    is_site_major = bool(read) and read[0][0].addressing.adjacent_sites(space.extents) == 1
    # Many sums need a long tile, as each tile adds to them all.
    if tuning.streams > 1 and one_line and is_site_major and len(body.outputs) <= _MOST_STREAMED_COLUMNS:
        width, seats = tuning.streams, max(tuning.streams, min(seats, tuning.streams * len(body.outputs) // 16))
        lines.reverse()
    steps = even_chunk(count(march), seats // width)
    return Sweep(Traversal(tuple(lines), 1 << floor_log2(seats // steps), march, steps, overshot=overshot), kept, order)


def _lines_to_coalesce(source: Source, words: int, extents: tuple[int, ...], closest_is_kept: bool) -> int:
    steps = zip(extents, source.addressing.steps, strict=True)
    if (lanes := math.prod(extent // step.period for extent, step in steps if step.fine_stride)) > 1:
        return lanes
    run = run_bytes(source, words, extents)
    return max(2, ceil_div(CACHE_LINE, run)) if closest_is_kept and run < _LONG_RUN_BYTES else 1


def _closest(
    pieces: Sequence[Piece], sites: int, kept: frozenset[int], extents: tuple[int, ...]
) -> tuple[list[Piece], list[Piece]]:
    """The first digits that cover this many sites, and the others. A summed digit is cut if it divides or is long."""
    first: list[Piece] = []
    rest = list(pieces)
    while rest and count(first) < sites:
        piece, wanted = rest.pop(0), ceil_div(sites, count(first))
        may_overshoot = piece.extent > _LONG_DIGIT * wanted and piece.extent == extents[piece.dimension]
        divisors = (n for n in range(wanted, min(2 * wanted + 1, piece.extent)) if piece.extent % n == 0)
        part = next(divisors, wanted if may_overshoot else None)
        if part and piece.dimension not in kept:
            rest.insert(0, Piece(piece.dimension, ceil_div(piece.extent, part), piece.weight * part))
            piece = piece._replace(extent=part)
        first.append(piece)
    return first, rest
