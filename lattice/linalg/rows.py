"""Numbers the entries of vectors that may differ in layout, so that each one's address is a sum of strides.

A halved x makes an address depend on the site's parity. The sites are then cut into *pieces*, within each of which
the parity does not change.
"""

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.index_map import IndexMap
from lattice.errors import InvalidValueError
from lattice.geometry.addressing import Addressing, Piece
from lattice.geometry.storage import Storage
from lattice.linalg.problem import strided


class Rows:
    """The entries that are left once the coordinates along `fixed` are given, and any spin index.

    `located` has the dimensions whose coordinate matters to a phase.
    """

    def __init__(
        self,
        storages: Sequence[Storage],
        fixed: Collection[int] = (),
        located: Collection[int] = (),
        spin_axis: int | None = None,
    ) -> None:
        extents, self._spin_axis = storages[0].extents, spin_axis
        halved = [storage.layout.halves_x for storage in storages]
        if all(halved) and 0 not in (*fixed, *located):
            # The operands agree on which of two neighbours in x is meant, so nothing need know.
            self._cut = [0]
        else:
            self._cut = [d for d in range(len(extents)) if d not in fixed and any(halved)]
        addressings = list(map(Addressing.of, storages))
        self._pieces = [
            piece
            for d, extent in enumerate(extents)
            if d not in fixed
            for piece in _digits(d, extent, {a.steps[d].period for a in addressings}, d in self._cut, storages)
        ]
        digits = self._digits(addressings[0])
        self._order = sorted(range(len(digits)), key=lambda n: abs(digits[n][1]) or math.inf)
        self.count = math.prod(extent for extent, _ in digits)
        self._dimensions, self.most_pieces = len(extents), 1 << len(self._cut)

    def axis(self, addressing: Addressing) -> IndexMap:
        digits = self._digits(addressing)
        return strided(*(digits[n] for n in self._order))

    def corners(self, sites: NDArray[np.int64], parities: Collection[int]) -> NDArray[np.int64]:
        """Adds an axis of pieces before the coordinates. Those whose parity is wanted come first, and few others."""
        steps = np.zeros((self.most_pieces, self._dimensions), np.int64)
        steps[:, self._cut] = list(itertools.product((0, 1), repeat=len(self._cut)))
        corners: NDArray[np.int64] = sites[..., None, :] + steps
        unwanted = ~has_parity(corners, parities)
        order = unwanted.argsort(axis=-1, kind="stable")[..., : max(1, (~unwanted).sum(axis=-1).max())]
        return np.take_along_axis(corners, order[..., None], axis=-2)

    def _digits(self, addressing: Addressing) -> list[tuple[int, int]]:
        words = [word for axis, word in enumerate(addressing.words) if axis != self._spin_axis]
        return words + [
            (piece.extent, addressing.steps[piece.dimension].offset(piece.weight)) for piece in self._pieces
        ]


def slice_sites(extents: Sequence[int], fixed: Sequence[int], origin: Sequence[int] | None = None) -> NDArray[np.int64]:
    """Of shape (slices, open coordinates, dimensions), for up to two `fixed` ones. Slice 0 is that of `origin`."""
    counts = [*(extents[d] for d in fixed), 1, 1][:2]
    sites = np.zeros((*counts, len(extents)), np.int64)
    for dimension, coordinates in zip(fixed, np.indices(counts), strict=False):
        sites[..., dimension] = coordinates
    return np.roll(sites, -origin[fixed[0]], axis=0) if origin and fixed else sites


def parities_of(*storages: Storage) -> set[int]:
    """Of the sites that they all hold."""
    return {parity for parity in (0, 1) if all(storage.only_parity in (None, parity) for storage in storages)}


def has_parity(sites: NDArray[np.int64], parities: Collection[int]) -> NDArray[np.bool_]:
    return np.isin(sites.sum(axis=-1) % 2, list(parities))


def _digits(dimension: int, extent: int, periods: set[int], is_cut: bool, storages: Sequence[Storage]) -> list[Piece]:
    weights = sorted({1, 1 + is_cut, *periods, extent})
    if any(higher % lower for lower, higher in itertools.pairwise(weights)):
        layouts = " and ".join(dict.fromkeys(str(storage.layout) for storage in storages))
        raise InvalidValueError(
            f"{layouts} cut an extent of {extent} in ways that do not nest: convert one with field.to(layout=...)"
        )
    return [Piece(dimension, higher // lower, lower) for lower, higher in itertools.pairwise(weights[is_cut:])]
