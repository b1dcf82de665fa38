"""Views, lists and fields as arguments, and targets that overlap what is read."""

import numpy as np
import pytest

import lattice as lt
from tests.linalg.tall import Placed
from tests.oracle import misaligned, place
from tests.sparse.arrays import (
    MANY,
    Parts,
    added,
    assert_all_equal,
    assert_equal,
    changed,
    exact,
    get,
    integers,
    put,
    sample,
)
from tests.sparse.calls import MATRICES, NEW, ROWS, WRITING, sources_and_targets

READING = NEW | MATRICES | ROWS
VIEWS = {
    "strided": lambda array: np.asfortranarray(np.repeat(array[::-1], 2, axis=0))[::-2],
    "misaligned": lambda array: misaligned(array, 1),
    "swapped": lambda array: array.astype(array.dtype.newbyteorder("S")),
    # As a[1:] is: too little for a wide load.
    "shifted": lambda array: misaligned(array, array.itemsize),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", READING)
def test_reading_views(device, name, view):
    call = READING[name]
    found = call.run(device, *(place(VIEWS[view](array), device) for array in call.arrays))
    if device == "gpu":
        # These views have only the CUDA interface, so the results may be any library's.
        found = [one if isinstance(one, lt.Field) else lt.Lattice(one.shape[:1]).field(one) for one in found]
    assert_all_equal(found, call.expected, device)


@pytest.mark.parametrize("form", ["F strided reversed", "misaligned swapped"])
@pytest.mark.parametrize("name", WRITING)
def test_writing_views(device, name, form):
    call = WRITING[name]
    sources, targets = ([Placed(array, device, form) for array in group] for group in sources_and_targets(call))
    assert call.run(device, *(placed.array for placed in sources + targets)) is targets[0].array
    for target, expected in zip(targets, call.expected, strict=True):
        np.testing.assert_array_equal(target.read(), expected)
    for source in sources:
        source.assert_untouched()


def test_broadcast_and_read_only_inputs(device):
    index, values = (place(np.broadcast_to(value, 5000), device) for value in (np.int32(1), 0.5))
    assert_equal(lt.sparse.scatter_add(put(np.zeros(3), device), index, values), np.array([0, 2500.0, 0]), device)


@pytest.mark.parametrize("name", READING)
def test_lists_alone_are_on_the_cpu(name):
    call = READING[name]
    for found, expected in zip(call.run("cpu", *(a.tolist() for a in call.arrays)), call.expected, strict=True):
        np.testing.assert_array_equal(get(found, "cpu"), expected)


def test_lists_go_to_the_device_of_the_others(device):
    found = lt.sparse.sort_by_key([1, 0, 1], put([5, 6, 4], device), [1.0, 2, 3])
    assert [get(array, device).tolist() for array in found] == [[0, 1, 1], [6, 4, 5], [2, 3, 1]]
    x = lt.sparse.scatter_add(put(np.zeros(3), device), [2, 0, 2], [1.0, 2, 3])
    assert_equal(x, np.array([2.0, 0, 4]), device)


def test_an_empty_list_serves_as_indices(device):
    assert_equal(lt.sparse.scatter_add(put([1.0], device), [], []), np.ones(1), device)
    assert get(lt.sparse.assemble([], [], [], (2, 3)).indptr, "cpu").tolist() == [0, 0, 0]
    assert sample("one").on(device)[[]].shape == (0, 997)


@pytest.mark.parametrize("name", NEW)
def test_fields_on_the_cpu_give_fields(name):
    call = NEW[name]
    found = call.run("cpu", *(lt.Lattice(array.shape[:1]).field(array) for array in call.arrays))
    for field, expected in zip(found, call.expected, strict=True):
        assert (field.lattice.extents, field.device) == (expected.shape[:1], "cpu")
        np.testing.assert_array_equal(field.numpy(), expected, strict=True)


@pytest.mark.parametrize("layout", [lt.Planar(), lt.EvenOdd(), lt.Simd((2,))], ids=str)
def test_a_field_in_another_layout_is_read_by_site_or_refused(device, layout):
    parts, x = sample("ragged", ncols=4), exact((4, 4), bits=14)
    matrix, field = parts.on(device), lt.Lattice((4,)).field(x).to(device, layout=layout)
    try:
        found = (matrix @ field).numpy()
    except (lt.InvalidValueError, lt.InvalidTypeError) as error:
        assert "layout" in str(error).lower() or "lexicographic" in str(error).lower()
    else:
        np.testing.assert_array_equal(found, parts.scipy() @ x)


@pytest.mark.parametrize("dtype", ["int32", "float64"])
@pytest.mark.parametrize(("read", "written"), [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:-9000, 9000:]], ids=str)
def test_a_scan_into_its_own_input_shifted(device, dtype, read, written):
    a = Placed(exact(MANY, dtype), device)
    lt.sparse.inclusive_scan(a[read], out=a[written])
    expected = a.given.copy()
    expected[written] = np.cumsum(a.given[read])
    np.testing.assert_array_equal(a.read(), expected)


def test_an_array_scattered_into_itself(device):
    values, index = exact(MANY), integers(0, MANY, MANY)
    x = put(values, device)
    assert_equal(lt.sparse.scatter_add(x, put(index, device), x), added(values, index, values), device)
    x = put(values, device)
    assert_equal(lt.sparse.ScatterPlan(put(index, device), MANY).add(x, x), added(values, index, values), device)


def test_an_array_that_is_its_own_index(device):
    index = integers(0, MANY, MANY)
    x = put(index, device)
    assert_equal(lt.sparse.scatter_add(x, x, x), added(index, index, index), device)
    x = put(index, device)
    expected = np.where(np.isin(np.arange(MANY), index), np.int32(2**30), index)
    assert_equal(lt.sparse.scatter_constant(x, x, 2**30), expected, device)


def test_a_product_into_its_own_input_shifted(device):
    parts, x = sample("uniform", ncols=5003), Placed(exact(5103, bits=14), device)
    parts.on(device).matvec(x[:5003], out=x[100:])
    np.testing.assert_array_equal(x.read(), np.concatenate([x.given[:100], parts.scipy() @ x.given[:5003]]))


def test_a_product_into_the_matrixs_own_data(device):
    # There are as many entries as rows, and all stand in the last ones.
    indptr = np.maximum(0, 10 * np.arange(-18_000, 2001, dtype="int32"))
    parts, x = Parts(indptr, integers(0, 9, 20_000), exact(20_000, bits=14), (20_000, 9)), exact(9, bits=14)
    matrix = parts.on(device)
    assert_equal(matrix.matvec(put(x, device), out=matrix.data), parts.scipy() @ x, device)


def test_scaling_into_an_input_shifted(device):
    a, x = 2.0 ** integers(-3, 4, MANY), Placed(exact(MANY + 1), device)
    lt.sparse.inverse_axpy(put(a, device), x[:-1], x[1:])
    np.testing.assert_array_equal(x.read()[1:], x.given[1:] + x.given[:-1] / a)


def test_scaling_into_the_divisors(device):
    d, x, z = 2.0 ** integers(-3, 4, MANY), changed(exact(MANY), {5: 0}), exact(MANY, seed=1)
    y, total = put(d, device), put(z, device)
    lt.sparse.diag_scale(y, put(x, device), y, beta=2, z=total)
    assert_all_equal((y, total), (x / d, z + 2 * x / d), device)
