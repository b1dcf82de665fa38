"""The solver's scalars, as templates/solver/sweep.j2 declares them."""

import ctypes
from enum import IntEnum

from lattice.solver.tuning import LONGEST_RUN, MOST_COLUMNS, MOST_SLOTS

Status = IntEnum("Status", ["STOPPED", "RUNNING", "INDEFINITE", "BAD_PRECONDITIONER", "NOT_FINITE"], start=0)
# What an operator is applied for: the last is for a true residual.
Role = IntEnum("Role", ["OPERATOR", "PRECONDITIONER", "CHECK"], start=0)


class System(ctypes.Structure):
    """Residuals and directions are stored times `scale`. The goal and the history are squared norms."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("status", "iterations", "limit")),
        *((name, ctypes.c_double) for name in ("scale", "goal", "norm2", "rho", "old_rho", "curvature")),
        ("alphas", ctypes.c_double * MOST_SLOTS),
        ("history", ctypes.c_double * LONGEST_RUN),
    )


class State(ctypes.Structure):
    """A kernel does nothing if its gate is 0. That is the number of systems that are running, or else `always`."""

    _fields_ = (("running", ctypes.c_int64), ("always", ctypes.c_int64), ("systems", System * MOST_COLUMNS))
