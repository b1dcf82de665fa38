"""Sums a hadron's contraction over slices, from its quarks' source and without their boundary phases."""

import cmath
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.functions import einsum
from lattice.fields.provenance import Source, merged, source_of
from lattice.geometry.extents import checked_origin, resolve_axis
from lattice.qcd.objects import lattice_of
from lattice.reduce.phases import along
from lattice.reduce.slice_call import Axis, MomentaLike
from lattice.reduce.slice_sum import slice_sum
from lattice.runtime.cpu import CPU

# For each direction, the boundary phase and the power of each quark: -1 for an antiquark.
Windings = Sequence[Sequence[tuple[complex, int]]]


def carried(quark: Expression) -> Source:
    return source_of(quark) or Source()


def source_position(origin: Iterable[int] | None, quark: Expression, *sources: Source) -> tuple[int, ...]:
    """The site that times and phases count from: by default the one that the quarks carry, or 0."""
    extents = lattice_of(quark, "the propagator").extents
    if origin is not None:
        return checked_origin(origin, extents)
    position = (merged(sources) or Source()).position
    if position is not None and len(position) != len(extents):
        raise InvalidValueError(
            "the propagators have their sources at different sites, or they or their sources were shifted: "
            "say with origin= which site the times and phases count from"
        )
    return position or (0,) * len(extents)


def pair_windings(quark: Source, antiquark: Source) -> Windings:
    """A phase that is not known is taken to be the other one's."""
    if quark.phases == antiquark.phases and not any(phase != phase for phase in quark.phases):
        return ()
    pairs = zip(quark.phases, antiquark.phases, strict=True)
    return [[(there or back or 1, 1), (back or there or 1, -1)] for there, back in pairs]


def hadron_sum(
    site: Expression, windings: Windings, source: tuple[int, ...], axis: Axis, momenta: MomentaLike, reproducible: bool
) -> NDArray[np.complex128]:
    """Slices along `axis` come before the site's own axes."""
    if not windings:
        return slice_sum(site, axis, momenta=momenta, origin=source, reproducible=reproducible)
    kept = resolve_axis(axis, len(source))
    periodic, phase = untwisted(site, windings, source, kept, bool(source[kept]))
    sums = slice_sum(periodic, axis, momenta=momenta, origin=source, reproducible=reproducible)
    if phase != 1:
        sums.swapaxes(0, -1 - len(site.site_shape))[-source[kept] :] *= phase
    return sums


def untwisted(
    site: Expression, windings: Windings, source: tuple[int, ...], kept: int, wraps: bool
) -> tuple[Expression, Any]:
    """The expression, made periodic in all directions but one, and what it gains along that one if it `wraps`."""
    for axis, quarks in enumerate(windings):
        if (axis != kept or wraps) and any(cmath.isnan(phase) for phase, _ in quarks):
            raise InvalidValueError(
                f"a propagator has no single boundary phase along {'xyzt'[axis]}. Give Wilson, Gaussian and "
                "sequential_source the same boundary. To add up propagators with different boundaries in time, "
                "shift U so that their source is at t = 0"
            )
        # Adding zero puts the angle of -1 at +pi, whatever the sign of its imaginary zero.
        if axis != kept and (angle := math.fsum(power * cmath.phase(phase + 0j) for phase, power in quarks)):
            lattice = lattice_of(site, "the propagator")
            extent = lattice.extents[axis]
            factors = np.array([cmath.rect(1, angle * (source[axis] - x) / extent) for x in range(extent)])
            table = (site._form.device or CPU).upload(factors)
            site = einsum("...,->...", site, along(lattice, axis, table), indices=site.indices)
    quarks = windings[kept] if wraps and windings else ()
    return site, math.prod(phase.conjugate() if power < 0 else phase**power for phase, power in quarks)
