"""Every tall-skinny product as one matrix product of strided memory (see templates/linalg/product.j2)."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from lattice.codegen.index_map import Digit, IndexMap, ceil_div
from lattice.codegen.load import SUM_BYTES
from lattice.runtime.array import WIDEST_LOAD

# None is a table of addresses, for a list of vectors.
Axis = IndexMap | None
# The first i and the one past the last, and then the same for j.
Region = tuple[int, int, int, int]


class Matrix(NamedTuple):
    dtype: np.dtype[Any]
    # Of every address that the axes' strides are added to.
    alignment: int
    lines: Axis
    depth: Axis
    conjugated: bool = False

    @property
    def parts(self) -> int:
        return 2 if self.dtype.kind == "c" else 1

    @property
    def along_lines(self) -> bool:
        """Whether neighbouring lines lie closer in memory than neighbouring terms."""
        return self.depth is None or _distance(self.lines) < _distance(self.depth)

    @property
    def steps(self) -> list[int]:
        digits = (digit for axis in (self.lines, self.depth) if axis for digit in axis.digits)
        return [self.alignment, *(digit.stride for digit in digits)]

    def adjacent_elements(self) -> int:
        """How many one aligned load may take along the faster axis."""
        fast, slow = (self.lines, self.depth) if self.along_lines else (self.depth, self.lines)
        if fast is None or fast.digits[0].stride != self.dtype.itemsize:
            return 1
        first, *others = fast.digits
        steps = [digit.stride for digit in (*others, *(slow.digits if slow else ()))]
        nbytes = math.gcd(WIDEST_LOAD, self.alignment, *steps, first.extent * first.stride * bool(others))
        return max(1, nbytes // self.dtype.itemsize)

    def is_dense(self, lines: int) -> bool:
        """Whether it is an aligned array of shape (terms, lines) with no gaps."""
        size = self.dtype.itemsize
        if self.depth is None or len(self.depth.digits) > 1 or self.alignment % WIDEST_LOAD or not self.along_lines:
            return False
        return self.lines == strided((lines, size)) and self.depth.digits[0].stride == lines * size

    def transposed(self) -> Matrix:
        return self._replace(lines=self.depth, depth=self.lines)


class Problem(NamedTuple):
    """An inner product has few results and is deep. An update has a long i and few terms."""

    kind: Literal["inner", "update"]
    left: Matrix
    right: Matrix
    target: Matrix
    size_i: int
    size_j: int
    depth: int
    weights: Matrix | None = None
    # The results that are needed, if they are not all. Of a symmetric product, also only those with i <= j are.
    regions: tuple[Region, ...] | None = None
    symmetric: bool = False
    # Whether left and right are the same memory.
    same: bool = False
    # Whether the target is also the operand with the long axis, so that a task must read all of it that it writes.
    in_place: bool = False

    @property
    def parts(self) -> tuple[int, int]:
        return self.left.parts, 2 if self.weights else self.right.parts

    @property
    def sum_bytes(self) -> int:
        return SUM_BYTES * max(self.parts)

    @property
    def spans(self) -> tuple[int, int]:
        """The size of a region. They all have the same."""
        first_i, end_i, first_j, end_j = self.regions[0] if self.regions else (0, self.size_i, 0, self.size_j)
        return end_i - first_i, end_j - first_j

    def matrices(self) -> dict[str, Matrix]:
        named = {"left": self.left, "right": self.right, "weights": self.weights, "target": self.target}
        return {name: matrix for name, matrix in named.items() if matrix}

    def tile_count(self, tile: tuple[int, int]) -> int:
        """Before symmetry drops any."""
        return len(self.regions or [0]) * math.prod(map(ceil_div, self.spans, tile))

    def reads_once(self, tile: tuple[int, int]) -> bool:
        """Whether every tile's left and right lines are the same ones."""
        return self.same and self.regions is None and self.tile_count(tile) == 1

    def shares_panel(self, tile: tuple[int, int]) -> bool:
        """The same for the CPU, which multiplies the weights into the right matrix's panel."""
        return self.reads_once(tile) and not self.weights

    def swapped(self) -> Problem:
        """With the roles of i and j exchanged."""
        regions = self.regions and tuple((c, d, a, b) for a, b, c, d in self.regions)
        sizes: dict[str, Any] = {"size_i": self.size_j, "size_j": self.size_i, "regions": regions}
        return self._replace(left=self.right, right=self.left, target=self.target.transposed(), **sizes)


def strided(*digits: tuple[int, int]) -> IndexMap:
    """From the extent and stride of each digit, fastest first."""
    return IndexMap.of(Digit(max(extent, 1), stride) for extent, stride in digits)


def _distance(axis: Axis) -> float:
    return (abs(axis.digits[0].stride) or math.inf) if axis else math.inf
