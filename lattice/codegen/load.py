"""How a kernel reads stored values, and what it adds them up in."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

_SCALARS = {("f", 4): "float", ("f", 8): "double", ("i", 4): "int", ("i", 8): "int64"}

SUM_BYTES = 8


@dataclass(frozen=True)
class Load:
    """Reads `elements` adjacent values as real scalars, in pieces of `unit` bytes."""

    scalar: str
    scalar_bytes: int
    scalars_per_element: int
    elements: int
    unit: int
    byte_swapped: bool

    @classmethod
    def of(cls, dtype: np.dtype[Any], elements: int = 1, aligned_to: Iterable[int] = ()) -> "Load":
        """`aligned_to` has the alignment of the first address and every step taken from it."""
        real = np.empty(0, dtype).real.dtype
        unit = math.gcd(elements * dtype.itemsize, *aligned_to)
        scalars = dtype.itemsize // real.itemsize
        return cls(_SCALARS[real.kind, real.itemsize], real.itemsize, scalars, elements, unit, not dtype.isnative)

    @property
    def nbytes(self) -> int:
        return self.elements * self.scalars_per_element * self.scalar_bytes

    @property
    def sum_type(self) -> str:
        return "double" if self.scalar in ("float", "double") else "int64"

    @property
    def in_halves(self) -> bool:
        """An int64 is summed as two 32-bit halves, which cannot overflow, so a total that does is noticed."""
        return self.scalar == "int64"

    @property
    def parts(self) -> int:
        """The number of sums that one element takes."""
        return 2 if self.in_halves else self.scalars_per_element
