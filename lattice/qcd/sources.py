"""Sources for propagators. Each has a column for every spin and colour, and records its position."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.functions import einsum, exp, where
from lattice.fields.gammas import Gamma, spin_matrix
from lattice.fields.lattice import Lattice
from lattice.fields.provenance import Source
from lattice.geometry.extents import checked_origin
from lattice.qcd.hadrons import carried, pair_windings, source_position, untwisted
from lattice.qcd.links import checked_boundary, checked_links
from lattice.qcd.objects import PROPAGATOR, checked
from lattice.reduce.momenta import as_tuples, checked_momenta
from lattice.sparse.operands import checked_integer


def point_source(U: Expression, position: Iterable[int] = (0, 0, 0, 0)) -> Field:
    """The unit matrix at (x, y, z, t). The gauge field only supplies the lattice, the colours and the device."""
    lattice, _ = checked_links(U)
    site = checked_origin(position, lattice.extents, "source")
    x, y, z, t = (lattice.coordinate(axis) == own for axis, own in enumerate(site))
    return _times_unit(U, x & y & z & t, site)


def wall_source(U: Expression, t: int = 0) -> Field:
    """The unit matrix on all of a time slice. It is not gauge invariant, and `U` is as for `point_source`."""
    return momentum_source(U, (0, 0, 0), t)


def momentum_source(U: Expression, momentum: Iterable[int], t: int = 0) -> Field:
    """A wall source times exp(+2 pi i n.x / L)."""
    lattice, _ = checked_links(U)
    site = (0, 0, 0, _checked_time(t, lattice))
    return _times_unit(U, where(lattice.coordinate(3) == site[3], _wave(lattice, momentum, site), 0), site)


def z2_source(U: Expression, t: int | None = 0, *, seed: int | None = None, draw: int = 0) -> Field:
    """The unit matrix times a random sign at each site of a time slice, or with None of the whole lattice."""
    lattice, _ = checked_links(U)
    site = None if t is None else (0, 0, 0, _checked_time(t, lattice))
    signs = lattice.random((), float, distribution="z2", seed=seed, draw=draw, device=U.device or "cpu")
    return _times_unit(U, where(lattice.coordinate(3) == site[3], signs, 0) if site else signs, site)


def sequential_source(
    S: Expression,
    t: int,
    gamma: Gamma = "g5",
    momentum: Iterable[int] = (0, 0, 0),
    origin: Iterable[int] | None = None,
    *,
    boundary: str | Iterable[complex] | None = None,
) -> Field:
    """exp(+2 pi i n.(x - origin) / L) gamma S(x) on the lattice's time slice `t`. The origin is that of `S`.

    `boundary` is that of the operator which will solve for it, if that is not the one of `S`.
    """
    lattice, _ = checked(PROPAGATOR, ("S", S))
    if lattice.ndim != 4:
        raise InvalidValueError(f"a source needs 4 dimensions, and S has {lattice.ndim}")
    spectator, time = carried(S), _checked_time(t, lattice)
    site = source_position(origin, S, spectator)
    quark = spectator if boundary is None else Source.with_boundary(checked_boundary(boundary))
    values = einsum("ik,kjab,->ijab", spin_matrix(gamma), S, _wave(lattice, momentum, site), indices="sscc")
    values, phase = untwisted(values, pair_windings(spectator, quark), site, 3, time < site[3])
    source = where(lattice.coordinate(3) == time, values if phase == 1 else phase * values, 0).eval()
    source._array.source = quark._replace(position=site)
    return source


def _times_unit(U: Expression, factor: Expression, site: tuple[int, ...] | None) -> Field:
    lattice, colours = checked_links(U)
    source = lattice.zeros((4, 4, colours, colours), device=U.device or "cpu", indices=PROPAGATOR.indices)
    source.assign(factor * np.multiply.outer(np.eye(4), np.eye(colours)))
    source._array.source = Source(site)
    return source


def _wave(lattice: Lattice, momentum: Any, origin: tuple[int, ...]) -> Expression:
    ((*numbers,),) = checked_momenta(as_tuples([momentum]), 3, 4)
    x, y, z = (
        (lattice.coordinate(axis) - origin[axis]) * (n % extent) % extent / extent
        for axis, (n, extent) in enumerate(zip(numbers, lattice.extents, strict=False))
    )
    return exp(2j * math.pi * (x + y + z))


def _checked_time(t: Any, lattice: Lattice) -> int:
    return checked_integer(t, "t", -lattice.extents[3], lattice.extents[3] - 1) % lattice.extents[3]
