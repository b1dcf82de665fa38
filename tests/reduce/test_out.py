import contextlib
import gc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import lattice as lt
from lattice.runtime.devices import find_device
from tests import oracle
from tests.expressions import dense, refused, sample, site_einsum

# Enough for several blocks, which meet in the scratch that one call leaves to the next.
COUNT = 2**17 + 1
VALUES = oracle.random_values((COUNT,), dtype="float64")
LATTICE_AXES = (0, 1, 2, 3)


class Arena:
    """Doubles on a device, from which arrays are cut. Any stray write among them shows."""

    def __init__(self, device):
        self.device, self.before = device, 100 + np.arange(64.0)
        self._image = self.before.copy()
        self._field = lt.Lattice(self._image.shape).field(self._image).to(device)

    def array(self, first, shape=(), dtype=float, strides=None):
        view = np.ndarray(shape, dtype, self._image, int(8 * first), strides)
        return view if self.device == "cpu" else oracle.DeviceView(self._field, view, int(8 * first))

    def assert_holds(self, *results):
        """Each is a first word and the values there. All the rest is as it was."""
        expected = self.before.view(np.int64).copy()
        for first, values in results:
            words = np.ravel(values).view(np.int64)
            expected[first : first + words.size] = words
        np.testing.assert_array_equal(self._field.numpy().view(np.int64), expected)


@pytest.fixture
def arena(device):
    return Arena(device)


def assert_same_in_out(arena, function, operands, expected, **options):
    result = function(*operands, **options)
    np.testing.assert_allclose(result, expected, rtol=1e-11)
    # A complex result needs no more alignment than a real one.
    out = arena.array(3, result.shape, result.dtype)
    assert function(*operands, out=out, **options) is out
    arena.assert_holds((3, result))


@pytest.mark.parametrize(
    ("function", "expected", "reproducible"),
    [
        (lt.sum, VALUES.sum(), False),
        (lt.sum, VALUES.sum(), True),
        (lt.norm2, (VALUES**2).sum(), False),
        (lt.max, VALUES.max(), False),
        (lt.min, VALUES.min(), False),
    ],
    ids=["sum", "reproducible sum", "norm2", "max", "min"],
)
def test_a_number_has_the_bits_that_it_has_without_out(device, arena, function, expected, reproducible):
    assert_same_in_out(arena, function, [oracle.place(VALUES, device)], expected, reproducible=reproducible)


@pytest.mark.parametrize("layout", [lt.Lexicographic(), lt.Planar(), oracle.SIMD], ids=str)
def test_a_site_is_written_in_order(device, arena, layout):
    field, values = sample(device, (2, 3), layout=layout)
    assert_same_in_out(arena, lt.sum, [field], values.sum(LATTICE_AXES))


def test_a_transposed_site_is_written_in_order(device, arena):
    values = oracle.random_values(oracle.EXTENTS, (3, 2)).swapaxes(-1, -2)[..., ::-1]
    field = lt.Lattice(oracle.EXTENTS).field(oracle.place(values, device))
    assert_same_in_out(arena, lt.sum, [field], values.sum(LATTICE_AXES))


def test_an_expression_whose_constants_change(device, arena):
    (field, values), matrix = sample(device, (3,)), dense((3, 3))
    for factor in (2.0, 3.0):
        matrix *= 1j
        expected = factor * np.vdot(values, site_einsum("ab,b->a", matrix, values))
        assert_same_in_out(arena, lt.inner, [field, factor * lt.einsum("ab,b->a", matrix, field)], expected)


def test_integers(device, arena):
    array = oracle.place(np.array([2**62, -(2**63), 2**62 + 1, 2**53]), device)
    lt.sum(array, out=arena.array(1, (), np.int64))
    lt.min(array, out=arena.array(2, (1,), np.int64))
    with pytest.raises(OverflowError):
        lt.sum(oracle.place(np.full(4, 2**62), device), out=arena.array(3, (), np.int64))
    arena.assert_holds((1, [2**53 + 1, -(2**63)]))


def test_an_empty_array_writes_zero(arena):
    lt.sum(VALUES[:0], out=arena.array(5))
    with refused(ValueError, "an empty array has no max", arena.device):
        lt.max(VALUES[:0], out=arena.array(6))
    arena.assert_holds((5, 0.0))


@pytest.mark.parametrize("reproducible", [False, True])
def test_repeated_calls_overwrite_and_do_not_add(device, arena, reproducible):
    arrays = [oracle.place(np.full(COUNT, n + 1.0), device) for n in range(3)]
    latest = arena.array(0, (1, 1))
    for call in range(20):
        lt.sum(arrays[call % 3], out=latest, reproducible=reproducible)
        lt.sum(arrays[call % 3], out=arena.array(1 + call, (1,)), reproducible=reproducible)
    history = COUNT * (np.arange(20) % 3 + 1.0)
    arena.assert_holds((0, history[-1]), (1, history))


def test_a_later_call_reads_the_result(device, arena):
    out = arena.array(0, (1,))
    lt.sum(oracle.place(np.ones(COUNT), device), out=out)
    assert lt.norm2(out) == COUNT**2


def test_lists(device, arena):
    (a, x), (b, y) = sample(device, (3,)), sample(device, (), "float32", seed=1)
    requests = [("sum", a), ("max", b), ("norm2", a, b)]
    results = lt.reduce_many(requests)
    for found, expected in zip(
        results, [x.sum(LATTICE_AXES), y.max(), (y[..., None] * abs(x) ** 2).sum()], strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-11)
    outs = [arena.array(20, (1, 3), complex), arena.array(19), arena.array(26)]
    assert list(map(id, lt.reduce_many(requests, out=outs))) == list(map(id, outs))
    lt.max([b, b], out=(arena.array(0), arena.array(1)))
    arena.assert_holds(*zip((20, 19, 26), results, strict=True), (0, [y.max()] * 2))


def test_other_libraries_arrays_and_our_fields(device):
    torch = pytest.importorskip("torch")
    array = oracle.place(np.ones(COUNT), device)
    history = torch.zeros(3, dtype=torch.float64, device={"cpu": "cpu", "gpu": "cuda"}[device])
    field = lt.Lattice((1,)).zeros(dtype=float, device=device)
    for out in (history[1], history[2:], field):
        assert lt.sum(array, out=out) is out
    assert (history.tolist(), field.numpy().tolist()) == ([0, COUNT, COUNT], [COUNT])
    with refused(ValueError, "not lazily conjugated or negated", device):
        lt.sum(array, out=history[0]._neg_view())


def test_calls_from_many_threads(device, arena):
    arrays = [oracle.place(np.full(COUNT, n + 1.0), device) for n in range(6)]
    outs = [arena.array(n) for n in range(6)]

    def work(n):
        for _ in range(10):
            lt.sum(arrays[n], out=outs[n])
        return lt.sum(arrays[n])

    with ThreadPoolExecutor(6) as threads:
        expected = COUNT * np.arange(1.0, 7)
        assert list(threads.map(work, range(6))) == expected.tolist()
    arena.assert_holds((0, expected))


@pytest.mark.parametrize(
    ("out", "kind", "message"),
    [
        ((0, (2,), complex), ValueError, r"out has shape \(2,\), and the result has shape \(2, 3\)"),
        ((0, (6,), complex), ValueError, "out has shape"),
        ((0, (2, 3, 1), complex), ValueError, "out has shape"),
        ((0, (2, 2, 3), complex), ValueError, "out has shape"),
        ((0, (2, 3), float), TypeError, "out has dtype float64, and the result is complex128"),
        ((0, (2, 3), "complex64"), TypeError, "out has dtype complex64"),
        ((0, (2, 3), ">c16"), TypeError, "out has dtype >c16"),
        ((0, (2, 3), complex, (16, 32)), ValueError, "out must be contiguous"),
        ((0, (2, 3), complex, (0, 16)), ValueError, "out must be contiguous"),
    ],
    ids=str,
)
def test_an_unfit_out_is_left_as_it_was(device, arena, out, kind, message):
    field, _ = sample(device, (2, 3))
    lt.sum(field)
    with refused(kind, message, device):
        lt.sum(field, out=arena.array(*out))
    arena.assert_holds()


def test_a_refused_list_is_left_as_it_was(device, arena):
    array, good = oracle.place(VALUES, device), arena.array(0)
    lt.max([array, array])
    for outs, kind, message in [
        (good, TypeError, "out must be a list of 2 arrays"),
        ([good], TypeError, "out must be a list of 2 arrays"),
        ([good, None], TypeError, "got NoneType"),
        ([good, 1.0], TypeError, "got float"),
        ([good, arena.array(1, (2,))], ValueError, "out has shape"),
        ([good, good], ValueError, "overlaps an operand or another result"),
    ]:
        with refused(kind, message, device):
            lt.max([array, array], out=outs)
    arena.assert_holds()


@pytest.mark.parametrize(("first", "stride"), [(10, 8), (17, -8)], ids=["forward", "reversed"])
def test_out_may_touch_an_operand_and_not_overlap_it(device, arena, first, stride):
    operand = arena.array(first, (8,), strides=(stride,))
    for place in (9, 18):
        lt.sum(operand, out=arena.array(place))
    for place in (10, 13, 17):
        with refused(ValueError, "out overlaps an operand", device):
            lt.sum(operand, out=arena.array(place))
    total = arena.before[10:18].sum()
    arena.assert_holds((9, total), (18, total))


def test_out_may_not_overlap_a_weight(arena):
    with pytest.raises(lt.InvalidValueError, match="out overlaps an operand"):
        lt.norm2(arena.array(0, (8,)), arena.array(8, (8,)), out=arena.array(15))
    arena.assert_holds()


def test_a_read_only_out(device, arena):
    out = arena.array(0)
    if device == "cpu":
        out.flags.writeable = False
    else:
        out.__cuda_array_interface__["data"] = (out.__cuda_array_interface__["data"][0], True)
    with pytest.raises(lt.InvalidValueError, match="out is read-only"):
        lt.sum(oracle.place(VALUES, device), out=out)
    arena.assert_holds()


@pytest.mark.gpu
def test_an_out_that_the_gpu_cannot_write():
    host, gpu = Arena("cpu"), Arena("gpu")
    for device, out, message in [
        ("gpu", host.array(0), "out lies on cpu and the operands on gpu:0"),
        ("cpu", gpu.array(0), "out lies on gpu:0 and the operands on cpu"),
        ("gpu", gpu.array(0.5), "contiguous and aligned"),
    ]:
        with pytest.raises(lt.InvalidValueError, match=message):
            lt.sum(oracle.place(VALUES, device), out=out)
    host.assert_holds()
    gpu.assert_holds()


@pytest.mark.gpu
def test_one_launch_is_queued_and_none_is_waited_for():
    array, arena, backend = oracle.place(VALUES, "gpu"), Arena("gpu"), type(find_device("gpu"))
    with (
        mock.patch.object(backend, "queue", autospec=True, side_effect=backend.queue) as queue,
        mock.patch.object(backend, "run", autospec=True, side_effect=backend.run) as run,
    ):
        lt.max(array, out=arena.array(0))
    assert ([len(call.args[1]) for call in queue.call_args_list], run.call_count) == ([1], 0)
    arena.assert_holds((0, VALUES.max()))


# About half a second, so that a busy host still returns from its calls first.
_CYCLES = 1_000_000_000
_SLOW_FILL = """extern "C" __global__ void fill(double* values, long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {}
    values[threadIdx.x] = 1;
}"""


class Work:
    """CuPy's zeros, which a slow kernel turns into ones. All is compiled and allocated first, as either may wait."""

    def __init__(self, cupy):
        self.array, self.out, self.seen = cupy.zeros(64), cupy.zeros(1), cupy.zeros(1)
        self.default, self.side = cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)
        self._cupy, self._fill = cupy, cupy.RawKernel(_SLOW_FILL, "fill")
        self._fill((1,), (64,), (self.array, np.int64(0)))
        self.use_and_overwrite()
        assert lt.sum(self.array) == 0
        lt.sum(self.array, out=self.out)
        # Dropping an earlier test's exported field would wait for the whole GPU.
        gc.collect()
        self.results()

    def fill_slowly(self, stream):
        with stream:
            self._fill((1,), (64,), (self.array, np.int64(_CYCLES)))

    def use_and_overwrite(self):
        self._cupy.add(self.out, self.out, out=self.seen)
        self._cupy.subtract(self.array, self.array, out=self.array)

    def results(self):
        self._cupy.cuda.Device().synchronize()
        return self.out.item(), self.seen.item() / 2


@pytest.fixture
def work():
    return Work(pytest.importorskip("cupy"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("writer", "named_by"),
    [
        ("default", None),
        ("side", "cupy"),
        ("side", "use_stream"),
        ("side", "interface"),
        # The sum is held up on the default stream, and the side stream must not overtake it.
        ("default", "cupy"),
        ("default", "use_stream"),
        ("default", "interface"),
    ],
)
def test_the_call_takes_its_place_among_cupys_work_without_waiting(work, writer, named_by):
    array, writer = work.array, getattr(work, writer)
    if named_by == "interface":
        interface = {**array.__cuda_array_interface__, "stream": work.side.ptr}
        array = type("Producer", (), {"__cuda_array_interface__": interface})()
    naming = {"cupy": work.side, "use_stream": lt.use_stream(work.side)}
    work.fill_slowly(writer)
    with naming.get(named_by, contextlib.nullcontext()):
        lt.sum(array, out=work.out)
    still_busy = not writer.done
    with work.side if named_by else work.default:
        work.use_and_overwrite()
    assert work.results() == (64, 64)
    assert still_busy


@pytest.mark.gpu
@pytest.mark.parametrize("later", ["default", "cupy", "use_stream"])
def test_a_later_call_of_ours_follows_on_any_stream(work, later):
    assert lt.sum(work.out) == 0
    work.fill_slowly(work.default)
    lt.sum(work.array, out=work.out)
    with {"cupy": work.side, "use_stream": lt.use_stream(work.side)}.get(later, contextlib.nullcontext()):
        assert lt.sum(work.out) == 64


@pytest.mark.gpu
def test_a_field_that_was_handed_out_is_waited_for(work):
    cupy = pytest.importorskip("cupy")
    field = lt.Lattice((64,)).zeros(dtype=float, device="gpu")
    lt.sum(field, out=work.out)
    work.array = cupy.asarray(field)
    work.results()
    work.fill_slowly(work.side)
    lt.sum(field, out=work.out)
    assert work.results()[0] == 64


@pytest.mark.gpu
@pytest.mark.parametrize("writer", ["default", "side"])
def test_the_call_takes_its_place_among_torchs_work_without_waiting(writer):
    torch = pytest.importorskip("torch")
    tensor, out, seen = (torch.zeros(n, dtype=torch.float64, device="cuda") for n in (64, 1, 1))
    streams = {"default": torch.cuda.default_stream(), "side": torch.cuda.Stream()}
    # The first round compiles and loads every kernel.
    for cycles, value in [(1, 2), (_CYCLES, 1)]:
        gc.collect()
        torch.cuda.synchronize()
        with torch.cuda.stream(streams[writer]):
            torch.cuda._sleep(cycles)
            tensor.fill_(value)
        with torch.cuda.stream(streams["side"]):
            lt.sum(tensor, out=out)
            still_busy = not streams[writer].query()
            seen.copy_(out)
            tensor.fill_(0)
    torch.cuda.synchronize()
    assert (out.item(), seen.item()) == (64, 64)
    assert still_busy
