"""Plans the inner products of two groups of vectors: partial matrices, and the kernel that finishes them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.arguments import pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, IndexMap, ceil_div, even_chunk, floor_log2
from lattice.codegen.load import SUM_BYTES, Load
from lattice.errors import InvalidValueError
from lattice.fields.operands import WIDE_DTYPES
from lattice.geometry.addressing import Addressing
from lattice.linalg.gpu_shapes import cost
from lattice.linalg.groups import Group
from lattice.linalg.problem import Matrix, Problem, strided
from lattice.linalg.product import NO_TERMS, ProductPlan
from lattice.linalg.rows import Rows, has_parity, parities_of, slice_sites
from lattice.linalg.spins import SPINS, needed_regions, term_tables
from lattice.linalg.tuning import ProductTuning
from lattice.linalg.waves import Waves
from lattice.reduce.momenta import Momenta
from lattice.runtime.array import WIDEST_LOAD
from lattice.runtime.hardware import WARP
from lattice.runtime.render import Launch, Program

_FINISH_THREADS = 256
_MOST_BATCHES = 1 << 24
# A step's results pass through pinned memory, which gets this share of the limit on scratch.
_STAGING_SHARE = 8


class Request(NamedTuple):
    """An inner product's checked arguments, other than its vectors and scales."""

    conj: bool
    dtype: np.dtype[Any]
    axis: int | None = None
    origin: tuple[int, ...] | None = None
    momenta: Momenta | None = None
    gammas: NDArray[np.complex128] | None = None
    spin_axis: int | None = None


class Step(NamedTuple):
    """One launch of each kernel."""

    product: Launch
    first_batch: int
    finish: Launch
    slices: slice
    # In the order of their waves.
    momenta: slice
    entries: tuple[int, ...]


@dataclass(frozen=True)
class _Finish:
    geometry: tuple[str, ...]
    wide: bool
    load: Load
    partial_parts: int
    symmetric: bool
    hermitian: bool
    has_momenta: bool
    has_phases: bool
    has_gammas: bool
    threads: int = _FINISH_THREADS


class InnerPlan:
    """A *job* is one wave on one slice. Its batches are the open coordinates and the pieces, each cut into splits."""

    def __init__(self, left: Group, right: Group, same: bool, request: Request, tuning: ProductTuning) -> None:
        self._request, self._tuning, self.groups = request, tuning, (left, right)
        axis, extents = request.axis, left.storage.extents
        origin = request.origin or (0,) * len(extents)
        self.waves = waves = (
            None if axis is None or not request.momenta else Waves(request.momenta, axis, left.storage, origin)
        )
        self._wave_count, self._opens = (waves.count, waves.open_extent) if waves else (1, 1)
        self.shape = (
            len(request.momenta or [0]),
            1 if request.gammas is None else len(request.gammas),
            1 if axis is None else extents[axis],
            len(left.members),
            len(right.members),
        )
        fixed = [d for d in (axis, waves.open if waves else None) if d is not None]
        rows = Rows([left.storage, right.storage], fixed, waves.moving if waves else (), request.spin_axis)
        if (count := self.shape[2] * self._wave_count * self._opens * rows.most_pieces) > _MOST_BATCHES:
            raise InvalidValueError(
                f"these slices and momenta need {count:,} products, and the limit is {_MOST_BATCHES:,}: take fewer"
            )
        self._addressings = [Addressing.of(left.storage), Addressing.of(right.storage)]
        self._weights = waves.addressing(left.storage.site) if waves else None
        self.batches = self._batches(rows, slice_sites(extents, fixed, origin))
        self.product = ProductPlan(self._problem(rows, same), tuning)
        self._job_batches = self.batches[0, 0].size // self.batches.shape[-1]
        self._choose_steps()
        self.batches = self.batches.reshape(-1, self.batches.shape[-1])
        self.batch_bytes = self._splits * self._matrix_bytes
        self.batches[:, 2] = np.arange(len(self.batches)) * self.batch_bytes
        self.steps = list(self._steps())
        self.scratch_bytes = self._step_slices * self._step_waves * self._job_batches * self.batch_bytes

    def spin_offsets(self, side: int) -> list[int]:
        axis = self._request.spin_axis
        return [0] if axis is None else [s * self._addressings[side].words[axis][1] for s in range(SPINS)]

    def finish_tables(self) -> list[NDArray[Any] | None]:
        waves, gammas = self.waves, self._request.gammas
        momenta = [np.column_stack([waves.places, waves.wave_of]), waves.open_phases()] if waves else [None, None]
        return [*momenta, *([None, None] if gammas is None else term_tables(gammas, *self.shape[3:]))]

    def _batches(self, rows: Rows, sites: NDArray[np.int64]) -> NDArray[np.int64]:
        """Of shape (slices, waves, open coordinates, pieces, 4)."""
        parities = parities_of(*(group.storage for group in self.groups))
        corners = rows.corners(sites, parities)[:, None]
        batches = np.zeros((len(sites), self._wave_count, *corners.shape[2:-1], 4), np.int64)
        for side, addressing in enumerate(self._addressings):
            batches[..., side] = addressing.site_offsets(corners)
        if self.waves and self._weights:
            firsts = self.waves.wave_bytes * np.arange(self._wave_count)
            batches[..., 3] = self._weights.site_offsets(corners) + firsts[:, None, None]
        batches[..., 3] = np.where(has_parity(corners, parities), batches[..., 3], NO_TERMS)
        return batches

    def _problem(self, rows: Rows, same: bool) -> Problem:
        request, matrices, sizes = self._request, [], []
        for side, (group, addressing) in enumerate(zip(self.groups, self._addressings, strict=True)):
            spins, storage = self.spin_offsets(side), group.storage
            alignment = math.gcd(storage.alignment, int(np.gcd.reduce(self.batches[..., side], axis=None)), *spins)
            lines = group.lines((len(spins), spins[len(spins) > 1]))
            conjugated = group.conjugated != (request.conj and side == 0)
            matrices.append(Matrix(storage.dtype, alignment, lines, rows.axis(addressing), conjugated))
            sizes.append(len(spins) * len(group.members))
        weights = self._weights and Matrix(WIDE_DTYPES["c"], WIDEST_LOAD, strided(), rows.axis(self._weights))
        dtype = WIDE_DTYPES["c" if weights or any(matrix.parts > 1 for matrix in matrices) else "f"]
        self._matrix_bytes = math.prod(sizes) * dtype.itemsize
        target = Matrix(
            dtype, dtype.itemsize, strided((sizes[0], sizes[1] * dtype.itemsize)), strided((sizes[1], dtype.itemsize))
        )
        symmetric = same and request.gammas is None and not (self.waves and self.waves.moving)
        whole = Problem(
            "inner", matrices[0], matrices[1], target, sizes[0], sizes[1], rows.count, weights, None, symmetric, same
        )
        if request.gammas is None:
            return whole
        return min(whole, whole._replace(regions=needed_regions(request.gammas, *self.shape[3:])), key=cost)

    def _choose_steps(self) -> None:
        room, waves, slices = self._tuning.scratch_bytes, self._wave_count, self.shape[2]
        job_bytes = self._job_batches * self._matrix_bytes
        result_bytes = math.prod(self.shape) * self._request.dtype.itemsize // (slices * waves)
        jobs = max(1, room // max(job_bytes, _STAGING_SHARE * result_bytes))
        self._step_slices, self._step_waves = even_chunk(slices, max(1, jobs // waves)), even_chunk(waves, jobs)
        jobs = self._step_slices * self._step_waves
        self._splits = self.product.splits(jobs * self._job_batches, room // (jobs * job_bytes))

    def _steps(self) -> Iterator[Step]:
        wave_of, total = self.waves.wave_of if self.waves else np.zeros(1), self._wave_count
        launches: dict[int, Launch] = {}
        for first_slice in range(0, self.shape[2], self._step_slices):
            slices = slice(first_slice, min(first_slice + self._step_slices, self.shape[2]))
            for first_wave in range(0, total, self._step_waves):
                waves = min(self._step_waves, total - first_wave)
                momenta = slice(*np.searchsorted(wave_of, [first_wave, first_wave + waves]).tolist())
                entries = (momenta.stop - momenta.start, self.shape[1], slices.stop - first_slice, *self.shape[3:])
                if (count := entries[2] * waves * self._job_batches) not in launches:
                    launches[count] = self.product.launch(count, self._splits, self._matrix_bytes)
                finish = self._finish(
                    entries, first_slice=first_slice, first_wave=first_wave, first_momentum=momenta.start
                )
                first_batch = (first_slice * total + first_wave) * self._job_batches
                yield Step(launches[count], first_batch, finish, slices, momenta, entries)

    def _finish(self, entries: tuple[int, ...], **firsts: int) -> Launch:
        problem, request, count = self.product.problem, self._request, math.prod(entries)
        matrices = self._job_batches * self._splits
        # Lanes share an entry until there are threads enough for the whole GPU.
        spare = self._tuning.processors * 4 * _FINISH_THREADS // count
        width = _FINISH_THREADS >> floor_log2(max(1, min(WARP, spare, matrices // 2)))
        declarations, geometry = pack_geometry(
            entries=IndexMap(tuple(Digit(extent, 0) for extent in entries)),
            entry_count=count,
            width_bits=floor_log2(width),
            waves=self._wave_count,
            job_matrices=matrices,
            open=Digit(matrices // self._opens, self._opens),
            matrix_size=self._matrix_bytes // problem.sum_bytes,
            pitch=len(self.spin_offsets(1)) * self.shape[4],
            **firsts,
        )
        parts = problem.sum_bytes // SUM_BYTES
        variant = _Finish(
            geometry=declarations,
            wide=count >= NARROW_INDEX_LIMIT,
            load=Load.of(request.dtype),
            partial_parts=parts,
            symmetric=problem.symmetric,
            hermitian=problem.symmetric and request.conj and parts > 1,
            has_momenta=self.waves is not None,
            has_phases=self._opens > 1,
            has_gammas=request.gammas is not None,
        )
        program = Program("linalg", "finish", self._tuning.cuda, variant)
        return Launch(program, geometry, ceil_div(count, width), _FINISH_THREADS)
