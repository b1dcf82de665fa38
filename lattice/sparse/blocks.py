"""A rank's rows as a diagonal block and an off-diagonal one with a map of its columns, as in hypre."""

from typing import Any, NamedTuple

from lattice.errors import InvalidValueError
from lattice.fields.form import common_device
from lattice.fields.functions import where
from lattice.fields.libraries import plain_field
from lattice.runtime.array import Array
from lattice.sparse.arrays import INT32, MOST_INT64, copy_into, on_host, reshaped
from lattice.sparse.checks import Indices
from lattice.sparse.csr import CSR, checked_matrix
from lattice.sparse.home import Home, gathered
from lattice.sparse.lookups import search, take
from lattice.sparse.operands import check_length, checked_integer, integers
from lattice.sparse.pointers import pointers_into, row_numbers
from lattice.sparse.rows import Chosen
from lattice.sparse.scans import find_runs, firsts
from lattice.sparse.sorting import sorted_indices
from lattice.sparse.storage import Compressed


class Split(NamedTuple):
    diag: CSR
    offd: CSR
    col_map: Any


class Rows(NamedTuple):
    indptr: Any
    indices: Any
    data: Any


def row_nnz(diag: CSR, offd: CSR | None = None, rows: Any = None) -> Any:
    """The number of entries that the two blocks have in each of these rows, by default all."""
    chosen = _chosen(diag, offd, rows)
    return chosen.home.give(chosen.lengths())


def copy_rows(diag: CSR, offd: CSR | None = None, rows: Any = None, *, first_col: int = 0, col_map: Any = None) -> Rows:
    """These rows, by default all, each with the entries of `diag` and then those of `offd`.

    Column j of `diag` becomes first_col + j. That of `offd` becomes col_map[j], or -1 - j if there is no map.
    """
    chosen, table = _chosen(diag, offd, rows), None
    first_col = checked_integer(first_col, "first_col", most=MOST_INT64 - diag.shape[1])
    if col_map is not None:
        table = integers(gathered({"col_map": col_map}, chosen.home)[1][0], "col_map")
        check_length(table, "col_map", offd.shape[1] if offd else 0, "one number for each column of offd")
    return Rows(*map(chosen.home.give, chosen.copy(first_col, table)))


def _chosen(diag: Any, offd: Any, rows: Any) -> Chosen:
    first, second = checked_matrix(diag, "diag"), None if offd is None else checked_matrix(offd, "offd")
    home, nrows = first.home, first.shape[0]
    if second:
        common_device([home.device, second.home.device])
        if second.shape[0] != nrows:
            raise InvalidValueError(
                f"diag has {nrows} rows and offd {second.shape[0]}: they are blocks of the same rows"
            )
    return Chosen(
        home, first, second, range(nrows) if rows is None else integers(gathered({"rows": rows}, home)[1][0], "rows")
    )


def split(A: CSR, first_col: int, end_col: int) -> Split:
    """The columns from `first_col` up to but without `end_col`, the others that are in use, and their numbers."""
    whole = checked_matrix(A, "A")
    home, (nrows, ncols), dtype = whole.home, whole.shape, whole.indices.dtype
    first_col = checked_integer(first_col, "first_col", most=ncols)
    end_col = checked_integer(end_col, "end_col", first_col, ncols)
    whole.check_structure()
    scratch = Home.default(home.device)
    rows = row_numbers(scratch, whole.indptr, whole.nnz)

    def block(entries: Array, indices: Array, width: int) -> CSR:
        (own_rows,), (data,) = take(scratch, entries, rows), take(home, entries, whole.data)
        indptr = pointers_into(home.empty((nrows + 1,), dtype), own_rows)
        return CSR._of(Compressed(home, indptr, indices, data, (nrows, width)))

    inside, outside = _partition(whole.indices, first_col, end_col)
    (local,), (foreign,) = take(home, inside, whole.indices), take(scratch, outside, whole.indices)
    if local.shape[0]:
        plain_field(local).assign(plain_field(local) - first_col)
    if foreign.shape[0]:
        rising = sorted_indices(Indices(foreign, "indices", ncols, "columns"))[0]
        (unique,) = take(scratch, firsts(find_runs(rising)), rising)
    else:
        unique = foreign
    col_map = copy_into(home.empty(unique.shape, dtype), unique)
    mapped = search(home.empty(foreign.shape, dtype), col_map, foreign)
    return Split(block(inside, local, end_col - first_col), block(outside, mapped, unique.shape[0]), home.give(col_map))


def _partition(columns: Array, first_col: int, end_col: int) -> tuple[Array, Array]:
    """The places of the columns within a range, and of the others."""
    device, (count,) = columns.device, columns.shape
    if not count:
        return columns, columns
    field, is_outside = plain_field(columns), device.empty((count,), INT32)
    plain_field(is_outside).assign(where((field < first_col) | (field >= end_col), 1, 0).astype(INT32))
    flags, origins = sorted_indices(Indices(is_outside, "is_outside", 2, "blocks"))
    inside = int(on_host(pointers_into(device.empty((3,), origins.dtype), flags))[1])
    return reshaped(origins, (inside,)), reshaped(origins, (count - inside,), inside)
