"""The Dirac matrix, its propagators and smearing in SciPy, from the documented conventions."""

import itertools

import numpy as np
import scipy.sparse

from tests import oracle
from tests.qcd.reference import GAMMAS, ONE, ahead, dagger

ANTIPERIODIC, PERIODIC = (1, 1, 1, -1), (1, 1, 1, 1)
TWISTED = tuple(np.exp(1j * np.array([0.3, -1.1, 2.0, 0.7])))
FERMION, PROPAGATOR = (4, 3), (4, 4, 3, 3)
# The stencil is compiled for each lattice, so the tests share these and oracle.EXTENTS.
ODD_EXTENTS = (2, 3, 1, 5)


def times_unit(values, colours=3):
    return np.multiply.outer(values, np.multiply.outer(ONE, np.eye(colours))).astype(complex)


def point_source(links, site=(0, 0, 0, 0)):
    values = np.zeros(links.shape[:4])
    values[site[::-1]] = 1
    return times_unit(values, links.shape[-1])


def as_columns(quark):
    """A row for each site, spin and colour, and a column for each of the source's spins and colours."""
    if quark.ndim == 6:
        return quark.reshape(-1, 1)
    return quark.swapaxes(-2, -3).reshape(-1, 4 * quark.shape[-1])


def from_columns(columns, shape):
    if len(shape) == 6:
        return columns.reshape(shape)
    return columns.reshape(*shape[:4], 4, shape[-1], 4, shape[-1]).swapaxes(-2, -3).copy()


def applied(matrix, quark):
    return from_columns(matrix @ as_columns(quark), quark.shape)


def residuals(matrix, solution, source):
    errors = as_columns(source - applied(matrix, solution))
    return np.linalg.norm(errors, axis=0) / np.linalg.norm(as_columns(source), axis=0)


def with_phases(links, phases):
    links = links.astype(complex)
    for mu, phase in enumerate(phases):
        np.moveaxis(links, 3 - mu, 0)[-1, ..., mu, :, :] *= phase
    return links


def smeared(quark, links, width, steps):
    for _ in range(steps):
        hops = -6 * quark
        for mu in range(3):
            link = links[..., mu, None, None, :, :]
            hops += link @ ahead(quark, mu) + ahead(dagger(link) @ quark, mu, -1)
        quark = quark + width**2 / (4 * steps) * hops
    return quark


def ape_smeared(links, factor):
    result = links.copy()
    for mu in range(3):
        own = links[..., mu, :, :]
        total = factor * own
        for nu in {0, 1, 2} - {mu}:
            side = links[..., nu, :, :]
            total += side @ ahead(own, nu) @ dagger(ahead(side, mu))
            total += ahead(dagger(side) @ own @ ahead(side, mu), nu, -1)
        result[..., mu, :, :] = _nearest_special_unitary(total)
    return result


def _nearest_special_unitary(matrices):
    """It is left diag(exp(i angles)) right: a search for the best angles with the right sum, then Newton's method."""
    left, sizes, right = np.linalg.svd(matrices)
    colours = matrices.shape[-1]
    free = np.vstack([-np.ones(colours - 1), np.eye(colours - 1)])
    grid = np.array(list(itertools.product(np.linspace(-np.pi, np.pi, 61), repeat=colours - 1))) @ free.T
    tried = grid - np.angle(np.linalg.det(left @ right))[..., None, None] / colours
    best = np.einsum("...gc,...c->...g", np.cos(tried), sizes).argmax(-1)
    angles = np.take_along_axis(tried, best[..., None, None], -2)[..., 0, :]
    for _ in range(20):
        curvature = free.T @ ((sizes * np.cos(angles))[..., None] * free)
        angles -= (free @ np.linalg.solve(curvature, free.T @ (sizes * np.sin(angles))[..., None]))[..., 0]
    return left * np.exp(1j * angles)[..., None, :] @ right


def propagator(links, source, mass, csw=0.0, phases=ANTIPERIODIC):
    """Conjugate gradient on the normal equations, with the twelve columns as one vector."""
    operator = dirac_matrix(links, mass, csw, phases)
    adjoint, columns = operator.conj().T.tocsr(), as_columns(source)
    solution, residual = np.zeros_like(columns), adjoint @ columns
    direction, size = residual, np.vdot(residual, residual).real
    goal = 1e-28 * size
    while size > goal:
        image = operator @ direction
        step = size / np.vdot(image, image).real
        solution, residual = solution + step * direction, residual - step * (adjoint @ image)
        size, before = np.vdot(residual, residual).real, size
        direction = residual + size / before * direction
    return from_columns(solution, source.shape)


def dirac_matrix(links, mass, csw=0.0, phases=ANTIPERIODIC):
    sites, size = np.arange(np.prod(links.shape[:4])).reshape(links.shape[:4]), 4 * links.shape[-1]
    links, signed = links.astype(complex), with_phases(links, phases)

    def term(spin, colour, neighbours):
        blocks = np.einsum("ij,...ab->...iajb", spin, colour).reshape(-1, size, size)
        return scipy.sparse.bsr_array((blocks, neighbours.ravel(), np.arange(sites.size + 1))).tocsr()

    matrix = (4 + mass) * scipy.sparse.eye_array(size * sites.size, format="csr")
    for mu, gamma in enumerate(GAMMAS):
        link = signed[..., mu, :, :]
        matrix -= term(ONE - gamma, link, ahead(sites, mu)) / 2
        matrix -= term(ONE + gamma, ahead(dagger(link), mu, -1), ahead(sites, mu, -1)) / 2
    for mu, nu in itertools.combinations(range(4), 2):
        turns = [(mu, 1), (nu, 1), (mu, -1), (nu, -1)]
        leaves = sum(_loop(links, turns[start:] + turns[:start]) for start in range(4))
        matrix -= csw / 2 * term(GAMMAS[mu] @ GAMMAS[nu], (leaves - dagger(leaves)) / 8, sites)
    return matrix


def _loop(links, steps):
    """From each site, along these directions and signs."""
    product = np.eye(links.shape[-1]) + 0 * links[..., 0, :, :]
    for axis, sign in reversed(steps):
        link = links[..., axis, :, :]
        product = link @ ahead(product, axis) if sign > 0 else ahead(dagger(link) @ product, axis, -1)
    return product


def schur_matrix(matrix, extents):
    """It has rows and columns for all sites, and those of the even ones are zero."""
    parity = oracle.site_parity(extents).ravel()
    size = matrix.shape[0] // parity.size
    even, odd = (scipy.sparse.diags_array(np.repeat(parity == own, size).astype(float)) for own in (0, 1))
    blocks = np.linalg.inv((even @ matrix @ even + odd).tobsr((size, size)).data)
    inverse = scipy.sparse.bsr_array((blocks, np.arange(parity.size), np.arange(parity.size + 1))).tocsr()
    return odd @ matrix @ odd - odd @ matrix @ even @ inverse @ even @ matrix @ odd
