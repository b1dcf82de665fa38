"""Where a call's arrays lie, and in which library it gives new ones."""

import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.form import common_device
from lattice.fields.libraries import in_library, plain_field
from lattice.geometry.layouts import Lexicographic
from lattice.reduce.plain import named_array
from lattice.runtime.allocators import allocator
from lattice.runtime.array import Array
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import Device, find_device
from lattice.runtime.dlpack import gpu_ordinal
from lattice.runtime.foreign import library_of
from lattice.sparse.arrays import INT32, copied

FIELDS = "lattice"
_LISTS = (list, tuple, range)
_VALUES = ("values", "data")


class Home(NamedTuple):
    device: Device
    library: str

    @classmethod
    def default(cls, device: Device) -> "Home":
        return cls(device, FIELDS if device.cuda else "numpy")

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """For a result."""
        return allocator(self.library, self.device)(shape, dtype)

    def give(self, array: Array) -> Any:
        """On a GPU, it is all of one that `empty` made."""
        library, device = self.library, self.device
        if device.cuda and library in ("cupy", "torch"):
            return array.owner
        if 0 not in array.shape:
            return plain_field(array) if library == FIELDS else in_library(array, library)
        nothing = np.empty(array.shape, array.dtype)
        if library == "jax.numpy":
            backend, ordinal = ("gpu", device.ordinal) if device.cuda else ("cpu", 0)
            return sys.modules["jax"].device_put(nothing, sys.modules["jax"].local_devices(backend=backend)[ordinal])
        if library == "pycuda" and device.cuda:
            return device.gpuarray(array)
        return sys.modules[library].from_numpy(nothing) if library == "torch" else nothing


def gathered(named: dict[str, Any], beside: Home | None = None) -> tuple[Home, list[Array]]:
    """The arrays as they lie, for as long as the caller holds them. Lists and empty arrays go where the others are."""
    arrays: list[Array] = []
    homeless, library = [], None
    device = beside.device if beside else None
    for name, value in named.items():
        array = _wrapped(value, name)
        if value.__class__ in _LISTS or 0 in array.shape:
            homeless.append(len(arrays))
        else:
            if device and array.device is not device:
                raise _apart(name, array.device, device)
            device = array.device
            library = library or _library(value)
        arrays.append(array)
    if not homeless and device and library:
        return Home(device, library), arrays

    candidates = [_home(value, array) for value, array in zip(named.values(), arrays, strict=True)]
    homes = [own for own in [*candidates, beside] if own and device in (None, own.device)]
    home = next((own for own in homes if own.device.cuda), homes[0] if homes else Home.default(CPU))
    if home.device.cuda:
        for place in homeless:
            arrays[place] = replace(copied(arrays[place], device=home.device), readonly=arrays[place].readonly)
    return home, arrays


def _apart(name: str, own: Device, other: Device) -> InvalidValueError:
    if own.name == other.name:
        common_device([own, other])
    return InvalidValueError(
        f"{name} lies on {own.name}, and another operand on {other.name}: "
        "move an array with its own library, and a matrix or a field with .to(device)"
    )


def _library(value: Any) -> str:
    return FIELDS if isinstance(value, Expression) else library_of(value.__class__)


def _home(value: Any, array: Array) -> Home | None:
    if value.__class__ in _LISTS:
        return None
    library = _library(value)
    if 0 not in array.shape:
        return Home(array.device, library)
    ordinal = 0 if library == "pycuda" else gpu_ordinal(value)
    return Home(CPU if ordinal is None else find_device(f"gpu:{ordinal}"), library)


def _wrapped(value: Any, name: str) -> Array:
    if value.__class__ in _LISTS:
        return _from_list(value, name)
    if isinstance(value, Expression):
        array = _from_field(value, name)
    else:
        try:
            array = named_array(value, name, "an array")._operands[0]
        except InvalidTypeError as error:
            raise _better_advice(value, name) or error from None
    if array.producer and not array.device.cuda:
        array.producer()
    if not array.shape:
        raise InvalidValueError(f"{name} is a single number, and must have an axis")
    return array


def _better_advice(value: Any, name: str) -> InvalidTypeError | None:
    if hasattr(value, "nnz"):
        advice = " or a CSR, which CSR.from_scipy and CSR.from_cupy make" * (name == "A")
        return InvalidTypeError(f"{name} must be a dense array{advice}, got {type(value).__name__}")
    if str(getattr(value, "dtype", "")).endswith("bool"):
        return InvalidTypeError(
            f"{name} has the dtype bool: np.flatnonzero gives a mask's places, and astype(np.int32) its ones and zeros"
        )
    return None


def _from_field(value: Expression, name: str) -> Array:
    lattice = value._form.lattice
    if not lattice or lattice.ndim != 1 or (isinstance(value, Field) and value.layout != Lexicographic()):
        raise InvalidTypeError(
            f"{name} must be an array, or a lexicographic field on a one-dimensional lattice: "
            "np.asarray and from_dlpack give the array of any other"
        )
    if isinstance(value, Field):
        return value._array
    return replace(value.eval(layout=Lexicographic())._array, readonly=True)


def _from_list(value: Any, name: str) -> Array:
    try:
        # An empty list is to serve as indices too, and to widen none.
        values = np.asarray(value, None if value or name.startswith(_VALUES) else INT32)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidTypeError(f"{name} is no list of numbers: {error}") from None
    if values.size and values.dtype.kind != "i" and all(type(item) is int for item in value):
        raise InvalidValueError(f"{name} has an integer that does not fit int64")
    return replace(_wrapped(values, name), readonly=True)
