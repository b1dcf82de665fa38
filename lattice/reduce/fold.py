"""The folds of one expression, which differ in the patterns of its constants."""

from collections.abc import Sequence
from typing import Any

from lattice.codegen import limits
from lattice.fields.form import Form
from lattice.fields.operands import Pattern, PatternHistory
from lattice.fields.steps import in_order, members, unfold
from lattice.fields.tiles import TileKernel
from lattice.fields.tuning import tile_tuning
from lattice.reduce.choices import Choices
from lattice.reduce.fold_plan import FoldPlan, Job, plan_fold
from lattice.reduce.launcher import Launcher
from lattice.reduce.requests import Request, Result, with_operands
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import Device
from lattice.runtime.recent import remember


class Fold:
    def __init__(self, form: Form, requests: Sequence[Request], axis: int | None, choices: Choices) -> None:
        assert form.lattice
        limits.RESULTS.check(len(requests))
        roots = members(unfold(form))
        self._jobs = [
            Job(op, steps, Result.of(op, [step.site for step in steps])) for op, steps in with_operands(requests, roots)
        ]
        self._device: Device = form.device or CPU
        self._extents, self._axis, self._choices = form.lattice.local_extents, axis, choices
        self._constants = [step.operand for step in in_order(roots) if step.op == "constant"]
        self._history = PatternHistory()
        self._launchers: dict[tuple[Pattern, ...], Launcher] = {}

    def planned(self, operands: Sequence[Any]) -> FoldPlan:
        """Compiles nothing."""
        patterns = dict(zip(self._constants, self._patterns(operands), strict=True))
        return plan_fold(self._jobs, self._extents, self._axis, patterns, self._choices, tile_tuning(self._device))

    def prepared(self) -> "Launcher | Fold":
        """With no constants there is one kernel, and nothing to look up in a call."""
        return self if self._constants else self._launcher(())

    def to_host(self, operands: Sequence[Any]) -> list[Any]:
        return self._launcher(operands).to_host(operands)

    def to_device(self, operands: Sequence[Any], targets: Sequence[Array]) -> None:
        self._launcher(operands).to_device(operands, targets)

    def _launcher(self, operands: Sequence[Any]) -> Launcher:
        patterns = self._patterns(operands)
        if (launcher := self._launchers.get(patterns)) is None:
            tiles, tree, readers = self.planned(operands)
            kernel = TileKernel(tiles, self._device)
            launcher = Launcher(kernel.start, kernel.arguments, tree, readers, self._device)
            remember(self._launchers, patterns, launcher)
        return launcher

    def _patterns(self, operands: Sequence[Any]) -> tuple[Pattern, ...]:
        # Earlier calls must have no say in a reproducible sum's order of operations.
        if self._choices.reproducible:
            return tuple([operands[place].pattern for place in self._constants])
        return tuple([self._history.pattern(place, operands[place]) for place in self._constants])
