"""Matrices from applications."""

import itertools

import numpy as np
import pytest
import scipy.io

import lattice as lt
from tests.sparse.arrays import Parts, assert_equal, assert_matrix, get, put, put_all, rough


@pytest.fixture(params=["1138_bus", "LFAT5", "ani4", "bcsstk13"])
def coo(request, data):
    return scipy.io.mmread(data / "public" / f"{request.param}.mtx", spmatrix=False)


def parts_of(coo):
    csr = coo.tocsr()
    csr.sort_indices()
    return Parts(csr.indptr.astype("int32"), csr.indices.astype("int32"), csr.data, csr.shape)


def assemble(coo, device, **options):
    """From two halves of each entry, in any order."""
    order = np.random.default_rng(0).permutation(2 * coo.nnz) // 2
    triplets = coo.row[order].astype("int32"), coo.col[order].astype("int32"), coo.data[order] / 2
    return lt.sparse.assemble(*put_all(device, *triplets), coo.shape, **options)


def assert_product(found, coo, x):
    assert (np.abs(found - coo @ x) <= 1e-14 * (abs(coo) @ np.abs(x))).all()


def test_assembly(device, coo):
    assert_matrix(assemble(coo, device), parts_of(coo), device)


def test_assembly_with_the_diagonal_first(device, coo):
    matrix = assemble(coo, device, diagonal_first=True)
    starts = get(matrix.indptr, device)[:-1]
    np.testing.assert_array_equal(get(matrix.indices, device)[starts], np.arange(coo.shape[0]))
    np.testing.assert_array_equal(get(matrix.data, device)[starts], coo.diagonal())
    assert (matrix.to_scipy() != coo).nnz == 0


@pytest.mark.parametrize("tail", [(), (12,)])
def test_products(device, coo, tail):
    x = rough((coo.shape[1], *tail))
    assert_product(get(lt.sparse.CSR.from_scipy(coo, device) @ put(x, device), device), coo, x)


def test_a_jacobi_step(device, coo):
    matrix, x = lt.sparse.CSR.from_scipy(coo, device), rough(coo.shape[0])
    assert_equal(matrix.diagonal(), coo.diagonal(), device)
    found = lt.sparse.diag_scale(matrix, *put_all(device, x, x))
    np.testing.assert_allclose(get(found, device), x / coo.diagonal(), rtol=1e-15)


def test_three_ranks_make_the_whole_product(device, coo):
    matrix, x = parts_of(coo).on(device), rough(coo.shape[0])
    edges, pieces = [len(x) * rank // 3 for rank in range(4)], []
    for first, end in itertools.pairwise(edges):
        diag, offd, col_map = lt.sparse.split(matrix[first:end], first, end)
        inner, outer = put_all(device, x[first:end], x[get(col_map, device)])
        pieces.append(get(diag @ inner, device) + get(offd @ outer, device))
        rows = lt.sparse.copy_rows(diag, offd, first_col=first, col_map=col_map)
        assert (lt.sparse.CSR(*rows, (end - first, len(x))).to_scipy() != coo.tocsr()[first:end]).nnz == 0
    assert_product(np.concatenate(pieces), coo, x)


def test_each_rows_largest_entry_comes_first(device, coo):
    rows, values = lt.sparse.sort_by_key(*put_all(device, coo.row.astype("int32"), coo.data), order="magnitude")
    starts = get(lt.sparse.indices_to_ptrs(rows, coo.shape[0]), device)[:-1]
    np.testing.assert_array_equal(np.abs(get(values, device)[starts]), abs(coo).max(axis=1).toarray())
