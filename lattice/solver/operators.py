"""How the solver applies a matrix, a function, or an operator that brings its own kernels."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.form import common_device
from lattice.fields.provenance import Source
from lattice.runtime.array import Array
from lattice.solver import tuning
from lattice.solver.iteration import SINGLE, Operator
from lattice.solver.parts import FieldPart, Part, check_stays_real
from lattice.solver.state import Role
from lattice.solver.sweeps import Step, Sweeps
from lattice.sparse.arrays import copied, reshaped
from lattice.sparse.csr import CSR
from lattice.sparse.home import gathered
from lattice.sparse.storage import Compressed
from lattice.sparse.tuning import ENTRIES_AT_ONCE


class FieldOperator(ABC):
    """A function of fields that can also run within the solver's graph, on many systems at once."""

    dtype: Any
    # What its images and solutions carry.
    _quark: Source

    @abstractmethod
    def check_is_hermitian(self, name: str) -> None: ...

    @abstractmethod
    def within_solver(self, part: FieldPart) -> tuple[FieldPart, Operator] | None:
        """For vectors like this one: the order that it wants them in, and its kernels. None makes it a function."""


def matrix_of(value: Any) -> Compressed | None:
    """Of our CSR, or of a copy of SciPy's or CuPy's sparse matrix."""
    if isinstance(value, CSR):
        return value._own
    for module, convert in (("scipy.sparse", CSR.from_scipy), ("cupyx.scipy.sparse", CSR.from_cupy)):
        if module in sys.modules and sys.modules[module].issparse(value):
            return convert(value)._own
    return None


class Matrix:
    """Applied to each component."""

    def __init__(self, matrix: Compressed, name: str, parts: Sequence[Part], whole: bool) -> None:
        check_fits(matrix.shape, name, parts, whole)
        common_device([matrix.home.device, parts[0].home.device])
        matrix.check_structure()
        self._matrix, self._components = matrix, len(parts)

    def steps(self, sweeps: Sweeps, out: Array, source: Array, role: Role) -> Sequence[Step]:
        matrix, length = self._matrix, self._matrix.shape[0]
        is_few = self._components <= tuning.MOST_FUSED_COMPONENTS
        if sweeps.device.cuda and not (is_few and matrix.suits_threads(sweeps.columns)):
            return [*self._in_tiles(sweeps, out, source), *sweeps.inner(out, source, role)]
        is_single = source.dtype.char in "fF" and role != Role.PRECONDITIONER
        is_wide = self._components > 1 or source.dtype.kind == "c"
        job = sweeps.job(
            "product",
            role != Role.CHECK,
            tuning.WIDE_PRODUCT if is_wide else None,
            length,
            out=out,
            source=source,
            indptr=matrix.indptr,
            indices=matrix.indices,
            data=self._single_data if is_single else matrix.data,
            role=int(role),
            sizes=(self._components, ENTRIES_AT_ONCE if sweeps.device.cuda else 1),
        )
        return [job]

    @functools.cached_property
    def _single_data(self) -> Array:
        data = self._matrix.data
        return copied(data, SINGLE[data.dtype.char]) if data.dtype.char in SINGLE else data

    def _in_tiles(self, sweeps: Sweeps, *vectors: Array) -> list[Step]:
        length, steps, used = self._matrix.shape[0], list[Step](), list[Array]()
        for component in range(self._components):
            own = [reshaped(vector, (length, sweeps.columns), component * length) for vector in vectors]
            replay = self._matrix.product_replay(*own)
            steps += replay.bound(sweeps.workspace, own, used)
            sweeps.arrays.update(replay.arrays, used)
        return steps


class Dense:
    """A dense matrix of an array library, as a function."""

    def __init__(self, matrix: Any, name: str) -> None:
        self.home, (array,) = gathered({name: matrix})
        self.shape, self.dtype = array.shape, array.dtype
        self._matrix: Any = np.asarray(matrix) if self.home.library == "numpy" else matrix

    def __call__(self, x: Any) -> Any:
        if self.home.library != "torch":
            return self._matrix @ x
        # PyTorch's product promotes nothing.
        dtype = sys.modules["torch"].promote_types(self._matrix.dtype, x.dtype)
        return self._matrix.to(dtype) @ x.to(dtype)


def is_matrix(value: Any) -> bool:
    """Sparse, dense or a LinearOperator."""
    return not isinstance(value, Expression) and len(getattr(value, "shape", ())) == 2


def check_fits(shape: tuple[int, ...], name: str, parts: Sequence[Part], whole: bool) -> None:
    if whole:
        raise InvalidValueError(f"whole=True is for functions, and {name} is a matrix: join b into one vector")
    if shape[0] != shape[1]:
        raise InvalidValueError(f"{name} must be square, got shape {shape}")
    for part in parts:
        if part.shape != shape[:1]:
            raise InvalidValueError(f"{name} has shape {shape}, and a vector of b has shape {part.shape}")


class Function:
    """Called with each component, or if `whole` with a tuple of them all. There is one system."""

    def __init__(self, function: Callable[..., Any], name: str, parts: Sequence[Part], whole: bool) -> None:
        self._function, self._name, self._parts, self._whole = function, name, parts, whole

    def steps(self, sweeps: Sweeps, out: Array, source: Array, role: Role) -> Sequence[Step]:
        # JAX takes its arrays to be unchanging, and no function is to spoil x.
        copies = role == Role.CHECK or any(part.home.library == "jax.numpy" for part in self._parts)
        lent = None if copies else [part.lent(source) for part in self._parts]

        def apply() -> None:
            self._apply(out, lent or [part.copy(source) for part in self._parts])

        return [apply, *sweeps.inner(out, source, role)]

    def _apply(self, out: Array, given: Sequence[Any]) -> None:
        # One at a time, since a function may return the same array again and again.
        images: Any = self._function(tuple(given)) if self._whole else map(self._function, given)
        if self._whole and not (isinstance(images, tuple | list) and len(images) == len(given)):
            raise InvalidTypeError(f"with whole=True, {self._name} must return a tuple of {len(given)}, as b is")
        for part, image in zip(self._parts, images, strict=True):
            name = f"the result of {self._name}"
            value = part.checked(image, name)
            check_stays_real(out.dtype, value.dtype, name)
            part.write(out, 0, value)
