"""sort_by_key. Most tests carry each entry's position along, which shows any lapse in stability."""

import numpy as np
import pytest

import lattice as lt
from tests.sparse.arrays import (
    INTEGERS,
    MANY,
    assert_all_equal,
    assert_bits,
    changed,
    exact,
    get,
    integers,
    put_all,
    raises_at,
    rough,
    skewed,
    sorting,
)

ORDERS = ["ascending", "magnitude", "diagonal_first"]
SIZES = [0, 1, 2, 33, *(edge + step for edge in (4096, 4608, 5120, 6144, 12288) for step in (-1, 0, 1))]


def assert_sorts(device, a, b, order, permutation=None):
    positions = np.arange(len(a), dtype="int32")
    permutation = sorting(a, b, order) if permutation is None else permutation
    found = lt.sparse.sort_by_key(*put_all(device, a, b, positions), order=order)
    for one, given in zip(found, (a, b, positions), strict=True):
        assert_bits(get(one, device), given[permutation])


def full_range(size, dtype, seed):
    """Keys that repeat, and that differ in every bit."""
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.min + 1, -1, 0, 1, limits.max - 1, limits.max], dtype)
    pool = np.concatenate([edges, integers(limits.min, limits.max, 40, dtype)])
    return np.random.default_rng(seed).choice(pool, size)


@pytest.mark.parametrize("order", ORDERS)
def test_every_size(device, order):
    for size in SIZES:
        assert_sorts(device, integers(-20, 20, size), integers(-20, 20, size, seed=1), order)


@pytest.mark.parametrize("order", ORDERS)
def test_one_row_holds_a_third(device, order):
    assert_sorts(device, skewed(MANY, 5000), integers(0, 5000, MANY, seed=1), order)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", ["equal", "equal a", "equal b", "sorted", "reversed", "last differs"])
def test_keys_with_little_variety(device, order, kind):
    rising, same = np.arange(13_001, dtype="int32") // 3, np.full(13_001, 7, "int32")
    a, b = {
        "equal": (same, same),
        "equal a": (same, rising[::-1]),
        "equal b": (rising[::-1], same),
        "sorted": (rising, rising),
        "reversed": (rising[::-1], rising[::-1]),
        "last differs": (changed(same, {-1: -(2**31)}), same),
    }[kind]
    assert_sorts(device, a, b, order)


@pytest.mark.parametrize(
    ("a_dtype", "b_dtype", "order"),
    [
        *[(dtype, dtype, order) for dtype in INTEGERS for order in ORDERS],
        ("int32", "int64", "diagonal_first"),
        ("int64", "int32", "ascending"),
    ],
)
def test_keys_that_use_every_bit(device, a_dtype, b_dtype, order):
    a, b = full_range(20_011, a_dtype, 0), full_range(20_011, b_dtype, 1)
    key = {
        "ascending": lambda a, b: (a, b),
        "magnitude": lambda a, b: (a, -abs(b)),
        "diagonal_first": lambda a, b: (a, b != a, b),
    }[order]
    keys = list(map(key, a.tolist(), b.tolist()))
    assert_sorts(device, a, b, order, sorted(range(len(keys)), key=keys.__getitem__))


@pytest.mark.parametrize("order", ["ascending", "diagonal_first"])
@pytest.mark.parametrize(
    ("a_bits", "b_bits"), [(1, 7), (8, 8), (9, 8), (16, 16), (16, 17), (32, 32), (32, 33), (2, 62)]
)
def test_keys_that_just_fill_a_word_or_just_do_not(device, order, a_bits, b_bits):
    rng = np.random.default_rng(0)
    for base in (0, -(2**40) - 3):
        a, b = (
            base + rng.choice([0, 1, 2**bits - 2, 2**bits - 1, *rng.integers(0, 2**bits, 20)], 7001)
            for bits in (a_bits, b_bits)
        )
        assert_sorts(device, a, b, order)


def test_a_key_is_diagonal_only_if_all_its_bits_agree(device):
    a, b = np.full(4, 5, "int32"), np.array([2**32 + 5, 1, 5, 5 - 2**32])
    assert_sorts(device, a, b, "diagonal_first", [2, 3, 1, 0])


@pytest.mark.parametrize("order", ["ascending", "magnitude"])
@pytest.mark.parametrize(("a_dtype", "b_dtype"), [("int32", "float64"), ("int64", "float32")])
def test_real_keys(device, order, a_dtype, b_dtype):
    limits = np.finfo(b_dtype)
    pool = np.array([0, limits.smallest_subnormal, limits.tiny, 1, 1 + limits.eps, limits.max, np.inf, *rough(50)])
    b = np.random.default_rng(0).choice(np.concatenate([pool, -pool]), 20_011).astype(b_dtype)
    assert_sorts(device, integers(-3, 4, len(b), a_dtype), b, order)


@pytest.mark.parametrize(("order", "expected"), [("ascending", [2, 0, 1, 3, 4, 5]), ("magnitude", [2, 5, 0, 1, 3, 4])])
def test_the_two_zeros_are_equal_and_keep_their_signs(device, order, expected):
    assert_sorts(device, np.zeros(6, "int32"), np.array([0.0, -0.0, -1, 0.0, -0.0, 1]), order, expected)


def test_integer_magnitudes_are_exact(device):
    b = np.array([2**62, -(2**62) - 1, 2**62 + 2, 2**63 - 1, -(2**63), 2**53 - 1, 2**53])
    assert_sorts(device, np.zeros(7, "int64"), b, "magnitude", [4, 3, 2, 1, 0, 6, 5])


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_magnitudes(device, dtype):
    rng = np.random.default_rng(0)
    # Quarter turns give ties that no rounding can break.
    b = rng.choice(rough(300) + 1j * rough(300, seed=1), 20_011) * rng.choice([1, 1j, -1, -1j], 20_011)
    assert_sorts(device, integers(-3, 4, len(b)), b.astype(dtype), "magnitude")


@pytest.mark.parametrize(
    ("dtype", "rising"),
    [
        # The squares of these overflow or vanish.
        ("complex128", [0, 5e-324j, 1e-200, 1e-200 + 1e-200j, 2e-200j, 1e200, 1e200 - 1e200j, 2e200j + 1e-200, np.inf]),
        ("complex128", [1e308, 1e308 + 1e308j, 1.5e308j, complex(1, -np.inf)]),
        # In single precision, some of these would tie.
        ("complex64", [0, 1e-44, 1e-30j, 1, 1 + 1e-5j, 1 + 2e-5j, 3e38 + 2e38j, 3e38 + 3e38j, np.inf]),
    ],
)
def test_complex_magnitudes_with_huge_and_tiny_parts(device, dtype, rising):
    count = len(rising)
    assert_sorts(device, np.zeros(count, "int32"), np.array(rising, dtype), "magnitude", np.arange(count)[::-1])


@pytest.mark.parametrize(
    ("order", "nan"),
    [
        ("ascending", np.nan),
        ("ascending", -np.nan),
        ("magnitude", np.nan),
        ("magnitude", complex(1, np.nan)),
        ("magnitude", complex(np.inf, np.nan)),
    ],
)
@pytest.mark.parametrize("position", [0, 6145, 20_010])
def test_nan_is_no_key(device, order, nan, position):
    b = changed(np.ones(20_011, type(nan)), {position: nan, -1: nan})
    with raises_at(lt.InvalidValueError, "b", position):
        lt.sparse.sort_by_key(*put_all(device, integers(0, 9, len(b)), b), order=order)


def test_a_lone_nan_is_no_key(device):
    with raises_at(lt.InvalidValueError, "b", 0):
        lt.sparse.sort_by_key(*put_all(device, np.int32([0]), [np.nan]))


@pytest.mark.parametrize("size", [0, 1, 7001])
@pytest.mark.parametrize("count", [0, 1, 5])
def test_values_of_any_kind_come_along_and_the_inputs_stay(device, size, count):
    kinds = [((), "float64"), ((), "complex128"), ((3,), "float32"), ((1,), "int64"), ((33,), "float64")]
    values = [exact((size, *tail), dtype) for tail, dtype in kinds[:count]]
    arrays = [integers(0, 50, size), integers(0, 50, size, seed=1), *values]
    given = put_all(device, *arrays)
    found = lt.sparse.sort_by_key(*given)
    assert isinstance(found, tuple)
    assert_all_equal(found, [array[sorting(*arrays[:2])] for array in arrays], device)
    assert_all_equal(given, arrays, device)


def test_values_keep_every_bit(device):
    a = integers(0, 50, 7001)
    values = changed(integers(-(2**63), 2**63, 7001, "int64"), {0: -(2**63), 1: 0x7FF0_0000_0000_0001}).view("float64")
    found = lt.sparse.sort_by_key(*put_all(device, a, a, values))[2]
    assert get(found, device).tobytes() == values[sorting(a, a)].tobytes()


@pytest.mark.parametrize("size", [1, 3])
def test_results_are_new_even_if_nothing_moves(device, size):
    arrays = [np.arange(size, dtype="int32")] * 3
    given = put_all(device, *arrays)
    for result in lt.sparse.sort_by_key(*given):
        lt.sparse.fill(result, 9)
    assert_all_equal(given, arrays, device)
