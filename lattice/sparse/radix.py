"""The GPU's stable sort. Keys are packed into as few bits as their ranges need, and sorted a byte at a time."""

from typing import Literal, NamedTuple

from lattice.runtime.array import Array
from lattice.sparse import tuning
from lattice.sparse.arrays import INT32, INT64, index_dtype
from lattice.sparse.home import Home
from lattice.sparse.kernels import Kernels
from lattice.sparse.lookups import take

Order = Literal["ascending", "magnitude", "diagonal_first"]

_DIGITS, _MOST_BITS = 256, 64


class Key(NamedTuple):
    """Integers outside the range are a fault, and so is NaN."""

    array: Array
    low: int = 0
    high: int = 0

    def bits(self, order: Order = "ascending") -> int:
        dtype = self.array.dtype
        if dtype.kind != "i":
            return (_MOST_BITS if dtype.kind == "c" else 8 * dtype.itemsize) - (order == "magnitude")
        span = max(abs(self.low), abs(self.high)) if order == "magnitude" else self.high - self.low
        return max(span.bit_length(), 1)


class BadKeyError(Exception):
    """For the caller to word."""


def sort_indices(index: Key) -> tuple[Array, Array]:
    """Sorted indices that count from 0, and the place that each came from."""
    kernels = Kernels(index.array.device)
    found = _queue_sort(kernels, index, None, "ascending")
    _run(kernels)
    return found


def sort_pairs(home: Home, a: Key, b: Key, order: Order) -> tuple[Array, Array, Array]:
    """Sorted `a` and `b`, and the place that each pair came from."""
    kernels, b_bits = Kernels(home.device), b.bits(order)
    fits_one_key = a.bits() + b_bits <= _MOST_BITS
    keys, origins = _queue_sort(kernels, a, b, order, packs_a=fits_one_key)
    if fits_one_key and order != "magnitude" and b.array.dtype.kind == "i":
        sorted_a, sorted_b = (home.empty(keys.shape, key.array.dtype) for key in (a, b))
        kernels.each(
            "unpack_keys",
            tuning.EACH,
            keys.shape[0],
            keys=keys,
            a=sorted_a,
            b=sorted_b,
            a_low=a.low,
            b_low=b.low,
            b_high=b.high,
            b_bits=b_bits,
            diagonal_first=int(order == "diagonal_first"),
        )
        _run(kernels)
        return sorted_a, sorted_b, origins
    del keys
    _run(kernels)
    if not fits_one_key:
        origins = _queue_sort(kernels, a, None, "ascending", through=origins)[1]
        _run(kernels)
    sorted_a, sorted_b = take(home, origins, a.array, b.array)
    return sorted_a, sorted_b, origins


def _run(kernels: Kernels) -> None:
    if kernels.run().fault:
        raise BadKeyError


def _queue_sort(
    kernels: Kernels, a: Key, b: Key | None, order: Order, packs_a: bool = True, through: Array | None = None
) -> tuple[Array, Array]:
    """The sorted packed keys and their origins. `through` is the order to start from, and is overwritten."""
    gpu, (count,) = kernels.gpu, a.array.shape
    b_bits = b.bits(order) if b else 0
    bits = a.bits() * packs_a + b_bits
    key_dtype, origin_dtype, passes = INT32 if bits < 32 else INT64, index_dtype(count), -(-bits // 8)
    keys, spare_keys = gpu.empty((count,), key_dtype), gpu.empty((count,), key_dtype)
    origins, spare_origins = through or gpu.empty((count,), origin_dtype), gpu.empty((count,), origin_dtype)
    shape = tuning.SORT[key_dtype.itemsize + origin_dtype.itemsize]
    kernels.need_scratch((key_dtype.itemsize + -(-count // shape.tile)) * _DIGITS * 8, zeroed=True)
    kernels.sweep(
        "pack_keys",
        tuning.SWEEP,
        count,
        a=a.array,
        a_low=a.low,
        a_high=a.high,
        b=b.array if b else None,
        b_low=b.low if b else 0,
        b_high=b.high if b else 0,
        b_bits=b_bits,
        through=through,
        keys=keys,
        passes=passes,
        packs_a=packs_a,
        order=order,
    )
    for number in range(passes):
        kernels.each(
            "sort_pass",
            shape,
            count,
            keys=keys,
            origins=origins,
            sorted_keys=spare_keys,
            sorted_origins=spare_origins,
            has_origins=int(number > 0 or through is not None),
            byte=number,
        )
        keys, spare_keys, origins, spare_origins = spare_keys, keys, spare_origins, origins
    return keys, origins
