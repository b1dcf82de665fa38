"""Inner products on each slice, and meson fields."""

import dataclasses

import numpy as np
import pytest

import lattice as lt
from lattice.linalg.tuning import product_tuning
from lattice.qcd import GAMMA_NAMES
from tests.expressions import assert_close
from tests.linalg.tall import SITE, Placed, assert_result, fields, mixed_fields, numbers, sliced_inner, stored_stack
from tests.oracle import EXTENTS, LAYOUTS, SIMD
from tests.qcd.reference import BASIS, G5, GT, GX, GY

FEW = [(0, 0, 0), (1, -2, 1), (-5, 1, 0)]
SHAPE = (*EXTENTS[::-1], *SITE)


def assert_slices(left, right, axis=3, names=None, spin=0, **options):
    """Each side is what is given and its stack of values. `names` stand for the gammas in the library's call."""
    expected = sliced_inner(left[1], right[1], axis, dimensions=left[0][0].lattice.ndim, spin=spin, **options)
    found = lt.slice_inner(left[0], right[0], axis, **options | ({"gammas": names} if names else {}))
    assert_result(found, expected)
    return found


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("axis", range(4))
def test_every_layout_and_axis(device, layout, axis):
    assert_slices(fields(device, 3, layout), fields(device, 2, layout, seed=1), axis)


@pytest.mark.parametrize(
    ("left", "right", "axis"),
    [
        ((3, lt.Planar(), "float32"), (2, lt.EvenOdd(), "float64"), 0),
        ((3, lt.Checkerboard(0)), (2, None, "complex64"), 1),
        ((3, SIMD), (2, lt.Simd((4, 3, 1, 2))), 2),
        ((13, lt.EvenOdd(), "complex64"), (19, SIMD), 3),
    ],
    ids=str,
)
def test_the_sides_may_differ(device, left, right, axis):
    assert_slices(fields(device, *left), fields(device, *right, seed=1), axis)


def test_the_default_axis_is_time_and_axes_have_names(device):
    (a, left), (b, right) = fields(device, 3), fields(device, 2, seed=1)
    assert_result(lt.slice_inner(a, b), sliced_inner(left, right, 3))
    assert_result(lt.slice_inner(a, b, "y", conj=False), sliced_inner(left, right, 1, conj=False))


def test_vectors_with_themselves_are_exactly_hermitian(device):
    a = fields(device, 3)
    found = assert_slices(a, a)
    np.testing.assert_array_equal(found, found.conj().swapaxes(1, 2))


@pytest.mark.parametrize(
    "options",
    [{"momenta": FEW}, {"momenta": [(0, 0, 1), (0, 0, -1)]}, {"gammas": [GX @ GT]}],
    ids=["few", "z", "gamma"],
)
def test_a_meson_field_of_vectors_with_themselves_is_not_mirrored(device, options):
    a = fields(device, 3)
    assert_slices(a, a, **options)


def test_a_mixed_list(device):
    a = mixed_fields(device, [(None, "complex128"), (lt.Planar(), "float32")] * 2 + [(None, "complex128")])
    assert_slices(a, fields(device, 2, seed=1), gammas=[G5, GY], momenta=FEW)


def test_stacked_arrays_and_lists_of_arrays(device):
    a, b = Placed(numbers((3, *SHAPE)), device, "F reversed"), Placed(numbers((2, *SHAPE), seed=1), device, "padded")
    for right in (b.array, [b[0], b[1]]):
        assert_result(lt.slice_inner(a.array, right), sliced_inner(a.given, b.given))


@pytest.mark.parametrize("layout", [lt.Planar(), lt.EvenOdd()], ids=str)
def test_stacked_arrays_in_another_layout(device, layout):
    left, right = numbers((3, *SHAPE)), numbers((2, *SHAPE), seed=1)
    a, b = (Placed(stored_stack(stack, layout), device).array for stack in (left, right))
    assert_result(lt.slice_inner(a, b, "z", lattice=lt.Lattice(EXTENTS), layout=layout), sliced_inner(left, right, 2))


def test_fields_supply_the_lattice_but_not_the_layout(device):
    (a, left), b = fields(device, 3, lt.Planar()), Placed(numbers((2, *SHAPE)), device)
    assert_result(lt.slice_inner(a, b.array), sliced_inner(left, b.given))


@pytest.mark.parametrize(
    ("counts", "names", "matrices"),
    [
        ((3, 2), ["g5", "gx", "gtg5"], [G5, GX, GT @ G5]),
        ((3, 2), None, numbers((2, 4, 4))),
        ((3, 2), GAMMA_NAMES, BASIS),
        ((41, 38), ["gy"], [GY]),
    ],
    ids=["names", "dense", "all", "one for many vectors"],
)
def test_gammas(device, counts, names, matrices):
    assert_slices(fields(device, counts[0]), fields(device, counts[1], seed=1), names=names, gammas=matrices)


@pytest.mark.parametrize(
    ("site", "indices", "spin"), [((4,), None, 0), ((4, 4, 2, 2), None, 0), ((4, 4), "cs", 1)], ids=str
)
def test_gammas_act_on_the_first_spin(device, site, indices, spin):
    left, right = (fields(device, count, site=site, indices=indices, seed=count) for count in (3, 2))
    assert_slices(left, right, gammas=numbers((2, 4, 4)), spin=spin)


@pytest.mark.parametrize(
    ("layout", "axis", "origin"),
    [(None, 3, None), (None, 3, (1, 5, 1, 3)), (lt.Checkerboard(1), 0, (3, 2, 0, 6)), (SIMD, 1, (2, 1, 1, 7))],
    ids=str,
)
def test_a_few_momenta(device, layout, axis, origin):
    left, right = fields(device, 3, layout), fields(device, 2, layout, seed=1)
    assert_slices(left, right, axis, momenta=FEW, origin=origin)


def test_an_origin_alone_turns_the_slices(device):
    assert_slices(fields(device, 3), fields(device, 2, seed=1), origin=(1, 5, 1, 3))


@pytest.mark.parametrize(("layout", "gammas"), [(None, None), (lt.EvenOdd(), [G5, GX])], ids=["plain", "gammas"])
def test_many_momenta_share_their_products(device, layout, gammas):
    left, right = (fields(device, count, layout, seed=count, extents=(8, 6, 10, 4)) for count in (3, 2))
    # One is repeated, and the last is the same as (1, 0, -1).
    momenta = [*lt.momenta(3), (0, 1, 0), (9, -6, 9)]
    assert_slices(left, right, gammas=gammas, momenta=momenta, origin=(7, 2, 3, 1))


@pytest.mark.parametrize(
    ("extents", "axis", "momenta"),
    [((7,), 0, None), ((5, 12), 0, [(1,), (-4,)]), ((3, 4, 2, 5, 6), 3, [(1, -1, 1, 2)])],
)
def test_other_numbers_of_dimensions(device, extents, axis, momenta):
    left, right = (fields(device, count, site=(3,), seed=count, extents=extents) for count in (3, 2))
    assert_slices(left, right, axis, momenta=momenta)


@pytest.mark.parametrize(("form", "beta"), [("C", 0), ("F padded reversed", 2 - 1j)])
@pytest.mark.parametrize("beside", [False, True], ids=["on the host", "beside"])
def test_out(device, form, beta, beside):
    (a, left), (b, right) = fields(device, 3), fields(device, 2, seed=1)
    options = {"gammas": [G5, GY], "momenta": FEW, "origin": (1, 5, 1, 3)}
    expected = sliced_inner(left, right, **options)
    old = numbers(expected.shape)
    out = Placed(old if beta else old * np.nan, device if beside else "cpu", form)
    assert lt.slice_inner(a, b, alpha=0.5j, beta=beta, out=out.array, **options) is out.array
    assert_close(out.read(), 0.5j * expected + beta * old)


def test_a_result_above_a_mebibyte(device):
    left, right = fields(device, 10, site=(4,)), fields(device, 9, site=(4,), seed=1)
    assert assert_slices(left, right, gammas=BASIS, momenta=lt.momenta(1)).nbytes > 1 << 20


@pytest.mark.parametrize(
    ("counts", "options", "scratch_bytes"),
    [
        ((3, 2), {}, 2 << 10),
        ((3, 2), {"momenta": lt.momenta(2), "origin": (1, 2, 3, 4)}, 4 << 10),
        ((10, 9), {"momenta": lt.momenta(1), "gammas": BASIS}, 3 << 20),
    ],
    ids=["slices", "momenta", "a large result"],
)
def test_little_scratch_takes_several_launches(device, monkeypatch, counts, options, scratch_bytes):
    def tuning(device):
        return dataclasses.replace(product_tuning(device), scratch_bytes=scratch_bytes)

    monkeypatch.setattr("lattice.linalg.inner.product_tuning", tuning)
    # Plans are remembered, so no other test may use these extents.
    left, right = (fields(device, count, site=(4,), seed=count, extents=(4, 3, 5, 7)) for count in counts)
    plan = lt.explain(lt.slice_inner, left[0], right[0], 3, **options)
    assert plan.launches > 1
    assert plan.scratch_bytes <= scratch_bytes
    expected = assert_slices(left, right, **options)
    out = Placed(numbers(expected.shape), device, "F")
    lt.slice_inner(left[0], right[0], 3, beta=-1, out=out.array, **options)
    assert_close(out.read(), expected - out.given)
