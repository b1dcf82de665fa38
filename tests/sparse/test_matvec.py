"""A @ x."""

import numpy as np
import pytest

import lattice as lt
from tests.linalg.tall import Placed
from tests.sparse.arrays import (
    PATTERNS,
    Parts,
    assert_equal,
    changed,
    exact,
    get,
    integers,
    pointers,
    put,
    rough,
    row_numbers,
    sample,
    small,
    wide,
)


def vectors(*shape, dtype="float64"):
    return exact(shape, dtype, seed=1, bits=14)


def with_lengths(lengths, ncols=50):
    count = int(np.sum(lengths))
    return Parts(pointers(lengths), integers(0, ncols, count), exact(count, bits=14), (len(lengths), ncols))


@pytest.mark.parametrize("tail", [(), (3,)])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_rows_of_every_length(device, pattern, tail):
    parts, x = sample(pattern), vectors(997, *tail)
    given = put(x, device)
    assert_equal(parts.on(device) @ given, parts.scipy() @ x, device)
    assert_equal(given, x, device)


def test_one_matrix_takes_any_vectors_and_new_values(device):
    parts = with_lengths([3, 0, 40, 7])
    matrix, expected = parts.on(device), parts.scipy()
    for scale in (1, 2j):
        matrix.data = put(expected.data * scale, device)
        assert_equal(matrix @ matrix.data, scale**2 * (expected @ expected.data), device)
        for tail, dtype in [((), "float64"), ((2,), "float64"), ((), "complex128"), ((3,), "float64"), ((), "float64")]:
            x = vectors(50, *tail, dtype=dtype)
            assert_equal(matrix @ put(x, device), scale * (expected @ x), device)


@pytest.mark.parametrize("width", [1, 2, 3, 12, 33, 70])
@pytest.mark.parametrize("pattern", ["edges", "gaps"])
def test_any_number_of_columns(device, pattern, width):
    parts, x = sample(pattern), vectors(997, width)
    assert_equal(parts.on(device).matvec(put(x, device)), parts.scipy() @ x, device)


@pytest.mark.parametrize("length", [0, 1, 127, 128, 129, 1919, 1920, 1921, 3840])
def test_a_row_at_the_edge_of_a_tile(device, length):
    x = vectors(50)
    # Rows and entries count alike, so each empty row in front moves the row along by one.
    for before in [0, 1, *range(1790, 1795), 1850, *range(1917, 1923)]:
        for after in ([], [2, 0]):
            parts = with_lengths([0] * before + [length] + after)
            assert_equal(parts.on(device) @ put(x, device), parts.scipy() @ x, device)


def test_a_row_that_spans_hundreds_of_tiles(device):
    parts, x = with_lengths([3, 700_001, 0, 130_000, 5]), vectors(50)
    assert_equal(parts.on(device) @ put(x, device), parts.scipy() @ x, device)


def test_one_matrix_serves_any_width_in_turn(device):
    parts = sample("edges")
    matrix = parts.on(device)
    for tail in [(), (33,), (2,), ()]:
        x = vectors(997, *tail)
        assert_equal(matrix @ put(x, device), parts.scipy() @ x, device)


@pytest.mark.parametrize(
    ("dtype", "index", "x_dtype", "tail", "result"),
    [
        ("float64", "int64", "float32", (), "float64"),
        ("float32", "int32", "float64", (3,), "float64"),
        ("complex128", "int64", "complex128", (), "complex128"),
        ("complex128", "int32", "complex128", (33,), "complex128"),
        ("float64", "int32", "complex64", (), "complex128"),
        ("complex64", "int32", "float64", (), "complex128"),
        ("int32", "int32", "float32", (), "float64"),
        ("int32", "int32", "int32", (), "float64"),
    ],
)
def test_dtypes(device, dtype, index, x_dtype, tail, result):
    parts, x = sample("edges", dtype, index), vectors(997, *tail, dtype=x_dtype)
    assert_equal(parts.on(device) @ put(x, device), (parts.scipy() @ wide(x)).astype(result), device)


@pytest.mark.parametrize(
    ("dtype", "index", "x_dtype", "result"),
    [("d", "i", "d", "d"), ("D", "l", "f", "D"), ("f", "l", "D", "D"), ("i", "i", "i", "d")],
)
def test_short_rows(device, dtype, index, x_dtype, result):
    lengths = [0, 128, *integers(0, 18, 1000), 0]
    parts = Parts(
        pointers(lengths, index), integers(0, 50, sum(lengths), index), exact(sum(lengths), dtype, bits=14), (1003, 50)
    )
    x = vectors(50, dtype=x_dtype)
    assert_equal(parts.on(device) @ put(x, device), (parts.scipy() @ wide(x)).astype(result), device)


@pytest.mark.parametrize(("dtype", "x_dtype"), [("float32", "float32"), ("float32", "complex64")])
def test_single_precision(device, dtype, x_dtype):
    parts, x = sample("edges", dtype), vectors(997, dtype=x_dtype)
    found, expected = parts.on(device) @ put(x, device), parts.scipy() @ wide(x)
    if device == "gpu":
        assert_equal(found, expected.astype(x_dtype), device)
    else:
        # SciPy sums in single precision.
        assert found.dtype == x_dtype
        assert (np.abs(found - expected) <= 1e-6 * (abs(parts.scipy()) @ np.abs(x))).all()


def test_integer_products_do_not_wrap(device):
    matrix = small([[(0, 2**30), (1, 2**30)]], 2, "int32").on(device)
    assert_equal(matrix @ put([2**30, 2**30], device, "int32"), np.array([2.0**61]), device)


def test_inexact_sums_are_accurate(device):
    base, x = sample("third"), rough(997, seed=1)
    parts = Parts(base.indptr, base.indices, rough(len(base.data)), base.shape)
    terms, rows = parts.data.astype(np.longdouble) * x[parts.indices], row_numbers(parts.indptr)
    expected, sizes = np.zeros((2, parts.shape[0]), np.longdouble)
    np.add.at(expected, rows, terms)
    np.add.at(sizes, rows, np.abs(terms))
    assert (np.abs(get(parts.on(device) @ put(x, device), device) - expected) <= 1e-13 * sizes).all()


@pytest.mark.parametrize("tail", [(), (3,)])
@pytest.mark.parametrize("value", [np.nan, np.inf, 2.0**200])
def test_a_wild_entry_stays_in_its_row(device, value, tail):
    base, x = sample("edges"), vectors(997, *tail)
    # The first and last entries of long rows, and some in short ones.
    data = changed(base.data, dict.fromkeys([1918, 3839, 12_000, 20_000, 30_000, -1], value))
    parts = Parts(base.indptr, base.indices, data, base.shape)
    assert_equal(parts.on(device) @ put(x, device), parts.scipy() @ x, device)


@pytest.mark.parametrize("tail", [(), (3,)])
def test_nan_in_x_reaches_only_the_rows_that_read_it(device, tail):
    # Idle threads are apt to read x[0] and multiply it by zero.
    parts, x = sample("ragged"), vectors(997, *tail)
    x.flat[[0, -1]] = np.nan
    assert_equal(parts.on(device) @ put(x, device), parts.scipy() @ x, device)


def test_a_stored_zero_is_multiplied(device):
    matrix = small([[(0, 0)], [(1, 0)]], 2).on(device)
    assert_equal(matrix @ put([np.inf, 1], device), np.array([np.nan, 0]), device)


@pytest.mark.parametrize("tail", [(), (3,), (0,)])
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (5000, 3)])
def test_no_entries(device, shape, tail):
    matrix = small([[]] * shape[0], shape[1]).on(device)
    assert_equal(matrix @ put(np.ones((shape[1], *tail)), device), np.zeros((shape[0], *tail)), device)


@pytest.mark.parametrize("tail", [(), (3,), (33,)])
@pytest.mark.parametrize("parts", [sample("gaps"), small([[]] * 5, 997)], ids=["gaps", "no entries"])
def test_out_is_overwritten_in_empty_rows_too(device, parts, tail):
    x, out = vectors(997, *tail), Placed(np.full((parts.shape[0], *tail), np.nan), device)
    assert parts.on(device).matvec(put(x, device), out=out.array) is out.array
    np.testing.assert_array_equal(out.read(), parts.scipy() @ x)


@pytest.mark.parametrize("tail", [(), (33,)])
def test_out_may_be_x(device, tail):
    parts, x = sample("uniform", ncols=5003), vectors(5003, *tail)
    given = put(x, device)
    assert parts.on(device).matvec(given, given) is given
    assert_equal(given, parts.scipy() @ x, device)


def test_a_list_goes_to_the_device_of_the_matrix(device):
    matrix = small([[(1, 2)], [(0, 3), (1, 1)]], 2).on(device)
    assert_equal(matrix @ [1.0, 10.0], np.array([20.0, 13]), device)


def test_a_field_on_the_cpu_gives_a_field():
    parts, x = sample("ragged"), vectors(997, 3)
    found = parts.on("cpu") @ lt.Lattice((997,)).field(x)
    assert (found.lattice.extents, found.site_shape, found.device) == ((parts.shape[0],), (3,), "cpu")
    np.testing.assert_array_equal(found.numpy(), parts.scipy() @ x)
