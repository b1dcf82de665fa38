"""Every sparse kernel, in the variants that take the most registers, for check_kernels.py."""

from typing import Any
from unittest import mock

import numpy as np

from lattice.runtime.array import DTYPE_NAMES, Array, contiguous_strides
from lattice.runtime.cpu import CPU
from lattice.runtime.render import Program
from lattice.sparse.checks import Indices, extremes
from lattice.sparse.duplicates import check_order
from lattice.sparse.elementwise import narrow_into
from lattice.sparse.home import Home
from lattice.sparse.kernels import Kernels
from lattice.sparse.lookups import search
from lattice.sparse.pointers import pointers_into, row_numbers
from lattice.sparse.radix import Key, sort_indices, sort_pairs
from lattice.sparse.row_tiles import RowTiles
from lattice.sparse.rows import Chosen
from lattice.sparse.scans import find_runs, scan_into
from lattice.sparse.scatter import _Tally, put_constant
from lattice.sparse.storage import Compressed


def stand_in_gpu() -> Any:
    """It has no memory, and launches nothing."""
    gpu = mock.Mock(cuda=True, multiprocessors=1, workspaces=[], workspace=CPU.workspace)
    gpu.empty = lambda shape, dtype, **_: Array(gpu, 0, shape, contiguous_strides(shape, dtype.itemsize), dtype, None)
    return gpu


def launched_programs(gpu: Any) -> dict[Program, str]:
    return {call.args[0].program: call.args[0].program.name for call in gpu.starter.call_args_list}


def sparse_programs() -> dict[Program, str]:
    gpu = stand_in_gpu()
    home = Home.default(gpu)

    def array(dtype: str, *shape: int) -> Any:
        return gpu.empty(shape or (1000,), np.dtype(dtype))

    short, long = array("int32"), array("int64")
    tiles = RowTiles(Kernels(gpu), short, 1000)
    for name in DTYPE_NAMES:
        scan_into(array(name), array(name), False)
    for name in ("float64", "complex128", "int64"):
        values, columns, index = array(name), array(name, 1000, 3), short if name == "float64" else long
        data = None if name == "int64" else values
        tiles.sum(Kernels(gpu), values, values, index, data)
        tiles.sum(Kernels(gpu), columns, columns, index, data, targets=None if data else long)
        tiles.sum(Kernels(gpu), values, None, index, values)
    for b in (long, array("float32"), array("complex64")):
        sort_pairs(home, Key(long, 0, 9), Key(b, 0, 9), "magnitude")
    sort_pairs(home, Key(short, 0, 2**20), Key(short, 0, 2**20), "diagonal_first")
    sort_indices(Key(array("int64", 2**31), 0, 2**40))
    find_runs(long, long)
    extremes(long)
    narrow_into(short, long)
    check_order(long, long)
    Indices(long, "", 1, "", rising=True).check()
    search(long, long, long)
    pointers_into(long, long)
    put_constant(array("complex128", 1000, 3), long, np.zeros((), complex))
    row_numbers(home, long, 1000, long)
    _Tally(Indices(short, "", 1, "")).add(short, short)
    _Tally(Indices(long, "", 1, "")).add(array("int64", 1000, 3), array("int64", 1000, 3))
    for index, name in ((short, "float64"), (long, "complex128")):
        block = Compressed(home, index, index, array(name), (999, 999))
        vars(block).update(longest_row=1)
        block.product_replay(array(name), array(name))
        Chosen(home, block, block, index).copy(1, index)
    return launched_programs(gpu)
