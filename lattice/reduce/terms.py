"""What each site adds to a request's results: *columns* of terms, each with the rule that combines them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lattice.codegen.algebra import Number
from lattice.codegen.graph import ZERO, Real
from lattice.fields import rules
from lattice.fields.form import EVERYWHERE, SiteType
from lattice.fields.lowering import Lowering, Numbers
from lattice.fields.operands import WIDE_DTYPES
from lattice.fields.steps import Step
from lattice.reduce.requests import EXTREMES, OPERANDS, WEIGHTED, Result

# Larger products could cancel, and hide in their rounding that the true sum overflows.
_BOUNDED = "fabs({0}) < 0x1p70 ? {0} : as_cell(~0ull)"


class Column(NamedTuple):
    # One of templates/reduce/rules.j2.
    rule: str
    nodes: tuple[int, ...]


def columns_of(lowering: Lowering, op: str, steps: Sequence[Step], result: Result) -> list[Column]:
    """In the order of the result's words."""
    inputs = [lowering.numbers(step) for step in steps]
    support = rules.common_support(step.site for step in steps)
    # A stored checkerboard reads as zero on the other parity by itself.
    kept_on = EVERYWHERE if [step.op for step in steps] == ["field"] else support
    integer = result.kind == "i"
    # Beside a real weight, integers must not be multiplied as integers, which wrap round.
    inexact = [lowering.widened(numbers, "f") for numbers in inputs]
    terms = _masked(lowering, _terms(lowering, op, inputs if integer else inexact, integer), result.kind, kept_on)
    if op in EXTREMES:
        # A flat kernel does not visit the other parity, which still counts.
        zeros = [ZERO] * (support != EVERYWHERE and lowering.space.mode == "flat")
        values = [number.re for number in terms.flat] + zeros
        return [Column("WHOLE_" * integer + op.upper(), tuple(dict.fromkeys(_nodes(lowering, values, integer))))]
    columns = _sums(lowering, terms, op == "sum", result.kind)
    if result.estimated:
        estimates = _terms(lowering, op, inexact, one_by_one=True)
        if op in WEIGHTED:
            estimates = lowering.each(lambda x: Number("f", lowering.algebra.graph.call(_BOUNDED, x.re)), estimates)
        columns += _sums(lowering, _masked(lowering, estimates, "f", kept_on), op == "sum", "f")
    return columns


def _terms(lowering: Lowering, op: str, inputs: Sequence[Numbers], one_by_one: bool) -> Numbers:
    if op not in WEIGHTED:
        return inputs[0]
    algebra, each = lowering.algebra, lowering.each
    left, right = np.broadcast_arrays(each(algebra.conj, inputs[0]), inputs[OPERANDS[op] - 1])
    weights = list(inputs[OPERANDS[op] :])
    # Exact sums take every product as a term, so that nothing depends on what one point of the kernel holds.
    if algebra.graph.reproducible or one_by_one or any(weight.size > 1 for weight in weights):
        terms = each(algebra.multiply, left, right)
    else:
        terms = np.asarray(algebra.sum_of_products(list(zip(left.flat, right.flat, strict=True))), object)
    terms = each(algebra.real, terms) if op == "norm2" else terms
    return each(algebra.multiply, terms, *weights) if weights else terms


def _masked(lowering: Lowering, terms: Numbers, kind: str, support: int) -> Numbers:
    return lowering.masked(terms, SiteType((), WIDE_DTYPES[kind], support=support))


def _sums(lowering: Lowering, terms: Numbers, apart: bool, kind: str) -> list[Column]:
    columns = []
    for numbers in terms.reshape(-1, 1) if apart else [terms.ravel()]:
        for part in ("re", "im") if kind == "c" else ("re",):
            values = [value for number in numbers if (value := getattr(number, part)).factor]
            columns.append(Column("WRAPPING_SUM" if kind == "i" else "SUM", _nodes(lowering, values, kind == "i")))
    return columns


def _nodes(lowering: Lowering, values: Sequence[Real], integer: bool) -> tuple[int, ...]:
    nodes = []
    for value in values:
        lowering.algebra.graph.begin_batch()
        nodes.append(lowering.in_cell(value, integer))
    return tuple(nodes)
