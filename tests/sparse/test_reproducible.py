"""The same bits on every run, and from several threads at once."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lattice as lt
from tests.sparse.arrays import MANY, assert_bits, changed, get, put, put_all, raises_at, rough, skewed

SIZE = 2000


class Work:
    """Sums of every kind, whose last digits show their order."""

    def __init__(self, device, count=MANY):
        self.device, rows, cols = device, skewed(count, SIZE), skewed(count, SIZE, seed=1)
        self.rows, self.cols, self.keys, self.values = put_all(device, rows, cols, np.sort(rows), rough(count))
        self.x, self.columns = put_all(device, rough(SIZE, seed=1), rough((SIZE, 3), seed=2))
        indptr = put(np.searchsorted(np.sort(rows), np.arange(SIZE + 1)), device, "int32")
        self.matrix = lt.sparse.CSR(indptr, self.cols, self.values, (SIZE, SIZE))
        self.plan = lt.sparse.ScatterPlan(self.rows, SIZE)

    def results(self):
        found = [
            lt.sparse.inclusive_scan(self.values),
            lt.sparse.exclusive_scan(self.values),
            lt.sparse.scatter_add(put(np.ones(SIZE), self.device), self.rows, self.values),
            self.plan.add(put(np.ones(SIZE), self.device), self.values),
            lt.sparse.reduce_by_key(self.keys, self.keys, self.values)[2],
            lt.sparse.assemble(self.rows, self.cols, self.values, (SIZE, SIZE)).data,
            self.matrix @ self.x,
            self.matrix @ self.columns,
            self.matrix.diagonal(),
        ]
        return [get(array, self.device) for array in found]

    def digest(self):
        return hashlib.sha256(b"".join(array.tobytes() for array in self.results())).hexdigest()


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_bits(one, other)


def test_every_run_gives_the_same_bits(device):
    work = Work(device)
    first = work.results()
    # Only a GPU has a race between blocks to lose.
    for _ in range(20 if device == "gpu" else 1):
        assert_same(work.results(), first)
    assert_same(Work(device).results(), first)


@pytest.mark.gpu
def test_a_scan_of_more_tiles_than_run_at_once_gives_the_same_bits():
    values = put(rough(9_000_011), "gpu")
    assert len({hashlib.sha256(lt.sparse.inclusive_scan(values).numpy()).digest() for _ in range(10)}) == 1


def test_another_process_gives_the_same_bits(device, run_python):
    script = f"from tests.sparse.test_reproducible import Work; print(Work({device!r}, 50_000).digest())"
    done = run_python("-c", script, OMP_NUM_THREADS=3)
    assert (done.stdout.strip(), done.stderr) == (Work(device, 50_000).digest(), "")


def test_threads_share_a_matrix_and_a_plan(device):
    expected = Work(device, 30_000).results()
    # This one is unused so far, so the threads also race for whatever a first call prepares.
    work = Work(device, 30_000)
    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(lambda _: work.results(), range(18)):
            assert_same(found, expected)


def test_each_thread_gets_its_own_error(device):
    index = skewed(10_000, 50)

    def scatter(position):
        x = put(np.zeros(50), device)
        with raises_at(lt.InvalidIndexError, "index", position):
            lt.sparse.scatter_add(x, put(changed(index, {position: 50}), device), 1.0)
        return get(lt.sparse.scatter_add(x, put(index, device), float(position)), device)

    with ThreadPoolExecutor(6) as pool:
        for position, found in enumerate(pool.map(scatter, range(60))):
            np.testing.assert_array_equal(found, position * np.bincount(index))
