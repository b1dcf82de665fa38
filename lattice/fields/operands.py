"""The numbers and constant arrays in an expression, and which of a constant's entries are compiled in."""

import functools
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError

_pack_integer, _pack_complex = struct.Struct("q8x").pack, struct.Struct("2d").pack
# As tuples, since building a union takes a call half a microsecond.
_OF_NUMPY, _REAL = (np.ndarray, np.generic), (int, float)
_FOLDED_SIZES = (0, 0.5, 1)
# Past this many patterns in one place, a constant is taken to change from call to call.
_MOST_PATTERNS = 8
WIDE_DTYPES: dict[str, np.dtype[Any]] = {
    "i": np.dtype(np.int64),
    "f": np.dtype(np.float64),
    "c": np.dtype(np.complex128),
}

# The complex128 bytes of a constant with NaN for each part that is an argument, or None if all are.
Pattern = bytes | None


class Scalar:
    """A number, which kernels get as an argument of 16 bytes."""

    __slots__ = ("content", "value")

    def __init__(self, value: complex) -> None:
        self.value = value
        try:
            self.content = _pack_integer(value) if type(value) is int else _pack_complex(value.real, value.imag)
        except struct.error:
            raise InvalidValueError(f"{value} does not fit int64: write it as a float") from None


def checked_scale(value: Any, name: str) -> complex:
    """A float, unless its type is complex."""
    if type(value) is float or type(value) is complex:
        return value
    if isinstance(value, _OF_NUMPY) and not value.ndim:
        value = value.item()
    try:
        if isinstance(value, _REAL):
            return float(value)
        if isinstance(value, complex):
            return complex(value)
    except OverflowError:
        pass
    raise InvalidTypeError(f"{name} must be a number on the host that a double can hold, got {value!r:.200}")


class Constant:
    """An array that is the same at every site. Like a field, it is read whenever the expression is used."""

    __slots__ = ("_array", "dtype")

    def __init__(self, array: NDArray[Any], kind: str) -> None:
        self._array = array.view(np.ndarray)
        self.dtype = WIDE_DTYPES[kind]

    @property
    def value(self) -> NDArray[Any]:
        return self._array.astype(self.dtype, copy=False)

    @property
    def content(self) -> bytes:
        return self._array.astype(self.dtype, copy=False).tobytes()

    @property
    def pattern(self) -> Pattern:
        return _pattern(self.content, self.dtype)


class PatternHistory:
    """Folds the constants of one expression, until one of them has changed too often to be worth a compile."""

    def __init__(self) -> None:
        self._seen: dict[int, set[bytes]] = {}

    def pattern(self, place: int, constant: Constant) -> Pattern:
        pattern, seen = constant.pattern, self._seen.setdefault(place, set())
        if pattern is not None and len(seen) < _MOST_PATTERNS:
            seen.add(pattern)
        return pattern if pattern in seen else None


@functools.lru_cache(maxsize=256)
def _pattern(content: bytes, dtype: np.dtype[Any]) -> Pattern:
    values = np.frombuffer(content, dtype).astype(np.complex128)
    if 2 * np.count_nonzero(values) > values.size:
        return None
    # Adding zero turns -0 into 0, which would otherwise be a pattern of its own.
    parts = values.view(np.float64) + 0.0
    return (parts if np.isin(abs(parts), _FOLDED_SIZES).all() else np.where(parts == 0, 0.0, np.nan)).tobytes()
