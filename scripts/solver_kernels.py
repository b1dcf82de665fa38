"""The solver's kernels and the stencil, in the variants that take the most registers, for check_kernels.py."""

import numpy as np
from sparse_kernels import launched_programs, stand_in_gpu

from lattice.geometry.layouts import Checkerboard, EvenOdd, Layout, Lexicographic
from lattice.geometry.storage import Storage
from lattice.qcd.stencil import plan_stencil, solver_strides
from lattice.runtime.render import Program
from lattice.solver.iteration import Iteration, Problem
from lattice.solver.operators import Matrix
from lattice.solver.parts import Part
from lattice.solver.progress import Progress
from lattice.sparse.home import Home
from lattice.sparse.storage import Compressed

_EXTENTS, _ROWS = (32, 32, 32, 64), 1000


def solver_programs() -> dict[Program, str]:
    gpu = stand_in_gpu()
    home = Home.default(gpu)
    for name, index, components, columns in [("d", "i", 1, 1), ("d", "i", 3, 1), ("D", "l", 4, 5), ("F", "i", 1, 12)]:
        indices, data, reals = (gpu.empty((_ROWS,), np.dtype(own)) for own in (index, name, "d"))
        matrix = Compressed(home, indices, indices, data, (_ROWS, _ROWS))
        vars(matrix).update(longest_row=1, check_structure=lambda: None)
        A = Matrix(matrix, "A", [Part(home, (_ROWS,), (1,), 0)] * components, False)
        extra = reals if columns > 1 else None
        iteration = Iteration(Problem(gpu, _ROWS * components, data.dtype, A, None, extra, extra), columns, 1)
        iteration.solve(0, 1, False, Progress(1, 0, False))
        iteration._step(0)
        iteration._sweeps.job("inner", True, out=iteration.x, source=iteration.b, role=0)
    return launched_programs(gpu) | stencil_programs()


def stencil_programs() -> dict[Program, str]:
    def ours(layout: Layout, site: tuple[int, ...], name: str, columns: int = 0) -> Storage:
        storage = Storage.contiguous(_EXTENTS, layout, (*site, columns) if columns else site, np.dtype(name))
        strides = [stride * max(columns, 1) for stride in solver_strides(_EXTENTS, layout, site, True)]
        return storage._replace(strides=tuple(storage.dtype.itemsize * n for n in [*strides, *[1] * bool(columns)]))

    quarks = {
        f"{columns} columns of {name} in the solver": (ours(Checkerboard(1), (4, 3), name, columns), name)
        for name in "DF"
        for columns in (1, 12)
    }
    for site in ((4, 3), (4, 4, 3, 3)):
        quarks[f"a user's {site}"] = Storage.contiguous(_EXTENTS, Lexicographic(), site, np.dtype("D")), "D"
    found = {}
    for title, (quark, name) in quarks.items():
        links, clover = ours(EvenOdd(), (4, 3, 3), name), ours(EvenOdd(), (2, 6, 6), name.lower())
        kinds = {"Wilson": (None, True), "clover": (clover, True), "smearing": (None, False)}
        for kind, (term, has_gammas) in list(kinds.items())[: 2 + (quark.only_parity is None)]:
            found[plan_stencil((quark, quark, quark, links, term), has_gammas, None).program] = f"{kind}, {title}"
    return found
