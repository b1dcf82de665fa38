"""A field: an array, the lattice it lives on and its layout."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lattice.errors import ExportError, InvalidTypeError, InvalidValueError
from lattice.fields.convert import convert, transfer
from lattice.geometry.layouts import Layout, Lexicographic, checked_layout
from lattice.geometry.storage import Storage
from lattice.runtime.array import Array
from lattice.runtime.devices import Device, find_device
from lattice.runtime.dlpack import dlpack_capsule, dlpack_device

if TYPE_CHECKING:
    from lattice.fields.lattice import Lattice


class Field:
    """Values on a lattice. Make one with `Lattice.field`, `Lattice.zeros` or `io.read_gauge`.

    np.asarray, cupy.asarray and any library's from_dlpack give the stored array, in the field's own layout
    and with no copy.
    """

    __slots__ = ("__weakref__", "_array", "_calls", "_indices", "_lattice", "_storage")

    def __init__(self, lattice: Lattice, array: Array, layout: Layout, indices: str | None = None) -> None:
        self._storage = Storage.of(
            lattice.local_extents, layout, array.shape, array.dtype, array.strides, array.alignment
        )
        site = self._storage.site
        if indices is not None and (not isinstance(indices, str) or len(indices) != len(site) or indices.strip("sc-")):
            raise InvalidValueError(
                f"indices {indices!r} do not describe a site of shape {site}: give one letter per site axis, "
                '"s" for spin, "c" for colour or "-" for neither'
            )
        self._lattice = lattice
        self._array = array
        self._indices = indices
        # Prepared calls on this field, by their arguments.
        self._calls: dict[Any, Callable[[Array], NDArray[Any]]] = {}

    @property
    def lattice(self) -> Lattice:
        return self._lattice

    @property
    def layout(self) -> Layout:
        return self._storage.layout

    @property
    def site_shape(self) -> tuple[int, ...]:
        return self._storage.site

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the stored array, which depends on the layout."""
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values, whichever byte order they are stored in."""
        return self._array.dtype.newbyteorder("=")

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def indices(self) -> str | None:
        return self._indices

    @property
    def device(self) -> str:
        """Where the values lie: "cpu" or "gpu:N"."""
        return self._array.device.name

    def to(self, device: str | None = None, *, layout: Layout | None = None) -> Field:
        """The field on `device` ("cpu", "gpu" or "gpu:N") and in `layout`: itself, if it is so already.

        Converting to a Checkerboard keeps that parity's sites, and converting from one fills in zeros.
        """
        if isinstance(device, Layout):
            raise InvalidTypeError(f"the first argument is a device: write field.to(layout={device})")
        layout = self.layout if layout is None else checked_layout(layout)
        layout.axes(self._storage.extents)
        stays = device is None or device == self.device or (device == "gpu" and self._array.device.cuda)
        destination = self._array.device if stays else find_device(str(device))
        # The GPU converts faster, so the conversion happens on that side of the move.
        if destination.cuda:
            return self._moved(destination)._converted(layout)
        return self._converted(layout)._moved(destination)

    def copy(self) -> Field:
        """A contiguous copy in the same layout and on the same device, in native byte order."""
        return self._holding(convert(self._array, self._storage, self.layout), self.layout)

    def numpy(self) -> NDArray[Any]:
        """The values as a lexicographic NumPy array: the field's own memory if it is that already."""
        field = self.to("cpu", layout=Lexicographic())
        return np.asarray(field.copy() if field._array.conjugated or field._array.negated else field)

    def gpuarray(self) -> Any:
        """The stored array as a PyCUDA GPUArray, with no copy."""
        if not self._array.device.cuda:
            raise InvalidTypeError('the field is on the CPU: move it with field.to("gpu")')
        return self._array.device.gpuarray(self._export())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self._array.device.cuda:
            raise InvalidTypeError(f'the field is on {self.device}: copy it with field.numpy() or field.to("cpu")')
        return np.array(self._export().view(), dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self._array.device.cuda:
            raise AttributeError('a field on the CPU has no CUDA interface: move it with field.to("gpu")')
        return {**self._export().interface(), "stream": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack_device(self._array)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        # All work on the field is done when `_export` returns, so the consumer's stream needs no event.
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise ExportError(f"the field is on {self.device}: move it with field.to(device) first")
        return dlpack_capsule((self.copy() if copy else self)._export(), max_version)

    def __jax_array__(self) -> Any:
        # Without this, jnp.asarray would use the CUDA interface and not keep the memory alive.
        import jax.dlpack

        array = self._array
        plain = array.is_plain and (array.jax_array is not None or not array.readonly)
        return jax.dlpack.from_dlpack(self if plain else self.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        values = np.asarray(self.to("cpu") if self._array.device.cuda else self.copy())
        return _restore, (self._lattice, values, self.layout, self._indices, self.device)

    def __repr__(self) -> str:
        return (
            f"Field(extents={self._lattice.extents}, site_shape={self.site_shape}, dtype={self.dtype}, "
            f"layout={self.layout}, device={self.device!r})"
        )

    def _holding(self, array: Array, layout: Layout) -> Field:
        return Field(self._lattice, array, layout, self._indices)

    def _moved(self, device: Device) -> Field:
        if device is self._array.device:
            return self
        return self._holding(transfer(self._array, self._storage, device), self.layout)

    def _converted(self, layout: Layout) -> Field:
        return self if layout == self.layout else self._holding(convert(self._array, self._storage, layout), layout)

    def _export(self) -> Array:
        array = self._array
        if array.conjugated or array.negated:
            raise ExportError(
                "the field is a lazily conjugated or negated view, whose memory does not hold its values: "
                "pass field.copy()"
            )
        array.device.export(array)
        return array


def _restore(lattice: Lattice, values: NDArray[Any], layout: Layout, indices: str | None, device: str) -> Field:
    return lattice.field(values, layout, indices).to(device)
