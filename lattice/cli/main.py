"""The `lattice` command."""

import sys
from typing import Annotated

import typer

import lattice
from lattice.cli.gauge import gauge
from lattice.cli.info import info
from lattice.cli.mesons import mesons
from lattice.cli.render import render
from lattice.cli.slice_sum import slice_sum

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (mesons, slice_sum, gauge, info, render):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lattice {lattice.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Lattice QCD correlators and slice sums on the GPU or the CPU."""


def main() -> None:
    try:
        app(prog_name="lattice")
    except (lattice.LatticeError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of host memory. {error}")
