"""The checks that read an array. A GPU only notices a fault, which the CPU's code then finds and words."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidIndexError, InvalidValueError, SumOverflowError
from lattice.fields.operands import WIDE_DTYPES
from lattice.runtime.array import Array
from lattice.sparse import tuning
from lattice.sparse.arrays import FLOAT64, MOST_INT64, on_host
from lattice.sparse.kernels import Kernels


class Indices(NamedTuple):
    """They count some things from 0."""

    array: Array
    name: str
    limit: int
    things: str
    rising: bool = False

    def queue_check(self, kernels: Kernels) -> None:
        """It reports the first and the last."""
        kernels.each(
            "check_indices",
            tuning.EACH,
            self.array.shape[0],
            indices=self.array,
            high=self.limit - 1,
            rising=self.rising,
        )

    def check(self) -> None:
        if not self.array.device.cuda:
            return check_on_host(self)
        kernels = Kernels(self.array.device)
        self.queue_check(kernels)
        if kernels.run().fault:
            refuse(self)


def check_on_host(*given: Indices) -> None:
    if offences := [offence for indices in given if (offence := _first_offence(indices))]:
        raise min(offences, key=lambda offence: offence[0])[1] from None


def refuse(*given: Indices) -> NoReturn:
    check_on_host(*given)
    raise changed_meanwhile() from None


def changed_meanwhile() -> InvalidValueError:
    """For a fault that the host cannot find."""
    return InvalidValueError("an array was changed while it was in use: wait for the work that writes it")


def _first_offence(indices: Indices) -> tuple[int, InvalidValueError] | None:
    values, name = on_host(indices.array), indices.name
    # As unsigned numbers, negative ones are too large.
    unsigned, limit = values.view(f"u{values.itemsize}"), min(indices.limit, 1 << 8 * values.itemsize - 1)
    place = first_true(unsigned >= limit) if values.size and unsigned.max() >= limit else None
    if indices.rising:
        _check_rising(values[:place], name)
    if place is None:
        return None
    return place, InvalidIndexError(
        f"{name}[{place}] is {values[place]}, out of range for {indices.limit} {indices.things} counted from 0"
    )


def checked_pointers(indptr: Array) -> int:
    """Gives the number of entries."""
    if not indptr.shape[0]:
        raise InvalidValueError("indptr is empty: it has one more entry than there are rows, and starts with 0")
    if indptr.device.cuda:
        kernels = Kernels(indptr.device)
        Indices(indptr, "indptr", MOST_INT64, "entries", rising=True).queue_check(kernels)
        fault, (first, last) = kernels.run(2)
        if not fault and not first:
            return last
    values = on_host(indptr)
    if values[0]:
        raise InvalidValueError(f"indptr[0] is {values[0]}: row pointers start at 0")
    _check_rising(values, "indptr")
    return int(values[-1])


def _check_rising(values: NDArray[Any], name: str) -> None:
    if (place := first_true(values[1:] < values[:-1])) is not None:
        raise InvalidValueError(
            f"{name}[{place + 1}] is {values[place + 1]}, below the {values[place]} before it: {name} must be sorted"
        )


def first_true(flags: NDArray[np.bool_]) -> int | None:
    """In the flattened array."""
    if not flags.size:
        return None
    place = int(flags.argmax())
    return place if flags.flat[place] else None


def position(name: str, place: int, shape: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(place, shape)))}]"


def extremes(*arrays: Array) -> list[tuple[int, int]]:
    """The least and the largest of each, for dense integers that are not empty."""
    if not arrays[0].device.cuda:
        return [(int(values.min()), int(values.max())) for values in map(on_host, arrays)]
    kernels, ends = Kernels(arrays[0].device), [0]
    for array in arrays:
        count = array.nbytes // array.dtype.itemsize
        ends.append(ends[-1] + 2 * kernels.sweep("extremes", tuning.SWEEP, count, values=array, first_word=ends[-1]))
    words = kernels.run(ends[-1]).words
    return [(min(words[start:end]), max(words[start:end])) for start, end in itertools.pairwise(ends)]


def rounded_sums(
    sums_in: Callable[[np.dtype[Any]], NDArray[Any]], dtype: np.dtype[Any], subject: Callable[[int], str]
) -> NDArray[Any]:
    """On the host. `sums_in` adds in the dtype that it is given, and `subject` names the sum at a flat position."""
    sums = sums_in(WIDE_DTYPES[dtype.kind])
    with np.errstate(all="ignore"):
        rounded = sums.astype(dtype, copy=False)
    if dtype.kind == "i":
        # A sum that has wrapped round lies a multiple of 2**64 from its estimate.
        place = first_true((rounded != sums) | (abs(sums_in(FLOAT64) - sums) > 2.0**63))
        if place is not None:
            raise overflow(subject(place), dtype)
    return rounded


def overflow(subject: str, dtype: np.dtype[Any]) -> SumOverflowError:
    return SumOverflowError(f"{subject} does not fit {dtype.name}: use {'int64' if dtype.itemsize < 8 else 'float64'}")
