"""`lattice info`"""

import platform
import shlex
import subprocess
from collections.abc import Callable

import typer

import lattice
from lattice.cli.probe import working_device
from lattice.runtime.array import format_bytes
from lattice.runtime.cache import cache_folder, cached_kernels, is_writable
from lattice.runtime.compilers import find_cxx, find_nvcc
from lattice.runtime.devices import cuda_back_end


def info() -> None:
    """Show the devices, compilers and kernel cache, and what to install if something is missing."""
    _report("lattice", lambda: f"{lattice.__version__} on Python {platform.python_version()}")
    _report("C++ compiler", lambda: _version(find_cxx(), ""))
    _report("CUDA compiler", lambda: _version([find_nvcc()], "release"))
    cpu_works = _report("CPU", lambda: f"{working_device('cpu').description}: works")
    gpu_works = _report("GPU", _gpus)
    _report("kernel cache", _cache)
    if not (cpu_works or gpu_works):
        raise typer.Exit(1)


def _report(label: str, describe: Callable[[], str]) -> bool:
    try:
        text, works = describe(), True
    except OSError as error:
        text, works = str(error), False
    print(f"{label:15}" + text.replace("\n", "\n" + " " * 15))
    return works


def _version(command: list[str], keyword: str) -> str:
    output = subprocess.run([*command, "--version"], capture_output=True, text=True, errors="replace").stdout
    line = next((line for line in output.splitlines() if keyword in line), "version unknown")
    return f"{shlex.join(command)} ({line})"


def _gpus() -> str:
    back_end, lines, any_works = cuda_back_end(), [], False
    for ordinal in range(back_end.gpu_count()):
        try:
            gpu = back_end.numbered_gpu(ordinal)
            working_device(gpu.name)
            lines.append(f"{gpu.name} {gpu.description}, {gpu.arch}, {format_bytes(gpu.total_bytes)}: works")
            any_works = True
        except lattice.LatticeError as error:
            lines.append(f"gpu:{ordinal} cannot be used: {error}")
    if not any_works:
        raise lattice.DeviceError("\n".join(lines))
    return "\n".join(lines)


def _cache() -> str:
    sizes = [entry.stat().st_size for entry in cached_kernels()]
    state = "" if is_writable() else ". Not writable, so new kernels are compiled on every run: set LATTICE_CACHE_DIR"
    return f"{cache_folder()}: {len(sizes)} kernels, {format_bytes(sum(sizes))}{state}"
