"""The fields that are timed, and the clock."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import lattice as lt

LATTICES = [(16, 16, 16, 32), (32, 32, 32, 64)]
SITES = [(), (3, 3), (4, 3), (4, 4, 3, 3)]
LAYOUTS = [lt.Lexicographic(), lt.Planar(), lt.EvenOdd(), lt.Checkerboard(0), lt.Simd((1, 1, 2, 2))]


@dataclass(frozen=True)
class Case:
    extents: tuple[int, ...]
    site: tuple[int, ...]
    layout: lt.Layout
    axis: int
    dtype: str = "complex128"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape(self.extents, self.site)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def __str__(self) -> str:
        extents, layout = "x".join(map(str, self.extents)), type(self.layout).__name__
        return f"{extents:12} {math.prod(self.site):4} {self.dtype:10} {layout:13} {'xyzt'[self.axis]}"


def standard_cases() -> list[Case]:
    return [Case(*combination) for combination in itertools.product(LATTICES, SITES, LAYOUTS, (3, 0, 1, 2))]


def drawn_cases(seed: int, most_bytes: int) -> Iterator[Case]:
    """Shapes that nothing was tuned on, from 1 MB up."""
    rng = np.random.default_rng(seed)
    sites = [*SITES, (3,), (2, 2), (5, 5), (4, 3, 3), (4, 4), (17,), (4, 4, 2, 2)]
    while True:
        space = [int(n) for n in rng.choice([8, 10, 12, 14, 18, 20, 24, 28, 40, 48], 3)]
        layout = [*LAYOUTS, lt.Simd((2, 2, 2, 2))][rng.integers(len(LAYOUTS) + 1)]
        if isinstance(layout, lt.Lexicographic | lt.Planar):
            space = [n + int(rng.random() < 0.3) for n in space]
        extents = (*space, int(rng.choice([8, 24, 36, 48, 96])))
        dtype = str(rng.choice(["complex128", "complex64", "float64", "float32"]))
        case = Case(extents, sites[rng.integers(len(sites))], layout, int(rng.integers(4)), dtype)
        if 1e6 <= case.nbytes <= most_bytes:
            yield case


class Bench:
    """Random data on one device, which every case views, and a clock that waits for the device."""

    def __init__(self, device: str, nbytes: int) -> None:
        self.device = device
        self.xp: Any = np
        self.synchronize: Callable[[], None] = lambda: None
        if device == "gpu":
            import cupy

            self.xp, self.synchronize = cupy, cupy.cuda.runtime.deviceSynchronize
        # Pairs of normal singles also read as ordinary doubles.
        self.memory = self.xp.random.default_rng(0).standard_normal(nbytes // 4 + 16, dtype=np.float32)
        if device == "cpu":
            self.memory = self.memory[-self.memory.ctypes.data % 64 // 4 :]

    def array(self, case: Case) -> Any:
        return self.memory[: case.nbytes // 4].view(case.dtype).reshape(case.shape)

    def field(self, case: Case) -> lt.Field:
        return lt.Lattice(case.extents).field(self.array(case), case.layout)

    def microseconds(self, call: Callable[[], Any], seconds: float = 0.02, least: int = 5) -> float:
        """The median wall time of a warm call and the device synchronisation after it."""
        synchronize, clock = self.synchronize, time.perf_counter
        call()
        synchronize()
        times: list[float] = []
        end = clock() + seconds
        while len(times) < least or clock() < end:
            start = clock()
            call()
            synchronize()
            times.append(clock() - start)
        return 1e6 * statistics.median(times)


def budget(nbytes: int, read_speed: float = 3.0e12) -> float:
    """Microseconds for one launch from Python, and for the bytes at 95% of an H100's read speed."""
    return 18 + 1e6 * nbytes / read_speed
