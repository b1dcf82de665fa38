"""A GPU: its context, kernels, launches and copies."""

import ctypes
import math
import os
import struct
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from cuda.bindings import driver as bindings
from numpy.typing import NDArray
from pycuda import driver

from lattice.errors import DeviceError, InvalidValueError, OutOfMemoryError
from lattice.runtime.array import Array, check_size, contiguous_strides
from lattice.runtime.cuda.arrival import MOST_WATCHED_WORDS, PENDING, arrives_soon
from lattice.runtime.cuda.compile import compile_module
from lattice.runtime.cuda.context import LEGACY_STREAM, Context, check, order_streams, wait_for_stream
from lattice.runtime.cuda.graph import recorded
from lattice.runtime.cuda.memory import Memory
from lattice.runtime.foreign import wrap
from lattice.runtime.pool import Lease
from lattice.runtime.render import Launch, Program, Start
from lattice.runtime.streams import Stream, chosen_stream
from lattice.runtime.workspace import Workspace

_POINTER_CONTEXT = bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT
_POINTER_DEVICE = bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
_DEFAULT_SHARED_BYTES = 48 << 10
# CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, HEIGHT and DEPTH, for which PyCUDA has no names.
_CLUSTER_SHAPE = (11, 12, 13)

_primary: dict[int, "Gpu"] = {}
_by_context: dict[int, "Gpu"] = {}
_opening = threading.RLock()


class Gpu:
    cuda: Literal[True] = True

    def __init__(self, ordinal: int, context: Any) -> None:
        device = driver.Device(ordinal)
        self.ordinal = ordinal
        self.name = f"gpu:{ordinal}"
        self.description: str = device.name()
        self.arch = "sm_{}{}".format(*device.compute_capability())
        self.has_clusters: bool = device.compute_capability() >= (9, 0)
        self.multiprocessors: int = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        self.shared_bytes: int = device.get_attribute(driver.device_attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        self.total_bytes: int = device.total_memory()
        self.context = Context(context, self.name)
        self.memory = Memory(self.context, self.total_bytes)
        self.workspaces: list[Workspace] = []
        self._functions: dict[tuple[Program, int], Any] = {}
        self._modules: list[Any] = []
        self._stand_in_streams: dict[int, Any] = {}
        _by_context[context.handle] = self
        # Never destroyed: at exit PyCUDA would tear down a context that CuPy or PyTorch may still be using,
        # and warn about every object that another thread made.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def starter(self, launch: Launch) -> Start:
        start, geometry = self._launcher(launch), launch.geometry
        grid, block, shared_bytes = (launch.blocks,), (launch.threads,), launch.shared_bytes
        return lambda arguments, stream: start(grid, block, arguments + geometry, shared_bytes, stream)

    def copier(self, nbytes: int) -> Start:
        """Its arguments are the target's pointer and the source's."""

        def start(arguments: bytes, stream: Any) -> None:
            target, source = struct.unpack("2Q", arguments)
            _queue_copy(target, source, nbytes, stream.handle if stream else LEGACY_STREAM)

        return start

    @staticmethod
    def clear(arguments: bytes, stream: Any) -> None:
        """A job that zeroes memory. Its arguments are the pointer and the number of bytes."""
        pointer, nbytes = struct.unpack("2Q", arguments)
        handle = stream.handle if stream else LEGACY_STREAM
        check(bindings.cuMemsetD8Async(pointer, 0, nbytes, handle), "cuMemsetD8Async")

    def graph(self, jobs: Iterable[tuple[Start, bytes]]) -> list[tuple[Start, bytes]]:
        """The same jobs, for running often."""
        return [(recorded(self.context, tuple(jobs)), b"")]

    def run(
        self, jobs: Iterable[tuple[Start, bytes]], arrays: Iterable[Array], watched: NDArray[np.int64] | None = None
    ) -> None:
        """Runs kernels one after another, behind the work that others have queued on `arrays`, and waits for them.

        `watched` is a pinned result whose words are written once each, after the last read of the arrays.
        """
        context, arrived = self.context, False
        try:
            try:
                context.push()
                stream = self._order_after(arrays)
                # Threads with streams of their own wait in the driver, where they leave Python free.
                if watched is None or stream or watched.size > MOST_WATCHED_WORDS:
                    watched = None
                else:
                    watched.fill(PENDING)
                try:
                    for start, arguments in jobs:
                        start(arguments, stream)
                    arrived = watched is not None and arrives_soon(watched)
                finally:
                    # Also after Ctrl-C, since the caller is about to give up memory that the kernels use.
                    if not arrived:
                        wait_for_stream(stream.handle if stream else LEGACY_STREAM)
            finally:
                context.pop()
        except driver.Error as error:
            raise context.failure(error) from error

    def queue(self, jobs: Iterable[tuple[Start, bytes]], arrays: Sequence[Array]) -> None:
        """As `run`, but the streams that use `arrays` wait for the kernels, and the host does not.

        The kernels go on the default stream. All our later work follows that, so their scratch needs no guard.
        """
        chosen = chosen_stream.get()
        others = {chosen.handle} if chosen and chosen.handle > LEGACY_STREAM else set()
        for array in arrays:
            # These may be in use on streams that we cannot name.
            if array.exported or array.jax_array is not None:
                return self.run(jobs, arrays)
            if array.producer and (stream := array.producer()) > LEGACY_STREAM:
                others.add(stream)
        context = self.context
        try:
            try:
                context.push()
                if others and not all(map(self._owns_stream, others)):
                    return self.run(jobs, arrays)
                for stream in others:
                    order_streams(stream, LEGACY_STREAM)
                try:
                    for start, arguments in jobs:
                        start(arguments, None)
                finally:
                    # Also after Ctrl-C, or those streams could reuse memory that the kernels still read.
                    for stream in others:
                        order_streams(LEGACY_STREAM, stream)
            finally:
                context.pop()
        except driver.Error as error:
            raise context.failure(error) from error

    def upload(self, values: NDArray[Any]) -> Array:
        array = self.empty(values.shape, values.dtype)
        self.copy(array, wrap(np.ascontiguousarray(values)))
        return array

    def _launcher(self, launch: Launch) -> Any:
        program, key = launch.program, (launch.program, launch.cluster)
        if key not in self._functions:
            # A cluster's size belongs to the loaded function, so one binary is loaded once for each.
            function = self.compile(program.source(), program.name, program.reproducible)
            with self.context.current():
                if launch.shared_bytes > _DEFAULT_SHARED_BYTES:
                    function.set_attribute(driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared_bytes)
                if launch.cluster > 1:
                    for attribute, size in zip(_CLUSTER_SHAPE, (launch.cluster, 1, 1), strict=True):
                        function.set_attribute(driver.function_attribute(attribute), size)
            self._functions[key] = function
        # This is what prepared_async_call ends in. Going there directly saves packing the arguments again.
        return self._functions[key]._launch_kernel

    def compile(self, source: str, name: str, reproducible: bool = False) -> Any:
        with self.context.current():
            module = compile_module(source, self.arch, reproducible)
            self._modules.append(module)
            return module.get_function(name)

    def wait_for(self, array: Array) -> None:
        """Returns when the work that is known to write `array` is done."""
        with self.context.current():
            if stream := self._order_after([array]):
                wait_for_stream(stream.handle)
            wait_for_stream(LEGACY_STREAM)

    def export(self, array: Array) -> None:
        """Readies `array` for another library."""
        self.wait_for(array)
        if isinstance(array.owner, Lease) and not array.exported:
            self.memory.note_export(array.owner)
        array.exported = True

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool = False) -> Array:
        check_size(shape)
        lease = self.memory.lease(math.prod(shape) * dtype.itemsize, zeroed)
        return Array(self, int(lease.memory), shape, contiguous_strides(shape, dtype.itemsize), dtype, lease)

    def free_bytes(self) -> int:
        return self.memory.free_bytes()

    def workspace(self, result_bytes: int) -> Workspace:
        return self.memory.workspace(result_bytes)

    def copy(self, target: Array, source: Array) -> None:
        """Copies between contiguous arrays, of which either may be on the host or on another GPU."""
        source.device.wait_for(source)
        with self.context.current():
            _queue_copy(target.pointer, source.pointer, source.nbytes, LEGACY_STREAM)
            wait_for_stream(LEGACY_STREAM)

    def gpuarray(self, array: Array) -> Any:
        from pycuda.gpuarray import GPUArray

        # PyCUDA asks the current context for its limits.
        with self.context.current():
            return GPUArray(array.shape, array.dtype, base=array, gpudata=array.pointer, strides=array.strides)

    def _order_after(self, arrays: Iterable[Array]) -> Any:
        """Waits for whatever uses the arrays that the launch would not wait for, and gives its stream.

        None is the legacy default stream, which itself waits for every stream not created non-blocking.
        """
        for array in arrays:
            producer = array.producer() if array.producer else 0
            if array.exported:
                self.context.synchronize()
            elif producer > LEGACY_STREAM:
                wait_for_stream(producer)
        chosen = chosen_stream.get()
        return self._launchable(chosen) if chosen else None

    def _launchable(self, chosen: Stream) -> Any:
        # A stream made after `import pycuda.autoinit` belongs to another context than our own fields do.
        if isinstance(chosen.source, driver.Stream) and self._owns_stream(chosen.handle):
            # A non-blocking stream would overtake what was queued on the default one.
            if bindings.cuStreamGetFlags(chosen.handle)[1]:
                wait_for_stream(LEGACY_STREAM)
            return chosen.source
        wait_for_stream(chosen.handle)
        thread = threading.get_ident()
        if thread not in self._stand_in_streams:
            self._stand_in_streams[thread] = driver.Stream()
        return self._stand_in_streams[thread]

    def _owns_stream(self, handle: int) -> bool:
        status, owner = bindings.cuStreamGetCtx(handle)
        return not status and int(owner) == self.context.handle


def _queue_copy(target: int, source: int, nbytes: int, stream: int) -> None:
    check(bindings.cuMemcpyAsync(target, source, nbytes, stream), "cuMemcpyAsync")


def gpu_count() -> int:
    try:
        driver.init()
        return int(driver.Device.count())
    except driver.Error as error:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        advice = "that nvidia-smi works" if visible is None else f"CUDA_VISIBLE_DEVICES, which is {visible!r}"
        raise DeviceError(
            f"cannot use a GPU: {error}. Check {advice}, and that this process was not forked after using CUDA."
        ) from error


def numbered_gpu(ordinal: int) -> Gpu:
    """A GPU in its primary context, the one that CuPy, PyTorch and JAX use."""
    with _opening:
        if ordinal not in _primary:
            if ordinal >= (count := gpu_count()):
                raise DeviceError(f"there is no gpu:{ordinal}: this process sees {count}, numbered from 0")
            try:
                _primary[ordinal] = Gpu(ordinal, driver.Device(ordinal).retain_primary_context())
            except driver.Error as error:
                kind = OutOfMemoryError if isinstance(error, driver.MemoryError) else DeviceError
                raise kind(f"cannot open gpu:{ordinal}: {error}. See what nvidia-smi says of it.") from error
        return _primary[ordinal]


def gpu_holding(pointer: int) -> Gpu:
    """The GPU and context in which `pointer` is valid."""
    # Memory from the stream-ordered and virtual allocators names no context.
    status, owner = bindings.cuPointerGetAttribute(_POINTER_CONTEXT, pointer)
    handle = 0 if status else int(owner)
    if handle in _by_context:
        return _by_context[handle]
    status, ordinal = bindings.cuPointerGetAttribute(_POINTER_DEVICE, pointer)
    if status:
        raise InvalidValueError(f"the array's address is not GPU memory of this process ({status.name}): was it freed?")
    primary = numbered_gpu(ordinal)
    with _opening:
        if not handle or handle in _by_context:
            return _by_context.get(handle, primary)
        # pycuda.autoinit makes a context of its own.
        current = driver.Context.get_current()
        if current is not None and current.handle == handle:
            return Gpu(ordinal, current)
    raise DeviceError(
        "the array belongs to a CUDA context that is neither the primary one nor PyCUDA's current one: "
        "allocate it after `import pycuda.autoprimaryctx`"
    )


def open_gpus() -> list[Gpu]:
    return list(_by_context.values())
