"""Fields, other libraries' matrices and arrays, and matrices of every pattern."""

import itertools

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
from tests.solver import textbook
from tests.solver.textbook import (
    N,
    assert_course,
    assert_follows,
    badly_scaled,
    chain,
    csr,
    diagonal,
    noise,
    positive,
    residual,
)
from tests.sparse.arrays import assert_bits, get, put, put_all
from tests.sparse.test_array_libraries import Library

A, B = chain(), noise()


def klein_gordon(phi):
    return 8.5 * phi - lt.shift(phi, 0, 1) - lt.shift(phi, 0, -1) - 3 * (lt.shift(phi, 3, 1) + lt.shift(phi, 3, -1))


def klein_gordon_solution(values):
    """By Fourier transform along t and x."""
    t, x = (2 * np.cos(2 * np.pi * np.fft.fftfreq(EXTENTS[mu])) for mu in (3, 0))
    spectrum = (8.5 - 3 * t[:, None, None, None] - x).reshape(len(t), 1, 1, len(x), *[1] * (values.ndim - 4))
    return np.fft.ifftn(np.fft.fftn(values, axes=(0, 3)) / spectrum, axes=(0, 3))


def assert_field(found, expected, layout, device):
    assert isinstance(found, lt.Field) and found.device.startswith(device)
    assert found.layout == layout
    np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("site", "dtype", "layout"), [((), "float64", lt.Lexicographic()), ((3,), "complex128", oracle.SIMD)], ids=str
)
def test_a_function_of_fields(device, site, dtype, layout):
    values = oracle.random_values(EXTENTS, site, dtype)
    b = field(values, device, layout)
    result = lt.cg(klein_gordon, b)
    assert result.x.dtype == dtype
    assert_field(result.x, klein_gordon_solution(values), layout, device)
    assert_bits(b.numpy(), values)


def test_a_list_of_tuples_of_fields_and_expressions_with_guesses(device):
    values = oracle.random_values(EXTENTS, (), "float64")
    b, expected = field(values, device), klein_gordon_solution(values).real
    exact = field(expected, device)
    result = lt.cg(lambda phi: klein_gordon(phi).eval(), [(b, 2 * b), (2 * b, b)], x0=[(b, b), (2 * exact, exact)])
    assert result.iterations[0] > 0 == result.iterations[1]
    for x, factor in zip(itertools.chain(*result.x), (1, 2, 2, 1), strict=True):
        assert_field(x, factor * expected, lt.Lexicographic(), device)


@pytest.mark.parametrize("option", ["M", "weight"])
def test_one_number_a_site_in_another_layout(device, option):
    values, shape = oracle.random_values(EXTENTS, (3,), "float64"), EXTENTS[::-1]
    entries, numbers = 1 + positive(shape) / 10, 1 + positive(shape, seed=1) / 10
    factor, layout = field(entries, device, lt.Planar()), lt.Planar()
    result = lt.cg(
        lambda phi: factor * phi, field(values, device, layout), **{option: field(numbers, device, lt.EvenOdd())}
    )
    entries, numbers = entries.repeat(3), numbers.repeat(3)
    expected = textbook.cg(
        diagonal(entries), values.ravel(), **{option: diagonal(numbers) if option == "M" else numbers}
    )
    assert result.x.layout == layout
    assert_course(result.x.numpy().ravel(), result.iterations, result.history, expected)


@pytest.mark.parametrize("layout", oracle.LAYOUTS, ids=str)
def test_every_layout_on_the_cpu(layout):
    values = oracle.represented(oracle.random_values(EXTENTS, (3,)), 4, layout)
    entries = 1 + positive(EXTENTS[::-1])
    factor = field(entries, "cpu", layout)
    result = lt.cg(lambda phi: factor * phi, field(values, "cpu", layout))
    assert_field(result.x, values / entries[..., None], layout, "cpu")


def test_a_function_of_arrays_with_three_axes(device):
    matrix, b = chain(size=1200), noise((10, 15, 8))
    result = lt.cg(lambda v: put((matrix @ get(v, device).ravel()).reshape(b.shape), device), put(b, device))
    assert result.x.shape == b.shape
    assert_follows(result, textbook.cg(matrix, b.ravel()), device)


def test_a_function_may_return_its_argument(device):
    result = lt.cg(lambda v: v, put(B, device), M=lambda v: v)
    assert result.iterations == 1
    np.testing.assert_allclose(get(result.x, device), B, rtol=1e-15)


FORMS = {
    **{
        name: getattr(scipy.sparse, name) for name in ("csr_array", "csc_array", "coo_array", "dia_array", "csr_matrix")
    },
    "LinearOperator": scipy.sparse.linalg.aslinearoperator,
    "dense": lambda matrix: matrix.toarray(),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("form", FORMS)
def test_scipys_and_numpys_matrices(form, dtype):
    matrix, M = chain(dtype), abs(chain(shift=1)) if dtype == "float64" else diagonal(np.full(N, 2.0))
    result = lt.cg(FORMS[form](matrix), B, M=FORMS[form](M))
    assert_follows(result, textbook.cg(matrix, B, M=M), "cpu")


def test_a_list_of_numbers_is_one_vector(device):
    result = lt.cg(csr(scipy.sparse.csr_array([[4.0, 1.0], [1.0, 3.0]]), device), [1.0, 2.0])
    np.testing.assert_allclose(get(result.x, device), [1 / 11, 7 / 11], rtol=1e-14)


def test_views(device):
    b, x0 = noise((3, 2 * N)).T[::-2], noise((N, 6), seed=1)[:, ::2]
    matrix = csr(A, device)
    found = lt.cg(matrix, oracle.place(b, device), x0=oracle.place(x0, device))
    x = lt.Lattice([N]).field(found.x).numpy()
    np.testing.assert_array_equal(x, get(lt.cg(matrix, put(b, device), x0=put(x0, device)).x, device))
    assert residual(A, x, b) <= 1e-10


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("torch", "cpu"),
        ("jax", "cpu"),
        *(pytest.param(name, "gpu", marks=pytest.mark.gpu) for name in ("cupy", "torch", "jax")),
    ],
)
def test_x_and_a_functions_argument_are_in_the_library_of_b(name, where):
    library, entries = Library(name, where), 1 + positive()
    b, factor = library.arrays(B, entries)

    def apply(vector):
        assert type(vector) is type(b)
        return factor * vector

    for given in (apply, csr(diagonal(entries), where)):
        x = lt.cg(given, b).x
        assert (type(x), x.device) == (type(b), b.device)
        np.testing.assert_allclose(x.tolist(), B / entries, rtol=0, atol=1e-8)


def arrow(size=20_011):
    """Its middle row has a third of the entries."""
    edge = scipy.sparse.coo_array((noise(size) / size**0.5, (np.full(size, size // 2), np.arange(size))), (size, size))
    return (edge + edge.T + diagonal(np.linspace(3, 5, size))).tocsr()


@pytest.mark.parametrize("arrangement", ["vector", "mixed", "columns", "tuple"])
def test_a_row_with_a_third_of_the_entries(device, arrangement):
    matrix = arrow()
    assert np.diff(matrix.indptr).max() > matrix.nnz / 3
    b = noise((matrix.shape[0], 3), seed=1)
    given = {"columns": put(b, device), "tuple": tuple(put_all(device, *b.T))}.get(arrangement, put(b[:, 0], device))
    result = lt.cg(csr(matrix, device), given, mixed=arrangement == "mixed")
    x = np.column_stack([get(own, device) for own in (result.x if arrangement == "tuple" else [result.x])])
    assert residual(matrix, x, b[:, : x.shape[1]]) <= 1e-10
    assert np.max(result.iterations) <= len(textbook.cg(matrix, b[:, 0]).history) + 2


def test_entries_that_repeat_and_come_in_any_order(device):
    matrix = badly_scaled().tocoo()
    rng = np.random.default_rng(0)
    twice = np.tile(np.arange(matrix.nnz), 2)
    order = twice[np.lexsort((rng.random(len(twice)), matrix.row[twice]))]
    indptr = 2 * matrix.tocsr().indptr.astype("int64")
    given = lt.sparse.CSR(*put_all(device, indptr, matrix.col[order].astype("int64"), matrix.data[order] / 2), (N, N))
    b = positive() * B
    result = lt.cg(given, put(b, device), M="jacobi")
    assert_follows(result, textbook.cg(matrix, b, M=diagonal(1 / matrix.diagonal())), device)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"M": "jacobi"}) for name in ("1138_bus", "LFAT5", "ani4", "bcsstk13")),
        *((name, {"mixed": mixed}) for name in ("1138_bus", "ani4") for mixed in (False, True)),
    ],
    ids=str,
)
def test_scipys_solutions_for_the_public_matrices(device, data, name, options):
    matrix = scipy.io.mmread(data / "public" / f"{name}.mtx", spmatrix=False).tocsr()
    b = matrix @ noise(matrix.shape[0])
    result = lt.cg(csr(matrix, device), put(b, device), 1e-12, **options)
    x, direct = get(result.x, device), scipy.sparse.linalg.spsolve(matrix, b)
    assert residual(matrix, x, b) <= 1.01e-12
    steps, M = [], diagonal(1 / matrix.diagonal()) if "M" in options else None
    theirs, status = scipy.sparse.linalg.cg(matrix, b, rtol=1e-12, M=M, callback=steps.append)
    assert status == 0
    assert textbook.norm(x - direct) <= 30 * textbook.norm(theirs - direct) + 1e-9 * textbook.norm(direct)
    if not options.get("mixed"):
        assert result.iterations == pytest.approx(len(steps), rel=0.1, abs=3)


@pytest.mark.parametrize("seed", range(40))
def test_random_systems(device, seed):
    rng = np.random.default_rng(seed)
    kinds = [("d", (), {}), ("D", (), {}), ("d", (), {"M": "jacobi"}), ("d", (), {"mixed": True})]
    dtype, columns, options = [*kinds, ("d", (int(rng.integers(1, 40)),), {})][seed % 5]
    size, length = int(rng.choice([1, 2, 31, 255, 256, 257, 1025, 8193])), int(rng.choice([1, 3, 10]))
    places = rng.integers(size, size=(2, size * length))
    hops = scipy.sparse.coo_array((noise(size * length, dtype, seed), tuple(places)), (size, size))
    hops = hops + hops.conj().T
    matrix = (hops + diagonal(abs(hops).sum(axis=1) + rng.uniform(0.1, 2, size))) * 10 ** rng.uniform(-6, 6)
    expected = noise((size, *columns), dtype, seed + 1) * 10 ** rng.uniform(-30, 30, columns)
    b, rtol = matrix @ expected, 10 ** rng.uniform(-12, -3)
    x0 = put(expected * rng.uniform(0, 2, expected.shape), device) if rng.random() < 0.5 else None
    result = lt.cg(csr(matrix, device), put(b, device), rtol, x0=x0, **options)
    true = np.linalg.norm(b - matrix @ get(result.x, device), axis=0) / np.linalg.norm(b, axis=0)
    assert np.all(result.residual <= rtol)
    np.testing.assert_allclose(result.residual, true, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.linalg.aslinearoperator])
def test_the_columns_of_b_are_a_batch_for_any_matrix(kind):
    b = noise((N, 2)) * [1, 1e-14]
    result = lt.cg(kind(A.toarray()), b, M=np.linalg.inv(A.toarray() + np.eye(N)))
    assert all(residual(A, result.x[:, n], b[:, n]) <= 1e-10 for n in range(2))
    assert result.iterations.shape == (2,)


def test_a_dense_tensor_in_mixed_precision():
    torch = pytest.importorskip("torch")
    b = noise(N)
    assert residual(A, lt.cg(torch.tensor(A.toarray()), torch.tensor(b), mixed=True).x.numpy(), b) <= 1e-10


def test_a_dense_matrix_of_another_size():
    with pytest.raises(lt.LatticeError, match=r"A has shape \(3, 3\)"):
        lt.cg(np.eye(3), noise(N))
