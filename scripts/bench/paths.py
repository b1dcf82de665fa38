"""Times the small path against the large one by site size, which is what places the threshold between them."""

import functools
import itertools
import statistics

import typer
from cases import LATTICES, LAYOUTS, Bench, Case

import lattice as lt

_SITES = [("float32", 4), *(("complex128", words) for words in (1, 2, 3, 4, 9, 16, 32, 128))]


def main(device: str = "gpu", most_mb: int = 1200) -> None:
    bench = Bench(device, most_mb * 10**6)
    print("site bytes  dtype       time on the small path / on the large: least, geometric mean, most")
    for dtype, words in _SITES:
        ratios = []
        for extents, layout, axis in itertools.product(LATTICES, LAYOUTS, (3, 0)):
            case = Case(extents, (words,), layout, axis, dtype)
            if case.nbytes <= most_mb * 10**6:
                field = bench.field(case)
                small, large = (
                    bench.microseconds(functools.partial(lt.slice_sum, field, axis, path=path), seconds=0.01)
                    for path in ("small", "large")
                )
                ratios.append(small / large)
        if not ratios:
            break
        spread = f"{min(ratios):6.2f}{statistics.geometric_mean(ratios):6.2f}{max(ratios):6.2f}"
        print(f"{lt.explain(field).site_bytes:10}  {dtype:10}{spread}")


if __name__ == "__main__":
    typer.run(main)
