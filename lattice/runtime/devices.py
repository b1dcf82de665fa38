"""Finds devices by name."""

from __future__ import annotations

import functools
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from lattice.errors import DeviceError, InvalidValueError
from lattice.runtime.cpu import CPU, Cpu
from lattice.runtime.workspace import drop_extras

if TYPE_CHECKING:
    from types import ModuleType

    from lattice.runtime.cuda.gpu import Gpu

Device: TypeAlias = "Cpu | Gpu"

_GPU_MODULE = "lattice.runtime.cuda.gpu"
_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"


def find_device(name: str) -> Device:
    """The device called "cpu", "gpu" or "gpu:N". Asking for a GPU never gives the CPU."""
    if name == "cpu":
        return CPU
    match = re.fullmatch(r"gpu(?::([0-9]{1,4}))?", name) if isinstance(name, str) else None
    if not match:
        raise InvalidValueError(f'unknown device {name!r}: use "cpu", "gpu" or "gpu:N"')
    gpu: Gpu = cuda_back_end().numbered_gpu(int(match[1] or 0))
    return gpu


@functools.cache
def cuda_back_end() -> ModuleType:
    """Imported on first use, since PyCUDA cannot even be imported without an NVIDIA driver."""
    try:
        from lattice.runtime.cuda import gpu
    except ImportError as error:
        if not has_nvidia_hardware():
            advice = "this machine has no NVIDIA GPU. Use the CPU"
        elif "libcuda" in str(error):
            advice = f"the NVIDIA driver is missing ({error}). Install it"
        else:
            advice = f"{error}. Install the cuda extra, in a checkout with: pip install '.[cuda]'"
        raise DeviceError(f"cannot use a GPU: {advice}") from error
    return gpu


def has_nvidia_hardware() -> bool:
    """Whether the machine has an NVIDIA GPU, with or without the software to drive it."""
    if any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/libcuda.so.1").exists():
        return True
    return any(
        vendor.read_text().strip() == _NVIDIA_VENDOR
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS)
        for vendor in Path("/sys/bus/pci/devices").glob("*/vendor")
    )


def release_memory() -> None:
    """Returns the idle blocks of every GPU's memory pools to the driver, for other libraries to use."""
    if _GPU_MODULE in sys.modules:
        for gpu in cuda_back_end().open_gpus():
            drop_extras(gpu)
            gpu.memory.release_idle()
