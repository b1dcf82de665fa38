"""The real numbers that a fused sum adds up at each site, its *columns*, and how the results follow from their sums."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.algebra import Number
from lattice.codegen.graph import ZERO, Real
from lattice.fields.lowering import Lowering
from lattice.fields.operands import Pattern
from lattice.fields.space import Space
from lattice.fields.steps import Step, in_order
from lattice.reduce.linear_map import Block, blocks_of
from lattice.reduce.tail import Tail

# An integer is summed as this many pieces of 16 bits, whose sums doubles hold exactly.
INTEGER_PIECES = 4


class Output(NamedTuple):
    """One expression's place among the real numbers of a point's result."""

    first: int
    reals: int
    kind: str
    shape: tuple[int, ...]


class _Terms(NamedTuple):
    """Real numbers, each a factor times a node."""

    factors: NDArray[np.float64]
    nodes: NDArray[np.int64]


class Columns:
    def __init__(
        self,
        roots: Sequence[Step],
        tails: Sequence[Tail | None],
        extents: tuple[int, ...],
        patterns: Mapping[int, Pattern],
        with_phases: bool,
        tile_side: int,
    ) -> None:
        alone = len(roots) == 1
        space = Space.of(extents, in_order(roots), roots[0].site.shape) if alone else Space.whole_sites(extents)
        self.lowering = Lowering(space, patterns, tile_side)
        self.outputs: list[Output] = []
        self._tails, self._terms = tails, []
        batches = math.prod(self.lowering.space.extents[len(extents) :])
        self.row_count = 0
        for root, tail in zip(roots, tails, strict=True):
            kind, step = "c" if with_phases else root.site.kind, tail.core if tail else root
            numbers = self.lowering.numbers(step)
            if step.op != "field":
                numbers = self.lowering.masked(numbers, step.site)
            self._terms.append(self._parts(self.lowering.widened(numbers, "c" if tail else kind)))
            count = math.prod(root.site.shape) // batches * {"i": INTEGER_PIECES, "f": 1, "c": 2}[kind]
            self.outputs.append(Output(self.row_count, count, kind, root.site.shape))
            self.row_count += count
        self.nodes = np.unique(np.concatenate([nodes[factors != 0] for factors, nodes in self._terms]))

    def blocks(self, values: Mapping[int, NDArray[Any]]) -> list[Block]:
        """The matrix that gives the results, with nodes for its columns, for these values of the waiting operands."""
        blocks = []
        for output, tail, (factors, nodes) in zip(self.outputs, self._tails, self._terms, strict=True):
            rows = np.arange(output.first, output.first + output.reals)
            if tail is None:
                for row, factor, node in zip(rows[:, None], factors[:, None], nodes[:, None], strict=True):
                    blocks.append(Block(row, node[factor != 0], factor[None, factor != 0]))
                continue
            matrix = tail.matrix(values).reshape(-1, len(nodes))
            # Components that are one node, as in a Hermitian product, are one column.
            order = np.flatnonzero(factors)[nodes[factors != 0].argsort(kind="stable")]
            distinct, starts = np.unique(nodes[order], return_index=True)
            merged = np.ascontiguousarray(matrix.T[order]).view(np.float64) * factors[order, None]
            merged = np.add.reduceat(merged, starts) if len(order) else merged
            blocks += blocks_of(merged.T[:: 1 if output.kind == "c" else 2], rows, distinct)
        return blocks

    def _parts(self, numbers: NDArray[Any]) -> _Terms:
        parts = [part for number in numbers.flat for part in self._reals(number)]
        nodes = [self.lowering.in_cell(Real(1, node), False) if factor else 0 for factor, node in parts]
        return _Terms(np.array([factor for factor, _ in parts], float), np.array(nodes, np.int64))

    def _reals(self, number: Number) -> Sequence[Real]:
        if number.kind != "i":
            return number.parts
        if number.is_zero:
            return [ZERO] * INTEGER_PIECES
        graph = self.lowering.algebra.graph
        graph.begin_batch()
        pieces = [*(f"double(int({{}} >> {16 * n} & 0xffff))" for n in range(3)), "double(int(int64({}) >> 48))"]
        return [graph.call(piece, number.re, on_integers=True) for piece in pieces]
