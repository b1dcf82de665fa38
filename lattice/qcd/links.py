"""The links as a stencil reads them, with the quarks' boundary phases, and their staples."""

import cmath
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field, viewed
from lattice.fields.functions import einsum, shift, where
from lattice.fields.lattice import Lattice
from lattice.fields.operands import checked_scale
from lattice.geometry.layouts import EvenOdd, Lexicographic
from lattice.qcd.objects import GAUGE_FIELD, checked
from lattice.qcd.stencil import blank_in_solver_order
from lattice.runtime.cpu import CPU

MOST_COLOURS = 6
_BOUNDARIES = {"periodic": (1, 1, 1, 1), "antiperiodic": (1, 1, 1, -1)}


def checked_links(U: Any) -> tuple[Lattice, int]:
    lattice, colours = checked(GAUGE_FIELD, ("U", U))
    if lattice.ndim != 4 or colours > MOST_COLOURS:
        raise InvalidValueError(
            f"U needs 4 dimensions and at most {MOST_COLOURS} colours, and has {lattice.ndim} and {colours}"
        )
    return lattice, colours


def checked_boundary(boundary: Any) -> tuple[complex, ...]:
    if isinstance(boundary, str):
        boundary = _BOUNDARIES.get(boundary.lower(), boundary)
    if not isinstance(boundary, tuple | list | np.ndarray) or np.shape(boundary) != (4,):
        raise InvalidTypeError(
            f'boundary is "antiperiodic" in time, "periodic", or phases for x, y, z and t: got {boundary!r:.200}'
        )
    phases = tuple(checked_scale(phase, "a boundary phase") for phase in boundary)
    if not all(map(cmath.isfinite, phases)):
        raise InvalidValueError(f"boundary phases must be finite, got {phases}")
    return phases


def stored_links(U: Expression) -> Field:
    lattice, _ = checked_links(U)
    layout = Lexicographic() if any(extent % 2 for extent in lattice.extents) else EvenOdd()
    return blank_in_solver_order(lattice, layout, U.site_shape, np.complex128, U._form.device or CPU).assign(U)


def apply_boundary(links: Field, phases: tuple[complex, ...]) -> None:
    lattice = links.lattice
    for mu, phase in enumerate(phases):
        if phase != 1:
            own = viewed(links[mu])
            own.assign(where(lattice.coordinate(mu) == lattice.extents[mu] - 1, complex(phase) * own, own))


def staples(links: Field, mu: int, nu: int) -> tuple[Expression, Expression]:
    """The paths from x to x + mu that first step forward along nu, and back."""
    # Views, so that all directions share a kernel.
    along, side = viewed(links[mu]), viewed(links[nu])
    forward = einsum("ab,bc,dc->ad", side, shift(along, nu), shift(side, mu).conj())
    return forward, shift(einsum("ba,bc,cd->ad", side.conj(), along, shift(side, mu)), nu, -1)
