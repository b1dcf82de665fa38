"""Compiles CUDA source with SourceModule, through our own cache: PyCUDA's is not safe to share."""

import os
from pathlib import Path
from typing import Any

from pycuda import driver

from lattice.errors import CompileError
from lattice.runtime.cache import load_or_build
from lattice.runtime.compilers import compile_failure, find_nvcc, fingerprint, nvcc_options

_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")


def compile_module(source: str, arch: str, reproducible: bool) -> Any:
    """Loads `source` into the current context."""
    nvcc, options = find_nvcc(), nvcc_options(reproducible)

    def load(entry: Path) -> Any:
        return driver.module_from_buffer(entry.read_bytes())

    def build(folder: Path) -> Any:
        from pycuda.compiler import SourceModule
        from pytools.prefork import ExecError

        try:
            return SourceModule(source, nvcc, list(options), no_extern_c=True, arch=arch, cache_dir=str(folder))
        except driver.CompileError as error:
            raise compile_failure(error.command_line, f"{error.stdout or ''}{error.stderr}", source) from None
        except ExecError as error:
            raise CompileError(f"nvcc does not run: {error}. Repair the CUDA toolkit.") from None

    environment = [os.environ.get(name, "") for name in _NVCC_VARIABLES]
    identity = [source, *options, arch, str(driver.get_driver_version()), fingerprint(nvcc), *environment]
    return load_or_build(identity, ".cubin", load, build)
