"""What only a GPU shows: the order of work on streams, indices beyond 32 bits, and older GPUs' code."""

import gc

import numpy as np
import pytest

import lattice as lt

pytestmark = pytest.mark.gpu

_SLOW_FILL = """extern "C" __global__ void fill(double* values, long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {}
    values[threadIdx.x] = cycles > 0;
}"""


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("has_out", [False, True], ids=["to the host", "into out"])
def test_block_inner_follows_work_on_cupys_stream(cupy, has_out):
    a, out, fill = cupy.zeros((32, 2)), cupy.zeros((2, 2)) if has_out else None, cupy.RawKernel(_SLOW_FILL, "fill")
    stream = cupy.cuda.Stream(non_blocking=True)
    # The first round compiles, which would give the write time to finish. The second's takes about half a second.
    for cycles in (0, 1_000_000_000):
        gc.collect()
        cupy.cuda.Device().synchronize()
        with stream:
            fill((1,), (64,), (a, np.int64(cycles)))
            result = lt.block_inner(a, a, out=out)
            still_busy = not stream.done
            found = cupy.asnumpy(result)
    np.testing.assert_array_equal(found, np.full((2, 2), 32))
    assert still_busy == has_out


@pytest.mark.parametrize(("count", "order"), [(1, "C"), (4, "F"), (12, "C")])
def test_more_than_2_to_the_31_elements(cupy, count, order):
    rows = 2**31 // count + 11
    # In our own memory, which CuPy's pool would keep from the later tests.
    field = lt.Lattice((rows * count,)).zeros(dtype="float32", device="gpu")
    flat = cupy.asarray(field)
    flat[:] = 1
    a = flat.reshape(rows, count) if order == "C" else flat.reshape(count, rows).T
    marked = {}
    for index, value in {0: 10, 2**31 - 1: 100, 2**31: -1000, flat.size - 1: 10000}.items():
        flat[index] = value
        row, column = np.unravel_index(index, a.shape, order=order)
        marked.setdefault(int(row), np.ones(count))[column] = value
    special, c = np.array(list(marked.values())), np.arange(1.0, count + 1)
    gram = rows - len(marked) + special.T @ special
    np.testing.assert_array_equal(lt.block_inner(a, a), gram)

    y = lt.block_axpy(a, c)
    assert [y[row].item() for row in marked] == (special @ c).tolist()
    np.testing.assert_array_equal(lt.block_inner(a, y)[:, 0], gram @ c)


@pytest.mark.parametrize(("architecture", "dtype"), [("750", "complex128"), ("800", "complex64"), ("800", "float64")])
def test_the_code_for_older_gpus(run_python, architecture, dtype):
    script = f"""
import lattice as lt
from lattice.runtime.render import Program
from tests.linalg import tall

source = Program.source
Program.source = lambda program: source(program).replace("__CUDA_ARCH__", "{architecture}")
a, b = tall.matrix("gpu", 37, "{dtype}", "F"), tall.matrix("gpu", 11, "{dtype}", seed=1)
tall.assert_result(lt.block_inner(a.array, b.array), tall.inner(a.given, b.given))
"""
    done = run_python("-c", script)
    assert (done.returncode, done.stderr) == (0, "")
