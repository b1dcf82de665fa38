"""Solutions of the Dirac equation, whose residuals the SciPy matrix checks."""

import functools
import itertools
import math
import signal

import numpy as np
import pytest
import scipy.sparse.linalg

import lattice as lt
from lattice import qcd
from lattice.runtime.devices import find_device
from lattice.solver import iteration, progress, tuning
from tests import oracle
from tests.gauge_files import random_links
from tests.oracle import EXTENTS, SIMD
from tests.qcd import quarks
from tests.qcd.quarks import FERMION, ODD_EXTENTS, PROPAGATOR, TWISTED, applied, residuals
from tests.qcd.reference import GAMMAS, ONE, assert_close, field

LINKS, MASS, CSW = random_links(EXTENTS), 0.5, 1.2
B, SOURCE = oracle.random_values(EXTENTS, FERMION, seed=1), oracle.random_values(EXTENTS, PROPAGATOR, seed=2)
ODD, LONG = lt.Checkerboard(1), (2, 2, 2, 64)


@functools.cache
def matrix(csw=CSW):
    return quarks.dirac_matrix(LINKS, MASS, csw, TWISTED)


@pytest.fixture
def D(device):
    return qcd.Wilson(field(LINKS, device), MASS, CSW, boundary=TWISTED)


@pytest.fixture
def batches(monkeypatch):
    """The numbers of columns that were solved at once."""
    seen, start = [], iteration.Iteration.__init__

    def recording(self, problem, columns, slots):
        seen.append(columns)
        start(self, problem, columns, slots)

    monkeypatch.setattr(iteration.Iteration, "__init__", recording)
    return seen


def assert_solves(result, source, expected=None, rtol=1e-12):
    true = residuals(matrix() if expected is None else expected, result.x.numpy(), source)
    assert result.x.dtype == np.complex128
    assert true.max() <= rtol
    np.testing.assert_allclose(result.residual, true, rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize(("csw", "mixed"), [(0, False), (0, True), (CSW, True)])
def test_a_propagators_columns(device, csw, mixed):
    b = field(SOURCE, device)
    result = qcd.Wilson(field(LINKS, device), MASS, csw, boundary=TWISTED).solve(b, mixed=mixed)
    assert_solves(result, SOURCE, matrix(csw))
    assert [(len(own) - 1, own[0], own[-1]) for own in result.history] == [
        (count, 1, residual) for count, residual in zip(result.iterations, result.residual, strict=True)
    ]
    np.testing.assert_array_equal(b.numpy(), SOURCE)


@pytest.mark.parametrize(
    ("layout", "dtype", "mixed"),
    [(lt.Planar(), "F", False), (lt.EvenOdd(), "d", True), (lt.Checkerboard(0), "D", True), (SIMD, "D", False)],
    ids=str,
)
def test_a_fermion_in_any_layout_and_precision(device, D, layout, dtype, mixed):
    values = oracle.random_values(EXTENTS, FERMION, dtype)
    result = D.solve(field(values, device, layout), mixed=mixed)
    assert result.x.layout == (lt.EvenOdd() if isinstance(layout, lt.Checkerboard) else layout)
    assert (type(result.iterations), type(result.residual)) == (int, float)
    assert_solves(result, oracle.represented(values, 4, layout).astype(complex))


def test_an_expression_in_single_precision(device, D):
    b = 0.1 * field(B.astype("F"), device) + field(B.imag.astype("f"), device)
    assert residuals(matrix(), D.solve(b).x.numpy(), b.eval().numpy()) < 2e-7


def test_a_loose_tolerance_takes_fewer_iterations(device, D):
    loose, tight = (D.solve(field(B, device), rtol) for rtol in (1e-4, 1e-14))
    assert_solves(loose, B, rtol=1e-4)
    assert_solves(tight, B, rtol=1e-14)
    assert loose.iterations < tight.iterations / 2


def test_a_solve_has_the_same_bits_each_time(device, D):
    np.testing.assert_array_equal(*(D.solve(field(B, device)).x.numpy() for _ in range(2)))


def test_a_guess(device, D):
    b = field(B, device)
    cold, rough = D.solve(b), D.solve(b, 1e-8).x
    before = rough.numpy().copy()
    warm = D.solve(b, x0=rough)
    assert_solves(warm, B)
    assert 0 < warm.iterations < cold.iterations / 2
    assert warm.history[0] == pytest.approx(residuals(matrix(), before, B)[0], rel=1e-3)
    np.testing.assert_array_equal(rough.numpy(), before)
    assert D.solve(b, x0=cold.x.to(layout=lt.Planar())).iterations == 0
    assert_solves(D.solve(b, x0=1e6 * b), B)


def test_a_list_of_zero_tiny_huge_and_plain_sources(device, D):
    scales = [0, 1e-280, 1e280, 1]
    result = D.solve([field(scale * B, device) for scale in scales], x0=[field(B, device)] + 3 * [0 * field(B, device)])
    assert (result.iterations[0], result.residual[0], result.x[0].numpy().any()) == (0, 0, False)
    for x, scale in zip(result.x[1:], scales[1:], strict=True):
        assert residuals(matrix(), x.numpy() / scale, B) <= 1e-12


def test_a_list_of_a_fermion_and_a_propagator(device, D, batches):
    result = D.solve([field(B, device), field(SOURCE, device, lt.Planar())], 1e-6, columns=4)
    true = np.concatenate([residuals(matrix(), x.numpy(), b) for x, b in zip(result.x, (B, SOURCE), strict=True)])
    np.testing.assert_allclose(result.residual, true, rtol=1e-6)
    assert true.max() <= 1e-6 and sum(batches) == 13 and max(batches) == 4


def test_at_most_five_columns_at_once(device, D, batches):
    assert_solves(D.solve(field(SOURCE, device), columns=5), SOURCE)
    assert batches == [4, 4, 4]


def test_little_free_memory(device, D, batches, monkeypatch):
    monkeypatch.setattr(tuning, "LITTLE_MEMORY", 0)
    monkeypatch.setattr(type(find_device(device)), "free_bytes", lambda _: 1000)
    assert_solves(D.solve(field(SOURCE, device), 1e-6), SOURCE, rtol=1e-6)
    assert batches == [1] * 12


@pytest.mark.parametrize(("mass", "csw"), [(-4, CSW), (-4 + 1e-9, 0)])
def test_a_singular_site_term(device, mass, csw):
    # With weak spatial links the hops in time keep D well conditioned.
    links = LINKS * np.array([0.1, 0.1, 0.1, 1])[:, None, None]
    D = qcd.Wilson(field(links, device), mass, csw)
    assert_solves(D.solve(field(SOURCE, device), mixed=bool(csw)), SOURCE, quarks.dirac_matrix(links, mass, csw))
    with pytest.raises(lt.LatticeError, match="singular"):
        _ = D.schur


def test_odd_extents(device):
    links, source = random_links(ODD_EXTENTS), oracle.random_values(ODD_EXTENTS, FERMION)
    result = qcd.Wilson(field(links, device), MASS, CSW, boundary=TWISTED).solve(field(source, device))
    assert_solves(result, source, quarks.dirac_matrix(links, MASS, CSW, TWISTED))


def test_the_free_propagator_in_momentum_space(device):
    site, D = (1, 4, 1, 5), qcd.Wilson(qcd.unit_gauge(lt.Lattice(EXTENTS), device=device), MASS, CSW, boundary=TWISTED)
    coordinates = np.indices(EXTENTS[::-1])[::-1].reshape(4, -1).T
    p = (2 * np.pi * coordinates + np.angle(TWISTED)) / EXTENTS
    blocks = np.multiply.outer(MASS + (1 - np.cos(p)).sum(1), ONE) + 1j * np.tensordot(np.sin(p), GAMMAS, 1)
    spins = np.tensordot(np.exp(1j * (coordinates - site) @ p.T), np.linalg.inv(blocks), 1) / len(p)
    assert_close(D.propagator(site).numpy(), np.multiply.outer(spins, np.eye(3)).reshape(SOURCE.shape), 1e-11)


@pytest.mark.parametrize(("mass", "slice_rtol"), [(3, None), (3, 1e-11), (1000, None)])
def test_the_far_slices_of_a_heavy_quark(device, mass, slice_rtol):
    links = random_links(LONG)
    source, expected = quarks.point_source(links)[..., 0, :, 0], quarks.dirac_matrix(links, mass)
    exact = scipy.sparse.linalg.splu(expected.tocsc(), "NATURAL").solve(source.ravel()).reshape(LONG[3], -1)
    D = qcd.Wilson(field(links, device), mass)
    careful, plain = (D.solve(field(source, device), slice_rtol=own) for own in (slice_rtol, math.inf))
    errors = [abs(own.x.numpy().reshape(exact.shape) - exact).max(1) / abs(exact).max(1) for own in (careful, plain)]
    assert_solves(careful, source, expected)
    assert errors[0].max() < 10 * (slice_rtol or 1e-6) and errors[1].max() > 0.1


def test_distant_slices_that_stay_inaccurate_are_named(device):
    links = random_links(LONG)
    D, b = qcd.Wilson(field(links, device), 3), field(quarks.point_source(links)[..., 0, :, 0], device)
    for options in ({"slice_rtol": 1e-20}, {"maxiter": D.solve(b, slice_rtol=math.inf).iterations + 1}):
        with pytest.raises(lt.ConvergenceError, match=r"distant time slices .* slice_rtol"):
            D.solve(b, **options)


def test_maxiter(device, D):
    with pytest.raises(lt.ConvergenceError, match="maxiter") as caught:
        D.solve(field(B, device), maxiter=5)
    assert caught.value.result.iterations == 5
    assert_solves(caught.value.result, B, rtol=0.5)


def test_a_tolerance_below_rounding(device, D):
    with pytest.raises(lt.ConvergenceError, match="rounding") as caught:
        D.solve(field(B, device), 1e-19)
    assert_solves(caught.value.result, B, rtol=1e-14)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_source_that_is_not_finite_spares_the_others(device, D, poison):
    bad = B.copy()
    bad[1, 1, 1, 1, 1, 1] = poison
    with pytest.raises(lt.ConvergenceError, match=r"1 of 4 .* number 2.*NaN") as caught:
        D.solve([field(own, device) for own in (B, B, bad, B)])
    assert all(residuals(matrix(), caught.value.result.x[n].numpy(), B) <= 1e-12 for n in (0, 1, 3))


def test_a_nan_in_a_link_or_a_guess(device, D):
    links = LINKS.copy()
    links[1, 1, 1, 1, 1, 1, 1] = np.nan
    with pytest.raises(lt.ConvergenceError, match="NaN"):
        qcd.Wilson(field(links, device), MASS).solve(field(SOURCE, device), mixed=False)
    with pytest.raises(lt.ConvergenceError, match="NaN"):
        D.solve(field(B, device), x0=field(np.nan * B, device))


def test_ctrl_c_leaves_the_solution_so_far(device, D, monkeypatch):
    looks = itertools.count()
    monkeypatch.setattr(progress.Progress, "show", lambda *_: next(looks) == 1 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        D.solve(field(SOURCE, device), columns=4)
    result = caught.value.result
    assert_solves(result, SOURCE, rtol=1 + 1e-14)
    assert (result.residual[:4] < 0.1).all() and not result.iterations[4:].any()
    assert_solves(D.solve(field(B, device)), B)


@pytest.mark.parametrize("mixed", [False, True])
def test_cg_on_the_schur_complements_normal_operator(device, D, mixed):
    schur, b = quarks.schur_matrix(matrix(), EXTENTS), field(B, device, ODD)
    result = lt.cg(D.schur.normal, b, mixed=mixed)
    assert result.x.layout == ODD
    assert residuals(schur.conj().T, applied(schur, result.x.numpy()), b.numpy()) <= 1e-10


@pytest.mark.parametrize(("source", "layout"), [(B, lt.Planar()), (B, ODD), (SOURCE, None)])
def test_cg_on_the_normal_operator(device, D, source, layout):
    b = field(source, device, layout)
    x = lt.cg(D.normal, b).x.numpy()
    assert residuals(matrix().conj().T, applied(matrix(), x), b.numpy()).mean() <= 1e-10
