"""Seeded combinations that nobody thought of."""

import numpy as np
import pytest

import lattice as lt
from tests import oracle
from tests.expressions import assert_close, widened
from tests.linalg.tall import FLOATS, Placed, assert_result, fields, inner, matrix, numbers, sliced_inner


def random_form(rng):
    return " ".join(
        word for word in ["F", "padded", "strided", "reversed", "misaligned", "swapped"] if rng.random() < 0.3
    )


@pytest.mark.parametrize("seed", range(4))
def test_matrices(device, seed):
    rng = np.random.default_rng(seed)
    rows, (m, n) = int(rng.integers(1, 2000)), rng.integers(1, rng.choice([6, 40]), 2).tolist()
    dtypes = sorted(rng.choice(FLOATS, 2).tolist(), key=lambda name: "complex" in name)
    x = matrix(device, m, dtypes[0], random_form(rng), seed, rows)
    y = matrix(device, n, dtypes[1], random_form(rng), seed + 100, rows)
    conj, (alpha, beta) = bool(rng.integers(2)), rng.standard_normal(2)
    assert_result(lt.block_inner(x.array, y.array, conj, alpha), alpha * inner(x.given, y.given, conj))

    c = Placed(numbers((m, n), dtypes[1], seed), device, random_form(rng))
    lt.block_axpy(x.array, c.array, y.array, alpha, beta)
    assert_close(y.read(), alpha * widened(x.given) @ widened(c.given) + beta * widened(y.given))


@pytest.mark.parametrize("seed", range(4))
def test_slices(device, seed):
    rng, (extents, site, _, layout) = np.random.default_rng(seed), oracle.random_case(seed, most_elements=5000)
    (a, left), (b, right) = (
        fields(device, rng.integers(1, 7), own, rng.choice(FLOATS), site, side, extents=extents)
        for side, own in enumerate([layout, None])
    )
    options = {
        "axis": int(rng.integers(len(extents))),
        "momenta": [tuple(p) for p in rng.integers(-3, 4, (4, len(extents) - 1)).tolist()],
        "origin": tuple(rng.integers(extents).tolist()),
    }
    assert_result(lt.slice_inner(a, b, **options), sliced_inner(left, right, dimensions=len(extents), **options))
