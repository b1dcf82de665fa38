"""Input that lt.cg refuses."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import lattice as lt
from tests import oracle
from tests.oracle import EXTENTS
from tests.qcd.reference import field
from tests.solver.textbook import (
    N,
    chain,
    csr,
    noise,
    positive,
)
from tests.sparse.arrays import put

A, B = chain(), noise()
VALUE, TYPE = lt.InvalidValueError, lt.InvalidTypeError


def same(vector):
    return vector


def moved(value, device):
    if isinstance(value, list | tuple):
        return type(value)(moved(own, device) for own in value)
    if scipy.sparse.issparse(value):
        return csr(value, device)
    return put(value, device) if isinstance(value, np.ndarray) else value


REFUSED = {
    "A is text": (TYPE, "A must be a matrix or a function", {"A": "laplace"}),
    "A is missing": (TYPE, "A must be a matrix or a function", {"A": None}),
    "A is not square": (VALUE, "square", {"A": A[:, :-1]}),
    "b is short": (VALUE, "shape", {"b": B[1:]}),
    "b has three axes": (VALUE, "shape", {"b": noise((N, 2, 2))}),
    "b is missing": (TYPE, r"\bb\b", {"b": None}),
    "b is an empty list": (VALUE, "nothing to solve", {"b": []}),
    "b is an empty tuple": (VALUE, "nothing to solve", {"b": ()}),
    "b has no entries": (VALUE, "nothing to solve", {"A": same, "b": np.zeros(0)}),
    "a system is short": (VALUE, r"b\[1\] has shape", {"b": [B, B[1:]]}),
    "a component is short": (VALUE, "shape", {"b": (B, B[1:])}),
    "a system lacks a component": (TYPE, r"b\[1\] must be a tuple of 2", {"b": [(B, B), (B,)]}),
    "x0 is short": (VALUE, "x0 has shape", {"x0": B[1:]}),
    "x0 lacks a column": (VALUE, "x0 has shape", {"b": noise((N, 3)), "x0": noise((N, 2))}),
    "x0 lacks a system": (VALUE, "x0 has 1 systems", {"b": [B, B], "x0": [B]}),
    "x0 is no list": (TYPE, "x0 must be a list", {"b": [B, B], "x0": B}),
    "x0 is no tuple": (TYPE, "x0 must be a tuple", {"b": (B, B), "x0": B}),
    **{f"rtol is {value}": (VALUE, "rtol", {"rtol": value}) for value in (-1e-8, np.nan, np.inf, 1j)},
    "rtol is text": (TYPE, "rtol", {"rtol": "1e-8"}),
    "maxiter is negative": (VALUE, "maxiter", {"maxiter": -1}),
    "maxiter is a fraction": (TYPE, "maxiter", {"maxiter": 2.5}),
    "M is unknown": (VALUE, "unknown M 'ilu'", {"M": "ilu"}),
    "jacobi for a function": (VALUE, "sparse matrix", {"A": same, "M": "jacobi"}),
    "M is short": (VALUE, "M has shape", {"M": positive(5)}),
    "M is a small matrix": (VALUE, "M has shape", {"M": chain(size=5)}),
    "M is a complex diagonal": (TYPE, "M must be real", {"M": positive() + 0j}),
    "weight is short": (VALUE, "weight has shape", {"weight": positive(5)}),
    "weight is complex": (TYPE, "weight must be real", {"weight": positive() + 0j}),
    **{
        f"weight is {value}": (VALUE, f"number 7 is {value}", {"weight": np.where(np.arange(N) == 7, value, 1.0)})
        for value in (-1.0, 0.0, 1e-320, np.nan, np.inf)
    },
    "weight lacks a component": (VALUE, "weight has 1 components", {"b": (B, B), "weight": (positive(),)}),
    "whole with a matrix": (VALUE, "whole=True is for functions", {"b": (B, B), "whole": True}),
    **{f"{flag} is text": (TYPE, flag, {flag: "no"}) for flag in ("mixed", "whole", "progress")},
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_arguments(device, case):
    error, cause, changes = REFUSED[case]
    with pytest.raises(error, match=cause) as caught:
        lt.cg(**{name: moved(value, device) for name, value in {"A": A, "b": B, **changes}.items()})
    assert not isinstance(caught.value, lt.ConvergenceError)


@pytest.mark.parametrize("name", ["A", "M"])
@pytest.mark.parametrize(
    ("image", "error", "cause"),
    [(B[1:], VALUE, r"\(1200,\)"), (B + 1j, TYPE, "result of {} is complex"), (None, TYPE, "result of {}")],
    ids=["short", "complex", "nothing"],
)
def test_a_function_with_a_bad_image(device, name, image, error, cause):
    with pytest.raises(error, match=cause.format(name)):
        lt.cg(**{"A": same, "b": put(B, device), name: lambda _: moved(image, device)})


def test_a_function_of_the_whole_tuple_must_return_it_all(device):
    with pytest.raises(TYPE, match="tuple of 2"):
        lt.cg(lambda parts: parts[:1], moved((B, B), device), whole=True)


@pytest.mark.parametrize(
    ("other", "error", "cause"),
    [
        (np.ones(EXTENTS[::-1]), TYPE, "must be a field"),
        (lt.Lattice(EXTENTS).field(np.ones((*EXTENTS[::-1], 3))), VALUE, "sites of shape"),
        (lt.Lattice((2, 2, 2, 2)).field(np.ones((2, 2, 2, 2))), VALUE, "(?i)lattice"),
    ],
    ids=["array", "site", "lattice"],
)
def test_a_guess_or_an_image_that_is_not_a_field_like_b(device, other, error, cause):
    b = field(oracle.random_values(EXTENTS, (), "float64"), device)
    other = other.to(device) if isinstance(other, lt.Field) else other
    for changes in ({"x0": other}, {"A": lambda _: other}):
        with pytest.raises(error, match=cause):
            lt.cg(**{"A": same, "b": b, **changes})


def test_a_function_cannot_change_its_argument(device):
    b = field(oracle.random_values(EXTENTS, (), "float64"), device)
    with pytest.raises(VALUE, match="read-only"):
        lt.cg(lambda phi: phi.assign(2 * phi), b)
    with pytest.raises(ValueError, match="read-only"):
        lt.cg(lambda v: np.multiply(v, 2, out=v), B)


@pytest.mark.gpu
@pytest.mark.parametrize("stray", ["A", "b", "x0", "M", "weight"])
def test_one_argument_on_another_device(stray):
    given = {"A": A, "b": B, "x0": B, "M": positive(), "weight": np.ones(N)}
    with pytest.raises(VALUE, match=r"cpu.*gpu|gpu.*cpu"):
        lt.cg(**{name: moved(value, "cpu" if name == stray else "gpu") for name, value in given.items()})
