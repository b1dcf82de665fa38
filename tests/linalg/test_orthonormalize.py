import numpy as np
import pytest

import lattice as lt
from tests.expressions import assert_close, values_of, widened
from tests.linalg.tall import Placed, columns, fields, inner, mixed_fields, numbers, on_host, stack_of

ROWS = 307


def conditioned(count, condition, dtype="complex128"):
    """Singular values that fall evenly from 1 to 1 / condition, in every column alike."""
    u, v = (np.linalg.qr(widened(numbers((rows, count), dtype, rows))).Q for rows in (ROWS, count))
    return (u * np.geomspace(1, 1 / condition, count) @ v).astype(dtype)


def assert_factors(q, r, values, tolerance=1e-13):
    np.testing.assert_allclose(inner(q, q), np.eye(len(r)), rtol=0, atol=tolerance)
    np.testing.assert_array_equal(r, np.triu(r))
    assert (r.diagonal().real > 0).all()
    assert not r.diagonal().imag.any()
    # Column by column, so that a short one cannot hide behind a long one.
    errors = np.linalg.norm(widened(q) @ r - values, axis=0) / np.linalg.norm(widened(values), axis=0)
    assert errors.max() < tolerance


def assert_orthonormalizes(values, device, form="C", tolerance=1e-13):
    a = Placed(values, device, form)
    q, r = lt.orthonormalize(a.array, return_r=True)
    q = on_host(q)
    assert (q.shape, q.dtype, r.dtype) == (values.shape, values.dtype, widened(values).dtype)
    assert_factors(q, r, values, tolerance)
    a.assert_untouched()
    return q


@pytest.mark.parametrize(
    ("count", "dtype", "order"), [(3, "complex128", "C"), (12, "float64", "F"), (70, "complex128", "C")]
)
@pytest.mark.parametrize("condition", [1.5, 1e5, 1e10])
def test_ill_conditioned_vectors(device, count, dtype, order, condition):
    assert_orthonormalizes(conditioned(count, condition, dtype), device, order)


@pytest.mark.parametrize("angle", [1e-4, 1e-6, 1e-8, 1e-10])
def test_the_first_two_vectors_may_be_nearly_parallel(device, angle):
    values = numbers((ROWS, 12), "float64")
    values[:, 1] = values[:, 0] + angle * values[:, 1]
    assert_orthonormalizes(values, device, "F")


def test_the_result_is_that_of_numpys_qr(device):
    values = numbers((ROWS, 3))
    q, r = np.linalg.qr(values)
    assert_close(on_host(lt.orthonormalize(Placed(values, device).array)), q * np.sign(r.diagonal().real))


def test_as_many_vectors_as_entries(device):
    assert_orthonormalizes(numbers((3, 3)), device)


def test_the_lengths_of_the_vectors_do_not_matter(device):
    assert_orthonormalizes(conditioned(12, 1e6, "float64") * np.geomspace(1e120, 1e-120, 12), device, "F")


@pytest.mark.parametrize("condition", [1.5, 1e4])
def test_single_precision(device, condition):
    assert_orthonormalizes(conditioned(6, condition, "complex64"), device, tolerance=1e-6)


def test_a_list_of_fields(device):
    given, stack = fields(device, 3, lt.Checkerboard(1), indices="sc")
    q, r = lt.orthonormalize(given, return_r=True)
    assert [(v.layout, v.indices, v.device) for v in q] == [(lt.Checkerboard(1), "sc", given[0].device)] * 3
    assert_factors(columns(stack_of(q)), r, columns(stack))
    np.testing.assert_array_equal(stack_of(given), stack)


def test_a_mixed_list(device):
    given, stack = mixed_fields(device, [(None, "complex128"), (lt.Planar(), "float32")] * 2 + [(None, "complex128")])
    q, r = lt.orthonormalize(given, return_r=True)
    assert_factors(columns(stack_of(q)), r, columns(stack))


def test_one_field_is_normalised(device):
    (field,), (values,) = fields(device, 1)
    assert_close(values_of(lt.orthonormalize(field)), values / np.linalg.norm(values))


def test_no_vectors():
    assert lt.orthonormalize([]) == []
    q, r = lt.orthonormalize(np.zeros((ROWS, 0)), return_r=True)
    assert (q.shape, r.shape) == ((ROWS, 0), (0, 0))


def assert_dependent(values, device, form, index):
    a = Placed(values, device, form)
    with pytest.raises(lt.DependentVectorsError, match=f"vector {index} ") as caught:
        lt.orthonormalize(a.array)
    assert caught.value.index == index
    assert isinstance(caught.value, np.linalg.LinAlgError)
    a.assert_untouched()


@pytest.mark.parametrize(
    ("count", "dtype", "order"), [(12, "float64", "F"), (6, "complex64", "C"), (70, "complex128", "C")]
)
@pytest.mark.parametrize(
    ("index", "weights"),
    [(1, [1]), (-1, [0, 0, 1]), (4, [0.3, -2, 0, 1e-3]), (3, [0, 1e8]), (0, []), (-2, [])],
    ids=["duplicate", "duplicate at the end", "combination", "multiple", "zero at the start", "zero"],
)
def test_a_dependent_vector_is_named(device, count, dtype, order, index, weights):
    values = numbers((ROWS, count), dtype)
    values[:, index] = values[:, : len(weights)] @ np.array(weights)
    assert_dependent(values, device, order, index % count)


@pytest.mark.parametrize("rows", [0, 2, 11])
def test_more_vectors_than_entries(device, rows):
    assert_dependent(numbers((rows, 12), "float64"), device, "F", rows)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_norm_that_is_not_finite(device, value):
    values = numbers((ROWS, 3))
    values[-1, 1] = value
    with pytest.raises(lt.InvalidValueError, match="vector 1 has a NaN or an infinity in it, or is too large"):
        lt.orthonormalize(Placed(values, device).array)
