"""The map from a site's coordinates and a word's indices to an offset, which is the same rule for every layout."""

import math
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lattice.geometry.storage import Storage

Coordinate = TypeVar("Coordinate", int, NDArray[np.int64])


class Piece(NamedTuple):
    """A digit of a coordinate."""

    dimension: int
    extent: int
    weight: int = 1


class Step(NamedTuple):
    """Coordinate c adds (c // period) * stride + (c % period) * fine_stride."""

    stride: int
    period: int = 1
    fine_stride: int = 0

    def offset(self, coordinate: Coordinate) -> Coordinate:
        return coordinate // self.period * self.stride + coordinate % self.period * self.fine_stride


class Addressing(NamedTuple):
    steps: tuple[Step, ...]
    # The extent and stride of each axis within a site.
    words: tuple[tuple[int, int], ...] = ()
    # What an odd site adds.
    parity_stride: int = 0
    only_parity: int | None = None

    @classmethod
    def of(cls, storage: Storage) -> "Addressing":
        axes = storage.lattice_axes()
        steps = []
        for dimension in range(len(storage.extents)):
            digits = sorted((a.weight, stride) for a, stride in axes if a.dimension == dimension and a.extent > 1)
            period, stride = digits[-1] if digits else (1, 0)
            steps.append(Step(stride, period, digits[0][1] if len(digits) > 1 else 0))
        parity_stride = sum(stride for axis, stride in axes if axis.dimension is None)
        return cls(tuple(steps), tuple(storage.site_axes()), parity_stride, storage.only_parity)

    @property
    def site_shape(self) -> tuple[int, ...]:
        return tuple(extent for extent, _ in self.words)

    def site_offsets(self, sites: NDArray[np.int64]) -> NDArray[np.int64]:
        """The last axis of `sites` has the coordinates."""
        offsets: NDArray[np.int64] = sites.sum(axis=-1) % 2 * self.parity_stride
        for dimension, step in enumerate(self.steps):
            offsets += step.offset(sites[..., dimension])
        return offsets

    def word_offsets(self) -> NDArray[np.int64]:
        offsets = np.zeros((), np.int64)
        for extent, stride in self.words:
            offsets = np.add.outer(offsets, np.arange(extent) * stride)
        return offsets

    def broadcast(self, shape: tuple[int, ...]) -> "Addressing":
        words = ((1, 0),) * (len(shape) - len(self.words)) + self.words
        return self._replace(
            words=tuple((n, stride * (own > 1)) for n, (own, stride) in zip(shape, words, strict=True))
        )

    def digits(self, extents: tuple[int, ...]) -> list[tuple[float, Piece]]:
        """The pieces of each coordinate, each with the distance in memory of a step along it, closest first."""
        digits: list[tuple[float, Piece]] = []
        for dimension, (extent, (stride, period, fine_stride)) in enumerate(zip(extents, self.steps, strict=True)):
            if fine_stride:
                digits += [
                    (fine_stride, Piece(dimension, period)),
                    (stride, Piece(dimension, extent // period, period)),
                ]
            elif extent > 1:
                digits.append((stride / period, Piece(dimension, extent)))
        return sorted((abs(distance) or math.inf, piece) for distance, piece in digits)

    def adjacent_sites(self, extents: tuple[int, ...]) -> int:
        """How many sites lie between one word and the next: 1 if a site's words are together."""
        word_step = min((abs(stride) for extent, stride in self.words if extent > 1 and stride), default=math.inf)
        return math.prod(piece.extent for distance, piece in self.digits(extents) if distance < word_step)
