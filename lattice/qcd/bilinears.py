"""Correlators of quark bilinears: mesons, three-point functions and disconnected loops.

Each is one einsum, so its spin matrices act after the slice sum, and many channels cost little more than one.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression, as_expression
from lattice.fields.functions import einsum
from lattice.fields.gammas import GAMMA_NAMES, Gamma, listed, spin_matrices, spin_matrix
from lattice.geometry.extents import checked_origin
from lattice.qcd.hadrons import carried, hadron_sum, pair_windings, source_position
from lattice.qcd.objects import FERMION, PROPAGATOR, checked
from lattice.reduce.momenta import as_tuples
from lattice.reduce.slice_call import Axis, MomentaLike, Origin
from lattice.reduce.slice_sum import slice_sum

_ALL_CHANNELS = tuple(itertools.product(GAMMA_NAMES, repeat=2))
_EXAMPLE = '[("g5", "g5"), ("gx", "gx")]'


def mesons(
    S: Expression,
    channels: Iterable[Sequence[Gamma]] | str = (("g5", "g5"),),
    momenta: MomentaLike = None,
    S2: Expression | None = None,
    origin: Origin = None,
    *,
    axis: Axis = None,
    reproducible: bool = False,
) -> NDArray[np.complex128]:
    """Meson two-point functions, of shape ([momenta,] channels, T).

    A channel (sink, source) holds two names or 4 x 4 matrices, and is the slice sum of
    phase * tr[g5 S2^dagger g5 sink S source]. "all" is the 256 pairs of GAMMA_NAMES, with the source running fastest.
    `S2` is the second quark's propagator, and by default `S`. Times and phases count from `origin`, the source.
    """
    if S2 is None:
        checked(PROPAGATOR, ("S", S))
    else:
        checked(PROPAGATOR, ("S", S), ("S2", S2))
    is_all = isinstance(channels, str) and channels == "all"
    pairs = _ALL_CHANNELS if is_all else listed(channels, "channels", _EXAMPLE)
    return _two_quark_lines(S, S if S2 is None else S2, pairs, momenta, origin, axis, reproducible)


def three_point(
    S: Expression,
    sequential: Expression,
    gammas: Iterable[Gamma],
    momenta: MomentaLike = None,
    origin: Origin = None,
    *,
    source_gamma: Gamma = "1",
    axis: Axis = None,
    reproducible: bool = False,
) -> NDArray[np.complex128]:
    """Connected three-point functions against the insertion's time, of shape ([momenta,] gammas, T).

    For each of `gammas` this is the slice sum of phase * tr[g5 sequential^dagger g5 gamma S source_gamma].
    `sequential` is the solution for a source at the sink, which holds the sink's time, momentum and boundary sign.
    """
    checked(PROPAGATOR, ("S", S), ("sequential", sequential))
    pairs = tuple((insertion, source_gamma) for insertion in listed(gammas, "gammas", '["gt", "gzg5"]'))
    return _two_quark_lines(S, sequential, pairs, momenta, origin, axis, reproducible)


def loops(
    noise: Expression | Sequence[Expression],
    solutions: Expression | Sequence[Expression],
    gammas: Iterable[Gamma] = ("1",),
    momenta: MomentaLike = None,
    origin: Origin = None,
    *,
    axis: Axis = None,
    reproducible: bool = False,
) -> NDArray[np.complex128]:
    """Disconnected loops, of shape ([momenta,] gammas, T): the slice sum of phase * noise^dagger gamma solution.

    `noise` and `solutions` are one fermion each, or equally long lists, which are averaged. With unit noise and
    solution = D^-1 noise this estimates tr[gamma S(x, x)]. It does not include the fermion loop's minus sign.
    """
    left, right = _fermions(noise, "noise"), _fermions(solutions, "solutions")
    if len(left) != len(right):
        raise InvalidValueError(f"there are {len(left)} noise vectors and {len(right)} solutions: give one for each")
    lattice, _ = checked(FERMION, *left, *right)
    matrices = as_expression(spin_matrices(gammas))
    terms = [einsum("ia,gij,ja->g", a.conj(), matrices, b) for (_, a), (_, b) in zip(left, right, strict=True)]
    # Read once, as either may be an iterator.
    momenta = None if momenta is None else as_tuples(momenta)
    origin = None if origin is None else checked_origin(origin, lattice.extents)
    # A pair at a time, so that one kernel serves any number of them.
    sums = (slice_sum(term, axis, momenta=momenta, origin=origin, reproducible=reproducible) for term in terms)
    mean: NDArray[Any] = np.divide(sum(sums), len(terms))
    return mean.swapaxes(-1, -2)


def _two_quark_lines(
    forward: Expression,
    backward: Expression,
    pairs: tuple[Any, ...],
    momenta: MomentaLike,
    origin: Origin,
    axis: Axis,
    reproducible: bool,
) -> NDArray[np.complex128]:
    try:
        hash(pairs)
    except TypeError:
        # Arrays and lists may change between calls.
        sinks, sources = _stacked_channels.__wrapped__(pairs)
    else:
        sinks, sources = _stacked_channels(pairs)
    traces = einsum("ijab,gik,klab,glj->g", backward.conj(), sinks, forward, sources)
    quark, antiquark = carried(forward), carried(backward)
    source = source_position(origin, forward, quark, antiquark)
    return hadron_sum(traces, pair_windings(quark, antiquark), source, axis, momenta, reproducible).swapaxes(-1, -2)


@functools.lru_cache(maxsize=64)
def _stacked_channels(pairs: tuple[Any, ...]) -> tuple[Expression, Expression]:
    """The sinks' and the sources' matrices, each with the g5 that turns the second quark line round."""
    for pair in pairs:
        if not (isinstance(pair, tuple | list) or np.ndim(pair)) or len(pair) != 2:
            raise InvalidValueError(
                f"a channel is a pair (sink, source), got {pair!r:.200}: give a list of pairs, such as {_EXAMPLE}"
            )
    sinks, sources = map(spin_matrices, zip(*pairs, strict=True))
    return as_expression(spin_matrix("g5") @ sinks), as_expression(sources @ spin_matrix("g5"))


def _fermions(given: Any, name: str) -> list[tuple[str, Any]]:
    if isinstance(given, Expression):
        return [(name, given)]
    if not isinstance(given, list | tuple):
        raise InvalidTypeError(f"{name} must be a field or a list of fields, got {type(given).__name__}")
    if not given:
        raise InvalidValueError(f"the list of {name} is empty")
    return [(f"{name}[{number}]", member) for number, member in enumerate(given)]
