"""Plans and launches the one kernel that hops quarks along links (see templates/qcd/stencil.j2).

Extents and strides are compiled in: an ensemble has one lattice, and a solve applies the kernel thousands of times.
"""

import functools
import math
import struct
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from lattice.codegen.cells import Cell, Variant, cell_of
from lattice.codegen.index_map import ceil_div
from lattice.fields.expression import Expression
from lattice.fields.field import Field, computed
from lattice.fields.gammas import spin_matrix
from lattice.fields.lattice import Lattice
from lattice.fields.targets import layout_of_all_sites, natural_layout
from lattice.geometry.layouts import Layout, Lexicographic, Simd
from lattice.geometry.storage import Storage
from lattice.qcd import tuning
from lattice.runtime.devices import Device
from lattice.runtime.render import Launch, Program, Start
from lattice.solver.sweeps import Job

# How the clover term enters: not at all, times `own`, or inverted and times everything.
Mode = IntEnum("Mode", ["PLAIN", "CLOVER", "INVERSE"], start=0)

_pack = struct.Struct("6Q2q3d").pack
# Of a quark's site, by its rank: the axes of spin and colour, and of the column's two indices. The solver's has rank 3.
_QUARK_AXES = {1: (None, 0, None, None), 2: (0, 1, None, None), 3: (0, 1, 2, None), 4: (0, 2, 3, 1)}
_NARROW_LIMIT = 2**31
# Of a thread's number: its extent, its place in the template's `Point`, and its weight there.
_Digit = tuple[int, int, int]


class Stencil(NamedTuple):
    """It computes in the precision of its links. With no `gammas` it hops in space alone."""

    links: Field
    clover: Field | None = None
    inverse: Field | None = None
    gammas: bool = True

    def job(
        self,
        out: Field,
        source: Field,
        hop: float,
        own: Field,
        diagonal: float,
        mode: Mode = Mode.PLAIN,
        dagger: bool = False,
        gate: int = 0,
    ) -> Job:
        """out = hop * the hops from `source` + diagonal * own. Only `own` may be `out`, which may be a checkerboard."""
        fields = out, source, own, self.links, self.clover
        storages = tuple([None if field is None else field._storage for field in fields])
        term = self.inverse if mode == Mode.INVERSE else self.clover
        pointers = [0 if field is None else field._array.pointer for field in (*fields[:4], term)]
        numbers = gate, out._storage.only_parity or 0, mode, hop, diagonal, -1 if dagger else 1
        return _prepared(out._array.device, self.gammas, storages), _pack(*pointers, *numbers)


def whole_layout(quark: Expression) -> Layout:
    """Its own, unless that holds one parity alone."""
    return layout_of_all_sites([quark.layout if isinstance(quark, Field) else natural_layout(quark._form)])


def readable(quark: Expression, device: Device, layout: Layout) -> Field:
    """The quark itself if the kernel can take it as it lies, or else a copy: in that layout, if the kernel has it."""
    if isinstance(quark, Field) and quark.layout == layout and is_addressable(quark):
        return quark
    dtype = np.result_type(quark.dtype, np.complex64)
    return computed(quark, Lexicographic() if isinstance(layout, Simd) else layout, device, quark.indices, dtype)


def blank_like(field: Field, layout: Layout, dtype: np.dtype[Any], indices: str | None = None) -> Field:
    shape = field.shape if layout == field.layout else layout.shape(field.lattice.extents, field.site_shape)
    return Field(field.lattice, field._array.device.empty(shape, dtype), layout, indices)


def is_addressable(field: Field) -> bool:
    array = field._array
    unit = array.dtype.itemsize
    is_plain = array.dtype.kind == "c" and array.dtype.isnative and not (array.conjugated or array.negated)
    is_aligned = not array.pointer % (unit if array.device.cuda else unit // 2)
    return is_plain and is_aligned and not isinstance(field.layout, Simd) and not math.gcd(*array.strides) % unit


def solver_strides(extents: tuple[int, ...], layout: Layout, site: tuple[int, ...], cuda: bool) -> tuple[int, ...]:
    """In numbers, for a layout whose site axes come last. On a GPU x runs fastest, so a warp reads adjacent bytes."""
    shape = layout.shape(extents, site)
    order, x = list(range(len(shape))), len(shape) - len(site) - 1
    if cuda:
        order.append(order.pop(x))
    return tuple(math.prod(shape[later] for later in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def blank_in_solver_order(lattice: Lattice, layout: Layout, site: tuple[int, ...], dtype: Any, device: Device) -> Field:
    """For links and clover terms."""
    array = device.empty(layout.shape(lattice.extents, site), np.dtype(dtype))
    strides = tuple(array.dtype.itemsize * n for n in solver_strides(lattice.extents, layout, site, device.cuda))
    return Field(lattice, replace(array, strides=strides), layout)


class _Access(NamedTuple):
    """Strides in numbers: of the parity, of x, y, z, t and the column's two indices, and within a site."""

    cell: Cell
    halves_x: bool
    parity: int
    axes: tuple[int, ...]
    words: tuple[int, ...]

    @classmethod
    def of(cls, storage: Storage, is_quark: bool) -> "_Access":
        unit = storage.dtype.itemsize
        lattice = {axis.dimension: stride // unit for axis, stride in storage.lattice_axes()}
        words, columns = [stride // unit for _, stride in storage.site_axes()], [0, 0]
        if is_quark:
            spin, colour, *columns = (0 if axis is None else words[axis] for axis in _QUARK_AXES[len(words)])
            words = [spin, colour, 0]
        axes = (*(lattice[dimension] for dimension in range(4)), *columns)
        return cls(cell_of(storage.dtype), storage.layout.halves_x, lattice.get(None, 0), axes, tuple(words))


@functools.lru_cache(maxsize=256)
def _prepared(device: Device, has_gammas: bool, storages: tuple[Any, ...]) -> Start:
    return device.starter(plan_stencil(storages, has_gammas, None if device.cuda else device.vector_bytes))


def plan_stencil(storages: tuple[Any, ...], has_gammas: bool, vector_bytes: int | None) -> Launch:
    """For the storages of out, source, own, the links and the clover term. Only a CPU has vectors."""
    out, source, _, links, _ = storages
    spins, colours, *columns = (1 if axis is None else out.site[axis] for axis in _QUARK_AXES[len(out.site)])
    one_parity = out.only_parity is not None
    extents = [out.extents[0] // (1 + one_parity), *out.extents[1:], *columns]
    names = "out", "source", "own", "links", "clover"
    accesses = {name: own and _Access.of(own, n < 3) for n, (name, own) in enumerate(zip(names, storages, strict=True))}
    steps = [abs(step) for step in accesses["source"].axes]
    columns_are_near = max(columns) > 1 and max(steps[4:]) < steps[0]
    if vector_bytes is None:
        shape = _gpu_shape(columns[0] if columns_are_near else 0, links.dtype.char == "F", has_gammas)
        lanes, is_split = shape.lanes, shape.split
        sites, others = _tiled(extents, shape.tile, source.site_bytes + links.site_bytes * (1 + one_parity))
    else:
        shape, is_split, columns_are_near = tuning.SMEARING_ONE, False, True
        lanes = math.gcd(columns[0], min(vector_bytes, 32) // (links.dtype.itemsize // 2))
        sites, others = [(extents[n], n, 1) for n in range(4)], []
    by_column = [(columns[0] // lanes, 4, lanes), (columns[1], 5, 1)]
    digits = [(1 + is_split, 6, 1), *(by_column + sites if columns_are_near else sites + by_column), *others]
    items = math.prod(extent for extent, _, _ in digits)
    reach = max(abs(bound) // own.dtype.itemsize for own in storages if own for bound in own.byte_bounds)
    variant = Variant(
        **accesses,
        extents=out.extents,
        spins=spins // (1 + is_split),
        split=is_split,
        colours=colours,
        gammas=_gamma_rows() if has_gammas else None,
        one_parity=one_parity,
        digits=tuple(digit for digit in digits if digit[0] > 1),
        items=items,
        lanes=lanes,
        wide=max(reach, items + shape.threads) >= _NARROW_LIMIT,
        threads=shape.threads,
        resident=shape.resident if colours <= 3 else 1,
    )
    program = Program("qcd", "stencil", vector_bytes is None, variant, is_shared=True)
    return Launch(program, b"", ceil_div(items, shape.threads), shape.threads)


def _gpu_shape(near_columns: int, is_single: bool, has_gammas: bool) -> tuning.StencilShape:
    if not near_columns:
        return tuning.ONE[is_single] if has_gammas else tuning.SMEARING_ONE
    # Only the solver's own vectors meet single-precision links, and their pairs of columns are aligned.
    return tuning.PAIRS if is_single and not near_columns % 2 else tuning.MANY[is_single]


def _tiled(extents: list[int], most: tuple[int, ...], site_bytes: int) -> tuple[list[_Digit], list[_Digit]]:
    """The digits within a tile and those beyond it, fastest first."""
    tile = [max(_divisors(extent, limit)) for extent, limit in zip(extents, most, strict=False)]
    X, Y, Z, T = [extent // size for extent, size in zip(extents, tile, strict=False)]
    room = tuning.SLICE_BYTES // (site_bytes * extents[0] * tile[1] * tile[2])

    def faces(patch: tuple[int, int]) -> float:
        """Per site, the neighbours that are fetched twice."""
        return sum(
            (count < whole) / (count * size) for count, whole, size in zip(patch, (Y, Z), tile[1:], strict=False)
        )

    y, z = min(((y, z) for y in _divisors(Y, room) for z in _divisors(Z, room // y)), key=faces)
    inner = [(size, n, 1) for n, size in enumerate(tile)]
    patch = [(count, n, tile[n]) for n, count in enumerate((X, y, z, T))]
    return inner, [*patch, (Y // y, 1, y * tile[1]), (Z // z, 2, z * tile[2])]


def _divisors(number: int, most: int) -> list[int]:
    return [n for n in range(1, min(number, max(most, 1)) + 1) if not number % n]


@functools.cache
def _gamma_rows() -> tuple[tuple[int, ...], ...]:
    """For each direction, and rows 0 and 1 of its matrix: the column that is not zero, and the power of i there."""
    matrices = [spin_matrix(f"g{axis}") for axis in "xyzt"]
    places = [[(row, int(abs(matrix[row]).argmax())) for row in (0, 1)] for matrix in matrices]
    return tuple(
        tuple(number for place in own for number in (place[1], [1, 1j, -1, -1j].index(matrix[place])))
        for matrix, own in zip(matrices, places, strict=True)
    )
