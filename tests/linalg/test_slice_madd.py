"""Y = alpha X C[t] + beta Y, slice by slice."""

import numpy as np
import pytest

import lattice as lt
from tests.expressions import assert_close, values_of
from tests.linalg.tall import NARROW, SITE, WIDE, Placed, fields, numbers, sliced_product, stack_of, stored_stack
from tests.oracle import EXTENTS, SIMD

SHAPE = (*EXTENTS[::-1], *SITE)


@pytest.mark.parametrize(
    ("x", "y", "axis"),
    [
        ((3, None), (2, None), 3),
        ((3, lt.EvenOdd()), (2, lt.EvenOdd()), 0),
        ((3, lt.Checkerboard(1), "complex64"), (2, lt.Checkerboard(1), "complex64"), 1),
        ((3, lt.Checkerboard(0)), (2, lt.Planar()), 0),
        ((19, SIMD, "float32"), (13, None), 2),
    ],
    ids=str,
)
def test_layouts_and_axes(device, x, y, axis):
    c = numbers((EXTENTS[axis], x[0], y[0]))
    (x, stack), (y, old) = fields(device, *x), fields(device, *y, seed=1)
    assert lt.slice_madd(x, c, y, "xyzt"[axis], alpha=2j, beta=-0.5) is y
    assert_close(stack_of(y), 2j * sliced_product(stack, c, axis) - 0.5 * old)


@pytest.mark.parametrize(
    ("widths", "dtype", "form"), [(NARROW, "complex128", "C"), (WIDE, "float64", "F")], ids=["narrow", "wide"]
)
@pytest.mark.parametrize("beside", [False, True], ids=["C on the host", "C beside"])
@pytest.mark.parametrize("beta", [0, 1, -0.3])
def test_stacked_arrays(device, widths, dtype, form, beside, beta):
    x, old = Placed(numbers((widths[0], *SHAPE), dtype), device, form), numbers((widths[1], *SHAPE), dtype, 1)
    y = Placed(old if beta else old * np.nan, device, f"{form} strided")
    c = Placed(numbers((EXTENTS[3], *widths), dtype, 2), device if beside else "cpu")
    assert lt.slice_madd(x.array, c.array, y.array, beta=beta) is y.array
    assert_close(y.read(), sliced_product(x.given, c.given) + beta * old)
    x.assert_untouched()


def test_a_stack_in_another_layout_and_number_of_dimensions(device):
    stack, old, c, layout = numbers((3, 6, 10, 5)), numbers((2, 6, 10, 5), seed=1), numbers((10, 3, 2)), lt.Planar()
    x, y = (Placed(stored_stack(values, layout, 2), device) for values in (stack, old))
    lt.slice_madd(x.array, c, y.array, 0, lattice=lt.Lattice((10, 6)), layout=layout)
    assert_close(y.read(), stored_stack(sliced_product(stack, c, 0, 2) + old, layout, 2))


def test_new_fields_are_like_x(device):
    (x, stack), c = fields(device, 3, lt.Checkerboard(1), "complex64", indices="sc"), numbers((EXTENTS[1], *NARROW))
    y = lt.slice_madd(x, c, axis="y", alpha=-2)
    assert [(v.layout, v.dtype, v.indices, v.device) for v in y] == [(x[0].layout, x[0].dtype, "sc", x[0].device)] * 2
    assert_close(stack_of(y), -2 * sliced_product(stack, c, 1))


def test_c_without_its_last_axis_makes_one_field(device):
    (x, stack), c = fields(device, 3), numbers((EXTENTS[3], 3))
    assert_close(values_of(lt.slice_madd(x, c)), sliced_product(stack, c[..., None])[0])
