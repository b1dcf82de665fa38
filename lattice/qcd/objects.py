"""Checks that an operand is the QCD object that a call needs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.form import EVERYWHERE, common_place
from lattice.fields.lattice import Lattice
from lattice.fields.operands import checked_scale


class Kind(NamedTuple):
    """Its `indices` have "s" for four spins, "c" for any one number of colours and "-" for the directions."""

    name: str
    indices: str
    # A checkerboard's zeros are a quark field's valid values, but are not members of the group.
    needs_every_site: bool = False

    def site_shape(self, lattice: Lattice, colours: int) -> tuple[int, ...]:
        return tuple([4 if letter == "s" else colours if letter == "c" else lattice.ndim for letter in self.indices])


GAUGE_FIELD = Kind("gauge field", "-cc", needs_every_site=True)
TRANSFORMATION = Kind("gauge transformation", "cc", needs_every_site=True)
COLOUR_VECTOR = Kind("colour vector", "c")
FERMION = Kind("fermion", "sc")
PROPAGATOR = Kind("propagator", "sscc")

_AXIS_NAMES = {"s": "4 spins", "c": "N colours", "-": "{} directions"}


def lattice_of(value: Any, name: str) -> Lattice:
    if not isinstance(value, Expression) or (lattice := value.lattice) is None:
        raise InvalidTypeError(
            f"{name} must be a field or an expression of fields, got {type(value).__name__}: "
            "wrap an array with Lattice(extents).field(array)"
        )
    return lattice


def checked(kind: Kind, *named: tuple[str, Any]) -> tuple[Lattice, int]:
    """The lattice and the number of colours that the arguments, each given with its name, have in common."""
    found = [_checked_one(kind, name, value) for name, value in named]
    for (name, _), other in zip(named[1:], found[1:], strict=True):
        check_alike(named[0][0], found[0], name, other)
    return found[0]


def check_alike(name: str, one: tuple[Lattice, int], other_name: str, other: tuple[Lattice, int]) -> None:
    if one[0] != other[0]:
        raise InvalidValueError(
            f"{name} and {other_name} lie on different lattices, with extents {one[0].extents} and {other[0].extents}"
        )
    if one[1] != other[1]:
        raise InvalidValueError(f"{name} has {one[1]} colours and {other_name} has {other[1]}")


def checked_quark(value: Any, name: str, kinds: Sequence[Kind], links: Field) -> Kind:
    """The kind of a field that these links are to act on."""
    lattice_of(value, name)
    if (kind := next((own for own in kinds if len(own.indices) == len(value.site_shape)), None)) is None:
        names = " or a ".join(own.name for own in kinds)
        raise InvalidValueError(f"{name} must be a {names}, and has sites of shape {value.site_shape}")
    check_alike(name, _checked_one(kind, name, value), "U", (links.lattice, links.site_shape[-1]))
    if value._form.device is not links._form.device:
        common_place(links._form, value._form)
    return kind


def checked_real(value: Any, name: str) -> float:
    number = checked_scale(value, name)
    if not isinstance(number, float) or not math.isfinite(number):
        raise InvalidValueError(f"{name} must be real and finite, got {value}")
    return number


def _checked_one(kind: Kind, name: str, value: Any) -> tuple[Lattice, int]:
    lattice = lattice_of(value, name)
    site = value._form.site
    colours = site.shape[-1] if site.shape else 0
    if site.shape != kind.site_shape(lattice, colours):
        wanted = ", ".join(_AXIS_NAMES[letter].format(lattice.ndim) for letter in kind.indices)
        raise InvalidValueError(f"{name} is not a {kind.name}: its site has shape {site.shape}, and needs ({wanted})")
    if site.indices not in (None, kind.indices) and any(
        letter not in ("-", wanted) for letter, wanted in zip(site.indices, kind.indices, strict=True)
    ):
        raise InvalidValueError(f"{name} is not a {kind.name}: its indices are {site.indices!r}, not {kind.indices!r}")
    if kind.needs_every_site and site.support != EVERYWHERE:
        raise InvalidValueError(
            f"{name} holds only a checkerboard's sites, and a {kind.name} needs them all: add the other parity"
        )
    return lattice, colours
