"""Times lt.sparse beside its peers: python scripts/bench/sparse_kit.py --help"""

import itertools
import math
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import sparse_peers as peers
import torch
import typer
from cases import Bench, budget
from reduction_peers import library
from sparse_peers import Peer, Way, Ways

import lattice as lt
from lattice.runtime.devices import find_device

_PEERS = {"gpu": ["CuPy", "PyTorch"], "cpu": ["NumPy"]}
_MAIN = ("assemble", "scatter_add", "plan.add", "scan", "A @ x")
_TARGETS = {"assemble": 4000, "scatter_add": 1900, "plan.add": 400, "scan": 80}
_SKEWS = ("uniform", "power law", "a third")
Section = StrEnum("Section", ["targets", "all", "drawn"])


class Work(NamedTuple):
    name: str
    args: Sequence[Any]
    # Each takes `args`, does what is not timed, and returns what is.
    ours: Callable[..., Way]
    ways: Callable[..., Ways]
    written: Sequence[Any] = ()
    target: float = math.nan


class Data:
    """PyTorch makes and compares all arrays, since it has no kernels to compile first."""

    def __init__(self, device: str, seed: int) -> None:
        self.device = "cuda" if device == "gpu" else "cpu"
        torch.manual_seed(seed)

    def integers(self, n: int, end: int, dtype: str = "int32") -> Any:
        return torch.randint(end, (n,), dtype=getattr(torch, dtype), device=self.device)

    def values(self, *shape: int, dtype: str = "float64") -> Any:
        if "int" in dtype:
            return self.integers(shape[0], 9, dtype) - 4
        return torch.randn(shape, dtype=getattr(torch, dtype), device=self.device)

    def rows(self, n: int, size: int, skew: str, dtype: str = "int32") -> Any:
        u, rows = torch.rand(n, dtype=torch.float64, device=self.device), self.integers(n, size, dtype)
        if skew == "power law":
            # The k-th longest row has about k^(-2/3) of the longest's entries, and stands anywhere.
            return torch.randperm(size, dtype=rows.dtype, device=self.device)[(u**3 * size).long()]
        return torch.where(u < 1 / 3, size // 2, rows) if skew == "a third" else rows

    def pairs(self, rows: Any, cols: Any) -> tuple[Any, Any]:
        keys = ((rows.long() << 32) + cols).sort().values
        return (keys >> 32).to(rows.dtype), (keys & 0xFFFFFFFF).to(rows.dtype)

    def matrix(self, rows: Any, cols: Any, size: int, dtype: str = "float64") -> tuple[Any, Any, Any]:
        """Repeated columns stay, so that a row may have more entries than there are columns."""
        rows, cols = self.pairs(rows, cols)
        indptr = torch.searchsorted(rows, torch.arange(size + 1, dtype=rows.dtype, device=self.device))
        return indptr.to(rows.dtype), cols, self.values(len(rows), dtype=dtype)

    def poisson(self, side: int) -> tuple[Any, Any, Any]:
        sites = torch.arange(side**3, dtype=torch.int32, device=self.device)
        links = [(below := sites[sites // step % side < side - 1], below + step) for step in (1, side, side**2)]
        low, high = (torch.cat(ends) for ends in zip(*links, strict=True))
        indptr, cols, _ = self.matrix(torch.cat([sites, low, high]), torch.cat([sites, high, low]), side**3)
        return indptr, cols, torch.where(sites.repeat_interleave(indptr.diff()) == cols, 6, -1).double()


def later(function: Callable[..., Any], **options: Any) -> Callable[..., Way]:
    return lambda *args: partial(function, *args, **options)


def csr(indptr: Any, indices: Any, data: Any) -> Any:
    return lt.sparse.CSR(indptr, indices, data, (len(indptr) - 1,) * 2)


def product_work(name: str, x: Any, matrix: Sequence[Any]) -> Work:
    return Work(name, [x, *matrix], lambda x, *parts: partial(csr(*parts).__matmul__, x), peers.product)


def scan_work(name: str, a: Any, kind: str) -> Work:
    scan, is_in_place = lt.sparse.exclusive_scan if kind == "exclusive" else lt.sparse.inclusive_scan, "place" in kind
    ways = partial(peers.scan, kind=kind)
    return Work(name, [a], lambda a: partial(scan, a, a if is_in_place else None), ways, [a] * is_in_place)


def main_work(data: Data, op: str, n: int, size: int, skew: str, dtype: str = "float64", index: str = "int32") -> Work:
    if op == "scan":
        return scan_work(f"scan {n} {dtype}", data.values(n, dtype=dtype), "inclusive")
    name, rows = f"{op} {n} / {size} {skew} {dtype} {index}", data.rows(n, size, skew, index)
    cols, x, values = data.integers(n, size, index), data.values(size, dtype=dtype), data.values(n, dtype=dtype)
    if op == "assemble":
        return Work(name, [rows, cols, values, (size, size)], later(lt.sparse.assemble), peers.assemble)
    if op == "A @ x":
        return product_work(name, x, data.matrix(rows, cols, size, dtype))

    def planned(x: Any, rows: Any, values: Any) -> Way:
        return partial(lt.sparse.ScatterPlan(rows, size).add, x, values)

    ours = planned if op == "plan.add" else later(lt.sparse.scatter_add)
    return Work(name, [x, rows, values], ours, partial(peers.scatter_add, is_planned=op == "plan.add"), [x])


def target_work(data: Data, n: int) -> Iterator[Work]:
    for op, target in _TARGETS.items():
        yield main_work(data, op, n, n // 16, "uniform", "int32" if op == "scan" else "float64")._replace(target=target)
    matrix, x = data.poisson(side := round((n / 8) ** (1 / 3))), data.values(side**3)
    nbytes = sum(array.nbytes for array in (*matrix, x, x))
    yield product_work(f"A @ x Poisson {side}^3", x, matrix)._replace(target=1.2 * budget(nbytes))
    for op in ("assemble", "scatter_add", "plan.add", "A @ x"):
        for skew in _SKEWS[op != "A @ x" :]:
            yield main_work(data, op, n, n // 16, skew)


def array_work(data: Data, n: int) -> Iterator[Work]:
    sparse, size, step = lt.sparse, n // 16, partial(partial, peers.elementwise)
    for dtype, kind in itertools.product(("int64", "float64"), ("inclusive", "exclusive", "in place")):
        yield scan_work(f"scan {dtype} {kind}", data.values(n, dtype=dtype), kind)
    rows, x, y, z = data.integers(n, size), data.values(n), data.values(n), data.values(n)
    cols, a = torch.where(data.integers(n, 16) == 0, rows, data.integers(n, size)), 1 + abs(data.values(n))
    for order, b in (("ascending", cols), ("magnitude", data.values(n)), ("diagonal_first", cols)):
        ours, ways = later(sparse.sort_by_key, order=order), partial(peers.sort_by_key, order=order)
        yield Work(f"sort_by_key {order}", [rows, b, x], ours, ways)
    pairs = data.pairs(rows, data.integers(n, 8))
    yield Work("reduce_by_key", [*pairs, x], later(sparse.reduce_by_key), peers.reduce_by_key)
    yield Work("indices_to_ptrs", [pairs[0], size], later(sparse.indices_to_ptrs), peers.indices_to_ptrs)
    args = [data.values(size), rows, 1.5]
    yield Work("scatter_constant", args, later(sparse.scatter_constant), peers.scatter_constant, args[:1])
    yield Work("fill", [y], lambda y: partial(sparse.fill, y, 1.5), step(op="fill"), [y])
    yield Work("scale", [y], lambda y: partial(sparse.scale, y, 1.5), step(op="scale"), [y])
    yield Work("narrow", [rows.long()], later(sparse.narrow), step(op="narrow"))
    yield Work("inverse_axpy", [a, x, y], later(sparse.inverse_axpy), step(op="axpy"), [y])
    marked, args = lambda a, x, m, y: partial(sparse.inverse_axpy, a, x, y, marker=m), [a, x, data.integers(n, 2), y]
    yield Work("inverse_axpy marker", args, marked, step(op="marked"), [y])
    yield Work("diag_scale D", [a, x, y], later(sparse.diag_scale, beta=0.5), step(op="beta"), [y])
    summed, args = lambda a, x, y, z: partial(sparse.diag_scale, a, x, y, 0.5, z=z), [a, x, y, z]
    yield Work("diag_scale D z", args, summed, step(op="z"), [y, z])


def matrix_work(data: Data, n: int) -> Iterator[Work]:
    sparse, size, side = lt.sparse, n // 16, round((n / 7) ** (1 / 3))
    matrix, offd = (data.matrix(data.integers(own, size), data.integers(own, size), size) for own in (n, n // 8))
    poisson, rows, x, y = data.poisson(side), data.integers(size // 2, size), data.values(side**3), data.values(side**3)
    yield Work("ptrs_to_indices", matrix, lambda p, *_: partial(sparse.ptrs_to_indices, p), peers.ptrs_to_indices)
    for (name, parts), columns in itertools.product([("random", matrix), ("Poisson", poisson)], (3, 12)):
        yield product_work(f"A @ X {name}, {columns} columns", data.values(len(parts[0]) - 1, columns), parts)
    yield Work("diagonal Poisson", poisson, lambda *parts: csr(*parts).diagonal, peers.diagonal)

    def scaled(x: Any, *rest: Any) -> Way:
        return partial(sparse.diag_scale, csr(*rest[:3]), x, rest[3], 0.5)

    def counted(rows: Any, *parts: Any) -> Way:
        return partial(sparse.row_nnz, csr(*parts[:3]), csr(*parts[3:]), rows)

    def copied(rows: Any, *parts: Any) -> Way:
        return partial(sparse.copy_rows, csr(*parts[:3]), csr(*parts[3:6]), rows, first_col=7, col_map=parts[6])

    yield Work("diag_scale Poisson", [x, *poisson, y], scaled, peers.diag_scale, [y])
    yield Work("row_nnz two blocks", [rows, *matrix, *offd], counted, peers.row_nnz)
    yield Work("A[rows]", [rows, *matrix], lambda rows, *parts: partial(csr(*parts).__getitem__, rows), peers.copy_rows)
    col_map = size + 7 + 2 * torch.arange(size, dtype=torch.int32, device=data.device)
    yield Work("copy_rows two blocks", [rows, *matrix, *offd, col_map], copied, partial(peers.copy_rows, first_col=7))


def all_work(data: Data, sizes: Sequence[int]) -> Iterator[Work]:
    for n, works in itertools.product(sizes, (array_work, matrix_work)):
        yield from (work._replace(name=f"{work.name} {n}") for work in works(data, n))


def drawn_work(data: Data, most: float, seed: int) -> Iterator[Work]:
    """Sizes and shapes that nothing was tuned on."""
    rng = np.random.default_rng(seed)
    for op in (*_MAIN, *_MAIN, "assemble", "A @ x"):
        n = int(10 ** rng.uniform(4, math.log10(most)))
        size = int(n / min(2 ** rng.uniform(0, 9), math.sqrt(n) / 2))
        dtypes = ["float64", "float32", "complex128", "complex64", *["int32", "int64"] * (op in _MAIN[1:4])]
        yield main_work(data, op, n, size, *(str(rng.choice(own)) for own in (_SKEWS, dtypes, ["int32", "int64"])))


def viewed(name: str, args: Sequence[Any]) -> list[Any]:
    view = {"PyTorch": lambda a: a, "NumPy": torch.Tensor.numpy}.get(name) or library(name).from_dlpack
    return [view(a) if torch.is_tensor(a) else a for a in args]


def outcome(work: Work, start: Sequence[Any], call: Way) -> list[Any]:
    """Copies of all that one call gives or writes, from the same start each time."""
    for array, values in zip(work.written, start, strict=True):
        array.copy_(values)
    result = call()
    if hasattr(result, "crow_indices") and result.layout == torch.sparse_csr:
        result = result.crow_indices(), result.col_indices(), result.values()
    elif hasattr(result, "indptr"):
        result = result.indptr, result.indices, result.data
    arrays = work.written or (result if isinstance(result, tuple) else [result])
    return [torch.from_dlpack(array).clone(memory_format=torch.contiguous_format) for array in arrays]


def repeats(run: Callable[[], list[Any]], first: list[Any]) -> bool:
    pairs = (pair for _ in range(4) for pair in zip(first, run(), strict=True))
    return all(torch.equal(a.view(torch.uint8), b.view(torch.uint8)) for a, b in pairs)


def compare(ours: list[Any], theirs: list[Any], who: str) -> None:
    for a, b in zip(ours, theirs, strict=True):
        # Peers add single precision up in single precision.
        digits = 1e-2 if a.dtype in (torch.float32, torch.complex64) else 1e-9
        atol = digits * a.abs().max().item() if a.is_floating_point() or a.is_complex() else 0
        torch.testing.assert_close(a, b, rtol=0, atol=atol, check_dtype=False, msg=lambda text: f"{who}: {text}")


def ranked(work: Work, names: Sequence[str], clock: Callable[..., float]) -> list[tuple[str, Way]]:
    found = []
    for peer in names:
        for name, way in work.ways(Peer(peer), *viewed(peer, work.args)).items():
            try:
                found.append((clock(way, seconds=0.002, least=1), f"{peer} {name}", way))
            except Exception as error:
                print(f"  left out {peer} {name}: {error!r:.120}")
    return [(name, way) for _, name, way in sorted(found, key=lambda entry: entry[0])]


def measure(bench: Bench, work: Work, libraries: Sequence[str], names: Sequence[str]) -> None:
    run = partial(outcome, work, start := [array.clone() for array in work.written])

    def clock(call: Way, **options: Any) -> float:
        # Zeros, or a scan or a scaling in place would soon overflow.
        for array in work.written:
            array.zero_()
        return bench.microseconds(call, **options)

    calls = {name: work.ours(*viewed(name, work.args)) for name in libraries}
    ours = run(calls[libraries[0]])
    if not all(repeats(partial(run, call), ours) for call in calls.values()):
        raise AssertionError("our result does not repeat")
    fastest: dict[bool, tuple[float, str]] = {}
    for name, way in ranked(work, names, clock):
        compare(ours, theirs := run(way), name)
        if (is_repeatable := repeats(partial(run, way), theirs)) not in fastest:
            fastest[is_repeatable] = clock(way, least=3), name
        if is_repeatable:
            break
    (peer, name), (loose, loose_name) = (fastest.get(key, (math.nan, "")) for key in (True, False))
    for through, call in calls.items():
        time, title = clock(call), work.name + f", {through}" * (len(calls) > 1)
        others = f"{peer:10.1f} {name:26}{loose:10.1f} {loose_name:22}"
        line = f"{title:62}{time:10.1f}{others}{work.target:7.0f}{time / work.target:8.2f}{peer / time:7.2f}"
        print(line.replace(" nan", "    "), flush=True)
    # The next case may use the same arrays, and zeros would check little.
    for array, values in zip(work.written, start, strict=True):
        array.copy_(values)


def main(
    sections: list[Section],
    device: Annotated[str, typer.Option(help="gpu or cpu")] = "gpu",
    seed: Annotated[int, typer.Option(help="Of the data, and of the drawn cases.")] = 0,
    shrink: Annotated[int, typer.Option(help="Divide the large sizes by this.")] = 1,
    only: Annotated[str, typer.Option(help="Only cases whose name has this in it.")] = "",
    with_peers: Annotated[bool, typer.Option("--peers/--no-peers")] = True,
) -> None:
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    bench, data, names, failed = Bench(device, 0), Data(device, seed), _PEERS[device], []
    large, small, most = (1 << 24, 1 << 14, 3e7) if device == "gpu" else (1 << 22, 1 << 18, 4e6)
    works = {
        Section.targets: target_work(data, large // shrink),
        Section.all: all_work(data, [large // shrink, small]),
        Section.drawn: drawn_work(data, max(most / shrink, 1e4), seed),
    }
    print(f"{find_device(device).description}. Microseconds. Sizes are entries / rows; lead is repeatable peer / ours.")
    print(f"{'ours':>72}{'peer':>10} {'that repeats':26}{'faster':>10} {'that does not':22} target  ours/t   lead")
    for work in (work for section in sections for work in works[section] if only in work.name):
        has_target = device == "gpu" and shrink == 1 and not math.isnan(work.target)
        own = work if has_target else work._replace(target=math.nan)
        try:
            measure(bench, own, names if has_target else names[:1], names * with_peers)
        except Exception:
            # The other cases are still worth their time on the device.
            print(f"FAILED {work.name}\n{traceback.format_exc()}", flush=True)
            failed.append(work.name)
    if failed:
        raise SystemExit(f"FAILED: {'; '.join(failed)}")


if __name__ == "__main__":
    typer.run(main)
