"""Times whole-field reductions beside their peers: python scripts/bench/reductions.py --help"""

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import reduction_peers as peers
import typer
from cases import LATTICES, SITES, Bench, budget

import lattice as lt
from lattice.runtime.devices import find_device

_PEERS = {"gpu": ["CuPy", "PyTorch"], "cpu": ["NumPy"]}
_OURS: dict[str, Callable[..., Any]] = {
    "sum": lt.sum,
    "max": lt.max,
    "inner": lt.inner,
    "norm2": lt.norm2,
    "weighted": lt.inner,
    "distance": lambda a, b: lt.norm2(a - b),
    "site sum": lt.sum,
}
_ARRAY_OPS = {
    "float32": ("sum", "max", "norm2", "inner"),
    "float64": ("sum", "max", "norm2", "inner"),
    "complex128": ("sum", "norm2", "inner"),
    "int32": ("sum",),
}
_FIELD_OPS = ("site sum", "norm2", "inner", "weighted", "distance")
_ROUNDS = 3


@dataclass(frozen=True)
class Work:
    op: str
    arrays: Sequence[Any]
    # None for plain arrays.
    lattice: lt.Lattice | None = None

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def __str__(self) -> str:
        first = self.arrays[0]
        size = f"{'x'.join(map(str, self.lattice.extents))} x {first[0, 0, 0, 0].size}" if self.lattice else first.size
        return f"{self.op:9}{first.dtype!s:11}{size:>18}"

    def interfaces(self, device: str) -> dict[str, Callable[[], Any]]:
        """Wrapped once as fields, and as each library's arrays in every call."""
        lattice = self.lattice or lt.Lattice(self.arrays[0].shape)
        operands = {"fields": [lattice.field(array) for array in self.arrays]}
        if not self.lattice:
            operands |= {peer: self.arrays_of(peer) for peer in _PEERS[device]}
        return {name: functools.partial(_OURS[self.op], *own) for name, own in operands.items()}

    def arrays_of(self, peer: str) -> list[Any]:
        return [peers.library(peer).from_dlpack(a) if peer == "PyTorch" else a for a in self.arrays]


def drawn(bench: Bench, shape: tuple[int, ...], dtype: str, count: int) -> list[Any]:
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    apart = nbytes + -nbytes % 256
    memory = bench.memory.view("uint8")
    return [memory[n * apart :][:nbytes].view(dtype).reshape(shape) for n in range(count)]


def array_work(bench: Bench, lengths: Sequence[int]) -> Iterator[Work]:
    for (dtype, ops), length in itertools.product(_ARRAY_OPS.items(), lengths):
        for op in ops:
            if (count := 1 + (op == "inner")) * length * np.dtype(dtype).itemsize < bench.memory.nbytes:
                yield Work(op, drawn(bench, (length,), dtype, count))


def field_work(bench: Bench, lattices: Sequence[tuple[int, ...]]) -> Iterator[Work]:
    for extents, site, op in itertools.product(lattices, [SITES[0], *SITES[2:]], _FIELD_OPS):
        shape, count = (*extents[::-1], *site), 1 if op in ("site sum", "norm2") else 2
        if count * 16 * math.prod(shape) < bench.memory.nbytes:
            weights = [bench.xp.full(extents[::-1], 0.5)] * (op == "weighted")
            yield Work(op, drawn(bench, shape, "complex128", count) + weights, lt.Lattice(extents))


def peer_microseconds(bench: Bench, work: Work, peer: str, ours: Any) -> float:
    arrays, dtype = work.arrays_of(peer), work.arrays[0].dtype
    calls = [
        functools.partial(lambda way: peers.on_host(way(*arrays)), way)
        for way in peers.ways(peer, work.op, dtype.kind == "i")
    ]
    fastest = min(calls, key=lambda call: bench.microseconds(call, seconds=0.002, least=1))
    # Peers add single precision up in single precision.
    scale = abs(ours).max() + math.sqrt(arrays[0].reshape(-1).shape[0])
    np.testing.assert_allclose(fastest(), ours, rtol=0, atol=scale * (0.1 if dtype == "float32" else 1e-9))
    return bench.microseconds(fastest)


def main(
    device: Annotated[str, typer.Option(help="gpu or cpu")] = "gpu",
    seed: Annotated[int | None, typer.Option(help="Draw untuned sizes instead of the standard ones.")] = None,
    most_mb: Annotated[int, typer.Option(help="Leave out larger operands.")] = 9700,
    with_peers: Annotated[bool, typer.Option("--peers/--no-peers")] = True,
) -> None:
    bench, lengths, lattices = Bench(device, most_mb * 10**6), [2**n for n in range(12, 29, 4)], LATTICES
    if seed is not None:
        rng = np.random.default_rng(seed)
        lengths = [int(2 ** rng.uniform(n, n + 4)) for n in range(12, 28, 4)]
        lattices = [tuple(int(n) for n in rng.integers(low, 2 * low, 4)) for low in (10, 20)]  # type: ignore[misc]
    works = [*array_work(bench, lengths), *field_work(bench, lattices)]
    calls = [work.interfaces(device) for work in works]
    rounds = [[[bench.microseconds(call, 0.005) for call in own.values()] for own in calls] for _ in range(_ROUNDS)]
    names = _PEERS[device] * with_peers
    print(f"{find_device(device).description}. Microseconds; ours on fields, then on {' and '.join(_PEERS[device])}.")
    print(f"{'':38}{'MB':>8}{'budget':>9}{'ours':>27}" + "".join(f"{name:>9}" for name in names))
    gaps, leads = [], []
    for work, own, times in zip(works, calls, zip(*rounds, strict=True), strict=True):
        ours, target = [statistics.median(each) for each in zip(*times, strict=True)], budget(work.nbytes)
        others = [peer_microseconds(bench, work, name, own["fields"]()) for name in names]
        columns = "".join(f"{time:9.1f}" for time in ours).ljust(27) + "".join(f"{time:9.1f}" for time in others)
        print(f"{work}{work.nbytes / 1e6:8.1f}{target:9.1f}{columns}")
        gaps.append([time / target for time in ours])
        leads += [min(others) / max(ours)] if others else []
    for n, name in enumerate(["fields", *_PEERS[device]] if device == "gpu" else []):
        own_gaps = [gap[n] for gap in gaps if n < len(gap)]
        print(f"{name}: {sum(gap <= 1 for gap in own_gaps)} of {len(own_gaps)} in budget, worst {max(own_gaps):.2f}")
    if leads:
        print(f"fastest peer / our slowest: {min(leads):.2f}, median {statistics.median(leads):.2f}, {max(leads):.2f}")


if __name__ == "__main__":
    typer.run(main)
