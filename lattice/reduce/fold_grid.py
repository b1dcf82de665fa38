"""Shares a fold's sites among tiles, a tile's terms among threads, and the tiles among blocks."""

import dataclasses
from collections.abc import Sequence

from lattice.codegen.body import Body
from lattice.codegen.index_map import ceil_div, floor_log2
from lattice.codegen.load import SUM_BYTES
from lattice.fields.lowering import Lowering
from lattice.fields.traversal import Traversal, count, fields_read, most_seats, read_order, run_bytes
from lattice.fields.tuning import TileTuning
from lattice.geometry.addressing import Piece
from lattice.reduce.terms import Column
from lattice.reduce.tree import Tree, in_clusters, sum_bytes
from lattice.reduce.tuning import FoldTuning
from lattice.runtime.workspace import COUNTERS, PARTIAL_BYTES

# The doubles of running sums that a block's lines hold between them.
_MOST_TILE_SUMS = 2048
# A CPU reads sites of this size from several places in turn.
_STREAMED_RUN_BYTES = 64
_NO_DIGITS = (Piece(0, 1),)


def tile_traversal(
    lowering: Lowering, body: Body, kept: Sequence[int], doubles: int, tuning: TileTuning, own: FoldTuning
) -> Traversal:
    """The dimensions in `kept` make the lines, and each line has `doubles` of running sums."""
    smaller = dataclasses.replace(tuning, tile_bytes=int(tuning.tile_bytes * own.tile_share))
    pieces, seats = read_order(lowering, body), most_seats(body, smaller, SUM_BYTES * max(doubles, _MOST_TILE_SUMS))
    lines = tuple(piece for piece in pieces if piece.dimension in kept) or _NO_DIGITS
    march = tuple(piece for piece in pieces if piece.dimension not in kept) or _NO_DIGITS
    reads = fields_read(lowering, body)
    run = run_bytes(*reads[0], lowering.space.extents) if reads else own.adjacent_bytes
    # As many lines as lie among the sites closest to each other in memory, or more if the march is short.
    width, covered = 1, 1
    for piece in pieces:
        taken = min(piece.extent, ceil_div(own.adjacent_bytes, run * covered))
        width, covered = width * (taken if piece.dimension in kept else 1), covered * taken
    width = max(width, min(seats // count(march), count(lines)))
    width = 1 << floor_log2(max(1, min(width, seats, _MOST_TILE_SUMS // doubles)))
    return Traversal(
        lines, width, _in_streams(march, tuning.streams if run >= _STREAMED_RUN_BYTES else 1), seats // width
    )


def rows_of(traversal: Traversal, columns: Sequence[Column], tuning: TileTuning) -> int:
    """Enough running sums for each column of a tile to keep a block's threads busy."""
    few, many = tuning.threads if tuning.cuda else (1, 1)
    items = (many if traversal.seats >= many else few) // (traversal.width * len(columns))
    return 1 << floor_log2(max(1, min(items, traversal.steps * max(len(column.nodes) for column in columns))))


def split(
    traversal: Traversal, unsplit: Tree, nbytes: int, wave: int, cluster: bool | None, own: FoldTuning
) -> tuple[Traversal, Tree]:
    """For a sum that reads `nbytes`, on a device that runs `wave` blocks at once."""
    tiles, split_bytes = unsplit.tiles_per_launch, unsplit.columns * sum_bytes(unsplit.exact)
    waves = own.waves if nbytes >= own.many_waves_bytes or 8 * tiles > wave else 1
    splits = min(
        waves * wave // tiles,
        nbytes // (unsplit.tiles * own.least_block_bytes),
        ceil_div(count(traversal.march), traversal.steps),
        PARTIAL_BYTES // (tiles * split_bytes) if tiles <= COUNTERS else 1,
    )
    size, splits = in_clusters(cluster, tiles, splits, split_bytes, nbytes)
    traversal = traversal._replace(cluster=size).split(splits)
    return traversal, unsplit._replace(splits=traversal.splits, cluster=size)


def _in_streams(march: tuple[Piece, ...], streams: int) -> tuple[Piece, ...]:
    dimension, extent, weight = march[-1]
    if streams == 1 or extent % streams:
        return march
    share = extent // streams
    return Piece(dimension, streams, weight * share), *march[:-1], Piece(dimension, share, weight)
