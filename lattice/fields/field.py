"""A field: an array, the lattice it lives on and its layout."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lattice.errors import ExportError, InvalidTypeError, InvalidValueError
from lattice.fields.expression import Expression, Operand, beside
from lattice.fields.form import EVERYWHERE, Form, SiteType, Stored
from lattice.fields.provenance import Source, merged, source_of
from lattice.fields.rules import checked_indices
from lattice.fields.targets import check_assignment, check_parity_is_kept, natural_layout
from lattice.geometry.extents import checked_origin
from lattice.geometry.layouts import Layout, Lexicographic, checked_layout
from lattice.geometry.storage import Storage
from lattice.runtime.array import Array
from lattice.runtime.devices import Device, find_device
from lattice.runtime.dlpack import dlpack_capsule, dlpack_device
from lattice.runtime.recent import remember

if TYPE_CHECKING:
    from lattice.fields.lattice import Lattice
    from lattice.fields.store import Store


class Field(Expression):
    """Values on a lattice. Make one with `Lattice.field`, `zeros` or `random`, `Expression.eval` or `io.read_gauge`.

    np.asarray, cupy.asarray and any library's from_dlpack give the stored array, in the field's own layout
    and with no copy.
    """

    __slots__ = ("__weakref__", "_array", "_lattice", "_storage")

    def __init__(self, lattice: Lattice, array: Array, layout: Layout, indices: str | None = None) -> None:
        self._form = field_form(
            lattice,
            layout,
            array.shape,
            array.dtype,
            array.strides,
            array.alignment,
            array.conjugated,
            array.negated,
            array.device,
            indices if indices is None or isinstance(indices, str) else repr(indices),
        )
        self._operands = (array,)
        self._lattice = lattice
        self._array = array
        self._storage: Storage = self._form.detail.storage

    @property
    def lattice(self) -> Lattice:
        return self._lattice

    @property
    def layout(self) -> Layout:
        return self._storage.layout

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the stored array, which depends on the layout."""
        return self._array.shape

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def device(self) -> str:
        """Where the values lie: "cpu" or "gpu:N"."""
        return self._array.device.name

    @property
    def source(self) -> tuple[int, ...] | None:
        """The site of the quark source that the values stem from, if that is known. It may be assigned."""
        position: tuple[int, ...] | None = self._array.source and self._array.source.position
        return position or None

    @source.setter
    def source(self, position: Iterable[int] | None) -> None:
        site = None if position is None else checked_origin(position, self._lattice.extents, "source")
        self._array.source = (self._array.source or Source())._replace(position=site)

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

    def assign(self, value: Operand) -> Self:
        """Writes a field, an expression or a number into this field's memory, which `value` may itself read."""
        source, array = value if isinstance(value, Expression) else beside(self, value), self._array
        key = self._form, source is not value and isinstance(value, int | float | complex) and not value
        if (store := source._form.calls.get(key)) is None:
            check_assignment(source._form, *key)
            store = remember(source._form.calls, key, _store(source._form, self._form.detail, array.device))
        if array.readonly:
            raise InvalidValueError("the field's memory is read-only: assign to field.copy(), or use .eval()")
        if store.would_overwrite_an_operand(source._operands, array):
            return self.assign(computed(source, self.layout, array.device, None, self.dtype))
        store(source._operands, array)
        array.source = source_of(source)
        return self

    def __setitem__(self, key: Any, value: Operand) -> None:
        """Assigns to some of the site's components, as in U[mu] = value."""
        part = viewed(self[key]).assign(value)
        is_whole = part.nbytes == self.nbytes
        self._array.source = part._array.source if is_whole else merged([self._array.source, part._array.source])

    def __iadd__(self, other: Operand) -> Self:
        return self.assign(self + other)

    def __isub__(self, other: Operand) -> Self:
        return self.assign(self - other)

    def __imul__(self, other: Operand) -> Self:
        return self.assign(self * other)

    def __itruediv__(self, other: Operand) -> Self:
        return self.assign(self / other)

    def __ipow__(self, other: Operand) -> Self:
        return self.assign(self**other)

    def __imatmul__(self, other: Operand) -> Self:
        return self.assign(self @ other)

    def copy(self) -> Field:
        """A contiguous copy in the same layout and on the same device, in native byte order."""
        return computed(self, self.layout, self._array.device, self.indices)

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
        known = self._array.source and tuple(self._array.source)
        return _restore, (self._lattice, values, self.layout, self.indices, self.device, known)

    def __repr__(self) -> str:
        return (
            f"Field(extents={self._lattice.extents}, site_shape={self.site_shape}, dtype={self.dtype}, "
            f"layout={self.layout}, device={self.device!r})"
        )

    def _moved(self, device: Device) -> Field:
        if device is self._array.device:
            return self
        result = device.empty(self.shape, self.dtype)
        result.source = self._array.source
        plain = self._array if self._array.is_plain else self.copy()._array
        mover = device if device.cuda else plain.device
        if mover.cuda:
            mover.copy(result, plain)
        return Field(self._lattice, result, self.layout, self.indices)

    def _converted(self, layout: Layout) -> Field:
        return self if layout == self.layout else computed(self, layout, self._array.device, self.indices)

    def _export(self) -> Array:
        array = self._array
        if array.conjugated or array.negated:
            raise ExportError(
                "the field is a lazily conjugated or negated view, whose memory does not hold its values: "
                "pass field.copy()"
            )
        array.device.export(array)
        return array


def viewed(chosen: Expression) -> Field:
    """Some of a field's components, field[key], as a field in the same memory."""
    form, (array,) = chosen._form, chosen._operands
    storage = form.inputs[0].detail.storage
    assert form.lattice
    before, after = ((slice(None),) * len(axes) for axes in storage.layout.axes(storage.extents))
    return Field(form.lattice, array.part((*before, *form.detail, *after)), storage.layout, chosen.indices)


def evaluated(expression: Expression, layout: Layout | None, device: str | None) -> Field:
    form = expression._form
    if form.lattice is None:
        raise InvalidValueError("the expression has no field in it, and so no lattice: assign it to a field")
    if form.device and device not in (None, form.device.name, form.device.name[:3]):
        raise InvalidValueError(f"the operands lie on {form.device.name}: write .eval().to({device!r})")
    if layout is not None:
        check_parity_is_kept(form, checked_layout(layout))
    elif (layout := form.calls.get(natural_layout)) is None:
        layout = remember(form.calls, natural_layout, natural_layout(form))
    return computed(expression, layout, form.device or find_device(device or "cpu"), form.site.indices)


def computed(
    expression: Expression, layout: Layout, device: Device, indices: str | None, dtype: np.dtype[Any] | None = None
) -> Field:
    """A new contiguous field with the expression's values at the sites that `layout` holds."""
    form = expression._form
    assert form.lattice
    key = layout, device, dtype = layout, device, form.site.dtype if dtype is None else dtype
    if (prepared := form.calls.get(key)) is None:
        storage = Storage.contiguous(form.lattice.local_extents, layout, form.site.shape, dtype)
        prepared = remember(form.calls, key, (_store(form, Stored(storage), device), storage.shape))
    store, shape = prepared
    array = device.empty(shape, dtype)
    store(expression._operands, array)
    array.source = source_of(expression)
    return Field(form.lattice, array, layout, indices)


def _store(form: Form, target: Stored, device: Device) -> Store:
    # The code generator is imported on first use, as it would double our share of `import lattice`.
    from lattice.fields.store import Store

    return Store(form, target, device)


@functools.lru_cache(maxsize=4096)
def field_form(
    lattice: Lattice,
    layout: Layout,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    strides: tuple[int, ...],
    alignment: int,
    conjugated: bool,
    negated: bool,
    device: Device,
    indices: str | None,
) -> Form:
    """Cached, as scripts wrap arrays within their loops."""
    storage = Storage.of(lattice.local_extents, layout, shape, dtype, strides, alignment)
    support = EVERYWHERE if storage.only_parity is None else 1 << storage.only_parity
    site = SiteType(storage.site, dtype.newbyteorder("="), checked_indices(indices, storage.site), support)
    return Form("field", Stored(storage, conjugated, negated), site, lattice, device)


def _restore(
    lattice: Lattice, values: NDArray[Any], layout: Layout, indices: str | None, device: str, source: Any = None
) -> Field:
    field = lattice.field(values, layout, indices)
    field._array.source = source and Source(*source)
    return field.to(device)
