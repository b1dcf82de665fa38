"""Integer, real and complex arithmetic on a graph. Its functions are spelt out in templates/codegen/functions.j2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lattice.codegen.graph import ONE, ZERO, Graph, Real
from lattice.codegen.index_map import even_chunk
from lattice.errors import InvalidValueError

# NumPy's letters for integer, real and complex, narrowest first.
KINDS = "ifc"
FUNCTIONS = ("exp", "log", "sqrt", "sin", "cos")
_ZERO_AT_ZERO = ("sqrt", "sin")
_INTEGER_OPS = {
    "and": "{} & {}",
    "or": "{} | {}",
    "floor_divide": "floored({}, {}).quotient",
    "mod": "floored({}, {}).rest",
}
_LONGEST_DOT, _DOT_PIECE = 36, 18


@dataclass(frozen=True, slots=True)
class Number:
    kind: str
    re: Real = ZERO
    im: Real = ZERO

    @property
    def is_zero(self) -> bool:
        return not (self.re.factor or self.im.factor)

    @property
    def parts(self) -> tuple[Real, ...]:
        return (self.re, self.im) if self.kind == "c" else (self.re,)


def widest_kind(*kinds: str) -> str:
    return max(kinds, key=KINDS.index)


def exact(value: complex, kind: str) -> Number:
    """A number that folds into whatever it multiplies: 0, 1, i, a half and their negatives."""
    return Number(kind, Real(value.real, ONE), Real(value.imag, ONE))


class Algebra:
    """Reals are doubles and integers have 64 bits, whatever the operands' precision."""

    def __init__(self, reproducible: bool = False) -> None:
        self.graph = Graph(reproducible)

    def leaf(self, op: str, kind: str, *parts: Any) -> Number:
        return Number(kind, *(self.graph.leaf(op, part, kind == "i") for part in parts[: 1 + (kind == "c")]))

    def literal(self, value: complex) -> Number:
        kind = "i" if isinstance(value, int) else "f" if isinstance(value, float) else "c"
        parts = (
            Real(part, ONE) if part in (0, 1) else self.graph.leaf("literal", part, kind == "i")
            for part in (value.real, value.imag)
        )
        return Number(kind, *parts)

    def widened(self, a: Number, kind: str) -> Number:
        if KINDS.index(kind) <= KINDS.index(a.kind):
            return a
        if a.kind == "i" and a.re.node != ONE:
            return Number(kind, self.graph.call("double(int64({}))", a.re, on_integers=True))
        return Number(kind, a.re, a.im)

    def astype(self, a: Number, dtype: np.dtype[Any]) -> Number:
        if dtype.kind == "i":
            whole = a.re if a.kind == "i" or a.is_zero else self.graph.call("truncated({})", a.re, integer=True)
            if dtype.itemsize == 4 and whole.factor:
                whole = self.graph.call("uint64(int({}))", whole, integer=True, on_integers=True)
            return Number("i", whole)
        a = self.widened(a, dtype.kind)
        return self._on_parts("double(float({}))", a) if np.finfo(dtype).bits == 32 else a

    def negative(self, a: Number) -> Number:
        return Number(a.kind, a.re.negated(), a.im.negated())

    def conj(self, a: Number) -> Number:
        return Number(a.kind, a.re, a.im.negated())

    def real(self, a: Number) -> Number:
        return Number(a.kind.replace("c", "f"), a.re)

    def imag(self, a: Number) -> Number:
        return Number(a.kind.replace("c", "f"), a.im)

    def abs(self, a: Number) -> Number:
        if a.im.factor:
            return Number("f", self.graph.call("hypot({}, {})", a.re, a.im))
        if a.kind == "i" and not a.is_zero:
            return Number("i", self.graph.call("magnitude({})", a.re, integer=True, on_integers=True))
        return self._on_parts("fabs({})", self.real(a))

    def add(self, a: Number, b: Number) -> Number:
        a, b = self._alike(a, b)
        integer = a.kind == "i"
        return Number(a.kind, self.graph.add(a.re, b.re, integer), self.graph.add(a.im, b.im, integer))

    def subtract(self, a: Number, b: Number) -> Number:
        a, b = self._alike(a, b)
        return self.add(a, self.negative(b))

    def multiply(self, a: Number, b: Number) -> Number:
        a, b = self._alike(a, b)
        return self.dot([(a, b)], a.kind, any_order=False)

    def square(self, a: Number) -> Number:
        return self.multiply(a, a)

    def dot(self, pairs: Sequence[tuple[Number, Number]], kind: str, any_order: bool = True) -> Number:
        """The sum of the products of numbers that are all of this kind."""
        re = (pair for a, b in pairs for pair in ((a.re, b.re), (a.im.negated(), b.im)))
        im = (pair for a, b in pairs for pair in ((a.re, b.im), (a.im, b.re)))
        return Number(kind, *(self.graph.products(part, kind == "i", any_order) for part in (re, im)))

    def dots(self, tile: Sequence[Sequence[tuple[Number, Number]]], kind: str) -> list[Number]:
        """Several dots as one batch. Long ones are cut into pieces, for separate threads."""
        longest = max(map(len, tile))
        if longest <= _LONGEST_DOT:
            self.graph.begin_batch()
            return [self.dot(pairs, kind) for pairs in tile]
        step, one = even_chunk(longest, _DOT_PIECE), exact(1, kind)
        pieces = [self.dots([pairs[first : first + step] for pairs in tile], kind) for first in range(0, longest, step)]
        return self.dots([[(piece, one) for piece in entry] for entry in zip(*pieces, strict=True)], kind)

    def sum_of_products(self, pairs: Sequence[tuple[Number, Number]]) -> Number:
        kind = widest_kind(*(number.kind for pair in pairs for number in pair))
        alike = [(self.widened(a, kind), self.widened(b, kind)) for a, b in pairs if not (a.is_zero or b.is_zero)]
        return self.dots([alike], kind)[0]

    def divide(self, a: Number, b: Number) -> Number:
        a, b = self._alike(a, b, least="f")
        if b.im.factor and not a.is_zero:
            return self._complex("quotient({}, {}, {}, {})", *a.parts, *b.parts)
        return self._on_parts("{} / {}", a, b.re)

    def power(self, a: Number, b: Number) -> Number:
        a, b = self._alike(a, b)
        if a.kind != "i":
            self._check_not_reproducible("a power other than ** 2", "Write a whole power as a product")
        if a.kind == "c":
            return self._complex("complex_pow({}, {}, {}, {})", *a.parts, *b.parts)
        whole = a.kind == "i"
        function = "whole_pow({}, {})" if whole else "pow({}, {})"
        return Number(a.kind, self.graph.call(function, a.re, b.re, integer=whole, on_integers=whole))

    def function(self, name: str, a: Number) -> Number:
        """One of FUNCTIONS."""
        if name != "sqrt":
            self._check_not_reproducible(name, "Give phases as momenta=")
        a = self.widened(a, "f")
        if a.is_zero and name in _ZERO_AT_ZERO:
            return a
        if a.kind == "c":
            return self._complex(f"complex_{name}({{}}, {{}})", *a.parts)
        return Number("f", self.graph.call(f"{name}({{}})", a.re))

    def compare(self, symbol: str, a: Number, b: Number) -> Number:
        """1 or 0. Complex numbers are only equal or not."""
        a, b = self._alike(a, b)
        if a.kind == "c":
            parts = (self.compare(symbol, part(a), part(b)) for part in (self.real, self.imag))
            return self.on_integers("and" if symbol == "==" else "or", *parts)
        operand = "int64({})" if a.kind == "i" else "{}"
        function = f"uint64({operand} {symbol} {operand})"
        return Number("i", self.graph.call(function, a.re, b.re, integer=True, on_integers=a.kind == "i"))

    def on_integers(self, op: str, a: Number, b: Number) -> Number:
        return Number("i", self.graph.call(_INTEGER_OPS[op], a.re, b.re, integer=True, on_integers=True))

    def where(self, condition: Number, a: Number, b: Number) -> Number:
        """`a` where the condition is not zero, else `b`. A NaN in the other one does no harm."""
        condition = condition if condition.kind == "i" else self.compare("!=", condition, Number("i"))
        a, b = self._alike(a, b)
        chosen, whole = Real(1, self.graph.settled(condition.re, True)), a.kind == "i"
        parts = (
            first
            if first == second
            else self.graph.call("{} ? {} : {}", chosen, first, second, integer=whole, on_integers=whole)
            for first, second in zip(a.parts, b.parts, strict=True)
        )
        return Number(a.kind, *parts)

    def random(self, generator: str, kind: str, element: Number, draw: Number, seed: Number) -> Number:
        """`generator` is a function of templates/codegen/random.j2."""
        inputs = (Real(1, self.graph.settled(number.re, True)) for number in (element, draw, seed))
        pair = self._complex(f"{generator}(philox({{}}, {{}}, {{}}))", *inputs)
        return pair if kind == "c" else self.real(pair)

    def _check_not_reproducible(self, function: str, advice: str) -> None:
        if self.graph.reproducible:
            raise InvalidValueError(
                f"reproducible=True leaves out {function}, whose last digit differs between maths libraries. "
                f"{advice}, or compute the values once and keep them as a field."
            )

    def _alike(self, a: Number, b: Number, least: str = "i") -> tuple[Number, Number]:
        kind = widest_kind(a.kind, b.kind, least)
        return self.widened(a, kind), self.widened(b, kind)

    def _on_parts(self, function: str, a: Number, *others: Real) -> Number:
        return Number(a.kind, *(self.graph.call(function, part, *others) if part.factor else ZERO for part in a.parts))

    def _complex(self, function: str, *arguments: Real) -> Number:
        # The compiler finds that the two calls are one.
        return Number("c", *(self.graph.call(f"{function}.{part}", *arguments) for part in ("re", "im")))
