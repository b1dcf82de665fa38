"""Arrays and matrices on either device with no other library's help, and NumPy's and SciPy's answers."""

import functools

import numpy as np
import pytest
import scipy.sparse

import lattice as lt

INTEGERS = ["int32", "int64"]
# A prime that spans more than 32 of any kernel's tiles.
MANY = 300_007
PATTERNS = ["one", "uniform", "ragged", "third", "gaps", "edges", "single", "long"]


def put(values, device, dtype=None):
    """A copy on `device`. A field cannot be empty, and NumPy's empty array goes with any device."""
    array = np.array(values, dtype, order="C")
    return array if device == "cpu" or not array.size else lt.Lattice(array.shape[:1]).field(array).to(device)


def put_all(device, *arrays):
    return [put(array, device) for array in arrays]


def get(array, device):
    """A copy of a result's values. It must be NumPy's on the CPU or if it is empty, and else a field on the GPU."""
    if device == "cpu" or 0 in array.shape:
        assert type(array) is np.ndarray, type(array)
        return array.copy()
    assert isinstance(array, lt.Field), type(array)
    assert array.device.startswith(device), array.device
    return array.numpy()


def assert_equal(found, expected, device):
    """In shape, dtype and values."""
    np.testing.assert_array_equal(get(found, device), expected, strict=True)


def assert_all_equal(found, expected, device):
    for one, other in zip(found, expected, strict=True):
        assert_equal(one, other, device)


def assert_bits(found, expected):
    """Of two NumPy arrays. This tells the two zeros apart."""
    np.testing.assert_array_equal(found, expected, strict=True)
    assert found.tobytes() == expected.tobytes()


def raises_at(error, name, position):
    return pytest.raises(error, match=rf"\b{name}\[{position}\]")


def raises_in_row(error, row):
    return pytest.raises(error, match=rf"\brow {row}\b")


def changed(array, changes):
    array = array.copy()
    for position, value in changes.items():
        array[position] = value
    return array


def wide(values):
    return values.astype({"i": np.int64, "f": np.float64, "c": np.complex128}[values.dtype.kind])


def exact(shape, dtype="float64", seed=0, bits=None):
    """Numbers whose sums are exact in double precision, in any order, but not in single precision.

    With bits=14, so are the sums of their products.
    """
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    bits = bits or {"int32": 12, "int64": 40, "float32": 23, "complex64": 23}.get(dtype.name, 30)
    real, imaginary = (rng.integers(-(2**bits), 2**bits, shape) for _ in range(2))
    if dtype.kind == "i":
        return real.astype(dtype)
    return ((real + 1j * imaginary if dtype.kind == "c" else real) / 256).astype(dtype)


def rough(shape, seed=0):
    """Numbers whose sums depend on their order."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape) * 10.0 ** rng.integers(-4, 5, shape)


def integers(low, high, size, dtype="int32", seed=0):
    return np.random.default_rng(seed).integers(low, high, size, dtype)


def skewed(count, size, dtype="int32", seed=0):
    """Indices below `size`, of which a third are the same."""
    rng = np.random.default_rng(seed)
    return np.where(rng.random(count) < 1 / 3, size // 2, rng.integers(0, size, count)).astype(dtype)


def row_lengths(pattern):
    rng = np.random.default_rng(1)
    short, none = rng.integers(0, 9, 25_000), np.zeros(9001, int)
    # A row sum's tile holds 1920 rows and entries, and is cut inside a row only if that is longer than 128.
    edges = [1919, 1920, 1918, 1921, 0, 0, 3839, 3840, 3841, *rng.choice([0, 1, 31, 32, 33, 127, 128, 129, 130], 400)]
    return np.array(
        {
            "one": [0, 1, 0],
            "uniform": np.full(5003, 7),
            "ragged": short[:3001],
            "third": np.insert(short, 777, short.sum() // 2),
            "gaps": np.concatenate([none, short[:500], none, [1], none, [2500], none, short[:9], none]),
            "edges": edges,
            "single": [70_001],
            "long": rng.integers(100, 4000, 31),
        }[pattern]
    )


def pointers(lengths, dtype="int32"):
    return np.concatenate([[0], np.cumsum(lengths)]).astype(dtype)


def row_numbers(indptr):
    return np.repeat(np.arange(len(indptr) - 1, dtype=indptr.dtype), np.diff(indptr))


class Parts:
    """A matrix's arrays on the host, just as they were given."""

    def __init__(self, indptr, indices, data, shape):
        self.arrays, self.shape = (indptr, indices, data), shape
        self.indptr, self.indices, self.data = self.arrays

    def on(self, device):
        return lt.sparse.CSR(*put_all(device, *self.arrays), self.shape)

    def scipy(self):
        """In double precision."""
        data = self.data.astype(np.result_type(self.data, np.float64))
        return scipy.sparse.csr_array((data, self.indices.copy(), self.indptr.copy()), self.shape)

    def rows(self, chosen):
        spans = [np.arange(self.indptr[row], self.indptr[row + 1]) for row in chosen]
        entries = np.concatenate([np.zeros(0, int), *spans])
        indptr = pointers([len(span) for span in spans], self.indptr.dtype)
        return Parts(indptr, self.indices[entries], self.data[entries], (len(spans), self.shape[1]))

    def where(self, keep, indices, ncols):
        """Only the entries in the mask `keep`, with new columns."""
        indptr = pointers(keep, self.indptr.dtype)[self.indptr]
        return Parts(indptr, indices.astype(self.indices.dtype), self.data[keep], (self.shape[0], ncols))

    def split(self, first, end):
        inside = (first <= self.indices) & (self.indices < end)
        col_map, outside = np.unique(self.indices[~inside], return_inverse=True)
        diag = self.where(inside, self.indices[inside] - first, end - first)
        return diag, self.where(~inside, outside, len(col_map)), col_map


@functools.cache
def sample(pattern, dtype="float64", index="int32", ncols=997):
    """A matrix whose columns repeat and come in any order. Tests share it, so they must not change it."""
    indptr = pointers(row_lengths(pattern), index)
    count = int(indptr[-1])
    return Parts(indptr, integers(0, ncols, count, index), exact(count, dtype, bits=14), (len(indptr) - 1, ncols))


def small(rows, ncols, dtype="float64"):
    """From a list of (column, value) for each row."""
    entries = [entry for row in rows for entry in row]
    indices, data = np.array([c for c, _ in entries], "int32"), np.array([v for _, v in entries], dtype)
    return Parts(pointers([len(row) for row in rows]), indices, data, (len(rows), ncols))


def assert_matrix(found, expected, device):
    assert isinstance(found, lt.sparse.CSR)
    assert (found.shape, found.nnz, found.dtype) == (expected.shape, len(expected.data), expected.data.dtype)
    assert found.device.startswith(device), found.device
    assert_all_equal((found.indptr, found.indices, found.data), expected.arrays, device)


def sorting(a, b, order="ascending"):
    """The stable permutation."""
    if order == "magnitude":
        return np.lexsort((-np.abs(b.astype(np.result_type(b, np.float64))), a))
    return np.lexsort((b, b != a, a) if order == "diagonal_first" else (b, a))


def reduced(a, b, *values):
    """Of pairs that are sorted."""
    first = np.ones(len(a), bool)
    first[1:] = (a[1:] != a[:-1]) | (b[1:] != b[:-1])
    groups = np.cumsum(first) - 1
    return a[first], b[first], *(added(np.zeros_like(v[first]), groups, v) for v in values)


def added(x, index, values):
    total = wide(x)
    np.add.at(total, index, values)
    return total.astype(x.dtype)


def assembled(rows, cols, values, shape, diagonal_first=False):
    order = sorting(rows, cols, "diagonal_first" if diagonal_first else "ascending")
    rows, cols, values = reduced(rows[order], cols[order], values[order])
    return Parts(pointers(np.bincount(rows, minlength=shape[0]), rows.dtype), cols, values, shape)
