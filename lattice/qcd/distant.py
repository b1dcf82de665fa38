"""Finds the time slices on which a solution is still inaccurate, although its whole residual is small.

A heavy quark's propagator falls by more than any tolerance across the lattice, and CG leaves its far end as noise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.fields.field import Field
from lattice.fields.functions import where
from lattice.reduce.phases import along
from lattice.reduce.slice_sum import slice_sum

# Below this, rounding is no longer relative.
_UNDERFLOW = 1e-290


class LooseSlices(NamedTuple):
    which: NDArray[np.bool_]
    # The factor by which their residual must fall.
    reduction: float

    @classmethod
    def of(cls, x: Field, residual: Field, tolerance: float) -> "LooseSlices":
        # Not squared, or they would vanish far sooner.
        sizes, errors = (slice_sum(abs(own.real) + abs(own.imag)).sum(axis=(1, 2)) for own in (x, residual))
        # With its neighbours, since a symmetry may cancel a slice altogether.
        allowed = tolerance * np.max([sizes, np.roll(sizes, 1), np.roll(sizes, -1)], axis=0)
        which = errors > np.maximum(allowed, _UNDERFLOW)
        return cls(which, float(allowed[which].min() / errors[which].sum()) if which.any() else 1.0)

    def keep_alone(self, residual: Field) -> None:
        """The other slices' residual is far larger, and does these no harm."""
        marks = residual._array.device.upload(self.which.astype(np.int64))
        residual.assign(where(along(residual.lattice, 3, marks), residual, 0))
