"""Momenta, and their phases as products of one cosine or sine for each direction.

Momenta that differ in sign share these real waves, and those that agree in the first directions share the sums
over them. So a site is multiplied by 7 weights, and not 123 complex phases, for all n with n^2 <= 9.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.geometry.extents import MAX_DIMENSIONS, axis_name, whole_number
from lattice.reduce.linear_map import Block

Momenta = tuple[tuple[int, ...], ...]

MOST_MOMENTA = 300_000


def momenta(max_n2: int, dimensions: int = 3) -> list[tuple[int, ...]]:
    """Every tuple of `dimensions` integers whose squares add up to at most `max_n2`, by rising n^2 and then by n."""
    try:
        max_n2, dimensions = whole_number(max_n2), whole_number(dimensions)
    except TypeError:
        raise InvalidTypeError(f"max_n2 and dimensions must be integers, got {max_n2!r} and {dimensions!r}") from None
    if max_n2 < 0 or not 0 <= dimensions < MAX_DIMENSIONS:
        raise InvalidValueError(f"max_n2 must be 0 or more and dimensions 0 to 5, got {max_n2} and {dimensions}")

    def within(room: int, count: int) -> Iterator[tuple[int, ...]]:
        if not count:
            yield ()
            return
        for n in range(-math.isqrt(room), math.isqrt(room) + 1):
            yield from ((n, *rest) for rest in within(room - n * n, count - 1))

    found = list(itertools.islice(within(max_n2, dimensions), MOST_MOMENTA + 1))
    _check_count(len(found))
    return sorted(found, key=lambda momentum: sum(n * n for n in momentum))


def as_tuples(given: Any) -> Momenta:
    """Quick, since every call comes here. `checked_momenta` looks at the entries."""
    try:
        rows = tuple(map(tuple, given.tolist() if isinstance(given, np.ndarray) else given))
        hash(rows)
    except TypeError:
        raise InvalidTypeError(
            f"momenta are a list of tuples, such as [(0, 0, 0), (1, 0, 0)], got {given!r:.200}"
        ) from None
    return rows


def checked_momenta(given: Momenta, axis: int, dimensions: int) -> Momenta:
    if not given:
        raise InvalidValueError("the list of momenta is empty: pass None for the plain sum")
    _check_count(len(given))
    for momentum in given:
        if len(momentum) != dimensions - 1:
            others = ", ".join(axis_name(d, dimensions) for d in range(dimensions) if d != axis)
            raise InvalidValueError(
                f"momentum {momentum} has {len(momentum)} components, and needs {dimensions - 1}, along ({others})"
            )
        if not all(isinstance(n, int | float | np.integer | np.floating) and n % 1 == 0 for n in momentum):
            raise InvalidValueError(f"momentum {momentum} must hold whole numbers n, which stand for 2 pi n / L")
    return tuple(tuple(map(int, momentum)) for momentum in given)


def _check_count(count: int) -> None:
    if count > MOST_MOMENTA:
        raise InvalidValueError(f"there are more than {MOST_MOMENTA:,} momenta: take them in parts, or use an FFT")


class Wave(NamedTuple):
    """cos or sin of 2 pi n x / L, with 0 <= n <= L / 2."""

    n: int
    sine: bool

    def values(self, extent: int) -> NDArray[np.float64]:
        angles = np.arange(extent) * self.n % extent * (2 * np.pi / extent)
        values: NDArray[np.float64] = np.sin(angles) if self.sine else np.cos(angles)
        return values


class Phases:
    """The waves of a list of momenta, for directions that are summed in the order of `dimensions`."""

    def __init__(self, given: Momenta, axis: int, extents: tuple[int, ...], dimensions: Sequence[int]) -> None:
        self.count = len(given)
        self._extents = [extents[d] for d in dimensions]
        signed = [tuple(_signed(momentum[d - (d > axis)], extents[d]) for d in dimensions) for momentum in given]
        self._families: dict[tuple[int, ...], list[tuple[int, tuple[int, ...]]]] = defaultdict(list)
        for number, momentum in enumerate(signed):
            self._families[tuple(map(abs, momentum))].append((number, momentum))
        products = sorted(product for family in self._families for product in self._products(family))
        # After each direction, the products of waves that have been summed so far, numbered.
        self.levels = [
            {prefix: n for n, prefix in enumerate(dict.fromkeys(product[: level + 1] for product in products))}
            for level in range(len(dimensions))
        ]

    def first_weights(self) -> NDArray[np.float64]:
        """Of shape (extent, waves)."""
        return np.stack([wave.values(self._extents[0]) for (wave,) in self.levels[0]], axis=1)

    def blocks(self, level: int, coordinate_stride: int, columns: int) -> Iterator[Block]:
        """Sums a later direction: from (coordinate, product, column) to (longer product, column)."""
        extent = self._extents[level]
        for parent, own in itertools.groupby(self.levels[level], key=lambda product: product[:-1]):
            products = list(own)
            yield Block(
                np.array([self.levels[level][product] * columns for product in products]),
                np.arange(extent) * coordinate_stride + self.levels[level - 1][parent] * columns,
                np.stack([product[-1].values(extent) for product in products]),
            )

    def recombination(self, product_stride: int, momentum_stride: int) -> Iterator[Block]:
        """From complex sums with each product of waves to those with each momentum's phase."""
        for family, members in self._families.items():
            products = self._products(family)
            places = np.array([self.levels[-1][product] if product else 0 for product in products]) * product_stride
            sines = np.array([sum(wave.sine for wave in product) for product in products])
            signs = np.array(
                [
                    [
                        math.prod(1 if n > 0 else -1 for n, wave in zip(momentum, product, strict=True) if wave.sine)
                        for product in products
                    ]
                    for _, momentum in members
                ]
            )
            rows = np.array([number for number, _ in members]) * momentum_stride
            # Each sine brings a factor i, which moves a part to the other one.
            for part in (0, 1):
                source_part = (part + sines) % 2
                yield Block(rows + part, places + source_part, signs * (-1.0) ** ((sines + source_part) // 2))

    def _products(self, family: tuple[int, ...]) -> list[tuple[Wave, ...]]:
        waves = [
            [Wave(n, False), Wave(n, True)] if 0 < 2 * n < extent else [Wave(n, False)]
            for n, extent in zip(family, self._extents, strict=True)
        ]
        return list(itertools.product(*waves))


def moving_dimensions(given: Momenta, axis: int, extents: tuple[int, ...]) -> set[int]:
    """Those along which some phase varies."""
    others = [d for d in range(len(extents)) if d != axis]
    return {d for d, own in zip(others, zip(*given, strict=True), strict=False) if any(n % extents[d] for n in own)}


def _signed(n: int, extent: int) -> int:
    return n % extent - extent * (2 * (n % extent) > extent)
