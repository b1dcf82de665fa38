import itertools
import math

import numpy as np
import pytest

import lattice as lt
from lattice.fields.steps import members, unfold
from lattice.fields.tuning import TileTuning
from lattice.geometry.storage import Storage
from lattice.reduce.choices import Choices
from lattice.reduce.fold_plan import Job, plan_fold
from lattice.reduce.planner import plan_slice_sum
from lattice.reduce.requests import Result
from lattice.reduce.tree import in_clusters
from lattice.reduce.tuning import GpuTuning
from lattice.runtime.devices import find_device
from lattice.runtime.workspace import COUNTERS, PARTIAL_BYTES
from tests import oracle
from tests.expressions import assert_close, field_of, fourier_sums, refused, rolled, sample
from tests.oracle import EXTENTS

# Slices that several blocks share.
LONG = (22, 26, 18, 4)
SIZES = (2, 4, 8)


@pytest.fixture(
    params=[("cpu", False), *(pytest.param(("gpu", forced), marks=pytest.mark.gpu) for forced in (False, True))],
    ids=lambda case: f"{case[0]}-{'clusters' if case[1] else 'blocks'}",
)
def case(request):
    device, cluster = request.param
    if cluster and not find_device(device).has_clusters:
        pytest.skip("this GPU has no clusters")
    return request.param


@pytest.fixture
def device(case):
    return case[0]


@pytest.fixture
def cluster(case):
    return case[1]


@pytest.mark.parametrize(
    ("extents", "site", "dtype", "layout", "path"),
    [
        # So short that a cluster has blocks with nothing to add.
        (EXTENTS, (), "complex128", lt.Lexicographic(), "small"),
        (LONG, (3, 3), "complex64", lt.EvenOdd(), "large"),
        (LONG, (5,), "int64", lt.Planar(), "small"),
    ],
    ids=str,
)
def test_slice_sums_of_stored_fields(device, cluster, extents, site, dtype, layout, path):
    values = oracle.random_values(extents, site, dtype)
    field = field_of(values, device, layout)
    for axis in (0, 3):
        oracle.assert_sums(lt.slice_sum(field, axis, path=path, cluster=cluster), values, 4, axis)
        plan = lt.explain(field, axis, path=path, cluster=cluster)
        assert plan.cluster in (SIZES if cluster else [1])
        assert plan.grid % plan.cluster == 0
        assert (f"in clusters of {plan.cluster}" in str(plan)) == cluster


@pytest.mark.parametrize("momenta", [None, [(0, 0, 0), (1, -2, 0)]], ids=["at rest", "momenta"])
@pytest.mark.parametrize("reproducible", [False, True])
def test_slice_sums_of_expressions(device, cluster, momenta, reproducible):
    field, values = sample(device, extents=LONG)
    product, origin = field * lt.shift(field, "x"), (3, 1, 1, 2)
    found = lt.slice_sum(product, momenta=momenta, origin=origin, reproducible=reproducible, cluster=cluster)
    assert_close(found, fourier_sums(values * rolled(values, 0), 4, 3, momenta, origin), scale=1000)
    if reproducible:
        assert lt.explain(product, momenta=momenta, reproducible=True, cluster=cluster).cluster in (
            SIZES if cluster else [1]
        )


def test_any_number_of_blocks(device, cluster):
    # From less than one block's work to several clusters', through counts that no cluster divides.
    for count in sorted({1, 2, *(round(300 * 1.4**k) for k in range(22))}):
        values = np.random.default_rng(count).integers(1, 100, count).astype(float)
        values[-1] = 100
        array = oracle.place(values, device)
        assert lt.sum(array, cluster=cluster) == values.sum(), count
        found = lt.reduce_many([("norm2", array), ("max", array), ("min", array)], cluster=cluster)
        assert found == [(values**2).sum(), 100, values.min()], count


@pytest.mark.parametrize("extents", [(2, 1, 1, 1), LONG], ids=["idle blocks", "busy blocks"])
def test_whole_reductions_in_tiles(device, cluster, extents):
    (a, x), (n, m) = sample(device, (3,), extents=extents), sample(device, (), "int64", extents=extents)
    # A block with nothing to do must not offer a zero as its largest value.
    requests = [("sum", a), ("inner", a, lt.shift(a, 0)), ("sum", n), ("max", n - 2**60), ("min", 1 + abs(a))]
    total, product, count, largest, least = lt.reduce_many(requests, cluster=cluster)
    assert (count, largest) == (m.sum(), m.max() - 2**60)
    expected = [*x.sum((0, 1, 2, 3)), np.vdot(x, rolled(x, 0)), 1 + abs(x).min()]
    np.testing.assert_allclose([*total, product, least], expected, rtol=1e-11)


def test_integer_sums_are_exact_and_overflow_raises(device, cluster):
    values = np.zeros(2**18, np.int64)
    values[:: 2**15] = [2**62] * 4 + [1 - 2**62] * 4
    assert lt.sum(oracle.place(values, device), cluster=cluster) == 4
    with pytest.raises(OverflowError):
        lt.sum(oracle.place(abs(values), device), cluster=cluster)


def test_every_run_gives_the_same_bits_also_in_out(device, cluster):
    values = oracle.random_values((2**18 + 1,), dtype="float64")
    array, out = oracle.place(values, device), lt.Lattice((1,)).zeros(dtype=float, device=device)
    [total] = {lt.sum(array, cluster=cluster) for _ in range(20)}
    assert lt.sum(array, out=out, cluster=cluster).numpy()[0] == total
    assert total == pytest.approx(math.fsum(values), abs=1e-10)


def test_reproducible_sums_that_spill_in_every_block(device, cluster):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2, 2**15)) * 10.0 ** rng.uniform(-200, 200, (2, 2**15))
    values = np.concatenate([values, [[1e-250], [3.0]], -values], axis=1)
    field = field_of(values, device, dimensions=2)
    assert lt.slice_sum(field, reproducible=True, cluster=cluster).tolist() == [1e-250, 3]
    assert lt.inner(field, field * 0 + 1, reproducible=True, cluster=cluster) == 3


def assert_clusters_are_refused(field, message):
    for function in (lt.slice_sum, lt.explain, lt.sum, lt.norm2, lt.max, lt.min):
        for operand in (field, 2 * field):
            with refused(ValueError, message, field.device):
                function(operand, cluster=True)
    for call in [
        lambda: lt.inner(field, field, cluster=True),
        lambda: lt.reduce_many([("sum", field)], cluster=True),
        lambda: lt.slice_sum(field, momenta=[(1, 0, 0)], reproducible=True, cluster=True),
    ]:
        with refused(ValueError, message, field.device):
            call()
    assert lt.explain(field).cluster == 1


def test_the_cpu_refuses_clusters():
    field = lt.Lattice(EXTENTS).zeros(dtype=float)
    # A call that is already prepared must not answer for another.
    assert lt.sum(field, cluster=False) == 0
    assert_clusters_are_refused(field, "cluster=True needs a GPU of compute capability 9.0 or later.* on cpu")


@pytest.mark.gpu
def test_an_older_gpu_refuses_clusters_and_takes_plain_blocks(monkeypatch):
    monkeypatch.setattr(find_device("gpu"), "has_clusters", False)
    # Extents of its own, since calls are prepared once for each lattice.
    field, values = sample("gpu", (), "float64", extents=(46, 38, 34, 2))
    assert_clusters_are_refused(field, "compute capability 9.0 or later.* on gpu:0")
    oracle.assert_sums(lt.slice_sum(field), values, 4, 3)


@pytest.mark.parametrize("function", [lt.slice_sum, lt.explain, lt.sum])
@pytest.mark.parametrize("value", [2, "yes", [True]], ids=str)
def test_a_cluster_is_no_size(function, value):
    with refused(TypeError, "cluster must be True, False, or None"):
        function(lt.Lattice(EXTENTS).zeros(), cluster=value)


def test_splits_become_a_multiple_of_the_cluster():
    for forced, tiles, wanted in itertools.product([True, False, None], [1, 7, 500], range(70)):
        size, splits = in_clusters(forced, tiles, wanted, 64, 1 << 20)
        assert size in {True: SIZES, False: [1], None: [1, *SIZES]}[forced]
        assert splits % size == 0
        assert max(wanted * 7 // 8 - size + 1, 1) <= splits <= max(wanted, size)


def assert_fits(tree, launch, forced, shared_bytes):
    assert tree.cluster in {True: SIZES, False: [1], None: [1, *SIZES]}[forced]
    # A cluster never straddles two tiles.
    assert tree.splits % tree.cluster == 0
    assert 0 < launch.blocks == tree.tiles_per_launch * tree.splits < 2**31
    assert launch.threads in range(32, 1025, 32)
    assert tree.columns * 8 <= launch.shared_bytes <= shared_bytes
    assert tree.scratch_bytes - tree.ledger_bytes <= PARTIAL_BYTES
    assert tree.ledger_bytes <= 64 << 20
    assert tree.splits == tree.cluster or tree.tiles_per_launch <= COUNTERS
    launched = {first + n for first in tree.first_tiles for n in (0, tree.tiles_per_launch)}
    assert (min(launched), max(launched)) == (0, tree.tiles)
    assert all(0 < step <= tree.tiles_per_launch for step in np.diff(tree.first_tiles))


@pytest.mark.parametrize("seed", range(100))
def test_plans_of_stored_sums_stay_within_the_hardware(seed):
    extents, site, dtype, layout = oracle.random_case(seed, most_elements=2**31)
    storage = Storage.contiguous(extents, layout, site, np.dtype(dtype))
    for axis, forced, exact in itertools.product([None, seed % len(extents)], [True, False, None], [False, True]):
        choices = Choices(("small", "large")[seed % 2], exact and storage.dtype.kind != "i", forced)
        plan = plan_slice_sum(storage, axis, choices, GpuTuning())
        assert_fits(plan.tree, plan.launch, forced, 48 << 10)


@pytest.mark.parametrize("seed", range(40))
def test_plans_of_expressions_stay_within_the_hardware(seed):
    extents, site, dtype, layout = oracle.random_case(seed, most_elements=2**22)
    field = lt.Lattice(extents).zeros(site, dtype, layout=layout)
    expression = [2 * field, field + lt.shift(field, 0)][seed % 2]
    steps, tuning = members(unfold(expression._form)), TileTuning()
    for (op, axis), forced in itertools.product([("norm2", None), ("sum", seed % len(extents))], [True, False, None]):
        job = Job(op, steps, Result.of(op, [steps[0].site]))
        tiles, tree, _ = plan_fold([job], extents, axis, {}, Choices(None, seed % 3 == 0, forced), tuning)
        assert_fits(tree, tiles.launch, forced, tuning.shared_bytes)
