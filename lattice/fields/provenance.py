"""Where a propagator's source is. Expressions hand that on, so that no correlator counts from the wrong site."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from lattice.fields.expression import Expression
from lattice.fields.form import Form
from lattice.fields.steps import in_order, unfold


class Source(NamedTuple):
    """None is unknown, and agrees with anything. Operands that disagree leave an empty position, or a NaN."""

    position: tuple[int, ...] | None = None
    # What the quark gains on its way round the lattice in time.
    time_phase: complex | None = None


def source_of(expression: Expression) -> Source | None:
    for operand in expression._operands:
        if getattr(operand, "source", None):
            break
    else:
        return None
    source = merged([getattr(operand, "source", None) for operand in expression._operands])
    assert source
    # A shift may be a derivative at the sink, or may be meant to bring the source to 0.
    shifted = [getattr(expression._operands[place], "source", None) for place in _shifted_operands(expression._form)]
    return source._replace(position=()) if any(own and any(own.position or ()) for own in shifted) else source


def merged(sources: Iterable[Source | None]) -> Source | None:
    if not (known := [source for source in sources if source]):
        return None
    positions, phases = zip(*known, strict=True)
    return Source(_common(positions, ()), _common(phases, math.nan))


def _common(values: Iterable[Any], disagreement: Any) -> Any:
    first, *others = set(values) - {None} or [None]
    return disagreement if others else first


@functools.lru_cache(maxsize=1024)
def _shifted_operands(form: Form) -> set[int]:
    return {step.operand for step in in_order([unfold(form)]) if step.op == "field" and any(step.shift)}
