"""The momenta of a meson field. Those that differ only along one *open* direction share a product.

That direction is left unsummed, and gets its phases afterwards. For the 123 momenta with n^2 <= 9, 29 products do.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.geometry.addressing import Addressing, Step
from lattice.geometry.storage import Storage
from lattice.reduce.momenta import Momenta, moving_dimensions
from lattice.reduce.phases import roots_of_unity

_MOST_PHASES = 1 << 26
# In terms of a product: what it costs to write a partial matrix, and to read it for one momentum.
_WRITING, _READING = 64, 16
_PHASE_BYTES = 16


class Waves:
    """A *wave* is a momentum without its open component."""

    def __init__(self, momenta: Momenta, axis: int, storage: Storage, origin: Sequence[int]) -> None:
        extents = storage.extents
        self._extents, self._origin = extents, origin
        self.moving = moving_dimensions(momenta, axis, extents)
        numbers = np.array([[n % L for n, L in zip((*p[:axis], 0, *p[axis:]), extents, strict=True)] for p in momenta])
        self.open = self._open_dimension(numbers, axis, storage)
        self._closed = sorted(self.moving - {self.open})
        self._waves, wave_of = np.unique(numbers[:, self._closed], axis=0, return_inverse=True)
        self.count = len(self._waves)
        self.open_extent = 1 if self.open is None else extents[self.open]
        self.wave_bytes = _PHASE_BYTES * math.prod(extents[d] for d in self._closed)
        if (phases := self.count * self.wave_bytes // _PHASE_BYTES + len(momenta) * self.open_extent) > _MOST_PHASES:
            raise InvalidValueError(
                f"these momenta need {phases:,} phases, and the limit is {_MOST_PHASES:,}: take them in parts"
            )
        # The momenta in the order of their waves.
        self.places = wave_of.argsort(kind="stable")
        self.wave_of = wave_of[self.places]
        self._numbers = numbers[self.places]

    def addressing(self, site: tuple[int, ...]) -> Addressing | None:
        """Of one wave's weights, if there are any."""
        strides = {d: _PHASE_BYTES * math.prod(self._extents[e] for e in self._closed if e < d) for d in self._closed}
        steps = tuple(Step(strides.get(d, 0)) for d in range(len(self._extents)))
        return Addressing(steps, tuple((extent, 0) for extent in site)) if self._closed else None

    def weights(self) -> NDArray[np.complex128] | None:
        table = np.ones((self.count, 1), np.complex128)
        for d, numbers in zip(self._closed, self._waves.T, strict=True):
            table = (self._phases(d, numbers)[:, :, None] * table[:, None, :]).reshape(self.count, -1)
        return table if self._closed else None

    def open_phases(self) -> NDArray[np.complex128] | None:
        return None if self.open is None else self._phases(self.open, self._numbers[:, self.open])

    def _phases(self, dimension: int, numbers: NDArray[np.int64]) -> NDArray[np.complex128]:
        extent = self._extents[dimension]
        turns = np.multiply.outer(numbers, np.arange(extent) - self._origin[dimension]) % extent
        phases: NDArray[np.complex128] = roots_of_unity(extent)[turns]
        return phases

    def _open_dimension(self, numbers: NDArray[np.int64], axis: int, storage: Storage) -> int | None:
        """The slowest in memory, which leaves the runs long, if opening it saves work."""
        order = [piece.dimension for _, piece in Addressing.of(storage).digits(storage.extents)]
        slowest = next((d for d in reversed(order) if d in self.moving), None)
        if slowest is None:
            return None
        terms, extent = math.prod(storage.shape) // storage.extents[axis], storage.extents[slowest]
        whole, rest = (len(np.unique(own, axis=0)) for own in (numbers, np.delete(numbers, slowest, axis=1)))
        return (
            slowest if rest * (terms + extent * _WRITING) + len(numbers) * extent * _READING < whole * terms else None
        )
