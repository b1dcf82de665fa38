"""Finds out whether a device can really compile and run our kernels."""

import sys

import numpy as np

from lattice.errors import DeviceError, InvalidValueError, LatticeError
from lattice.fields.lattice import Lattice
from lattice.reduce.slice_sum import slice_sum
from lattice.runtime.devices import Device, find_device, has_nvidia_hardware


def working_device(name: str) -> Device:
    """Raises what any first use of the device would raise."""
    device = find_device(name)
    if slice_sum(Lattice((3, 1)).field(np.ones((1, 3))).to(name)) != [3]:
        raise DeviceError(f"{name} gives wrong sums: check its compiler's flags and the hardware")
    return device


def choose_device(name: str) -> Device:
    """The named device. For "auto" it is the GPU if that works, and otherwise the CPU."""
    try:
        return working_device("gpu") if name == "auto" else find_device(name)
    except InvalidValueError as error:
        raise InvalidValueError(f'{error}, or leave it at "auto"') from None
    except LatticeError as error:
        if name != "auto":
            raise
        if has_nvidia_hardware():
            print(f"note: using the CPU although this machine has a GPU: {error}", file=sys.stderr)
        return find_device("cpu")
