"""`lattice slice-sum`"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import lattice as lt
from lattice.cli.options import (
    LAYOUT_NAMES,
    AxisOption,
    DeviceOption,
    ExtentsOption,
    PathOption,
    parse_axis,
    parse_extents,
    parse_layout,
)
from lattice.cli.probe import choose_device
from lattice.cli.report import Report, Subject
from lattice.geometry.extents import MAX_DIMENSIONS, resolve_axis
from lattice.io.gauge import read_described_gauge
from lattice.io.npy import is_npy, map_npy
from lattice.reduce.choices import checked_path

_BUILT_IN_EXTENTS, _BUILT_IN_SITE, _BUILT_IN_SEED = (8, 8, 8, 16), (3, 3), 1


def slice_sum(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A NERSC or ILDG gauge file, or a .npy field.", show_default="a seeded field", readable=False
        ),
    ] = None,
    axis: AxisOption = None,
    device: DeviceOption = "auto",
    layout: Annotated[
        str,
        typer.Option(
            help=f"{LAYOUT_NAMES}. A .npy array is stored in this layout already; other fields are converted to it."
        ),
    ] = "lexicographic",
    json: Annotated[bool, typer.Option("--json", help="Print every component as JSON.")] = False,
    extents: ExtentsOption = None,
    dimensions: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_DIMENSIONS, help="The lattice dimensions of a .npy array.", show_default="4"),
    ] = None,
    path: PathOption = None,
    reproducible: Annotated[
        bool, typer.Option("--reproducible", help="Sum exactly, for the same bits in every layout and on every device.")
    ] = False,
) -> None:
    """Sum a field over each slice. For a gauge file, print the link trace per slice."""
    chosen_layout, forced, kept = parse_layout(layout), checked_path(path), parse_axis(axis)
    given = None if extents is None else parse_extents(extents)
    implied = given or (chosen_layout.lanes if isinstance(chosen_layout, lt.Simd) else ())
    is_gauge = file is not None and not is_npy(file)
    rank = 4 if is_gauge else len(implied) or (dimensions if file else None) or 4
    if dimensions not in (None, rank):
        raise lt.InvalidValueError(f"--dimensions is {dimensions}, but this lattice has {rank}: leave it out")
    number = resolve_axis(kept, rank)
    chosen = choose_device(device.lower())

    gauge = None
    if file is None:
        field = _built_in_field(given or _BUILT_IN_EXTENTS)
    elif is_gauge:
        field, gauge = read_described_gauge(file, given, np.complex128)
    else:
        field = map_npy(file, chosen_layout, rank, given)
    field = field.to(chosen.name, layout=chosen_layout)
    sums = lt.slice_sum(field, number, path=forced, reproducible=reproducible)

    source = str(file or f"built-in normal field, seed {_BUILT_IN_SEED}")
    plan = lt.explain(field, number, path=forced, reproducible=reproducible)
    report = Report(Subject(source, field, chosen.description, gauge), plan, sums, reproducible)
    if json:
        report.print_json()
    else:
        report.print_table()


def _built_in_field(extents: tuple[int, ...]) -> lt.Field:
    field = lt.Lattice(extents).zeros(_BUILT_IN_SITE)
    np.random.default_rng(_BUILT_IN_SEED).standard_normal(out=field.numpy().view(np.float64))
    return field
