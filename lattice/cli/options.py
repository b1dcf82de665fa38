"""Options that several commands share, and their parsing."""

import re
from typing import Annotated

import typer

from lattice.errors import InvalidValueError
from lattice.geometry.extents import checked_extents
from lattice.geometry.layouts import Checkerboard, EvenOdd, Layout, Lexicographic, Planar, Simd

LAYOUT_NAMES = "lexicographic, planar, even-odd, checkerboard:0, checkerboard:1 or simd:SX,SY,SZ,ST"

AxisOption = Annotated[
    str | None,
    typer.Option(help="The axis that is kept: x, y, z, t, or a number with x as 0.", show_default="the last"),
]
DeviceOption = Annotated[str, typer.Option(help="auto, gpu, gpu:N or cpu.")]
ExtentsOption = Annotated[
    str | None, typer.Option(help="X,Y,Z,T for a file that states none. Checked against one that does.")
]
PathOption = Annotated[str | None, typer.Option(help="Force the small or the large object path.")]

_PLAIN_LAYOUTS = {"lexicographic": Lexicographic(), "planar": Planar(), "even-odd": EvenOdd()}
_PARITIES = {"0": 0, "even": 0, "1": 1, "odd": 1}


def parse_integers(text: str, option: str, signed: bool = False) -> tuple[int, ...]:
    """Reads 4,4,4,8, and also 4x4x4x8, Grid's 4.4.4.8 and Python's (4, 4, 4, 8)."""
    inner = text.strip().strip("()[]").strip().removesuffix(",")
    parts = re.split(r"\s*[,xX]\s*|\s+", inner) if inner else []
    # Beside other separators, a dot is a decimal point.
    parts = parts[0].split(".") if len(parts) == 1 else parts
    if not all(re.fullmatch(r"[-+]?" * signed + r"[0-9]{1,18}", part) for part in parts):
        raise InvalidValueError(
            f"{option} takes whole numbers such as {'1,0,-1' if signed else '4,4,4,8'}, got {text!r}"
        )
    return tuple(map(int, parts))


def parse_extents(text: str) -> tuple[int, ...]:
    return checked_extents(parse_integers(text, "--extents"))


def parse_axis(text: str | None) -> int | str | None:
    return int(text) if text and re.fullmatch(r"-?[0-9]{1,9}", text) else text


def parse_layout(text: str) -> Layout:
    name, _, argument = text.strip().lower().partition(":")
    name = re.sub("^even_?odd$", "even-odd", name)
    if name in _PLAIN_LAYOUTS and not argument:
        return _PLAIN_LAYOUTS[name]
    if name == "checkerboard" and argument in _PARITIES:
        return Checkerboard(_PARITIES[argument])
    if name == "simd" and argument:
        return Simd(parse_integers(argument, "--layout simd:"))
    raise InvalidValueError(f"unknown layout {text!r}: use {LAYOUT_NAMES}")


def layout_name(layout: Layout) -> str:
    """The spelling that --layout takes."""
    if isinstance(layout, Checkerboard):
        return f"checkerboard:{layout.parity}"
    if isinstance(layout, Simd):
        return f"simd:{','.join(map(str, layout.lanes))}"
    return next(name for name, plain in _PLAIN_LAYOUTS.items() if plain == layout)
