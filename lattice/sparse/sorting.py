"""Stable sorts on a pair of keys."""

from typing import Any, get_args

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.runtime.array import Array
from lattice.runtime.foreign import wrap
from lattice.sparse.arrays import INT32, on_host
from lattice.sparse.checks import Indices, changed_meanwhile, extremes, refuse
from lattice.sparse.home import Home, gathered
from lattice.sparse.host_sort import check_no_nan, order_of_integers, order_of_pairs
from lattice.sparse.lookups import take
from lattice.sparse.operands import check_length, integers, vector
from lattice.sparse.radix import BadKeyError, Key, Order, sort_indices, sort_pairs

_KINDS_OF_B = {"ascending": "if", "magnitude": "ifc", "diagonal_first": "i"}


def sort_by_key(a: Any, b: Any, *values: Any, order: Order = "ascending") -> tuple[Any, ...]:
    """New arrays (a, b, *values), sorted stably by the integers `a` and then by `b`.

    Among equal `a`, "ascending" has `b` rise, "magnitude" has |b| fall, and "diagonal_first" puts b = a first and has
    the others rise.
    """
    if not isinstance(order, str) or order not in _KINDS_OF_B:
        raise InvalidValueError(f"unknown order {order!r:.200}: use one of {', '.join(map(repr, get_args(Order)))}")
    home, major, minor, carried = keyed(a, b, values)
    if minor.dtype.kind not in _KINDS_OF_B[order]:
        wanted = "integers" if order == "diagonal_first" else "real"
        raise InvalidTypeError(f"b is {minor.dtype}, and must be {wanted} for the order {order!r}")
    if not major.shape[0]:
        results = take(home, home.device.empty((0,), INT32), major, minor, *carried)
    elif home.device.cuda:
        *keys, origins = _sort_on_gpu(home, major, minor, order)
        results = [*keys, *take(home, origins, *carried)]
    else:
        origins = wrap(order_of_pairs(major.view(), minor.view(), order))
        results = take(home, origins, major, minor, *carried)
    return tuple(map(home.give, results))


def sorted_indices(indices: Indices) -> tuple[Array, Array]:
    """They are checked, and not empty. It also gives the place that each came from."""
    if not indices.array.device.cuda:
        indices.check()
        origins = order_of_integers(indices.array.view())
        return wrap(indices.array.view()[origins]), wrap(origins)
    try:
        return sort_indices(Key(indices.array, 0, indices.limit - 1))
    except BadKeyError:
        refuse(indices)


def keyed(a: Any, b: Any, values: tuple[Any, ...]) -> tuple[Home, Array, Array, list[Array]]:
    """A pair of keys and the arrays that they carry, ready to be read."""
    named = {"a": a, "b": b} | {f"values[{number}]": own for number, own in enumerate(values)}
    home, arrays = gathered(named)
    major, minor = integers(arrays[0], "a"), vector(arrays[1], "b")
    for name, array in zip(named, arrays, strict=True):
        check_length(array, name, major.shape[0], "that of a")
    return home, major, minor, [vector(array, name, 2) for name, array in list(zip(named, arrays, strict=True))[2:]]


def _sort_on_gpu(home: Home, a: Array, b: Array, order: Order) -> tuple[Array, Array, Array]:
    ranges = extremes(a, b) if b.dtype.kind == "i" else [*extremes(a), (0, 0)]
    try:
        return sort_pairs(home, Key(a, *ranges[0]), Key(b, *ranges[1]), order)
    except BadKeyError:
        pass
    check_no_nan(on_host(b))
    raise changed_meanwhile()
