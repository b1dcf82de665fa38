"""Gamma matrices in the DeGrand-Rossi basis, and the epsilon tensor."""

import functools
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.matrices import ColourMatrix, SpinMatrix

# A name, or a 4 x 4 matrix.
Gamma: TypeAlias = str | ArrayLike

# Entry n is Chroma's Gamma(n), sign included: the bits of n choose gx, gy, gz and gt.
GAMMA_NAMES = (
    *("1", "gx", "gy", "gxgy", "gz", "gxgz", "gygz", "gxgygz"),
    *("gt", "gxgt", "gygt", "gxgygt", "gzgt", "gxgzgt", "gygzgt", "g5"),
)

_FACTORS: dict[str, list[list[complex]]] = {
    "gx": [[0, 0, 0, 1j], [0, 0, 1j, 0], [0, -1j, 0, 0], [-1j, 0, 0, 0]],
    "gy": [[0, 0, 0, -1], [0, 0, 1, 0], [0, 1, 0, 0], [-1, 0, 0, 0]],
    "gz": [[0, 0, 1j, 0], [0, 0, 0, -1j], [-1j, 0, 0, 0], [0, 1j, 0, 0]],
    "gt": [[0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]],
    "g5": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -1, 0], [0, 0, 0, -1]],
}


def gamma(name: str) -> SpinMatrix:
    """The read-only gamma matrix "1", "gx", "gy", "gz", "gt" or "g5", or a product such as "gtg5"."""
    if not isinstance(name, str):
        raise InvalidTypeError(f"a gamma matrix has a name such as 'gtg5', got {name!r:.80}: see lt.qcd.GAMMA_NAMES")
    return SpinMatrix(_product(name))


def epsilon() -> NDArray[np.float64]:
    """The antisymmetric tensor of three colours, with epsilon()[0, 1, 2] = 1."""
    a, b, c = np.indices((3, 3, 3))
    tensor: NDArray[np.float64] = (a - b) * (b - c) * (c - a) / 2
    return tensor


def spin_matrix(given: Gamma) -> NDArray[np.complex128]:
    """A name or a user's matrix, as a plain array."""
    if isinstance(given, str):
        return _product(given)
    try:
        matrix = np.asarray(given)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (4, 4) or matrix.dtype.kind not in "iufc" or isinstance(given, ColourMatrix):
        raise InvalidValueError(f"expected a gamma matrix's name or a 4 x 4 spin matrix, got {given!r:.200}")
    return matrix.astype(np.complex128)


def listed(given: Any, what: str, example: str) -> tuple[Any, ...]:
    """The entries of a list of gamma matrices or of channels, whose order is that of the result."""
    if isinstance(given, str | set | frozenset | dict) or not isinstance(given, Iterable):
        raise InvalidTypeError(f"{what} must be a list such as {example}, got {given!r:.200}")
    if not (entries := tuple(given)):
        raise InvalidValueError(f"the list of {what} is empty: give one such as {example}")
    return entries


def spin_matrices(gammas: Iterable[Gamma]) -> NDArray[np.complex128]:
    """Of shape (gammas, 4, 4)."""
    return np.array([spin_matrix(entry) for entry in listed(gammas, "gammas", '["gt", "gzg5"]')])


@functools.lru_cache(maxsize=256)
def _product(name: str) -> NDArray[np.complex128]:
    if not re.fullmatch(f"1|({'|'.join(_FACTORS)})+", name):
        raise InvalidValueError(
            f"unknown gamma matrix {name!r}: use 1, {', '.join(_FACTORS)}, or a product of the last five such as gtg5"
        )
    matrix = np.eye(4, dtype=np.complex128)
    for factor in re.findall("g.", name):
        matrix = matrix @ _FACTORS[factor]
    # Adding zero turns -0 into 0. An array over bytes can never be made writable, so the cache is safe.
    return np.frombuffer((matrix + 0).tobytes(), np.complex128).reshape(4, 4)
