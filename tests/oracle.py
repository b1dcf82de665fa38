"""NumPy's answer to every question, written from the documented conventions and not from the library."""

import numpy as np

import lattice as lt

EXTENTS = (4, 6, 2, 8)
SIMD = lt.Simd((2, 1, 2, 4))
LAYOUTS = [lt.Lexicographic(), lt.Planar(), lt.EvenOdd(), lt.Checkerboard(1), SIMD]
DTYPES = ["float32", "float64", "complex64", "complex128", "int32", "int64"]


def random_values(extents, site=(), dtype="complex128", seed=0):
    """Lexicographic values, of shape (T, Z, Y, X, *site)."""
    rng, shape, dtype = np.random.default_rng(seed), (*extents[::-1], *site), np.dtype(dtype)
    if dtype.kind == "i":
        bound = 2**31 if dtype.itemsize == 4 else 2**40
        return rng.integers(-bound, bound, shape).astype(dtype)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def site_parity(extents):
    return np.indices(extents[::-1]).sum(axis=0) % 2


def stored(values, dimensions, layout):
    """Lexicographic values, rearranged into a new array in `layout`."""
    lattice, site = values.shape[:dimensions], values.shape[dimensions:]
    if isinstance(layout, lt.Planar):
        values = np.moveaxis(values, range(dimensions), range(-dimensions, 0))
    elif isinstance(layout, lt.EvenOdd | lt.Checkerboard):
        half, parity = (*lattice[:-1], lattice[-1] // 2, *site), site_parity(lattice[::-1])
        halves = np.stack([values[parity == p].reshape(half) for p in (0, 1)], dtype=values.dtype)
        values = halves if isinstance(layout, lt.EvenOdd) else halves[layout.parity]
    elif isinstance(layout, lt.Simd):
        split = [n for size, lanes in zip(lattice, layout.lanes[::-1], strict=True) for n in (lanes, size // lanes)]
        values = np.moveaxis(values.reshape(*split, *site), range(0, 2 * dimensions, 2), range(-dimensions, 0))
    return values.copy()


def represented(values, dimensions, layout):
    """The lexicographic values that `stored` stands for: a checkerboard drops one parity."""
    values = values.copy()
    if isinstance(layout, lt.Checkerboard):
        values[site_parity(values.shape[:dimensions][::-1]) != layout.parity] = 0
    return values


def slice_sum(values, dimensions, axis):
    wide = {"f": np.float64, "c": np.complex128, "i": np.int64}[values.dtype.kind]
    return values.sum(tuple(a for a in range(dimensions) if a != dimensions - 1 - axis), dtype=wide)


def assert_sums(found, values, dimensions, axis):
    expected = slice_sum(values, dimensions, axis)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.flags.c_contiguous
    if expected.dtype.kind == "i":
        np.testing.assert_array_equal(found, expected)
    else:
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14 * (values.size / expected.size + 10))


def place(view, device):
    """A NumPy view's twin on `device`, with the same strides, byte order and misalignment."""
    if device == "cpu":
        return view
    low, high = np.lib.array_utils.byte_bounds(view)
    shift = low % 16
    image = np.zeros(-(-(shift + high - low) // 4), np.int32)
    offset = shift + view.ctypes.data - low
    np.ndarray(view.shape, view.dtype, image, offset, view.strides)[...] = view
    return DeviceView(lt.Lattice(image.shape).field(image).to(device), view, offset)


class DeviceView:
    def __init__(self, owner, like, offset):
        self.owner = owner
        interface = owner.__cuda_array_interface__
        self.__cuda_array_interface__ = {
            **interface,
            "data": (interface["data"][0] + offset, False),
            "shape": like.shape,
            "strides": like.strides,
            "typestr": like.dtype.str,
        }


def misaligned(array, offset):
    """A copy that starts `offset` bytes after a 16-byte boundary."""
    memory = np.zeros(array.nbytes + 32, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % 16 + offset)
    copy[...] = array
    return copy


def scattered(array, rng):
    """The same values in a view with permuted, gapped and reversed axes, among poisoned neighbours."""
    order = rng.permutation(array.ndim) if rng.random() < 0.5 else np.arange(array.ndim)
    steps = rng.choice([1, 1, 1, 1, 1, 1, -1, 2], array.ndim)
    pads = rng.choice([0, 0, 0, 0, 0, 1], array.ndim)
    shape = [array.shape[a] * abs(step) + pad for a, step, pad in zip(order, steps, pads, strict=True)]
    view = np.full(shape, 10**9, array.dtype)[tuple(slice(pad, None) for pad in pads)]
    view = view[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = array
    return view


def random_case(seed, most_elements=200_000):
    """Seeded extents, site shape, dtype and layout."""
    rng = np.random.default_rng(seed)
    while True:
        dimensions, kind = int(rng.integers(1, 7)), rng.integers(5)
        sizes = [2, 4, 6, 10, 16, 34] if kind in (2, 3) else [1, 2, 3, 4, 5, 7, 8, 12, 31, 64]
        extents = [int(n) for n in rng.choice(sizes, dimensions)]
        if rng.random() < 0.15:
            extents[rng.integers(dimensions)] = int(rng.choice([1030, 2062]))
        site = tuple(int(n) for n in rng.choice([1, 2, 3, 4, 5, 17], rng.integers(4)))
        if np.prod([*extents, *site], dtype=float) <= most_elements:
            break
    lanes = tuple(int(rng.choice([n for n in (1, 2, 3, 4) if extent % n == 0])) for extent in extents)
    layouts = [
        lt.Lexicographic(),
        lt.Planar(),
        lt.EvenOdd(),
        lt.Checkerboard(int(rng.integers(2))),
        lt.Simd(lanes),
    ]
    return tuple(extents), site, DTYPES[rng.integers(len(DTYPES))], layouts[kind]
