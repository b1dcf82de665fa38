"""A whole-field reduction that has been checked and planned, and waits only for its operands."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lattice.errors import InvalidValueError
from lattice.fields.form import Form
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
    """Of a "together" form. It compiles in its first call, once any `out` has been checked too."""

    def __init__(self, form: Form, requests: Sequence[Request], plain: bool, reproducible: Any, cluster: Any) -> None:
        forms, is_empty = form.inputs, form.inputs[0].op == "empty"
        # An empty array has no device, and goes with any choice of cluster.
        choices = Choices.checked(form.device, None, reproducible, None if is_empty and cluster is True else cluster)
        if plain and forms[0].site.shape:
            requests = [request._replace(op="total") if request.op == "sum" else request for request in requests]
        self._form, self._requests, self._choices = form, requests, choices
        self._results = [Result.of(op, [f.site for f in own]) for op, own in with_operands(requests, forms)]
        if is_empty and (op := next((op for op, _ in requests if op in EXTREMES), None)):
            raise InvalidValueError(f"an empty array has no {op}")
        if not is_empty and not all(own.lattice for own in forms):
            raise InvalidValueError("the expression has no field in it, and so no lattice to reduce over")
        fields = [step for step in in_order([unfold(form)]) if step.op == "field"]
        self._reads = list(dict.fromkeys((step.operand, *step.detail.storage.byte_bounds) for step in fields))
        self._stays_on_device = form.device and form.device.cuda and not any(r.estimated for r in self._results)
        self._launcher: Launcher | Fold | None = None
        self.to_host: Callable[[Sequence[Any]], list[Any]] = self._zeros if is_empty else self._first_to_host

    def into(self, operands: Sequence[Any], outs: Any) -> None:
        read = [(operands[place].pointer + low, operands[place].pointer + high) for place, low, high in self._reads]
        targets = checked_targets(outs, self._results, self._form.device, read)
        if self._stays_on_device:
            (self._launcher or self._prepare()).to_device(operands, targets)
        else:
            for target, values in zip(targets, self.to_host(operands), strict=True):
                write(target, values)

    def _zeros(self, _: Sequence[Any]) -> list[Any]:
        return [result.dtype.type(0) for result in self._results]

    def _first_to_host(self, operands: Sequence[Any]) -> list[Any]:
        return self._prepare().to_host(operands)

    def _prepare(self) -> "Launcher | Fold":
        first = self._form.inputs[0]
        if list(self._requests) == [Request("sum")] and (plan := plan_stored(first, None, self._choices)):
            self._launcher = stored_launcher(plan, first)
        else:
            from lattice.reduce.fold import Fold

            self._launcher = Fold(self._form, self._requests, None, self._choices).prepared()
        self.to_host = self._launcher.to_host
        return self._launcher
