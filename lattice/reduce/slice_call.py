"""The checked arguments of a slice sum, and the choice among the kernels that may serve it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields import rules
from lattice.fields.expression import Expression, apply
from lattice.fields.form import Form
from lattice.fields.steps import members
from lattice.geometry.extents import checked_origin, resolve_axis
from lattice.reduce.choices import Choices
from lattice.reduce.momenta import Momenta, as_tuples, checked_momenta
from lattice.reduce.phases import with_phases
from lattice.reduce.requests import Request
from lattice.reduce.stored import plan_stored, stored_launcher
from lattice.runtime.recent import remember

# The code generator is imported on first use, as it would double our share of `import lattice`.
if TYPE_CHECKING:
    from lattice.reduce.fold import Fold
    from lattice.reduce.fused import FusedSum

Axis = int | str | None
MomentaLike = Iterable[Iterable[int]] | None
Origin = Iterable[int] | None


class SliceCall(NamedTuple):
    """The momenta's entries are checked only when a kernel is planned for them."""

    whole: Expression
    members: Sequence[Expression]
    axis: int
    momenta: Momenta | None
    origin: tuple[int, ...] | None
    choices: Choices

    @classmethod
    def checked(cls, given: Any, axis: Axis, momenta: MomentaLike, origin: Origin, *choices: Any) -> "SliceCall":
        whole = given if isinstance(given, Expression) else _together(given)
        if (lattice := whole._form.lattice) is None:
            raise InvalidValueError("the expression has no field in it, and so no lattice to sum over")
        return cls(
            whole,
            [whole] if whole is given else given,
            resolve_axis(axis, lattice.ndim),
            None if momenta is None else as_tuples(momenta),
            None if origin is None else checked_origin(origin, lattice.extents),
            Choices.checked(whole._form.device, *choices),
        )

    def field_call(self) -> Callable[[tuple[Any, ...]], list[Any]]:
        form = self.whole._form
        plan = plan_stored(form, self.axis, self.choices)
        return (stored_launcher(plan, form) if plan else self.fold(form).prepared()).to_host

    def is_folded(self) -> bool:
        return self.choices.reproducible or (self.momenta is None and self.fused().is_better_folded)

    def fused(self) -> "FusedSum":
        form, key = self.whole._form, (self.axis, self.momenta, self.choices)
        if (fused := form.calls.get(key)) is None:
            from lattice.reduce.fused import FusedSum

            fused = remember(form.calls, key, FusedSum(form, self.axis, self._checked_momenta(), self.choices))
        found: FusedSum = fused
        return found

    def fold(self, form: Form) -> "Fold":
        if (fold := form.calls.get((self.axis, self.choices))) is None:
            from lattice.reduce.fold import Fold

            requests = [Request("sum")] * len(members(form))
            fold = remember(form.calls, (self.axis, self.choices), Fold(form, requests, self.axis, self.choices))
        found: Fold = fold
        return found

    def passes(self) -> Iterator[Expression]:
        """What is folded, one after another."""
        if (momenta := self._checked_momenta()) is None:
            return iter([self.whole])
        origin = self.origin or (0,) * (len(momenta[0]) + 1)
        return map(_together, with_phases(self.members, self.axis, momenta, origin))

    def folded(self) -> list[NDArray[Any]]:
        parts = [self.fold(e._form).to_host(e._operands) for e in self.passes()]
        if self.momenta is None:
            return list(map(self.from_origin, parts[0]))
        joined = (
            np.concatenate([self.from_origin(sums).swapaxes(0, 1) for sums in own]) for own in zip(*parts, strict=True)
        )
        return [np.ascontiguousarray(sums[: len(self.momenta)]) for sums in joined]

    def from_origin(self, sums: NDArray[Any]) -> NDArray[Any]:
        return np.roll(sums, -self.origin[self.axis], axis=0) if self.origin and self.origin[self.axis] else sums

    def _checked_momenta(self) -> Momenta | None:
        assert self.whole.lattice
        return None if self.momenta is None else checked_momenta(self.momenta, self.axis, self.whole.lattice.ndim)


def _together(given: Any) -> Expression:
    listed = given if isinstance(given, list | tuple) else [given]
    if not listed:
        raise InvalidValueError("the list of expressions is empty")
    for member in listed:
        if not isinstance(member, Expression):
            raise InvalidTypeError(
                f"expected a Field or an expression, got {type(member).__name__}: "
                "wrap an array with Lattice(extents).field(array)"
            )
    return apply(rules.together, None, *listed)
