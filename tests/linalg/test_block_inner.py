"""Inner products of the columns of matrices."""

import itertools

import numpy as np
import pytest

import lattice as lt
from tests.expressions import assert_close, compiles
from tests.linalg.tall import FLOATS, NARROW, ROWS, WIDE, Placed, assert_result, inner, matrix, numbers

narrow_and_wide = pytest.mark.parametrize(("m", "n"), [NARROW, WIDE], ids=["narrow", "wide"])


def assert_inner(a, b, conj=True):
    found = lt.block_inner(a.array, b.array, conj=conj)
    assert_result(found, inner(a.given, b.given, conj))
    a.assert_untouched()
    b.assert_untouched()
    return found


@pytest.mark.parametrize(("m", "n"), list(itertools.product(range(1, 10), repeat=2)))
def test_every_small_width(device, m, n):
    # Each width meets every dtype and order, and so does each dtype of the other side.
    orders = "CF"[(m // 2 + n) % 2], "CF"[(m + n // 2 + m // 4) % 2]
    a = matrix(device, m, FLOATS[(m + n) % 4], orders[0])
    b = matrix(device, n, FLOATS[(m + n + m // 4 + n // 4) % 4], orders[1], seed=1)
    assert_inner(a, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((17, "float64", "C"), (1, "float64", "C")),
        ((1, "complex64", "C"), (33, "complex64", "F")),
        ((31, "float32", "F"), (47, "complex128", "C")),
        ((65, "complex128", "F"), (63, "float64", "F")),
        ((64, "float32", "C"), (64, "float32", "C")),
        ((130, "complex64", "C"), (3, "float32", "F")),
        ((5, "float64", "F"), (129, "float64", "C")),
        ((97, "complex128", "C"), (130, "complex128", "C")),
    ],
    ids=str,
)
def test_awkward_widths(device, left, right):
    assert_inner(matrix(device, *left, rows=263), matrix(device, *right, seed=1, rows=263))


@narrow_and_wide
@pytest.mark.parametrize("rows", [0, 1, 2, 31, 256, 257, 20_011])
def test_any_length(device, m, n, rows):
    assert_inner(matrix(device, m, rows=rows), matrix(device, n, seed=1, rows=rows))


@pytest.mark.parametrize(("m", "n"), [(0, 2), (3, 0), (0, 0)])
def test_no_vectors(device, m, n):
    with compiles(device):
        assert assert_inner(matrix(device, m), matrix(device, n)).shape == (m, n)


def test_an_empty_list_has_no_vectors(device):
    assert lt.block_inner([], matrix(device, 2).array).shape == (0, 2)
    assert lt.block_inner([], []).shape == (0, 0)


def test_a_flat_array_is_one_vector(device):
    a, b = Placed(numbers((ROWS,)), device), matrix(device, 2, seed=1)
    assert_result(lt.block_inner(a.array, b.array), inner(a.given[:, None], b.given))


@pytest.mark.parametrize(
    ("widths", "dtype", "left", "right"),
    [
        (NARROW, "float32", "padded", "F padded"),
        (NARROW, "complex128", "reversed", "F strided"),
        (NARROW, "float64", "misaligned", "F swapped"),
        (NARROW, "complex64", "strided swapped", "F reversed misaligned"),
        (WIDE, "float64", "F padded", "padded"),
        (WIDE, "complex64", "F reversed", "strided"),
        (WIDE, "complex128", "F misaligned", "swapped"),
        (WIDE, "float32", "F strided swapped", "padded reversed misaligned"),
    ],
    ids=str,
)
def test_views_are_read_without_their_neighbours(device, widths, dtype, left, right):
    assert_inner(matrix(device, widths[0], dtype, left), matrix(device, widths[1], dtype, right, seed=1))


@narrow_and_wide
def test_without_conjugation(device, m, n):
    assert_inner(matrix(device, m), matrix(device, n, seed=1), conj=False)


@pytest.mark.parametrize(("widths", "dtype"), [(NARROW, "float32"), (WIDE, "complex64")], ids=str)
@pytest.mark.parametrize("scale", [1, 2.0**-100, 2.0**100], ids=["rounding", "underflow", "overflow"])
def test_single_precision_is_multiplied_and_added_in_double(device, widths, dtype, scale):
    # Products of these whole numbers need 36 bits, and their sums are exact in a double.
    a, b = (np.round(2**16 * numbers((ROWS, count), dtype, count)) * np.float32(scale) for count in widths)
    assert a.dtype == b.dtype == dtype
    np.testing.assert_array_equal(lt.block_inner(Placed(a, device).array, Placed(b, device).array), inner(a, b))


@pytest.mark.parametrize(
    ("count", "dtype", "order", "conj"),
    [
        (3, "complex128", "C", True),
        (4, "float32", "F", True),
        (19, "complex64", "F", False),
        (70, "complex128", "C", True),
        (130, "float64", "F", True),
    ],
)
def test_a_matrix_with_itself_is_exactly_hermitian(device, count, dtype, order, conj):
    a = matrix(device, count, dtype, order, rows=263)
    found = assert_inner(a, a, conj)
    np.testing.assert_array_equal(found, found.conj().T if conj else found.T)


def test_views_that_only_begin_at_the_same_address_are_not_the_same(device):
    v = matrix(device, 4)
    assert_result(lt.block_inner(v[:, :2], v[:, ::2]), inner(v.given[:, :2], v.given[:, ::2]))


@narrow_and_wide
@pytest.mark.parametrize("row", [0, ROWS - 1])
def test_a_nan_spoils_only_the_results_of_its_vector(device, m, n, row):
    a, b = numbers((ROWS, m)), numbers((ROWS, n), seed=1)
    expected = inner(a, b)
    a[row, m - 1] = b[row, 0] = np.nan
    found = lt.block_inner(Placed(a, device).array, Placed(b, device).array)
    assert np.isnan(found[-1]).all()
    assert np.isnan(found[:, 0]).all()
    assert_close(found[:-1, 1:], expected[:-1, 1:])


def test_a_batch_agrees_with_its_members_taken_singly(device):
    a, b = matrix(device, WIDE[0]), matrix(device, WIDE[1], seed=1)
    singly = [[lt.block_inner(a[:, i], b[:, j]).item() for j in (0, 7, 12)] for i in (0, 8, 18)]
    assert_close(assert_inner(a, b)[np.ix_([0, 8, 18], [0, 7, 12])], np.array(singly))


@narrow_and_wide
def test_every_run_has_the_same_bits(device, m, n):
    a, b = matrix(device, m, rows=20_011), matrix(device, n, seed=1, rows=20_011)
    first = assert_inner(a, b).tobytes()
    assert {lt.block_inner(a.array, b.array).tobytes() for _ in range(4)} == {first}


def test_a_known_call_reads_its_new_memory(device):
    a, b, other = (matrix(device, 3, seed=seed) for seed in range(3))
    assert_inner(a, a)
    first = assert_inner(a, b)
    with compiles(device):
        for pair in [(other, b), (b, a), (other, other), (a, other)]:
            assert_inner(*pair)
    # The later results did not reuse its memory.
    assert_result(first, inner(a.given, b.given))


@pytest.mark.parametrize(("count", "order"), [(3, "F"), (21, "C")])
def test_a_cpu_with_the_narrowest_vectors(run_python, count, order):
    script = f"""
import lattice as lt
from lattice.runtime.cpu import Cpu
from tests.linalg import tall

Cpu.vector_bytes = 16
a, c = tall.numbers((1000, {count})).copy("{order}"), tall.numbers(({count}, 5))
tall.assert_result(lt.block_inner(a, lt.block_axpy(a, c)), tall.inner(a, a @ c))
"""
    done = run_python("-c", script)
    assert (done.returncode, done.stderr) == (0, "")
