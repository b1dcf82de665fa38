"""`lattice mesons`"""

import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from lattice import qcd
from lattice.cli.options import DeviceOption, parse_extents, parse_integers
from lattice.cli.probe import choose_device
from lattice.cli.report import Subject, json_numbers, print_slices
from lattice.errors import InvalidValueError
from lattice.fields.field import Field
from lattice.fields.gammas import GAMMA_NAMES, spin_matrix
from lattice.fields.lattice import Lattice
from lattice.io.gauge import read_described_gauge
from lattice.reduce.momenta import checked_momenta
from lattice.solver.solution import Solution

_BUILT_IN_EXTENTS, _BUILT_IN_SEED, _BUILT_IN_MASS = (8, 8, 8, 16), 1, 0.1
_CHANNELS = ("g5", "gx")


def mesons(
    file: Annotated[
        Path | None, typer.Argument(help="A NERSC or ILDG gauge file.", show_default="a seeded field", readable=False)
    ] = None,
    mass: Annotated[float | None, typer.Option(help="The bare quark mass. A file needs this or --kappa.")] = None,
    kappa: Annotated[float | None, typer.Option(help="1 / (2 (4 + mass)).")] = None,
    csw: Annotated[float, typer.Option(help="The clover coefficient.")] = 0.0,
    source: Annotated[str, typer.Option(help="X,Y,Z,T of the source. Times and phases count from it.")] = "0,0,0,0",
    boundary: Annotated[str, typer.Option(help="In time: antiperiodic or periodic.")] = "antiperiodic",
    smear: Annotated[str | None, typer.Option(help="WIDTH,STEPS of Gaussian smearing at the source.")] = None,
    smear_sink: Annotated[bool, typer.Option("--smear-sink", help="Smear the sink as well.")] = False,
    ape: Annotated[str | None, typer.Option(help="FACTOR,STEPS of APE smearing for the links of --smear.")] = None,
    channel: Annotated[
        list[str] | None,
        typer.Option(
            help="SINK,SOURCE such as gtg5,g5, one name for both, or all for the 16 of that kind. It may be repeated.",
            show_default="g5 and gx",
        ),
    ] = None,
    momentum: Annotated[
        list[str] | None, typer.Option(help="NX,NY,NZ such as 1,0,-1. It may be repeated.", show_default="0,0,0")
    ] = None,
    rtol: Annotated[float, typer.Option(help="The solver's relative residual.")] = 1e-12,
    maxiter: Annotated[int | None, typer.Option(help="The solver's limit on iterations.")] = None,
    device: DeviceOption = "auto",
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")] = False,
    extents: Annotated[
        str | None, typer.Option(help="X,Y,Z,T of the seeded field, or of a file that states none.")
    ] = None,
) -> None:
    """Solve for a Wilson or clover propagator, and print meson correlators and effective masses."""
    if mass is None and kappa is None and file is None:
        mass = _BUILT_IN_MASS
    if (mass is None) == (kappa is None):
        raise InvalidValueError("give either --mass or --kappa")
    if smear is None and (smear_sink or ape):
        raise InvalidValueError("--smear-sink and --ape need --smear WIDTH,STEPS")
    smearing, link_smearing = _number_and_steps(smear, "--smear"), _number_and_steps(ape, "--ape")
    channels = [pair for text in channel or _CHANNELS for pair in _channels(text)]
    momenta = checked_momenta(tuple(parse_integers(text, "--momentum", True) for text in momentum or ["0,0,0"]), 3, 4)
    position, given = parse_integers(source, "--source", True), None if extents is None else parse_extents(extents)
    if given and len(given) != 4:
        raise InvalidValueError(f"--extents takes X,Y,Z,T, got {extents!r}")
    chosen = choose_device(device.lower())

    if file is None:
        links, described = (
            qcd.random_gauge(Lattice(given or _BUILT_IN_EXTENTS), seed=_BUILT_IN_SEED, device=chosen.name),
            None,
        )
    else:
        links, described = read_described_gauge(file, given, np.complex128)
        links = links.to(chosen.name)
    dirac, quark = qcd.Wilson(links, mass, csw, kappa=kappa, boundary=boundary), qcd.point_source(links, position)
    if smearing:
        gaussian = qcd.Gaussian(qcd.ape_smear(links, *link_smearing) if link_smearing else links, *smearing)
        quark = gaussian(quark)
    solution = dirac.solve(quark, rtol, maxiter)
    del quark
    correlators = qcd.mesons(gaussian(solution.x) if smear_sink else solution.x, channels, momenta)

    name = str(file or f"no file given: a random SU(3) field, seed {_BUILT_IN_SEED}")
    subject, masses = Subject(name, links, chosen.description, described), _effective_masses(correlators.real)
    run = _described(dirac, solution, boundary.lower(), rtol)
    run |= {"smearing": smearing and {"width": smearing[0], "steps": smearing[1], "sink": smear_sink}}
    run |= {"ape": link_smearing and {"factor": link_smearing[0], "steps": link_smearing[1]}}
    if json:
        results = {"correlators": json_numbers(correlators), "effective_masses": json_numbers(masses)}
        subject.print_json({**run, "channels": channels, "momenta": momenta, **results})
        return
    subject.print_heading()
    _print_run(run)
    for (p, c), _ in np.ndenumerate(correlators[..., 0]):
        print(f"\nsink {channels[c][0]}, source {channels[c][1]}, momentum {momenta[p]}")
        own = correlators[p, c]
        print_slices("t", {"Re C": own.real, "Im C": own.imag, "effective mass": masses[p, c]})


def _described(dirac: qcd.Wilson, solution: Solution, boundary: str, rtol: float) -> dict[str, Any]:
    propagator: Field = solution.x
    return {
        "mass": dirac.mass,
        "kappa": json_numbers(dirac.kappa),
        "csw": dirac.csw,
        "boundary": boundary,
        "source_position": propagator.source,
        "rtol": rtol,
        "iterations": int(solution.iterations.max()),
        "residual": float(solution.residual.max()),
    }


def _print_run(run: dict[str, Any]) -> None:
    print(
        "quark   mass {mass:.12g}, kappa {:.12g}, csw {csw:.12g}, {boundary} in time".format(float(run["kappa"]), **run)
    )
    print(f"source  {'smeared' if run['smearing'] else 'point'} at {run['source_position']}")
    if smearing := run["smearing"]:
        links = "APE links with factor {factor:g}, steps {steps}".format(**run["ape"]) if run["ape"] else "plain links"
        ends = "source and sink" if smearing["sink"] else "source only"
        print(f"smear   {ends}, width {smearing['width']:g}, steps {smearing['steps']}, {links}")
    print("solver  {iterations} iterations, residual {residual:.2g}".format(**run))


def _effective_masses(correlators: NDArray[np.float64]) -> NDArray[np.float64]:
    """Exact for one state, whether it goes as cosh or as sinh. NaN at the source, and where there is no solution."""
    with np.errstate(all="ignore"):
        masses: NDArray[np.float64] = np.arccosh(
            (np.roll(correlators, 1, -1) + np.roll(correlators, -1, -1)) / (2 * correlators)
        )
    masses[..., 0] = np.nan
    return masses


def _channels(text: str) -> list[tuple[str, str]]:
    names = re.split(r"\s*[,:]\s*|\s+", text.strip().lower())
    if names == ["all"]:
        return [(name, name) for name in GAMMA_NAMES]
    if len(names) > 2:
        raise InvalidValueError(f"--channel takes SINK,SOURCE, got {text!r}: repeat the option for more channels")
    for name in names:
        spin_matrix(name)
    return [(names[0], names[-1])]


def _number_and_steps(text: str | None, option: str) -> tuple[float, int] | None:
    if text is None:
        return None
    try:
        number, steps = re.split(r"\s*[,:]\s*|\s+", text.strip())
        return float(number), int(steps)
    except ValueError:
        raise InvalidValueError(f"{option} takes a number and a count of steps, such as 2.5,10, got {text!r}") from None
