"""Vectors in poisoned memory, and NumPy's answer for each product of them."""

import numpy as np

import lattice as lt
from tests import oracle
from tests.expressions import assert_close, fourier_sums, sample, values_of, widened

# A prime, so that every block of rows leaves a ragged end.
ROWS = 1009
FLOATS = oracle.DTYPES[:4]
SITE = (4, 3)
# Results that a GPU keeps in registers, and results for its tensor cores.
NARROW, WIDE = (3, 2), (19, 13)
_MARGIN = 256


class Placed:
    """`values` on a device, among bytes that read as NaN at any alignment. Stray reads and stray writes both show.

    `form` has some of the words F, padded, strided, reversed, misaligned and swapped. Without F the order is C.
    """

    def __init__(self, values, device, form="C"):
        words, self.given = form.split(), values.copy()
        dtype = values.dtype.newbyteorder("S") if "swapped" in words else values.dtype
        strides, size = [0] * values.ndim, dtype.itemsize * (1 + ("strided" in words))
        for axis in range(values.ndim)[:: 1 if "F" in words else -1]:
            strides[axis] = size
            size *= max(values.shape[axis], 1) + 3 * ("padded" in words)
        self._image = np.full((size + 2 * _MARGIN) // 4, -1, np.int32)
        view = np.ndarray(values.shape, dtype, self._image, _MARGIN + ("misaligned" in words), strides)
        self._view = np.flip(view) if "reversed" in words else view
        self._view[...] = values
        self._before = self._image.copy()
        self._field = None if device == "cpu" else lt.Lattice(self._image.shape).field(self._image).to(device)
        self.array = self[...]

    def __getitem__(self, index):
        """A view of the same memory."""
        view = self._view[index]
        return view if self._field is None else oracle.DeviceView(self._field, view, self._offset(view))

    def read(self):
        """The values now, once it is certain that their neighbours are as they were."""
        image = self._current()
        view = np.ndarray(self._view.shape, self._view.dtype, image, self._offset(self._view), self._view.strides)
        values = view.astype(self.given.dtype)
        view[...] = self.given
        np.testing.assert_array_equal(image, self._before)
        return values

    def assert_untouched(self):
        np.testing.assert_array_equal(self._current(), self._before)

    def _current(self):
        return np.array(self._image if self._field is None else self._field.to("cpu"))

    def _offset(self, view):
        return view.ctypes.data - self._image.ctypes.data


def numbers(shape, dtype="complex128", seed=0):
    return oracle.random_values((), shape, dtype, seed)


def matrix(device, count, dtype="complex128", form="C", seed=0, rows=ROWS):
    return Placed(numbers((rows, count), dtype, seed), device, form)


def fields(device, count, layout=None, dtype="complex128", site=SITE, seed=0, **options):
    """A list of fields, and their lexicographic values in a stack."""
    pairs = [sample(device, site, dtype, layout, seed=1000 * seed + k, **options) for k in range(count)]
    return [field for field, _ in pairs], np.stack([values for _, values in pairs])


def mixed_fields(device, kinds, seed=0):
    """As `fields`, with a layout and a dtype for each member."""
    pairs = [sample(device, SITE, dtype, layout, seed=1000 * seed + k) for k, (layout, dtype) in enumerate(kinds)]
    return [field for field, _ in pairs], np.stack([values for _, values in pairs])


def stack_of(vectors):
    return np.stack([values_of(field) for field in vectors])


def stored_stack(stack, layout, dimensions=4):
    return np.stack([oracle.stored(values, dimensions, layout) for values in stack])


def columns(stack):
    return stack.reshape(len(stack), -1).T


def on_host(array):
    """A new result of the library's, on either device."""
    return array if isinstance(array, np.ndarray) else lt.Lattice(array.shape[:1]).field(array).numpy()


def inner(a, b, conj=True):
    return (widened(a).conj() if conj else widened(a)).T @ widened(b)


def sliced_inner(left, right, axis=3, gammas=None, momenta=None, origin=None, conj=True, dimensions=4, spin=0):
    """Of two lexicographic stacks. `spin` is the axis of a site on which the gammas act."""
    left, right = widened(left).conj() if conj else widened(left), widened(right)

    def summed(right):
        a, b = (stack.reshape(*stack.shape[: 1 + dimensions], -1) for stack in (left, right))
        return fourier_sums(np.einsum("m...i,n...i->...mn", a, b), dimensions, axis, momenta, origin)

    if gammas is None:
        return summed(right)
    spin += 1 + dimensions
    return np.stack([summed(np.moveaxis(np.tensordot(g, right, (1, spin)), 0, spin)) for g in gammas], axis=-4)


def sliced_product(stack, c, axis=3, dimensions=4):
    own = dimensions - axis
    return np.moveaxis(np.einsum("mt...,tmn->nt...", np.moveaxis(widened(stack), own, 1), widened(c)), 1, own)


def assert_result(found, expected):
    """A new NumPy array of doubles."""
    assert type(found) is np.ndarray
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_close(found, expected, np.abs(expected).max(initial=0))
