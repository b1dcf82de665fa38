"""An update Y = alpha X C + beta Y that has been checked and planned, and waits only for its vectors."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.form import common_device
from lattice.fields.operands import WIDE_DTYPES
from lattice.geometry.storage import Storage
from lattice.linalg.coefficients import Coefficients
from lattice.linalg.groups import Group, Operands, Stacking
from lattice.linalg.rows import parities_of
from lattice.linalg.tuning import product_tuning
from lattice.linalg.update_run import UpdatePlan, UpdateRun
from lattice.linalg.vectors import Vectors
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU
from lattice.runtime.foreign import wrap
from lattice.runtime.recent import remember
from lattice.runtime.writing import check_apart, check_writable

_ONE = np.ones((1, 1))


class Update:
    """With `in_place`, Y may be the last few vectors of X. That is for our own use."""

    def __init__(
        self,
        x: Vectors,
        c: Coefficients,
        y: Vectors,
        is_complex: bool,
        stacking: Stacking | None,
        axis: int | str | None,
        in_place: bool = False,
    ) -> None:
        operands = Operands.checked({"X": x, "Y": y}, stacking)
        sources, self._targets = operands.sides
        self._axis: int | None
        self._axis, slices = operands.slices(axis) if stacking else (None, ())
        self._shape = (*slices, *operands.counts)
        check_coefficients(c.values.shape, self._shape)
        if isinstance(c.values, Array) and operands.device:
            common_device([operands.device, c.values.device])
        is_complex |= any(array.dtype.kind == "c" for array in (*x.arrays, c.values))
        if is_complex and (real := next((a.dtype for a in y.arrays if a.dtype.kind != "c"), None)):
            raise InvalidTypeError(f"Y has dtype {real}, and would lose the imaginary part of the result")
        for target in self._targets:
            _check_parity_is_kept(sources, target)

        self.device = operands.device or CPU
        self._is_whole = len(sources) == len(self._targets) == 1
        # For each group of Y, a plan for each of X. With no vectors in X, Y is still scaled.
        self.plans: list[list[UpdatePlan]] = []
        for target in self._targets:
            sums = _in_double(target) if len(sources) > 1 and not _is_double(target) else target
            self.plans.append(
                [
                    UpdatePlan(s, sums, self._part(c, s, target), self._axis, in_place, product_tuning(self.device))
                    for s in sources or [target._replace(members=(), stride=0)]
                ]
            )
        self._checked: dict[Hashable, bool] = {}

    @functools.cached_property
    def _runs(self) -> list[list[UpdateRun]]:
        return [[UpdateRun(plan, self.device) for plan in plans] for plans in self.plans]

    def check_memory(self, x: Vectors, c: Coefficients, y: Vectors) -> None:
        values = c.values if isinstance(c.values, Array) else None if self.device.cuda else wrap(c.values)
        key = x.pointers, y.pointers, values and values.pointer
        if key not in self._checked or any(array.readonly for array in y.arrays):
            for array in y.arrays:
                check_writable(array, "Y")
            check_apart(y.arrays, [*x.arrays, *filter(None, [values])], "Y")
            remember(self._checked, key, True)

    def __call__(self, x: Vectors, c: Coefficients, y: Vectors, alpha: complex = 1, beta: complex = 0) -> None:
        if self._is_whole:
            return self._runs[0][0](x, c.values, y, alpha, beta)
        for target, plans, runs in zip(self._targets, self.plans, self._runs, strict=True):
            sums, into, scale = plans[0].groups[1], y, beta
            if sums is not target:
                shape = (len(sums.members), *sums.storage.shape)
                into, scale = Vectors.of_array(self.device.empty(shape, sums.storage.dtype)), 0
            for plan, run in zip(plans, runs, strict=True):
                run(x, self._part(c, plan.groups[0], target), into, alpha, scale)
                scale = 1
            if sums is not target:
                self._add(into, sums, y, target, beta)

    def _add(self, doubles: Vectors, sums: Group, y: Vectors, target: Group, beta: complex) -> None:
        """Y = doubles + beta Y, a vector at a time."""
        x_group, y_group = (
            group._replace(
                storage=group.storage._replace(alignment=math.gcd(group.storage.alignment, group.stride or 0)),
                members=[0],
                stride=0,
            )
            for group in (sums, target)
        )
        run = UpdateRun(UpdatePlan(x_group, y_group, _ONE, None, False, product_tuning(self.device)), self.device)
        for source, address in zip(sums.addresses(doubles), target.addresses(y), strict=True):
            run(doubles._replace(pointers=(source,)), _ONE, y._replace(pointers=(address,)), 1, beta)

    def _part(self, c: Coefficients, source: Group, target: Group) -> NDArray[Any] | Array:
        if self._is_whole:
            return c.values
        rows, columns = np.ix_(source.members, target.members)
        return np.ascontiguousarray(c.on_host().reshape(self._shape)[..., rows, columns])


def check_coefficients(given: tuple[int, ...], needed: tuple[int, ...]) -> None:
    if given != needed and (*given, 1) != needed:
        slices = "a matrix for each slice, with " * (len(needed) > 2)
        raise InvalidValueError(
            f"C has shape {given} and needs {needed}: {slices}a row for each vector of X and a column for each of Y"
        )


def _is_double(group: Group) -> bool:
    return group.storage.dtype.itemsize == WIDE_DTYPES[group.storage.dtype.kind].itemsize


def _in_double(target: Group) -> Group:
    """A stack for what several kernels add up, which single precision would round after each."""
    own = target.storage
    storage = Storage.contiguous(own.extents, own.layout, own.site, WIDE_DTYPES[own.dtype.kind])
    return target._replace(storage=storage, members=range(len(target.members)), stride=storage.nbytes)


def _check_parity_is_kept(sources: list[Group], target: Group) -> None:
    if any(parities_of(source.storage) - parities_of(target.storage) for source in sources):
        raise InvalidValueError(
            f"Y is in {target.storage.layout}, which would drop the other sites of X: use EvenOdd() for Y"
        )
