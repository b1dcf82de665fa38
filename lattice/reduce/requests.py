"""The reductions that can be asked for, what each gives, and why it cannot."""

import functools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.load import SUM_BYTES
from lattice.errors import InvalidTypeError, InvalidValueError, SumOverflowError
from lattice.fields import rules
from lattice.fields.form import SiteType
from lattice.fields.operands import WIDE_DTYPES
from lattice.reduce.launcher import Reader, copier

Item = TypeVar("Item")

# Each operation, and how many operands it has without a weight.
OPERANDS = {"sum": 1, "inner": 2, "norm2": 1, "max": 1, "min": 1}
WEIGHTED, EXTREMES = ("inner", "norm2"), ("max", "min")
_unpack_estimated = struct.Struct("qd").unpack


class Request(NamedTuple):
    """Only "sum" keeps a site's components apart. A plain array has no sites, and its sum is a "total"."""

    op: str
    # A weight comes last.
    operands: int = 1


class Result(NamedTuple):
    """What a request gives, for each slice if there are any."""

    shape: tuple[int, ...]
    kind: str
    # An integer sum wraps round. The same sum in doubles follows it, and tells whether it did.
    estimated: bool

    @classmethod
    def of(cls, op: str, sites: Sequence[SiteType]) -> "Result":
        kind: str = rules.promoted(sites).kind
        if op in EXTREMES and kind == "c":
            raise InvalidTypeError(f"complex numbers have no order for {op}: take .real or abs() first")
        if op in WEIGHTED:
            _check_product(op, sites[: OPERANDS[op]], sites[OPERANDS[op] :])
        kind = kind.replace("c", "f") if op == "norm2" else kind
        return cls(sites[0].shape if op == "sum" else (), kind, kind == "i" and op not in EXTREMES)

    @property
    def dtype(self) -> np.dtype[Any]:
        return WIDE_DTYPES[self.kind]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def words(self) -> int:
        return self.nbytes // SUM_BYTES * (1 + self.estimated)

    def reader(self, slices: tuple[int, ...], batches: int) -> Reader:
        shape = (*slices, *self.shape)

        def prepare(words: NDArray[np.int64]) -> Callable[[], Any]:
            if self.estimated and not shape:
                return functools.partial(_checked_integer, words)
            if self.estimated:
                return functools.partial(_checked_integers, words.reshape(math.prod(slices) * batches, 2, -1), shape)
            return copier(words.view(self.dtype).reshape(shape))

        return Reader(math.prod(slices) * self.words, prepare)


def with_operands(requests: Sequence[Request], operands: Sequence[Item]) -> Iterator[tuple[str, Sequence[Item]]]:
    """Each operation with its share of the operands."""
    first = 0
    for op, count in requests:
        yield op, operands[first : first + count]
        first += count


def _check_product(op: str, factors: Sequence[SiteType], weights: Sequence[SiteType]) -> None:
    a, b = factors[0], factors[-1]
    if a.shape != b.shape:
        raise InvalidValueError(f"an inner product needs one site shape, got {a.shape} and {b.shape}")
    site = rules.elementwise("multiply", a, b).site
    for weight in weights:
        # With fewer axes it would silently go with the last ones.
        is_aligned = len(weight.shape) in (0, len(site.shape))
        if not is_aligned or rules.elementwise("multiply", site, weight).site.shape != site.shape:
            raise InvalidValueError(
                f"a weight has one number for each site or component, got site shape {weight.shape} for {site.shape}: "
                "give it as many axes, as in w[:, None]"
            )
        if op == "norm2" and weight.kind == "c":
            raise InvalidTypeError("a norm's weight must be real: take its .real, or use lt.inner(a, a, weight=w)")


def _checked_integer(words: NDArray[np.int64]) -> np.int64:
    """NumPy's operations on one number would take a third of a small sum's time."""
    wrapped, estimate = _unpack_estimated(words.data)
    _check_no_overflow(abs(estimate - wrapped))
    return np.int64(wrapped)


def _checked_integers(pairs: NDArray[np.int64], shape: tuple[int, ...]) -> NDArray[np.int64]:
    _check_no_overflow(abs(pairs[:, 1].view(np.float64) - pairs[:, 0]).max())
    return pairs[:, 0].copy().reshape(shape)


def _check_no_overflow(distance: float) -> None:
    if not distance < 2.0**62:
        raise SumOverflowError("the sum, or a product in it, overflows int64: convert the values to float64")
