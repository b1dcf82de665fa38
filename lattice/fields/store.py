"""Writes an expression into an array: evaluation, assignment and layout conversion."""

import itertools
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lattice.codegen.body import Body
from lattice.fields.block_shape import Words
from lattice.fields.form import Form, Stored
from lattice.fields.lowering import Lowering
from lattice.fields.operands import Pattern, PatternHistory
from lattice.fields.space import Space
from lattice.fields.steps import Step, in_order, unfold
from lattice.fields.tiles import TileKernel, TilePlan, TilePlanner
from lattice.fields.traversal import Traversal, flat_traversal, memory_order, most_seats
from lattice.fields.tuning import TileTuning, tile_tuning
from lattice.geometry.addressing import Addressing, Piece
from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.recent import remember

_pack_pointer = struct.Struct("Q").pack


class _Sink(NamedTuple):
    words: Words
    # For each part of a value, C++ for the cell of `word`.
    cells: tuple[str, ...]
    cells_kept: int = 0
    template: str = "fields/store.j2"


def plan_store(root: Step, patterns: Mapping[int, Pattern], target: Stored, tuning: TileTuning) -> TilePlan:
    storage, kind = target.storage, target.storage.dtype.kind
    space = Space.of(storage.extents, in_order([root]), storage.site, storage)
    addressing = space.seen(Addressing.of(storage), storage.dtype.itemsize)
    lowering = Lowering(space, patterns, tuning.tile_side)
    numbers = lowering.numbers(root)
    if root.op != "field" and storage.only_parity is None:
        numbers = lowering.masked(numbers, root.site)
    numbers = lowering.signed(lowering.widened(numbers, kind), target.conjugated, target.negated)

    offsets = addressing.word_offsets().ravel()
    outputs = []
    for number in np.broadcast_to(numbers, addressing.site_shape).ravel()[offsets.argsort()]:
        lowering.algebra.graph.begin_batch()
        outputs.append([lowering.in_cell(part, kind == "i") for part in number.parts])
    body = lowering.body(list(itertools.chain(*outputs)), one_task=space.mode == "flat")

    traversal = (
        flat_traversal(lowering, tuning) if space.mode == "flat" else _traversal(lowering, body, addressing, tuning)
    )
    planner, parts = TilePlanner(lowering, body, traversal, tuning), len(outputs[0])
    words = planner.words("target", storage, addressing, sorted(offsets.tolist()))
    cells = tuple(planner.tables.lookup(body.outputs[part::parts], "word") for part in range(parts))
    return planner.plan(_Sink(words, cells), addressing)


def _traversal(lowering: Lowering, body: Body, target: Addressing, tuning: TileTuning) -> Traversal:
    lines = memory_order(lowering.space, [target, *(s.addressing for s in lowering.sources if s.storage)])
    if target.only_parity is None or [piece.dimension for piece in lines].count(0) != 1:
        return Traversal(tuple(lines), most_seats(body, tuning))
    halved = (Piece(0, piece.extent // 2, 2) if piece.dimension == 0 else piece for piece in lines)
    return Traversal(tuple(halved), most_seats(body, tuning), parity=target.only_parity)


class Store:
    """One form's kernels for one kind of target."""

    def __init__(self, form: Form, target: Stored, device: Device) -> None:
        self._root, self._target, self._device = unfold(form), target, device
        leaves = [step for step in in_order([self._root]) if not step.inputs]
        self._constants = [step.operand for step in leaves if step.op == "constant"]
        self._history = PatternHistory()
        self._kernels: dict[tuple[Pattern, ...], TileKernel] = {}
        fields = [(step, step.detail.storage) for step in leaves if step.op == "field"]
        # A tile is read before it is written, so a field may be its own operand, if at the same site.
        self._reads = [
            (step.operand, *storage.byte_bounds, storage == target.storage and not any(step.shift))
            for step, storage in fields
        ]
        self._bounds = target.storage.byte_bounds

    def would_overwrite_an_operand(self, operands: tuple[Any, ...], target: Array) -> bool:
        start = target.pointer
        low, high = start + self._bounds[0], start + self._bounds[1]
        for place, below, above, in_place in self._reads:
            pointer = operands[place].pointer
            if pointer + below < high and low < pointer + above and not (in_place and pointer == start):
                return True
        return False

    def __call__(self, operands: tuple[Any, ...], target: Array) -> None:
        patterns = tuple([self._history.pattern(place, operands[place]) for place in self._constants])
        if (kernel := self._kernels.get(patterns)) is None:
            by_place = dict(zip(self._constants, patterns, strict=True))
            plan = plan_store(self._root, by_place, self._target, tile_tuning(self._device))
            kernel = remember(self._kernels, patterns, TileKernel(plan, self._device))
        arguments, arrays = kernel.arguments(operands)
        arrays.append(target)
        self._device.run([(kernel.start, arguments + _pack_pointer(target.pointer))], arrays)
