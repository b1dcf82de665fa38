"""Times tall-skinny products beside their peers: python scripts/bench/products.py --help"""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
import product_peers as peers
import typer
from cases import LATTICES, Bench, budget
from reduction_peers import library, on_host

import lattice as lt
from lattice.runtime.devices import find_device

_PEERS = {"gpu": ["CuPy", "PyTorch"], "cpu": ["NumPy"]}
_SQUARE = [(n, n) for n in (1, 2, 4, 8, 16, 32, 64)]
_UNEVEN = [(3, 3), (5, 7), (12, 12), (24, 1), (2, 48), (20, 30), (100, 37)]


class Work(NamedTuple):
    name: str
    nbytes: int
    arrays: list[Any]
    ours: Callable[..., Any]
    ways: Callable[..., list[peers.Way]]
    # Ours with the vectors in lists of separate arrays.
    listed: Callable[[], Callable[[], Any]] | None = None
    # Whether the result is small, and so goes to the host and is compared.
    is_small: bool = True


class Data:
    def __init__(self, bench: Bench) -> None:
        self.bench, self._singles = bench, bench.memory
        self._doubles = bench.xp.random.default_rng(1).standard_normal(bench.memory.nbytes // 8)

    def arrays(self, dtype: str, shapes: list[tuple[int, ...]], order: str = "C") -> list[Any]:
        values = (self._singles if dtype in ("float32", "complex64") else self._doubles).view(dtype)
        starts = itertools.accumulate((-(-math.prod(shape) // 16) * 16 for shape in shapes), initial=0)
        return [values[n:][: math.prod(s)].reshape(s, order=order) for n, s in zip(starts, shapes, strict=False)]

    def coefficients(self, shape: tuple[int, ...], dtype: str) -> Any:
        values = np.random.default_rng(2).standard_normal((*shape, 2)) / math.sqrt(shape[-2])
        return self.bench.xp.asarray(
            (values @ [1, 1j] / 2**0.5 if "complex" in dtype else values[..., 0]).astype(dtype)
        )


def block_work(data: Data, kind: str, widths: tuple[int, int], dtype: str, order: str, nbytes: int) -> Work:
    rows = nbytes // np.dtype(dtype).itemsize // sum(widths)
    a, b = data.arrays(dtype, [(rows, width) for width in widths], order)
    name, nbytes = f"{kind} {widths[0]} x {widths[1]} {dtype} {order}", a.nbytes + b.nbytes

    def in_lists(call: Callable[[Any, Any], Any]) -> Callable[[], Callable[[], Any]] | None:
        def prepare() -> Callable[[], Any]:
            lattice = lt.Lattice((rows,))
            return functools.partial(call, *([lattice.field(column).copy() for column in v.T] for v in (a, b)))

        return prepare if order == "F" else None

    if kind == "inner":
        return Work(name, nbytes, [a, b], lt.block_inner, peers.inner, in_lists(lt.block_inner))
    if kind == "gram":
        return Work(name, a.nbytes, [a], lambda v: lt.block_inner(v, v), lambda peer, v: peers.inner(peer, v, v))
    if kind == "orthonormal":
        return Work(name, 3 * a.nbytes, [a], lt.orthonormalize, peers.orthonormalize, is_small=False)
    c, axpy = data.coefficients(widths, dtype), functools.partial(lt.block_axpy, beta=0)
    return Work(name, nbytes, [a, c, b], axpy, peers.update, in_lists(lambda x, y: axpy(x, c, y)), is_small=False)


def slice_work(data: Data, extents: tuple[int, ...], widths: tuple[int, int], kind: str) -> Work:
    lattice, xp = lt.Lattice(extents), data.bench.xp
    a, b = data.arrays("complex128", [(width, *extents[::-1], 4, 3) for width in widths])
    name, nbytes = f"{kind} {widths[0]} x {widths[1]} on {'x'.join(map(str, extents))}", a.nbytes + b.nbytes

    def in_lists(call: Callable[[Any, Any], Any]) -> Callable[[], Callable[[], Any]]:
        return lambda: functools.partial(call, *([lattice.field(v).copy() for v in side] for side in (a, b)))

    if kind == "slices":
        return Work(name, nbytes, [a, b], lt.slice_inner, peers.slice_inner, in_lists(lt.slice_inner))
    if kind == "madd":
        c, madd = data.coefficients((extents[3], *widths), "complex128"), functools.partial(lt.slice_madd, beta=0)
        return Work(name, nbytes, [a, c, b], madd, peers.slice_madd, in_lists(lambda x, y: madd(x, c, y)), False)
    momenta, sites = lt.momenta(2), np.indices(extents[2::-1])[::-1]
    phases = np.exp(2j * np.pi * np.tensordot(np.divide(momenta, extents[:3]), sites, 1))
    gammas = np.array([lt.qcd.gamma(own) for own in lt.qcd.GAMMA_NAMES])
    mesons = functools.partial(lt.slice_inner, gammas=lt.qcd.GAMMA_NAMES, momenta=momenta)
    arrays = [a, b, xp.asarray(gammas), xp.asarray(phases)]
    return Work(name, nbytes, arrays, lambda x, y, *_: mesons(x, y), peers.slice_inner, in_lists(mesons))


def standard_work(data: Data, nbytes: int) -> Iterator[Work]:
    block = functools.partial(block_work, data)
    for dtype, order, widths in itertools.product(("float64", "complex128"), "CF", _SQUARE + _UNEVEN):
        yield block("inner", widths, dtype, order, nbytes)
    for dtype, order, widths in itertools.product(("float32", "complex64"), "CF", [(3, 3), (16, 16)]):
        yield block("inner", widths, dtype, order, nbytes)
    for (dtype, order), n in itertools.product((("float64", "C"), ("complex128", "F")), (1, 4, 16, 64)):
        yield block("inner", (n, n), dtype, order, 4 << 20)
        yield block("gram", (n, n), dtype, order, nbytes)
        yield block("axpy", (n, n), dtype, order, nbytes)
        yield block("axpy", (8 * n, 1), dtype, order, nbytes)
        yield block("orthonormal", (n, n), dtype, order, nbytes // 8)
    extents = LATTICES[0] if data.bench.device == "gpu" else (8, 8, 8, 16)
    for kind, n in (*(("slices", n) for n in (8, 64, 128)), ("madd", 8), ("madd", 64), ("mesons", 8), ("mesons", 32)):
        yield slice_work(data, extents, (n, n), kind)


def drawn_work(data: Data, nbytes: int, seed: int) -> Iterator[Work]:
    """Shapes that nothing was tuned on."""
    rng = np.random.default_rng(seed)
    for kind in ["inner"] * 24 + ["axpy"] * 12:
        widths = int(2 ** rng.uniform(0, 7.2)), int(2 ** rng.uniform(0, 7.2))
        dtype, order = str(rng.choice(["float64", "complex128"])), str(rng.choice(["C", "F"]))
        yield block_work(data, kind, widths, dtype, order, int(2 ** rng.uniform(20, math.log2(nbytes))))
    for kind in ("slices", "slices", "slices", "madd", "mesons"):
        low = 10 if data.bench.device == "gpu" else 4
        extents = (*(int(n) for n in rng.integers(low, 2 * low, 3)), int(rng.choice([12, 20, 24])))
        yield slice_work(data, extents, (int(rng.integers(2, 50)), int(rng.integers(2, 50))), kind)


def peer_microseconds(bench: Bench, work: Work, peer: str, ours: Any) -> float:
    arrays = [library(peer).from_dlpack(array) if peer == "PyTorch" else array for array in work.arrays]

    def finished(way: peers.Way) -> Any:
        result = way()
        return on_host(result.resolve_conj() if peer == "PyTorch" else result) if work.is_small else result

    calls = [functools.partial(finished, way) for way in work.ways(peer, *arrays)]
    fastest = min(calls, key=lambda call: bench.microseconds(call, seconds=0, least=1))
    if work.is_small:
        # Peers add single precision up in single precision.
        tolerance = 1e-9 if work.arrays[0].real.itemsize == 8 else 0.1
        np.testing.assert_allclose(fastest(), ours, rtol=0, atol=tolerance * (abs(ours).max() + math.sqrt(work.nbytes)))
    microseconds = bench.microseconds(fastest, least=3)
    if peer == "NumPy":
        # OpenBLAS's threads spin for a while, on the cores that the next case needs.
        time.sleep(0.3)
    return microseconds


def main(
    device: Annotated[str, typer.Option(help="gpu or cpu")] = "gpu",
    seed: Annotated[int | None, typer.Option(help="Draw untuned shapes instead of the standard ones.")] = None,
    mib: Annotated[int, typer.Option(help="The vectors' size in the block calls.")] = 2048,
    only: Annotated[str, typer.Option(help="Only cases whose name has this in it.")] = "",
    with_peers: Annotated[bool, typer.Option("--peers/--no-peers")] = True,
) -> None:
    bench = Bench(device, max(mib << 20, 6200 << 20 if device == "gpu" else 420 << 20) + (1 << 16))
    data, names = Data(bench), _PEERS[device] * with_peers
    works = standard_work(data, mib << 20) if seed is None else drawn_work(data, mib << 20, seed)
    print(f"{find_device(device).description}. Microseconds.")
    print(f"{'':36}" + "".join(f"{title:>9}" for title in ("MB", "budget", "ours", "lists", *names, "lead")))
    for work in (work for work in works if only in work.name):
        ours = functools.partial(work.ours, *work.arrays)
        times = [bench.microseconds(ours), bench.microseconds(work.listed()) if work.listed else math.nan]
        times += [peer_microseconds(bench, work, name, ours()) for name in names]
        columns = "".join(f"{number:9.0f}" for number in (work.nbytes / 1e6, budget(work.nbytes), *times))
        print(f"{work.name:36}{columns}{min(times[2:], default=math.nan) / times[0]:9.2f}".replace("nan", "   "))


if __name__ == "__main__":
    typer.run(main)
