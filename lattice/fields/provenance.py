"""Where a propagator's source is. Expressions hand that on, so that no correlator counts from the wrong site."""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from lattice.fields.expression import Expression
from lattice.fields.form import Form
from lattice.fields.steps import Step, in_order, unfold


class Source(NamedTuple):
    """None is unknown, and agrees with anything. Operands that disagree leave an empty position, or a NaN."""

    position: tuple[int, ...] | None = None
    # What the quark gains on its way round the lattice along x, y, z and t.
    phases: tuple[complex | None, ...] = (None,) * 4

    @classmethod
    def with_boundary(cls, phases: Iterable[complex]) -> "Source":
        """Directions that are left out stay unknown."""
        units = [phase / abs(phase) if phase else 1 for phase in phases]
        return cls(None, (*units, *cls().phases[len(units) :]))


def source_of(expression: Expression) -> Source | None:
    for operand in expression._operands:
        if getattr(operand, "source", None):
            break
    else:
        return None
    sources = [getattr(operand, "source", None) for operand in expression._operands]
    shifted, conjugated = _changed_operands(expression._form)
    for place in shifted:
        # A shift may be a derivative, or may be meant to move the source.
        if (own := sources[place]) and own.position:
            sources[place] = own._replace(position=())
    for place in conjugated:
        if own := sources[place]:
            sources[place] = own._replace(phases=tuple(math.nan if p and p.imag else p for p in own.phases))
    return merged(sources)


def merged(sources: Iterable[Source | None]) -> Source | None:
    if len(known := {source for source in sources if source}) < 2:
        return known.pop() if known else None
    positions, phases = zip(*known, strict=True)
    return Source(_common(positions, ()), tuple(_common(own, math.nan) for own in zip(*phases, strict=True)))


def _common(values: Iterable[Any], disagreement: Any) -> Any:
    first, *others = set(values) - {None} or [None]
    return disagreement if others else first


@functools.lru_cache(maxsize=1024)
def _changed_operands(form: Form) -> tuple[set[int], set[int]]:
    """Those that are shifted, and those that are conjugated, wholly or in part."""
    steps = in_order([unfold(form)])
    conjugated = in_order(itertools.chain.from_iterable(map(_conjugated_inputs, steps)))
    return (
        {step.operand for step in steps if step.op == "field" and any(step.shift)},
        {step.operand for step in conjugated if step.op == "field"},
    )


def _conjugated_inputs(step: Step) -> Iterable[Step]:
    if step.op == "einsum":
        return [factor.step for factor in step.detail.factors if factor.conjugated]
    return step.inputs if step.op in ("conj", "real", "imag") else ()
