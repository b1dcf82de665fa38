"""Y = alpha X C + beta Y, for whole vectors."""

import numpy as np
import pytest

import lattice as lt
from tests.expressions import assert_close, compiles, values_of, widened
from tests.linalg.tall import (
    NARROW,
    ROWS,
    WIDE,
    Placed,
    columns,
    fields,
    matrix,
    mixed_fields,
    numbers,
    on_host,
    stack_of,
)


def assert_updates(x, c, y, alpha=1, beta=1):
    assert lt.block_axpy(x.array, c.array, y.array, alpha=alpha, beta=beta) is y.array
    expected = alpha * widened(x.given) @ widened(c.given) + (beta * widened(y.given) if beta else 0)
    assert_close(y.read(), expected, np.abs(expected).max(initial=0))
    x.assert_untouched()
    c.assert_untouched()


@pytest.mark.parametrize(
    ("x", "y", "c_dtype"),
    [
        ((1, "float64", "C"), (1, "float64", "C"), "float64"),
        ((8, "float32", "F"), (2, "float32", "F padded"), "float64"),
        ((2, "complex64", "padded"), (7, "complex64", "F"), "complex128"),
        ((4, "float64", "F reversed"), (4, "complex128", "padded"), "complex128"),
        ((3, "complex128", "swapped"), (2, "complex64", "strided misaligned"), "float64"),
        ((9, "float32", "C"), (1, "float64", "strided"), "float64"),
        ((1, "complex128", "C"), (17, "complex128", "F padded"), "complex128"),
        ((19, "complex64", "F misaligned"), (13, "complex128", "reversed swapped"), "float64"),
        ((130, "float64", "F"), (33, "float32", "padded"), "float64"),
        ((67, "float32", "C"), (129, "complex64", "F"), "complex128"),
    ],
    ids=str,
)
def test_widths_dtypes_and_views(device, x, y, c_dtype):
    c = Placed(numbers((x[0], y[0]), c_dtype, 2), "cpu")
    assert_updates(matrix(device, *x, rows=523), c, matrix(device, *y, seed=1, rows=523), -0.7, 0.3)


@pytest.mark.parametrize("widths", [NARROW, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("beside", [False, True], ids=["C on the host", "C beside"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (-1, 1), (2 - 1j, 0.5j)])
def test_scales(device, widths, beside, alpha, beta):
    old = numbers((ROWS, widths[1]), seed=1) if beta else np.full((ROWS, widths[1]), complex(np.nan, np.inf))
    c = Placed(numbers(widths, seed=2), device if beside else "cpu")
    assert_updates(matrix(device, widths[0]), c, Placed(old, device), alpha, beta)


@pytest.mark.parametrize(
    ("widths", "dtype", "form"), [(NARROW, "float32", "F strided"), (WIDE, "complex64", "reversed padded")], ids=str
)
def test_c_may_be_any_view(device, widths, dtype, form):
    c = Placed(numbers(widths, dtype, 2), device, form)
    assert_updates(matrix(device, widths[0]), c, matrix(device, widths[1], seed=1))


@pytest.mark.parametrize("widths", [NARROW, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("rows", [0, 1, 31, 5003])
def test_any_length(device, widths, rows):
    x, y = matrix(device, widths[0], rows=rows), matrix(device, widths[1], seed=1, rows=rows)
    assert_updates(x, Placed(numbers(widths), "cpu"), y)


@pytest.mark.parametrize(("m", "n", "beta"), [(0, 2, 0), (0, 2, 1), (0, 2, -2j), (3, 0, 1)])
def test_with_no_vectors_y_is_only_scaled(device, m, n, beta):
    assert_updates(matrix(device, m), Placed(numbers((m, n)), "cpu"), matrix(device, n), beta=beta)


def test_a_combination_of_no_vectors_is_zero(device):
    x = matrix(device, 0).array
    if device == "gpu":
        with pytest.raises(lt.InvalidValueError, match="give Y"):
            lt.block_axpy(x, np.zeros((0, 2)))
    else:
        np.testing.assert_array_equal(lt.block_axpy(x, np.zeros((0, 2))), np.zeros((ROWS, 2), complex), strict=True)


def test_a_flat_c_makes_one_vector(device):
    x, y = matrix(device, 3), Placed(numbers((ROWS,), seed=1), device)
    assert_updates(x, Placed(numbers((3,)), device), y)
    assert_close(on_host(lt.block_axpy(x.array, [1, 2j, -3], alpha=2)), 2 * x.given @ [1, 2j, -3])


@pytest.mark.parametrize("order", ["C", "F"])
def test_interleaved_columns_of_one_matrix(device, order):
    v, c = matrix(device, 5, form=order), numbers(NARROW)
    lt.block_axpy(v[:, ::2], c, v[:, 1::2])
    found = v.read()
    np.testing.assert_array_equal(found[:, ::2], v.given[:, ::2])
    assert_close(found[:, 1::2], v.given[:, ::2] @ c + v.given[:, 1::2])


def test_a_known_call_uses_its_new_memory(device):
    def update(seed):
        c = Placed(numbers(NARROW, seed=seed), "cpu")
        assert_updates(matrix(device, 3, seed=seed), c, matrix(device, 2, seed=seed + 1), seed, -seed)

    update(1)
    with compiles(device):
        update(3)


def test_c_is_read_anew_in_each_call(device):
    x, y, c = matrix(device, 3), matrix(device, 2, seed=1), numbers(NARROW)
    expected = y.given.copy()
    for _ in range(3):
        lt.block_axpy(x.array, c, y.array)
        expected += x.given @ c
        c *= 2j
    assert_close(y.read(), expected)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ((3, None), (2, None)),
        ((19, lt.Planar(), "complex64"), (13, lt.EvenOdd(), "complex64")),
        ((3, lt.Checkerboard(1)), (2, lt.Checkerboard(1))),
        # The sites that X lacks are still scaled.
        ((3, lt.Checkerboard(0)), (2, None)),
    ],
    ids=str,
)
def test_lists_of_fields(device, x, y):
    c, (x, stack), (y, old) = numbers((x[0], y[0])), fields(device, *x), fields(device, *y, seed=1)
    assert lt.block_axpy(x, c, y, alpha=-1, beta=2j) is y
    assert_close(columns(stack_of(y)), 2j * columns(old) - columns(stack) @ c)


def test_a_mixed_list_scales_y_once(device):
    x, stack = mixed_fields(device, [(None, "complex128"), (lt.Planar(), "float32")] * 2 + [(None, "complex128")])
    (y, old), c = fields(device, 2, seed=1), Placed(numbers((5, 2)), device)
    lt.block_axpy(x, c.array, y, beta=3)
    assert_close(columns(stack_of(y)), 3 * columns(old) + columns(stack) @ c.given)


@pytest.mark.parametrize("second", ["float64", "float32"], ids=["alike", "mixed"])
def test_a_single_precision_y_is_rounded_once(device, second):
    x, y = [Placed(np.ones(ROWS, dtype), device) for dtype in ("float64", second)], Placed(np.ones(ROWS, "f4"), device)
    # The terms cancel, and a float32 cannot hold the sum between them.
    lt.block_axpy([member.array for member in x], [1e9 + 1, -1e9], y.array)
    np.testing.assert_array_equal(y.read(), 2)


@pytest.mark.parametrize("form", ["C", "F padded"])
def test_a_mixed_list_updates_a_single_precision_matrix(device, form):
    x = [Placed(numbers((ROWS,), dtype, seed), device) for seed, dtype in enumerate(["float32", "complex128"] * 2)]
    y, c = matrix(device, 3, "complex64", form), numbers((4, 3))
    lt.block_axpy([member.array for member in x], c, y.array, alpha=2, beta=-1j)
    expected = 2 * np.column_stack([member.given for member in x]) @ c - 1j * y.given
    np.testing.assert_allclose(y.read(), expected, rtol=1e-7)


def test_parts_of_a_field_are_written_in_place(device):
    (x, stack), ((y,), (expected,)), c = fields(device, 3), fields(device, 1, site=(3, 4, 3), seed=1), numbers(NARROW)
    lt.block_axpy(x, c, [y[2], y[0]])
    expected[..., [2, 0], :, :] += np.einsum("m...sc,mn->...nsc", stack, c)
    assert_close(values_of(y), expected)


def test_new_fields_are_like_x(device):
    (x, stack), c = fields(device, 3, lt.Planar(), "float32", indices="sc"), numbers(NARROW)
    y = lt.block_axpy(x, c)
    assert type(y) is list
    assert {(v.layout, v.dtype.name, v.indices, v.device) for v in y} == {(lt.Planar(), "complex64", "sc", x[0].device)}
    assert_close(columns(stack_of(y)), columns(stack) @ c)


def test_a_flat_c_makes_one_field(device):
    (x, stack), c = fields(device, 3), numbers((3,))
    assert_close(values_of(lt.block_axpy(x, c)), np.tensordot(c, stack, 1))
