"""Inner products of vectors that are given as fields or in lists."""

import numpy as np
import pytest

import lattice as lt
from tests.expressions import assert_close, compiles, sample
from tests.linalg.tall import Placed, assert_result, columns, fields, inner, matrix, mixed_fields, numbers
from tests.oracle import SIMD

MIXED = [(None, "complex128"), (lt.Planar(), "float32")] * 2 + [(None, "complex128")]


def assert_inner(left, right, conj=True):
    """Each side is what is given and its stack of values."""
    found = lt.block_inner(left[0], right[0], conj=conj)
    assert_result(found, inner(columns(left[1]), columns(right[1]), conj))
    return found


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, None), (2, None)),
        ((19, lt.Planar(), "complex64"), (13, lt.EvenOdd())),
        ((3, SIMD, "float32"), (2, lt.Checkerboard(0))),
        ((3, lt.Checkerboard(1)), (2, lt.Checkerboard(1))),
        ((3, lt.EvenOdd()), (2, lt.Checkerboard(1))),
    ],
    ids=str,
)
def test_lists_of_fields(device, left, right):
    assert_inner(fields(device, *left), fields(device, *right, seed=1))


def test_opposite_checkerboards_are_orthogonal(device):
    even, odd = fields(device, 3, lt.Checkerboard(0)), fields(device, 2, lt.Checkerboard(1))
    assert not assert_inner(even, odd).any()


def test_members_may_differ_in_dtype_and_layout(device):
    (a, left), (b, right), out = mixed_fields(device, MIXED), fields(device, 2, seed=1), Placed(numbers((5, 2)), device)
    expected = assert_inner((a, left), (b, right))
    lt.block_inner(a, b, alpha=2j, beta=-1, out=out.array)
    assert_close(out.read(), 2j * expected - out.given)


@pytest.mark.parametrize("conj", [True, False])
def test_a_mixed_list_with_itself_is_exactly_hermitian(device, conj):
    a = mixed_fields(device, MIXED)
    found = assert_inner(a, a, conj)
    np.testing.assert_array_equal(found, found.conj().T if conj else found.T)


def test_a_field_on_its_own_is_one_vector(device):
    field, values = sample(device, (4, 3), seed=7)
    assert_inner(fields(device, 3), (field, values[None]))


def test_parts_of_a_field_are_read_in_place(device):
    field, values = sample(device, (3, 4, 3), seed=7)
    parts, right = ([field[k] for k in (2, 0, 1)], np.moveaxis(values, 4, 0)[[2, 0, 1]]), fields(device, 2)
    # Evaluating them would need a kernel besides the product's two.
    with compiles(device, at_most=2):
        assert_inner(parts, right)


def test_expressions_are_evaluated_in_double_precision(device):
    (u, v), values = fields(device, 2, dtype="complex64", seed=1)
    assert_inner(fields(device, 3), ([u * v, v * v], values * values[1]))


def test_a_list_of_arrays_of_any_one_shape(device):
    left, right = numbers((3, 7, 5, 11)), numbers((2, 7, 5, 11), "float32", 1)
    a = [Placed(values, device, form).array for values, form in zip(left, ["C", "F reversed", "C"], strict=True)]
    assert_inner((a, left), (tuple(Placed(values, device, "padded").array for values in right), right))


def test_one_member_may_be_misaligned(device):
    left, right = numbers((3, 1009), "float64"), numbers((2, 1009), "float64", 1)
    a = [Placed(values, device, form).array for values, form in zip(left, ["C", "misaligned", "C"], strict=True)]
    assert_inner((a, left), ([Placed(values, device).array for values in right], right))


@pytest.mark.parametrize(("layout", "order"), [(lt.Planar(), "C"), (lt.Checkerboard(1), "F")], ids=str)
def test_rows_beside_fields_are_lexicographic(device, layout, order):
    right = fields(device, 2, layout)
    stack = numbers((3, *right[1].shape[1:]), seed=5)
    assert_inner((Placed(columns(stack), device, order).array, stack), right)


def test_a_known_call_reads_its_new_members(device):
    (a, left), right = fields(device, 5), fields(device, 2, seed=1)
    assert_inner((a[:3], left[:3]), right)
    with compiles(device):
        for chosen in ([0, 1, 4], [2, 1, 0], [3, 3, 3], [0, 1, 2]):
            assert_inner(([a[k] for k in chosen], left[chosen]), right)


@pytest.mark.parametrize("rows", [1, 5])
def test_many_short_vectors(device, rows):
    a = matrix(device, 13, form="F", rows=rows)
    members = [a[:, n] for n in range(13)]
    assert_result(lt.block_inner(members, members), inner(a.given, a.given))


def test_expressions_keep_their_own_precision(device):
    (a, b), _ = fields(device, 2, dtype="complex64")
    assert lt.block_axpy([2 * a, b.conj()], [1, 1]).dtype == np.complex64
    with pytest.raises(lt.DependentVectorsError, match="vector 2"):
        lt.orthonormalize([2 * member for member in (a, b, (0.3 * a + 0.7 * b).eval())])


def test_the_sides_must_agree_on_the_spin_axis(device):
    left, right = (lt.Lattice((2, 3)).zeros((4, 4), device=device, indices=indices) for indices in ("s-", "-s"))
    with pytest.raises(lt.InvalidValueError, match="first spin"):
        lt.slice_inner(left, right, gammas=["gx"])
