"""Writes to the places that an array of indices names."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.runtime.array import Array
from lattice.runtime.devices import find_device
from lattice.sparse import tuning
from lattice.sparse.arrays import INT32, MOST_INT32, columns_of, copied, copy_into, on_host, placed
from lattice.sparse.checks import Indices, changed_meanwhile, check_on_host, position, rounded_sums
from lattice.sparse.detour import detour_for
from lattice.sparse.home import Home, gathered
from lattice.sparse.kernels import Kernels
from lattice.sparse.lookups import take
from lattice.sparse.operands import (
    check_axes,
    check_length,
    check_target,
    checked_integer,
    integers,
    number_for,
    stand_in,
    vector,
)
from lattice.sparse.pointers import row_numbers
from lattice.sparse.row_tiles import RowTiles
from lattice.sparse.scans import find_runs, firsts
from lattice.sparse.sorting import sorted_indices

# With so many rows for each index, the CPU widens only those that are named.
_SPARSE = 16
_LONG_COLUMN = 256


def scatter_add(x: Any, index: Any, values: Any) -> Any:
    """x[index[i]] += values[i] for every i, also where indices repeat. `values` may be one number. It returns `x`."""
    home, (target, given, *terms) = gathered({"x": x, "index": index} | _named(values))
    indices = Indices(integers(given, "index"), "index", target.shape[0], "rows of x")
    term_array = _checked_terms(target, indices.array.shape[0], terms[0] if terms else values)
    if not home.device.cuda:
        _add(_Listed(indices), target, term_array)
    else:
        _add(_Tally(indices) if _Tally.suits(target, indices) else _Groups(indices, reused=False), target, term_array)
    return x


class ScatterPlan:
    """For many calls of `scatter_add` with one `index`, and an `x` of `size` rows. It keeps no hold on `index`."""

    def __init__(self, index: Any, size: int) -> None:
        self._home, (given,) = gathered({"index": index})
        self._size, self._count = checked_integer(size, "size"), given.shape[0]
        indices = Indices(integers(given, "index"), "index", self._size, "rows of x")
        on_gpu = self._home.device.cuda
        self._adder = _Groups(indices, reused=True) if on_gpu else _Listed(indices._replace(array=copied(given)))

    def add(self, x: Any, values: Any) -> Any:
        """As `scatter_add`, and with the same bits."""
        _, (target, *terms) = gathered({"x": x} | _named(values), self._home if self._count else None)
        check_length(target, "x", self._size, "the size that the plan was made for")
        _add(self._adder, target, _checked_terms(target, self._count, terms[0] if terms else values))
        return x

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._adder.index_on_host(), self._size, self._home.device.name)

    def __repr__(self) -> str:
        return f"ScatterPlan(indices={self._count}, size={self._size}, device={self._home.device.name!r})"


def _restore(index: NDArray[Any], size: int, device: str) -> ScatterPlan:
    place = find_device(device)
    return ScatterPlan(Home.default(place).give(placed(index, place)), size)


def scatter_constant(x: Any, index: Any, value: complex) -> Any:
    """x[index[i]] = value for every i. It returns `x`."""
    _, (target, given) = gathered({"x": x, "index": index})
    check_axes(target, "x", 2)
    check_target(target, "x", target.shape, target.dtype)
    places, number = integers(given, "index"), number_for(target, value, "value")
    Indices(places, "index", target.shape[0], "rows of x").check()
    out = stand_in(target, places)
    with np.errstate(all="ignore"):
        put_constant(out, places, number.astype(out.dtype))
    if out is not target:
        copy_into(target, out)
    return x


def put_constant(out: Array, index: Array, value: NDArray[Any]) -> None:
    if not out.device.cuda:
        # NumPy's own widening of int32 indices is slower.
        x, places = out.view(), index.view()
        for start in range(0, places.size, tuning.CACHED_ON_HOST):
            x[places[start : start + tuning.CACHED_ON_HOST].astype(np.intp, copy=False)] = value
        return
    kernels, columns = Kernels(out.device), columns_of(out)
    first_word, second_word = struct.unpack("2q", value.tobytes().ljust(16))
    kernels.each(
        "put_constant",
        tuning.EACH,
        index.shape[0] * columns,
        index=index,
        out=out,
        columns=columns,
        has_columns=columns > 1,
        first_word=first_word,
        second_word=second_word,
    )
    kernels.run()


def _named(values: Any) -> dict[str, Any]:
    return {} if isinstance(values, int | float | complex) or getattr(values, "ndim", None) == 0 else {"values": values}


def _checked_terms(target: Array, count: int, values: Any) -> Array:
    """A number becomes a single row."""
    check_axes(target, "x", 2)
    if not isinstance(values, Array):
        values = placed(np.full((1, *target.shape[1:]), number_for(target, values, "values", False)), target.device)
    elif values.shape != (wanted := (count, *target.shape[1:])):
        raise InvalidValueError(f"values has shape {values.shape}, and needs {wanted}: a row of x for each index")
    check_target(target, "x", target.shape, values.dtype if values.shape[0] else target.dtype)
    return vector(values, "values", 2)


def _add(adder: "_Groups | _Listed | _Tally", target: Array, terms: Array) -> None:
    if adder.count and 0 not in target.shape:
        out = stand_in(target, terms, *adder.reads)
        adder.add(out, terms)
        if out is not target:
            copy_into(target, out)


class _Listed:
    """On the CPU, terms are added one after another."""

    def __init__(self, indices: Indices) -> None:
        indices.check()
        self.count, self.reads = indices.array.shape[0], (indices.array,)

    def add(self, out: Array, terms: Array) -> None:
        _add_on_host(out.view(), self.index_on_host(), terms.view())

    def index_on_host(self) -> NDArray[Any]:
        return self.reads[0].view()


def _add_on_host(x: NDArray[Any], index: NDArray[Any], terms: NDArray[Any]) -> None:
    def added(sums: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
        # NumPy is quickest with one axis and no conversion, so long columns are taken one by one.
        wide = np.broadcast_to(terms.astype(sums.dtype, copy=False), (index.size, *x.shape[1:]))
        with np.errstate(all="ignore"):
            for column in np.ndindex(x.shape[1:] if index.size > _LONG_COLUMN else ()):
                np.add.at(sums[:, *column], places, wide[:, *column])
        return sums

    if x.dtype.char in "dD":
        added(x, index)
        return
    rows, places = np.unique(index, return_inverse=True) if _SPARSE * index.size < len(x) else (None, index)
    touched = x if rows is None else x[rows]

    def subject(place: int) -> str:
        row, column = divmod(place, x[0].size)
        return f"the sum in {position('x', int(row if rows is None else rows[row]) * x[0].size + column, x.shape)}"

    x[... if rows is None else rows] = rounded_sums(
        lambda dtype: added(touched.astype(dtype), places), x.dtype, subject
    )


class _Tally:
    """A sum of integers does not depend on its order, so a GPU need not sort them."""

    reads = ()

    def __init__(self, indices: Indices) -> None:
        self._indices, self.count = indices, indices.array.shape[0]

    @staticmethod
    def suits(target: Array, indices: Indices) -> bool:
        count = indices.array.shape[0]
        is_dense = 0 not in target.shape and target.shape[0] <= tuning.MOST_TALLIED_ROWS * count
        return target.dtype.kind == "i" and is_dense and count <= MOST_INT32

    def add(self, out: Array, terms: Array) -> None:
        kernels, index, columns = Kernels(out.device), self._indices.array, columns_of(out)
        places = out.shape[0] * columns
        kernels.need_scratch(8 + 2 * terms.dtype.itemsize * places, zeroed=True)
        for stage, count in enumerate((self.count * columns, places, places)):
            kernels.each(
                "tally",
                tuning.TALLY,
                count,
                stage=stage,
                out=out,
                index=index,
                terms=terms,
                repeats=int(terms.shape[0] == 1),
                nrows=out.shape[0],
                columns=columns,
                has_columns=columns > 1,
            )
        if kernels.run().fault:
            check_on_host(self._indices)
            _add_on_host(on_host(out), on_host(index), on_host(terms))
            raise changed_meanwhile()


class _Groups:
    """On a GPU, the terms of each index are a row to be summed."""

    reads = ()

    def __init__(self, indices: Indices, reused: bool) -> None:
        self.count = indices.array.shape[0]
        if not self.count:
            return
        keys, self._origins = sorted_indices(indices)
        self._home, starts = Home.default(keys.device), find_runs(keys)
        (self._targets,) = take(self._home, firsts(starts), keys)
        self._starts = copied(starts) if reused else starts
        self._tiles = RowTiles.for_reuse(self._starts, self.count)
        self._detour = detour_for(self._origins) if reused else None

    def add(self, out: Array, terms: Array) -> None:
        kernels, repeats = Kernels(out.device), self.count * (terms.shape[0] == 1)
        source, origins = terms, self._origins
        if self._detour and not repeats and self._detour.pays_for(terms):
            (source,), origins = take(self._home, self._detour.first, terms), self._detour.second
        for writes in (False, True) if out.dtype.kind == "i" else (True,):
            self._tiles.sum(kernels, out, source, origins, targets=self._targets, writes=writes, repeats_x=repeats)
            if kernels.run().fault:
                _add_on_host(on_host(out), self.index_on_host(), on_host(terms))
                raise changed_meanwhile()

    def index_on_host(self) -> NDArray[Any]:
        if not self.count:
            return np.empty(0, INT32)
        index = np.empty(self.count, self._targets.dtype)
        index[on_host(self._origins)] = on_host(row_numbers(self._home, self._starts, self.count, self._targets))
        return index
