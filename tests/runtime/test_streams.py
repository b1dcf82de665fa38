"""Each test queues a slow write on some stream, and sums the array before that write can have finished."""

import contextlib

import numpy as np
import pytest

import lattice as lt
from lattice.runtime.devices import find_device

pytestmark = pytest.mark.gpu

LATTICE = lt.Lattice((32, 2))
_SLOW_FILL = """extern "C" __global__ void fill(double* values) {
    const long long start = clock64();
    while (clock64() - start < 200000000) {}
    values[threadIdx.x] = 1;
}"""


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def warmed(field):
    """Compiling would give the write time to finish."""
    assert lt.slice_sum(field).tolist() == [0, 0]
    assert not field.copy().numpy().any()
    return field


def fill_slowly(cupy, array):
    cupy.RawKernel(_SLOW_FILL, "fill")((1,), (64,), (array,))


@pytest.mark.parametrize(
    "total",
    [lambda field: lt.slice_sum(field), lambda field: field.numpy().sum(1), lambda field: field.copy().numpy().sum(1)],
    ids=["sum", "move", "convert"],
)
def test_cupys_current_stream_is_read_at_every_use(cupy, total):
    array = cupy.zeros((2, 32))
    field = warmed(LATTICE.field(array))
    with cupy.cuda.Stream(non_blocking=True):
        fill_slowly(cupy, array)
        assert total(field).tolist() == [32, 32]


def test_torchs_current_stream_is_read_at_every_use():
    torch = pytest.importorskip("torch")
    tensor = torch.empty((2, 32), device="cuda").fill_(0)
    field = warmed(LATTICE.field(tensor))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        tensor.fill_(1)
        assert lt.slice_sum(field).tolist() == [32, 32]


def test_the_stream_in_an_interface_is_honoured(cupy):
    array, stream = cupy.zeros((2, 32)), cupy.cuda.Stream(non_blocking=True)
    producer = type("Producer", (), {"__cuda_array_interface__": array.__cuda_array_interface__})
    field = warmed(LATTICE.field(producer))
    with stream:
        fill_slowly(cupy, array)
        producer.__cuda_array_interface__ = array.__cuda_array_interface__
    assert lt.slice_sum(field).tolist() == [32, 32]
    producer.__cuda_array_interface__ = array.copy().__cuda_array_interface__
    with pytest.raises(lt.InvalidValueError, match="wrap it again"):
        lt.slice_sum(field)


def test_writes_through_an_exported_view_are_waited_for(cupy):
    field = warmed(LATTICE.zeros(dtype=float, device="gpu"))
    with cupy.cuda.Stream(non_blocking=True):
        fill_slowly(cupy, cupy.asarray(field))
    assert lt.slice_sum(field).tolist() == [32, 32]


def test_an_exported_block_is_not_reused_while_it_is_written(cupy):
    field = warmed(LATTICE.zeros(dtype=float, device="gpu"))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        fill_slowly(cupy, cupy.asarray(field))
    del field
    fresh = LATTICE.zeros(dtype=float, device="gpu")
    stream.synchronize()
    assert not fresh.numpy().any()


@pytest.mark.parametrize("library", ["cupy", "torch", "pycuda"])
def test_a_chosen_stream_comes_first(cupy, library):
    array = cupy.zeros((2, 32))
    field = warmed(LATTICE.field(array))
    with contextlib.ExitStack() as stack:
        if library == "pycuda":
            stack.enter_context(find_device("gpu").context.current())
            stream = pytest.importorskip("pycuda.driver").Stream(flags=1)
            handle = stream.handle
        elif library == "torch":
            stream = pytest.importorskip("torch").cuda.Stream()
            handle = stream.cuda_stream
        else:
            stream = cupy.cuda.Stream(non_blocking=True)
            handle = stream.ptr
        foreign = type("Foreign", (), {"__cuda_stream__": lambda self: (0, handle)})
        with cupy.cuda.Stream.from_external(foreign()):
            fill_slowly(cupy, array)
        with lt.use_stream(stream):
            np.testing.assert_array_equal(lt.slice_sum(field), [32, 32])
