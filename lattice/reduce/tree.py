"""The shape of a reduction tree (see templates/reduce/tree.j2), and the memory that it needs."""

import math
from typing import NamedTuple

from lattice.codegen.arguments import Member
from lattice.codegen.index_map import Digit, ceil_div, even_chunk, floor_log2
from lattice.codegen.load import SUM_BYTES
from lattice.errors import InvalidValueError
from lattice.reduce.tuning import CLUSTER_RULES, MOST_BYTES_IN_ONE_STAGE
from lattice.runtime.hardware import WARP
from lattice.runtime.workspace import COUNTERS

# Of an exact sum: the doubles of a running one, and the ledger that takes what they cannot hold.
LIMBS, LEDGER_BYTES = 4, 704
_MOST_LEDGER_BYTES = 64 << 20
# A ledger's digits take this many terms before they could overflow.
_MOST_EXACT_TERMS = 2**36
# The most that every GPU with clusters allows.
_LARGEST_CLUSTER = 8
_CROWDED_BLOCKS, _LEAST_IN_TWO_STAGES = 256, 25


class Tree(NamedTuple):
    """`tiles` separate sets of `columns` results. Each set is shared among `splits` blocks, `cluster` at a time."""

    tiles: int
    columns: int
    splits: int
    cluster: int = 1
    exact: bool = False

    @property
    def tiles_per_launch(self) -> int:
        """All of them, unless their ledgers would take too much memory."""
        most = _MOST_LEDGER_BYTES // (self.columns * LEDGER_BYTES) if self.exact else self.tiles
        return even_chunk(self.tiles, max(most, 1))

    @property
    def first_tiles(self) -> list[int]:
        """Of each launch. The last may repeat some tiles."""
        size = self.tiles_per_launch
        return [min(first, self.tiles - size) for first in range(0, self.tiles, size)]

    @property
    def blocks(self) -> int:
        return self.tiles_per_launch * self.splits

    @property
    def ledger_bytes(self) -> int:
        return self.tiles_per_launch * self.columns * LEDGER_BYTES * self.exact

    @property
    def scratch_bytes(self) -> int:
        partials = self.blocks // self.cluster * self.columns * (self.splits > self.cluster)
        return partials * sum_bytes(self.exact) + self.ledger_bytes

    def members(self, threads: int, rows: int) -> dict[str, Member]:
        """The grid layer's first stage, and for it and the block layer log2 of the lanes that share a column."""
        count = band = self.splits // self.cluster
        if count * self.columns * sum_bytes(self.exact) > MOST_BYTES_IN_ONE_STAGE:
            band = math.isqrt(count - 1) + 1
        if self.tiles_per_launch * (ceil_div(count, band) + 1) > COUNTERS or count < _LEAST_IN_TWO_STAGES:
            band = count
        layers = {"block_group_bits": rows, "grid_group_bits": band}
        bits = {name: floor_log2(max(1, min(WARP, threads // self.columns, n))) for name, n in layers.items()}
        return {**bits, "cluster_bits": floor_log2(self.cluster), "band": Digit(band, ceil_div(count, band))}


def sum_bytes(exact: bool) -> int:
    return SUM_BYTES * (LIMBS if exact else 1)


def check_exact_terms(terms: int) -> None:
    if terms > _MOST_EXACT_TERMS:
        raise InvalidValueError(f"a reproducible sum has at most 2**36 terms, got {terms:,}: take it in parts")


def in_clusters(forced: bool | None, tiles: int, splits: int, bytes_per_split: int, nbytes: int) -> tuple[int, int]:
    """For a sum that reads `nbytes`: the blocks of a cluster, and `splits` made a multiple of that."""
    splits = max(splits, 1)
    if forced is None:
        forced = any(rule.holds(nbytes, tiles * splits, splits, splits * bytes_per_split) for rule in CLUSTER_RULES)
    size = max(2, min(_LARGEST_CLUSTER, 1 << floor_log2(splits))) if forced else 1
    if size > 2 and tiles * splits >= _CROWDED_BLOCKS:
        # A cluster must fit one group of multiprocessors, so a full wave has fewer blocks.
        splits -= splits // 8
    return size, max(size, splits - splits % size)
