"""The five layouts. Each says only what its array axes mean; every kernel's addressing follows from that."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.geometry.extents import positive_integers, whole_number


class LatticeAxis(NamedTuple):
    """An array axis whose index adds `weight` to coordinate `dimension`, or is the parity if that is None."""

    extent: int
    dimension: int | None
    weight: int = 1


Axes = tuple[LatticeAxis, ...]


class Layout(ABC):
    """How a field's sites and their components are ordered in an array."""

    # Whether x is stored as x // 2, its last bit following from the site's parity.
    halves_x: ClassVar[bool] = False

    @abstractmethod
    def axes(self, extents: tuple[int, ...]) -> tuple[Axes, Axes]:
        """The array axes that stand before the site's own, and those after them."""

    def shape(self, extents: tuple[int, ...], site: tuple[int, ...] = ()) -> tuple[int, ...]:
        """The shape of the array that holds a field with these lattice extents and this site shape."""
        before, after = self.axes(extents)
        return (*(axis.extent for axis in before), *site, *(axis.extent for axis in after))

    def site_shape(self, extents: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
        """The site shape of an array in this layout."""
        before, after = self.axes(extents)
        site = shape[len(before) : len(shape) - len(after)]
        if shape != self.shape(extents, site):
            expected = [*(str(axis.extent) for axis in before), "*site", *(str(axis.extent) for axis in after)]
            raise InvalidValueError(
                f"an array of shape {shape} does not fit {self} on extents {extents}: expected "
                f"({', '.join(expected)}). Extents are given x first, and arrays have x last. "
                "Reshape the array, or name its layout."
            )
        return site


def _slowest_first(extents: Iterable[int]) -> Axes:
    return tuple(LatticeAxis(extent, dimension) for dimension, extent in enumerate(extents))[::-1]


def _one_parity(layout: Layout, extents: tuple[int, ...]) -> Axes:
    if any(extent % 2 for extent in extents):
        raise InvalidValueError(
            f"{layout} needs even extents, and {extents} has an odd one: use Lexicographic() or Planar()"
        )
    return (*_slowest_first(extents)[:-1], LatticeAxis(extents[0] // 2, 0, weight=2))


@dataclass(frozen=True)
class Lexicographic(Layout):
    """(T, Z, Y, X, *site)"""

    def axes(self, extents: tuple[int, ...]) -> tuple[Axes, Axes]:
        return _slowest_first(extents), ()


@dataclass(frozen=True)
class Planar(Layout):
    """(*site, T, Z, Y, X)"""

    def axes(self, extents: tuple[int, ...]) -> tuple[Axes, Axes]:
        return (), _slowest_first(extents)


@dataclass(frozen=True)
class EvenOdd(Layout):
    """(2, T, Z, Y, X/2, *site), with x = 2h + (parity + y + z + t) mod 2."""

    halves_x = True

    def axes(self, extents: tuple[int, ...]) -> tuple[Axes, Axes]:
        return (LatticeAxis(2, None), *_one_parity(self, extents)), ()


@dataclass(frozen=True)
class Checkerboard(Layout):
    """(T, Z, Y, X/2, *site): one half of EvenOdd, 0 for the even sites. The other parity counts as zero."""

    parity: int
    halves_x = True

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "parity", (0, 1).index(whole_number(self.parity)))
        except (TypeError, ValueError):
            raise InvalidValueError(f"parity must be 0 (even) or 1 (odd), got {self.parity!r}") from None

    def axes(self, extents: tuple[int, ...]) -> tuple[Axes, Axes]:
        return _one_parity(self, extents), ()


@dataclass(frozen=True)
class Simd(Layout):
    """Grid's (T/st, Z/sz, Y/sy, X/sx, *site, st, sz, sy, sx) for `lanes` (sx, sy, sz, st).

    A coordinate is its lane times the reduced extent, plus its outer index.
    """

    lanes: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "lanes", positive_integers(self.lanes, "SIMD lanes"))

    def axes(self, extents: tuple[int, ...]) -> tuple[Axes, Axes]:
        pairs = list(zip(extents, self.lanes, strict=False))
        if len(self.lanes) != len(extents) or any(extent % lanes for extent, lanes in pairs):
            raise InvalidValueError(
                f"{self} does not fit extents {extents}: give one lane count per dimension, x first, "
                "that divides its extent"
            )
        reduced = [extent // lanes for extent, lanes in pairs]
        inner = [LatticeAxis(lanes, d, weight=reduced[d]) for d, lanes in enumerate(self.lanes)]
        return _slowest_first(reduced), tuple(reversed(inner))


_DEFAULT = Lexicographic()


def checked_layout(layout: Layout | None) -> Layout:
    if layout is None:
        return _DEFAULT
    if not isinstance(layout, Layout):
        raise InvalidTypeError(
            f"{layout!r} is not a layout: use Lexicographic(), Planar(), EvenOdd(), Checkerboard(parity) "
            "or Simd(lanes), with the brackets"
        )
    return layout
