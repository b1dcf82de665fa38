import numpy as np
import pytest

import lattice as lt
from lattice import qcd
from tests import oracle
from tests.gauge_files import random_links
from tests.oracle import EXTENTS
from tests.qcd import quarks
from tests.qcd.quarks import PROPAGATOR, times_unit
from tests.qcd.reference import G5, GT, GX, ONE, ahead, assert_close, field, meson, projected

LINKS, SITE = random_links(EXTENTS), (1, 4, 1, 5)
T, Z, Y, X = np.indices(EXTENTS[::-1])


def wave(momentum, origin=(0, 0, 0)):
    turns = sum(n * (x - x0) / size for n, x, x0, size in zip(momentum, (X, Y, Z), origin, EXTENTS, strict=False))
    return np.exp(2j * np.pi * turns)


@pytest.fixture
def U(device):
    return field(LINKS, device)


@pytest.mark.parametrize("colours", [2, 3])
def test_a_point_source(device, colours):
    links = LINKS[..., :colours, :colours].astype("F")
    source = qcd.point_source(field(links, device, lt.EvenOdd()), SITE)
    assert (source.source, source.indices, source.device[:3]) == (SITE, "sscc", device)
    np.testing.assert_array_equal(source.numpy(), quarks.point_source(links, SITE))


@pytest.mark.parametrize("t", [0, 5, -1])
def test_a_wall_source(U, t):
    source = qcd.wall_source(U, t)
    assert source.source == (0, 0, 0, t % 8)
    np.testing.assert_array_equal(source.numpy(), times_unit(t % 8 == T))


def test_a_momentum_source(U):
    source = qcd.momentum_source(U, (1, -2, 2001), 3)
    assert source.source == (0, 0, 0, 3)
    assert_close(source.numpy(), times_unit((T == 3) * wave((1, -2, 1))))


def test_a_z2_source(U):
    whole = qcd.z2_source(U, None, seed=1)
    signs = whole.numpy()[..., 0, 0, 0, 0]
    assert whole.source is None and set(signs.flat) == {1, -1} and abs(signs.mean()) < 0.2
    np.testing.assert_array_equal(whole.numpy(), times_unit(signs))
    np.testing.assert_array_equal(whole.numpy(), qcd.z2_source(field(LINKS, "cpu"), None, seed=1).numpy())
    wall = qcd.z2_source(U, 6, seed=1)
    assert wall.source == (0, 0, 0, 6)
    np.testing.assert_array_equal(wall.numpy(), times_unit((T == 6) * signs))
    for options in ({"seed": 2}, {"seed": 1, "draw": 1}):
        assert abs((qcd.z2_source(U, None, **options).numpy()[..., 0, 0, 0, 0] * signs).mean()) < 0.2


@pytest.mark.parametrize(
    ("layout", "gamma", "origin"), [(None, "gtg5", None), (lt.Checkerboard(1), GT @ G5, (3, 1, 0, 2))]
)
def test_a_sequential_source(device, layout, gamma, origin):
    S = field(oracle.random_values(EXTENTS, PROPAGATOR), device, layout)
    S.source = SITE
    source = qcd.sequential_source(S, 2, gamma, (1, -1, 1), origin)
    assert source.source == (origin or SITE)
    expected = np.einsum("...,ik,...kjab->...ijab", (T == 2) * wave((1, -1, 1), origin or SITE), GT @ G5, S.numpy())
    assert_close(source.numpy(), expected)


def test_a_scalar_insertion_is_the_derivative_by_the_mass(U):
    """The sink lies beyond the boundary, and has momentum -n."""
    D, n = qcd.Wilson(U, 0.5, 1.2), (1, -1, 0)
    S = D.propagator(SITE)
    found = qcd.three_point(S, D.propagator(qcd.sequential_source(S, 0, momentum=n)), ["1"], source_gamma="g5")
    source = quarks.point_source(LINKS, SITE)
    lighter, own, heavier = (quarks.propagator(LINKS, source, 0.5 + step, 1.2) for step in (-1e-4, 0, 1e-4))
    slope = projected(meson((heavier - lighter) / 2e-4, own, [(G5, G5)]), [(-1, 1, 0)], SITE)
    assert found.sum() == pytest.approx(-slope[0, 0, 3], rel=1e-6)


def test_the_conserved_charge_steps_by_the_two_point_function(device, U):
    """The vector Ward identity, with the point-split current in time."""
    D, sink = qcd.Wilson(U, 0.5, 1.2), 3
    S = D.propagator()
    through = D.propagator(qcd.sequential_source(S, sink, "g5", (1, 0, 0)))
    link = quarks.with_phases(LINKS, quarks.ANTIPERIODIC)[..., 3, None, None, :, :]
    hopped = [field(link @ ahead(own.numpy(), 3), device) for own in (S, through)]
    charge = qcd.three_point(S, hopped[1], [(ONE + GT) / 2], source_gamma=GX)[0]
    charge -= qcd.three_point(hopped[0], through, [(ONE - GT) / 2], source_gamma=GX)[0]
    two_point = projected(meson(S.numpy(), S.numpy(), [(G5, GX)]), [(-1, 0, 0)])[0, 0, sink]
    steps = two_point * (np.arange(1, 8) == sink)
    assert_close(-np.diff(charge), steps, 1e-6)
