"""The sizes of the solver's kernels, and its rules of thumb."""

from typing import NamedTuple


class Shape(NamedTuple):
    # The values that each column reduces to.
    sums: int
    per_thread: int
    # The blocks that a multiprocessor is to hold at once, which limits the registers.
    resident: int
    rule: str = "SUM"


THREADS = 256
SHAPES = {
    "measure": Shape(1, 4, 4, "MAX"),
    "direction": Shape(0, 4, 4),
    "inner": Shape(1, 4, 4),
    "product": Shape(1, 1, 4),
    "residual": Shape(1, 4, 4),
    "flush": Shape(1, 1, 3),
}
PRECONDITIONED_RESIDUAL = Shape(2, 2, 4)
# For complex numbers, and for several components.
WIDE_PRODUCT = Shape(1, 1, 2)
# A CPU's task takes at least so many numbers.
TASK_ELEMENTS, MOST_TASKS = 1 << 13, 128

MOST_FUSED_COMPONENTS = 4

MOST_COLUMNS = 32
# The directions that are stored before they are added to x.
MOST_SLOTS = 8
# The iterations between two looks by the host: more for vectors so short that a look would show.
SHORT_RUN, LONGEST_RUN, SHORT_VECTOR_BYTES = MOST_SLOTS, 32, 8 << 20
# No solve takes more of the free memory, and one that needs less than this does not ask how much that is.
SHARE_OF_FREE_MEMORY, LITTLE_MEMORY = 0.7, 256 << 20
