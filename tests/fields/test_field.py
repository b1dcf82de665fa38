import copy
import pickle

import numpy as np
import pytest

import lattice as lt
from tests import oracle
from tests.oracle import DTYPES, EXTENTS, LAYOUTS

LATTICE = lt.Lattice(EXTENTS)


@pytest.mark.parametrize("source", LAYOUTS, ids=str)
@pytest.mark.parametrize("target", [*LAYOUTS, lt.Checkerboard(0), lt.Simd((1, 3, 1, 2))], ids=str)
def test_conversion_between_layouts(device, source, target):
    values = oracle.random_values(EXTENTS, (7, 5), DTYPES[LAYOUTS.index(source)])
    field = LATTICE.field(oracle.stored(values, 4, source), source, indices="sc").to(device).to(layout=target)
    assert (field.layout, field.indices, field.device[:3]) == (target, "sc", device)
    values = oracle.represented(values, 4, source)
    np.testing.assert_array_equal(np.asarray(field.to("cpu")), oracle.stored(values, 4, target), strict=True)
    np.testing.assert_array_equal(field.numpy(), oracle.represented(values, 4, target), strict=True)


@pytest.mark.parametrize("seed", range(100, 125))
def test_random_views_convert_and_move(device, seed):
    extents, site, dtype, layout = oracle.random_case(seed)
    values, dimensions = oracle.random_values(extents, site, dtype, seed), len(extents)
    array = oracle.stored(values, dimensions, layout).astype(np.dtype(dtype).newbyteorder("=S"[seed % 2]))
    array = oracle.scattered(array, np.random.default_rng(seed)) if seed % 3 else oracle.misaligned(array, seed % 8)
    expected = oracle.represented(values, dimensions, layout)
    for where in {"cpu", device}:
        field = lt.Lattice(extents).field(oracle.place(array, where), layout)
        np.testing.assert_array_equal(field.to(device).numpy(), expected)


def test_a_field_that_is_already_there_is_not_copied(device):
    field = LATTICE.zeros((3,), device=device)
    assert field.to(device) is field.to(field.device, layout=lt.Lexicographic()) is field


def test_a_copy_has_its_own_memory():
    values = oracle.random_values(EXTENTS)
    twin = LATTICE.field(values).copy()
    assert not np.shares_memory(twin.numpy(), values)
    np.testing.assert_array_equal(twin.numpy(), values)


def test_zeros_are_zero_in_recycled_memory(device):
    LATTICE.field(oracle.random_values(EXTENTS, (3,), "float32")).to(device).copy()
    field = LATTICE.zeros((3,), "float32", layout=lt.Planar(), device=device)
    assert (field.shape, field.site_shape, field.dtype, field.nbytes) == ((3, 8, 2, 6, 4), (3,), np.float32, 4608)
    assert not field.numpy().any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda field: pickle.loads(pickle.dumps(field))])
def test_pickling_carries_the_values_and_not_their_address(device, duplicate):
    values = oracle.random_values(EXTENTS, (3,))
    array = oracle.stored(values, 4, lt.EvenOdd())
    twin = duplicate(LATTICE.field(array, lt.EvenOdd(), "c").to(device))
    array[...] = 0
    assert (twin.layout, twin.indices, twin.device[:3]) == (lt.EvenOdd(), "c", device)
    np.testing.assert_array_equal(twin.numpy(), values)


@pytest.mark.parametrize("dtype", ["float16", "bool", "uint32", "int8", "longdouble", "object", "U3", "f8,f8"])
def test_unsupported_dtypes(dtype):
    for make in (lambda: lt.Lattice((2,)).field(np.zeros(2, dtype)), lambda: lt.Lattice((2,)).zeros(dtype=dtype)):
        with pytest.raises(lt.InvalidTypeError, match="not supported: convert to one of float32"):
            make()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LATTICE.field([1.0]), "got list: convert it with np.asarray"),
        (lambda: LATTICE.field(LATTICE.zeros()), "a Field already"),
        (lambda: LATTICE.field(np.ma.masked_all(EXTENTS[::-1])), "masked"),
        (lambda: LATTICE.zeros((4, 3), indices="s"), "one letter per site axis"),
        (lambda: LATTICE.zeros((4, 3, 3), indices="sxc"), "one letter per site axis"),
        (lambda: LATTICE.zeros().to("tpu"), "unknown device 'tpu'"),
        (lambda: LATTICE.zeros().to(lt.Planar()), r"to\(layout=Planar\(\)\)"),
        (lambda: LATTICE.zeros().gpuarray(), "on the CPU"),
    ],
)
def test_bad_fields(make, message):
    with pytest.raises(lt.LatticeError, match=message):
        make()
