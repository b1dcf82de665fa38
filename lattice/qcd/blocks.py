"""Many fermions in the solver's memory, and products of the Dirac operator as the solver applies them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lattice.fields.field import Field
from lattice.geometry.layouts import Checkerboard, Layout
from lattice.qcd.action import Action
from lattice.qcd.objects import FERMION
from lattice.qcd.stencil import solver_strides
from lattice.runtime.array import Array
from lattice.solver.parts import FieldPart
from lattice.solver.state import Role
from lattice.solver.sweeps import Job, Step, Sweeps
from lattice.sparse.home import FIELDS, Home

EVEN, ODD = Checkerboard(0), Checkerboard(1)


def fermion_part(action: Action, layout: Layout) -> FieldPart:
    extents, site = action.lattice.extents, (4, action.colours)
    stored = layout.shape(extents, site), solver_strides(extents, layout, site, action.device.cuda), 0
    return FieldPart(Home(action.device, FIELDS), *stored, action.lattice, layout, site, FERMION.indices, layout)


def all_columns(action: Action, vector: Array, layout: Layout) -> Field:
    """A solver's vector as a field with sites of shape (4, N, columns)."""
    one = fermion_part(action, layout).stored(vector)
    array = replace(one, shape=(*one.shape, vector.shape[1]), strides=(*one.strides, vector.strides[1]))
    return Field(action.lattice, array, layout)


class Chain(NamedTuple):
    """The operator, or its Schur complement if `reduced`, applied once or twice: each time plain or as its adjoint."""

    action: Action
    reduced: bool
    daggers: tuple[bool, ...]

    @property
    def layout(self) -> Layout:
        return ODD if self.reduced else self.action.layout

    @property
    def spare_layouts(self) -> list[Layout]:
        """Of the fields that it needs on the way."""
        return [self.layout] * (len(self.daggers) - 1) + [EVEN] * self.reduced

    def jobs(
        self, out: Field, source: Field, spares: Sequence[Field], gate: int = 0, single: bool = False
    ) -> list[Job]:
        jobs = []
        for dagger, target in zip(self.daggers, [*spares[: len(self.daggers) - 1], out], strict=True):
            if self.reduced:
                jobs += self.action.apply_schur(target, source, spares[-1], dagger, gate, single)
            else:
                jobs.append(self.action.apply(target, source, dagger, gate, single))
            source = target
        return jobs


class ChainInSolver:
    """`spares` are vectors in double precision for it to use. By default it allocates them."""

    def __init__(self, chain: Chain, spares: Sequence[Array] = ()) -> None:
        self._chain, self._spares = chain, spares

    def steps(self, sweeps: Sweeps, out: Array, source: Array, role: Role) -> Sequence[Step]:
        chain, action = self._chain, self._chain.action
        if not self._spares or self._spares[0].shape != out.shape:
            self._spares = [action.device.empty(out.shape, np.dtype(np.complex128)) for _ in chain.spare_layouts]
        spares = [
            all_columns(action, replace(out, pointer=spare.pointer), layout)
            for spare, layout in zip(self._spares, chain.spare_layouts, strict=False)
        ]
        ends = (all_columns(action, vector, chain.layout) for vector in (out, source))
        jobs = chain.jobs(next(ends), next(ends), spares, sweeps.gate(role != Role.CHECK), out.dtype.char == "F")
        return [*jobs, *sweeps.inner(out, source, role)]
