"""Takes SciPy's and CuPy's sparse matrices, whose own conversions check no index and may wrap a sum round."""

import sys
from typing import Any

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.sparse.assembly import assembled
from lattice.sparse.pointers import ptrs_to_indices
from lattice.sparse.storage import Compressed


def converted(matrix: Any, module: str, library: str) -> Compressed:
    if module not in sys.modules or not sys.modules[module].issparse(matrix):
        raise InvalidTypeError(f"expected a sparse matrix of {library}, got {type(matrix).__name__}")
    if len(matrix.shape) != 2:
        raise InvalidValueError(f"a matrix has two axes, got shape {matrix.shape}")
    if matrix.format == "csr":
        return _compressed(matrix, matrix.data, matrix.shape)
    if matrix.format == "csc":
        columns = _compressed(matrix, matrix.data, matrix.shape[::-1])
        indptr, rows, data = map(columns.home.give, (columns.indptr, columns.indices, columns.data))
        return assembled(rows, ptrs_to_indices(indptr), data, matrix.shape, False)
    if matrix.format == "bsr":
        blocks = tuple(extent // size for extent, size in zip(matrix.shape, matrix.blocksize, strict=True))
        _compressed(matrix, matrix.data[:, 0, 0], blocks)
    if matrix.format == "lil":
        for row, (indices, values) in enumerate(zip(matrix.rows, matrix.data, strict=True)):
            if len(indices) != len(values):
                raise InvalidValueError(f"row {row} has {len(indices)} columns and {len(values)} values")
    entries = matrix.tocoo()
    return assembled(entries.row, entries.col, entries.data, matrix.shape, False)


def _compressed(matrix: Any, data: Any, shape: Any) -> Compressed:
    """Both libraries allow spare room after the last entry."""
    entries = max(int(matrix.indptr[-1]), 0) if len(matrix.indptr) else 0
    return Compressed.checked(matrix.indptr, matrix.indices[:entries], data[:entries], shape)
