"""Rows on a GPU, cut into tiles of equal work."""

from collections.abc import Hashable

from lattice.runtime.array import Array
from lattice.sparse import tuning
from lattice.sparse.arrays import INT64, columns_of
from lattice.sparse.kernels import Kernels

_WORDS_OF_A_CUT = 3
# For a sum at each end of a tile, of at most two doubles.
_PARTIAL_BYTES = 32


class RowTiles:
    """Of pointers that are known to rise from 0 to `entries`."""

    def __init__(self, kernels: Kernels, indptr: Array, entries: int) -> None:
        """The cuts are made when the kernels run."""
        nrows = indptr.shape[0] - 1
        self._indptr = indptr
        self._tiles = -(-(nrows + entries) // tuning.TILING.step)
        self._cuts = indptr.device.empty((self._tiles + 1, _WORDS_OF_A_CUT), INT64)
        self._may_cut_a_row = self._tiles > 1 and entries > tuning.TILING.slack
        kernels.each(
            "cut_tiles",
            tuning.SEARCH,
            self._tiles + 1,
            indptr=indptr,
            nrows=nrows,
            entries=entries,
            cuts=self._cuts,
            tiling=tuning.TILING,
        )

    @classmethod
    def for_reuse(cls, indptr: Array, entries: int) -> "RowTiles":
        """It waits to learn whether a row is cut, which saves most matrices a launch in each product."""
        kernels = Kernels(indptr.device)
        tiles = cls(kernels, indptr, entries)
        tiles._may_cut_a_row = bool(kernels.run(1).words[0])
        return tiles

    def spread(self, kernels: Kernels, name: str, /, **members: Hashable) -> None:
        """Queues a kernel that does something for each entry."""
        kernels.launch(
            name, tuning.ROWS, self._tiles, indptr=self._indptr, cuts=self._cuts, tiling=tuning.TILING, **members
        )

    def sum(
        self,
        kernels: Kernels,
        out: Array,
        x: Array | None,
        indices: Array | None = None,
        data: Array | None = None,
        *,
        targets: Array | None = None,
        writes: bool = True,
        repeats_x: int = 0,
    ) -> None:
        """Queues out[r] = the sum of data[e] * x[indices[e]] over the entries e of row r, or with no `x` its diagonal.

        With `targets`, the sum is added to out[targets[r]]. If `repeats_x`, the one row of `x` stands for so many.
        An integer that overflows is a fault, and so is a structure that has changed.
        """
        columns, tiles = columns_of(out), self._tiles
        staged = x is not None and columns == 1
        shape = tuning.WIDE_SUMS if out.dtype.kind != "f" else tuning.STAGED_SUMS if staged else tuning.DIRECT_SUMS
        launches = [tiles * -(-columns // tuning.TILING.group)]
        if self._may_cut_a_row:
            kernels.need_scratch(tiles * columns * _PARTIAL_BYTES)
            launches.append(-(-tiles * columns // (shape.threads // 32)))
        for joins, blocks in enumerate(launches):
            kernels.launch(
                "row_sums",
                shape,
                blocks,
                out=out,
                x=x,
                indptr=self._indptr,
                cuts=self._cuts,
                tiles=tiles,
                indices=indices,
                data=data,
                ncols=repeats_x or (x or out).shape[0],
                pitch=0 if repeats_x else columns,
                targets=targets,
                columns=columns,
                writes=int(writes),
                joins=joins,
                has_columns=columns > 1,
                staged=staged,
                tiling=tuning.TILING,
            )
