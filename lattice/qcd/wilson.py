"""The Wilson and clover Dirac operator, its relatives, and its propagators."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field, viewed
from lattice.fields.lattice import Lattice
from lattice.fields.provenance import Source, merged, source_of
from lattice.fields.targets import layout_of_all_sites
from lattice.qcd.action import Action
from lattice.qcd.blocks import ODD, Chain, ChainInSolver, fermion_part
from lattice.qcd.inversion import Options, invert
from lattice.qcd.links import checked_boundary, checked_links
from lattice.qcd.objects import FERMION, PROPAGATOR, Kind, checked_quark, checked_real
from lattice.qcd.sources import point_source
from lattice.qcd.stencil import blank_like, is_addressable, readable, whole_layout
from lattice.reduce.choices import checked_flag
from lattice.solver.iteration import Operator
from lattice.solver.operators import FieldOperator
from lattice.solver.parts import FieldPart
from lattice.solver.solution import Solution, checked_limits, concluded
from lattice.solver.tuning import MOST_COLUMNS
from lattice.sparse.operands import checked_integer, overlap

_DOUBLE, _EPSILON = np.dtype(np.complex128), math.ulp(1)


class DiracOperator(FieldOperator):
    """A Dirac operator, its Schur complement, or the adjoint or the normal operator of either."""

    # Keeps NumPy from taking the operator for a single object.
    __array_ufunc__ = None

    def __init__(self, chain: Chain, dtype: np.dtype[Any]) -> None:
        self._chain, self._action = chain, chain.action
        # That of the links it was given.
        self.dtype = dtype
        self._quark = Source.with_boundary(chain.action.phases)

    @property
    def lattice(self) -> Lattice:
        return self._action.lattice

    @property
    def device(self) -> str:
        return self._action.device.name

    @property
    def adjoint(self) -> DiracOperator:
        return self._with(tuple(not dagger for dagger in reversed(self._chain.daggers)))

    @property
    def normal(self) -> DiracOperator:
        """The adjoint times the operator, which `lt.cg` can solve for."""
        if len(self._chain.daggers) > 1:
            raise InvalidValueError("this is a normal operator already")
        return self._with((*self._chain.daggers, not self._chain.daggers[0]))

    def apply(self, psi: Expression, out: Field | None = None) -> Field:
        """The operator times a fermion, or times each of a propagator's columns. `out` may be `psi` itself."""
        chain, action = self._chain, self._action
        kind = self._checked(psi, "psi")
        if chain.reduced and psi._form.site.only_parity != 1:
            raise InvalidValueError(f"the Schur complement acts on the odd sites alone: pass psi.to(layout={ODD})")
        wanted = ODD if chain.reduced else whole_layout(psi)
        source = readable(psi, action.device, wanted)
        if out is not None and not isinstance(out, Field):
            raise InvalidTypeError(f"out must be a field, got {type(out).__name__}")
        if out is not None and _can_write(out, source):
            result = out
        else:
            result = blank_like(source, source.layout, np.result_type(self.dtype, source.dtype), kind.indices)
        spares = [blank_like(source, own if chain.reduced else source.layout, _DOUBLE) for own in chain.spare_layouts]
        action.device.run(chain.jobs(result, source, spares), (source._array, result._array))
        result._array.source = merged([source._array.source, self._quark])
        return result.to(layout=wanted) if out is None else out if result is out else out.assign(result)

    def __call__(self, psi: Expression) -> Field:
        return self.apply(psi)

    __matmul__ = __call__

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("a Dirac operator is not pickled or copied: pickle U, and make the operator again")

    def check_is_hermitian(self, name: str) -> None:
        if len(self._chain.daggers) == 1:
            raise InvalidValueError(
                f"CG needs a Hermitian {name}: pass the Dirac operator's .normal, or use its .solve"
            )

    def within_solver(self, part: FieldPart) -> tuple[FieldPart, Operator] | None:
        own = fermion_part(self._action, self._chain.layout)
        fits = (part.lattice, part.site, part.home) == (own.lattice, own.site, own.home)
        if not fits or part.indices not in (None, own.indices) or (self._chain.reduced and part.layout != ODD):
            return None
        layout = ODD if self._chain.reduced else layout_of_all_sites([part.layout])
        return replace(own, given_layout=layout), ChainInSolver(self._chain)

    def _with(self, daggers: tuple[bool, ...]) -> DiracOperator:
        return DiracOperator(self._chain._replace(daggers=daggers), self.dtype)

    def _checked(self, psi: Any, name: str) -> Kind:
        return checked_quark(psi, name, (FERMION, PROPAGATOR), self._action.links)


class Wilson(DiracOperator):
    """(4 + mass) psi(x) - 1/2 sum_mu [(1 - g_mu) U_mu(x) psi(x + mu) + (1 + g_mu) U_mu(x - mu)^dagger psi(x - mu)],
    with a clover term if `csw` is not 0.

    `kappa` = 1 / (2 (4 + mass)) may stand for `mass`, and changes no normalisation. `boundary` has the phase that a
    quark gains round each of x, y, z and t. The operator keeps its own copy of the links, where they lie.
    """

    def __init__(
        self,
        U: Expression,
        mass: float | None = None,
        csw: float = 0.0,
        *,
        kappa: float | None = None,
        boundary: str | Iterable[complex] = "antiperiodic",
    ) -> None:
        checked_links(U)
        if (mass is None) == (kappa is None):
            raise InvalidValueError("give either mass or kappa, where kappa = 1 / (2 (4 + mass))")
        if kappa is not None and not checked_real(kappa, "kappa") > 0:
            raise InvalidValueError(f"kappa must be positive, got {kappa}")
        self._mass = checked_real(mass if kappa is None else 0.5 / float(kappa) - 4, "mass")
        self._csw = checked_real(csw, "csw")
        action = Action(U, self._mass, self._csw, checked_boundary(boundary))
        super().__init__(Chain(action, False, (False,)), np.result_type(U.dtype, np.complex64))

    @property
    def mass(self) -> float:
        return self._mass

    @property
    def kappa(self) -> float:
        return 0.5 / (4 + self._mass) if self._mass != -4 else math.inf

    @property
    def csw(self) -> float:
        return self._csw

    @property
    def boundary(self) -> tuple[complex, ...]:
        return self._action.phases

    @property
    def schur(self) -> DiracOperator:
        """D_oo - D_oe D_ee^-1 D_eo, the even-odd preconditioned operator on Checkerboard(1)."""
        if not self._action.has_even_odd:
            raise InvalidValueError("even-odd preconditioning needs even extents, and a site term far from singular")
        return DiracOperator(self._chain._replace(reduced=True), self.dtype)

    def solve(
        self,
        b: Expression | list[Expression],
        rtol: float = 1e-12,
        maxiter: int | None = None,
        x0: Expression | list[Expression] | None = None,
        *,
        slice_rtol: float | None = None,
        mixed: bool = True,
        columns: int = 12,
        progress: bool = True,
    ) -> Solution:
        """Solves D x = b until each column has |b - D x| <= rtol |b|. `x` is in double precision.

        `b` is a fermion, a propagator's source, or a list of those. On each time slice, the residual also ends below
        `slice_rtol` times x there, by default sqrt(rtol). At most `columns` are solved at once, and fewer if memory
        is short. The other arguments, the result and the failures are those of `lt.cg`.
        """
        action, is_list = self._action, isinstance(b, list | tuple)
        sources, guesses = _listed(b), [] if x0 is None else _listed(x0)
        if not sources:
            raise InvalidValueError("b is an empty list, so there is nothing to solve")
        kinds = [self._checked(own, f"b[{n}]" if is_list else "b") for n, own in enumerate(sources)]
        if x0 is not None and [self._checked(own, "x0") for own in guesses] != kinds:
            raise InvalidValueError("x0 must have a fermion or a propagator for each of those in b")
        limits = checked_limits(rtol, maxiter, 4 * action.colours * self.lattice.volume)
        at_once = min(checked_integer(columns, "columns", 1), MOST_COLUMNS)
        if slice_rtol is not None and slice_rtol != math.inf and not checked_real(slice_rtol, "slice_rtol") > 0:
            raise InvalidValueError(f"slice_rtol must be positive, or math.inf for no such test, got {slice_rtol}")
        per_slice = math.sqrt(max(limits[0], _EPSILON)) if slice_rtol is None else slice_rtol
        options = Options(*limits, per_slice, checked_flag(mixed, "mixed"), at_once, checked_flag(progress, "progress"))

        x = [
            self.lattice.zeros(own.site_shape, layout=whole_layout(own), device=self.device, indices=kind.indices)
            for own, kind in zip(sources, kinds, strict=True)
        ]
        for own, guess in zip(x, guesses, strict=False):
            own.assign(guess)
        outcomes = invert(action, _columns(x), _columns(sources), x0 is not None, options)
        for own, source in zip(x, sources, strict=True):
            own._array.source = merged([source_of(source), self._quark])
        return concluded(x if is_list else x[0], outcomes, is_list or len(outcomes) > 1, options.rtol)

    def propagator(
        self, source: Iterable[int] | Expression = (0, 0, 0, 0), rtol: float = 1e-12, **options: Any
    ) -> Field:
        """D^-1 times a source, or times a point source at (x, y, z, t). The options are those of `solve`."""
        if not isinstance(source, Expression):
            source = point_source(self._action.links, source)
        elif self._checked(source, "source") is not PROPAGATOR:
            raise InvalidValueError("the source is one fermion, and a propagator needs them all: use solve")
        result: Field = self.solve(source, rtol, **options).x
        return result

    def __repr__(self) -> str:
        return (
            f"Wilson(extents={self.lattice.extents}, mass={self.mass}, csw={self.csw}, boundary={self.boundary}, "
            f"device={self.device!r})"
        )


def _listed(quarks: Any) -> list[Any]:
    return list(quarks) if isinstance(quarks, list | tuple) else [quarks]


def _columns(quarks: list[Any]) -> list[Field]:
    """Views, with the source's colour running fastest."""
    found = []
    for quark in quarks:
        if len(quark.site_shape) == len(FERMION.indices):
            found.append(quark)
            continue
        field = quark if isinstance(quark, Field) else quark.eval()
        found += [viewed(field[:, j, :, b]) for j, b in np.ndindex(field.site_shape[1::2])]
    return found


def _can_write(out: Field, source: Field) -> bool:
    """Whether the kernel can, directly. Anything else is left to `assign`, and to its checks."""
    array, alike = out._array, ("lattice", "site_shape", "device")
    if any(getattr(out, name) != getattr(source, name) for name in alike) or array.readonly:
        return False
    same_sites = out._storage.only_parity == source._storage.only_parity
    return same_sites and array.is_contiguous and is_addressable(out) and not overlap(array, source._array)
