"""Times lt.slice_sum beside its peers and the machine's limit: python scripts/bench/slice_sums.py --help"""

import functools
import itertools
import json
import statistics
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from cases import Bench, Case, budget, drawn_cases, standard_cases
from limits import cpu_read_microseconds, gpu_read_speed
from peers import Call, Reduction, ways

import lattice as lt
from lattice.runtime.devices import find_device

_PEERS = {"gpu": ["CuPy", "PyTorch", "JAX"], "cpu": ["NumPy"]}
_ROUNDS = 5
_CPU_SHARE_WANTED, _GPU_SHARE_WANTED = 0.85, 0.95


def fastest_way(bench: Bench, case: Case, peer: str, ours: Any) -> Call:
    reduction = Reduction(case)
    calls = ways(peer, reduction, bench.array(case))
    fastest = min(calls, key=lambda call: bench.microseconds(call, seconds=0.001, least=1))
    # Peers add single precision up in single precision.
    tolerance = 1e-10 if np.finfo(case.dtype).bits == 64 else 2e-2
    np.testing.assert_allclose(reduction.arranged(fastest()), ours, rtol=0, atol=tolerance * abs(ours).max())
    return fastest


def main(
    device: Annotated[str, typer.Option(help="gpu or cpu")] = "gpu",
    seed: Annotated[int | None, typer.Option(help="Draw untuned cases instead of the standard ones.")] = None,
    count: Annotated[int, typer.Option(help="How many cases to draw.")] = 40,
    most_mb: Annotated[int, typer.Option(help="Leave out larger fields.")] = 5000,
    peers: bool = True,
    output: Annotated[Path | None, typer.Option(help="Also write the figures to this JSON file.")] = None,
) -> None:
    cases = standard_cases() if seed is None else list(itertools.islice(drawn_cases(seed, most_mb * 10**6), count))
    cases = [case for case in cases if case.nbytes <= most_mb * 10**6]
    bench = Bench(device, max(most_mb, 4000 * (device == "gpu")) * 10**6)
    processor = find_device(device).description
    speed = gpu_read_speed(bench) if device == "gpu" else 0
    print(processor + (f", reading {speed / 1e9:.0f} GB/s" if speed else "") + ". Times in microseconds.")
    names = _PEERS[device] if peers else []
    print(f"{'lattice     words dtype      layout     axis':45}{'MB':>7}{'ours':>9}{'target':>9}{'GB/s':>6}", end="")
    print(f"{'limit':>6}" + "".join(f"{name:>9}" for name in names))

    rows = []
    for case in cases:
        call = functools.partial(lt.slice_sum, bench.field(case), case.axis)
        if device == "gpu":
            limit = 1e6 * case.nbytes / speed
            target = budget(case.nbytes) if "H100" in processor else budget(case.nbytes, _GPU_SHARE_WANTED * speed)
        else:
            limit = cpu_read_microseconds(bench, case.nbytes)
            target = limit / _CPU_SHARE_WANTED
        calls: list[Call] = [call, *(fastest_way(bench, case, name, call()) for name in names)]
        # In turns, so that a busy moment on the host does not fall on one contestant alone.
        rounds = [[bench.microseconds(each, seconds=0.01, least=3) for each in calls] for _ in range(_ROUNDS)]
        ours, *times = map(statistics.median, zip(*rounds, strict=True))
        others = dict(zip(names, times, strict=True))
        rows.append({"case": str(case), "bytes": case.nbytes, "ours": ours, "target": target, "limit": limit, **others})
        print(
            f"{case!s:45}{case.nbytes / 1e6:7.1f}{ours:9.1f}{target:9.1f}{case.nbytes / ours / 1e3:6.0f}"
            f"{limit / ours:6.0%}" + "".join(f"{time:9.1f}" for time in others.values()) + "  miss" * (ours > target)
        )
    summarise(rows, names)
    if output:
        output.write_text(json.dumps({"processor": processor, "read_speed": speed, "rows": rows}, indent=1))


def summarise(rows: list[dict[str, Any]], peers: list[str]) -> None:
    gaps = [row["ours"] / row["target"] for row in rows]
    print(f"{sum(gap <= 1 for gap in gaps)} of {len(rows)} within target; ", end="")
    print(f"time / target: median {statistics.median(gaps):.2f}, worst {max(gaps):.2f}")
    if peers:
        leads = [min(row[name] for name in peers) / row["ours"] for row in rows]
        print(
            f"fastest peer / ours: least {min(leads):.2f}, median {statistics.median(leads):.2f}, most {max(leads):.2f}"
        )


if __name__ == "__main__":
    typer.run(main)
