"""The Dirac operator and its relatives, against the SciPy matrix."""

import functools

import numpy as np
import pytest

import lattice as lt
from lattice import qcd
from tests import oracle
from tests.gauge_files import random_links
from tests.oracle import EXTENTS, SIMD
from tests.qcd import quarks
from tests.qcd.quarks import FERMION, ODD_EXTENTS, PERIODIC, PROPAGATOR, TWISTED, applied
from tests.qcd.reference import G5, assert_close, field

LAT, LINKS, MASS, CSW = lt.Lattice(EXTENTS), random_links(EXTENTS), 0.3, 1.2
PSI, ODD = oracle.random_values(EXTENTS, FERMION, seed=1), lt.Checkerboard(1)


@functools.cache
def matrix(csw=CSW):
    return quarks.dirac_matrix(LINKS, MASS, csw, TWISTED)


@pytest.fixture
def D(device):
    return qcd.Wilson(field(LINKS, device), MASS, CSW, boundary=TWISTED)


def assert_relatives(operator, expected, psi):
    values, adjoint = psi.numpy(), expected.conj().T
    assert_close((operator @ psi).numpy(), applied(expected, values))
    assert_close(operator.adjoint(psi).numpy(), applied(adjoint, values))
    assert_close(operator.adjoint.adjoint.apply(psi).numpy(), applied(expected, values))
    for normal in (operator.normal, operator.normal.adjoint):
        assert_close((normal @ psi).numpy(), applied(adjoint, applied(expected, values)))
    assert_close((operator.adjoint.normal @ psi).numpy(), applied(expected, applied(adjoint, values)))


@pytest.mark.parametrize(("site", "csw"), [(FERMION, 0), (FERMION, CSW), (PROPAGATOR, CSW)])
def test_the_operator_its_adjoint_and_their_products(device, site, csw):
    D = qcd.Wilson(field(LINKS, device), MASS, csw, boundary=TWISTED)
    assert_relatives(D, matrix(csw), field(oracle.random_values(EXTENTS, site), device))


@pytest.mark.parametrize(("site", "csw"), [(PROPAGATOR, 0), (FERMION, CSW)])
def test_the_schur_complement(device, site, csw):
    D = qcd.Wilson(field(LINKS, device), MASS, csw, boundary=TWISTED)
    psi = field(oracle.random_values(EXTENTS, site), device, ODD)
    assert_relatives(D.schur, quarks.schur_matrix(matrix(csw), EXTENTS), psi)
    assert (D.schur @ psi).layout == ODD


def test_the_schur_complement_of_an_indefinite_site_term(device):
    psi = field(PSI, device, ODD)
    expected = quarks.schur_matrix(quarks.dirac_matrix(LINKS, -9, CSW), EXTENTS)
    assert_close((qcd.Wilson(field(LINKS, device), -9, CSW).schur @ psi).numpy(), applied(expected, psi.numpy()))


@pytest.mark.parametrize("layout", [*oracle.LAYOUTS, lt.Checkerboard(0)], ids=str)
def test_every_layout_of_quark_and_links(device, layout):
    whole = lt.EvenOdd() if isinstance(layout, lt.Checkerboard) else layout
    found = qcd.Wilson(field(LINKS, device, whole), MASS, CSW, boundary=TWISTED) @ field(PSI, device, layout)
    assert (found.layout, found.indices, found.device[:3]) == (whole, "sc", device)
    assert_close(found.numpy(), applied(matrix(), oracle.represented(PSI, 4, layout)))


def test_a_view_with_gaps_and_reversed_axes(device, D):
    view = np.full((*PSI.shape, 2), np.nan, complex)[::-1, :, :, ::-1, ::-1, :, 1]
    view[...] = PSI
    assert_close((D @ LAT.field(oracle.place(view, device))).numpy(), applied(matrix(), PSI))


def test_misaligned_and_big_endian_input(device, D):
    for values in (oracle.misaligned(PSI, 4), oracle.misaligned(PSI, 8), PSI.astype(">c16")):
        found = D @ LAT.field(oracle.place(values, device))
        assert found.dtype == np.complex128
        assert_close(found.numpy(), applied(matrix(), PSI))


def test_expressions_for_quark_and_links(device):
    values = oracle.random_values(EXTENTS, PROPAGATOR)
    D = qcd.Wilson(field(LINKS.conj(), device).conj(), MASS, CSW, boundary=TWISTED)
    found = D @ (2j * lt.shift(field(PSI, device), 1) - field(values, device)[:, 2, :, 1])
    assert_close(found.numpy(), applied(matrix(), 2j * np.roll(PSI, -1, 2) - values[..., 2, :, 1]))


@pytest.mark.parametrize(
    ("links", "quark", "result"),
    [("D", "d", "D"), ("D", "F", "D"), ("F", "F", "F"), ("F", "f", "F"), (">c8", "D", "D"), ("d", "D", "D")],
)
def test_precisions_and_real_values(device, links, quark, result):
    U, psi = ((own if np.dtype(t).kind == "c" else own.real).astype(t) for own, t in ((LINKS, links), (PSI, quark)))
    found = qcd.Wilson(LAT.field(oracle.place(U, device)), MASS, CSW) @ field(psi, device)
    assert found.dtype == result
    assert_close(found.numpy(), applied(quarks.dirac_matrix(U, MASS, CSW), psi), 1e-7 if result == "F" else 1e-13)


@pytest.mark.parametrize("layout", [lt.Lexicographic(), lt.EvenOdd(), SIMD], ids=str)
def test_out(device, D, layout):
    out = field(np.full_like(PSI, np.nan), device, layout)
    assert D.apply(field(PSI, device), out=out) is out
    assert_close(out.numpy(), applied(matrix(), PSI))


def test_out_may_be_the_input(device, D):
    schur = quarks.schur_matrix(matrix(), EXTENTS)
    for operator, expected, psi in ((D, matrix(), field(PSI, device)), (D.schur, schur, field(PSI, device, ODD))):
        before = psi.numpy().copy()
        assert operator.apply(psi, out=psi) is psi
        assert_close(psi.numpy(), applied(expected, before))


def test_out_may_overlap_the_input(device, D):
    memory = np.concatenate([PSI, PSI[:3]])
    if device == "cpu":
        psi, out = memory[:8], memory[3:]
    else:
        owner = field(memory, device)
        psi, out = (oracle.DeviceView(owner, PSI, t * PSI.strides[0]) for t in (0, 3))
    assert_close(D.apply(LAT.field(psi), out=LAT.field(out)).numpy(), applied(matrix(), PSI))


def test_a_schur_complement_into_all_sites_zeroes_the_even_ones(device, D):
    out = D.schur.apply(field(PSI, device, ODD), out=field(PSI, device))
    assert_close(out.numpy(), applied(quarks.schur_matrix(matrix(), EXTENTS), PSI))


@pytest.mark.parametrize(("colours", "site"), [(2, (4, 4, 2, 2)), (3, FERMION)])
def test_links_that_are_not_unitary_or_are_zero(device, colours, site):
    links = oracle.random_values(EXTENTS, (4, colours, colours), seed=2) / 3
    links[-1, ..., 3, :, :] = 0
    D, expected = qcd.Wilson(field(links, device), MASS, CSW), quarks.dirac_matrix(links, MASS, CSW)
    values = oracle.random_values(EXTENTS, site)
    assert_relatives(D, expected, field(values, device))
    assert_relatives(D.schur, quarks.schur_matrix(expected, EXTENTS), field(values, device, ODD))


@pytest.mark.parametrize(("extents", "layout"), [(ODD_EXTENTS, None), ((3, 2, 5, 1), lt.Planar())], ids=str)
def test_odd_extents_and_those_of_one_and_two(device, extents, layout):
    links = random_links(extents)
    D = qcd.Wilson(field(links, device), MASS, CSW, boundary=TWISTED)
    psi = field(oracle.random_values(extents, FERMION), device, layout)
    assert_relatives(D, quarks.dirac_matrix(links, MASS, CSW, TWISTED), psi)


@pytest.mark.parametrize(
    ("boundary", "phases"), [("periodic", PERIODIC), ("antiperiodic", (1, 1, 1, -1)), ([-1, 1, 1j, 0], (-1, 1, 1j, 0))]
)
def test_kappa_and_the_boundary(device, boundary, phases):
    D = qcd.Wilson(field(LINKS, device), kappa=0.1, boundary=boundary)
    assert (D.mass, D.kappa, D.csw, D.boundary, D.lattice, D.device[:3]) == (1, 0.1, 0, phases, LAT, device)
    assert_close((D @ field(PSI, device)).numpy(), applied(quarks.dirac_matrix(LINKS, 1, 0, phases), PSI))


def test_the_links_are_copied_and_left_alone(device):
    U = field(LINKS, device, lt.EvenOdd())
    D = qcd.Wilson(U, MASS, CSW, boundary=TWISTED)
    np.testing.assert_array_equal(U.numpy(), LINKS)
    U.assign(0)
    found = D.schur @ field(PSI, device, ODD)
    assert_close(found.numpy(), applied(quarks.schur_matrix(matrix(), EXTENTS), PSI))


def test_gamma5_hermiticity(device, D):
    for operator, layout in ((D, None), (D.schur, ODD)):
        turned = operator @ field(G5 @ PSI, device, layout)
        assert_close(G5 @ turned.numpy(), (operator.adjoint @ field(PSI, device, layout)).numpy())


def test_gauge_covariance(device, D):
    g, psi = qcd.random_transformation(LAT, seed=3, device=device), field(PSI, device)
    moved = qcd.Wilson(qcd.gauge_transform(field(LINKS, device), g), MASS, CSW, boundary=TWISTED)
    assert_close((moved @ qcd.gauge_transform(psi, g)).numpy(), qcd.gauge_transform(D @ psi, g).numpy())
