"""The checks on an array before it is written to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lattice.errors import InvalidValueError
from lattice.runtime.array import Array, byte_bounds, entries_share_memory

# NumPy's limit on the search for a shared byte. Past it we assume that there is one.
_MOST_WORK = 100_000


def check_writable(array: Array, name: str) -> None:
    if array.readonly:
        raise InvalidValueError(f"{name} is read-only: give an array that can be written")
    if array.conjugated or array.negated:
        raise InvalidValueError(f"{name} is a lazily conjugated or negated view: give a plain array")
    if 0 not in array.shape and entries_share_memory(array.shape, array.strides, array.dtype.itemsize):
        raise InvalidValueError(f"{name} is a view whose entries share memory: give a copy")


def check_apart(written: Sequence[Array], read: Sequence[Array], name: str, read_name: str = "an input") -> None:
    """Exact, since some columns of a matrix are often computed from its others."""
    arrays = [*written, *read]
    kinds: dict[tuple[Any, ...], int] = {}
    kind_of = [kinds.setdefault((array.shape, array.strides, array.dtype), len(kinds)) for array in arrays]
    # Whether two arrays meet depends only on their kinds and their distance, and interleaved ones repeat those.
    apart: set[tuple[int, int, int]] = set()
    # In the order of their first bytes, each is compared with the written and the read ones that have not ended.
    spans = sorted((_span(array), place) for place, array in enumerate(arrays) if 0 not in array.shape)
    unfinished: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
    for (low, high), place in spans:
        is_written = place < len(written)
        for other_is_written in {True, not is_written}:
            unfinished[other_is_written] = others = [pair for pair in unfinished[other_is_written] if pair[0] > low]
            for _, other in others:
                pair = kind_of[place], kind_of[other], arrays[place].pointer - arrays[other].pointer
                if pair not in apart and _share_memory(arrays[place], arrays[other]):
                    what = "another of its own vectors" if is_written and other_is_written else read_name
                    raise InvalidValueError(f"{name} overlaps {what}: give it memory of its own")
                apart.add(pair)
        unfinished[is_written].append((high, place))


def _span(array: Array) -> tuple[int, int]:
    low, high = byte_bounds(array.shape, array.strides, array.dtype.itemsize)
    return array.pointer + low, array.pointer + high


def _share_memory(one: Array, other: Array) -> bool:
    try:
        return np.shares_memory(one.view(), other.view(), max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
