"""A slice sum as a plain strided reduction: runs of memory, each either summed or kept.

Layouts and axes disappear here. Both back ends plan from the runs alone.
"""

import math
from dataclasses import dataclass, replace

from lattice.codegen.index_map import Digit, IndexMap, follows
from lattice.errors import InvalidValueError
from lattice.geometry.storage import Storage

# Below this many terms, 64 bits hold any sum of 32-bit numbers.
_INTEGER_TERMS_LIMIT = 2**32


@dataclass(frozen=True)
class Run:
    """One array axis, or several that follow each other in memory and are treated alike."""

    extent: int
    stride: int
    # The axes of `Problem.result_axes` that the run steps through, fastest first: none if it is summed.
    kept_as: tuple[int, ...] = ()
    word: bool = False
    parity: bool = False

    @property
    def kept(self) -> bool:
        return bool(self.kept_as)

    @property
    def digit(self) -> Digit:
        return Digit(self.extent, self.stride, self.parity)


@dataclass(frozen=True)
class Problem:
    storage: Storage
    # Every array axis longer than 1, the closest in memory first.
    axes: tuple[Run, ...]
    # The result's shape, with the slice coordinate still split into its digits.
    result_axes: tuple[int, ...]
    result_shape: tuple[int, ...]
    # Along a halved x, this result axis is the last bit of x: `parity` plus the summed parity digits, mod 2.
    parity_axis: int | None
    parity: int

    @classmethod
    def of(cls, storage: Storage, axis: int | None) -> "Problem":
        """With no axis, every site is summed."""
        by_parity = storage.layout.halves_x and axis == 0
        lattice_axes = sorted(storage.lattice_axes(), key=lambda pair: -pair[0].weight)
        sliced = [(a.extent, stride) for a, stride in lattice_axes if axis is not None and a.dimension == axis]
        slice_digits = [extent for extent, _ in sliced] + [2] * by_parity
        summed = [
            Run(a.extent, stride, parity=by_parity) for a, stride in lattice_axes if axis is None or a.dimension != axis
        ]
        runs = [
            *summed,
            *(Run(extent, stride, (i,)) for i, (extent, stride) in enumerate(sliced)),
            *(Run(n, stride, (i,), word=True) for i, (n, stride) in enumerate(storage.site_axes(), len(slice_digits))),
        ]
        if storage.dtype.kind == "i":
            check_integer_slice(size_of(summed))
        # A broadcast axis has stride 0, and does least harm outermost.
        ordered = sorted((run for run in runs if run.extent > 1), key=lambda run: abs(run.stride) or math.inf)
        return cls(
            storage,
            tuple(ordered),
            result_axes=(*slice_digits, *storage.site),
            result_shape=storage.site if axis is None else (storage.extents[axis], *storage.site),
            parity_axis=len(sliced) if by_parity else None,
            parity=(storage.only_parity or 0) if by_parity else 0,
        )

    @property
    def parities(self) -> int:
        return 1 if self.parity_axis is None else 2

    def runs(self, separate_words: bool) -> list[Run]:
        """The axes merged as far as possible. Unless `separate_words`, a word is a kept index like any other."""
        runs: list[Run] = []
        for axis in self.axes:
            axis = replace(axis, word=axis.word and separate_words)
            last = runs[-1] if runs else None
            if last and (last.kept, last.word) == (axis.kept, axis.word) and follows(last.digit, axis.digit):
                runs[-1] = replace(last, extent=last.extent * axis.extent, kept_as=last.kept_as + axis.kept_as)
            else:
                runs.append(axis)
        return runs


def check_integer_slice(sites: int) -> None:
    if sites >= _INTEGER_TERMS_LIMIT:
        raise InvalidValueError("an integer slice must have fewer than 2**32 sites: sum it in parts")


def size_of(runs: list[Run]) -> int:
    return math.prod(run.extent for run in runs)


def index_map(runs: list[Run], least_rank: int = 1) -> IndexMap:
    return IndexMap.of((run.digit for run in runs), least_rank)


def by_role(runs: list[Run]) -> tuple[list[Run], list[Run], list[Run]]:
    """The summed runs, the kept ones other than words, and the words."""
    return (
        [run for run in runs if not run.kept],
        [run for run in runs if run.kept and not run.word],
        [run for run in runs if run.word],
    )
