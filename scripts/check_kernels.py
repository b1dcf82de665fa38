"""Compiles a spread of GPU kernels with nvcc, which needs no GPU, and fails on warnings or register spills."""

import contextlib
import functools
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
from solver_kernels import solver_programs
from sparse_kernels import sparse_programs

import lattice as lt
from lattice.fields.tuning import TileTuning
from lattice.geometry.storage import Storage
from lattice.linalg.tuning import GpuProductTuning
from lattice.reduce.choices import Choices
from lattice.reduce.choices import Path as SumPath
from lattice.reduce.planner import plan_slice_sum
from lattice.reduce.tuning import GpuTuning
from lattice.runtime.array import DTYPE_NAMES
from lattice.runtime.compilers import find_nvcc, nvcc_options
from lattice.runtime.cpu import CPU
from lattice.runtime.render import Program

ARCHITECTURES = ("sm_80", "sm_90")
# ptxas fills any limit on the stencil's registers with early loads, and then spills a few. It loads 1.5 kB or more.
_STENCIL_SPILL_BYTES = 48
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


def stored(storage: Storage, axis: int, choices: Choices) -> Program:
    return plan_slice_sum(storage, axis, choices, GpuTuning()).launch.program


def programs() -> dict[Program, str]:
    found = {}
    for number, storage in enumerate(storages()):
        name = f"{storage.extents} {storage.layout} {storage.site} {storage.dtype}"
        for axis, path in itertools.product((0, 2), _PATHS):
            found[stored(storage, axis, Choices(path))] = f"{name}, axis {axis}, {path}"
        choices = Choices(_PATHS[number % 2], reproducible=storage.dtype.kind != "i")
        found[stored(storage, number % 3, choices)] = f"{name}, axis {number % 3}, {choices}"
    return found | expression_programs() | sparse_programs() | solver_programs()


def expression_work() -> Iterator[tuple[str, Callable[[], object]]]:
    """The expressions that take the most registers, and each way of fetching and storing."""
    lattice, momenta, qcd = lt.Lattice((32, 4, 6, 2)), lt.momenta(9), lt.qcd
    S, Q, R = (lattice.zeros((4, 4, 3, 3), indices="sscc") for _ in range(3))
    U, dense = lattice.zeros((4, 3, 3), indices="-cc"), np.random.default_rng(0).normal(size=(16, 4, 4)) * (1 + 2j)
    yield "pion", lambda: lt.slice_sum(lt.trace(lt.adj(S) @ S))
    yield "all mesons", lambda: qcd.mesons(S, "all", momenta)
    yield "all mesons of two flavours", lambda: qcd.mesons(S, "all", momenta, S2=Q)
    yield "dense channels at each site", lambda: lt.einsum("ijab,gik,klab,glj->g", Q.conj(), dense, S, dense).eval()
    yield "three propagators", lambda: (S @ lt.adj(Q) @ R).eval()
    yield "nucleon", lambda: qcd.nucleon(S, momenta=momenta)
    yield "nucleon of two flavours", lambda: qcd.nucleon(S, Q, momenta)
    yield "delta of two flavours", lambda: qcd.delta(S, Q, momenta)
    yield "plaquette", lambda: qcd.plaquette(U, "x")
    yield "gauge transformation", lambda: qcd.gauge_transform(U, U[0])
    yield "elementwise", lambda: S.assign(S + 2j * Q - R)
    yield "elementwise in single precision", lambda: (2 * lattice.zeros(dtype="float32") + 1).eval()
    yield "random numbers", lambda: lattice.random((4, 3), seed=0)
    for layout, site, dtype in zip(_LAYOUTS, _SITES[1:], DTYPE_NAMES, strict=False):
        field = lattice.zeros(site, dtype, layout=layout)
        yield f"conversion from {layout}", functools.partial(field.to, layout=lt.Simd((2, 1, 2, 1)))
        yield f"momenta in {layout}", functools.partial(lt.slice_sum, field * lt.shift(field, 1, 2), momenta=momenta)


def reduction_work() -> Iterator[tuple[str, Callable[[], object]]]:
    """Each rule, flat and in tiles, with the most running sums."""
    lattice, qcd = lt.Lattice((32, 4, 6, 16)), lt.qcd
    S, Q = (lattice.zeros((4, 4, 3, 3), indices="sscc") for _ in range(2))
    weight, singles, whole = lattice.zeros(dtype=float), np.zeros(10**6, "float32"), np.zeros(10**6, "int32")
    mixed = [("inner", S, Q), ("norm2", S), ("max", abs(Q))]
    for exact in (False, True):
        calls: dict[str, functools.partial[object]] = {
            "norm of singles": functools.partial(lt.norm2, singles),
            "inner product of complex singles": functools.partial(lt.inner, singles.view("F"), whole.view("F")),
            "integer norm": functools.partial(lt.norm2, whole),
            "several reductions": functools.partial(lt.reduce_many, mixed),
            "many inner products": functools.partial(lt.inner, S, [Q + n for n in range(4 if exact else 16)]),
            "weighted inner product": functools.partial(lt.inner, S, Q, weight),
            "sum of a product": functools.partial(lt.sum, S @ Q),
        }
        yield from (
            (f"{name}, reproducible={exact}", functools.partial(call, reproducible=exact))
            for name, call in calls.items()
        )
    yield "maximum of singles", lambda: lt.max(singles)
    yield "minimum of strided integers", lambda: lt.min(whole[::3])
    yield "reproducible mesons", lambda: qcd.mesons(S, "all", lt.momenta(1), reproducible=True)
    yield "reproducible nucleon", lambda: qcd.nucleon(S, reproducible=True)


def product_work() -> Iterator[tuple[str, Callable[[], object]]]:
    """Both paths with the most sums, in each order of memory, and each way of fetching."""
    for (m, n), dtype, order in zip(
        [(1, 1), (4, 4), (8, 2), (3, 5), (16, 16), (32, 32), (64, 64), (64, 64), (130, 37), (1, 100), (48, 48)],
        itertools.cycle(["float32", "complex128", "complex128", "float64", ">c16", "complex64"]),
        itertools.cycle("CF"),
    ):
        a, b = (np.zeros((count, 512), dtype).T.copy("F" if order == "F" else "C") for count in (m, n))
        yield f"block_inner {m} x {n} {dtype} {order}", functools.partial(lt.block_inner, a, b)
        yield f"block_axpy {m} x {n} {dtype} {order}", functools.partial(lt.block_axpy, a, np.zeros((m, n)), b)
    lattice = lt.Lattice((8, 8, 8, 2))
    for layout, count in zip(_LAYOUTS, (64, 40, 16, 1, 33), strict=True):
        v = [lattice.zeros((4, 3), layout=layout) for _ in range(count)]
        yield f"slice_inner in {layout}", functools.partial(lt.slice_inner, v, v, "z")
        yield f"meson field in {layout}", functools.partial(lt.slice_inner, v, v[::-1], "t", ["g5"], lt.momenta(2))
        yield f"slice_madd in {layout}", functools.partial(lt.slice_madd, v, np.zeros((8, count, count), "D"), axis="x")


def expression_programs() -> dict[Program, str]:
    """Goes through the public calls, with a GPU's plans and launches that do nothing."""
    found: dict[Program, str] = {}
    with (
        mock.patch("lattice.reduce.fused.tile_tuning", return_value=TileTuning()),
        mock.patch("lattice.fields.store.tile_tuning", return_value=TileTuning()),
        mock.patch("lattice.reduce.fold.tile_tuning", return_value=TileTuning()),
        mock.patch("lattice.linalg.inner.product_tuning", return_value=GpuProductTuning()),
        mock.patch("lattice.linalg.update.product_tuning", return_value=GpuProductTuning()),
        mock.patch.object(CPU, "starter") as starter,
        np.errstate(all="ignore"),
    ):
        for name, work in itertools.chain(expression_work(), reduction_work(), product_work()):
            # No kernel has written the result that is checked.
            with contextlib.suppress(lt.SumOverflowError):
                work()
            found = {call.args[0].program: name for call in starter.call_args_list} | found
    return found


def complaint(program: Program, arch: str) -> str:
    """What the compiler said, if the kernel is not clean."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(program.source())
        command = [
            find_nvcc(),
            *nvcc_options(program.reproducible),
            f"-arch={arch}",
            "--cubin",
            "--resource-usage",
            "kernel.cu",
        ]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    local_bytes = re.findall(r"(\d+) bytes (?:stack frame|spill)", done.stdout)
    allowed = _STENCIL_SPILL_BYTES * (program.name == "stencil")
    clean = done.returncode == 0 and "warning" not in done.stdout and max(map(int, local_bytes)) <= allowed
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
