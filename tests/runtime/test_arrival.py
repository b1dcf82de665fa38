import numpy as np
import pytest

import lattice as lt
from lattice.runtime.cuda.arrival import PENDING, arrives_soon
from tests import oracle


@pytest.mark.parametrize(("fours", "missing"), [(10, 0), (10, 17), (10, 39), (1, 0), (1, 3)])
def test_a_result_has_arrived_only_when_every_word_has(fours, missing):
    words = np.array([np.nan, np.inf, -0.0, 1.0] * fours).view(np.int64)
    assert arrives_soon(words)
    words[missing] = PENDING
    assert not arrives_soon(words)


@pytest.mark.gpu
def test_a_sum_that_looks_pending_is_returned():
    values = np.array([[1.0, 2.0], [0.0, np.int64(PENDING).view(np.float64)]])
    np.testing.assert_array_equal(lt.slice_sum(lt.Lattice((2, 2)).field(values).to("gpu")), [3, np.nan])


@pytest.mark.gpu
def test_calls_back_to_back_never_see_each_others_sums():
    extents = (22, 26, 18, 4)
    calls = []
    for seed, axis in enumerate([0, 0, 1, 3, 3]):
        values = oracle.random_values(extents, (3, 3), seed=seed)
        field = lt.Lattice(extents).field(values).to("gpu")
        first = lt.slice_sum(field, axis)
        oracle.assert_sums(first, values, 4, axis)
        calls.append((field, axis, first.tobytes()))
    assert all(lt.slice_sum(field, axis).tobytes() == expected for field, axis, expected in calls * 4000)
