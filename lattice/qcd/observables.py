"""The plaquette, link trace and Polyakov loop. Each is 1 for the unit field."""

import functools
import itertools
import operator
from typing import overload

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.form import Form
from lattice.fields.functions import einsum, shift
from lattice.geometry.extents import resolve_axis
from lattice.geometry.layouts import Lexicographic
from lattice.qcd.objects import GAUGE_FIELD, checked, lattice_of
from lattice.qcd.sections import section
from lattice.reduce.slice_call import Axis
from lattice.reduce.slice_sum import slice_sum
from lattice.reduce.whole import sum as total

_PLANES = ("all", "spatial", "temporal")


@overload
def plaquette(U: Expression, axis: None = ..., *, planes: str = ..., reproducible: bool = ...) -> float: ...
@overload
def plaquette(
    U: Expression, axis: int | str, *, planes: str = ..., reproducible: bool = ...
) -> NDArray[np.float64]: ...
def plaquette(
    U: Expression, axis: Axis = None, *, planes: str = "all", reproducible: bool = False
) -> float | NDArray[np.float64]:
    """The mean of Re tr[U_mu(x) U_nu(x + mu) U_mu(x + nu)^dagger U_nu(x)^dagger] / N over sites and planes.

    `planes` is "all", "spatial" or "temporal", with time as the last axis. With `axis`, the result is an array of
    the mean over the sites x of each slice.
    """
    _, colours = checked(GAUGE_FIELD, ("U", U))
    if not isinstance(planes, str) or planes not in _PLANES:
        raise InvalidValueError(f'unknown planes {planes!r}: use "all", "spatial" or "temporal"')
    form, count = _plaquette_traces(U._form, planes)
    return _mean(Expression(form, U._operands), axis, colours * count, reproducible)


@overload
def link_trace(U: Expression, axis: None = ..., *, reproducible: bool = ...) -> float: ...
@overload
def link_trace(U: Expression, axis: int | str, *, reproducible: bool = ...) -> NDArray[np.float64]: ...
def link_trace(U: Expression, axis: Axis = None, *, reproducible: bool = False) -> float | NDArray[np.float64]:
    """The mean of Re tr U_mu(x) / N over sites and directions, or with `axis` an array of each slice's mean."""
    lattice, colours = checked(GAUGE_FIELD, ("U", U))
    return _mean(einsum("maa->", U).real, axis, colours * lattice.ndim, reproducible)


def polyakov_loop(U: Expression, direction: Axis = None) -> complex:
    """The mean of tr[U_t(x, 0) U_t(x, 1) ... U_t(x, T - 1)] / N over x. `direction` is by default the last axis.

    It keeps a double-precision copy of that direction's links while it runs.
    """
    lattice, colours = checked(GAUGE_FIELD, ("U", U))
    if lattice.ndim < 2:
        raise InvalidValueError("the Polyakov loop needs a lattice of two or more dimensions")
    axis = resolve_axis(direction, lattice.ndim)
    links = U[axis].astype(np.complex128).eval(layout=Lexicographic())
    # A slice at a time, so that every step is the same kernel on 1 / T of the sites.
    line = section(links, axis, 0)
    for coordinate in range(1, lattice.extents[axis]):
        line = einsum("ab,bc->ac", line, section(links, axis, coordinate)).eval()
    return complex(total(einsum("aa->", line)) / (colours * line.lattice.volume))


@functools.lru_cache(maxsize=64)
def _plaquette_traces(form: Form, planes: str) -> tuple[Form, int]:
    """The form of a site's sum of traces, and their number.

    Typing its 40 operations on every call would show beside the kernel. They add no operand to those of the links,
    so the form alone is kept, and no field is held alive.
    """
    links = Expression(form, tuple(range(form.operand_count)))
    pairs = _planes(form.site.shape[0], planes)
    traces = []
    for mu, nu in pairs:
        there, back = (links[mu], shift(links[nu], mu)), (shift(links[mu], nu).conj(), links[nu].conj())
        traces.append(einsum("ab,bc,dc,ad->", *there, *back).real)
    return functools.reduce(operator.add, traces)._form, len(pairs)


def _planes(dimensions: int, planes: str) -> list[tuple[int, int]]:
    pairs = list(itertools.combinations(range(dimensions), 2))
    if planes != "all":
        if dimensions > 4:
            raise InvalidValueError(
                f'in {dimensions} dimensions codes disagree on which axis is time: use planes="all"'
            )
        pairs = [pair for pair in pairs if (dimensions - 1 in pair) == (planes == "temporal")]
    if not pairs:
        raise InvalidValueError(f"a {dimensions}-dimensional lattice has no plaquettes in planes={planes!r}")
    return pairs


def _mean(traces: Expression, axis: Axis, unit_value: int, reproducible: bool) -> float | NDArray[np.float64]:
    whole = unit_value * lattice_of(traces, "U").volume
    if axis is None:
        return float(total(traces, reproducible=reproducible) / whole)
    sums = slice_sum(traces, axis, reproducible=reproducible)
    means: NDArray[np.float64] = sums / (whole // len(sums))
    return means
