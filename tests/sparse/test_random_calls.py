"""Seeded small cases against plain Python, whose integers cannot wrap."""

import itertools

import numpy as np
import pytest

import lattice as lt
from tests.sparse.arrays import INTEGERS, exact, get, put, put_all, raises_at, skewed, small

pytestmark = pytest.mark.parametrize("seed", range(25))


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


def some_size(rng, most):
    """From 1 to `most`, with small sizes as likely as large ones."""
    return int(most ** rng.random())


def lists(device, *arrays):
    return [get(array, device).tolist() for array in arrays]


def random_rows(rng, nrows, ncols):
    lengths = [some_size(rng, 300) if rng.random() < 0.2 else rng.integers(3) for _ in range(nrows)]
    return [
        list(zip(rng.integers(0, ncols, n).tolist(), rng.integers(-99, 99, n).tolist(), strict=True)) for n in lengths
    ]


def test_an_integer_scan_is_right_or_raises(device, rng, seed):
    dtype, count = INTEGERS[seed % 2], some_size(rng, 20_000)
    limits = np.iinfo(dtype)
    # About half of these walks leave the range.
    step = min(limits.max, int(1.5 * limits.max / count**0.5))
    a = rng.integers(-step, step, count, dtype)
    sums = list(itertools.accumulate(a.tolist()))
    if faults := [position for position, total in enumerate(sums) if not limits.min <= total <= limits.max]:
        with raises_at(lt.SumOverflowError, "a", faults[0]):
            lt.sparse.inclusive_scan(put(a, device))
    else:
        assert lists(device, lt.sparse.inclusive_scan(put(a, device))) == [sums]


def test_an_integer_scatter_is_right_or_raises(device, rng, seed):
    dtype, count, size = INTEGERS[seed % 2], some_size(rng, 9000), some_size(rng, 500)
    limits = np.iinfo(dtype)
    step = min(limits.max, int(3 * limits.max / count**0.5))
    index, values = skewed(count, size, dtype, seed), rng.integers(-step, step, count, dtype)
    x, sums = put(np.zeros(size, dtype), device), [0] * size
    for position, value in zip(index, values.tolist(), strict=True):
        sums[position] += value
    if faults := [position for position, total in enumerate(sums) if not limits.min <= total <= limits.max]:
        with raises_at(lt.SumOverflowError, "x", faults[0]):
            lt.sparse.scatter_add(x, *put_all(device, index, values))
        assert not get(x, device).any()
    else:
        assert lists(device, lt.sparse.scatter_add(x, *put_all(device, index, values))) == [sums]


@pytest.mark.parametrize("order", ["ascending", "magnitude", "diagonal_first"])
def test_sorting(device, rng, seed, order):
    dtype, count = INTEGERS[seed % 2], some_size(rng, 9000)
    a, b = (rng.integers(-(top := some_size(rng, np.iinfo(dtype).max // 2)), top, count, dtype) for _ in range(2))
    a = rng.choice(a[: some_size(rng, count)], count)
    b = np.where(rng.random(count) < 0.2, a, b)
    key = {
        "ascending": lambda entry: entry[:2],
        "magnitude": lambda entry: (entry[0], -abs(entry[1])),
        "diagonal_first": lambda entry: (entry[0], entry[0] != entry[1], entry[1]),
    }[order]
    found = lt.sparse.sort_by_key(*put_all(device, a, b, np.arange(count, dtype="int32")), order=order)
    expected = sorted(zip(a.tolist(), b.tolist(), range(count), strict=True), key=key)
    assert list(zip(*lists(device, *found), strict=True)) == expected


def test_assembly_and_its_steps(device, rng, seed):
    count, shape, first = some_size(rng, 9000), (some_size(rng, 300), some_size(rng, 300)), bool(seed % 2)
    arrays = skewed(count, shape[0], seed=seed), rng.integers(0, shape[1], count, "int32"), exact(count, seed=seed)
    sums = {}
    for row, col, value in zip(*(array.tolist() for array in arrays), strict=True):
        sums[row, col] = sums.get((row, col), 0) + value
    pairs = sorted(sums, key=lambda pair: (pair[0], first and pair[0] != pair[1], pair[1]))
    expected = [[row for row, _ in pairs], [col for _, col in pairs], [sums[pair] for pair in pairs]]
    given = put_all(device, *arrays)
    matrix = lt.sparse.assemble(*given, shape, diagonal_first=first)
    assert lists(device, lt.sparse.ptrs_to_indices(matrix.indptr), matrix.indices, matrix.data) == expected
    steps = lt.sparse.reduce_by_key(*lt.sparse.sort_by_key(*given, order="diagonal_first" if first else "ascending"))
    assert lists(device, *steps) == expected
    assert lists(device, lt.sparse.indices_to_ptrs(steps[0], shape[0])) == lists(device, matrix.indptr)


def test_products_and_diagonals(device, rng):
    ncols = some_size(rng, 300)
    rows, x = random_rows(rng, some_size(rng, 1000), ncols), rng.integers(-99, 99, ncols).tolist()
    matrix = small(rows, ncols).on(device)
    assert lists(device, matrix @ put(x, device, float), matrix.diagonal()) == [
        [sum(value * x[col] for col, value in row) for row in rows],
        [sum(value for col, value in row if col == number) for number, row in enumerate(rows[:ncols])],
    ]


def test_splitting_and_copying_rows(device, rng):
    ncols = some_size(rng, 300)
    rows = random_rows(rng, some_size(rng, 500), ncols)
    first, end = sorted(rng.integers(0, ncols + 1, 2).tolist())
    chosen = rng.integers(0, len(rows), some_size(rng, 500), "int32")
    diag, offd, col_map = lt.sparse.split(small(rows, ncols).on(device), first, end)
    assert lists(device, col_map) == [sorted({col for row in rows for col, _ in row if not first <= col < end})]
    expected = small([sorted(rows[row], key=lambda entry: not first <= entry[0] < end) for row in chosen], ncols)
    found = lt.sparse.copy_rows(diag, offd, put(chosen, device), first_col=first, col_map=col_map)
    assert lists(device, *found) == lists("cpu", *expected.arrays)
    assert lists(device, lt.sparse.row_nnz(diag, offd, put(chosen, device))) == [[len(rows[row]) for row in chosen]]
