"""Maps from a flat index to an offset, which kernels take as arguments so that new extents need no compile."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Below this, indices take 32 bits and are divided by multiplication, with room to step past the end.
NARROW_INDEX_LIMIT = 2**30


class Digit(NamedTuple):
    extent: int
    stride: int
    # Whether the digit counts towards the site's parity.
    parity: bool = False

    def pack(self) -> bytes:
        # Granlund and Montgomery's division: i / extent == (high word of i * multiplier, plus i) >> shift.
        divisor = min(self.extent, 2 * NARROW_INDEX_LIMIT)
        shift = (divisor - 1).bit_length()
        multiplier = (((1 << shift) - divisor) << 32) // divisor + 1
        return struct.pack("qQIHH", self.stride, self.extent, multiplier, shift, self.parity)


@dataclass(frozen=True)
class IndexMap:
    """Splits an index into digits, fastest first, and adds up digit times stride."""

    digits: tuple[Digit, ...]

    @classmethod
    def of(cls, digits: Iterable[Digit], least_rank: int = 1) -> "IndexMap":
        """Merges digits where it can. The rank is compiled in, so padding it lets more fields share a kernel."""
        merged: list[Digit] = []
        for digit in digits:
            if digit.extent == 1:
                continue
            if merged and follows(merged[-1], digit):
                merged[-1] = Digit(merged[-1].extent * digit.extent, merged[-1].stride)
            else:
                merged.append(digit)
        return cls((*[Digit(1, 0)] * (least_rank - len(merged)), *merged))

    def offsets(self) -> NDArray[np.int64]:
        return self._tabulate([digit.stride for digit in self.digits])

    def parities(self) -> NDArray[np.int64]:
        return self._tabulate([digit.parity for digit in self.digits]) % 2

    def _tabulate(self, weights: list[int]) -> NDArray[np.int64]:
        table = np.zeros(1, np.int64)
        for digit, weight in zip(self.digits, weights, strict=True):
            table = np.add.outer(np.arange(digit.extent) * weight, table).ravel()
        return table


def follows(inner: Digit, outer: Digit) -> bool:
    """Whether two digits act as one."""
    return not (inner.parity or outer.parity) and outer.stride == inner.stride * inner.extent


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def even_chunk(count: int, most: int) -> int:
    """The size that cuts `count` into the fewest chunks of at most `most`, with the last as full as can be."""
    return ceil_div(count, ceil_div(count, most))


def floor_log2(number: int) -> int:
    return number.bit_length() - 1
