"""Sums, inner products, norms and extremes of whole fields, expressions and plain arrays.

Three of them hide Python's built-ins in this module.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields import rules
from lattice.fields.expression import Expression, apply
from lattice.fields.field import Field
from lattice.reduce.plain import as_field, as_fields, in_one_shape, mixture
from lattice.reduce.reduction import Reduction
from lattice.reduce.requests import OPERANDS, WEIGHTED, Request
from lattice.runtime.recent import remember

_LISTS = (list, tuple)
_EXAMPLE = '[("inner", a, b), ("norm2", r), ("max", abs(r))]'


def sum(value: Any, *, out: Any = None, reproducible: bool = False, cluster: bool | None = None) -> Any:
    """The sum of a field or an expression over all sites, with the site's shape, or of a plain array's elements.

    It is float64, complex128 or an exact int64, and a NumPy number or array on the host. A list of operands is summed
    in one pass, and gives a list. With `out`, an array beside the operands, the result goes there and a GPU is not
    waited for. With `reproducible`, the sum is rounded once and has the same bits in every layout and on every device.
    `cluster` forces thread-block clusters on or off.
    """
    return _each("sum", (value,), out, reproducible, cluster)


def inner(
    a: Any, b: Any, weight: Any = None, *, out: Any = None, reproducible: bool = False, cluster: bool | None = None
) -> Any:
    """The sum of weight * conj(a) * b over all sites and components. The keywords are those of `sum`.

    The weight has a number for each site or each component. Lists are paired, and a single operand goes with each.
    """
    return _each("inner", (a, b) if weight is None else (a, b, weight), out, reproducible, cluster)


def norm2(
    value: Any, weight: Any = None, *, out: Any = None, reproducible: bool = False, cluster: bool | None = None
) -> Any:
    """The real sum of weight * |value|^2 over all sites and components. The keywords are those of `sum`."""
    return _each("norm2", (value,) if weight is None else (value, weight), out, reproducible, cluster)


def max(value: Any, *, out: Any = None, reproducible: bool = False, cluster: bool | None = None) -> Any:
    """The largest component at any site, or NaN if there is one. The keywords are those of `sum`."""
    return _each("max", (value,), out, reproducible, cluster)


def min(value: Any, *, out: Any = None, reproducible: bool = False, cluster: bool | None = None) -> Any:
    """The least component at any site, or NaN if there is one. The keywords are those of `sum`."""
    return _each("min", (value,), out, reproducible, cluster)


def reduce_many(
    reductions: Iterable[Sequence[Any]], *, out: Any = None, reproducible: bool = False, cluster: bool | None = None
) -> list[Any]:
    """A list of different reductions from one pass: [("inner", a, b), ("norm2", r, weight), ("max", abs(r))].

    Each names "sum", "inner", "norm2", "max" or "min", and then its arguments. The keywords are those of `sum`.
    """
    if not isinstance(reductions, Iterable) or isinstance(reductions, Expression):
        raise InvalidTypeError(f"expected a list such as {_EXAMPLE}, got {type(reductions).__name__}")
    requests, values = [], []
    for entry in reductions:
        if not isinstance(entry, _LISTS) or not entry or not isinstance(entry[0], str):
            raise InvalidTypeError(f"each reduction is a name and its arguments, as in {_EXAMPLE}, got {entry!r:.200}")
        op, *own = entry
        if op not in OPERANDS:
            raise InvalidValueError(f"unknown reduction {op!r:.200}: use one of {', '.join(OPERANDS)}")
        if op in WEIGHTED and len(own) > OPERANDS[op] and own[-1] is None:
            own.pop()
        if not OPERANDS[op] <= len(own) <= OPERANDS[op] + (op in WEIGHTED):
            weight = " and perhaps a weight" * (op in WEIGHTED)
            raise InvalidTypeError(f"{op} takes {OPERANDS[op]} operand(s){weight}, got {len(own)}")
        requests.append(Request(op, len(own)))
        values += own
    return _reduce(tuple(requests), values, out, reproducible, cluster)


def _each(op: str, values: tuple[Any, ...], out: Any, reproducible: Any, cluster: Any) -> Any:
    """One reduction, or one for each place in the lists among `values`."""
    for value in values:
        if type(value) is not Field and isinstance(value, _LISTS):
            break
    else:
        return _reduce(op, values, None if out is None else [out], reproducible, cluster)[0]
    count, *others = sorted({len(value) for value in values if isinstance(value, _LISTS)})
    if others:
        raise InvalidValueError(f"the lists have {count} and {others[0]} members: give them one length")
    members = [value[n] if isinstance(value, _LISTS) else value for n in range(count) for value in values]
    return _reduce((Request(op, len(values)),) * count, members, out, reproducible, cluster)


def _reduce(
    wanted: str | tuple[Request, ...], values: Sequence[Any], outs: Any, reproducible: Any, cluster: Any
) -> list[Any]:
    """Every microsecond here shows in a small reduction's time, so no expression is built for a known call."""
    if not values:
        raise InvalidValueError("the list is empty, so there is nothing to reduce")
    if plain := not isinstance(values[0], Expression):
        values = as_fields(values) if len(values) > 1 else (as_field(values[0]),)
    first = values[0]
    operands = first._operands
    key: tuple[Any, ...] = (wanted, reproducible, cluster)
    for value in values[1:]:
        if not isinstance(value, Expression):
            raise mixture()
        key += (value._form,)
        for operand in value._operands:
            if operand not in operands:
                operands += (operand,)
            key += (operands.index(operand),)
    try:
        reduction = first._form.calls.get(key)
    except TypeError:
        reduction = None
    if reduction is None:
        requests = (Request(wanted, len(values)),) if isinstance(wanted, str) else wanted
        whole = apply(rules.together, None, *(in_one_shape(requests, values) if plain else values))
        reduction = remember(first._form.calls, key, Reduction(whole._form, requests, plain, reproducible, cluster))
    if outs is None:
        results: list[Any] = reduction.to_host(operands)
        return results
    reduction.into(operands, outs)
    return list(outs)
