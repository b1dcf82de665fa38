"""The form of an expression: its operations and the types of its operands, but not their values.

Equal forms are one object. Typing an expression again therefore costs a look-up for each operation, and finds
the checks done and the kernels ready.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lattice.codegen import limits
from lattice.errors import InvalidValueError
from lattice.geometry.storage import Storage
from lattice.runtime.devices import Device

if TYPE_CHECKING:
    from lattice.fields.lattice import Lattice

# The sites where a value may differ from zero, as bits.
EVEN, ODD, EVERYWHERE = 1, 2, 3


class SiteType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    indices: str | None = None
    support: int = EVERYWHERE
    # A Python number, which takes the precision of whatever it meets.
    weak: bool = False

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def own_indices(self) -> str:
        """Without the leading axes that are neither spin nor colour, over which other operands may repeat."""
        return (self.indices or "").lstrip("-")

    @property
    def only_parity(self) -> int | None:
        return {EVEN: 0, ODD: 1}.get(self.support)

    def shifted(self, steps: int) -> SiteType:
        return self._replace(support={EVEN: ODD, ODD: EVEN}.get(self.support, self.support)) if steps % 2 else self


class Stored(NamedTuple):
    """The detail of a "field" leaf."""

    storage: Storage
    conjugated: bool = False
    negated: bool = False


class Meaning(NamedTuple):
    op: str
    detail: Any
    site: SiteType


# Checks an operation, given its argument and the types of its inputs.
Rule = Callable[..., Meaning]


@dataclass(eq=False, slots=True)
class Form:
    op: str
    detail: Any
    site: SiteType
    lattice: Lattice | None = None
    device: Device | None = None
    inputs: tuple[Form, ...] = ()
    # Where each input's operands stand among this form's. The first input's come first, and get no entry.
    places: tuple[tuple[int, ...], ...] = ()
    depth: int = 0
    operand_count: int = 1
    # Prepared sums and stores, by their arguments.
    calls: dict[Any, Any] = field(default_factory=dict)


@functools.lru_cache(maxsize=4096)
def leaf_form(
    op: str, detail: Hashable, site: SiteType, lattice: Lattice | None = None, device: Device | None = None
) -> Form:
    return Form(op, detail, site, lattice, device, operand_count=int(op != "position"))


@functools.lru_cache(maxsize=8192)
def derived_form(rule: Rule, argument: Hashable, inputs: tuple[Form, ...], places: tuple[tuple[int, ...], ...]) -> Form:
    lattice, device = common_place(*inputs)
    depth = 1 + max(form.depth for form in inputs)
    limits.DEPTH.check(depth)
    count = max([inputs[0].operand_count, *(place + 1 for own in places for place in own)])
    limits.OPERANDS.check(count)
    return Form(*rule(argument, *(form.site for form in inputs)), lattice, device, inputs, places, depth, count)


def common_place(*forms: Form) -> tuple[Lattice | None, Device | None]:
    lattices = list(dict.fromkeys(form.lattice for form in forms if form.lattice))
    if len(lattices) > 1:
        raise InvalidValueError(
            f"the operands lie on different lattices, with extents {lattices[0].extents} and {lattices[1].extents}"
        )
    return next(iter(lattices), None), common_device(form.device for form in forms if form.device)


def common_device(given: Iterable[Device]) -> Device | None:
    devices = list(dict.fromkeys(given))
    if len(devices) > 1:
        first, second = devices[0].name, devices[1].name
        if first == second:
            raise InvalidValueError(
                f"the operands lie in different CUDA contexts on {first}: "
                "import pycuda.autoprimaryctx in place of pycuda.autoinit"
            )
        raise InvalidValueError(f'the operands lie on {first} and on {second}: move one with field.to("{first}")')
    return next(iter(devices), None)
