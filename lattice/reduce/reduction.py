"""A whole-field reduction that has been checked and planned, and waits only for its operands."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lattice.errors import InvalidValueError
from lattice.fields.form import Form
from lattice.fields.steps import in_order, members, unfold
from lattice.reduce.choices import Choices
from lattice.reduce.launcher import Launcher
from lattice.reduce.requests import EXTREMES, Request, Result, with_operands
from lattice.reduce.stored import plan_stored, stored_launcher
from lattice.reduce.targets import checked_targets, write


class Reduction:
    def __init__(self, form: Form, requests: Sequence[Request], plain: bool, choices: Choices) -> None:
        forms = members(form)
        if plain and forms[0].site.shape:
            requests = [request._replace(op="total") if request.op == "sum" else request for request in requests]
        self._results = [Result.of(op, [f.site for f in own]) for op, own in with_operands(requests, forms)]
        self._device = form.device
        self._on_device = bool(form.device and form.device.cuda) and not any(r.estimated for r in self._results)
        self._reads: list[tuple[int, ...]] = []
        self._launcher: Callable[[tuple[Any, ...]], Launcher] | None = None
        if forms[0].op == "empty":
            if op := next((op for op, _ in requests if op in EXTREMES), None):
                raise InvalidValueError(f"an empty array has no {op}")
            return
        if not all(own.lattice for own in forms):
            raise InvalidValueError("the expression has no field in it, and so no lattice to reduce over")
        fields = [step for step in in_order([unfold(form)]) if step.op == "field"]
        self._reads = list(dict.fromkeys((step.operand, *step.detail.storage.byte_bounds) for step in fields))
        if list(requests) == [Request("sum")] and (plan := plan_stored(forms[0], None, choices)):
            launcher = stored_launcher(plan, forms[0])
            self._launcher = lambda _: launcher
        else:
            # The code generator is imported on first use, as it would double our share of `import lattice`.
            from lattice.reduce.fold import Fold

            self._launcher = Fold(form, requests, None, choices).launcher

    def to_host(self, operands: tuple[Any, ...]) -> list[Any]:
        if self._launcher is None:
            return [np.zeros((), result.dtype)[()] for result in self._results]
        return self._launcher(operands).to_host(operands)

    def into(self, operands: tuple[Any, ...], outs: Any) -> None:
        read = [(operands[place].pointer + low, operands[place].pointer + high) for place, low, high in self._reads]
        targets = checked_targets(outs, self._results, self._device, read)
        if self._launcher and self._on_device:
            self._launcher(operands).to_device(operands, targets)
        else:
            for target, values in zip(targets, self.to_host(operands), strict=True):
                write(target, values)
