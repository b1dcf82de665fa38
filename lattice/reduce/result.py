"""Turns the sums that a kernel wrote, in the order that suited it, into the array that the user gets."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.load import SUM_BYTES
from lattice.errors import SumOverflowError
from lattice.reduce.launcher import Reader, copier
from lattice.reduce.problem import Problem, Run
from lattice.runtime.array import is_contiguous

_HALVES = np.dtype([("low", np.uint64), ("high", np.int64)])


@dataclass(frozen=True)
class ResultOrder:
    """The kernel's output as a strided array."""

    nbytes: int
    dtype: np.dtype[Any]
    axes: tuple[int, ...]
    strides: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, problem: Problem, parity_step: int, *spaces: tuple[list[Run], int]) -> "ResultOrder":
        """Each space is a list of kept runs, numbered fastest first, and the sums between two of its indices."""
        strides = [0] * len(problem.result_axes)
        if problem.parity_axis is not None:
            strides[problem.parity_axis] = parity_step * SUM_BYTES
        for runs, step in spaces:
            for run in runs:
                stride = step * SUM_BYTES
                for axis in run.kept_as:
                    strides[axis] = stride
                    stride *= problem.result_axes[axis]
                step *= run.extent
        stored = problem.storage.dtype
        integers = _HALVES if stored.itemsize == 8 else np.dtype(np.int64)
        dtype = integers if stored.kind == "i" else np.result_type(stored, np.float64)
        nbytes = problem.parities * parity_step * SUM_BYTES
        return cls(nbytes, dtype, problem.result_axes, tuple(strides), problem.result_shape)

    @property
    def is_in_order(self) -> bool:
        """Whether the kernel writes the user's array as it is."""
        unpadded = self.nbytes == math.prod(self.axes) * self.dtype.itemsize
        return unpadded and is_contiguous(self.axes, self.strides, self.dtype.itemsize)

    def reader(self, conjugated: bool, negated: bool) -> Reader:
        """Lazy signs commute with the sum."""
        shape, in_halves = self.shape, self.dtype is _HALVES

        def finished(written: NDArray[Any]) -> NDArray[Any]:
            sums = written.copy().reshape(shape)
            if in_halves:
                return join_halves(sums["low"], sums["high"], negated)
            if conjugated:
                np.conjugate(sums, out=sums)
            if negated:
                np.negative(sums, out=sums)
            return sums

        def prepare(words: NDArray[np.int64]) -> Callable[[], Any]:
            written = np.ndarray(self.axes, self.dtype, words, 0, self.strides)
            if self.axes != shape or in_halves or conjugated or negated:
                return functools.partial(finished, written)
            return copier(written)

        return Reader(self.nbytes // SUM_BYTES, prepare)


def join_halves(low: NDArray[np.uint64], high: NDArray[np.int64], negated: bool = False) -> NDArray[np.int64]:
    """The sums of 64-bit integers from those of their 32-bit halves."""
    high, rest = high + (low >> 32).view(np.int64), (low & 0xFFFFFFFF).view(np.int64)
    # Before the check, since int64 holds -2**63 and not its negative.
    if negated:
        high, rest = -high - (rest != 0), -rest & 0xFFFFFFFF
    if (overflowed := high != high.astype(np.int32)).any():
        raise SumOverflowError(
            f"the sum over slice {np.argwhere(overflowed)[0][0]} overflows int64: convert the field to float64"
        )
    joined: NDArray[np.int64] = high << 32 | rest
    return joined
