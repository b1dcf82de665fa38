"""Compiles a spread of GPU kernels with nvcc, which needs no GPU, and fails on warnings or register spills."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import lattice as lt
from lattice.fields.convert import plan_conversion
from lattice.geometry.storage import Storage
from lattice.reduce.planner import plan_slice_sum
from lattice.reduce.problem import Path as SumPath
from lattice.reduce.tuning import GpuTuning
from lattice.runtime.array import DTYPE_NAMES
from lattice.runtime.compilers import NVCC_OPTIONS, find_nvcc
from lattice.runtime.render import Program

ARCHITECTURES = ("sm_80", "sm_90")
_LAYOUTS = [lt.Lexicographic(), lt.Planar(), lt.EvenOdd(), lt.Checkerboard(1), lt.Simd((2, 2, 2, 2))]
_SITES = [(), (2, 2), (5,), (4, 4), (17,), (4, 4, 3, 3)]
_PATHS: tuple[SumPath, ...] = ("small", "large")
_EXTENTS, _WIDE_EXTENTS = (16, 24, 20, 32), (1024, 1024, 1024, 2)


def storages() -> Iterator[Storage]:
    """Every pair of site shape, layout and dtype, then the variants that take the most registers."""
    for (i, site), (j, layout) in itertools.product(enumerate(_SITES), enumerate(_LAYOUTS)):
        yield Storage.contiguous(_EXTENTS, layout, site, np.dtype(DTYPE_NAMES[(i + j) % len(DTYPE_NAMES)]))
    for layout in (lt.Lexicographic(), lt.EvenOdd()):
        yield Storage.contiguous(_EXTENTS, layout, (4, 4, 3, 3), np.dtype("complex128"))
        yield Storage.contiguous(_EXTENTS, layout, (4, 4), np.dtype(">c16"))._replace(alignment=1)
        yield Storage.contiguous(_WIDE_EXTENTS, layout, (3,), np.dtype("float32"))
        yield Storage.contiguous((4, 6, 8, 10, 12, 14), layout, (3,), np.dtype("complex64"))


def programs() -> dict[Program, str]:
    found = {}
    for storage in storages():
        name = f"{storage.extents} {storage.layout} {storage.site} {storage.dtype}"
        for axis, path in itertools.product((0, 2), _PATHS):
            found[plan_slice_sum(storage, axis, path, GpuTuning()).launch.program] = f"{name}, axis {axis}, {path}"
        target = Storage.contiguous(storage.extents, lt.Planar(), storage.site, storage.dtype.newbyteorder("="))
        found[plan_conversion(storage, target, 0, True).program] = f"{name}, conversion"
    return found


def complaint(program: Program, arch: str) -> str:
    """What the compiler said, if the kernel is not clean."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(program.source())
        command = [find_nvcc(), *NVCC_OPTIONS, f"-arch={arch}", "--cubin", "--resource-usage", "kernel.cu"]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    local_bytes = re.findall(r"(\d+) bytes (?:stack frame|spill)", done.stdout)
    clean = done.returncode == 0 and "warning" not in done.stdout and set(local_bytes) == {"0"}
    return "" if clean else done.stdout


def main() -> None:
    named = programs()
    jobs = list(itertools.product(named, ARCHITECTURES))
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        complaints = list(threads.map(lambda job: complaint(*job), jobs))
    for (program, arch), text in zip(jobs, complaints, strict=True):
        if text:
            print(f"{named[program]} for {arch}:\n{text}")
    print(f"{complaints.count('')} of {len(jobs)} kernels compile with no warning and no spill")
    sys.exit(any(complaints))


if __name__ == "__main__":
    main()
