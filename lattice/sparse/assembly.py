"""From a list of entries to compressed rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.runtime.array import Array
from lattice.runtime.foreign import wrap
from lattice.sparse.arrays import copied, index_dtype, on_host
from lattice.sparse.checks import Indices, check_on_host, refuse, rounded_sums
from lattice.sparse.duplicates import run_sums
from lattice.sparse.home import Home, gathered
from lattice.sparse.lookups import take
from lattice.sparse.operands import check_length, checked_shape, integers, vector
from lattice.sparse.pointers import pointers_into
from lattice.sparse.radix import BadKeyError, Key, sort_pairs
from lattice.sparse.scans import find_runs, firsts
from lattice.sparse.storage import Compressed


def assembled(rows: Any, cols: Any, values: Any, shape: Any, diagonal_first: bool) -> Compressed:
    nrows, ncols = shape = checked_shape(shape)
    home, given = gathered({"rows": rows, "cols": cols, "values": values})
    a = Indices(integers(given[0], "rows"), "rows", nrows, "rows")
    b = Indices(integers(given[1], "cols"), "cols", ncols, "columns")
    terms, count = vector(given[2], "values"), a.array.shape[0]
    for array, name in ((b.array, "cols"), (terms, "values")):
        check_length(array, name, count, "that of rows")
    dtype = index_dtype(max(nrows, ncols, count), a.array, b.array)
    indptr = home.empty((nrows + 1,), dtype)
    if not count:
        pointers_into(indptr, a.array)
        return Compressed(home, indptr, home.empty((0,), dtype), home.empty((0,), terms.dtype), shape)
    indices, data = (_on_gpu if home.device.cuda else _on_host)(home, indptr, a, b, terms, diagonal_first)
    return Compressed(home, indptr, indices, data, shape)


def _subject(row: int, column: int) -> str:
    return f"the sum in row {row} and column {column}"


def _on_gpu(
    home: Home, indptr: Array, a: Indices, b: Indices, terms: Array, diagonal_first: bool
) -> tuple[Array, Array]:
    scratch = Home.default(home.device)
    columns = b.array if b.array.dtype == indptr.dtype else copied(b.array, indptr.dtype)
    keys = Key(a.array, 0, a.limit - 1), Key(columns, 0, b.limit - 1)
    try:
        rows, cols, origins = sort_pairs(scratch, *keys, "diagonal_first" if diagonal_first else "ascending")
    except BadKeyError:
        refuse(a, b)
    starts = find_runs(rows, cols)
    (rows,), (cols,) = take(scratch, firsts(starts), rows), take(home, firsts(starts), cols)
    pointers_into(indptr, rows)
    (data,) = run_sums(home, starts, [terms], origins, lambda run: _subject(on_host(rows)[run], on_host(cols)[run]))
    return cols, data


def _on_host(
    home: Home, indptr: Array, a: Indices, b: Indices, terms: Array, diagonal_first: bool
) -> tuple[Array, Array]:
    from scipy.sparse import coo_array

    check_on_host(a, b)
    pointers, columns = indptr.view(), np.empty(0, indptr.dtype)

    def sums_in(dtype: np.dtype[Any]) -> NDArray[Any]:
        nonlocal columns
        entries = terms.view().astype(dtype, copy=False), (a.array.view(), b.array.view())
        matrix = coo_array(entries, (a.limit, b.limit)).tocsr()
        pointers[...], columns = matrix.indptr, matrix.indices.astype(indptr.dtype, copy=False)
        sums: NDArray[Any] = matrix.data
        if diagonal_first:
            order = _diagonal_first(pointers, columns)
            columns, sums = columns[order], sums[order]
        return sums

    data = rounded_sums(
        sums_in, terms.dtype, lambda entry: _subject(int(pointers.searchsorted(entry, "right")) - 1, columns[entry])
    )
    return wrap(columns), wrap(data)


def _diagonal_first(indptr: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """Where each entry is to come from, given rising columns."""
    rows = np.repeat(np.arange(indptr.size - 1, dtype=indptr.dtype), np.diff(indptr))
    diagonal = np.flatnonzero(columns == rows)
    has_diagonal = np.zeros(indptr.size, bool)
    has_diagonal[rows[diagonal]] = True
    order: NDArray[Any] = np.arange(columns.size) - (has_diagonal[rows] & (columns <= rows))
    order[indptr[rows[diagonal]]] = diagonal
    return order
