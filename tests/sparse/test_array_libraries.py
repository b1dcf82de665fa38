"""Arrays of NumPy, PyTorch, JAX, CuPy and PyCUDA, and new arrays in the same library."""

import pickle

import numpy as np
import pytest

import lattice as lt
from tests.sparse.arrays import Parts, added, assert_all_equal, assert_matrix, exact, integers, sample, small
from tests.sparse.calls import MATRICES, NEW, PARTS, WRITING, arrays_of, sources_and_targets

TORCH_DEVICE = {"cpu": "cpu", "gpu": "cuda"}
_SLOW_COPY = """extern "C" __global__ void copy(double* to, const double* from, int count) {
    const long long start = clock64();
    while (clock64() - start < 200000000) {}
    for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
}"""


class Library:
    def __init__(self, name, device):
        self.name, self.device, self.module = name, device, pytest.importorskip(name)

    def array(self, values):
        values = np.array(values)
        if self.name == "torch":
            return self.module.from_numpy(values).to(TORCH_DEVICE[self.device])
        if self.name == "jax":
            return self.module.device_put(values, self.module.devices(self.device)[0])
        return self.module.asarray(values)

    def arrays(self, *values):
        return [self.array(array) for array in values]

    def assert_holds(self, found, expected):
        """Each array is of this library and on this device."""
        like = self.array([0])
        for array, values in zip(found, expected, strict=True):
            assert (type(array), array.device) == (type(like), like.device)
            host = array.get() if self.name == "cupy" else array.cpu() if self.name == "torch" else array
            np.testing.assert_array_equal(np.asarray(host), values, strict=True)

    def assert_parts(self, found, expected):
        """On the CPU a matrix's arrays are NumPy's."""
        (Library("numpy", "cpu") if self.device == "cpu" else self).assert_holds(found, expected)


def libraries(cpu, gpu):
    on_gpu = [pytest.param((name, "gpu"), marks=pytest.mark.gpu) for name in gpu]
    return pytest.fixture(params=[*[(name, "cpu") for name in cpu], *on_gpu], ids="-".join)


@libraries(["numpy", "torch", "jax"], ["cupy", "torch", "jax"])
def library(request):
    return Library(*request.param)


@libraries(["numpy", "torch"], ["cupy", "torch"])
def writable(request):
    return Library(*request.param)


@pytest.fixture
def cupy():
    return Library("cupy", "gpu")


@pytest.mark.parametrize("name", NEW)
def test_new_arrays_are_of_the_same_library(library, name):
    call = NEW[name]
    library.assert_holds(call.run(library.device, *library.arrays(*call.arrays)), call.expected)


@pytest.mark.parametrize("name", MATRICES)
def test_the_arrays_of_a_matrix(library, name):
    call = MATRICES[name]
    library.assert_parts(call.run(library.device, *library.arrays(*call.arrays)), call.expected)


def test_what_comes_of_a_matrix(library):
    matrix, rows = lt.sparse.CSR(*library.arrays(*PARTS.arrays), PARTS.shape), np.int32([5, 0, 5])
    library.assert_parts([matrix.diagonal()], [PARTS.scipy().diagonal()])
    library.assert_parts(arrays_of(matrix[library.array(rows)]), PARTS.rows(rows).arrays)
    library.assert_parts(lt.sparse.copy_rows(matrix), PARTS.arrays)
    library.assert_parts([lt.sparse.row_nnz(matrix)], [np.diff(PARTS.indptr)])
    (diag, offd, col_map), expected = lt.sparse.split(matrix, 300, 600), PARTS.split(300, 600)
    library.assert_parts(
        [*arrays_of(diag), *arrays_of(offd), col_map], [*expected[0].arrays, *expected[1].arrays, expected[2]]
    )
    assert_matrix(pickle.loads(pickle.dumps(matrix)).to("cpu"), PARTS, "cpu")


def test_data_is_changed_by_its_own_library(library):
    matrix, x = lt.sparse.CSR(*library.arrays(*PARTS.arrays), PARTS.shape), exact(997, bits=14)
    library.assert_holds([matrix @ library.array(x)], [PARTS.scipy() @ x])
    matrix.data *= 2
    library.assert_holds([matrix @ library.array(x)], [2 * (PARTS.scipy() @ x)])
    matrix.data = library.array(3 * PARTS.data)
    library.assert_holds([matrix @ library.array(x)], [3 * (PARTS.scipy() @ x)])


def test_the_first_array_chooses_the_library(library):
    keys = np.int32([2, 0, 1])
    field = lt.Lattice((3,)).field(keys).to(library.device)
    library.assert_holds(lt.sparse.sort_by_key(library.array(keys), field), [np.sort(keys)] * 2)
    assert all(isinstance(found, lt.Field) for found in lt.sparse.sort_by_key(field, library.array(keys)))


@pytest.mark.parametrize("name", WRITING)
def test_writing_in_place(writable, name):
    call = WRITING[name]
    sources, targets = (writable.arrays(*group) for group in sources_and_targets(call))
    assert call.run(writable.device, *sources, *targets) is targets[0]
    writable.assert_holds(targets, call.expected)


@pytest.mark.parametrize("name", WRITING)
def test_jax_is_read_only(device, name):
    jax, call = Library("jax", device), WRITING[name]
    given = jax.arrays(*call.arrays)
    with pytest.raises(lt.InvalidValueError, match="read-only"):
        call.run(device, *given)
    jax.assert_holds(given, call.arrays)


def test_empty_arrays(library):
    none, nothing = np.zeros(0, "int32"), np.zeros((0, 3))
    index, values = library.arrays(none, nothing)
    library.assert_holds([lt.sparse.inclusive_scan(index), lt.sparse.narrow(index)], [none, none])
    library.assert_holds(lt.sparse.sort_by_key(index, index, values), [none, none, nothing])
    library.assert_holds(lt.sparse.reduce_by_key(index, index, values), [none, none, nothing])
    library.assert_holds([lt.sparse.indices_to_ptrs(index, 2)], [np.zeros(3, "int32")])
    library.assert_holds([lt.sparse.ptrs_to_indices(library.array(np.zeros(3, "int32")))], [none])


def test_a_matrix_with_no_entries_stays_on_its_device(library):
    expected = small([[], []], 3)
    matrix = lt.sparse.assemble(*library.arrays(expected.indices, expected.indices, expected.data), (2, 3))
    assert matrix.device.startswith(library.device)
    library.assert_parts(arrays_of(matrix), expected.arrays)
    library.assert_holds([matrix @ library.array(np.ones(3))], [np.zeros(2)])


def test_empty_targets_and_indices(writable):
    x, index, values = writable.arrays(np.ones(3), np.zeros(0, "int32"), np.zeros(0))
    assert lt.sparse.fill(values, 1) is values
    assert lt.sparse.ScatterPlan(index, 3).add(x, values) is x
    writable.assert_holds([lt.sparse.scatter_add(x, index, values)], [np.ones(3)])


@pytest.mark.parametrize(
    ("lazy", "eager"),
    [(lambda t: t.conj(), np.conj), (lambda t: t.conj().imag, lambda values: -values.imag)],
    ids=["conj", "neg"],
)
def test_torchs_lazy_views(device, lazy, eager):
    torch, values, index = Library("torch", device), exact(997, "complex128", bits=14), integers(0, 9, 997)
    view, plain, keys = lazy(torch.array(values)), eager(values), torch.array(index)
    assert view.is_conj() or view.is_neg()
    torch.assert_holds([lt.sparse.inclusive_scan(view)], [np.cumsum(plain)])
    torch.assert_holds(lt.sparse.sort_by_key(keys, keys, view)[2:], [plain[np.argsort(index, kind="stable")]])
    torch.assert_holds([PARTS.on(device) @ view], [PARTS.scipy() @ plain])
    x = np.zeros(9, plain.dtype)
    torch.assert_holds([lt.sparse.scatter_add(torch.array(x), keys, view)], [added(x, index, plain)])
    matrix = lt.sparse.CSR(torch.array(np.int32([0, 997])), keys, view, (1, 9))
    torch.assert_parts([matrix.data], [plain])


def test_a_lazy_view_is_not_written_to(device):
    torch, values = Library("torch", device), exact(5, "complex128")
    x = torch.array(values)
    with pytest.raises(lt.InvalidValueError, match="lazily conjugated"):
        lt.sparse.scatter_add(x.conj(), [0], 1j)
    torch.assert_holds([x], [values])


def assert_waits(library, stream, copy_slowly):
    """Each call comes while the write that fills its values still waits in the current stream."""
    calls = [NEW["inclusive_scan"], NEW["sort_by_key"], NEW["matvec"], MATRICES["assemble"]]
    for call in calls:
        *others, values = library.arrays(*call.arrays)
        late = library.array(np.zeros_like(call.arrays[-1]))
        # Compiling would give the write time to finish.
        call.run("gpu", *others, late)
        with stream:
            copy_slowly(late, values)
            library.assert_holds(call.run("gpu", *others, late), call.expected)


@pytest.mark.gpu
def test_cupys_current_stream(cupy):
    kernel = cupy.module.RawKernel(_SLOW_COPY, "copy")
    stream = cupy.module.cuda.Stream(non_blocking=True)
    assert_waits(cupy, stream, lambda to, source: kernel((1,), (64,), (to, source, np.int32(to.size))))


@pytest.mark.gpu
def test_torchs_current_stream():
    torch = Library("torch", "gpu")

    def copy_slowly(to, source):
        torch.module.cuda._sleep(200_000_000)
        to.copy_(source)

    assert_waits(torch, torch.module.cuda.stream(torch.module.cuda.Stream()), copy_slowly)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "index"), [("float64", "int32"), ("float32", "int32"), ("complex128", "int64")])
def test_to_cupy(cupy, device, dtype, index):
    parts = sample("ragged", dtype, index)
    matrix = parts.on(device)
    converted = matrix.to("gpu").to_cupy()
    assert type(converted) is pytest.importorskip("cupyx.scipy.sparse").csr_matrix
    assert (converted.shape, converted.dtype, converted.indices.dtype) == (parts.shape, dtype, "int32")
    np.testing.assert_array_equal(converted.get().toarray(), parts.scipy().toarray())
    for array in arrays_of(converted):
        array.fill(0)
    assert_matrix(matrix, parts, device)


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_from_cupy(cupy, form):
    dense = exact((6, 8)) * (integers(0, 3, (6, 8)) == 0)
    source = pytest.importorskip("cupyx.scipy.sparse").csr_matrix(cupy.array(dense)).asformat(form)
    matrix = lt.sparse.CSR.from_cupy(source)
    source.data.fill(0)
    assert matrix.device.startswith("gpu")
    assert isinstance(matrix.data, cupy.module.ndarray)
    np.testing.assert_array_equal(matrix.to_scipy().toarray(), dense, strict=True)


@pytest.mark.gpu
def test_no_entries_to_cupy_and_back(cupy):
    expected = small([[], []], 3)
    matrix = lt.sparse.CSR.from_cupy(expected.on("gpu").to_cupy())
    assert matrix.shape == expected.shape
    cupy.assert_holds(arrays_of(matrix), expected.arrays)


@pytest.mark.gpu
def test_cupy_gets_no_wrapped_columns(cupy):
    matrix = Parts(np.array([0, 1]), np.array([2**32 + 1]), np.ones(1), (1, 2**40)).on("gpu")
    with pytest.raises((lt.SumOverflowError, lt.InvalidValueError)):
        matrix.to_cupy()


@pytest.mark.gpu
def test_results_outlive_their_matrix(cupy):
    found = arrays_of(lt.sparse.CSR(*cupy.arrays(*PARTS.arrays), PARTS.shape))
    # These would take over the memory if it had been freed.
    other = Parts(PARTS.indptr, 0 * PARTS.indices, 0 * PARTS.data, PARTS.shape)
    assert_all_equal(arrays_of(other.on("gpu")), other.arrays, "gpu")
    cupy.assert_holds(found, PARTS.arrays)


@pytest.mark.gpu
@pytest.mark.parametrize("start_up", ["autoinit", "autoprimaryctx"])
def test_pycuda(run_python, start_up):
    pytest.importorskip("pycuda")
    script = f"""if True:
        import numpy as np, pycuda.{start_up}, lattice as lt
        from pycuda.gpuarray import GPUArray, to_gpu

        def values(*arrays):
            assert all(type(array) is GPUArray for array in arrays), arrays
            return [array.get().tolist() for array in arrays]

        rows, cols, data = (to_gpu(a) for a in (np.int32([2, 0, 2]), np.int32([1, 0, 1]), np.array([1.0, 2, 3])))
        A = lt.sparse.assemble(rows, cols, data, (3, 3))
        assert values(A.indptr, A.indices, A.data, A @ data) == [[0, 1, 1, 2], [0, 1], [2, 4], [2, 0, 8]]
        assert values(*lt.sparse.sort_by_key(rows, cols, data)) == [[0, 2, 2], [0, 1, 1], [2, 1, 3]]
        assert values(lt.sparse.inclusive_scan(data[1:])) == [[2, 5]]
        assert lt.sparse.scatter_add(data, rows, 1.0) is data
        assert values(data) == [[2, 2, 5]]
        assert values(lt.sparse.ptrs_to_indices(to_gpu(np.int32([0, 0])))) == [[]]
        assert values(lt.sparse.inclusive_scan(GPUArray((0,), float))) == [[]]
        assert values(A @ [1.0, 1, 1]) == [[2, 0, 4]]"""
    done = run_python("-c", script)
    assert (done.returncode, done.stderr) == (0, "")
