"""Wraps other libraries' arrays where they lie. None of those libraries is imported unless the user has."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.runtime.array import Array, contiguous_strides, supported_dtype
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import cuda_back_end


def wrap(source: Any) -> Array:
    """An array with no elements has no place in memory, and counts as being on the CPU."""
    return _wrapper(source.__class__)(source)


def refuse_masked(kind: type) -> None:
    if _is_subclass(kind, "numpy.ma", "MaskedArray"):
        raise _masked()


@functools.lru_cache(maxsize=64)
def _wrapper(kind: type) -> Callable[[Any], Array]:
    if issubclass(kind, np.ndarray):
        refuse_masked(kind)
        return _from_numpy
    if _is_subclass(kind, "torch", "Tensor"):
        return _from_torch
    if _is_subclass(kind, "jax", "Array") or _is_subclass(kind, "jax.core", "Tracer"):
        return _from_jax
    return _from_cupy if _is_subclass(kind, "cupy", "ndarray") else _from_cuda_interface


def _is_subclass(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def _masked() -> InvalidTypeError:
    return InvalidTypeError("a masked array's hidden entries would count too: pass array.filled(0)")


def _moved() -> InvalidValueError:
    return InvalidValueError("the array's memory has moved since it was wrapped: wrap it again")


def _from_numpy(source: np.ndarray[Any, Any]) -> Array:
    dtype = supported_dtype(source.dtype)
    return Array(CPU, source.ctypes.data, source.shape, source.strides, dtype, source, not source.flags.writeable)


def _from_cupy(source: Any) -> Array:
    """What the array's interface would say, at a fraction of the cost."""
    memory, shape, dtype = source.data, source.shape, supported_dtype(source.dtype)
    if 0 in shape:
        return _from_numpy(np.empty(shape, dtype))
    pointer, producer = memory.ptr, _cupy_stream(memory.device_id)
    gpu = cuda_back_end().gpu_holding(pointer)
    return Array(gpu, pointer, shape, source.strides, dtype, source, False, False, False, producer)


@functools.cache
def _cupy_stream(ordinal: int) -> Callable[[], int]:
    current_stream = sys.modules["cupy"].cuda.get_current_stream
    return lambda: current_stream(ordinal).ptr


def _from_cuda_interface(source: Any, producer: Callable[[], int] | None = None) -> Array:
    if (interface := getattr(source, "__cuda_array_interface__", None)) is None:
        raise InvalidTypeError(
            f"expected a NumPy, PyCUDA, CuPy, PyTorch or JAX array, got {type(source).__name__}: "
            "convert it with np.asarray"
        )
    if interface.get("mask") is not None:
        raise _masked()
    shape, dtype = tuple(map(int, interface["shape"])), supported_dtype(interface["typestr"])
    if 0 in shape:
        return _from_numpy(np.empty(shape, dtype))
    strides = tuple(map(int, interface.get("strides") or contiguous_strides(shape, dtype.itemsize)))
    pointer, readonly = interface["data"]

    def stated_stream() -> int:
        current = source.__cuda_array_interface__
        if current["data"][0] != pointer:
            raise _moved()
        return current.get("stream") or 0

    gpu = cuda_back_end().gpu_holding(pointer)
    return Array(gpu, pointer, shape, strides, dtype, source, readonly, producer=producer or stated_stream)


def _from_torch(source: Any) -> Array:
    torch, on_gpu = sys.modules["torch"], source.is_cuda
    if source.layout is not torch.strided or source.is_nested or not (on_gpu or source.is_cpu):
        raise InvalidTypeError(
            f"expected a dense tensor on the CPU or a CUDA device, got {source.layout} on {source.device}"
        )
    shape, dtype, strides = _torch_geometry(source.shape, source.dtype, source.stride())
    if 0 in shape:
        return _from_numpy(np.empty(shape, dtype))
    # An alias keeps the storage alive even if the tensor is later pointed at another.
    tensor = source.detach()
    address, ordinal = tensor.data_ptr, tensor.get_device()
    if not (pointer := address()):
        raise InvalidValueError("the tensor has no storage: pass a plain tensor")
    # torch.cuda.current_stream() builds an object, which takes a quarter as long as a small slice sum.
    current_stream = torch._C._cuda_getCurrentRawStream if on_gpu else None

    def producer() -> int:
        if address() != pointer:
            raise _moved()
        return current_stream(ordinal) if current_stream else 0

    device = cuda_back_end().numbered_gpu(ordinal) if on_gpu else CPU
    return Array(device, pointer, shape, strides, dtype, tensor, False, tensor.is_conj(), tensor.is_neg(), producer)


@functools.lru_cache(maxsize=1024)
def _torch_geometry(
    shape: Iterable[int], torch_dtype: Any, steps: tuple[int, ...]
) -> tuple[tuple[int, ...], np.dtype[Any], tuple[int, ...]]:
    dtype = supported_dtype(str(torch_dtype).removeprefix("torch."))
    return tuple(shape), dtype, tuple(step * dtype.itemsize for step in steps)


def _from_jax(source: Any) -> Array:
    if isinstance(source, sys.modules["jax"].core.Tracer):
        raise InvalidTypeError("a traced JAX array has no values yet: call lattice outside jit, grad and vmap")

    def producer() -> int:
        if source.is_deleted():
            raise InvalidValueError("the JAX array was deleted or donated: wrap the array that replaced it")
        return 0

    producer()
    device, *others = source.devices()
    if others or device.platform not in ("cpu", "gpu"):
        raise InvalidValueError("the JAX array must lie on one CPU or GPU: move it with jax.device_put")
    supported_dtype(source.dtype)
    source.block_until_ready()
    array = _from_numpy(np.asarray(source)) if device.platform == "cpu" else _from_cuda_interface(source, producer)
    array.producer, array.readonly, array.jax_array = producer, True, source
    return array
