"""A CSR matrix's arrays, and what is computed from them alone."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.fields.libraries import plain_field
from lattice.reduce import whole
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU
from lattice.runtime.foreign import wrap
from lattice.runtime.recent import remember
from lattice.sparse import tuning
from lattice.sparse.arrays import FLOAT64, columns_of, copied, copy_into, index_dtype, reshaped
from lattice.sparse.checks import Indices, checked_pointers, rounded_sums
from lattice.sparse.home import Home, gathered
from lattice.sparse.kernels import Kernels, Replay
from lattice.sparse.operands import check_length, checked_shape, integers, vector
from lattice.sparse.row_tiles import RowTiles


@dataclass(eq=False)
class Compressed:
    """Its arrays are dense, checked, its own and made by `home`. The two of indices have one dtype."""

    home: Home
    indptr: Array
    indices: Array
    data: Array
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        self._products: dict[Hashable, Replay] = {}
        if not self.home.device.cuda:
            # SciPy checks no index, so users see these only as NumPy's arrays, which can be closed to writing.
            self.home = Home.default(CPU)
            self.indptr.readonly = self.indices.readonly = True
        self.indptr, self.indices, self.data = map(self._watched, (self.indptr, self.indices, self.data))

    @classmethod
    def checked(cls, indptr: Any, indices: Any, data: Any, shape: Any) -> "Compressed":
        """A copy of a user's arrays."""
        nrows, ncols = shape = checked_shape(shape)
        home, given = gathered({"indptr": indptr, "indices": indices, "data": data})
        pointers, columns = integers(given[0], "indptr"), integers(given[1], "indices")
        values = vector(given[2], "data")
        check_length(pointers, "indptr", nrows + 1, "one more than there are rows")
        entries = checked_pointers(pointers)
        for array, name in ((columns, "indices"), (values, "data")):
            check_length(array, name, entries, f"the number of entries, which is indptr[{nrows}]")
        Indices(columns, "indices", ncols, "columns").check()
        return cls.copy_of(home, pointers, columns, values, shape)

    @classmethod
    def copy_of(cls, home: Home, indptr: Array, indices: Array, data: Array, shape: tuple[int, int]) -> "Compressed":
        dtype = index_dtype(max(shape), indptr, indices)
        indptr, indices = (copy_into(home.empty(array.shape, dtype), array) for array in (indptr, indices))
        return cls(home, indptr, indices, copy_into(home.empty(data.shape, data.dtype.newbyteorder("=")), data), shape)

    @property
    def nnz(self) -> int:
        return self.indices.shape[0]

    @functools.cached_property
    def tiles(self) -> RowTiles:
        self._check_pointers()
        return RowTiles.for_reuse(self.indptr, self.nnz)

    @functools.cached_property
    def in_scipy(self) -> Any:
        """On the CPU, in the same memory."""
        return scipy_matrix(self.indptr.view(), self.indices.view(), self.data.view(), self.shape)

    @functools.cached_property
    def lengths_on_host(self) -> NDArray[Any]:
        return np.diff(self.indptr.view())

    @functools.cached_property
    def longest_row(self) -> int:
        """Of a matrix that has rows."""
        self._check_pointers()
        starts, ends = (plain_field(reshaped(self.indptr, self.shape[:1], first)) for first in (0, 1))
        return int(whole.max(ends - starts))

    def suits_threads(self, columns: int) -> bool:
        """Whether a GPU's thread should take a whole row of one column."""
        is_short = self.nnz <= tuning.MOST_MEAN_LENGTH * self.shape[0] or columns >= tuning.MANY_COLUMNS
        return is_short and self.nnz > 0 and self.longest_row <= tuning.MOST_LENGTH

    def replace_data(self, data: Array) -> None:
        self.data = self._watched(data)
        self._products.clear()
        vars(self).pop("in_scipy", None)

    def _watched(self, array: Array) -> Array:
        """A tensor can be pointed at other memory, which frees ours. A wrapped one notices that."""
        return wrap(array.owner) if self.home.library == "torch" and array.nbytes else array

    def product_dtype(self, x: Array) -> np.dtype[Any]:
        dtype = np.promote_types(self.data.dtype, x.dtype)
        return FLOAT64 if dtype.kind == "i" else dtype

    def product_on_host(self, x: Array) -> Array:
        return wrap(self.in_scipy @ x.view().astype(self.product_dtype(x), copy=False))

    def product_on_gpu(self, out: Array, x: Array) -> Array:
        if self.product_replay(out, x)(out, x).fault:
            structure_has_changed()
        return out

    def product_replay(self, out: Array, x: Array) -> Replay:
        if (replay := self._products.get(kind := (out.dtype, x.dtype, x.shape))) is None:
            # A copy of the description, since `x` may be the very array of the matrix's values.
            kernels, like_x = Kernels(out.device), replace(x)
            if columns_of(x) == 1 and self.suits_threads(1):
                self._queue_short_rows(kernels, out, like_x)
            else:
                self.tiles.sum(kernels, out, like_x, self.indices, self.data)
            replay = remember(self._products, kind, kernels.replay(0, out, like_x))
        return replay

    def _queue_short_rows(self, kernels: Kernels, out: Array, x: Array) -> None:
        kernels.each(
            "short_rows",
            tuning.SHORT_ROWS,
            self.shape[0],
            out=out,
            x=x,
            indptr=self.indptr,
            indices=self.indices,
            data=self.data,
            entries=self.nnz,
            ncols=self.shape[1],
            longest=self.longest_row,
            sizes=(tuning.ENTRIES_AT_ONCE,),
        )

    def diagonal(self, home: Home) -> Array:
        length = min(self.shape)
        if not home.device.cuda:
            return wrap(self._diagonal_on_host(self.in_scipy))
        kernels, out = Kernels(home.device), home.empty((length,), self.data.dtype)
        self.tiles.sum(kernels, out, None, self.indices, self.data)
        if kernels.run().fault:
            self._diagonal_on_host(self.copy_in_scipy())
            structure_has_changed()
        return out

    def check_structure(self) -> None:
        """On a GPU, nothing keeps a user from writing to it."""
        if self.home.device.cuda:
            self._check_pointers()
            Indices(self.indices, "indices", self.shape[1], "columns").check()

    def _check_pointers(self) -> None:
        if checked_pointers(self.indptr) != self.nnz:
            structure_has_changed()

    def copy_in_scipy(self) -> Any:
        self.check_structure()
        indptr, indices, data = (copied(array, device=CPU).view() for array in (self.indptr, self.indices, self.data))
        return scipy_matrix(indptr, indices, data, self.shape)

    def _diagonal_on_host(self, matrix: Any) -> Any:
        def diagonal_in(dtype: np.dtype[Any]) -> Any:
            return scipy_matrix(matrix.indptr, matrix.indices, matrix.data.astype(dtype), self.shape).diagonal()

        if matrix.dtype.char in "dD":
            return matrix.diagonal()
        return rounded_sums(diagonal_in, matrix.dtype, lambda row: f"the sum on the diagonal of row {row}")


def scipy_matrix(indptr: Any, indices: Any, data: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    return csr_array((data, indices, indptr), shape)


def structure_has_changed() -> NoReturn:
    raise InvalidValueError("the matrix's indptr or indices were written to: make a new CSR of them")
