"""The terms of one Wilson or clover operator, and the launches that they make up.

With A the part within a site and H the hops, D = A + H. On the odd sites its Schur complement is A - H A^-1 H.
"""

import functools

from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.geometry.layouts import EvenOdd
from lattice.qcd.clover import LARGEST_INVERSE, clover_term, even_inverse
from lattice.qcd.links import apply_boundary, stored_links
from lattice.qcd.stencil import Mode, Stencil, blank_in_solver_order
from lattice.solver.iteration import SINGLE
from lattice.solver.sweeps import Job

_HOP = -0.5


class Action:
    def __init__(self, U: Expression, mass: float, csw: float, phases: tuple[complex, ...]) -> None:
        self.links = links = stored_links(U)
        self.lattice, self.colours, self.device = links.lattice, links.site_shape[-1], links._array.device
        self.layout, self.phases, self._diagonal = links.layout, phases, 4 + mass
        self._plain = Stencil(links, clover_term(links, self._diagonal, csw) if csw else None)
        apply_boundary(links, phases)

    @functools.cached_property
    def _double(self) -> Stencil:
        clover = self._plain.clover
        if clover is None or self.layout != EvenOdd():
            return self._plain
        return self._plain._replace(inverse=even_inverse(clover))

    @functools.cached_property
    def _single(self) -> Stencil:
        def rounded(field: Field) -> Field:
            dtype = SINGLE[field.dtype.char]
            return blank_in_solver_order(self.lattice, field.layout, field.site_shape, dtype, self.device).assign(field)

        terms = (None if field is None else rounded(field) for field in (self._double.clover, self._double.inverse))
        return Stencil(rounded(self.links), next(terms), next(terms))

    @property
    def has_even_odd(self) -> bool:
        if self._plain.clover is not None:
            return self._double.inverse is not None
        return self.layout == EvenOdd() and abs(self._diagonal) * LARGEST_INVERSE >= 1

    def apply(self, out: Field, source: Field, dagger: bool = False, gate: int = 0, single: bool = False) -> Job:
        """out = D source"""
        return self._finish(self._single if single else self._plain, out, source, _HOP, source, dagger, gate)

    def apply_schur(
        self, out: Field, source: Field, even: Field, dagger: bool, gate: int = 0, single: bool = False
    ) -> list[Job]:
        """On the odd sites, by way of a spare field on the even ones."""
        stencil = self._single if single else self._double
        first = self._inverted(stencil, even, source, _HOP, source, 0, dagger, gate)
        return [first, self._finish(stencil, out, even, -_HOP, source, dagger, gate)]

    def reduce(self, out: Field, b_even: Field, b_odd: Field, even: Field) -> list[Job]:
        """out = b_odd - H A^-1 b_even, the right-hand side for the Schur complement."""
        stencil = self._double
        return [self._inverted(stencil, even, b_odd, 0, b_even, 1), stencil.job(out, even, -_HOP, b_odd, 1)]

    def complete(self, even: Field, x_odd: Field) -> Job:
        """Turns b_even into x_even = A^-1 (b_even - H x_odd)."""
        return self._inverted(self._double, even, x_odd, -_HOP, even, 1)

    def _finish(
        self, stencil: Stencil, out: Field, source: Field, hop: float, own: Field, dagger: bool, gate: int
    ) -> Job:
        if stencil.clover is None:
            return stencil.job(out, source, hop, own, self._diagonal, Mode.PLAIN, dagger, gate)
        return stencil.job(out, source, hop, own, 1, Mode.CLOVER, dagger, gate)

    def _inverted(
        self,
        stencil: Stencil,
        out: Field,
        source: Field,
        hop: float,
        own: Field,
        factor: float,
        dagger: bool = False,
        gate: int = 0,
    ) -> Job:
        if stencil.clover is None:
            return stencil.job(
                out, source, hop / self._diagonal, own, factor / self._diagonal, Mode.PLAIN, dagger, gate
            )
        return stencil.job(out, source, hop, own, factor, Mode.INVERSE, dagger, gate)
