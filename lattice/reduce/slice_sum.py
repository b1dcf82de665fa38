"""The slice sum itself."""

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.load import SUM_BYTES
from lattice.errors import InvalidTypeError
from lattice.fields.field import Field
from lattice.geometry.extents import resolve_axis
from lattice.geometry.storage import Storage
from lattice.reduce.plan import Plan
from lattice.reduce.planner import checked_path, plan_slice_sum, tuning_for
from lattice.reduce.problem import Path
from lattice.runtime.array import Array
from lattice.runtime.cpu import out_of_host_memory
from lattice.runtime.devices import Device
from lattice.runtime.workspace import RESULT_BYTES, Workspace

Call = Callable[[Array], NDArray[Any]]
_pack_pointer = struct.Struct("Q").pack


def slice_sum(field: Field, axis: int | str | None = None, *, path: Path | None = None) -> NDArray[Any]:
    """Sums `field` over every lattice axis but `axis`, and gives a NumPy array of shape (extent, *site).

    `axis` is a number, with x as 0, or in four dimensions "x", "y", "z" or "t". The default is the last
    axis, and above four dimensions there is none. The sum runs where the field lies, in float64, complex128
    or int64, and has the same bits on every run. `path` forces the "small" or "large" object path.
    """
    try:
        call = field._calls.get((axis, type(axis), path))
    except (AttributeError, TypeError):
        call = None
    if call is None:
        number, path = checked_arguments(field, axis, path)
        array = field._array
        call = _prepared(field._storage, number, path, array.device, array.conjugated, array.negated)
        field._calls[axis, type(axis), path] = call
    return call(field._array)


def checked_arguments(field: Field, axis: int | str | None, path: object) -> tuple[int, Path | None]:
    if not isinstance(field, Field):
        raise InvalidTypeError(
            f"expected a Field, got {type(field).__name__}: wrap an array with Lattice(extents).field(array)"
        )
    return resolve_axis(axis, field.lattice.ndim), checked_path(path)


@functools.lru_cache(maxsize=1024)
def _prepared(storage: Storage, axis: int, path: Path | None, device: Device, conjugated: bool, negated: bool) -> Call:
    return prepare(plan_slice_sum(storage, axis, path, tuning_for(device)), device, conjugated, negated)


def prepare(plan: Plan, device: Device, conjugated: bool = False, negated: bool = False) -> Call:
    """Compiles the plan if need be, and gives a function that runs it on an array with nothing left to decide."""
    order, idle = plan.result, device.workspaces
    run, finish = device.prepare(plan.launch), order.finisher(conjugated, negated)
    pooled = order.nbytes <= RESULT_BYTES
    # Making these views takes a tenth of a small sum's time, and the workspace seldom changes.
    latest: tuple[Workspace, NDArray[np.int64], NDArray[Any]] | None = None

    def call(array: Array) -> NDArray[Any]:
        nonlocal latest
        try:
            workspace = idle.pop() if pooled else device.workspace(order.nbytes)
        except IndexError:
            workspace = device.workspace(RESULT_BYTES)
        views = latest
        if views is None or views[0] is not workspace:
            views = workspace, workspace.result[: order.nbytes // SUM_BYTES], order.view(workspace.result)
        run(_pack_pointer(array.pointer) + workspace.pointers, array, views[1])
        try:
            sums = views[2].copy()
        except MemoryError:
            raise out_of_host_memory(order.nbytes) from None
        if pooled:
            latest = views
            idle.append(workspace)
        return finish(sums) if finish else sums

    return call
