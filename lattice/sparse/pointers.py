"""Between row pointers and each entry's row number."""

from typing import Any

import numpy as np

from lattice.runtime.array import Array, check_size
from lattice.runtime.cpu import out_of_host_memory
from lattice.runtime.foreign import wrap
from lattice.sparse import tuning
from lattice.sparse.arrays import index_dtype
from lattice.sparse.checks import Indices, changed_meanwhile, checked_pointers, refuse
from lattice.sparse.home import Home, gathered
from lattice.sparse.kernels import Kernels
from lattice.sparse.lookups import search
from lattice.sparse.operands import MOST_ROWS, check_length, checked_integer, integers
from lattice.sparse.row_tiles import RowTiles

# On the CPU, with more entries than this to a row, a bisection for each row is quicker than counting them.
_MOST_COUNTED = 16


def ptrs_to_indices(indptr: Any, rows: Any = None) -> Any:
    """Each entry's row number r, or rows[r] if there is such a table."""
    home, (given, *tables) = gathered({"indptr": indptr} if rows is None else {"indptr": indptr, "rows": rows})
    pointers, table = integers(given, "indptr"), integers(tables[0], "rows") if tables else None
    entries = checked_pointers(pointers)
    if table:
        check_length(table, "rows", pointers.shape[0] - 1, "one number for each row of indptr")
    return home.give(row_numbers(home, pointers, entries, table))


def row_numbers(home: Home, indptr: Array, entries: int, table: Array | None = None) -> Array:
    nrows = indptr.shape[0] - 1
    dtype = table.dtype if table else index_dtype(nrows - 1, indptr)
    if not home.device.cuda:
        check_size((entries,))
        try:
            return wrap(np.repeat(table.view() if table else np.arange(nrows, dtype=dtype), np.diff(indptr.view())))
        except MemoryError:
            raise out_of_host_memory(entries * dtype.itemsize) from None
    kernels, out = Kernels(home.device), home.empty((entries,), dtype)
    RowTiles(kernels, indptr, entries).spread(kernels, "number_rows", table=table, out=out)
    if kernels.run().fault:
        raise changed_meanwhile()
    return out


def indices_to_ptrs(rows: Any, nrows: int) -> Any:
    """The `nrows + 1` row pointers of sorted row numbers."""
    home, (given,) = gathered({"rows": rows})
    numbers, nrows = integers(given, "rows"), checked_integer(nrows, "nrows", most=MOST_ROWS)
    out = home.empty((nrows + 1,), index_dtype(numbers.shape[0], numbers))
    return home.give(pointers_into(out, numbers))


def pointers_into(out: Array, rows: Array) -> Array:
    """It checks the rows."""
    nrows, count = out.shape[0] - 1, rows.shape[0]
    indices = Indices(rows, "rows", nrows, "rows", rising=True)
    if out.device.cuda:
        kernels = Kernels(out.device)
        kernels.each("mark_rows", tuning.EACH, count, rows=rows, nrows=nrows, out=out)
        fault, (has_long_gaps,) = kernels.run(1)
        if fault:
            refuse(indices)
        return search(out, rows) if has_long_gaps or not count else out
    indices.check()
    if count > _MOST_COUNTED * nrows:
        return search(out, rows)
    pointers = out.view()
    pointers[0] = 0
    np.cumsum(np.bincount(rows.view(), minlength=nrows), out=pointers[1:])
    return out
