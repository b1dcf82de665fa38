import numpy as np
import pytest

import lattice as lt
from lattice import qcd
from tests import oracle
from tests.gauge_files import random_links
from tests.oracle import EXTENTS, SIMD
from tests.qcd import quarks
from tests.qcd.quarks import FERMION, ODD_EXTENTS, PROPAGATOR, TWISTED
from tests.qcd.reference import assert_close, dagger, field

LAT, LINKS = lt.Lattice(EXTENTS), random_links(EXTENTS)


def smeared(values, links, width, steps):
    """A colour vector or a fermion, as a propagator with fewer rows and one column."""
    wide = values if values.ndim == 8 else values.reshape(*values.shape[:4], -1, 1, values.shape[-1], 1)
    return quarks.smeared(wide.astype(complex), links, width, steps).reshape(values.shape)


def warm_links(colours=3):
    noise = oracle.random_values(EXTENTS, (4, colours, colours), seed=1)
    left, _, right = np.linalg.svd(np.eye(colours) + 0.2 * noise)
    return left @ right / np.linalg.det(left @ right)[..., None, None] ** (1 / colours)


@pytest.mark.parametrize(
    ("site", "layout", "steps"),
    [(PROPAGATOR, lt.Lexicographic(), 5), (PROPAGATOR, SIMD, 1), (FERMION, lt.Checkerboard(1), 2), ((3,), SIMD, 4)],
    ids=str,
)
def test_gaussian_smearing(device, site, layout, steps):
    values = oracle.represented(oracle.random_values(EXTENTS, site), 4, layout)
    psi = field(values, device, layout)
    found = qcd.Gaussian(field(LINKS, device), 1.5, steps, boundary=TWISTED)(psi)
    assert found.layout == (lt.EvenOdd() if isinstance(layout, lt.Checkerboard) else layout)
    assert_close(found.numpy(), smeared(values, quarks.with_phases(LINKS, TWISTED), 1.5, steps))
    np.testing.assert_array_equal(psi.numpy(), values)


def test_gaussian_smearing_in_single_precision(device):
    links, values = LINKS.astype("F"), oracle.random_values(EXTENTS, (3,), "f")
    found = qcd.Gaussian(field(links, device), 1, 3)(field(values, device))
    assert found.dtype == np.complex64
    assert_close(found.numpy(), smeared(values, links, 1, 3), 1e-7)


def test_gaussian_smearing_with_odd_extents(device):
    links, values = random_links(ODD_EXTENTS), oracle.random_values(ODD_EXTENTS, (3,))
    found = qcd.Gaussian(field(links, device), 1, 3)(field(values, device))
    assert_close(found.numpy(), smeared(values, links, 1, 3))


@pytest.mark.parametrize(("colours", "layout", "steps"), [(3, lt.Lexicographic(), 2), (2, lt.EvenOdd(), 1)], ids=str)
def test_ape_smearing(device, colours, layout, steps):
    links = expected = warm_links(colours)
    for _ in range(steps):
        expected = quarks.ape_smeared(expected, 2.5)
    U = field(links, device, layout)
    found = qcd.ape_smear(U, 2.5, steps)
    assert (found.layout, found.indices) == (layout, "-cc")
    assert_close(found.numpy(), expected, 1e-12)
    np.testing.assert_array_equal(U.numpy(), links)


@pytest.mark.parametrize("factor", [2.5, 0.5])
def test_ape_smearing_finds_the_best_matrix_for_rough_links(device, factor):
    assert_close(qcd.ape_smear(field(LINKS, device), factor).numpy(), quarks.ape_smeared(LINKS, factor), 1e-10)


@pytest.mark.parametrize("scale", [0.9, np.exp(0.2j)])
def test_ape_smearing_projects_links_that_were_not_in_the_group(device, scale):
    links = scale * warm_links()
    assert_close(qcd.ape_smear(field(links, device), 2.5).numpy(), quarks.ape_smeared(links, 2.5), 1e-12)


def test_few_sweeps_stay_in_the_group_and_come_closer(device):
    links = warm_links()
    found = [qcd.ape_smear(field(links, device), 2.5, sweeps=sweeps).numpy() for sweeps in (1, 2, 4)]
    errors = [abs(own - quarks.ape_smeared(links, 2.5)).max() for own in found]
    assert errors[0] > errors[1] > errors[2] > 1e-12
    assert_close(found[0] @ dagger(found[0]), np.broadcast_to(np.eye(3), links.shape))


def test_smearing_is_gauge_covariant(device):
    def smear(U, psi):
        return qcd.Gaussian(qcd.ape_smear(U, 2.5), 2, 6)(psi)

    g = qcd.random_transformation(LAT, seed=3, device=device)
    U, psi = field(LINKS, device), field(oracle.random_values(EXTENTS, PROPAGATOR), device)
    moved = smear(qcd.gauge_transform(U, g), qcd.gauge_transform(psi, g))
    assert_close(moved.numpy(), qcd.gauge_transform(smear(U, psi), g).numpy(), 1e-11)
