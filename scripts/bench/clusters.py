"""Times sums with and without thread-block clusters, which is what fills the planner's table. Needs a GPU with them."""

import functools
import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import typer
from cases import LATTICES, LAYOUTS, SITES, Bench, Case

import lattice as lt

_ROUNDS = 5
_SIZES = {"to 1 MB": 1e6, "to 50 MB": 5e7, "to 1 GB": 1e9, "larger": float("inf")}


def work(bench: Bench) -> Iterator[tuple[str, str, int, Callable[..., Any]]]:
    for power, call in itertools.product(range(12, 29, 2), (lt.sum, lt.norm2)):
        field = lt.Lattice((2**power,)).field(bench.memory[: 2**power])
        yield "whole arrays", f"{call.__name__} of 2^{power}", field.nbytes, functools.partial(call, field)
    for extents, site, layout in itertools.product([(8, 8, 8, 16), *LATTICES], SITES, LAYOUTS[:2]):
        for axis in (3, 0):
            field = bench.field(case := Case(extents, site, layout, axis))
            yield "slice sums", str(case), case.nbytes, functools.partial(lt.slice_sum, field, axis)
        yield "whole fields", str(case)[:-1], case.nbytes, functools.partial(lt.sum, field)
        yield "whole expressions", str(case)[:-1], case.nbytes, functools.partial(lt.sum, field + field)


def main(reproducible: bool = False) -> None:
    bench, ratios = Bench("gpu", 5000 * 10**6), defaultdict(list)
    print(f"{'microseconds':64}{'MB':>8}{'without':>9}{'with':>9}{'default':>9}")
    for kind, name, nbytes, call in work(bench):
        calls = [functools.partial(call, cluster=c, reproducible=reproducible) for c in (False, True, None)]
        rounds = [[bench.microseconds(own, seconds=0.002, least=2) for own in calls] for _ in range(_ROUNDS)]
        plain, clustered, chosen = map(statistics.median, zip(*rounds, strict=True))
        print(f"{kind:19}{name:45}{nbytes / 1e6:8.2f}{plain:9.1f}{clustered:9.1f}{chosen:9.1f}")
        size = next(label for label, most in _SIZES.items() if nbytes <= most)
        ratios[kind, size].append((clustered / plain, chosen / min(plain, clustered)))
    print("with / without: least, geometric mean, most; then the default / the faster, at worst")
    for (kind, size), pairs in sorted(ratios.items()):
        own, chosen_ratios = zip(*pairs, strict=True)
        spread = f"{min(own):6.2f}{statistics.geometric_mean(own):6.2f}{max(own):6.2f}"
        print(f"{kind:19}{size:9}{len(own):4}{spread}{max(chosen_ratios):8.2f}")


if __name__ == "__main__":
    typer.run(main)
