"""One call of each function with its exact answer, for the tests that vary how the arrays are held."""

from typing import NamedTuple

import numpy as np

import lattice as lt
from tests.sparse.arrays import (
    added,
    assembled,
    changed,
    exact,
    integers,
    pointers,
    reduced,
    row_numbers,
    sample,
    skewed,
    sorting,
)


class Call(NamedTuple):
    # Takes the device and the arrays. It gives a tuple of new arrays, or else the first array that it wrote.
    run: object
    arrays: tuple
    # The new arrays, or the final values of the last few of `arrays`.
    expected: tuple


def arrays_of(matrix):
    return matrix.indptr, matrix.indices, matrix.data


PARTS = sample("ragged")
(NROWS, NCOLS), COUNT = PARTS.shape, len(PARTS.data)
_ROWS, _COLS, _VALUES = skewed(COUNT, NROWS), PARTS.indices, exact(COUNT)
_SORTED = tuple(array[sorting(_ROWS, _COLS)] for array in (_ROWS, _COLS, _VALUES))
_X, _Y, _Z = exact(NCOLS, bits=14), exact(NROWS, seed=1), exact(NROWS, seed=2)
_XS, _YS = exact((NCOLS, 3), bits=14), exact((NROWS, 3))
# Division by a power of two is exact.
_D = 2.0 ** integers(-3, 4, NROWS)
_CHOSEN, _MARKER = integers(0, NROWS, 500), integers(0, 2, NROWS)

# These give arrays in the library of their first.
NEW = {
    "inclusive_scan": Call(lambda _, a: (lt.sparse.inclusive_scan(a),), (_VALUES,), (np.cumsum(_VALUES),)),
    "exclusive_scan": Call(lambda _, a: (lt.sparse.exclusive_scan(a),), (_COLS,), (pointers(_COLS)[:-1],)),
    "narrow": Call(lambda _, a: (lt.sparse.narrow(a),), (_COLS,), (_COLS,)),
    "ptrs_to_indices": Call(
        lambda _, *arrays: (lt.sparse.ptrs_to_indices(*arrays),),
        (PARTS.indptr, _COLS[:NROWS]),
        (_COLS[row_numbers(PARTS.indptr)],),
    ),
    "indices_to_ptrs": Call(
        lambda _, rows: (lt.sparse.indices_to_ptrs(rows, NROWS),), (row_numbers(PARTS.indptr),), (PARTS.indptr,)
    ),
    "sort_by_key": Call(lambda _, *arrays: lt.sparse.sort_by_key(*arrays), (_ROWS, _COLS, _VALUES), _SORTED),
    "reduce_by_key": Call(lambda _, *arrays: lt.sparse.reduce_by_key(*arrays), _SORTED, reduced(*_SORTED)),
    "matvec": Call(lambda device, x: (PARTS.on(device) @ x,), (_X,), (PARTS.scipy() @ _X,)),
    "matmat": Call(lambda device, x: (PARTS.on(device) @ x,), (_XS,), (PARTS.scipy() @ _XS,)),
}

# These give a matrix's arrays.
MATRICES = {
    "assemble": Call(
        lambda _, *arrays: arrays_of(lt.sparse.assemble(*arrays, PARTS.shape)),
        (_ROWS, _COLS, _VALUES),
        assembled(_ROWS, _COLS, _VALUES, PARTS.shape).arrays,
    ),
    "CSR": Call(lambda _, *arrays: arrays_of(lt.sparse.CSR(*arrays, PARTS.shape)), PARTS.arrays, PARTS.arrays),
}

# These give arrays in the library of the matrix.
ROWS = {
    "getitem": Call(lambda device, rows: arrays_of(PARTS.on(device)[rows]), (_CHOSEN,), PARTS.rows(_CHOSEN).arrays),
    "row_nnz": Call(
        lambda device, rows: (lt.sparse.row_nnz(PARTS.on(device), None, rows),),
        (_CHOSEN,),
        (np.diff(PARTS.indptr)[_CHOSEN],),
    ),
}

WRITING = {
    "scan": Call(lambda _, a, out: lt.sparse.inclusive_scan(a, out), (_Z, _Y), (np.cumsum(_Z),)),
    "scan_in_place": Call(lambda _, a: lt.sparse.exclusive_scan(a, a), (_COLS,), (pointers(_COLS)[:-1],)),
    "fill": Call(lambda _, x: lt.sparse.fill(x, 2.5), (_YS,), (np.full(_YS.shape, 2.5),)),
    "scale": Call(lambda _, x: lt.sparse.scale(x, -2), (_Y,), (-2 * _Y,)),
    "scatter_add": Call(
        lambda _, index, values, x: lt.sparse.scatter_add(x, index, values),
        (_ROWS, _VALUES, _Y),
        (added(_Y, _ROWS, _VALUES),),
    ),
    "plan": Call(
        lambda _, index, values, x: lt.sparse.ScatterPlan(index, NROWS).add(x, values),
        (_ROWS[:NCOLS], _XS, _YS),
        (added(_YS, _ROWS[:NCOLS], _XS),),
    ),
    "scatter_constant": Call(
        lambda _, index, x: lt.sparse.scatter_constant(x, index, 7),
        (_CHOSEN, _Y),
        (changed(_Y, dict.fromkeys(_CHOSEN, 7)),),
    ),
    "matvec": Call(lambda device, x, out: PARTS.on(device).matvec(x, out), (_XS, _YS), (PARTS.scipy() @ _XS,)),
    "inverse_axpy": Call(
        lambda _, marker, *arrays: lt.sparse.inverse_axpy(*arrays, marker=marker),
        (_MARKER, _D, _Z, _Y),
        (_Y + _MARKER * _Z / _D,),
    ),
    "diag_scale": Call(
        lambda _, d, x, y, z: lt.sparse.diag_scale(d, x, y, beta=2, z=z), (_D, _Y, _Z, _Z), (_Y / _D, _Z + 2 * _Y / _D)
    ),
}


def sources_and_targets(call):
    count = len(call.expected)
    return call.arrays[:-count], call.arrays[-count:]
