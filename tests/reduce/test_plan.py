import math

import numpy as np
import pytest

import lattice as lt
from lattice.geometry.storage import Storage
from lattice.reduce.choices import Choices
from lattice.reduce.planner import plan_slice_sum
from lattice.reduce.tuning import CpuTuning, GpuTuning
from tests import oracle


def test_explain_describes_the_call_without_compiling(device, monkeypatch):
    lattice = lt.Lattice(oracle.EXTENTS)
    scalar, propagator = lattice.zeros(device=device), lattice.zeros((4, 4, 3, 3), device=device)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_HOME", "/nonexistent")
    assert [lt.explain(scalar).path, lt.explain(propagator).path] == ["small", "large"]
    assert [lt.explain(scalar, path="large").path, lt.explain(propagator, path="small").path] == ["large", "small"]
    plan = lt.explain(propagator, axis="y")
    assert (plan.axis, plan.bytes, plan.result_shape) == ("y", 384 * 2304, (6, 4, 4, 3, 3))
    assert ("__global__" if device == "gpu" else "#pragma omp") in plan.source
    assert "large path" in str(plan)


def test_new_extents_need_no_new_kernel(device):
    fields = [lt.Lattice(extents).zeros((3, 3), device=device) for extents in [(8, 8, 8, 16), (12, 10, 14, 24)]]
    assert lt.explain(fields[0]).source == lt.explain(fields[1]).source


@pytest.mark.parametrize("seed", range(300))
def test_plans_for_big_fields_stay_within_the_hardware(seed):
    extents, site, dtype, layout = oracle.random_case(seed, most_elements=2**33)
    storage = Storage.contiguous(extents, layout, site, np.dtype(dtype))
    axis, path = seed % len(extents), ("small", "large")[seed // 2 % 2]
    gpu, cpu = (plan_slice_sum(storage, axis, Choices(path), tuning) for tuning in (GpuTuning(), CpuTuning()))
    assert gpu.launch.threads in range(32, 1025, 32)
    assert 0 < gpu.launch.blocks < 2**31
    assert gpu.launch.shared_bytes <= 48 << 10
    for plan in (gpu, cpu):
        assert plan.tree.scratch_bytes <= min(4 << 20, storage.nbytes // 8)
        assert plan.result.nbytes <= 4 * 16 * extents[axis] * math.prod(site)


def test_an_integer_slice_too_long_to_sum_exactly_is_refused():
    field = lt.Lattice((2**32, 1)).field(np.broadcast_to(np.int32(1), (1, 2**32)))
    with pytest.raises(lt.InvalidValueError, match="fewer than 2"):
        lt.slice_sum(field)


def test_a_slice_past_32_bit_indices_on_the_cpu():
    repeats = 2**30 + 3
    field = lt.Lattice((repeats, 1)).field(np.broadcast_to(np.int32(7), (1, repeats)))
    assert lt.slice_sum(field).tolist() == [7 * repeats]
