"""The slice sum of expressions, which keeps all that a change of their constants need not redo."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.graph import ZERO
from lattice.fields.form import Form
from lattice.fields.operands import Pattern, PatternHistory
from lattice.fields.steps import in_order, members, unfold
from lattice.fields.tuning import tile_tuning
from lattice.reduce.choices import Choices
from lattice.reduce.columns import Columns, Output
from lattice.reduce.fused_plan import FusedPlan, plan_fused
from lattice.reduce.fused_run import FusedRun
from lattice.reduce.linear_map import Block, MapKernel
from lattice.reduce.momenta import Momenta
from lattice.reduce.problem import check_integer_slice
from lattice.reduce.tail import find_tail
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import Device
from lattice.runtime.recent import remember

_MOST_FOLDED_COMPONENTS = 256


class Planned(NamedTuple):
    plan: FusedPlan
    outputs: list[Output]
    # The matrix from the plan's columns to the outputs.
    blocks: Callable[[], list[Block]]


class FusedSum:
    """The sum of one form along one axis, with one list of momenta."""

    def __init__(self, form: Form, axis: int, momenta: Momenta | None, choices: Choices) -> None:
        assert form.lattice
        self._device: Device = form.device or CPU
        self._extents, self._axis, self._momenta, self._choices = form.lattice.local_extents, axis, momenta, choices
        self._roots = members(unfold(form))
        if not momenta and any(step.site.kind == "i" for step in self._roots):
            check_integer_slice(math.prod(self._extents) // self._extents[axis])
        self._tails = [find_tail(step) for step in self._roots]
        computed = in_order(tail.core if tail else step for step, tail in zip(self._roots, self._tails, strict=True))
        self._folded = [step.operand for step in computed if step.op == "constant"]
        self._waiting = list(dict.fromkeys(place for tail in self._tails if tail for place in tail.operands))
        # With nothing to do after the sum, one launch saves a GPU a third of a small sum's time.
        is_plain = not any(self._tails) and all(root.site.kind != "i" for root in self._roots)
        is_plain &= sum(math.prod(root.site.shape) for root in self._roots) <= _MOST_FOLDED_COMPONENTS
        self.is_better_folded = self._device.cuda and is_plain and not any(any(step.shift) for step in computed)
        self._history = PatternHistory()
        self._columns: dict[tuple[Pattern, ...], Columns] = {}
        self._plans: dict[Hashable, FusedPlan] = {}
        self._runs: dict[FusedPlan, FusedRun] = {}
        self._ready: dict[Hashable, tuple[FusedRun, Callable[[], MapKernel]]] = {}

    def __call__(self, operands: tuple[Any, ...], origin: tuple[int, ...] | None) -> list[NDArray[Any]]:
        key = (*self._patterns(operands), *[operands[place].content for place in self._waiting])
        if (ready := self._ready.get(key)) is None:
            plan, outputs, blocks = self.planned(operands)
            run = self._runs.get(plan) or remember(self._runs, plan, FusedRun(plan, outputs, self._device))
            results: Callable[[], MapKernel] = functools.cache(
                functools.partial(_results_map, plan, blocks, self._device)
            )
            ready = run, results
            remember(self._ready, key, ready)
        return ready[0](operands, ready[1], origin)

    def planned(self, operands: tuple[Any, ...]) -> Planned:
        """Compiles nothing."""
        patterns = self._patterns(operands)
        if (columns := self._columns.get(patterns)) is None:
            by_place = dict(zip(self._folded, patterns, strict=True))
            columns = Columns(
                self._roots,
                self._tails,
                self._extents,
                by_place,
                self._momenta is not None,
                tile_tuning(self._device).tile_side,
            )
            remember(self._columns, patterns, columns)
        values = {place: np.array(operands[place].value) for place in self._waiting}
        blocks = functools.cache(functools.partial(columns.blocks, values))
        # Dense constants need every column, so the kernel can start before their matrix is worked out.
        dense = all(value.all() for value in values.values())
        nodes = columns.nodes if dense else np.unique(np.concatenate([block.columns for block in blocks()]))
        if (plan := self._plans.get((columns, nodes.tobytes()))) is None:
            summed = nodes.tolist() or [columns.lowering.in_cell(ZERO, False)]
            choices = self._axis, self._momenta, self._choices, tile_tuning(self._device)
            plan = plan_fused(columns.lowering, summed, columns.row_count, *choices)
            remember(self._plans, (columns, nodes.tobytes()), plan)
        return Planned(plan, columns.outputs, blocks)

    def _patterns(self, operands: tuple[Any, ...]) -> tuple[Pattern, ...]:
        return tuple([self._history.pattern(place, operands[place]) for place in self._folded])


def _results_map(plan: FusedPlan, blocks: Callable[[], list[Block]], device: Device) -> MapKernel:
    return MapKernel(plan.results_map(blocks()), device)
