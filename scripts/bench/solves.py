"""Times lt.cg beside its peers, and the Dirac operator: python scripts/bench/solves.py --help"""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import typer
from cases import Bench, budget

import lattice as lt
from lattice import qcd
from lattice.runtime.devices import find_device

Section = StrEnum("Section", ["cg", "drawn", "dirac", "propagator"])
_RTOL, _MASS = 1e-10, -0.1


def poisson(*sides: int) -> Any:
    lines = [scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)) for n in sides]
    return scipy.sparse.kronsum(scipy.sparse.kronsum(lines[0], lines[1]), lines[2]).tocsr()


def show(name: str, ours: float, target: float = math.nan, peers: Sequence[tuple[float, str]] = ()) -> None:
    peer, *slower = sorted(peers) or [(math.nan, "")]
    line = f"{name:58}{ours:10.1f}{peer[0]:10.1f} {peer[1]:16}{target:8.1f}{ours / target:8.2f}{peer[0] / ours:7.2f}"
    print(line.replace(" nan", "    "), *(f" {name} {time:.1f}" for time, name in slower), flush=True)


def textbook(A: Any, b: Any, iterations: int) -> Any:
    """In PyTorch, at its quickest: it is told when to stop, and so never waits for the GPU."""
    x, r, p = b * 0, b.clone(), b.clone()
    rho = r.vdot(r).real
    for _ in range(iterations):
        q = A @ p
        alpha = rho / p.vdot(q).real
        x.addcmul_(p, alpha)
        r.addcmul_(q, alpha, value=-1)
        rho, before = r.vdot(r).real, rho
        p = r.addcmul(p, rho / before)
    return x


def time_peers(bench: Bench, matrix: Any, b: Any, ours: lt.Solution) -> list[tuple[float, str]]:
    """Microseconds for an iteration."""
    calls: dict[str, Callable[[], Any]] = {"SciPy": lambda: scipy.sparse.linalg.cg(matrix, b, rtol=_RTOL)[0]}
    if bench.device == "gpu":
        import cupyx.scipy.sparse.linalg
        import torch

        A = cupyx.scipy.sparse.csr_matrix(matrix)
        tensor = torch.sparse_csr_tensor(*map(torch.from_dlpack, (A.indptr, A.indices, A.data)), A.shape)
        calls = {
            "CuPy": lambda: cupyx.scipy.sparse.linalg.cg(A, b, rtol=_RTOL)[0],
            "PyTorch": partial(textbook, tensor, torch.from_dlpack(b), ours.iterations),
        }
    for name, call in calls.items():
        if not abs(bench.xp.asarray(call()) - ours.x).max() <= 1e-6 * abs(ours.x).max():
            raise AssertionError(f"{name} finds another solution")
    return [(bench.microseconds(call, least=2) / ours.iterations, name) for name, call in calls.items()]


def per_iteration(bench: Bench, A: Any, b: Any, **options: Any) -> float:
    """Of the whole call, with its set-up and its true residual."""
    solve = partial(lt.cg, A, b, _RTOL, progress=False, **options)
    return bench.microseconds(solve, least=3) / int(np.max(solve().iterations))


def time_matrix(bench: Bench, name: str, matrix: Any, target: float = math.nan) -> tuple[Any, Any, float]:
    A, rng = lt.sparse.CSR.from_scipy(matrix, bench.device), np.random.default_rng(0)
    b = bench.xp.asarray(rng.standard_normal(A.shape[0]).astype(A.dtype))
    ours = per_iteration(bench, A, b)
    show(name, ours, target, time_peers(bench, matrix, b, lt.cg(A, b, _RTOL, progress=False)))
    return A, b, ours


def time_cg(bench: Bench, shrink: int) -> None:
    xp = bench.xp
    for side, target in ((32, 21), (128, 155)):
        side //= shrink
        A, b, one = time_matrix(bench, f"Poisson {side}^3", poisson(side, side, side), target)
        others = [xp.roll(b, n) for n in range(12)]
        show("  three coupled components", per_iteration(bench, A, tuple(others[:3])), 2.2 * one)
        show("  twelve columns", per_iteration(bench, A, xp.stack(others, axis=1)))
        show("  Jacobi", per_iteration(bench, A, b, M="jacobi"))
        show("  mixed precision", per_iteration(bench, A, b, mixed=True))
        show("  as a function", per_iteration(bench, A.matvec, b))


def time_drawn(bench: Bench, shrink: int, seed: int) -> None:
    """Sizes and patterns that nothing was tuned on."""
    rng = np.random.default_rng(seed)
    for length in (3, 12, 40):
        sides = [int(n) for n in rng.integers(10, 110 // shrink, 3)]
        time_matrix(bench, f"Poisson {sides}", poisson(*sides))
        n = int(10 ** rng.uniform(3.5, 5.5)) // shrink
        rows, columns = (n * rng.random(n * length) ** 2).astype(np.int32), rng.integers(n, size=n * length, dtype="i")
        phases = np.exp(1j * rng.random(n * length)) if length == 12 else np.ones(n * length)
        half = scipy.sparse.csr_array((phases, (rows, columns)), (n, n))
        edges = half + half.conj().T
        laplacian = (scipy.sparse.diags_array(abs(edges).sum(axis=1) + 0.1) - edges).tocsr()
        time_matrix(bench, f"skewed graph, {n} rows, {laplacian.nnz} entries, {laplacian.dtype}", laplacian)


def warm_gauge(lattice: lt.Lattice, device: str) -> lt.Field:
    """Links near the unit matrix, with a plaquette of about 0.6."""
    noise = lattice.random((4, 3, 3), seed=1, device=device, indices="-cc")
    generator, links = (0.205 * (noise - lt.adj(noise))).eval(), qcd.unit_gauge(lattice, device=device)
    for order in range(20, 0, -1):
        links.assign(np.eye(3) + generator @ links * (1 / order))
    return links


def time_dirac(bench: Bench, lattices: list[lt.Lattice]) -> None:
    for lattice in lattices:
        links = qcd.random_gauge(lattice, seed=1, device=bench.device)
        for csw, layout in ((0, lt.Lexicographic()), (0, lt.EvenOdd()), (0, lt.Planar()), (1, lt.Lexicographic())):
            dirac = qcd.Wilson(links, 0.1, csw)
            for site, nbytes, room in (((4, 3), 960, 1.25), ((4, 4, 3, 3), 5184, 1.4)):
                psi = lattice.random(site, seed=2, layout=layout, device=bench.device)
                name = f"D {lattice.extents} {site} {type(layout).__name__}{' clover' * csw}"
                target = room * budget((nbytes + 576 * csw) * lattice.volume)
                show(name, bench.microseconds(partial(dirac.apply, psi)), target)


def time_propagator(bench: Bench, lattice: lt.Lattice) -> None:
    def stage(name: str, call: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = call()
        bench.synchronize()
        seconds[name] = time.perf_counter() - start
        return result

    links, seconds = warm_gauge(lattice, bench.device), dict[str, float]()
    print(f"{lattice.extents}, plaquette {qcd.plaquette(links):.3f}, mass {_MASS}, csw 1, rtol {_RTOL}. Seconds:")
    # The first round compiles, and solves roughly.
    for options in ({"rtol": 0.1, "slice_rtol": math.inf}, {"rtol": _RTOL}):
        dirac = stage("operator", partial(qcd.Wilson, links, _MASS, 1.0))
        source = stage("source", partial(qcd.point_source, links))
        solve = partial(dirac.solve, source, progress=False, **options)
        solution = stage("solve", solve)
        stage("mesons, 16 x 33", partial(qcd.mesons, solution.x, [(g, g) for g in qcd.GAMMA_NAMES], lt.momenta(4)))
        iterations = {"solve": solution.iterations.max()}
        del solution
        for name, way in (("double", {}), ("double, a column at a time", {"columns": 1})):
            iterations[name] = stage(name, partial(solve, mixed=False, **way)).iterations.max()
    for name, taken in seconds.items():
        print(f"  {name:30}{taken:8.3f}  {f'{iterations[name]} iterations' if name in iterations else ''}")
    print(f"  lead over a column at a time: {seconds['double, a column at a time'] / seconds['solve']:.2f}, target 2.5")


def main(
    sections: list[Section],
    device: Annotated[str, typer.Option(help="gpu or cpu")] = "gpu",
    seed: Annotated[int, typer.Option(help="Of the drawn cases.")] = 0,
    shrink: Annotated[int, typer.Option(help="Divide every extent by this.")] = 1,
) -> None:
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    bench = Bench(device, 0)
    large, other = (lt.Lattice(n // shrink for n in own) for own in ((32, 32, 32, 64), (24, 40, 24, 48)))
    print(f"{find_device(device).description}. Microseconds for an iteration or an application; lead is peer / ours.")
    print("Targets are for an H100, at full size.")
    print(f"{'ours':>68}{'peer':>10}{'target':>25}{'ours/t':>8}{'lead':>7}")
    runs: dict[Section, Callable[[], None]] = {
        Section.cg: partial(time_cg, bench, shrink),
        Section.drawn: partial(time_drawn, bench, shrink, seed),
        Section.dirac: partial(time_dirac, bench, [large, other]),
        Section.propagator: partial(time_propagator, bench, large),
    }
    for section in sections:
        runs[section]()


if __name__ == "__main__":
    typer.run(main)
