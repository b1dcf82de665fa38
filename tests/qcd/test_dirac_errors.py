"""Bad input to the Dirac operator, its sources and smearing. None of it gets as far as a kernel of its own."""

import pickle

import numpy as np
import pytest

import lattice as lt
from lattice import qcd
from tests.oracle import EXTENTS
from tests.qcd.quarks import FERMION, PROPAGATOR

LAT = lt.Lattice(EXTENTS)
U, PSI, S = qcd.unit_gauge(LAT), LAT.zeros(FERMION), LAT.zeros(PROPAGATOR)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qcd.Wilson(U), "either mass or kappa"),
        (lambda: qcd.Wilson(U, 0.1, kappa=0.1), "either mass or kappa"),
        (lambda: qcd.Wilson(U, kappa=0), "kappa must be positive"),
        (lambda: qcd.Wilson(U, np.nan), "mass must be real and finite"),
        (lambda: qcd.Wilson(U, 0.1, 1j), "csw must be real"),
        (lambda: qcd.Wilson(U, 0.1, boundary="open"), "boundary is"),
        (lambda: qcd.Wilson(U, 0.1, boundary=(1, 1, -1)), "boundary is"),
        (lambda: qcd.Wilson(U, 0.1, boundary=(1, 1, 1, np.inf)), "must be finite"),
        (lambda: qcd.Wilson(PSI, 0.1), "gauge field"),
        (lambda: qcd.Wilson(lt.Lattice((2, 4)).zeros((2, 3, 3)), 0.1), "4 dimensions"),
        (lambda: qcd.Wilson(LAT.zeros((4, 7, 7)), 0.1), "at most 6 colours"),
        (lambda: qcd.point_source(U, (0, 0, 0, 8)), "not a site"),
        (lambda: qcd.wall_source(U, 8), "t must lie"),
        (lambda: qcd.momentum_source(U, (1, 0)), "moment"),
        (lambda: qcd.sequential_source(PSI, 1), "propagator"),
        (lambda: qcd.Gaussian(U, 1, 0), "steps must lie"),
        (lambda: qcd.Gaussian(U, 1e200, 2), "width must lie"),
        (lambda: qcd.Gaussian(U, 1, 2)(U), "psi must be"),
        (lambda: qcd.ape_smear(U, 2.5, sweeps=0), "sweeps must lie"),
    ],
)
def test_bad_parameters(call, message):
    with pytest.raises(lt.LatticeError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda D: D @ U, "fermion or a propagator"),
        (lambda D: D @ LAT.zeros((4, 2)), "2 colours"),
        (lambda D: D @ lt.Lattice((2, 2, 2, 2)).zeros(FERMION), "lattice"),
        (lambda D: D @ PSI.numpy(), "field"),
        (lambda D: D.apply(PSI, out=S), "shape"),
        (lambda D: D.schur @ PSI, "odd sites alone"),
        (lambda D: D.normal.normal, "already"),
        (lambda D: lt.cg(D, PSI), "Hermitian"),
        (pickle.dumps, "pickle U"),
        (lambda D: D.solve([]), "empty"),
        (lambda D: D.solve(PSI, x0=S), "x0"),
        (lambda D: D.solve(PSI, -1), "rtol"),
        (lambda D: D.solve(PSI, slice_rtol=0), "slice_rtol"),
        (lambda D: D.solve(PSI, columns=0), "columns"),
        (lambda D: D.propagator(PSI), "use solve"),
    ],
)
def test_bad_operands(call, message):
    with pytest.raises(lt.LatticeError, match=message):
        call(qcd.Wilson(U, 0.1))


@pytest.mark.gpu
def test_a_quark_on_another_device():
    with pytest.raises(lt.LatticeError, match="gpu"):
        qcd.Wilson(U, 0.1) @ PSI.to("gpu")
