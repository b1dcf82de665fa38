"""Stable orders on the CPU. NumPy sorts plain integers many times faster than it sorts stably."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.sparse.checks import first_true
from lattice.sparse.radix import Order

Unsigned = NDArray[np.uint64]
_SIGN = np.uint64(1 << 63)


def order_of_integers(values: NDArray[Any]) -> NDArray[np.int64]:
    return _stable_order([_from_zero(values)])


def order_of_pairs(a: NDArray[Any], b: NDArray[Any], order: Order) -> NDArray[np.int64]:
    keys = [_minor_key(b, order), _from_zero(a)]
    if order == "diagonal_first":
        is_off_diagonal = b != a
        keys[:1] = keys[0] * is_off_diagonal, is_off_diagonal.astype(np.uint64)
    return _stable_order(keys)


def check_no_nan(b: NDArray[Any]) -> None:
    if (place := first_true(np.isnan(b))) is not None:
        raise InvalidValueError(f"b[{place}] is NaN, which has no place in an order")


def _stable_order(keys: list[Unsigned]) -> NDArray[np.int64]:
    """The last key counts most. Each round sorts as many bits as fit beside an entry's place, which breaks ties."""
    count = keys[0].size
    place_bits, places = (count - 1).bit_length(), np.arange(count, dtype=np.uint64)
    order = None
    for key, bits in _joined(keys):
        for lowest in range(0, bits, 64 - place_bits):
            words = (key if order is None else key.take(order)) >> lowest
            words <<= place_bits
            words |= places
            words.sort()
            words &= (1 << place_bits) - 1
            order = words.view(np.int64) if order is None else order.take(words.view(np.int64))
    return places.view(np.int64) if order is None else order


def _joined(keys: list[Unsigned]) -> list[tuple[Unsigned, int]]:
    """Neighbours that fit one word together, and the bits of each word."""
    words: list[tuple[Unsigned, int]] = []
    for key in keys:
        bits = int(key.max()).bit_length()
        if words and words[-1][1] + bits <= 64:
            lower, lower_bits = words.pop()
            key, bits = key << np.uint64(lower_bits) | lower, lower_bits + bits
        words.append((key, bits))
    return words


def _from_zero(integers: NDArray[Any]) -> Unsigned:
    return np.subtract(integers, integers.min(), dtype=np.int64).view(np.uint64)  # type: ignore[no-any-return]


def _minor_key(b: NDArray[Any], order: Order) -> Unsigned:
    if b.dtype.kind != "i":
        check_no_nan(b)
    if order == "magnitude":
        # As unsigned numbers, the bits of a size rise with it, and the absolute value of the least integer is right.
        sizes = _magnitudes(b) if b.dtype.kind == "c" else abs(b)
        bits = sizes.view(f"u{sizes.itemsize}")
        falling: Unsigned = np.subtract(bits.max(), bits, dtype=np.uint64)
        return falling
    if b.dtype.kind == "i":
        return _from_zero(b)
    # Adding zero turns -0 into 0.
    words: Unsigned = np.add(b, 0, dtype=float).view(np.uint64)
    return np.where(words & _SIGN, ~words, words | _SIGN)


def _magnitudes(values: NDArray[Any]) -> NDArray[np.float64]:
    """Step by step as on a GPU, whose hypot rounds differently."""
    real, imag = np.abs(values.real, dtype=float), np.abs(values.imag, dtype=float)
    exponent = np.frexp(np.maximum(real, imag))[1]
    with np.errstate(all="ignore"):
        x, y = np.ldexp(real, -exponent), np.ldexp(imag, -exponent)
        sizes: NDArray[np.float64] = np.ldexp(np.sqrt(x * x + y * y), exponent)
    return sizes
