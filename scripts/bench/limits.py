"""Measures how fast the machine can read memory at all."""

import ctypes
import functools
from pathlib import Path
from typing import Any

from cases import Bench

from lattice.runtime.cpu import CPU

_GPU_THREADS = 256


@functools.cache
def _cpu_reader() -> Any:
    reader = CPU.compile(Path(__file__).with_name("plain_read.cpp").read_text(), "plain_read")
    reader.argtypes = [ctypes.c_void_p, ctypes.c_long, ctypes.c_long]
    return reader


def cpu_read_microseconds(bench: Bench, nbytes: int) -> float:
    """The faster of one and four sequential streams a thread."""
    read = functools.partial(_cpu_reader(), bench.memory.ctypes.data, nbytes)
    return min(bench.microseconds(functools.partial(read, streams), seconds=0.01, least=2) for streams in (1, 4))


def gpu_read_speed(bench: Bench) -> float:
    """Bytes a second, over all the benchmark's memory."""
    kernel = bench.xp.RawKernel(Path(__file__).with_name("plain_read.cu").read_text(), "plain_read")
    count = bench.memory.nbytes // 16
    arguments = (bench.memory, count, bench.xp.zeros(1, "uint32"))
    launch = functools.partial(kernel, (count // (4 * _GPU_THREADS),), (_GPU_THREADS,), arguments)
    return float(16e6 * count / bench.microseconds(launch, seconds=0.2))
