"""Orthonormalises vectors by Cholesky QR, repeated with a shifted diagonal while they are ill-conditioned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.index_map import even_chunk
from lattice.errors import DependentVectorsError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.linalg.calls import prepared_inner, prepared_update, sizes
from lattice.linalg.coefficients import Coefficients
from lattice.linalg.results import new_vectors
from lattice.linalg.shapes import MOST_IN_PLACE
from lattice.linalg.vectors import Vectors
from lattice.reduce.choices import checked_flag

# By the bytes of a real number: the condition from which vectors count as dependent.
_DEPENDENT = {4: 1e6, 8: 1e13}
# A pass that starts from a Gram matrix with at most this condition leaves only rounding errors.
_LAST_CONDITION = 4
# The least eigenvalues that a pass may shift its Gram matrix to, and what rounding leaves of the largest.
_FLOORS, _NOISE = (1e-12, 1e-10, 1e-8, 1e-6, 1e-4), 1e-13
# By how much a pass may magnify rounding errors, which move the vectors out of their span.
_MOST_GROWTH = 100
_MOST_PASSES = 16


def orthonormalize(vectors: Any, *, return_r: bool = False) -> Any:
    """New orthonormal vectors Q, of which the first j span the same space as the first j given.

    `vectors` is a (K, M) array or a list, as for `block_inner`, and Q is of the same kind and precision. With
    `return_r` the result is (Q, R), where vectors = Q R and R is upper triangular with a positive diagonal.
    Raises DependentVectorsError if a vector is a combination of those before it, to within rounding.
    """
    return_r, given = checked_flag(return_r, "return_r"), Vectors.of(vectors, "vectors")
    (count,) = sizes(given, "vectors")
    gram = prepared_inner(given, given).to_host(given, given)
    if not given.arrays:
        return ([], gram) if return_r else []
    limit = min(_DEPENDENT[np.finfo(dtype).dtype.itemsize] for dtype in given.dtypes)
    is_single = isinstance(vectors, Expression) or (not given.is_listed and len(given.arrays[0].shape) == 1)
    new = new_vectors(vectors, given, None if is_single else count, False, False)
    r, from_units, source = np.eye(count, dtype=gram.dtype), np.diag(_norms(gram)), given

    for _ in range(_MOST_PASSES if count else 0):
        factor, inverse, is_last = _factors(gram)
        r, from_units = factor @ r, from_units @ inverse
        # The weights with which the given vectors, as unit vectors, make up each new one.
        weights = np.linalg.norm(from_units, axis=0)
        if weights.max() > limit:
            raise _dependent(int(np.argmax(weights > limit)))
        _multiply(source, inverse, new.vectors)
        if is_last:
            break
        source = new.vectors
        gram = prepared_inner(source, source).to_host(source, source)
    else:
        if count:
            raise _dependent(int(weights.argmax()))
    return (new.handed_over(), np.triu(r)) if return_r else new.handed_over()


def _norms(gram: NDArray[Any]) -> NDArray[np.float64]:
    squares = gram.diagonal().real
    if not np.isfinite(squares).all():
        raise InvalidValueError(
            f"vector {np.isfinite(squares).argmin()} has a NaN or an infinity in it, or is too large to square"
        )
    if (is_zero := squares < np.finfo(np.float64).tiny).any():
        raise _dependent(int(is_zero.argmax()), "is zero, too small to square or a combination of those before it")
    norms: NDArray[np.float64] = np.sqrt(squares)
    return norms


def _factors(gram: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], bool]:
    """An upper triangular R with R^H R close to `gram`, its inverse, and whether no other pass need follow."""
    norms = _norms(gram)
    scaled = gram / norms / norms[:, None]
    # Bounds will do for nearly orthogonal vectors, whose pass is quicker than finding the eigenvalues.
    distance = np.linalg.norm(scaled - np.eye(len(gram)))
    least, largest = (1 - distance, 1 + distance) if distance < 0.5 else np.linalg.eigvalsh(scaled)[[0, -1]]
    for floor in _FLOORS:
        shift = max(0, max(floor, _NOISE * largest) - least)
        factor = np.linalg.cholesky(scaled + shift * np.eye(len(gram)), upper=True)
        # Turned round, so that it is inverse @ factor that is closest to the unit matrix.
        inverse = np.linalg.inv(factor.T[::-1, ::-1])[::-1, ::-1].T
        if np.linalg.norm(np.linalg.norm(inverse, axis=0)[:, None] * factor, axis=0).max() <= _MOST_GROWTH:
            break
    return factor * norms, inverse / norms[:, None], bool(largest <= _LAST_CONDITION * least)


def _multiply(source: Vectors, triangle: NDArray[Any], target: Vectors) -> None:
    """From the last columns to the first, since none needs those after it. So `target` may be `source`."""
    size = even_chunk(len(triangle), MOST_IN_PLACE)
    for first in reversed(range(0, len(triangle), size)):
        end = min(first + size, len(triangle))
        x, c, y = source.columns(0, end), Coefficients.of(triangle[:end, first:end]), target.columns(first, end)
        prepared_update(x, c, y, in_place=True)(x, c, y)


def _dependent(index: int, fault: str = "is a combination of those before it") -> DependentVectorsError:
    error = DependentVectorsError(f"the vectors are linearly dependent: to within rounding, vector {index} {fault}")
    error.index = index
    return error
