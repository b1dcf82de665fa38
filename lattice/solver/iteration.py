"""Conjugate gradient on vectors that the solver owns: rows x columns, with a system in each column."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from lattice.codegen.index_map import even_chunk, round_up
from lattice.fields.libraries import plain_field
from lattice.runtime.array import Array, contiguous_strides
from lattice.runtime.devices import Device
from lattice.solver import tuning
from lattice.solver.course import INTERRUPTED, Course
from lattice.solver.progress import Progress
from lattice.solver.state import Role, State
from lattice.solver.sweeps import Job, Step, Sweeps

SINGLE = {"d": np.dtype(np.float32), "D": np.dtype(np.complex64)}
# Vectors start so many numbers apart, or a multiple of that.
_ALIGNMENT = 64


class Operator(Protocol):
    def steps(self, sweeps: Sweeps, out: Array, source: Array, role: Role) -> Sequence[Step]:
        """Those that write the image of `source`, and then take the inner product of the two."""


class Problem(NamedTuple):
    device: Device
    rows: int
    dtype: np.dtype[Any]
    A: Operator
    M: Operator | None = None
    # A number for each row: a preconditioner that only multiplies, and the inner product's weight.
    diagonal: Array | None = None
    weight: Array | None = None
    mixed: bool = False

    @property
    def working_dtype(self) -> np.dtype[Any]:
        return SINGLE.get(self.dtype.char, self.dtype) if self.mixed else self.dtype

    def column_bytes(self, slots: int) -> int:
        """For b, x, the residual and an image, and the directions."""
        return self.rows * (4 * self.dtype.itemsize + max(slots * self.working_dtype.itemsize, self.dtype.itemsize))

    def batch_size(self, systems: int, most_columns: int, other_bytes: int = 0) -> tuple[int, int]:
        """The columns and the directions that fit in memory, if each column needs so many bytes elsewhere too."""
        counts = dict.fromkeys(even_chunk(systems, most) for most in range(most_columns, 0, -1))
        sizes = [(columns, slots) for columns in counts for slots in (tuning.MOST_SLOTS, 4, 2, 1)]
        needs = [columns * (self.column_bytes(slots) + other_bytes) for columns, slots in sizes]
        room = needs[0] if needs[0] <= tuning.LITTLE_MEMORY else tuning.SHARE_OF_FREE_MEMORY * self.device.free_bytes()
        return next((size for size, need in zip(sizes, needs, strict=True) if need <= room), sizes[-1])


class Iteration:
    """The caller fills `b`, and `x` if there is a guess, and reads `x` afterwards."""

    def __init__(self, problem: Problem, columns: int, slots: int) -> None:
        self._problem, self._shape = problem, (problem.rows, columns)
        self._pitch = round_up(problem.rows * columns, _ALIGNMENT)
        self._window_bytes = self._pitch * max(slots * problem.working_dtype.itemsize, problem.dtype.itemsize)
        size = self._pitch * problem.dtype.itemsize
        # In one piece, which the pool will give to the next solve too, so that its graph is the same.
        self._memory = problem.device.empty((4 * size + self._window_bytes,), np.dtype(np.uint8))
        self._starts = [self._memory.pointer + n * size for n in range(5)]
        self.b, self.x, self._image = (self._vector(start, problem.dtype) for start in self._starts[:3])

    def solve(
        self, rtol: float, maxiter: int, has_guess: bool, progress: Progress, norms: Sequence[float] | None = None
    ) -> list[Course]:
        """Each column's residual is relative to its norm, by default that of its b. Ctrl-C is one of the failures."""
        problem = self._problem
        sweeps = self._sweeps = Sweeps(problem.device, *self._shape, problem.weight)
        self._use(problem.working_dtype)
        courses: list[Course] = []
        try:
            courses = self._begin(rtol, maxiter, has_guess, norms)
            while self._review(courses):
                self._iterate(courses, progress)
                self._renew()
        except KeyboardInterrupt:
            courses = courses or self._begin(rtol, maxiter, has_guess, norms)
            sweeps.run([self._flush])
            self._renew()
            for course in courses:
                course.catch_up()
            self._review(courses)
            for course in courses:
                course.end(INTERRUPTED)
        sweeps.close()
        return courses

    def _vector(self, pointer: int, dtype: np.dtype[Any]) -> Array:
        strides = contiguous_strides(self._shape, dtype.itemsize)
        return Array(self._problem.device, pointer, self._shape, strides, dtype, self._memory.owner)

    def _use(self, dtype: np.dtype[Any]) -> None:
        """Lays out the vectors that the iterations work on, in this precision."""
        size = self._pitch * dtype.itemsize
        self._q, self._r = (self._vector(start, dtype) for start in self._starts[2:4])
        self._p = [self._vector(self._starts[4] + n * size, dtype) for n in range(self._window_bytes // size)]
        self._flush = self._sweeps.job("flush", False, x=self.x, directions=self._p[0], pitch=self._pitch)
        self._run: Sequence[Step] = ()
        self._renewal: Sequence[Step] = ()

    def _step(self, slot: int) -> list[Step]:
        sweeps, A, M, diagonal = self._sweeps, self._problem.A, self._problem.M, self._problem.diagonal
        r, q, p, last_p = self._r, self._q, self._p[slot], self._p[slot - 1]
        z = q if M else r
        return [
            # z = M r, and rho = (r, z). A diagonal M is part of the other steps.
            *(M.steps(sweeps, z, r, Role.PRECONDITIONER) if M else ()),
            # p = z + (rho / old rho) p
            sweeps.job("direction", True, next=p, z=z, last=last_p, diagonal=diagonal),
            # q = A p, and alpha = rho / (p, q)
            *A.steps(sweeps, q, p, Role.OPERATOR),
            # r -= alpha q. x += alpha p waits for the end of the window.
            self._residual(r=r, q=q, b=None, slot=slot),
        ]

    def _residual(self, **members: Any) -> Job:
        diagonal = self._problem.diagonal
        shape = tuning.PRECONDITIONED_RESIDUAL if diagonal else None
        return self._sweeps.job("residual", members["b"] is None, shape, diagonal=diagonal, **members)

    def _begin(self, rtol: float, maxiter: int, has_guess: bool, norms: Sequence[float] | None) -> list[Course]:
        sweeps = self._sweeps
        ctypes.memset(ctypes.addressof(sweeps.state), 0, ctypes.sizeof(State))
        systems, sweeps.state.always = sweeps.state.systems[: self._shape[1]], 1
        for system in systems:
            system.limit = maxiter
        measure = sweeps.job("measure", False, b=self.b, x=self.x, has_guess=int(has_guess))
        sweeps.run([measure, self._residual(r=self._r, q=self._image, b=self.b, has_image=0)], sends=True)
        sizes2 = [own.norm2 for own in systems]
        if has_guess:
            for column in (column for column, size2 in enumerate(sizes2) if not size2):
                plain_field(self.x.part(np.s_[:, column])).assign(0)
            self._renew()
        if norms is not None:
            sizes2 = [math.prod([norm * own.scale] * 2) for norm, own in zip(norms, systems, strict=True)]
        return [Course(own, size2, rtol) for own, size2 in zip(systems, sizes2, strict=True)]

    def _renew(self) -> None:
        """r = b - A x, in the precision of x."""
        if not self._renewal:
            image = self._problem.A.steps(self._sweeps, self._image, self.x, Role.CHECK)
            self._renewal = [*image, self._residual(r=self._r, q=self._image, b=self.b, has_image=1)]
        self._sweeps.run(self._renewal)

    def _review(self, courses: Sequence[Course]) -> int:
        """Gives the number of systems that go on."""
        dtype = self._r.dtype
        need_more_precision = [course.review(dtype, dtype != self.x.dtype) for course in courses]
        if any(need_more_precision):
            self._use(self.x.dtype)
            self._renew()
            for course in courses:
                course.begin_again()
            return self._review(courses)
        running = self._sweeps.state.running = sum(not course.is_over for course in courses)
        return running

    def _iterate(self, courses: Sequence[Course], progress: Progress) -> None:
        """Until all systems have stopped, or one's residual needs renewing."""
        sweeps, is_mixed, sends = self._sweeps, self._r.dtype != self.x.dtype, True
        if not self._run:
            window = [*(step for slot in range(len(self._p)) for step in self._step(slot)), self._flush]
            jobs = [step for step in window if isinstance(step, tuple)]
            is_short = self._r.nbytes <= tuning.SHORT_VECTOR_BYTES and len(jobs) == len(window) and not is_mixed
            repeats = (tuning.LONGEST_RUN if is_short else tuning.SHORT_RUN) // len(self._p)
            self._run = sweeps.device.graph(jobs * repeats) if len(jobs) == len(window) else window * repeats
        while sweeps.state.running and not (is_mixed and any(course.wants_renewal for course in courses)):
            sweeps.run(self._run, sends, may_stop=True)
            sends = False
            for course in courses:
                course.catch_up()
            progress.show(courses)
