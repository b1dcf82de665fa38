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
from tests.qcd.quarks import PROPAGATOR
from tests.qcd.reference import G5, assert_close, field, meson, projected

LINKS, SITE, MOMENTA = random_links(EXTENTS), (1, 4, 1, 5), [(0, 0, 0), (1, -1, 0)]
VALUES = oracle.random_values(EXTENTS, PROPAGATOR)


@pytest.fixture
def S(device):
    own = field(VALUES, device, indices="sscc")
    own.source = SITE
    return own


@pytest.mark.parametrize("phases", [(-1, -1), (1, 1), (np.exp(0.7j), -1)], ids=str)
def test_correlators_do_not_depend_on_where_the_lattice_starts(device, phases):
    def correlators(links, site):
        up, down = (
            qcd.Wilson(field(links, device), 0.5, 1.2, boundary=(1, 1, 1, phase)).propagator(site) for phase in phases
        )
        return qcd.mesons(up, momenta=MOMENTA, S2=down), qcd.nucleon(up, down, MOMENTA)

    moved = np.roll(LINKS, [-x for x in SITE], (3, 2, 1, 0))
    for found, expected in zip(correlators(LINKS, SITE), correlators(moved, (0, 0, 0, 0)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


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
    other.source = (0, 0, 0, 1)
    for first, second in ((S, other), (S + other, S), (lt.shift(S, 0), S), (lt.shift(S, 3).eval(), None)):
        with pytest.raises(lt.LatticeError, match="origin="):
            qcd.mesons(first, S2=second)


def test_a_source_off_the_lattice_is_refused(S):
    with pytest.raises(lt.LatticeError, match="not a site"):
        S.source = (0, 0, 0, 8)
    assert S.source == SITE
