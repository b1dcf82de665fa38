"""Stable sorts on a pair of keys."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.runtime.array import Array
from lattice.runtime.foreign import wrap
from lattice.sparse.arrays import INT32, on_host
from lattice.sparse.checks import Indices, changed_meanwhile, extremes, first_true, refuse
from lattice.sparse.home import Home, gathered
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
        origins = wrap(np.lexsort((*_minor_keys(major.view(), minor.view(), order), major.view())))
        results = take(home, origins, major, minor, *carried)
    return tuple(map(home.give, results))


def sorted_indices(indices: Indices) -> tuple[Array, Array]:
    """They are checked, and not empty. It also gives the place that each came from."""
    if not indices.array.device.cuda:
        indices.check()
        origins = np.argsort(indices.array.view(), kind="stable")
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
    _minor_keys(on_host(a), on_host(b), order)
    raise changed_meanwhile()


def _minor_keys(a: NDArray[Any], b: NDArray[Any], order: Order) -> tuple[NDArray[Any], ...]:
    """For np.lexsort, which takes the last as the first."""
    if b.dtype.kind != "i" and (place := first_true(np.isnan(b))) is not None:
        raise InvalidValueError(f"b[{place}] is NaN, which has no place in an order")
    if order != "magnitude":
        return (b,) if order == "ascending" else (b, b != a)
    if b.dtype.kind == "i":
        # As an unsigned number, the absolute value of the least integer is right too.
        return (~abs(b).view(f"u{b.itemsize}"),)
    return (-(abs(b) if b.dtype.kind == "f" else _magnitudes(b)),)


def _magnitudes(values: NDArray[Any]) -> NDArray[np.float64]:
    """Step by step as on a GPU, whose hypot rounds differently."""
    real, imag = np.abs(values.real, dtype=float), np.abs(values.imag, dtype=float)
    exponent = np.frexp(np.maximum(real, imag))[1]
    with np.errstate(all="ignore"):
        x, y = np.ldexp(real, -exponent), np.ldexp(imag, -exponent)
        sizes: NDArray[np.float64] = np.ldexp(np.sqrt(x * x + y * y), exponent)
    return sizes
