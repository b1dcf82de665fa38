"""Times expressions and lt.qcd beside their peers and targets: python scripts/bench/fused.py --help"""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import fused_peers as peers
import numpy as np
import typer
from cases import Bench, budget
from limits import cpu_read_microseconds

import lattice as lt
from lattice.cli.options import parse_extents, parse_layout
from lattice.runtime.devices import find_device

_PEERS = {"gpu": "CuPy,PyTorch,JAX", "cpu": "NumPy"}
_PION_BODY = """
{% for i in range(4) %}{% for j in range(4) %}{% for a in range(3) %}{% for b in range(3) %}
out += conj(S[{{i}}, {{j}}, {{a}}, {{b}}]) * S[{{i}}, {{j}}, {{a}}, {{b}}]
{% endfor %}{% endfor %}{% endfor %}{% endfor %}
"""


@dataclass(frozen=True)
class Work:
    name: str
    call: Callable[[], Any]
    nbytes: int
    # The H100's target on 32^3 x 64, as a multiple of the budget.
    budgets: float
    # The peers' ways, their operands, and how to put their result in our order.
    ways: Sequence[Callable[..., Any]] = ()
    operands: Callable[[], Sequence[Any]] = tuple
    arranged: Callable[[Any], Any] | None = None


def sums(S: lt.Field, U: lt.Field) -> Iterator[Work]:
    extents, gamma, rng = S.lattice.extents, lt.qcd.gamma, np.random.default_rng(0)
    large = budget(32**3 * 64 * 2304)
    few, many, g5 = lt.momenta(4), lt.momenta(9), gamma("g5")

    def work(name: str, call: Callable[[], Any], budgets: float, *rest: Any) -> Work:
        return Work(name, call, S.nbytes, budgets, *rest)

    def typed(sinks: Any, sources: Any, momenta: Any) -> Any:
        return lt.slice_sum(lt.einsum("ijab,gik,klab,glj->g", S.conj(), sinks, S, sources), momenta=momenta)

    def meson_peers(sinks: Any, sources: Any, momenta: Any) -> tuple[Any, ...]:
        matrix = np.einsum("gik,glj->ijklg", sinks, sources).reshape(256, -1)
        ways = peers.mesons_by_channel, peers.mesons_by_momentum
        return ways, lambda: (S, matrix, peers.phases(momenta, extents)), lambda result: result.swapaxes(0, 1)

    pion_peers = (peers.pion_by_dot, peers.pion_by_norm), lambda: (S,), np.asarray
    yield work("pion, einsum", lambda: lt.slice_sum(lt.einsum("ijab,ijab->", S.conj(), S)), 1, *pion_peers)
    yield work("pion, trace", lambda: lt.slice_sum(lt.trace(lt.adj(S) @ S)), 1)
    yield work("pion, lt.kernel", lambda: lt.slice_sum(lt.kernel(_PION_BODY)(S=S)), 1)
    yield work("pion, mesons", lambda: lt.qcd.mesons(S, [("g5", "g5")]), 1)
    diagonal = [(name, name) for name in lt.qcd.GAMMA_NAMES]
    every = [(sink, source) for sink in lt.qcd.GAMMA_NAMES for source in lt.qcd.GAMMA_NAMES]
    for channels, momenta, target in ((diagonal, few, 2500), (every, many, 8000)):
        name = f"{len(channels)} channels x {len(momenta)}"
        stacks = np.array([g5 @ gamma(sink) for sink, _ in channels]), np.array([gamma(s) @ g5 for _, s in channels])
        einsum = functools.partial(typed, *stacks, momenta)
        yield work(f"{name}, einsum", einsum, target / large, *meson_peers(*stacks, momenta))
        yield work(f"{name}, mesons", functools.partial(lt.qcd.mesons, S, channels, momenta), target / large)

    # What further momenta cost.
    for count, momenta in ((1, many[1:2]), (len(many), many)):
        for channels in (diagonal[-1:], diagonal):
            call = functools.partial(lt.qcd.mesons, S, channels, momenta)
            yield work(f"{len(channels)} channels x {count}, mesons", call, 2500 / large)

    def traces() -> Any:
        backward = g5 @ lt.adj(S) @ g5
        return lt.slice_sum([lt.trace(backward @ gamma(a) @ S @ gamma(b)) for a, b in diagonal], momenta=few)

    yield work("16 channels x 33, traces", traces, 2500 / large)
    dense = rng.normal(size=(2, 16, 4, 4)) + 1j * rng.normal(size=(2, 16, 4, 4))
    operands = dense[0], dense[1], many[:60]
    yield work("16 dense x 60", functools.partial(typed, *operands), 2.5, *meson_peers(*operands))
    yield work("16 dense x 60, changing", lambda: typed(dense[0] * rng.normal(), dense[1], many[:60]), 2.5)

    diquark, gt = np.asarray(gamma("gygtg5")), np.asarray(gamma("gt"))
    left = (np.eye(4) + gt)[:, :2]
    matrices = diquark, gt @ diquark.conj() @ gt, left, left.T / 2
    nucleon_peers = [peers.nucleon], lambda: (S, *matrices, peers.phases(few, extents)), np.asarray
    yield work("nucleon x 33", lambda: lt.qcd.nucleon(S, momenta=few), 2, *nucleon_peers)

    def typed_nucleon() -> Any:
        constants = lt.qcd.epsilon(), lt.qcd.epsilon(), *matrices[:2], left @ left.T / 2
        direct = lt.einsum("abc,def,ij,kl,nm,ikad,jlbe,mncf->", *constants, S, S, S)
        return lt.slice_sum(direct + lt.einsum("abc,def,ij,kl,nm,inad,jlbe,mkcf->", *constants, S, S, S), momenta=few)

    def typed_plaquette() -> Any:
        def loop(mu: int, nu: int) -> lt.Expression:
            return U[mu] @ lt.shift(U[nu], mu) @ lt.adj(lt.shift(U[mu], nu)) @ lt.adj(U[nu])

        return lt.slice_sum(lt.stack(lt.trace(loop(mu, nu)).real for mu in range(4) for nu in range(mu)))

    yield work("nucleon x 33, einsum", typed_nucleon, 2)
    ways = peers.plaquette_by_sums, peers.plaquette_by_matmul
    yield Work("plaquette", lambda: lt.qcd.plaquette(U, "t"), U.nbytes, 2.5, ways, lambda: (U,), np.asarray)
    yield Work("plaquette, traces", typed_plaquette, U.nbytes, 2.5)


def assign_axpy(a: lt.Field, b: lt.Field, out: lt.Field) -> None:
    out.assign(a + 2 * b)


def stores(draw: Callable[..., lt.Field]) -> Iterator[Work]:
    for name, site in (("complex", ()), ("fermion", (4, 3))):
        a, b, out = (draw(site, seed=seed) for seed in range(3))
        axpy = functools.partial(assign_axpy, a, b, out)
        yield Work(
            f"a + 2 b, {name}, assign", axpy, 3 * a.nbytes, 1.2, [peers.axpy], functools.partial(tuple, (a, b, out))
        )
    yield Work("a + 2 b, fermion, eval", lambda: (a + 2 * b).eval(), 3 * a.nbytes, 1.2)
    yield Work("a + shift(b), assign", lambda: out.assign(a + lt.shift(b, "z")), 3 * a.nbytes, 1.2)
    planar = b.to(layout=lt.Planar())
    yield Work("to Planar", lambda: a.to(layout=lt.Planar()), 2 * a.nbytes, 1.2, [peers.to_planar], lambda: (a, planar))
    for layout in (lt.EvenOdd(), lt.Simd((1, 1, 2, 2))):
        yield Work(f"to {type(layout).__name__}", functools.partial(a.to, layout=layout), 2 * a.nbytes, 1.2)
    yield Work("from Planar", lambda: planar.to(layout=lt.Lexicographic()), 2 * a.nbytes, 1.2)


def peer_microseconds(bench: Bench, work: Work, peer: str) -> float:
    times = []
    operands = [bench.xp.asarray(operand) for operand in work.operands()]
    for way in work.ways:
        call = peers.bound(peer, way, operands, to_host=work.arranged is not None)
        if work.arranged:
            ours = work.call()
            np.testing.assert_allclose(work.arranged(call()), ours, rtol=0, atol=1e-10 * abs(ours).max())
        times.append(bench.microseconds(call, least=3))
    if peer == "CuPy":
        bench.xp.get_default_memory_pool().free_all_blocks()
    elif peer == "PyTorch":
        __import__("torch").cuda.empty_cache()
    return min(times)


def main(
    device: Annotated[str, typer.Option(help="gpu or cpu")] = "gpu",
    extents: str = "32,32,32,64",
    layout: str = "lexicographic",
    dtype: str = "complex128",
    against: Annotated[
        str | None, typer.Option(help="Peers, with commas. They need the default layout and dtype.")
    ] = None,
    only: Annotated[str, typer.Option(help="Leave out work whose name lacks this text.")] = "",
) -> None:
    lattice, stored = lt.Lattice(parse_extents(extents)), parse_layout(layout)
    draw = functools.partial(lattice.random, dtype=dtype, layout=stored, device=device)
    S, U = draw((4, 4, 3, 3), seed=1, indices="sscc"), draw((4, 3, 3), seed=2, indices="-cc")
    bench = Bench(device, S.nbytes if device == "cpu" else 0)
    comparable = stored == lt.Lexicographic() and S.dtype == np.complex128
    names = list(filter(None, (_PEERS[device] * comparable if against is None else against).split(",")))
    works = [work for work in (*sums(S, U), *stores(draw)) if only in work.name]

    rows = []
    for work in works:
        start = time.perf_counter()
        work.call()
        first = time.perf_counter() - start
        limit = work.budgets * budget(work.nbytes) if device == "gpu" else cpu_read_microseconds(bench, work.nbytes)
        rows.append(f"{work.name:28}{first:8.2f}{bench.microseconds(work.call, seconds=0.05):10.0f}{limit:10.0f}")
    # One library after another, because the streams that JAX opens lengthen every later synchronisation.
    for name in names:
        for number, work in enumerate(works):
            rows[number] += f"{peer_microseconds(bench, work, name):10.0f}" if work.ways else " " * 10
    print(f"{find_device(device).description}, {extents}, {layout}, {dtype}. Microseconds; first call in seconds.")
    print(
        f"{'':28}{'first':>8}{'ours':>10}{'target' if device == 'gpu' else 'read':>10}"
        + "".join(f"{name:>10}" for name in names)
    )
    print("\n".join(row.rstrip() for row in rows))


if __name__ == "__main__":
    typer.run(main)
