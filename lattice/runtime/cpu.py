"""The CPU back end: C++ with OpenMP, loaded through ctypes."""

import contextlib
import ctypes
import functools
import math
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lattice.errors import CompileError, OutOfMemoryError
from lattice.runtime.array import Array, check_size, contiguous_strides, format_bytes
from lattice.runtime.render import Launch, Program, Start
from lattice.runtime.workspace import COUNTERS, PARTIAL_BYTES, SCRATCH_BYTES, Workspace

# JAX shares host memory only when it starts on a cache line.
_ALIGNMENT = 64
_NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
_OPTIONS = ("-std=c++17", "-O3", _NATIVE, "-fno-math-errno", "-fopenmp", "-fPIC", "-shared")
# GCC's vectoriser fuses some multiply-adds even when told not to.
_REPRODUCIBLE_OPTIONS = ("-fno-fast-math", "-fno-math-errno", "-ffp-contract=off", "-fno-tree-vectorize")
_SPINS = "3000"
# Linux's PF_FORKNOEXEC.
_FORKED_WITHOUT_EXEC = 0x40
_CPUINFO_KEYS = ("model name", "flags", "Features", "CPU implementer", "CPU part", "cpu")


class Cpu:
    name = "cpu"
    cuda: Literal[False] = False
    has_clusters = False

    def __init__(self) -> None:
        self.workspaces: list[Workspace] = []
        self._functions: dict[Program, Any] = {}
        # OpenMP's threads do not survive a fork, and waiting for them would hang the child.
        self._threaded = not _was_forked()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_threaded", False))

    @property
    def description(self) -> str:
        return _processor().get("model name", platform.machine())

    @property
    def vector_bytes(self) -> int:
        flags = _processor().get("flags", "").split()
        return 64 if "avx512f" in flags else 32 if "avx" in flags else 16

    def starter(self, launch: Launch) -> Start:
        function, geometry = self._function(launch.program), launch.geometry
        return lambda arguments, stream: function(arguments, geometry, self._threaded)

    def graph(self, jobs: Iterable[tuple[Start, bytes]]) -> list[tuple[Start, bytes]]:
        return list(jobs)

    def run(self, jobs: Iterable[tuple[Start, bytes]], arrays: Iterable[Array], watched: object = None) -> None:
        """Runs kernels one after another, once the arrays that they use are found to be still there."""
        for array in arrays:
            self.wait_for(array)
        for start, arguments in jobs:
            start(arguments, None)

    def upload(self, values: NDArray[Any]) -> Array:
        array = self.empty(values.shape, values.dtype)
        array.view()[...] = values
        return array

    def _function(self, program: Program) -> Any:
        if program not in self._functions:
            self._functions[program] = self.compile(program.source(), program.name, program.reproducible)
        return self._functions[program]

    def compile(self, source: str, name: str, reproducible: bool = False) -> Any:
        # Imported here, as they would add a sixth to the time of `import lattice`.
        import subprocess

        from lattice.runtime.cache import load_or_build
        from lattice.runtime.compilers import compile_failure, find_cxx, fingerprint

        compiler = find_cxx()
        command = [*compiler, *_OPTIONS, *_REPRODUCIBLE_OPTIONS * reproducible, "kernel.cpp", "-o", "kernel.so"]

        def load(library: Path) -> Any:
            with _brief_spinning():
                return getattr(ctypes.CDLL(str(library)), name)

        def build(folder: Path) -> Any:
            (folder / "kernel.cpp").write_text(source, encoding="utf-8")
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise compile_failure(command, done.stdout + done.stderr, source)
            if not (folder / "kernel.so").exists():
                raise CompileError(f"{compiler[0]} wrote no library: set CXX to a C++17 compiler with OpenMP")
            return load(folder / "kernel.so")

        identity = [source, *command, fingerprint(compiler[0]), *platform.libc_ver(), *_processor().values()]
        return load_or_build(identity, ".so", load, build)

    def wait_for(self, array: Array) -> None:
        if array.producer:
            array.producer()

    export = wait_for

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool = False) -> Array:
        check_size(shape)
        memory = host_bytes(math.prod(shape) * dtype.itemsize, zeroed)
        return Array(self, memory.ctypes.data, shape, contiguous_strides(shape, dtype.itemsize), dtype, memory)

    def free_bytes(self) -> int:
        with Path("/proc/meminfo").open(encoding="utf-8") as lines:
            return next(1024 * int(line.split()[1]) for line in lines if line.startswith("MemAvailable:"))

    def workspace(self, result_bytes: int) -> Workspace:
        result, partials = host_bytes(result_bytes), host_bytes(PARTIAL_BYTES + SCRATCH_BYTES)
        counters = host_bytes(4 * COUNTERS, zeroed=True)
        addresses = result.ctypes.data, partials.ctypes.data, counters.ctypes.data
        return Workspace(result.view(np.int64), *addresses, owners=(partials, counters))


def host_bytes(count: int, zeroed: bool = False) -> NDArray[np.uint8]:
    try:
        padded = (np.zeros if zeroed else np.empty)(count + _ALIGNMENT, np.uint8)
    except MemoryError:
        raise out_of_host_memory(count) from None
    start = -padded.ctypes.data % _ALIGNMENT
    return padded[start : start + count]


def out_of_host_memory(count: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"out of host memory: cannot allocate {format_bytes(count)}. "
        "Drop fields that are no longer needed, or use single precision or a machine with more memory."
    )


def _was_forked() -> bool:
    """Whether this process is a fork that has run no new program, for when we are first imported in a child."""
    flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    return bool(flags & _FORKED_WITHOUT_EXEC)


@contextlib.contextmanager
def _brief_spinning() -> Iterator[None]:
    """Shortens libgomp's busy wait if it loads within the block, unless the user has chosen one.

    By default it spins for a whole time slice. Whenever two of its threads share a core, as they do just after
    a threaded NumPy product, a sum of 30 microseconds then takes 8 milliseconds.
    """
    if "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        yield
        return
    os.putenv("GOMP_SPINCOUNT", _SPINS)
    try:
        yield
    finally:
        os.unsetenv("GOMP_SPINCOUNT")


@functools.cache
def _processor() -> dict[str, str]:
    """What tells this processor from others that share the cache: native code runs on its own kind only."""
    described = {"machine": platform.machine()}
    with Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        for line in iter(lines.readline, ""):
            key, _, value = (part.strip() for part in line.partition(":"))
            if not key:
                break
            if key in _CPUINFO_KEYS:
                described[key] = value
    return described


CPU = Cpu()
