"""The sizes of the sparse kernels."""

from typing import NamedTuple


class Shape(NamedTuple):
    threads: int
    per_thread: int
    # The blocks that a multiprocessor is to hold at once, which limits the registers.
    resident: int

    @property
    def tile(self) -> int:
        return self.threads * self.per_thread


class Tiling(NamedTuple):
    """Of rows: the rows and entries in a tile, the longest row that is never cut, and the columns in a block."""

    step: int
    slack: int
    group: int


class DetourSizes(NamedTuple):
    """The entries of a chunk, and the values for which two steps are quicker than one."""

    chunk: int
    least_bytes: int
    most_row_bytes: int


EACH = Shape(256, 4, 4)
# A bisection's loads wait for each other, so more threads do better than more work for each.
SEARCH = Shape(256, 1, 8)
# For kernels whose blocks walk through the whole array.
SWEEP = Shape(256, 8, 4)
# A thread's share is in loads of 16 bytes. By a dtype's letter, these take more registers for each.
SCAN = Shape(256, 8, 4)
OTHER_SCANS = dict.fromkeys("fF", Shape(256, 4, 4)) | dict.fromkeys("lq", Shape(256, 10, 3))
RUNS = Shape(256, 16, 4)
# By the bytes of a key and of its place of origin.
SORT = {8: Shape(384, 16, 2), 12: Shape(384, 12, 2), 16: Shape(384, 8, 2)}
# Sums of complex numbers and of integers are 16 bytes wide.
WIDE_SUMS = Shape(256, 8, 3)
STAGED_SUMS = Shape(256, 8, 4)
DIRECT_SUMS = Shape(256, 8, 6)
ROWS = Shape(256, 8, 4)
TILING = Tiling(ROWS.tile - 128, 128, 32)
# One thread sums a row, if rows are short or enough columns share each. Otherwise tiles of rows do better.
MOST_MEAN_LENGTH, MOST_LENGTH, MANY_COLUMNS = 12, 128, 4
SHORT_ROWS, ENTRIES_AT_ONCE = Shape(256, 1, 4), 8
# Integers are added atomically, unless the target has more than so many rows for each index.
TALLY, MOST_TALLIED_ROWS = Shape(256, 1, 4), 8
DETOUR = DetourSizes(1 << 18, 64 << 20, 16)

# So many integers stay in a CPU core's cache from one of NumPy's steps to the next.
CACHED_ON_HOST = 1 << 15
