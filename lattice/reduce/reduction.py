"""A whole-field reduction that has been checked and planned, and waits only for its operands."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.steps import in_order, unfold
from lattice.reduce.choices import Choices
from lattice.reduce.launcher import Launcher
from lattice.reduce.requests import EXTREMES, Request, Result, with_operands
from lattice.reduce.stored import plan_stored, stored_launcher
from lattice.reduce.targets import checked_targets, write

# The code generator is imported on first use, as it would double our share of `import lattice`.
if TYPE_CHECKING:
    from lattice.reduce.fold import Fold


class Reduction:
    def __init__(
        self, whole: Expression, requests: Sequence[Request], plain: bool, reproducible: Any, cluster: Any
    ) -> None:
        form = whole._form
        forms, self._device = form.inputs, form.device
        is_empty = forms[0].op == "empty"
        # An empty array has no device, and goes with any choice of cluster.
        choices = Choices.checked(form.device, None, reproducible, None if is_empty and cluster is True else cluster)
        if plain and forms[0].site.shape:
            requests = [request._replace(op="total") if request.op == "sum" else request for request in requests]
        self._results = [Result.of(op, [f.site for f in own]) for op, own in with_operands(requests, forms)]
        fields = [step for step in in_order([unfold(form)]) if step.op == "field"]
        self._reads = list(dict.fromkeys((step.operand, *step.detail.storage.byte_bounds) for step in fields))
        self._to_device = None
        self.to_host: Callable[[Sequence[Any]], list[Any]]
        if is_empty:
            if op := next((op for op, _ in requests if op in EXTREMES), None):
                raise InvalidValueError(f"an empty array has no {op}")
            self.to_host = lambda _: [result.dtype.type(0) for result in self._results]
            return
        launcher = _launcher(whole, requests, choices)
        self.to_host = launcher.to_host
        if form.device and form.device.cuda and not any(result.estimated for result in self._results):
            self._to_device = launcher.to_device

    def into(self, operands: Sequence[Any], outs: Any) -> None:
        read = [(operands[place].pointer + low, operands[place].pointer + high) for place, low, high in self._reads]
        targets = checked_targets(outs, self._results, self._device, read)
        if self._to_device:
            self._to_device(operands, targets)
        else:
            for target, values in zip(targets, self.to_host(operands), strict=True):
                write(target, values)


def _launcher(whole: Expression, requests: Sequence[Request], choices: Choices) -> "Launcher | Fold":
    forms = whole._form.inputs
    if not all(form.lattice for form in forms):
        raise InvalidValueError("the expression has no field in it, and so no lattice to reduce over")
    if list(requests) == [Request("sum")] and (plan := plan_stored(forms[0], None, choices)):
        return stored_launcher(plan, forms[0])
    from lattice.reduce.fold import Fold

    return Fold(whole._form, requests, None, choices).prepared()
