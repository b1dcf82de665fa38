"""Running sums."""

import numpy as np
import pytest

import lattice as lt
from tests.linalg.tall import Placed
from tests.oracle import DTYPES
from tests.sparse.arrays import INTEGERS, MANY, assert_equal, changed, exact, get, put, raises_at, rough, wide

# Either side of a warp, of each size of tile, and of 32 tiles.
SIZES = [1, 2, 31, 33, *(edge + step for edge in (2048, 4096, 8192, 65536, 131072, 262144) for step in (-1, 0, 1))]


@pytest.fixture(params=["inclusive_scan", "exclusive_scan"])
def scan(request):
    return getattr(lt.sparse, request.param)


def running(scan, a):
    sums = np.cumsum(wide(a))
    if scan is lt.sparse.exclusive_scan:
        sums = np.insert(sums, 0, 0)[:-1]
    return sums.astype(a.dtype)


def overflows_at(scan, position):
    """An exclusive scan may name the entry that is too much, or the sum after it."""
    if scan is lt.sparse.inclusive_scan:
        return raises_at(lt.SumOverflowError, "a", position)
    return raises_at(lt.SumOverflowError, "a", f"({position}|{position + 1})")


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_every_size(device, scan, dtype):
    for size in SIZES:
        a = exact(size, dtype, seed=size)
        assert_equal(scan(put(a, device)), running(scan, a), device)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_are_rounded_once_and_the_input_stays(device, scan, dtype):
    a = exact(MANY, dtype)
    given = put(a, device)
    assert_equal(scan(given), running(scan, a), device)
    assert_equal(given, a, device)


@pytest.mark.parametrize(("name", "dtype"), [("exclusive_scan", "int32"), ("inclusive_scan", "float64")])
def test_more_than_1024_tiles(device, name, dtype):
    scan, a = getattr(lt.sparse, name), exact(9_000_011, dtype)
    assert np.array_equal(get(scan(put(a, device)), device), running(scan, a))


@pytest.mark.parametrize("last_mark", [2, 2**32 - 1])
def test_no_call_sees_the_sums_of_an_earlier_one(device, monkeypatch, last_mark):
    monkeypatch.setattr("lattice.sparse.kernels._LAST_MARK", last_mark)
    for seed, dtype in enumerate(["int32", "int32", "float64", "int32", "float64", "float64"]):
        a = exact(MANY - 9000 * seed, dtype, seed)
        assert_equal(lt.sparse.inclusive_scan(put(a, device)), np.cumsum(a, dtype=dtype), device)
        if seed == 3:
            lt.release_memory()


@pytest.mark.parametrize("dtype", ["int64", "complex64"])
def test_nothing(device, scan, dtype):
    a = np.zeros(0, dtype)
    assert_equal(scan(put(a, device)), a, device)
    assert scan(a, out=a) is a


@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
def test_in_place(device, scan, dtype):
    a = exact(MANY, dtype)
    given = put(a, device)
    assert scan(given, out=given) is given
    assert_equal(given, running(scan, a), device)


@pytest.mark.parametrize("size", [1, 4097, 8191])
def test_out_is_written_and_its_neighbours_are_not(device, scan, size):
    a = exact(size)
    out = Placed(np.full(size, np.nan), device)
    assert scan(put(a, device), out.array) is out.array
    np.testing.assert_array_equal(out.read(), running(scan, a))


def test_inexact_sums_are_accurate(device):
    a = rough(MANY)
    error = get(lt.sparse.inclusive_scan(put(a, device)), device) - np.cumsum(a.astype(np.longdouble))
    assert (np.abs(error) <= 1e-14 * np.cumsum(np.abs(a))).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 2.0**200])
@pytest.mark.parametrize("position", [0, 37, 8192, 20_010])
def test_an_entry_has_no_say_in_the_sums_before_it(device, scan, value, position):
    # An exclusive scan that subtracted each entry from the inclusive sum would fail here.
    a = changed(exact(20_011), {position: value})
    assert_equal(scan(put(a, device)), running(scan, a), device)


def test_only_the_sums_beyond_single_precision_are_infinite(device):
    big = 2.0**127
    found = lt.sparse.inclusive_scan(put([big, big, -big, -big], device, "float32"))
    assert_equal(found, np.float32([big, np.inf, big, 0]), device)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("position", [2, 8192, 270_001])
def test_the_exact_edge_of_overflow(device, scan, dtype, sign, position):
    edge = np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    a = np.zeros(MANY, dtype)
    a[0], a[1 : position + 1] = edge - sign * position, sign
    assert_equal(scan(put(a, device)), running(scan, a), device)
    # The sums come back into range, and leave it again.
    a = changed(a, {position: 2 * sign, position + 5: -9 * sign, MANY - 9: 99 * sign})
    given, out = put(a, device), Placed(np.ones(MANY, dtype), device)
    for target in (None, given, out.array):
        with overflows_at(scan, position):
            scan(given, out=target)
    assert_equal(given, a, device)
    out.assert_untouched()


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("size", [2, 8192, 8193])
def test_an_exclusive_scan_does_not_need_the_total(device, dtype, size):
    a = changed(np.zeros(size, dtype), {0: np.iinfo(dtype).max, -1: 1})
    assert_equal(lt.sparse.exclusive_scan(put(a, device)), changed(np.full(size, a[0]), {0: 0}), device)
    with raises_at(lt.SumOverflowError, "a", size - 1):
        lt.sparse.inclusive_scan(put(a, device))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_only_sums_from_the_start_must_fit(device, scan, dtype):
    # The sums swing between the two edges, so that those of many a stretch in the middle do not fit.
    most = np.iinfo(dtype).max
    steps = np.tile(np.array([most, -most, -most, most], dtype), 20)
    for gap in (1, 1021):
        a = np.zeros(len(steps) * gap, dtype)
        a[::gap] = steps
        assert_equal(scan(put(a, device)), running(scan, a), device)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_sums_that_wrap_all_the_way_round_are_noticed(device, scan, dtype):
    with overflows_at(scan, 1):
        scan(put(np.full(16384, np.iinfo(dtype).max // 2 + 1, dtype), device))
