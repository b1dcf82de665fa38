"""Running sums, and the runs of equal keys that one finds."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError
from lattice.fields.operands import WIDE_DTYPES
from lattice.runtime.array import WIDEST_LOAD, Array
from lattice.runtime.devices import Device
from lattice.runtime.foreign import wrap
from lattice.sparse import tuning
from lattice.sparse.arrays import copy_into, index_dtype, on_host, reshaped
from lattice.sparse.checks import changed_meanwhile, first_true, overflow
from lattice.sparse.home import gathered
from lattice.sparse.kernels import Kernels, Replay
from lattice.sparse.operands import check_target, stand_in, vector

# For two nodes of the look-back tree, with a mark beside each half of a double.
_BOARD_BYTES_OF_A_TILE = 64


def inclusive_scan(a: Any, out: Any = None) -> Any:
    """The sums a[0] + ... + a[i], in the dtype of `a`. An integer that overflows raises. `out` may be `a` itself."""
    return _scan(a, out, False)


def exclusive_scan(a: Any, out: Any = None) -> Any:
    """The sums a[0] + ... + a[i - 1], starting with 0. Otherwise it is as `inclusive_scan`."""
    return _scan(a, out, True)


def _scan(a: Any, out: Any, exclusive: bool) -> Any:
    home, (given, *targets) = gathered({"a": a} if out is None else {"a": a, "out": out})
    values = vector(given, "a")
    if not targets:
        result = home.empty(values.shape, values.dtype)
        scan_into(result, values, exclusive)
        return home.give(result)
    (target,) = targets
    check_target(target, "out", values.shape, values.dtype)
    if target.dtype.newbyteorder("=") != values.dtype:
        raise InvalidTypeError(f"out is {target.dtype}, and a scan keeps the dtype of a, {values.dtype}")
    in_place = (target.pointer, target.strides) == (values.pointer, values.strides)
    result = stand_in(target, *[values] * (not in_place), is_read=False)
    scan_into(result, values, exclusive, guarded=result is target)
    if result is not target:
        copy_into(target, result)
    return out


def scan_into(result: Array, values: Array, exclusive: bool, guarded: bool = False) -> int:
    """Gives the last sum of an exclusive scan of integers. If `guarded`, an overflow leaves the result untouched."""
    if not values.device.cuda:
        return _scan_on_host(result.view(), values.view(), exclusive, guarded)
    is_aligned = not (values.pointer | result.pointer) % WIDEST_LOAD
    for writes in (False, True) if guarded and values.dtype.kind == "i" else (True,):
        replay = _running_sum(values.device, values.shape[0], values.dtype, exclusive, is_aligned, writes)
        fault, (last,) = replay(values, result)
        if fault:
            _scan_on_host(np.empty(values.shape, values.dtype), on_host(values), exclusive, False)
            raise changed_meanwhile()
    return last


@functools.lru_cache(maxsize=256)
def _running_sum(gpu: Device, count: int, dtype: np.dtype[Any], exclusive: bool, aligned: bool, writes: bool) -> Replay:
    kernels, blank = Kernels(gpu), Array(gpu, 0, (count,), (dtype.itemsize,), dtype, None)
    shape = tuning.OTHER_SCANS.get(dtype.char, tuning.SCAN)
    tile = shape.tile * WIDEST_LOAD // dtype.itemsize
    tiles = -(-count // tile)
    kernels.need_board(tiles * _BOARD_BYTES_OF_A_TILE)
    kernels.launch(
        "running_sum",
        shape,
        tiles,
        values=blank,
        out=blank,
        count=count,
        whole_tiles=(count - exclusive) // tile * aligned,
        exclusive=int(exclusive),
        writes=int(writes),
    )
    return kernels.replay(1, blank, blank)


def _scan_on_host(result: NDArray[Any], values: NDArray[Any], exclusive: bool, guarded: bool) -> int:
    if not values.size:
        return 0
    terms, sums, dtype = values[: values.size - exclusive], result[int(exclusive) :], values.dtype
    if dtype.kind != "i":
        with np.errstate(all="ignore"):
            np.cumsum(terms, dtype=WIDE_DTYPES[dtype.kind], out=sums)
    elif _largest_size(terms) * terms.size <= np.iinfo(dtype).max:
        np.cumsum(terms, dtype=dtype, out=sums)
    else:
        wrapped = np.cumsum(terms, dtype=dtype, out=None if guarded else sums)
        # A sum overflows when its sign differs from that of both its terms.
        place = first_true((wrapped[:-1] ^ wrapped[1:]) & (terms[1:] ^ wrapped[1:]) < 0)
        if place is not None:
            raise overflow(f"the sum up to a[{place + 1}]", dtype)
        if guarded:
            sums[...] = wrapped
    result[: int(exclusive)] = 0
    return int(result[-1]) if dtype.kind == "i" else 0


def _largest_size(integers: NDArray[Any]) -> int:
    """Counts, which are never negative, take one pass."""
    largest, most = 0, np.iinfo(integers.dtype).max
    for start in range(0, integers.size, tuning.CACHED_ON_HOST):
        part = integers[start : start + tuning.CACHED_ON_HOST]
        size = int(part.view(f"u{part.itemsize}").max())
        largest = max(largest, size if size <= most else max(int(part.max()), -int(part.min())))
    return largest


def find_runs(a: Array, b: Array | None = None) -> Array:
    """Where each run of equal keys, or pairs of them, starts, and where the last one ends. There is at least one."""
    count = a.shape[0]
    if not a.device.cuda:
        is_start = np.ones(count + 1, bool)
        np.not_equal(a.view()[1:], a.view()[:-1], out=is_start[1:-1])
        if b:
            is_start[1:-1] |= b.view()[1:] != b.view()[:-1]
        return wrap(np.flatnonzero(is_start))
    kernels, starts = Kernels(a.device), a.device.empty((count + 1,), index_dtype(count))
    kernels.need_board(-(-count // tuning.RUNS.tile) * _BOARD_BYTES_OF_A_TILE)
    kernels.each("find_runs", tuning.RUNS, count, a=a, b=b, starts=starts, whole_tiles=(count - 1) // tuning.RUNS.tile)
    return reshaped(starts, (kernels.run(1).words[0] + 1,))


def firsts(starts: Array) -> Array:
    """Without the end of the last run."""
    return reshaped(starts, (starts.shape[0] - 1,))
