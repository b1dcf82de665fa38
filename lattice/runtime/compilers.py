"""Finds the compilers, and words their failures."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from lattice.errors import CompileError

_MOST_LINES_QUOTED = 10


def find_cxx() -> list[str]:
    """The C++ compiler's command: $CXX, else the first of g++, c++ and clang++ on the PATH."""
    remedy = "Install g++ (Debian and Ubuntu: apt install g++), or set CXX to a C++17 compiler with OpenMP."
    try:
        chosen = shlex.split(os.environ.get("CXX", ""))
    except ValueError as error:
        raise CompileError(f"CXX is not a valid command: {error}. {remedy}") from None
    for name in chosen[:1] or ["g++", "c++", "clang++"]:
        if found := shutil.which(name):
            return [str(Path(found).absolute()), *chosen[1:]]
    cause = f"CXX names {chosen[0]!r}, which was not found" if chosen else "none is on the PATH"
    raise CompileError(f"no C++ compiler: {cause}. {remedy}")


def find_nvcc() -> str:
    """nvcc from the PATH, else from $CUDA_HOME, $CUDA_PATH or the toolkit's usual place."""
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [f"{home}/bin" for home in homes if home] or ["/usr/local/cuda/bin"]
    if found := shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(folders)):
        return str(Path(found).absolute())
    raise CompileError(
        f"no CUDA compiler: nvcc is neither on the PATH nor in {' or '.join(folders)}. "
        "Install the CUDA toolkit (on a cluster: module load cuda), or set CUDA_HOME."
    )


def nvcc_options(reproducible: bool) -> list[str]:
    return ["-std=c++17", *["--fmad=false"] * reproducible]


def fingerprint(program: str) -> str:
    """Changes when the compiler is replaced, and is found without running it."""
    resolved = Path(program).resolve()
    status = resolved.stat()
    return f"{resolved} {status.st_size} {status.st_mtime_ns}"


def compile_failure(command: Sequence[str], output: str, source: str) -> CompileError:
    """An error with the compiler's own words and the source lines that they point at."""
    lines = source.splitlines()
    cited = {int(number) for number in re.findall(r"kernel\.(?:cu\(|cpp:)(\d+)", output)}
    quoted = [f"{n:5} | {lines[n - 1]}" for n in sorted(cited) if 0 < n <= len(lines)][:_MOST_LINES_QUOTED]
    ending = ["offending lines:", *quoted] if quoted else ["`lattice info` checks that the compilers work."]
    return CompileError("\n".join([f"the compiler failed: {shlex.join(command)}", output.strip(), *ending]))
