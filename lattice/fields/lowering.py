"""Lowers steps to a graph of real operations, and notes what the kernel must be given for it."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen import limits
from lattice.codegen.algebra import FUNCTIONS, Algebra, Number
from lattice.codegen.body import Body, Word, build_body
from lattice.codegen.contraction import Tensor, contract
from lattice.codegen.graph import ONE, Real
from lattice.fields.form import SiteType
from lattice.fields.operands import Pattern
from lattice.fields.space import Space
from lattice.fields.steps import UNIFORM, Step, in_order
from lattice.geometry import addressing
from lattice.geometry.addressing import Addressing
from lattice.geometry.storage import Storage

Numbers = NDArray[Any]

# Long dots are cut by the tile, so both back ends must take the same.
_REPRODUCIBLE_TILE_SIDE = 4


class Source(NamedTuple):
    """A field under one shift. With no operand it is a position: its value is its offset, and nothing is read."""

    operand: int | None
    storage: Storage | None
    addressing: Addressing
    shift: tuple[int, ...]

    @property
    def parts(self) -> int:
        return 2 if self.storage and self.storage.dtype.kind == "c" else 1


class Lowering:
    def __init__(
        self, space: Space, patterns: Mapping[int, Pattern], tile_side: int, reproducible: bool = False
    ) -> None:
        self.space, self.algebra = space, Algebra(reproducible)
        self.sources: dict[Source, int] = {}
        # The places of the operands that the kernel takes as numbers, and as arrays.
        self.scalars: list[int] = []
        self.constants: list[int] = []
        self._constant_cells = 0
        self._patterns, self._tile_side = patterns, _REPRODUCIBLE_TILE_SIDE if reproducible else tile_side
        self._numbers: dict[Step, Numbers] = {}

    def numbers(self, root: Step) -> Numbers:
        steps = [step for step in in_order([root]) if step not in self._numbers]
        if self.space.mode == "sites":
            limits.COMPONENTS.check(max((math.prod(step.site.shape) for step in steps), default=0))
        for step in steps:
            inputs = [self._numbers[source] for source in step.inputs]
            numbers = np.asarray(self._lowered(step, inputs), object)
            self._numbers[step] = self.masked(numbers, step.site) if _may_spoil_zeros(step) else numbers
        return self._numbers[root]

    def each(self, function: Callable[..., Number], *arrays: Numbers) -> Numbers:
        def one_batch(*numbers: Number) -> Number:
            self.algebra.graph.begin_batch()
            return function(*numbers)

        return np.asarray(np.frompyfunc(one_batch, len(arrays), 1)(*arrays), object)

    def masked(self, numbers: Numbers, site: SiteType) -> Numbers:
        """Exact zeros at the sites where the value counts as zero."""
        zero = Number(site.kind)
        if not site.support:
            return self.each(lambda _: zero, numbers)
        if site.only_parity is None or self.space.mode == "flat":
            return numbers
        odd = Addressing((addressing.Step(0),) * len(self.space.extents), parity_stride=1)
        is_odd: Number = self._words(Source(None, None, odd, ()), "i").item()
        if site.only_parity:
            return self.each(lambda number: self.algebra.where(is_odd, number, zero), numbers)
        return self.each(lambda number: self.algebra.where(is_odd, zero, number), numbers)

    def signed(self, numbers: Numbers, conjugated: bool, negated: bool) -> Numbers:
        numbers = self.each(self.algebra.conj, numbers) if conjugated else numbers
        return self.each(self.algebra.negative, numbers) if negated else numbers

    def widened(self, numbers: Numbers, kind: str) -> Numbers:
        return self.each(lambda number: self.algebra.widened(number, kind), numbers)

    def in_cell(self, value: Real, integer: bool) -> int:
        """A node with this value that a body leaves in a cell."""
        graph = self.algebra.graph
        if value.factor == 1 and graph.nodes[value.node].op in ("cell", "sum", "dot", "call"):
            return value.node
        return graph.computed(value, integer)

    def body(self, outputs: Sequence[int], one_task: bool) -> Body:
        return build_body(self.algebra.graph.nodes, outputs, [source.parts for source in self.sources], one_task)

    def _lowered(self, step: Step, inputs: list[Numbers]) -> Any:
        algebra, op, kind = self.algebra, step.op, step.site.kind
        match op:
            case "field":
                storage = step.detail.storage
                seen = self.space.seen(Addressing.of(storage), storage.dtype.itemsize)
                words = self._words(Source(step.operand, storage, seen, step.shift), kind)
                return self.signed(words, step.detail.conjugated, step.detail.negated)
            case "position":
                return self._words(Source(None, None, self.space.seen(step.detail, 1), step.shift), kind)
            case "scalar":
                self.scalars.append(step.operand)
                return algebra.leaf("scalar", kind, 2 * len(self.scalars) - 2, 2 * len(self.scalars) - 1)
            case "constant":
                return self._constant(step)
            case "index":
                return inputs[0][step.detail]
            case "stack":
                return self.widened(np.stack(inputs), kind)
            case "einsum":
                return contract(algebra, list(self._tensors(step, inputs)), step.detail.output, kind, self._tile_side)
            case "kernel":
                return self.widened(step.detail.run(algebra, inputs), kind)
            case "astype":
                return self.each(lambda number: algebra.astype(number, step.detail), *inputs)
            case "compare" | "on_integers":
                return self.each(functools.partial(getattr(algebra, op), step.detail), *inputs)
            case "random":
                return self.each(functools.partial(algebra.random, step.detail, kind), *inputs)
        return self.each(functools.partial(algebra.function, op) if op in FUNCTIONS else getattr(algebra, op), *inputs)

    def _words(self, source: Source, kind: str) -> Numbers:
        source = source._replace(shift=source.shift if any(source.shift) else ())
        number = self.sources.setdefault(source, len(self.sources))
        limits.READS.check(len(self.sources))
        offsets = source.addressing.word_offsets().astype(object)
        return self.each(lambda at: self.algebra.leaf("cell", kind, Word(number, at, 0), Word(number, at, 1)), offsets)

    def _constant(self, step: Step) -> Numbers:
        kind, size, pattern = step.site.kind, math.prod(step.site.shape), self._patterns[step.operand]
        parts = 2 if kind == "c" else 1
        known = np.frombuffer(pattern).reshape(size, 2) if pattern else np.full((size, 2), np.nan)
        first, numbers = self._constant_cells, np.empty(size, object)
        if np.isnan(known).any():
            self.constants.append(step.operand)
            self._constant_cells += parts * size
        for entry, values in enumerate(known[:, :parts].tolist()):
            reals = (
                self.algebra.graph.leaf("constant", first + parts * entry + part, kind == "i")
                if math.isnan(value)
                else Real(int(value) if kind == "i" else value, ONE)
                for part, value in enumerate(values)
            )
            numbers[entry] = Number(kind, *reals)
        return numbers.reshape(step.site.shape)

    def _tensors(self, step: Step, inputs: list[Numbers]) -> Iterable[Tensor]:
        for (source, labels, conjugated), numbers in zip(step.detail.factors, inputs, strict=True):
            sparse = source.op == "constant" and self._patterns[source.operand] is not None
            yield Tensor(labels, self.widened(self.signed(numbers, conjugated, False), step.site.kind), sparse)


def _may_spoil_zeros(step: Step) -> bool:
    """0 / 0, or 0 times a NaN, is still zero at a site that a checkerboard does not hold."""
    wider = any(source.site.support & ~step.site.support for source in step.inputs if source.op not in UNIFORM)
    return wider or step.op in ("divide", "kernel")
