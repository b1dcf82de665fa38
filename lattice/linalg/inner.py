"""An inner product that has been checked and planned, and waits only for its vectors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.operands import WIDE_DTYPES
from lattice.geometry.extents import checked_origin
from lattice.linalg.groups import Operands, Stacking
from lattice.linalg.inner_plan import InnerPlan, Request
from lattice.linalg.inner_run import InnerRun
from lattice.linalg.spins import SPINS, spin_axis
from lattice.linalg.targets import deliver
from lattice.linalg.tuning import product_tuning
from lattice.linalg.vectors import Vectors
from lattice.reduce.choices import checked_flag
from lattice.reduce.momenta import Momenta, checked_momenta
from lattice.runtime.array import Array, check_size
from lattice.runtime.cpu import CPU
from lattice.runtime.recent import remember
from lattice.runtime.writing import check_apart, check_writable


class Slicing(NamedTuple):
    """What `slice_inner` adds, not yet checked against the vectors."""

    stacking: Stacking
    axis: int | str | None
    origin: tuple[int, ...] | None
    momenta: Momenta | None
    # The bytes of the matrices.
    gammas: bytes | None


class Inner:
    """It compiles in its first call, once any `out` has been checked too."""

    def __init__(
        self, left: Vectors, right: Vectors, same: bool, conj: Any, is_complex: bool, slicing: Slicing | None
    ) -> None:
        named = {"left": left, "right": right} if slicing else {"A": left, "B": right}
        self._operands = operands = Operands.checked(named, slicing.stacking if slicing else None)
        self.device, self._same = operands.device or CPU, same
        is_complex |= any(array.dtype.kind == "c" for array in (*left.arrays, *right.arrays))
        is_complex |= slicing is not None and (slicing.momenta is not None or slicing.gammas is not None)
        self.dtype = WIDE_DTYPES["c" if is_complex else "f"]
        request = Request(checked_flag(conj, "conj"), self.dtype)
        self._request = request = _sliced(request, slicing, operands) if slicing else request
        (extent,) = (None,) if request.axis is None else operands.slices(request.axis)[1]
        counts = [None if own is None else len(own) for own in (request.momenta, request.gammas)]
        self._axes = [n is not None for n in (*counts, extent, *operands.counts)]
        self.shape = tuple(n for n in (*counts, extent, *operands.counts) if n is not None)
        check_size(self.shape)
        # Of a product of vectors with themselves, half the groups' pairs follow from the others.
        self._mirrors = same and request.momenta is None and request.gammas is None
        self._is_whole = [len(groups) for groups in operands.sides] == [1, 1]
        self._checked_outs: dict[Hashable, list[int]] = {}

    @functools.cached_property
    def plans(self) -> list[InnerPlan]:
        """One for each pair of groups."""
        pairs = itertools.product(*map(enumerate, self._operands.sides))
        return [
            InnerPlan(left, right, self._same and i == j, self._request, product_tuning(self.device))
            for (i, left), (j, right) in pairs
            if not self._mirrors or i <= j
        ]

    @functools.cached_property
    def _runs(self) -> list[InnerRun]:
        return [InnerRun(plan, (*self.shape[:-2], *plan.shape[-2:]), self.dtype, self.device) for plan in self.plans]

    def to_host(self, left: Vectors, right: Vectors, alpha: complex = 1) -> NDArray[Any]:
        if self._is_whole:
            return self._runs[0].to_host(left, right, alpha)
        result = CPU.empty(self.shape, self.dtype, zeroed=True).owner.view(self.dtype).reshape(self.shape)
        for plan, run in zip(self.plans, self._runs, strict=True):
            rows, columns = np.ix_(*(group.members for group in plan.groups))
            part = run.to_host(left, right, 1)
            if self._mirrors:
                result[..., columns, rows] = part.conj() if self._request.conj else part
            result[..., rows, columns] = part
        result *= alpha
        return np.asarray(result)

    def into(self, left: Vectors, right: Vectors, alpha: complex, beta: complex, out: Array) -> None:
        flags = out.readonly, out.conjugated, out.negated
        key = left.pointers, right.pointers, out.pointer, out.shape, out.strides, out.dtype, out.device, flags
        if (strides := self._checked_outs.get(key)) is None:
            strides = remember(self._checked_outs, key, self.checked_out(left, right, out))
        if strides:
            self._runs[0].to_device(left, right, alpha, beta, out, strides)
        else:
            deliver(self.to_host(left, right, alpha), out, beta)

    def checked_out(self, left: Vectors, right: Vectors, out: Array) -> list[int]:
        """The strides of all five axes, if the kernel can write there."""
        if out.shape != self.shape:
            raise InvalidValueError(f"out has shape {out.shape}, and the result has shape {self.shape}")
        if out.dtype.newbyteorder("=") != self.dtype:
            raise InvalidTypeError(f"out has dtype {out.dtype}, and the result is {self.dtype}")
        if out.device.cuda and self._operands.device not in (None, out.device):
            context = " in another CUDA context," * (out.device.name == self.device.name)
            raise InvalidValueError(
                f"out lies on {out.device.name}{context} and the vectors on {self.device.name}: "
                "allocate it there or on the host"
            )
        check_writable(out, "out")
        check_apart([out], [*left.arrays, *right.arrays], "out")
        is_aligned = not any(n % self.dtype.itemsize for n in (out.pointer, *out.strides))
        if not (out.device.cuda and self._is_whole and is_aligned and out.dtype.isnative):
            return []
        strides = iter(out.strides)
        return [next(strides) if present else 0 for present in self._axes]


def _sliced(request: Request, slicing: Slicing, operands: Operands) -> Request:
    groups = [group for own in operands.sides for group in own]
    extents = groups[0].storage.extents
    axis, _ = operands.slices(slicing.axis)
    gammas = None if slicing.gammas is None else np.frombuffer(slicing.gammas, np.complex128).reshape(-1, SPINS, SPINS)
    return request._replace(
        axis=axis,
        origin=None if slicing.origin is None else checked_origin(slicing.origin, extents),
        momenta=None if slicing.momenta is None else checked_momenta(slicing.momenta, axis, len(extents)),
        gammas=gammas,
        spin_axis=None if gammas is None else spin_axis(groups),
    )
