"""Runs the plain sum of a stored field, over each slice or over them all."""

import struct
from collections.abc import Sequence
from typing import Any

from lattice.fields.form import Form
from lattice.reduce.choices import Choices
from lattice.reduce.launcher import Launcher
from lattice.reduce.plan import Plan
from lattice.reduce.planner import plan_slice_sum, tuning_for
from lattice.runtime.array import Array

_pack_pointer = struct.Struct("Q").pack


def plan_stored(form: Form, axis: int | None, choices: Choices) -> Plan | None:
    """None for what needs an expression's kernel."""
    if form.op != "field" or form.device is None:
        return None
    storage, conjugated, negated = form.detail
    is_integer, is_signed = storage.dtype.kind == "i", conjugated or negated
    # The host finishes signs and integers, and a whole sum's result may never come there.
    if axis is None and (is_integer or is_signed):
        return None
    if is_integer:
        choices = choices._replace(reproducible=False)
    if choices.reproducible and (is_signed or not form.device.cuda):
        return None
    plan = plan_slice_sum(storage, axis, choices, tuning_for(form.device))
    return None if axis is None and form.device.cuda and not plan.result.is_in_order else plan


def stored_launcher(plan: Plan, form: Form) -> Launcher:
    assert form.device
    reader = plan.result.reader(form.detail.conjugated, form.detail.negated)
    return Launcher(form.device.starter(plan.launch), _arguments, plan.tree, [reader], form.device)


def _arguments(operands: Sequence[Any]) -> tuple[bytes, Sequence[Array]]:
    return _pack_pointer(operands[0].pointer), operands
