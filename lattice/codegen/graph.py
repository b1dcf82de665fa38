"""A site's arithmetic as a graph of real operations, in which equal ones are one node."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from lattice.codegen import limits

# The node that stands for the number 1, as an integer or a double.
ONE = 0
LEAVES = frozenset({"one", "literal", "cell", "scalar", "constant"})


class Real(NamedTuple):
    """A node times an exact factor, so that signs and the entries of gamma matrices cost no operation."""

    factor: float
    node: int

    def negated(self) -> "Real":
        return Real(-self.factor, self.node)


ZERO = Real(0, ONE)


class Term(NamedTuple):
    factor: float
    left: int
    right: int


class Node(NamedTuple):
    """A leaf, a "call" of a function, a "sum" of terms as they were typed, or a "dot": terms in any order."""

    op: str
    integer: bool
    inputs: tuple[int, ...]
    data: Any
    # Nodes that were made together carry one number, and one thread should compute them.
    batch: int


class Graph:
    """Nodes are numbered as they are made, so each comes after its inputs.

    A reproducible graph keeps every term where it was typed. Merging and reordering would make the roundings depend
    on which operands share memory, and on how the work is cut into tasks.
    """

    def __init__(self, reproducible: bool = False) -> None:
        self.reproducible = reproducible
        self.nodes = [Node("one", False, (), None, 0)]
        self._numbers: dict[Hashable, int] = {}
        self._batch = 0
        self._terms = 0

    def begin_batch(self) -> None:
        self._batch += 1

    def reserve(self, terms: int) -> None:
        """Refuses work that would pass the limit, before it is begun."""
        limits.TERMS.check(self._terms + terms)

    def leaf(self, op: str, data: Hashable, integer: bool) -> Real:
        return Real(1, self._node(op, integer, (), data, data))

    def call(self, function: str, *arguments: Real, integer: bool = False, on_integers: bool = False) -> Real:
        """`function` is C++ with {} for the arguments."""
        inputs = tuple(self.settled(argument, on_integers) for argument in arguments)
        self._spend(1)
        return Real(1, self._node("call", integer, inputs, function, (function, inputs)))

    def add(self, first: Real, second: Real, integer: bool) -> Real:
        if first.node == second.node == ONE:
            return Real(first.factor + second.factor, ONE)
        return self._total(
            "sum", [Term(part.factor, part.node, ONE) for part in (first, second) if part.factor], integer
        )

    def products(self, pairs: Iterable[tuple[Real, Real]], integer: bool, any_order: bool) -> Real:
        """The sum of the pairs' products. Like terms merge, so the imaginary part of conj(a) a is nothing at all."""
        merged: dict[Hashable, Term] = {}
        for (first_factor, first), (second_factor, second) in pairs:
            if factor := first_factor * second_factor:
                key = len(merged) if self.reproducible else (first, second) if first > second else (second, first)
                if like := merged.get(key):
                    merged[key] = Term(like.factor + factor, like.left, like.right)
                else:
                    merged[key] = Term(factor, first, second) if first else Term(factor, second, ONE)
        return self._total("dot" if any_order else "sum", [term for term in merged.values() if term.factor], integer)

    def settled(self, value: Real, integer: bool) -> int:
        """A node that holds the value itself, with no factor."""
        if value.factor == 1 and value.node != ONE:
            return value.node
        return self.computed(value, integer)

    def computed(self, value: Real, integer: bool) -> int:
        terms = (Term(value.factor, value.node, ONE),)
        return self._node("sum", integer, _inputs(terms), terms, terms)

    def _total(self, op: str, terms: list[Term], integer: bool) -> Real:
        if not terms:
            return ZERO
        if len(terms) == 1 and terms[0].right == ONE:
            return Real(terms[0].factor, terms[0].left)
        self._spend(len(terms))
        if op == "sum":
            return Real(1, self._node(op, integer, _inputs(terms), tuple(terms), tuple(terms)))
        if self.reproducible:
            # A sign is exact, and without it the dots of one contraction have the same code.
            sign = 1 if terms[0].factor > 0 else -1
            typed = tuple(Term(sign * factor, left, right) for factor, left, right in terms)
            return Real(sign, self._node("sum", integer, _inputs(terms), typed, typed))
        # Dots that differ only in order, in sign or by a power of two are one node.
        ordered = sorted((max(left, right), min(left, right), factor) for factor, left, right in terms)
        lead = _exact_scale(ordered[0][2], integer)
        key = tuple((high, low, factor / lead) for high, low, factor in ordered)
        if (op, integer, key) not in self._numbers:
            # Scaled by its first term as typed, which gives the dots of one contraction the same code.
            scale = _exact_scale(terms[0].factor, integer)
            stored = tuple(Term(factor / scale, left, right) for factor, left, right in terms)
            return Real(scale, self._node(op, integer, _inputs(terms), stored, key))
        number = self._numbers[op, integer, key]
        known = min(self.nodes[number].data, key=lambda term: (max(term[1:]), min(term[1:])))
        return Real(ordered[0][2] / known.factor, number)

    def _spend(self, terms: int) -> None:
        self._terms += terms
        limits.TERMS.check(self._terms)

    def _node(self, op: str, integer: bool, inputs: tuple[int, ...], data: Any, key: Hashable) -> int:
        number = self._numbers.setdefault((op, integer, key), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(Node(op, integer, inputs, data, self._batch))
        return number


def _inputs(terms: Iterable[Term]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(node for _, left, right in terms for node in (left, right) if node != ONE))


def _exact_scale(factor: float, integer: bool) -> float:
    """The sign and the power of two in a factor, which can be divided out with no rounding."""
    return math.copysign(1 if integer else math.ldexp(1, math.frexp(factor)[1] - 1), factor)
