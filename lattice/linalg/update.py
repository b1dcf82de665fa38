"""An update Y = alpha X C + beta Y that has been checked and planned, and waits only for its vectors."""

from __future__ import annotations

import functools
from collections.abc import Hashable

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.form import common_device
from lattice.geometry.extents import resolve_axis
from lattice.linalg.coefficients import Coefficients
from lattice.linalg.groups import Group, Operands, Stacking
from lattice.linalg.rows import parities_of
from lattice.linalg.targets import check_apart, check_writable
from lattice.linalg.tuning import product_tuning
from lattice.linalg.update_run import UpdatePlan, UpdateRun
from lattice.linalg.vectors import Vectors
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU
from lattice.runtime.foreign import wrap
from lattice.runtime.recent import remember


class Update:
    """With `in_place`, Y is the last few vectors of X. That is for our own use, and overlaps are not looked for."""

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
        sources, targets = operands.sides
        extents = targets[0].storage.extents if stacking else ()
        self._axis = resolve_axis(axis, len(extents)) if stacking else None
        self._shape = (*([] if self._axis is None else [extents[self._axis]]), *operands.counts)
        check_coefficients(c.values.shape, self._shape)
        if isinstance(c.values, Array) and operands.device:
            common_device([operands.device, c.values.device])
        is_complex |= any(array.dtype.kind == "c" for array in (*x.arrays, c.values))
        if is_complex and (real := next((a.dtype for a in y.arrays if a.dtype.kind != "c"), None)):
            raise InvalidTypeError(f"Y has dtype {real}, and would lose the imaginary part of the result")
        for target in targets:
            _check_parity_is_kept(sources, target)

        self.device, self._in_place = operands.device or CPU, in_place
        self._is_whole = len(sources) == len(targets) == 1
        # With no vectors in X, Y is still scaled.
        self._pairs = [(s, t) for t in targets for s in sources or [t._replace(members=(), stride=0)]]
        self._first_sources = [not sources or source is sources[0] for source, _ in self._pairs]
        self.plans = [
            UpdatePlan(s, t, self._part(c, s, t), self._axis, in_place, product_tuning(self.device))
            for s, t in self._pairs
        ]
        self._checked: dict[Hashable, bool] = {}

    @functools.cached_property
    def _runs(self) -> list[UpdateRun]:
        return [UpdateRun(plan, self.device) for plan in self.plans]

    def check_memory(self, x: Vectors, c: Coefficients, y: Vectors) -> None:
        values = c.values if isinstance(c.values, Array) else None if self.device.cuda else wrap(c.values)
        for array in y.arrays:
            if array.readonly:
                check_writable(array, "Y")
        if (key := (x.pointers, y.pointers, values and values.pointer)) not in self._checked:
            for array in y.arrays:
                check_writable(array, "Y")
            check_apart(y.arrays, [*x.arrays, *filter(None, [values])], "Y")
            remember(self._checked, key, True)

    def __call__(self, x: Vectors, c: Coefficients, y: Vectors, alpha: complex = 1, beta: complex = 0) -> None:
        if self._is_whole:
            return self._runs[0](x, c.values, y, alpha, beta)
        for run, pair, is_first in zip(self._runs, self._pairs, self._first_sources, strict=True):
            run(x, self._part(c, *pair), y, alpha, beta if is_first else 1)

    def _part(self, c: Coefficients, source: Group, target: Group) -> np.ndarray | Array:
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


def _check_parity_is_kept(sources: list[Group], target: Group) -> None:
    if any(parities_of(source.storage) - parities_of(target.storage) for source in sources):
        raise InvalidValueError(
            f"Y is in {target.storage.layout}, which would drop the other sites of X: use EvenOdd() for Y"
        )
