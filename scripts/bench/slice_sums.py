"""Times lt.slice_sum beside its peers and the machine's limit: python scripts/bench/slice_sums.py --help"""

import functools
import itertools
import json
import statistics
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from cases import Bench, Case, budget, drawn_cases, standard_cases
from limits import cpu_read_microseconds, gpu_read_speed
from peers import Call, Reduction, ways

import lattice as lt
from lattice.runtime.devices import find_device

Row = dict[str, Any]

_PEERS = {"gpu": ["CuPy", "PyTorch", "JAX"], "cpu": ["NumPy"]}
_ROUNDS = 3
# How long the threads of NumPy's BLAS keep their cores busy after a product.
_BLAS_SPINS_SECONDS = 0.15
_CPU_SHARE_WANTED, _GPU_SHARE_WANTED = 0.85, 0.95


def fastest_way(bench: Bench, case: Case, peer: str, ours: Any) -> Call:
    reduction = Reduction(case)
    calls = ways(peer, reduction, bench.array(case))
    fastest = min(calls, key=lambda call: bench.microseconds(call, seconds=0.001, least=1))
    # Peers add single precision up in single precision.
    tolerance = 1e-10 if np.finfo(case.dtype).bits == 64 else 2e-2
    np.testing.assert_allclose(reduction.arranged(fastest()), ours, rtol=0, atol=tolerance * abs(ours).max())
    return fastest


def time_on_gpu(bench: Bench, cases: list[Case], processor: str, peers: bool) -> list[Row]:
    """One library after another, because the streams that JAX opens lengthen every later synchronisation."""
    speed = gpu_read_speed(bench)
    calls = [functools.partial(lt.slice_sum, bench.field(case), case.axis) for case in cases]
    rounds = [[bench.microseconds(call, seconds=0.01) for call in calls] for _ in range(_ROUNDS)]
    rows = []
    for case, times in zip(cases, zip(*rounds, strict=True), strict=True):
        target = budget(case.nbytes) if "H100" in processor else budget(case.nbytes, _GPU_SHARE_WANTED * speed)
        rows.append(describe(case, ours=statistics.median(times), target=target, limit=1e6 * case.nbytes / speed))
    for name in _PEERS["gpu"] if peers else []:
        for case, call, row in zip(cases, calls, rows, strict=True):
            row[name] = bench.microseconds(fastest_way(bench, case, name, call()))
    return rows


def time_on_cpu(bench: Bench, cases: list[Case], peers: bool) -> list[Row]:
    """In turns within each case, because a shared machine's memory speed drifts."""
    rows = []
    for case in cases:
        call = functools.partial(lt.slice_sum, bench.field(case), case.axis)
        others = {"NumPy": bench.microseconds(fastest_way(bench, case, "NumPy", call()))} if peers else {}
        time.sleep(_BLAS_SPINS_SECONDS * peers)
        rounds = [
            (bench.microseconds(call, least=2), cpu_read_microseconds(bench, case.nbytes)) for _ in range(_ROUNDS)
        ]
        ours, limit = map(statistics.median, zip(*rounds, strict=True))
        rows.append(describe(case, ours=ours, target=limit / _CPU_SHARE_WANTED, limit=limit, **others))
    return rows


def describe(case: Case, **times: float) -> Row:
    return {"case": str(case), "bytes": case.nbytes, **times}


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
    rows = time_on_gpu(bench, cases, processor, peers) if device == "gpu" else time_on_cpu(bench, cases, peers)
    names = _PEERS[device] if peers else []
    print(f"{processor}, at most {max(row['bytes'] / row['limit'] for row in rows) / 1e3:.0f} GB/s. Microseconds.")
    print_table(rows, names)
    summarise(rows, names)
    if output:
        output.write_text(json.dumps({"processor": processor, "rows": rows}, indent=1))


def print_table(rows: list[Row], peers: list[str]) -> None:
    print(f"{'lattice     words dtype      layout     axis':45}{'MB':>7}{'ours':>9}{'target':>9}{'GB/s':>6}", end="")
    print(f"{'limit':>6}" + "".join(f"{name:>9}" for name in peers))
    for row in rows:
        ours, nbytes = row["ours"], row["bytes"]
        print(f"{row['case']:45}{nbytes / 1e6:7.1f}{ours:9.1f}{row['target']:9.1f}{nbytes / ours / 1e3:6.0f}", end="")
        others = "".join(f"{row[name]:9.1f}" for name in peers)
        print(f"{row['limit'] / ours:6.0%}{others}" + "  miss" * (ours > row["target"]))


def summarise(rows: list[Row], peers: list[str]) -> None:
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
