"""Reorders an array that is too large for a GPU's cache in two steps, each of which stays within it.

A load from a random place in memory fetches 64 bytes. So for 8 that are wanted, a copy on the way costs less.
"""

from typing import NamedTuple

import numpy as np

from lattice.runtime.array import Array
from lattice.sparse import tuning
from lattice.sparse.arrays import INT32, columns_of, on_host, placed, reshaped
from lattice.sparse.home import Home
from lattice.sparse.lookups import search, take
from lattice.sparse.radix import Key, sort_indices

_SAMPLES, _SAMPLE_LENGTH, _NEIGHBOURS = 4, 1 << 13, 8


class Detour(NamedTuple):
    """values[first][second] is values[origins]. The first step orders each chunk, and the second merges them."""

    first: Array
    second: Array

    def pays_for(self, values: Array) -> bool:
        row_bytes = columns_of(values) * values.dtype.itemsize
        return row_bytes <= tuning.DETOUR.most_row_bytes and values.nbytes >= tuning.DETOUR.least_bytes


def detour_for(origins: Array) -> Detour | None:
    """None for a permutation that is short, or that mostly keeps neighbours together."""
    gpu, (count,), sizes = origins.device, origins.shape, tuning.DETOUR
    if count * sizes.most_row_bytes < sizes.least_bytes or not _is_scattered(origins):
        return None
    last_places = placed(np.arange(sizes.chunk - 1, count, sizes.chunk), gpu)
    chunks = search(gpu.empty((count,), INT32), last_places, origins)
    by_chunk = sort_indices(Key(chunks, 0, count // sizes.chunk))[1]
    (first,) = take(Home.default(gpu), by_chunk, origins)
    return Detour(first, sort_indices(Key(by_chunk, 0, count - 1))[1])


def _is_scattered(origins: Array) -> bool:
    """Whether most loads, in a few samples, would fetch memory that no other load nearby uses."""
    spacing = origins.shape[0] // _SAMPLES
    length = min(_SAMPLE_LENGTH, spacing // (4 * _NEIGHBOURS))
    samples = [on_host(reshaped(origins, (length,), n * spacing + spacing // 2)) for n in range(_SAMPLES)]
    return 2 * sum(np.unique(sample // _NEIGHBOURS).size for sample in samples) > _SAMPLES * length
