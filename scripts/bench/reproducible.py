"""Times reproducible sums beside the default ones: python scripts/bench/reproducible.py --help"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
import typer
from cases import LATTICES, LAYOUTS, Bench, Case, budget, drawn_cases

import lattice as lt
from lattice.runtime.devices import find_device

_LEAST_BYTES, _BUDGETS = 200 * 10**6, 1.5


def standard_cases() -> Iterator[Case]:
    small, large = LATTICES
    fields = [(small, (4, 4, 3, 3)), (large, (4, 3)), (large, (4, 4, 3, 3)), ((64, 64, 64, 128), ())]
    for (extents, site), layout, dtype in itertools.product(fields, LAYOUTS, ("complex128", "complex64")):
        yield Case(extents, site, layout, 0, dtype)


def sums(field: lt.Field, other: lt.Field, axis: int) -> dict[str, Callable[..., Any]]:
    return {
        "slices, t": functools.partial(lt.slice_sum, field),
        "slices, other": functools.partial(lt.slice_sum, field, axis),
        "sum": functools.partial(lt.sum, field),
        "norm2": functools.partial(lt.norm2, field),
        "inner": functools.partial(lt.inner, field, other),
    }


def harder_work(lattice: lt.Lattice, device: str) -> Iterator[tuple[str, Callable[..., Any]]]:
    """What no target covers: values that outgrow the running sums, and contractions."""
    psi = lattice.random((4, 3), seed=0, device=device)
    sizes = lattice.random((4, 3), float, distribution="uniform", seed=1, device=device) - 0.5
    decay = lattice.coordinate("t") / -lattice.extents[-1]
    for name, exponent in (
        ("falling over 30", 30 * decay),
        ("spread over 30", 30 * sizes),
        ("spread over 300", 300 * sizes),
    ):
        field = (psi * lt.exp(exponent * math.log(10))).eval()
        for op, call in (("slices", lt.slice_sum), ("norm2", lt.norm2)):
            yield f"{op} of a fermion {name} orders", functools.partial(call, field)
    S, few = lattice.random((4, 4, 3, 3), seed=2, device=device, indices="sscc"), lt.momenta(4)
    yield "pion", functools.partial(lt.qcd.mesons, S)
    yield "16 channels", functools.partial(lt.qcd.mesons, S, channels := [(n, n) for n in lt.qcd.GAMMA_NAMES])
    yield "16 channels x 33", functools.partial(lt.qcd.mesons, S, channels, few)
    yield "nucleon x 33", functools.partial(lt.qcd.nucleon, S, momenta=few)


def main(
    device: Annotated[str, typer.Option(help="gpu or cpu")] = "gpu",
    seed: Annotated[int | None, typer.Option(help="Draw untuned cases instead of the standard ones.")] = None,
    most_mb: Annotated[int, typer.Option(help="Leave out larger fields.")] = 5000,
) -> None:
    bench = Bench(device, 1024)
    cases = standard_cases() if seed is None else drawn_cases(seed, most_mb * 10**6)
    fitting = (case for case in cases if _LEAST_BYTES <= case.nbytes <= most_mb * 10**6)
    print(f"{find_device(device).description}. Microseconds by default, and reproducibly; on a GPU also in budgets.")
    gaps = defaultdict(list)
    for case in fitting if seed is None else itertools.islice(fitting, 12):
        draw = functools.partial(lt.Lattice(case.extents).random, case.site, case.dtype, layout=case.layout)
        print(f"{case}{case.nbytes / 1e6:6.0f} MB", end="")
        for name, call in sums(draw(seed=0, device=device), draw(seed=1, device=device), case.axis).items():
            usual, exact = (bench.microseconds(functools.partial(call, reproducible=r), 0.005) for r in (False, True))
            gaps[name].append(exact / budget(case.nbytes * (1 + (name == "inner"))))
            print(f" | {usual:5.0f} {exact:6.0f}" + f" {gaps[name][-1]:4.2f}" * (device == "gpu"), end="")
        print()
    for name, own in gaps.items() if device == "gpu" else ():
        within = f"{sum(gap <= _BUDGETS for gap in own)} of {len(own)} within {_BUDGETS} budgets"
        print(f"{name}: {within}; median {np.median(own):.2f}, worst {max(own):.2f}")
    for name, call in harder_work(lt.Lattice(LATTICES[device == "gpu"]), device) if seed is None else ():
        usual, exact = (bench.microseconds(functools.partial(call, reproducible=r), least=2) for r in (False, True))
        print(f"{name:45}{usual:9.0f}{exact:9.0f}")


if __name__ == "__main__":
    typer.run(main)
