"""Times what surrounds a slice sum: each way of passing a field, reading a file, and start-up."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import typer
from cases import LATTICES, LAYOUTS, Bench, Case

import lattice as lt

_FIRST_CALL = """import time, lattice as lt
field = lt.Lattice((8, 8, 8, 16)).zeros((4, 3), device="{}")
start = time.perf_counter()
lt.slice_sum(field)
print(time.perf_counter() - start)"""
_IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def time_sources(bench: Bench, case: Case) -> None:
    import jax
    import torch

    jax.config.update("jax_enable_x64", True)
    array, lattice = bench.array(case), lt.Lattice(case.extents)
    arrays = {bench.xp.__name__: array, "torch": torch.from_dlpack(array), "jax": jax.numpy.from_dlpack(array)}
    if bench.device == "gpu":
        arrays["pycuda"] = bench.field(case).gpuarray()

    def wrap_and_sum(array: Any) -> None:
        lt.slice_sum(lattice.field(array))

    print(f"{case}: our own field {bench.microseconds(functools.partial(lt.slice_sum, bench.field(case).copy())):.1f}")
    for name, each in arrays.items():
        once = bench.microseconds(functools.partial(lt.slice_sum, lattice.field(each)))
        always = bench.microseconds(functools.partial(wrap_and_sum, each))
        plain = bench.microseconds(functools.partial(lt.norm2, each))
        print(f"  {name:7} wrapped once {once:7.1f}, in every call {always:7.1f}; norm2 of the array {plain:7.1f}")
    into = functools.partial(lt.norm2, array, out=bench.xp.zeros(()))
    queued = bench.microseconds(lambda: [into() for _ in range(100)]) / 100
    print(f"  100 norms with out=, and one wait: {queued:.1f} each")


def write_nersc(path: Path, extents: tuple[int, ...]) -> None:
    links = np.random.default_rng(0).standard_normal((*extents[::-1], 4, 3, 3, 2)).astype(">f8")
    lines = [
        "BEGIN_HEADER\nDATATYPE = 4D_SU3_GAUGE_3x3\nFLOATING_POINT = IEEE64BIG",
        *(f"DIMENSION_{n + 1} = {extent}" for n, extent in enumerate(extents)),
        f"CHECKSUM = {links.view('>u4').sum(dtype=np.uint32):x}",
        f"LINK_TRACE = {np.trace(links[..., 0], 0, -2, -1).mean() / 3:.12f}\nEND_HEADER\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(lines).encode())
        links.tofile(file)


def time_start_up(device: str, folder: Path, gauge_file: Path) -> None:
    def python(*arguments: str) -> tuple[float, str]:
        start = time.perf_counter()
        environment = {**os.environ, "LATTICE_CACHE_DIR": str(folder / "cache")}
        output = subprocess.check_output([sys.executable, *arguments], env=environment, text=True)
        return time.perf_counter() - start, output

    for module in ("numpy", "lattice"):
        seconds = statistics.median(float(python("-c", _IMPORT.format(module))[1]) for _ in range(3))
        print(f"import {module} {seconds:.2f} s")
    for cache in ("cold", "warm"):
        first_call = float(python("-c", _FIRST_CALL.format(device))[1])
        command = python("-m", "lattice", "slice-sum", str(gauge_file), "--device", device)[0]
        print(f"{cache} cache: first slice sum {first_call:.2f} s, lattice slice-sum FILE {command:.2f} s")


def main(device: str = "gpu") -> None:
    small, large = Case(LATTICES[0], (), LAYOUTS[0], 3), Case(LATTICES[1], (4, 3), LAYOUTS[0], 3)
    bench = Bench(device, large.nbytes)
    print("Microseconds, unless said.")
    time_sources(bench, small)
    time_sources(bench, large)
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "gauge.nersc"
        write_nersc(path, large.extents)
        speed = path.stat().st_size / bench.microseconds(lambda: lt.io.read_gauge(path), least=1) / 1e3
        print(f"read_gauge of {path.stat().st_size / 1e6:.0f} MB of NERSC: {speed:.2f} GB/s")
        time_start_up(device, Path(name), path)


if __name__ == "__main__":
    typer.run(main)
