"""Chosen rows of a matrix that may be held as a diagonal and an off-diagonal block."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import SumOverflowError
from lattice.runtime.array import Array
from lattice.runtime.foreign import wrap
from lattice.sparse import tuning
from lattice.sparse.arrays import INT64, copied, index_dtype, on_host
from lattice.sparse.checks import Indices, check_on_host
from lattice.sparse.home import Home
from lattice.sparse.kernels import Kernels
from lattice.sparse.row_tiles import RowTiles
from lattice.sparse.scans import scan_into
from lattice.sparse.storage import Compressed, structure_has_changed


class Chosen(NamedTuple):
    """The rows are a range with a step of 1, or an array that is not yet checked."""

    home: Home
    diag: Compressed
    offd: Compressed | None
    rows: Array | range

    @property
    def length(self) -> int:
        return len(self.rows) if isinstance(self.rows, range) else self.rows.shape[0]

    @property
    def blocks(self) -> list[Compressed]:
        return [self.diag, self.offd] if self.offd else [self.diag]

    @property
    def count_dtype(self) -> np.dtype[Any]:
        return index_dtype(sum(block.nnz for block in self.blocks), *(block.indptr for block in self.blocks))

    def lengths(self) -> Array:
        if not self.home.device.cuda:
            rows = self._rows_on_host()
            lengths = (block.lengths_on_host for block in self.blocks)
            first, *others = (own[rows] if isinstance(rows, slice) else own.take(rows) for own in lengths)
            return wrap(np.add(first, others[0] if others else 0, dtype=self.count_dtype))
        return self._lengths_into(self.home.empty((self.length,), self.count_dtype))

    def copy(self, first_col: int = 0, col_map: Array | None = None) -> tuple[Array, Array, Array]:
        """Their pointers, columns and values, the first two in one dtype."""
        home, diag, offd = self.home, self.diag, self.offd
        reach = max(first_col + diag.shape[1], offd.shape[1] if offd else 0, self.length)
        dtype = np.promote_types(self.count_dtype, index_dtype(reach, col_map))
        data_dtype = np.result_type(*(block.data.dtype for block in self.blocks))
        if not home.device.cuda:
            return self._copy_on_host(first_col, col_map, dtype, data_dtype)
        try:
            indptr, entries = self._pointers(dtype)
        except SumOverflowError:
            indptr, entries = self._pointers(INT64)
        indices, data = home.empty((entries,), indptr.dtype), home.empty((entries,), data_dtype)
        members: dict[str, Any] = {"offd_indptr": None}
        for name, block in zip(("diag", "offd"), self.blocks, strict=False):
            values = block.data if block.data.dtype == data_dtype else copied(block.data, data_dtype)
            parts = {"indptr": block.indptr, "indices": block.indices, "data": values, "ncols": block.shape[1]}
            members |= {f"{name}_{part}": value for part, value in parts.items()}
        kernels = Kernels(home.device)
        RowTiles(kernels, indptr, entries).spread(
            kernels,
            "copy_rows",
            **members,
            **self._rows_on_gpu(),
            first_col=first_col,
            col_map=col_map,
            indices=indices,
            data=data,
        )
        if kernels.run().fault:
            structure_has_changed()
        return indptr, indices, data

    def _pointers(self, dtype: np.dtype[Any]) -> tuple[Array, int]:
        lengths, indptr = self.home.device.empty((self.length + 1,), dtype), self.home.empty((self.length + 1,), dtype)
        return indptr, scan_into(indptr, self._lengths_into(lengths), exclusive=True)

    def _lengths_into(self, out: Array) -> Array:
        kernels, diag, offd = Kernels(out.device), self.diag, self.offd
        kernels.each(
            "row_lengths",
            tuning.EACH,
            out.shape[0],
            **self._rows_on_gpu(),
            chosen=self.length,
            nrows=diag.shape[0],
            diag_indptr=diag.indptr,
            diag_entries=diag.nnz,
            offd_indptr=offd.indptr if offd else None,
            offd_entries=offd.nnz if offd else 0,
            out=out,
        )
        if kernels.run().fault:
            self._rows_on_host()
            structure_has_changed()
        return out

    def _rows_on_gpu(self) -> dict[str, Any]:
        return {"rows": None, "first_row": self.rows.start} if isinstance(self.rows, range) else {"rows": self.rows}

    def _rows_on_host(self) -> NDArray[Any] | slice:
        if isinstance(self.rows, range):
            return slice(self.rows.start, self.rows.stop)
        check_on_host(Indices(self.rows, "rows", self.diag.shape[0], "rows"))
        return on_host(self.rows)

    def _copy_on_host(
        self, first_col: int, col_map: Array | None, dtype: np.dtype[Any], data_dtype: np.dtype[Any]
    ) -> tuple[Array, Array, Array]:
        rows = self._rows_on_host()
        diag, *others = (block.in_scipy[rows] for block in self.blocks)
        dtype = np.promote_types(dtype, index_dtype(diag.nnz + sum(offd.nnz for offd in others)))
        indptr, indices, data = diag.indptr.astype(dtype, copy=False), diag.indices.astype(dtype, copy=False), diag.data
        if first_col:
            indices += first_col
        for offd in others:
            columns = col_map.view()[offd.indices] if col_map else -1 - offd.indices
            # Each row's entries from the second block go in at its end.
            places = np.repeat(indptr[1:], np.diff(offd.indptr))
            indices, data = np.insert(indices, places, columns), np.insert(data.astype(data_dtype), places, offd.data)
            indptr = np.add(indptr, offd.indptr, dtype=dtype)
        return wrap(indptr), wrap(indices), wrap(data)
