"""Sums of the values that share a pair of keys."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.runtime.array import Array
from lattice.runtime.foreign import wrap
from lattice.sparse import tuning
from lattice.sparse.arrays import columns_of, on_host
from lattice.sparse.checks import changed_meanwhile, first_true, rounded_sums
from lattice.sparse.home import Home
from lattice.sparse.kernels import Kernels
from lattice.sparse.lookups import take
from lattice.sparse.operands import integers
from lattice.sparse.row_tiles import RowTiles
from lattice.sparse.scans import find_runs, firsts
from lattice.sparse.sorting import keyed

# NumPy's reduceat pays as much to start a run as to add so many terms one by one.
_SHORT_RUN = 4


def reduce_by_key(a: Any, b: Any, *values: Any) -> tuple[Any, ...]:
    """New arrays (a, b, *values) that have each pair of integers once, with the sums of its values.

    The pairs must be in the order "ascending" or "diagonal_first" of `sort_by_key`.
    """
    home, major, minor, carried = keyed(a, b, values)
    check_order(major, integers(minor, "b"))
    if not major.shape[0]:
        return tuple(home.give(home.empty(array.shape, array.dtype)) for array in (major, minor, *carried))
    starts = find_runs(major, minor)
    keys = take(home, firsts(starts), major, minor)

    def subject(run: int) -> str:
        start = on_host(starts)[run]
        return f"the sum for the pair at a[{start}], ({on_host(major)[start]}, {on_host(minor)[start]}),"

    return tuple(map(home.give, [*keys, *run_sums(home, starts, carried, None, subject)]))


def run_sums(
    home: Home, starts: Array, sources: Sequence[Array], origins: Array | None, subject: Callable[[int], str]
) -> list[Array]:
    """Each source is taken in the order of `origins`. `subject` names the sum of a run."""

    def on_the_host(source: Array) -> Array:
        terms = on_host(source)[on_host(origins) if origins else ...]
        sums_in = functools.partial(_add_runs, terms, on_host(starts)[:-1])
        return wrap(rounded_sums(sums_in, source.dtype, lambda place: subject(place // columns_of(source))))

    if not home.device.cuda or not sources:
        return list(map(on_the_host, sources))
    kernels = Kernels(home.device)
    tiles = RowTiles(kernels, starts, sources[0].shape[0])
    sums = [home.empty((starts.shape[0] - 1, *source.shape[1:]), source.dtype) for source in sources]
    for source, out in zip(sources, sums, strict=True):
        tiles.sum(kernels, out, source, origins)
    if kernels.run().fault:
        for source in sources:
            on_the_host(source)
        raise changed_meanwhile()
    return sums


def _add_runs(terms: NDArray[Any], starts: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        if terms.ndim > 1 or terms.size > _SHORT_RUN * starts.size:
            return np.asarray(np.add.reduceat(terms, starts, dtype=dtype))
        runs, sums = np.zeros(terms.size, np.intp), np.zeros(starts.size, dtype)
        runs[starts[1:]] = 1
        np.add.at(sums, np.cumsum(runs, out=runs), terms.astype(dtype, copy=False))
    return sums


def check_order(major: Array, minor: Array) -> None:
    """One of the two orders must hold throughout, or equal pairs could stand apart."""
    if major.device.cuda:
        kernels = Kernels(major.device)
        for diagonal_first in (0, 1):
            kernels.each("check_order", tuning.EACH, major.shape[0], a=major, b=minor, diagonal_first=diagonal_first)
            if not kernels.run().fault:
                return
    a, b = on_host(major), on_host(minor)
    a_falls, same_a, b_falls = a[1:] < a[:-1], a[1:] == a[:-1], b[1:] < b[:-1]
    if (ascending := first_true(a_falls | same_a & b_falls)) is None:
        return
    is_diagonal = a == b
    b_falls = np.where(is_diagonal[1:] != is_diagonal[:-1], is_diagonal[1:], b_falls)
    if (other := first_true(a_falls | same_a & b_falls)) is None:
        return
    place = max(ascending, other) + 1
    raise InvalidValueError(
        f"a[{place}] and b[{place}] are ({a[place]}, {b[place]}), out of order after ({a[place - 1]}, {b[place - 1]}): "
        "the pairs must be sorted, as by sort_by_key"
    )
