"""Nucleon and delta two-point functions."""

import cmath
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression, as_expression
from lattice.fields.functions import einsum
from lattice.fields.gammas import Gamma, epsilon, spin_matrix
from lattice.qcd.hadrons import carried, hadron_sum, source_position
from lattice.qcd.objects import PROPAGATOR, checked
from lattice.reduce.slice_call import MomentaLike, Origin

_CHARGE_CONJUGATION = "gygt"
_PARITIES = {"positive": 1, "negative": -1}
_BOUNDARIES = {"antiperiodic": -1, "periodic": 1}


def nucleon(
    up: Expression,
    down: Expression | None = None,
    momenta: MomentaLike = None,
    origin: Origin = None,
    *,
    diquark: Gamma = "g5",
    parity: str | None = None,
    projector: Gamma | None = None,
    boundary: str | None = None,
    reproducible: bool = False,
) -> NDArray[np.complex128]:
    """The proton's two-point function tr[P <N(x) Nbar(origin)>], of shape ([momenta,] T).

    N = eps_abc (u_a^T C `diquark` d_b) u_c, with C = gy gt. `down` is by default `up`. P is (1 + gt) / 2 for the
    default `parity`, "positive", (1 - gt) / 2 for "negative", or else `projector`, any 4 x 4 matrix. Slices that wrap
    round the lattice from `origin` lose the quarks' `boundary` phase in time: "antiperiodic" or "periodic", and by
    default the one that they were solved with, or else antiperiodic.
    """
    down = _checked_down(up, down, boundary)
    wick = _wick(diquark, parity, projector)
    return _correlator(
        wick.direct(up, down, up) + wick.exchange(up, down, up), up, down, momenta, origin, boundary, reproducible
    )


def delta(
    up: Expression,
    down: Expression | None = None,
    momenta: MomentaLike = None,
    origin: Origin = None,
    *,
    diquark: Gamma = "gz",
    parity: str | None = None,
    projector: Gamma | None = None,
    boundary: str | None = None,
    reproducible: bool = False,
) -> NDArray[np.complex128]:
    """The delta's two-point function, of shape ([momenta,] T), with no projection on spin 3/2.

    With G = C `diquark`, one flavour gives eps_abc (u_a^T G u_b) u_c. Two give the Delta+,
    eps_abc [2 (u_a^T G d_b) u_c + (u_a^T G u_b) d_c] / sqrt(3), which is the same if they are equal.
    The other arguments are those of `nucleon`.
    """
    down = _checked_down(up, down, boundary)
    matrix = _diquark_matrix(diquark)
    if not abs(matrix - matrix.T).max() <= 1e-12 * abs(matrix).max():
        raise InvalidValueError(
            f"a delta needs a diquark that C turns into a symmetric matrix, such as 'gx', 'gy' or 'gz': got {diquark!r}"
        )
    wick = _wick(diquark, parity, projector)
    if down is up:
        site = 2 * wick.direct(up, up, up) + 4 * wick.exchange(up, up, up)
    else:
        exchanges = wick.exchange(down, up, up) + wick.exchange(up, down, up) + wick.exchange(up, up, down)
        site = (2 * wick.direct(up, up, down) + 4 * (wick.direct(up, down, up) + exchanges)) / 3
    return _correlator(site, up, down, momenta, origin, boundary, reproducible)


class _Wick(NamedTuple):
    """The two ways to join three quarks. At the sink, the first two form the diquark and the third is open."""

    epsilon: Expression
    sink: Expression
    source: Expression
    # The projector is left @ right. A parity projector's have an inner extent of 2, which halves the exchange's work.
    left: Expression
    right: Expression

    def direct(self, first: Expression, second: Expression, third: Expression) -> Expression:
        return einsum("abc,def,ij,kl,nr,rm,ikad,jlbe,mncf->", self.epsilon, *self, first, second, third)

    def exchange(self, first: Expression, second: Expression, third: Expression) -> Expression:
        """The first and third quarks trade places at the source. Epsilon's sign cancels that of the fermions."""
        return einsum("abc,def,ij,kl,nr,rm,inad,jlbe,mkcf->", self.epsilon, *self, first, second, third)


def _wick(diquark: Gamma, parity: str | None, projector: Gamma | None) -> _Wick:
    if projector is not None:
        if parity is not None:
            raise InvalidValueError("give parity or projector, not both: a projector includes its parity")
        return _with_matrices(diquark, np.eye(4), spin_matrix(projector))
    parity = "positive" if parity is None else parity
    if not isinstance(parity, str) or parity not in _PARITIES:
        raise InvalidValueError(f'unknown parity {parity!r}: use "positive" or "negative"')
    if isinstance(diquark, str):
        return _with_parity(diquark, _PARITIES[parity])
    return _with_parity.__wrapped__(diquark, _PARITIES[parity])


@functools.lru_cache(maxsize=32)
def _with_parity(diquark: Gamma, sign: int) -> _Wick:
    columns = (np.eye(4) + sign * spin_matrix("gt"))[:, :2]
    return _with_matrices(diquark, columns, columns.T / 2)


def _with_matrices(diquark: Gamma, left: NDArray[np.inexact], right: NDArray[np.inexact]) -> _Wick:
    sink, gt = _diquark_matrix(diquark), spin_matrix("gt")
    return _Wick(*map(as_expression, (epsilon(), sink, gt @ sink.conj() @ gt, left, right)))


def _diquark_matrix(diquark: Gamma) -> NDArray[np.complex128]:
    return spin_matrix(_CHARGE_CONJUGATION) @ spin_matrix(diquark)


def _checked_down(up: Expression, down: Expression | None, boundary: str | None) -> Expression:
    lattice, colours = checked(PROPAGATOR, ("up", up), *([] if down is None else [("down", down)]))
    if (lattice.ndim, colours) != (4, 3):
        raise InvalidValueError(f"a baryon needs 4 dimensions and 3 colours, got {lattice.ndim} and {colours}")
    if boundary is not None and not (isinstance(boundary, str) and boundary in _BOUNDARIES):
        raise InvalidValueError(f'unknown boundary {boundary!r}: use "antiperiodic" or "periodic"')
    return up if down is None else down


def _correlator(
    site: Expression,
    up: Expression,
    down: Expression,
    momenta: MomentaLike,
    origin: Origin,
    boundary: str | None,
    reproducible: bool,
) -> NDArray[np.complex128]:
    sources = carried(up), carried(down)
    source, windings = source_position(origin, up, *sources), []
    for u, d, default in zip(*(own.phases for own in sources), (1, 1, 1, -1), strict=True):
        windings.append([(u or d or default, 2), (d or u or default, 1)])
    if boundary and not any(cmath.isnan(phase) for phase, _ in windings[-1]):
        windings[-1] = [(_BOUNDARIES[boundary], 3)]
    return hadron_sum(site, windings, source, None, momenta, reproducible)
