"""The CSR matrix that users hold."""

from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.reduce.choices import checked_flag
from lattice.runtime.array import Array
from lattice.runtime.devices import find_device
from lattice.sparse.arrays import INT32, MOST_INT32, copy_into, index_dtype, on_host, placed
from lattice.sparse.assembly import assembled
from lattice.sparse.conversion import converted
from lattice.sparse.home import Home, gathered
from lattice.sparse.operands import check_length, check_target, integers, stand_in, vector
from lattice.sparse.rows import Chosen
from lattice.sparse.storage import Compressed


class CSR:
    """A matrix in compressed rows, with its own copy of the arrays. A row's columns may be unsorted, and repeat."""

    __slots__ = ("__weakref__", "_own")
    # Keeps NumPy from taking the matrix for a single object.
    __array_ufunc__ = None

    def __init__(self, indptr: Any, indices: Any, data: Any, shape: tuple[int, int]) -> None:
        self._own = Compressed.checked(indptr, indices, data, shape)

    @classmethod
    def _of(cls, own: Compressed) -> "CSR":
        matrix = cls.__new__(cls)
        matrix._own = own
        return matrix

    @classmethod
    def from_scipy(cls, matrix: Any, device: str = "cpu") -> "CSR":
        """A copy of a SciPy sparse array or matrix in any format."""
        return cls._of(converted(matrix, "scipy.sparse", "SciPy")).to(device)

    @classmethod
    def from_cupy(cls, matrix: Any) -> "CSR":
        """A copy of a CuPy sparse matrix in any format."""
        return cls._of(converted(matrix, "cupyx.scipy.sparse", "CuPy"))

    @property
    def indptr(self) -> Any:
        return self._own.home.give(self._own.indptr)

    @property
    def indices(self) -> Any:
        return self._own.home.give(self._own.indices)

    @property
    def data(self) -> Any:
        """The values, which may be changed in place. An array that is assigned is copied."""
        return self._own.home.give(self._own.data)

    @data.setter
    def data(self, data: Any) -> None:
        own = self._own
        values = vector(gathered({"data": data}, own.home)[1][0], "data")
        check_length(values, "data", own.nnz, "the number of entries")
        # `A.data *= 2` assigns the array that it has just changed.
        if (values.pointer, values.strides, values.dtype) != (own.data.pointer, own.data.strides, own.data.dtype):
            own.replace_data(copy_into(own.home.empty(values.shape, values.dtype), values))

    @property
    def shape(self) -> tuple[int, int]:
        return self._own.shape

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros included."""
        return self._own.nnz

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._own.data.dtype

    @property
    def device(self) -> str:
        return self._own.home.device.name

    def to(self, device: str) -> "CSR":
        """The matrix on "cpu", "gpu" or "gpu:N": itself, if it is there already."""
        if device == self.device or (device == "gpu" and self._own.home.device.cuda):
            return self
        own, home = self._own, Home.default(find_device(device))
        own.check_structure()
        return self._of(Compressed.copy_of(home, own.indptr, own.indices, own.data, own.shape))

    def to_scipy(self) -> Any:
        """A copy, as a `csr_array`."""
        return self._own.copy_in_scipy()

    def to_cupy(self) -> Any:
        """A copy, as a `csr_matrix` of cupyx.scipy.sparse. The matrix must lie on a GPU."""
        own = self._own
        if not own.home.device.cuda:
            raise InvalidValueError('the matrix lies on the CPU: move it first, with A.to("gpu").to_cupy()')
        if max(*own.shape, own.nnz) > MOST_INT32:
            raise InvalidValueError(f"CuPy has only int32 indices, too few for shape {own.shape} and {own.nnz} entries")
        if self.dtype.kind == "i":
            raise InvalidTypeError(f"CuPy has no sparse matrices of {self.dtype}: assign real numbers to A.data first")
        import cupy
        from cupyx.scipy.sparse import csr_matrix

        own.check_structure()
        home = Home(own.home.device, "cupy")
        parts = (own.data, self.dtype), (own.indices, INT32), (own.indptr, INT32)
        arrays = tuple(home.give(copy_into(home.empty(array.shape, dtype), array)) for array, dtype in parts)
        with cupy.cuda.Device(own.home.device.ordinal):
            return csr_matrix(arrays, shape=own.shape)

    def matvec(self, x: Any, out: Any = None) -> Any:
        """The product with a vector, or with each column of a matrix."""
        own = self._own
        home, (given, *targets) = gathered({"x": x} if out is None else {"x": x, "out": out}, own.home)
        vectors = vector(given, "x", 2)
        check_length(vectors, "x", own.shape[1], "the number of the matrix's columns")
        shape, dtype = (own.shape[0], *vectors.shape[1:]), own.product_dtype(vectors)
        if not targets:
            if home.device.cuda:
                return home.give(own.product_on_gpu(home.empty(shape, dtype), vectors))
            return home.give(own.product_on_host(vectors))
        (target,) = targets
        check_target(target, "out", shape, dtype)
        if home.device.cuda:
            result = own.product_on_gpu(stand_in(target, vectors, own.data, is_read=False), vectors)
        else:
            result = own.product_on_host(vectors)
        if result is not target:
            copy_into(target, result)
        return out

    def __matmul__(self, x: Any) -> Any:
        return self.matvec(x)

    def diagonal(self) -> Any:
        """With 0 for a row that has no entry there, and the sum for one that has several."""
        return self._own.home.give(self._own.diagonal(self._own.home))

    def __getitem__(self, rows: Any) -> "CSR":
        """The matrix of a slice of the rows, or of those that an array lists."""
        own = self._own
        chosen = Chosen(own.home, own, None, self._chosen(rows))
        return self._of(Compressed(own.home, *chosen.copy(), (chosen.length, own.shape[1])))

    def _chosen(self, rows: Any) -> Array | range:
        own = self._own
        if isinstance(rows, tuple | int | np.integer):
            raise InvalidTypeError("a matrix is indexed by a slice of rows or a list of them, as in A[2:3] or A[[2]]")
        if not isinstance(rows, slice):
            return integers(gathered({"rows": rows}, own.home)[1][0], "rows")
        try:
            span = range(own.shape[0])[rows]
        except (TypeError, ValueError) as error:
            raise InvalidTypeError(f"cannot take the rows {rows}: {error}") from None
        if span.step == 1 or len(span) < 2:
            return range(span[0], span[-1] + 1) if span else range(0)
        return placed(np.arange(span.start, span.stop, span.step, dtype=index_dtype(own.shape[0])), own.home.device)

    def __reduce__(self) -> tuple[Any, ...]:
        own = self._own
        return _restore, (*map(np.array, map(on_host, (own.indptr, own.indices, own.data))), own.shape, self.device)

    def __repr__(self) -> str:
        return f"CSR(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype}, device={self.device!r})"


def assemble(rows: Any, cols: Any, values: Any, shape: tuple[int, int], *, diagonal_first: bool = False) -> CSR:
    """The matrix with values[i] at (rows[i], cols[i]), and duplicates summed.

    Each row's columns rise, after its diagonal entry if that is to be first.
    """
    return CSR._of(assembled(rows, cols, values, shape, checked_flag(diagonal_first, "diagonal_first")))


def checked_matrix(matrix: Any, name: str) -> Compressed:
    if not isinstance(matrix, CSR):
        raise InvalidTypeError(
            f"{name} must be a CSR, got {type(matrix).__name__}: convert with CSR.from_scipy or CSR.from_cupy"
        )
    return matrix._own


def _restore(indptr: Any, indices: Any, data: Any, shape: tuple[int, int], device: str) -> CSR:
    return CSR(indptr, indices, data, shape).to(device)
