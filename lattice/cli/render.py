"""`lattice render`"""

from typing import Annotated

import typer

from lattice.cli.options import (
    LAYOUT_NAMES,
    AxisOption,
    PathOption,
    parse_axis,
    parse_extents,
    parse_integers,
    parse_layout,
)
from lattice.errors import InvalidValueError
from lattice.geometry.extents import positive_integers, resolve_axis
from lattice.geometry.storage import Storage
from lattice.reduce.choices import Choices, checked_path
from lattice.reduce.planner import plan_slice_sum
from lattice.reduce.tuning import CpuTuning, GpuTuning
from lattice.runtime.array import supported_dtype

_OBJECTS = {
    "scalar": (),
    "colour-matrix": (3, 3),
    "gauge": (4, 3, 3),
    "fermion": (4, 3),
    "propagator": (4, 4, 3, 3),
}
_TUNINGS: dict[str, GpuTuning | CpuTuning] = {"gpu": GpuTuning(), "cpu": CpuTuning()}


def render(
    site: Annotated[
        str,
        typer.Option("--site", "--object", help=f"A site shape such as 4,3, or one of {', '.join(_OBJECTS)}."),
    ] = "colour-matrix",
    dtype: Annotated[str, typer.Option(help="float32/64, complex64/128 or int32/64.")] = "complex128",
    layout: Annotated[str, typer.Option(help=f"{LAYOUT_NAMES}.")] = "lexicographic",
    axis: AxisOption = None,
    extents: Annotated[str, typer.Option(help="X,Y,Z,T")] = "32,32,32,64",
    device: Annotated[str, typer.Option(help="gpu for CUDA, cpu for C++.")] = "gpu",
    path: PathOption = None,
) -> None:
    """Print the source of a slice sum's kernel. Needs no GPU and no compiler."""
    if device.lower() not in _TUNINGS:
        raise InvalidValueError(f"unknown device {device!r}: use gpu or cpu")
    shape = _OBJECTS.get(site.lower())
    if shape is None:
        shape = positive_integers(parse_integers(site, f"--site, unless one of {', '.join(_OBJECTS)},"), "site shape")
    storage = Storage.contiguous(parse_extents(extents), parse_layout(layout), shape, supported_dtype(dtype))
    number = resolve_axis(parse_axis(axis), len(storage.extents))
    plan = plan_slice_sum(storage, number, Choices(checked_path(path)), _TUNINGS[device.lower()])
    print(
        f"// The {plan.path} path for {storage.dtype} sites of shape {shape} in {storage.layout}, along axis {number}."
    )
    print(plan.launch.program.source(), end="")
