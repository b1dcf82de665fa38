"""The sizes of the stencil's kernel on a GPU."""

from typing import NamedTuple


class StencilShape(NamedTuple):
    threads: int
    # The blocks that a multiprocessor is to hold at once, which limits the registers.
    resident: int
    # The most stored sites along x, y, z and t that neighbouring threads take, and so share in the L1 cache.
    tile: tuple[int, int, int, int]


# By the bytes of a complex number, and whether there are several columns.
SHAPES = {
    (16, False): StencilShape(128, 3, (16, 2, 2, 2)),
    (8, False): StencilShape(256, 2, (16, 4, 2, 2)),
    (16, True): StencilShape(192, 2, (2, 2, 2, 2)),
    (8, True): StencilShape(384, 2, (2, 4, 2, 2)),
}
# Time is walked through for a part of space so small that one of its slices is at most this, and stays in L2.
SLICE_BYTES = 6 << 20
