import gc

import numpy as np
import pytest

import lattice as lt
from tests import oracle
from tests.oracle import EXTENTS

LATTICE = lt.Lattice(EXTENTS)
VALUES = oracle.random_values(EXTENTS, (3, 4))
TORCH_DEVICE = {"cpu": "cpu", "gpu": "cuda"}


def assert_holds(field, values):
    for axis in (0, 3):
        oracle.assert_sums(lt.slice_sum(field, axis), values, 4, axis)
    np.testing.assert_array_equal(field.numpy(), values)


def address(array):
    return (getattr(array, "__cuda_array_interface__", None) or np.asarray(array).__array_interface__)["data"][0]


def test_numpy_is_shared_both_ways():
    view = VALUES[..., ::-1, 1::2]
    field = LATTICE.field(view)
    assert_holds(field, view)
    for back in (field.numpy(), np.asarray(field)):
        assert (address(back), back.strides) == (address(view), view.strides)
    assert address(np.from_dlpack(LATTICE.field(VALUES[..., 1::2]))) == address(VALUES) + 16
    with pytest.raises(lt.ExportError, match="reversed view"):
        np.from_dlpack(field)
    assert not np.shares_memory(np.array(field), view)


def test_a_big_endian_memmap_at_an_odd_offset(tmp_path):
    (tmp_path / "field").write_bytes(b"head!" + VALUES.astype(">c16").tobytes())
    mapped = np.memmap(tmp_path / "field", ">c16", "r", offset=5, shape=VALUES.shape)
    field = LATTICE.field(mapped)
    assert_holds(field, VALUES)
    assert (field.dtype, address(field), field.numpy().flags.writeable) == (np.complex128, address(mapped), False)


def test_memory_lives_as_long_as_anything_that_views_it(device):
    field = LATTICE.field(oracle.place(VALUES.copy(), device))
    gc.collect()
    others = [LATTICE.zeros((3, 4), device=device) for _ in range(4)]
    assert_holds(field, VALUES)
    assert address(field) not in map(address, others)


def test_torch_is_shared_both_ways(device):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(VALUES, device=TORCH_DEVICE[device], requires_grad=True).transpose(-1, -2)[..., 1:, :]
    field = LATTICE.field(tensor)
    assert_holds(field, VALUES.swapaxes(-1, -2)[..., 1:, :])
    back = torch.from_dlpack(field)
    assert (back.data_ptr(), back.stride(), back.device) == (tensor.data_ptr(), tensor.stride(), tensor.device)
    own = torch.from_dlpack(LATTICE.field(VALUES).to(device).copy())
    LATTICE.zeros((3, 4), device=device)
    np.testing.assert_array_equal(own.cpu().numpy(), VALUES)


@pytest.mark.parametrize(
    ("lazy", "values"),
    [
        (lambda tensor: tensor.conj(), VALUES.conj()),
        (lambda tensor: tensor.mH, VALUES.conj().swapaxes(-1, -2)),
        (lambda tensor: tensor.conj().imag, -VALUES.imag),
        (lambda tensor: tensor._neg_view().conj(), -VALUES.conj()),
    ],
    ids=["conj", "adjoint", "negated", "both"],
)
def test_torchs_lazy_views(device, lazy, values):
    torch = pytest.importorskip("torch")
    field = LATTICE.field(lazy(torch.tensor(VALUES, device=TORCH_DEVICE[device])))
    for each in (field, field.copy(), field.to(layout=lt.Planar())):
        assert_holds(each, values)
    with pytest.raises(lt.ExportError, match=r"field\.copy\(\)"):
        torch.from_dlpack(field)


def test_a_tensor_that_moved_is_not_read(device):
    torch = pytest.importorskip("torch")
    tensor = torch.ones(4, device=TORCH_DEVICE[device])
    field = lt.Lattice((4,)).field(tensor)
    assert lt.slice_sum(field).tolist() == [1] * 4
    tensor.resize_(1 << 20)
    with pytest.raises(lt.InvalidValueError, match="wrap it again"):
        lt.slice_sum(field)


def test_tensors_that_are_not_plain_numbers():
    torch = pytest.importorskip("torch")
    for tensor in (torch.ones(4).to_sparse(), torch.ones(4, device="meta"), torch.ones(4, dtype=torch.bfloat16)):
        with pytest.raises(lt.InvalidTypeError):
            lt.Lattice((4,)).field(tensor)


def test_jax_is_shared_both_ways(device):
    jax = pytest.importorskip("jax")
    array = jax.device_put(VALUES, jax.devices(device)[0]) * 2
    field = LATTICE.field(array)
    assert_holds(field, 2 * VALUES)
    assert (field.device[:3], address(field)) == (device, array.unsafe_buffer_pointer())
    own = field.copy()
    for back in (jax.numpy.from_dlpack(own), jax.numpy.asarray(own)):
        assert back.unsafe_buffer_pointer() == address(own)
        np.testing.assert_array_equal(back, 2 * VALUES)
    assert jax.numpy.asarray(field).unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    assert jax.numpy.from_dlpack(field).unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    array.delete()
    with pytest.raises(lt.InvalidValueError, match="deleted or donated"):
        lt.slice_sum(field)
    with pytest.raises(lt.InvalidTypeError, match="outside jit"):
        jax.jit(LATTICE.field)(VALUES)


@pytest.mark.gpu
def test_cupy_is_shared_both_ways():
    cupy = pytest.importorskip("cupy")
    array = cupy.asarray(VALUES)[::-1, ..., 1:]
    field = LATTICE.field(array)
    assert_holds(field, VALUES[::-1, ..., 1:])
    for back, view in [(cupy.asarray(field), array), (cupy.from_dlpack(LATTICE.field(array[::-1])), array[::-1])]:
        assert (back.data.ptr, back.strides) == (view.data.ptr, view.strides)
    with pytest.raises(lt.InvalidTypeError, match=r"field\.numpy\(\)"):
        np.asarray(field)


@pytest.mark.gpu
@pytest.mark.parametrize("start_up", ["autoinit", "autoprimaryctx"])
def test_pycuda_is_shared_both_ways(run_python, start_up):
    script = f"""if True:
        import numpy as np, pycuda.{start_up}, pycuda.gpuarray, lattice as lt
        values = np.arange(24.).reshape(2, 3, 4)
        array = pycuda.gpuarray.to_gpu(values)
        field = lt.Lattice((3, 2)).field(array[:, :, 1:])
        assert (lt.slice_sum(field) == values.sum(1)[:, 1:]).all()
        assert field.gpuarray().ptr == array.ptr + 8
        assert ((2 * field.copy().gpuarray()).get() == 2 * values[:, :, 1:]).all()
        own = lt.Lattice((3, 2)).field(values).to("gpu")
        with lt.use_stream(pycuda.driver.Stream()):
            assert (lt.slice_sum(own) == (array + 0).get().sum(1)).all()
            assert (lt.slice_sum(field) == values.sum(1)[:, 1:]).all()"""
    done = run_python("-c", script)
    assert (done.returncode, done.stderr) == (0, "")
