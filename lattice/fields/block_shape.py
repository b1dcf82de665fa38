"""Shares a tile's work among the threads of a GPU block, within its registers and shared memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lattice.codegen.body import Body, Routine
from lattice.codegen.index_map import ceil_div
from lattice.codegen.load import Load
from lattice.fields.tuning import TileTuning
from lattice.runtime.hardware import WARP

_BANKS = 16
_MULTIPROCESSOR_REGISTERS, _MULTIPROCESSOR_THREADS, _RESERVED_SHARED_BYTES = 65536, 1536, 1024
_LEAST_FETCH_REGISTERS = 32


class Words(NamedTuple):
    """How a tile's values of one array are moved. Items run over `adjacent` seats, then words, then the other seats."""

    # None for a position.
    load: Load | None
    per_site: int
    adjacent: int
    # C++ for the offset of `word` within a site.
    offset: str

    @property
    def registers(self) -> int:
        """With its address, which is ready before it. A value that is assembled from pieces takes one for each."""
        return max(3, self.load.nbytes // min(self.load.unit, 4)) if self.load else 2


class Rounds(NamedTuple):
    """Consecutive loads of each thread from one array."""

    array: int
    first: int
    length: int


class BlockShape(NamedTuple):
    # Each routine with the thread that takes its first item.
    stages: tuple[tuple[tuple[Routine, int], ...], ...]
    threads: int = 1
    # The blocks that a multiprocessor holds, which sets the registers that the compiler may use.
    resident: int = 1
    # The loads that a thread has in flight together.
    flights: tuple[tuple[Rounds, ...], ...] = ()


def choose(
    body: Body, arrays: Sequence[Words], seats: int, shared_bytes: int, sink_registers: int, tuning: TileTuning
) -> BlockShape:
    if not tuning.cuda:
        return BlockShape(tuple(_dealt(stage, seats, 1) for stage in body.stages))
    fitting = _blocks_that_fit(shared_bytes, tuning)

    def blocks_with(threads: int, fetch_registers: int) -> int:
        registers = max(2 * body.registers, fetch_registers + sink_registers) + tuning.spare_registers
        return max(1, min(fitting, min(_MULTIPROCESSOR_REGISTERS // registers, _MULTIPROCESSOR_THREADS) // threads))

    # A second block gains more than further threads or one long flight do.
    few, many = tuning.threads
    wants_many = fitting * few < tuning.least_threads or seats >= many
    threads = many if wants_many and blocks_with(many, _LEAST_FETCH_REGISTERS) >= min(fitting, 2) else few
    whole_tile = sum(words.registers * ceil_div(seats * words.per_site, threads) for words in arrays)
    in_one_flight = blocks_with(threads, min(whole_tile, tuning.fetch_registers))
    resident = max(in_one_flight, min(2, blocks_with(threads, _LEAST_FETCH_REGISTERS)))
    room = min(_MULTIPROCESSOR_REGISTERS // (threads * resident), 255) - sink_registers - tuning.spare_registers
    stages = tuple(_dealt(stage, seats, threads) for stage in body.stages)
    return BlockShape(stages, threads, resident, _flights(arrays, seats, threads, max(room, 16)))


def flat(
    body: Body, arrays: Sequence[Words], seats: int, shared_bytes: int, sink_registers: int, tuning: TileTuning
) -> BlockShape:
    stages = tuple(_dealt(stage, 1, 1) for stage in body.stages)
    if not tuning.cuda:
        return BlockShape(stages)
    threads = tuning.flat_threads
    loaded = seats // threads * sum(words.load.nbytes // min(words.load.unit, 4) for words in arrays if words.load)
    registers = loaded + 2 * body.registers + sink_registers + tuning.flat_spare_registers
    resident = min(_MULTIPROCESSOR_REGISTERS // registers, tuning.flat_resident_threads) // threads
    return BlockShape(stages, threads, max(1, min(resident, _blocks_that_fit(shared_bytes, tuning))))


def pitch(arrays: Sequence[Words], seats: int, tuning: TileTuning) -> int:
    """The distance between a seat's cells, padded so that neighbouring words fall into different banks or sets."""
    if not tuning.cuda:
        return seats + -seats % 4 + 8 * (seats % 64 == 0)

    def conflicts(pitch: int) -> int:
        total, item = 0, np.arange(4 * _BANKS)
        for _, count, adjacent, _ in arrays:
            seat = item % adjacent + item // (adjacent * count) * adjacent
            banks = (item // adjacent % count * pitch + seat) % _BANKS
            total += count * sum(np.bincount(half_warp).max() for half_warp in banks.reshape(-1, _BANKS))
        return total

    return min(range(seats | 1, seats + 2 + min(seats // 8, _BANKS - 2), 2), key=conflicts)


def _blocks_that_fit(shared_bytes: int, tuning: TileTuning) -> int:
    whole, each = tuning.shared_bytes + _RESERVED_SHARED_BYTES, shared_bytes + _RESERVED_SHARED_BYTES
    return max((whole - tuning.cache_bytes) // each, 1 + (whole >= 2 * each))


def _flights(arrays: Sequence[Words], seats: int, threads: int, registers: int) -> tuple[tuple[Rounds, ...], ...]:
    flights: list[list[Rounds]] = [[]]
    free = registers
    for number, words in enumerate(arrays):
        first, rounds = 0, ceil_div(seats * words.per_site, threads)
        while first < rounds:
            if free < words.registers:
                flights.append([])
                free = registers
            taken = min(rounds - first, free // words.registers)
            flights[-1].append(Rounds(number, first, taken))
            first, free = first + taken, free - taken * words.registers
    return tuple(map(tuple, flights))


def _dealt(stage: Sequence[Routine], seats: int, threads: int) -> tuple[tuple[Routine, int], ...]:
    """Each routine starts on the warp after the last one's end, so that short ones run side by side."""
    dealt, first = [], 0
    for routine in stage:
        dealt.append((routine, first))
        first = (first + ceil_div(routine.tasks * seats, WARP) * WARP) % threads
    return tuple(dealt)
