"""The sizes of the stencil's kernel on a GPU."""

from typing import NamedTuple


class StencilShape(NamedTuple):
    threads: int
    # The blocks that a multiprocessor is to hold at once, which limits the registers.
    resident: int
    # The most stored sites along x, y, z and t that neighbouring threads take, and so share in the L1 cache.
    tile: tuple[int, int, int, int]
    # The adjacent columns that a thread takes, which share its loads of links.
    lanes: int = 1
    # Two threads share a site's spins, so that twice as many fit.
    split: bool = False


# In double precision, then single. ONE is also for columns that lie far apart, which are taken in turn.
ONE = StencilShape(256, 2, (16, 2, 2, 2), split=True), StencilShape(256, 2, (16, 4, 2, 2))
MANY = StencilShape(384, 1, (4, 2, 2, 2)), StencilShape(192, 3, (4, 2, 2, 1))
PAIRS = StencilShape(192, 2, (4, 2, 2, 2), lanes=2)
SMEARING_ONE = StencilShape(128, 3, (16, 2, 2, 2))
# Time is walked through for a part of space so small that one of its slices is at most this, and stays in L2.
SLICE_BYTES = 6 << 20
