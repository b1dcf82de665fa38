"""Vectors of NumPy, PyTorch, JAX and CuPy, and new vectors in the same library."""

import numpy as np
import pytest

import lattice as lt
from tests.expressions import assert_close, widened
from tests.linalg.tall import NARROW, ROWS, SITE, Placed, assert_result, inner, numbers, sliced_product
from tests.oracle import EXTENTS

TORCH_DEVICE = {"cpu": "cpu", "gpu": "cuda"}


class Library:
    def __init__(self, name, device):
        self.name, self._device, self._module = name, device, pytest.importorskip(name)

    def array(self, values):
        if self.name == "torch":
            return self._module.from_numpy(values).to(TORCH_DEVICE[self._device])
        if self.name == "jax":
            return self._module.device_put(values, self._module.devices(self._device)[0])
        return self._module.asarray(values)

    def values(self, array, like):
        """In the same order, of an array that must be of the type and device of `like`."""
        assert (type(array), array.device) == (type(like), like.device)
        if self.name == "torch":
            return array.cpu().numpy()
        return array.get(order="A") if self.name == "cupy" else np.asarray(array)


@pytest.fixture(
    params=[
        *[(name, "cpu") for name in ("numpy", "torch", "jax")],
        *[pytest.param((name, "gpu"), marks=pytest.mark.gpu) for name in ("cupy", "torch", "jax")],
    ],
    ids="-".join,
)
def library(request):
    return Library(*request.param)


@pytest.mark.parametrize(
    ("order", "dtype", "c_dtype", "result"),
    [
        ("C", "complex128", "complex128", "complex128"),
        ("F", "float32", "float64", "float32"),
        ("C", "float32", "complex128", "complex64"),
    ],
)
def test_a_new_matrix_has_the_order_and_precision_of_x(library, order, dtype, c_dtype, result):
    values, c = np.asarray(numbers((ROWS, 3), dtype), order=order), numbers(NARROW, c_dtype)
    x = library.array(values)
    found = library.values(lt.block_axpy(x, library.array(c)), x)
    assert found.dtype == result
    # JAX has only the one order.
    assert found.flags["C" if library.name == "jax" else order]
    assert_close(found, widened(values) @ c)


def test_a_list_makes_a_list(library):
    values, c = numbers((3, 7, 11)), numbers(NARROW)
    x = [library.array(member) for member in values]
    y = lt.block_axpy(x, c)
    assert type(y) is list
    assert_close(np.stack([library.values(member, x[0]) for member in y]), np.tensordot(c.T, values, 1))


def test_a_stack_makes_a_stack(library):
    values, c = numbers((3, *EXTENTS[::-1], *SITE), "complex64"), numbers((EXTENTS[3], *NARROW))
    x = library.array(values)
    found = library.values(lt.slice_madd(x, c), x)
    assert found.dtype == values.dtype
    assert_close(found, sliced_product(values, c))


def test_orthonormal_vectors_stay_in_their_library(library):
    values = numbers((ROWS, 3))
    a = library.array(values)
    q, r = lt.orthonormalize(a, return_r=True)
    assert_close(library.values(q, a) @ r, values)
    assert_result(lt.block_inner(q, q), np.eye(3, dtype=complex))


@pytest.mark.parametrize(
    ("lazy", "eager"),
    [(lambda t: t.conj(), np.conj), (lambda t: t.conj().imag, lambda values: -values.imag)],
    ids=["conj", "neg"],
)
def test_torchs_lazy_views(device, lazy, eager):
    torch = Library("torch", device)
    a, b, c = numbers((ROWS, 3)), numbers((ROWS, 2), seed=1), numbers(NARROW)
    x, y, coefficients = (lazy(torch.array(values)) for values in (a, b, c))
    assert x.is_conj() or x.is_neg()
    assert_result(lt.block_inner(x, torch.array(b)), inner(eager(a), b))
    assert_result(lt.block_inner(x, y), inner(eager(a), eager(b)))
    target = Placed(b, device)
    lt.block_axpy(x, coefficients, target.array)
    assert_close(target.read(), eager(a) @ eager(c) + b)


def test_a_tensor_is_not_the_same_as_its_lazy_conjugate(device):
    values = numbers((ROWS, 3))
    a = Library("torch", device).array(values)
    assert_result(lt.block_inner(a, a.conj()), inner(values, values.conj()))


def test_a_lazy_view_is_not_written_to(device):
    torch, values = Library("torch", device), numbers((ROWS, 2))
    y = torch.array(values.copy())
    with pytest.raises(lt.InvalidValueError, match="Y is a lazily conjugated"):
        lt.block_axpy(torch.array(numbers((ROWS, 3))), numbers(NARROW), y.conj())
    np.testing.assert_array_equal(y.cpu().numpy(), values)
