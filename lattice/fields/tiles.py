"""Plans the kernel that every expression runs in: fetch a tile of sites, run the body, hand the cells to a sink."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lattice.codegen import limits
from lattice.codegen.arguments import Member, Table, pack_geometry
from lattice.codegen.body import Body
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit
from lattice.codegen.load import Load
from lattice.codegen.tables import Tables, common_step
from lattice.fields import block_shape
from lattice.fields.block_shape import Words
from lattice.fields.lowering import Lowering, Source
from lattice.fields.traversal import CELL_BYTES, Traversal, count
from lattice.fields.tuning import TileTuning
from lattice.geometry.addressing import Addressing
from lattice.geometry.storage import Storage
from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.render import Launch, Program

_pack_pointer, _NO_POINTER = struct.Struct("Q").pack, bytes(8)


class Sink(Protocol):
    """What takes the cells. Its template defines the macros `members`, and `tile_sink` or `flat_sink`."""

    @property
    def template(self) -> str: ...

    @property
    def cells_kept(self) -> int:
        """Its own doubles in a block's shared memory."""


class _Place(NamedTuple):
    """What is compiled in of an addressing and its shift."""

    split: tuple[bool, ...]
    shifted: bool
    by_parity: bool
    one_parity: bool


class _Fetch(NamedTuple):
    words: Words
    place: int
    first_cell: int
    # On the CPU, four seats at a time.
    in_quads: bool


@dataclass(frozen=True)
class _Variant:
    geometry: tuple[str, ...]
    wide: bool
    dimensions: int
    lattice_rank: int
    line_dimensions: tuple[int, ...]
    march_dimensions: tuple[int, ...]
    one_parity: bool
    overshot: int | None
    width: int
    steps: int
    pitch: int
    cell_count: int
    scalar_count: int
    # The sink's comes first.
    places: tuple[_Place, ...]
    fetches: tuple[_Fetch, ...]
    block: block_shape.BlockShape
    random: bool
    sink: Sink


@dataclass(frozen=True, eq=False)
class TilePlan:
    launch: Launch
    tables: NDArray[np.int64]
    # The places among the expression's operands of each fetch's field, and of the numbers and constant arrays.
    fields: tuple[int | None, ...]
    scalars: tuple[int, ...]
    constants: tuple[int, ...]
    read_bytes: int
    site_bytes: int
    tasks: int


class TilePlanner:
    """A sink first adds what it needs to `tables` and `members`, and then calls `plan`.

    Until then it may split `traversal` anew. Flat arrays need no tile in memory, and get a skeleton of their own.
    """

    def __init__(self, lowering: Lowering, body: Body, traversal: Traversal, tuning: TileTuning) -> None:
        self._lowering, self._body, self.traversal, self._tuning = lowering, body, traversal, tuning
        self._space, self._flat = lowering.space, lowering.space.mode == "flat"
        self.tables = Tables(body.tables)
        self.members: dict[str, Member] = {}
        known = list(lowering.sources)
        self._sources = [known[fetch.source] for fetch in body.fetches]
        self._places = list(dict.fromkeys(map(_place_key, self._sources)))
        self._fetches = tuple(
            _Fetch(
                self.words(f"source{n}", source.storage, source.addressing, fetch.offsets),
                1 + self._places.index(_place_key(source)),
                fetch.first_cell,
                not tuning.cuda and traversal.seats % 4 == 0 and _is_plain_floats(source),
            )
            for n, (source, fetch) in enumerate(zip(self._sources, body.fetches, strict=True))
        )
        self._arrays = [fetch.words for fetch in self._fetches]
        self._pitch = 1 if self._flat else block_shape.pitch(self._arrays, traversal.seats, tuning)

    @property
    def read_bytes(self) -> int:
        points = math.prod(self._space.extents)
        return sum(s.dtype.itemsize * (points if s.only_parity is None else points // 2) for s in self._words_read())

    def words(self, name: str, storage: Storage | None, addressing: Addressing, offsets: Sequence[int]) -> Words:
        load, seats = None, self.traversal.seats
        if storage:
            steps = [stride for extent, stride in zip(storage.shape, storage.strides, strict=True) if extent > 1]
            load = Load.of(storage.dtype, aligned_to=[storage.alignment, *steps] if self._tuning.cuda else [])
        adjacent = addressing.adjacent_sites(self._space.extents) if len(offsets) > 1 else seats
        if self._flat:
            offset = "0"
        elif (step := common_step(offsets)) is None:
            offset = self.tables.stored(offsets, "word")
        else:
            self.members |= {f"{name}_first_word": offsets[0], f"{name}_word_step": step}
            is_dense = load and step == load.nbytes
            offset = f"g.{name}_first_word + word * {step if is_dense else f'g.{name}_word_step'}"
        return Words(load, len(offsets), seats if seats % adjacent else adjacent, offset)

    def block(self, cells_kept: int, sink_registers: int) -> block_shape.BlockShape:
        shared = self._body, self._arrays, self.traversal.seats, self._shared_bytes(cells_kept)
        return (block_shape.flat if self._flat else block_shape.choose)(*shared, sink_registers, self._tuning)

    def plan(self, sink: Sink, sink_addressing: Addressing, sink_registers: int = 0, blocks: int = 0) -> TilePlan:
        """`blocks` is for a sink whose launches each take a part of the lines."""
        lowering, traversal, cuda = self._lowering, self.traversal, self._tuning.cuda
        blocks = blocks or traversal.line_tiles * traversal.splits
        keys = [] if self._flat else [(sink_addressing, ()), *self._places]
        places = tuple(self._place(n, *key) for n, key in enumerate(keys))
        declarations, geometry = pack_geometry(**self._traversal_members(blocks), **self.members)
        limits.ARGUMENT_BYTES.check(len(geometry) + 8 * len(self._fetches) + 16 * len(lowering.scalars))
        block = self.block(sink.cells_kept, sink_registers)
        routines = [routine for stage in self._body.stages for routine in stage]
        variant = _Variant(
            geometry=declarations,
            wide=max(count(traversal.lines), count(traversal.march), *self._space.extents) >= NARROW_INDEX_LIMIT,
            dimensions=len(self._space.extents),
            lattice_rank=self._space.lattice_rank,
            line_dimensions=tuple(piece.dimension for piece in traversal.lines),
            march_dimensions=tuple(piece.dimension for piece in traversal.march),
            one_parity=traversal.parity is not None,
            overshot=traversal.overshot,
            width=traversal.width,
            steps=traversal.steps,
            pitch=self._pitch,
            cell_count=self._body.cell_count,
            scalar_count=2 * len(lowering.scalars),
            places=places,
            fetches=self._fetches,
            block=block,
            random=any("philox" in line for routine in routines for line in routine.statements),
            sink=sink,
        )
        program = Program(
            "fields", "flat" if self._flat else "tile", cuda, variant, lowering.algebra.graph.reproducible
        )
        batches = math.prod(self._space.extents[self._space.lattice_rank :])
        return TilePlan(
            Launch(
                program, geometry, blocks, block.threads, self._shared_bytes(sink.cells_kept) * cuda, traversal.cluster
            ),
            self.tables.array(),
            fields=tuple(source.operand for source in self._sources),
            scalars=tuple(lowering.scalars),
            constants=tuple(lowering.constants),
            read_bytes=self.read_bytes,
            site_bytes=batches * sum(storage.dtype.itemsize for storage in self._words_read()),
            tasks=self._body.tasks,
        )

    def _words_read(self) -> list[Storage]:
        """The storage of each word that a point reads, once however it is shifted."""
        pairs = zip(self._sources, self._body.fetches, strict=True)
        words = {(source.operand, offset): source.storage for source, fetch in pairs for offset in fetch.offsets}
        return [storage for storage in words.values() if storage]

    def _shared_bytes(self, cells_kept: int) -> int:
        offset_rows = 1 + len(self._places) + bool(self.traversal.march)
        tile = 0 if self._flat else self._body.cell_count * self._pitch + offset_rows * self.traversal.seats
        return CELL_BYTES * (tile + cells_kept)

    def _traversal_members(self, blocks: int) -> dict[str, Member]:
        traversal = self.traversal
        # A GPU's blocks take the tiles in turns. Those that run together are then neighbours, and share the cache.
        in_turns = self._tuning.cuda
        march: dict[str, Member] = {
            "march_count": count(traversal.march),
            "splits": Digit(traversal.splits, traversal.steps if in_turns else traversal.span),
            "tile_step": traversal.steps * (traversal.splits if in_turns else 1),
            "blocks": blocks,
            "span": count(traversal.march) if in_turns else traversal.span,
        }
        if self._flat:
            return march
        digits = {
            f"{name}{n}": Digit(piece.extent, piece.weight)
            for name, pieces in (("line", traversal.lines), ("march", traversal.march))
            for n, piece in enumerate(pieces)
        }
        lines: dict[str, Member] = {"extents": _table(self._space.extents), "line_count": count(traversal.lines)}
        return {**lines, **march, "parity": traversal.parity or 0, **digits}

    def _place(self, number: int, addressing: Addressing, shift: tuple[int, ...]) -> _Place:
        name, steps = f"place{number}", addressing.steps
        self.members[f"{name}_strides"] = _table([step.stride for step in steps])
        self.members |= {
            f"{name}_period{d}": Digit(s.period, s.fine_stride) for d, s in enumerate(steps) if s.period > 1
        }
        if shift:
            self.members[f"{name}_shift"] = _table(shift)
        if addressing.parity_stride:
            self.members[f"{name}_parity_stride"] = addressing.parity_stride
        if addressing.only_parity is not None:
            self.members[f"{name}_parity"] = addressing.only_parity
        split = tuple(step.period > 1 for step in steps)
        return _Place(split, bool(shift), bool(addressing.parity_stride), addressing.only_parity is not None)


class TileKernel:
    """A compiled plan. It packs the structure `Pointers` of templates/fields/head.j2, up to the sink's members."""

    def __init__(self, plan: TilePlan, device: Device) -> None:
        self.start = device.starter(plan.launch)
        self._plan, self._device = plan, device
        self._tables = device.upload(plan.tables)
        self._fields = plan.fields or (None,)
        self._constants = self._uploaded(b"", self._tables)

    def arguments(self, operands: Sequence[Any]) -> tuple[bytes, list[Array]]:
        """The packed members, and the arrays that they point to."""
        plan, (content, packed, constants), arrays = self._plan, self._constants, []
        if plan.constants:
            if (now := b"".join([operands[place].content for place in plan.constants])) != content:
                _, packed, constants = self._constants = self._uploaded(now, self._device.upload(np.frombuffer(now)))
            arrays.append(constants)
        for place in self._fields:
            if place is None:
                packed += _NO_POINTER
            else:
                arrays.append(array := operands[place])
                packed += _pack_pointer(array.pointer)
        for place in plan.scalars:
            packed += operands[place].content
        return packed, arrays

    def _uploaded(self, content: bytes, constants: Array) -> tuple[bytes, bytes, Array]:
        return content, _pack_pointer(self._tables.pointer) + _pack_pointer(constants.pointer), constants


def _table(values: Sequence[int]) -> Table:
    return Table(np.array(values, np.int64), len(values))


def _is_plain_floats(source: Source) -> bool:
    return source.storage is not None and source.storage.dtype.kind != "i" and source.addressing.only_parity is None


def _place_key(source: Source) -> tuple[Addressing, tuple[int, ...]]:
    return source.addressing._replace(words=()), source.shift
