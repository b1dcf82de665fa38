"""Unfolds a form into a list of steps, with shifts pushed down to the fields and nested contractions merged."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from lattice.codegen import limits
from lattice.fields.form import Form, SiteType
from lattice.fields.subscripts import Labels, Subscripts

UNIFORM = ("scalar", "constant")
# Finding a good order takes too long for more.
_MOST_MERGED_FACTORS = 16


@dataclass(eq=False)
class Step:
    op: str
    detail: Any
    site: SiteType
    inputs: tuple["Step", ...] = ()
    # Of a leaf: the place of its operand, and how far it is shifted along each axis.
    operand: int = -1
    shift: tuple[int, ...] = ()


Whole = TypeVar("Whole", Form, Step)


class Factor(NamedTuple):
    step: Step
    labels: Labels
    conjugated: bool = False


class Network(NamedTuple):
    """The detail of an "einsum" step."""

    factors: tuple[Factor, ...]
    output: Labels

    def step(self, site: SiteType) -> Step:
        return Step("einsum", self, site, tuple(factor.step for factor in self.factors))


class _Visit(NamedTuple):
    form: Form
    operands: tuple[int, ...]
    shift: tuple[int, ...]


def unfold(root: Form) -> Step:
    extents = root.lattice.extents if root.lattice else ()
    start = _Visit(root, tuple(range(root.operand_count)), (0,) * len(extents))
    children: dict[_Visit, list[_Visit]] = {}
    pending = [start]
    while pending:
        if (visit := pending.pop()) not in children:
            children[visit] = list(_children(visit, extents))
            pending += children[visit]
            limits.STEPS.check(len(children))
    uses = Counter(itertools.chain(*children.values()))
    steps: dict[_Visit, Step] = {}
    shared: set[Step] = set()
    labels = itertools.count()
    for visit in sorted(children, key=lambda visit: visit.form.depth):
        form, inputs = visit.form, tuple(steps[child] for child in children[visit])
        site = form.site.shifted(sum(visit.shift))
        if form.op == "shift":
            step = inputs[0]
        elif form.op == "einsum":
            step = _merged(form.detail, inputs, shared, labels).step(site)
        elif form.op == "conj" and inputs[0].op == "einsum" and _is_mergeable(inputs[0], shared):
            factors = tuple(f._replace(conjugated=not f.conjugated) for f in inputs[0].detail.factors)
            step = Network(factors, inputs[0].detail.output).step(site)
        else:
            operand = visit.operands[0] if form.op in ("field", *UNIFORM) else -1
            step = Step(form.op, form.detail, site, inputs, operand, visit.shift)
        steps[visit] = step
        if uses[visit] > 1:
            shared.add(step)
    return steps[start]


def members(whole: Whole) -> tuple[Whole, ...]:
    """The expressions of a list, or the only one."""
    return whole.inputs if whole.op == "together" else (whole,)


def in_order(roots: Iterable[Step]) -> list[Step]:
    """Every step that the roots need, each after its inputs."""
    ordered: dict[Step, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        step, expanded = pending.pop()
        if expanded:
            ordered[step] = None
        elif step not in ordered:
            pending += [(step, True), *((source, False) for source in reversed(step.inputs))]
    return list(ordered)


def _children(visit: _Visit, extents: tuple[int, ...]) -> Iterator[_Visit]:
    form, operands, shift = visit
    if form.op == "shift":
        axis, steps = form.detail
        shift = (*shift[:axis], (shift[axis] + steps) % extents[axis], *shift[axis + 1 :])
    for position, child in enumerate(form.inputs):
        own = (
            tuple(operands[place] for place in form.places[position - 1])
            if position
            else operands[: child.operand_count]
        )
        yield _Visit(child, own, shift if child.lattice else ())


def _is_mergeable(step: Step, shared: set[Step]) -> bool:
    """A product that is used twice is better computed once, unless it only rearranges one field."""
    return step not in shared or sum(source.op not in UNIFORM for source in step.inputs) <= 1


def _merged(subscripts: Subscripts, inputs: tuple[Step, ...], shared: set[Step], fresh: Iterator[int]) -> Network:
    names = {label: next(fresh) for label in dict.fromkeys(itertools.chain(*subscripts.inputs))}
    factors: list[Factor] = []
    for position, (step, own) in enumerate(zip(inputs, subscripts.inputs, strict=True)):
        labels = tuple(names[label] for label in own)
        room = _MOST_MERGED_FACTORS - len(factors) - len(inputs[position + 1 :])
        if step.op == "einsum" and len(step.inputs) <= room and _is_mergeable(step, shared):
            inner = {label: next(fresh) for factor in step.detail.factors for label in factor.labels}
            inner |= zip(step.detail.output, labels, strict=True)
            factors += [f._replace(labels=tuple(inner[label] for label in f.labels)) for f in step.detail.factors]
        elif step.op == "conj":
            factors.append(Factor(step.inputs[0], labels, conjugated=True))
        else:
            factors.append(Factor(step, labels))
    return Network(tuple(factors), tuple(names[label] for label in subscripts.output))
