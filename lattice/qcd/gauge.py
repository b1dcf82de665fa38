"""Unit and random SU(N) fields, and gauge transformations."""

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression, as_expression
from lattice.fields.field import Field
from lattice.fields.functions import einsum, shift, sqrt, stack
from lattice.fields.lattice import Lattice
from lattice.geometry.extents import checked_origin
from lattice.geometry.layouts import Checkerboard, Layout, Lexicographic
from lattice.qcd.objects import (
    COLOUR_VECTOR,
    FERMION,
    GAUGE_FIELD,
    PROPAGATOR,
    TRANSFORMATION,
    Kind,
    check_alike,
    checked,
    lattice_of,
)
from lattice.qcd.sections import section
from lattice.runtime.array import supported_dtype

_KINDS_BY_RANK = {len(kind.indices): kind for kind in (COLOUR_VECTOR, FERMION, GAUGE_FIELD, PROPAGATOR)}


def unit_gauge(
    lattice: Lattice,
    colours: int = 3,
    dtype: DTypeLike = np.complex128,
    *,
    layout: Layout | None = None,
    device: str = "cpu",
) -> Field:
    """A new gauge field whose links are all the unit matrix."""
    return _blank(GAUGE_FIELD, lattice, colours, dtype, layout, device).assign(np.eye(colours))


def random_gauge(
    lattice: Lattice,
    colours: int = 3,
    dtype: DTypeLike = np.complex128,
    *,
    seed: int | None = None,
    draw: int = 0,
    layout: Layout | None = None,
    device: str = "cpu",
) -> Field:
    """A new gauge field with each link drawn from the Haar measure of SU(`colours`).

    `seed` and `draw` are those of `Lattice.random`, and give the same field, to rounding, in every layout and
    precision and on every device.
    """
    return _fill_with_haar(_blank(GAUGE_FIELD, lattice, colours, dtype, layout, device), seed, draw)


def random_transformation(
    lattice: Lattice,
    colours: int = 3,
    dtype: DTypeLike = np.complex128,
    *,
    seed: int | None = None,
    draw: int = 0,
    layout: Layout | None = None,
    device: str = "cpu",
) -> Field:
    """A new field of one SU(`colours`) matrix a site, for `gauge_transform`. It is drawn as in `random_gauge`."""
    return _fill_with_haar(_blank(TRANSFORMATION, lattice, colours, dtype, layout, device), seed, draw)


def gauge_transform(field: Expression, g: Expression, source: Iterable[int] | None = None) -> Field:
    """A new field, in the layout and precision of `field`, transformed by the matrices `g`.

    A gauge field becomes g(x) U_mu(x) g(x + mu)^dagger, and a fermion or a colour vector g(x) psi(x). A propagator
    becomes g(x) S(x), or g(x) S(x) g(source)^dagger if the position of its point source is given.
    """
    lattice = lattice_of(field, "field")
    if (kind := _KINDS_BY_RANK.get(len(field.site_shape))) is None:
        raise InvalidValueError(
            f"a site of shape {field.site_shape} is not that of a gauge field, propagator, fermion or colour vector"
        )
    check_alike("field", checked(kind, ("field", field)), "g", checked(TRANSFORMATION, ("g", g)))
    if source is not None and kind is not PROPAGATOR:
        raise InvalidValueError(f"only a propagator has a source, and this is a {kind.name}")
    if kind is GAUGE_FIELD:
        moved = einsum("mbc,ab,mdc->mad", field, g, stack(shift(g, mu) for mu in range(lattice.ndim)).conj())
    elif kind is PROPAGATOR:
        moved = einsum("ijbc,ab->ijac", field, g)
        if source is not None:
            moved = einsum("ijac,dc->ijad", moved, _at_site(g, checked_origin(source, lattice.extents)).conj())
    else:
        moved = einsum("...b,ab->...a", field, g)
    dtype = np.result_type(field.dtype, np.complex64 if g.dtype.kind == "c" else np.float32)
    # The first operand is the field, so eval keeps its layout.
    return einsum("...->...", moved, indices=kind.indices).astype(dtype).eval()


def _blank(kind: Kind, lattice: Lattice, colours: int, dtype: DTypeLike, layout: Layout | None, device: str) -> Field:
    if not isinstance(lattice, Lattice):
        raise InvalidTypeError(f"expected a Lattice, got {type(lattice).__name__}: write lt.Lattice(extents)")
    if isinstance(colours, bool) or not isinstance(colours, int | np.integer) or colours < 1:
        raise InvalidValueError(f"colours must be an integer of 1 or more, got {colours!r}")
    if supported_dtype(dtype).kind != "c":
        raise InvalidTypeError(f"SU(N) is complex: dtype must be complex128 or complex64, got {np.dtype(dtype)}")
    if isinstance(layout, Checkerboard):
        raise InvalidValueError(f"{layout} holds half the sites, and a {kind.name} needs them all: use EvenOdd()")
    return lattice.zeros(kind.site_shape(lattice, colours), dtype, layout=layout, device=device, indices=kind.indices)


def _fill_with_haar(field: Field, seed: int | None, draw: int) -> Field:
    """The subgroup algorithm: a Haar matrix of SU(n - 1), and then rotations that take the new axis to a uniformly
    random unit vector, make one of SU(n). Only SU(2) matrices are multiplied, so no draw is ill-conditioned."""
    colours = field.site_shape[-1]
    noise = field.lattice.random(field.site_shape, seed=seed, draw=draw, layout=field.layout, device=field.device)
    rows = [as_expression(row) for row in np.eye(colours)]
    for first in reversed(range(colours - 1)):
        vector = [noise[..., k, first, None] for k in range(first, colours)]
        squares = itertools.accumulate(z.real**2 + z.imag**2 for z in reversed(vector))
        # The length of the vector from each entry on. The last entry keeps its phase.
        tails = [*map(sqrt, list(squares)[:0:-1]), vector[-1]]
        for k, (z, tail, rest) in enumerate(zip(vector, tails, tails[1:], strict=False), first):
            a, b = z / tail, rest / tail
            rows[k], rows[k + 1] = a * rows[k] - b.conj() * rows[k + 1], b * rows[k] + a.conj() * rows[k + 1]
    return field.assign(einsum("a...b->...ab", stack(rows)))


def _at_site(values: Expression, site: tuple[int, ...]) -> Expression:
    """One site's values as a constant. Only its line along x leaves the device."""
    part = values.to(layout=Lexicographic()) if isinstance(values, Field) else values.eval(layout=Lexicographic())
    for axis in reversed(range(1, len(site))):
        part = section(part, axis, site[axis])
    return as_expression(part.numpy()[site[0]])
