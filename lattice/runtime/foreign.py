"""Wraps other libraries' arrays where they lie. None of those libraries is imported unless the user has."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.runtime.array import Array, contiguous_strides, supported_dtype
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import cuda_back_end


def wrap(source: Any) -> Array:
    if isinstance(source, np.ndarray):
        return _from_numpy(source)
    if _is_instance(source, "torch", "Tensor"):
        return _from_torch(source)
    if _is_instance(source, "jax", "Array"):
        return _from_jax(source)
    if _is_instance(source, "cupy", "ndarray"):
        # The same stream that the array's interface would name, at a fraction of the cost.
        current_stream, ordinal = sys.modules["cupy"].cuda.get_current_stream, source.device.id
        return _from_cuda_interface(source, lambda: current_stream(ordinal).ptr)
    if hasattr(source, "__cuda_array_interface__"):
        return _from_cuda_interface(source)
    raise InvalidTypeError(
        f"expected a NumPy, PyCUDA, CuPy, PyTorch or JAX array, got {type(source).__name__}: convert it with np.asarray"
    )


def _is_instance(source: Any, module: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def _refuse_masked() -> InvalidTypeError:
    return InvalidTypeError("a masked array's hidden entries would be summed too: pass array.filled(0)")


def _check_not_empty(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise InvalidValueError(f"the array has a zero extent, shape {shape}: every axis needs at least 1")


def _from_numpy(source: np.ndarray[Any, Any]) -> Array:
    if _is_instance(source, "numpy.ma", "MaskedArray"):
        raise _refuse_masked()
    _check_not_empty(source.shape)
    dtype = supported_dtype(source.dtype)
    return Array(CPU, source.ctypes.data, source.shape, source.strides, dtype, source, not source.flags.writeable)


def _moved() -> InvalidValueError:
    return InvalidValueError("the array's memory has moved since it was wrapped: wrap it again")


def _from_cuda_interface(source: Any, producer: Callable[[], int] | None = None) -> Array:
    interface = source.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise _refuse_masked()
    shape, dtype = tuple(map(int, interface["shape"])), supported_dtype(interface["typestr"])
    _check_not_empty(shape)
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
    torch = sys.modules["torch"]
    if source.layout != torch.strided or source.is_nested or source.device.type not in ("cpu", "cuda"):
        raise InvalidTypeError(
            f"expected a dense tensor on the CPU or a CUDA device, got {source.layout} on {source.device}"
        )
    # An alias keeps the storage alive even if the tensor is later pointed at another.
    tensor = source.detach()
    shape, dtype = tuple(tensor.shape), supported_dtype(str(tensor.dtype).removeprefix("torch."))
    _check_not_empty(shape)
    pointer, address, ordinal = tensor.data_ptr(), tensor.data_ptr, tensor.get_device()
    if not pointer:
        raise InvalidValueError("the tensor has no storage: pass a plain tensor")
    # torch.cuda.current_stream() builds an object, which takes a quarter as long as a small slice sum.
    current_stream = torch._C._cuda_getCurrentRawStream if tensor.is_cuda else None

    def producer() -> int:
        if address() != pointer:
            raise _moved()
        return current_stream(ordinal) if current_stream else 0

    device = cuda_back_end().numbered_gpu(ordinal) if tensor.is_cuda else CPU
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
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
