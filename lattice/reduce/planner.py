"""Chooses a slice sum's path and hands it to the back end's planner."""

import functools
from typing import cast, get_args

from lattice.errors import InvalidValueError
from lattice.geometry.storage import Storage
from lattice.reduce.plan import Plan
from lattice.reduce.plan_cpu import plan_cpu
from lattice.reduce.plan_gpu import plan_gpu
from lattice.reduce.problem import Path, Problem
from lattice.reduce.tuning import CpuTuning, GpuTuning
from lattice.runtime.devices import Device


@functools.cache
def tuning_for(device: Device) -> CpuTuning | GpuTuning:
    return GpuTuning(device.multiprocessors) if device.cuda else CpuTuning()


def checked_path(path: object) -> Path | None:
    if path is not None and not (isinstance(path, str) and path in get_args(Path)):
        raise InvalidValueError(f'unknown path {path!r}: use "small", "large", or None to choose by site size')
    return cast(Path | None, path)


def plan_slice_sum(storage: Storage, axis: int, path: Path | None, tuning: CpuTuning | GpuTuning) -> Plan:
    path = path or ("small" if storage.site_bytes <= tuning.small_site_bytes else "large")
    problem = Problem.of(storage, axis)
    return plan_gpu(problem, path, tuning) if isinstance(tuning, GpuTuning) else plan_cpu(problem, path, tuning)
