"""Wraps other libraries' arrays where they lie. None of those libraries is imported unless the user has."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.runtime.array import Array, contiguous_strides, supported_dtype
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import cuda_back_end


def wrap(source: Any) -> Array:
    """An array with no elements has no place in memory, and counts as being on the CPU."""
    return _wrapper(source.__class__)(source)


@functools.lru_cache(maxsize=64)
def identifier(kind: type) -> Callable[[Any], Hashable] | None:
    """For CuPy and PyTorch, a quick function whose results are equal only if the arrays are wrapped alike."""
    wrapper = _wrapper(kind)
    return _cupy_identity if wrapper is _from_cupy else _torch_identity if wrapper is _from_torch else None


def unowned(array: Array) -> Array:
    """For one with an `identifier`: the same, but keeping nothing alive. It is valid while its identity is in use."""
    stream = stream_of(library_of(array.owner.__class__), array.device.ordinal) if array.device.cuda else None
    return dataclasses.replace(array, owner=None, producer=stream)


@functools.lru_cache(maxsize=64)
def library_of(kind: type) -> str:
    """The module that makes such arrays. Any that have only the CUDA interface count as PyCUDA's."""
    names: dict[Any, str] = {_from_numpy: "numpy", _from_torch: "torch", _from_jax: "jax.numpy", _from_cupy: "cupy"}
    return names.get(_wrapper(kind), "pycuda")


def refuse_masked(kind: type) -> None:
    if is_subclass(kind, "numpy.ma", "MaskedArray"):
        raise _masked()


@functools.lru_cache(maxsize=64)
def _wrapper(kind: type) -> Callable[[Any], Array]:
    if issubclass(kind, np.ndarray):
        refuse_masked(kind)
        return _from_numpy
    if is_subclass(kind, "torch", "Tensor"):
        return _from_torch
    if is_subclass(kind, "jax", "Array") or is_subclass(kind, "jax.core", "Tracer"):
        return _from_jax
    return _from_cupy if is_subclass(kind, "cupy", "ndarray") else _from_cuda_interface


def is_subclass(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def _masked() -> InvalidTypeError:
    return InvalidTypeError("a masked array's hidden entries would count too: pass array.filled(0)")


def _moved() -> InvalidValueError:
    return InvalidValueError("the array's memory has moved since it was wrapped: wrap it again")


def _from_numpy(source: np.ndarray[Any, Any]) -> Array:
    dtype = supported_dtype(source.dtype)
    return Array(CPU, source.ctypes.data, source.shape, source.strides, dtype, source, not source.flags.writeable)


def _from_cupy(source: Any) -> Array:
    # The same stream that the array's interface would name, at a fraction of the cost.
    return _from_cuda_interface(source, stream_of("cupy", source.data.device_id))


def _cupy_identity(source: Any) -> Hashable:
    memory = source.data
    return memory.ptr, memory.device_id, source.shape, source.strides, source.dtype


def _torch_identity(source: Any) -> Hashable:
    try:
        place = source.data_ptr(), source.get_device()
        return place, source.shape, source.stride(), source.dtype, source.is_conj(), source.is_neg()
    except RuntimeError:
        # No dense tensor, which wrapping it will say.
        return None


@functools.cache
def stream_of(library: str, ordinal: int) -> Callable[[], int]:
    """Gives the stream that CuPy or PyTorch now works on."""
    if library == "cupy":
        current_stream = sys.modules["cupy"].cuda.get_current_stream
        return lambda: current_stream(ordinal).ptr
    # torch.cuda.current_stream() builds an object, which takes a quarter as long as a small slice sum.
    return functools.partial(sys.modules["torch"]._C._cuda_getCurrentRawStream, ordinal)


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
    shape, dtype = tuple(source.shape), supported_dtype(str(source.dtype).removeprefix("torch."))
    if 0 in shape:
        return _from_numpy(np.empty(shape, dtype))
    # An alias keeps the storage alive even if the tensor is later pointed at another.
    tensor = source.detach()
    address, ordinal = tensor.data_ptr, tensor.get_device()
    if not (pointer := address()):
        raise InvalidValueError("the tensor has no storage: pass a plain tensor")
    current_stream = stream_of("torch", ordinal) if on_gpu else None

    def producer() -> int:
        if address() != pointer:
            raise _moved()
        return current_stream() if current_stream else 0

    device = cuda_back_end().numbered_gpu(ordinal) if on_gpu else CPU
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    return Array(device, pointer, shape, strides, dtype, tensor, False, tensor.is_conj(), tensor.is_neg(), producer)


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
