"""Chooses a slice sum's path and hands it to the back end's planner."""

import functools

from lattice.geometry.storage import Storage
from lattice.reduce.choices import Choices
from lattice.reduce.plan import Plan
from lattice.reduce.plan_cpu import plan_cpu
from lattice.reduce.plan_gpu import plan_gpu
from lattice.reduce.problem import Problem
from lattice.reduce.tuning import CpuTuning, GpuTuning
from lattice.runtime.devices import Device


@functools.cache
def tuning_for(device: Device) -> CpuTuning | GpuTuning:
    return GpuTuning(device.multiprocessors) if device.cuda else CpuTuning()


def plan_slice_sum(storage: Storage, axis: int | None, choices: Choices, tuning: CpuTuning | GpuTuning) -> Plan:
    """The CPU's kernel has no reproducible form."""
    path = choices.path or ("small" if storage.site_bytes <= tuning.small_site_bytes else "large")
    problem = Problem.of(storage, axis)
    if isinstance(tuning, GpuTuning):
        return plan_gpu(problem, path, choices, tuning)
    return plan_cpu(problem, path, tuning)
