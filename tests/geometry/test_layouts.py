import numpy as np
import pytest

import lattice as lt
from tests.oracle import EXTENTS, SIMD


@pytest.mark.parametrize(
    ("layout", "shape"),
    [
        (lt.Lexicographic(), (8, 2, 6, 4, 5, 3)),
        (lt.Planar(), (5, 3, 8, 2, 6, 4)),
        (lt.EvenOdd(), (2, 8, 2, 6, 2, 5, 3)),
        (lt.Checkerboard(0), (8, 2, 6, 2, 5, 3)),
        (SIMD, (2, 1, 6, 2, 5, 3, 4, 2, 1, 2)),
    ],
    ids=str,
)
def test_array_shapes(layout, shape):
    assert layout.shape(EXTENTS, (5, 3)) == shape
    assert lt.Lattice(EXTENTS).field(np.zeros(shape), layout).site_shape == (5, 3)


def test_a_lattice_knows_its_extents():
    lattice = lt.Lattice(np.array([4, 6, 2, 8]))
    assert lattice == lt.Lattice(EXTENTS)
    assert (lattice.extents, lattice.local_extents, lattice.offset) == (EXTENTS, EXTENTS, (0, 0, 0, 0))
    assert (lattice.ndim, lattice.volume) == (4, 384)


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: lt.Lattice((4, 0, 4, 4)), ValueError, "zero or negative extent"),
        (lambda: lt.Lattice((4, -2)), ValueError, "zero or negative extent"),
        (lambda: lt.Lattice(()), ValueError, "1 to 6 dimensions"),
        (lambda: lt.Lattice((2,) * 7), ValueError, "1 to 6 dimensions"),
        (lambda: lt.Lattice((4.0, 4)), TypeError, "sequence of integers"),
        (lambda: lt.Lattice(4), TypeError, "sequence of integers"),
        (lambda: lt.Lattice({4, 8}), TypeError, "sequence of integers"),
        (lambda: lt.Lattice((10**6,) * 4), ValueError, "past the limit"),
        (lambda: lt.Lattice((2**20, 2**20)).zeros((2,)), ValueError, "past the limit"),
        (lambda: lt.Lattice((5, 4)).zeros(layout=lt.EvenOdd()), ValueError, "needs even extents"),
        (lambda: lt.Lattice((4, 3)).zeros().to(layout=lt.Checkerboard(0)), ValueError, "needs even extents"),
        (lambda: lt.Checkerboard(2), ValueError, "parity must be 0"),
        (lambda: lt.Simd((1, 0)), ValueError, "zero or negative"),
        (lambda: lt.Lattice(EXTENTS).zeros(layout=lt.Simd((1, 4, 1, 1))), ValueError, "divides its extent"),
        (lambda: lt.Lattice(EXTENTS).zeros(layout=lt.Simd((2, 2))), ValueError, "one lane count per dimension"),
        (lambda: lt.Lattice(EXTENTS).zeros(layout=lt.Planar), TypeError, "with the brackets"),
        (lambda: lt.Lattice(EXTENTS).field(np.zeros(EXTENTS)), ValueError, r"expected \(8, 2, 6, 4, \*site\)"),
        (lambda: lt.Lattice(EXTENTS).field(np.zeros((2, 6, 4)), lt.Planar()), ValueError, "does not fit Planar"),
        (lambda: lt.Lattice((2,)).field(np.zeros((2, 0))), ValueError, "zero extent"),
    ],
)
def test_bad_geometry(make, kind, message):
    with pytest.raises(kind, match=message) as caught:
        make()
    assert isinstance(caught.value, lt.LatticeError)
