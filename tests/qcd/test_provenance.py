"""A propagator carries its source, so correlators are those of a lattice that was moved to put the source at 0."""

import copy
import pickle

import numpy as np
import pytest

import lattice as lt
from lattice import qcd
from tests import oracle
from tests.gauge_files import random_links
from tests.oracle import EXTENTS
from tests.qcd import quarks
from tests.qcd.quarks import ANTIPERIODIC, PERIODIC, PROPAGATOR, TWISTED
from tests.qcd.reference import G5, assert_close, field, meson, projected

LINKS, SITE, MOMENTA = random_links(EXTENTS), (1, 4, 1, 5), [(0, 0, 0), (1, -1, 0)]
VALUES = oracle.random_values(EXTENTS, PROPAGATOR)


@pytest.fixture
def S(device):
    own = field(VALUES, device, indices="sscc")
    own.source = SITE
    return own


def operator(device, boundary, links=LINKS):
    return qcd.Wilson(field(links, device), 0.5, 1.2, boundary=boundary)


@pytest.mark.parametrize(
    "boundaries", [(ANTIPERIODIC,) * 2, (PERIODIC,) * 2, (TWISTED, ANTIPERIODIC), ((-1, 1, 1, 1), TWISTED)], ids=str
)
def test_correlators_do_not_depend_on_where_the_lattice_starts(device, boundaries):
    def correlators(links, site):
        first, second = (operator(device, own, links) for own in boundaries)
        smear = qcd.Gaussian(field(links, device), 1, 2, boundary=boundaries[0])
        up, down = first.propagator(smear(qcd.point_source(field(links, device), site))), second.propagator(site)
        sink = qcd.sequential_source(down, (site[3] + 4) % 8, momentum=(0, 1, 0), boundary=boundaries[0])
        return (
            qcd.mesons(up, momenta=MOMENTA, S2=down),
            qcd.mesons(up, S2=down, axis="y"),
            qcd.nucleon(up, down, MOMENTA),
            qcd.three_point(down, first.propagator(sink), ["gt"], MOMENTA, source_gamma="g5"),
        )

    moved = np.roll(LINKS, [-x for x in SITE], (3, 2, 1, 0))
    for found, expected in zip(correlators(LINKS, SITE), correlators(moved, (0, 0, 0, 0)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_twist_at_the_boundary_is_one_that_is_spread_over_the_links(device):
    spread = LINKS * np.exp(1j * np.angle([*TWISTED[:3], 1]) / EXTENTS)[:, None, None]
    twisted, plain = (operator(device, own).propagator(SITE) for own in ((*TWISTED[:3], -1), ANTIPERIODIC))
    expected = quarks.propagator(spread, quarks.point_source(LINKS, SITE), 0.5, 1.2)
    pion = projected(meson(expected, plain.numpy(), [(G5, G5)]), MOMENTA, SITE)
    np.testing.assert_allclose(qcd.mesons(twisted, momenta=MOMENTA, S2=plain), pion, rtol=1e-6)


def test_a_mixture_of_boundaries_is_refused_where_it_matters(device):
    U, sums = field(LINKS, device), {}
    for site in (SITE, (1, 4, 1, 0)):
        sums[site] = operator(device, PERIODIC).propagator(site) + operator(device, ANTIPERIODIC).propagator(site)
    values = sums[1, 4, 1, 0].eval().numpy()
    assert_close(qcd.mesons(sums[1, 4, 1, 0].eval()), meson(values, values, [(G5, G5)]).sum(axis=(1, 2, 3)).T)
    twisted = operator(device, TWISTED).propagator(SITE)
    unlike = operator(device, PERIODIC).propagator(qcd.sequential_source(twisted, 1))
    for mixed in (sums[SITE], unlike, qcd.Gaussian(U, 1, 2)(twisted), twisted.conj()):
        for correlator in (qcd.mesons, lambda own: qcd.nucleon(own, boundary="periodic")):
            with pytest.raises(lt.LatticeError, match="no single boundary phase"):
                correlator(mixed)


def test_cg_hands_on_the_source_and_the_boundary(device):
    D = operator(device, PERIODIC)
    x = lt.cg(D.normal, D.adjoint @ qcd.point_source(field(LINKS, device), SITE), 1e-13).x
    assert x.source == SITE
    np.testing.assert_allclose(qcd.nucleon(x), qcd.nucleon(D.propagator(SITE)), rtol=1e-5)


def test_the_source_is_handed_on(device, S):
    U, target = field(LINKS, device), field(VALUES, device)
    derived = [
        *(S.copy(), S.to("cpu"), S.to(layout=lt.EvenOdd()), copy.deepcopy(S), pickle.loads(pickle.dumps(S))),
        *((2 * S).eval(), target.assign(S), qcd.Gaussian(U, 1, 2)(S), qcd.Wilson(U, 0.5, 1.2) @ S),
    ]
    assert [own.source for own in derived] == [SITE] * len(derived)


def test_new_values_have_no_source(device, S):
    assert S.lattice.field(S.numpy()).source is None
    assert S.assign(field(VALUES, device)).source is None


def test_origin_overrides_the_source(S):
    pion = meson(VALUES, VALUES, [(G5, G5)])
    assert_close(qcd.mesons(S, momenta=MOMENTA), projected(pion, MOMENTA, SITE))
    assert_close(qcd.mesons(S, momenta=MOMENTA, origin=(0, 1, 0, 2)), projected(pion, MOMENTA, (0, 1, 0, 2)))


def test_an_unclear_source_asks_for_origin(device, S):
    other = field(VALUES, device)
    other.source = (0, 0, 0, 0)
    for first, second in ((S, other), (S + other, S), (lt.shift(S, 0), S), (lt.shift(other, 3).eval(), None)):
        with pytest.raises(lt.LatticeError, match="origin="):
            qcd.mesons(first, S2=second)


def test_a_source_off_the_lattice_is_refused(S):
    with pytest.raises(lt.LatticeError, match="not a site"):
        S.source = (0, 0, 0, 8)
    assert S.source == SITE
