"""alpha, beta and out of block_inner."""

import numpy as np
import pytest

import lattice as lt
from tests.expressions import assert_close
from tests.linalg.tall import NARROW, WIDE, Placed, assert_result, inner, matrix, numbers


@pytest.fixture(params=["host", "beside"])
def home(request, device):
    """Where out lies."""
    return "cpu" if request.param == "host" else device


@pytest.mark.parametrize(
    ("widths", "dtype", "form", "alpha", "beta"),
    [
        (NARROW, "complex128", "C", 1, 1),
        (NARROW, "float64", "F padded", -2, 0.5),
        (NARROW, "complex128", "misaligned", 1j, -1),
        (NARROW, "float64", "swapped", 3, 2),
        (WIDE, "complex128", "strided reversed", 0.5 - 2j, 1 + 3j),
        (WIDE, "complex128", "F", 0, 2),
    ],
    ids=str,
)
def test_out_is_scaled_and_added_to(device, home, widths, dtype, form, alpha, beta):
    a, b = matrix(device, widths[0], dtype), matrix(device, widths[1], dtype, seed=1)
    out = Placed(numbers(widths, dtype, 2), home, form)
    assert lt.block_inner(a.array, b.array, alpha=alpha, beta=beta, out=out.array) is out.array
    assert_close(out.read(), alpha * inner(a.given, b.given) + beta * out.given)


@pytest.mark.parametrize("form", ["C", "F strided", "misaligned"])
def test_beta_zero_ignores_a_nan_in_out(device, home, form):
    a, b = matrix(device, 3), matrix(device, 2, seed=1)
    out = Placed(np.full(NARROW, complex(np.nan, np.inf)), home, form)
    lt.block_inner(a.array, b.array, out=out.array)
    np.testing.assert_array_equal(out.read(), lt.block_inner(a.array, b.array))
    assert_close(out.read(), inner(a.given, b.given))


@pytest.mark.parametrize("alpha", [-3, np.float32(0.5), 2 - 1j])
def test_alpha_may_make_a_real_product_complex(device, alpha):
    a, b = matrix(device, 3, "float64"), matrix(device, 2, "float64", seed=1)
    assert_result(lt.block_inner(a.array, b.array, alpha=alpha), alpha * inner(a.given, b.given))


def test_a_real_product_goes_into_a_complex_out(device, home):
    a, b, out = matrix(device, 3, "float64"), matrix(device, 2, "float64", seed=1), Placed(numbers(NARROW), home)
    lt.block_inner(a.array, b.array, beta=1j, out=out.array)
    assert_close(out.read(), inner(a.given, b.given) + 1j * out.given)


def test_what_is_added_to_a_gram_matrix_need_not_be_hermitian(device, home):
    a, out = matrix(device, 3), Placed(numbers((3, 3), seed=1), home)
    lt.block_inner(a.array, a.array, alpha=1 + 2j, beta=-1j, out=out.array)
    assert_close(out.read(), (1 + 2j) * inner(a.given, a.given) - 1j * out.given)


def test_vectors_with_no_entries_still_scale_out(device, home):
    out = Placed(numbers(NARROW), home)
    lt.block_inner(matrix(device, 3, rows=0).array, matrix(device, 2, rows=0).array, beta=2, out=out.array)
    np.testing.assert_array_equal(out.read(), 2 * out.given)


def test_a_known_call_writes_to_its_new_out(device, home):
    a, b, out = matrix(device, 3), matrix(device, 2, seed=1), Placed(numbers((3, *NARROW)), home)
    for k in (0, 2, 0):
        lt.block_inner(a.array, b.array, alpha=k + 1, beta=1, out=out[k])
    assert_close(out.read(), out.given + np.multiply.outer([2, 0, 3], inner(a.given, b.given)))
