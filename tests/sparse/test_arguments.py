"""Calls that are refused for their dtypes, shapes or devices, before any value is read."""

import numpy as np
import pytest

import lattice as lt
from tests.expressions import refused
from tests.sparse.arrays import assert_equal, put, put_all, small
from tests.sparse.calls import MATRICES, NEW, ROWS, WRITING, sources_and_targets

ARRAYS = {
    "i": np.int32([0, 1, 2]),
    "i2": np.int32([0, 1]),
    "ii": np.zeros((3, 2), "int32"),
    "p": np.int32([0, 1, 2, 3]),
    "r": np.array([0.0, 1, 2]),
    "x": np.array([1.0, 2, 3]),
    "y": np.array([4.0, 5, 6]),
    "x2": np.ones(2),
    "x4": np.array([0.0, 1, 2, 3]),
    "xx": np.ones((3, 2)),
    "xxx": np.ones((3, 2, 2)),
    "wide": np.ones((3, 4)),
    "c": np.array([1j, 2, 3]),
}

NO_INTEGERS = [
    "assemble(r, i, x, (3, 3))",
    "assemble(i, r, x, (3, 3))",
    "CSR(x4, i, x, (3, 3))",
    "CSR(p, r, x, (3, 3))",
    "A[r]",
    "A[[True, False, True]]",
    "row_nnz(A, None, r)",
    "copy_rows(A, None, r)",
    "copy_rows(A, A, col_map=r)",
    "inverse_axpy(x, x, y, marker=r)",
    "sort_by_key(r, i)",
    "sort_by_key(i, c)",
    "sort_by_key(i, r, order='diagonal_first')",
    "reduce_by_key(r, i, x)",
    "reduce_by_key(i, r, x)",
    "scatter_add(y, r, x)",
    "scatter_add(y, [0.5], 1)",
    "scatter_constant(y, r, 1)",
    "ScatterPlan(r, 3)",
    "ptrs_to_indices(r)",
    "indices_to_ptrs(r, 3)",
    "narrow(r)",
]
LOSSES = [
    "fill(i, 0.5)",
    "fill(y, 1j)",
    "scale(i, 0.5)",
    "scale(y, 1j)",
    "inclusive_scan(x, out=i)",
    "exclusive_scan(c, out=y)",
    "scatter_add(i, [0, 1, 2], x)",
    "scatter_add(i, [0], 0.5)",
    "scatter_add(y, i, c)",
    "scatter_add(y, i, 1j)",
    "plan.add(i, x)",
    "plan.add(y, c)",
    "scatter_constant(i, [0], 0.5)",
    "scatter_constant(y, i, 1j)",
    "A.matvec(x, out=i)",
    "A.matvec(c, out=y)",
    "inverse_axpy(x, x, i)",
    "inverse_axpy(c, x, y)",
    "inverse_axpy(x, c, y)",
    "diag_scale(x, x, i)",
    "diag_scale(x, c, y)",
    "diag_scale(x, x, y, 1j)",
    "diag_scale(x, x, c, beta=1j, z=y)",
    "diag_scale(x, x, y, beta=1, z=i)",
]
BAD_VALUES = [
    "assemble(i, i2, x, (3, 3))",
    "assemble(i, i, x2, (3, 3))",
    "assemble(i, i, xx, (3, 3))",
    "assemble(i, i, x, (3, -3))",
    "assemble(i, i, x, (2**40, 3))",
    "assemble(i, i, x, (3, 2**63))",
    "CSR(p, i, x2, (3, 3))",
    "CSR(p, i, xx, (3, 3))",
    "A @ x2",
    "A @ x4",
    "A @ xxx",
    "A.matvec(x, out=x2)",
    "A.matvec(xx, out=wide)",
    "inverse_axpy(x2, x, y)",
    "inverse_axpy(x, x, x2)",
    "inverse_axpy(x, xx, wide)",
    "inverse_axpy(x, x, y, marker=i2)",
    "diag_scale(x2, x, y)",
    "diag_scale(x, x, y, beta=1, z=x2)",
    "sort_by_key(i, i2)",
    "sort_by_key(i, i, x, x2)",
    "sort_by_key(ii, ii)",
    "sort_by_key(i, i, order='descending')",
    "reduce_by_key(i, i2, x)",
    "reduce_by_key(i, i, x2)",
    "scatter_add(y, i, x2)",
    "scatter_add(wide, i, xx)",
    "scatter_add(y, ii, 1)",
    "plan.add(x4, x)",
    "plan.add(y, x2)",
    "ScatterPlan(i, -1)",
    "inclusive_scan(xx)",
    "exclusive_scan(x, out=x2)",
    "ptrs_to_indices(p, i2)",
    "indices_to_ptrs(i, -1)",
]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        *[(call, lt.InvalidTypeError) for call in NO_INTEGERS + LOSSES],
        *[(call, lt.InvalidValueError) for call in BAD_VALUES],
    ],
)
def test_refused_with_nothing_written(device, call, error):
    arrays = {name: put(array, device) for name, array in ARRAYS.items()}
    names = {name: getattr(lt.sparse, name) for name in lt.sparse.__all__} | arrays
    names["A"] = small([[(row, 2)] for row in range(3)], 3).on(device)
    names["plan"] = lt.sparse.ScatterPlan(arrays["i"], 3)
    with refused(error, None, device):
        eval(call, names)
    for name, array in arrays.items():
        assert_equal(array, ARRAYS[name], device)


@pytest.mark.parametrize("name", WRITING)
def test_a_read_only_target(device, name):
    call = WRITING[name]
    given = put_all(device, *call.arrays)
    # Only the last is locked, so diag_scale must not write y before it looks at z.
    if device == "cpu":
        locked = given[-1].view()
        locked.flags.writeable = False
    else:
        interface = given[-1].__cuda_array_interface__
        locked = type("Locked", (), {"__cuda_array_interface__": {**interface, "data": (interface["data"][0], True)}})()
    with pytest.raises(lt.InvalidValueError, match="read-only"):
        call.run(device, *given[:-1], locked)
    for array, before in zip(given, call.arrays, strict=True):
        assert_equal(array, before, device)


@pytest.mark.parametrize("name", WRITING)
def test_a_list_is_no_target(name):
    call = WRITING[name]
    sources, targets = sources_and_targets(call)
    with pytest.raises((lt.InvalidTypeError, lt.InvalidValueError)):
        call.run("cpu", *sources, *(target.tolist() for target in targets))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "call",
    [
        *[(NEW | MATRICES | ROWS)[name] for name in ("sort_by_key", "reduce_by_key", "matvec", *MATRICES, *ROWS)],
        *[call for call in WRITING.values() if len(call.arrays) > 1],
    ],
)
def test_arrays_on_two_devices(call):
    last = call.arrays[-1].copy()
    with pytest.raises(lt.InvalidValueError, match=r"(?i)gpu"):
        call.run("gpu", *put_all("gpu", *call.arrays[:-1]), last)
    assert_equal(last, call.arrays[-1], "cpu")


@pytest.mark.gpu
def test_matrices_on_two_devices():
    home = small([[(0, 1)]], 1).on("cpu")
    for call in [
        lambda: home @ put([1.0], "gpu"),
        lambda: lt.sparse.row_nnz(home, home.to("gpu")),
        lambda: lt.sparse.copy_rows(home.to("gpu"), home),
        lambda: lt.sparse.diag_scale(home, *put_all("gpu", [1.0], [1.0])),
    ]:
        with pytest.raises(lt.InvalidValueError, match=r"(?i)gpu"):
            call()
