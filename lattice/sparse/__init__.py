"""CSR matrices, and the scans, sorts and scatters that they are built from."""

from lattice.sparse.blocks import Rows, Split, copy_rows, row_nnz, split
from lattice.sparse.csr import CSR, assemble
from lattice.sparse.duplicates import reduce_by_key
from lattice.sparse.elementwise import diag_scale, fill, inverse_axpy, narrow, scale
from lattice.sparse.pointers import indices_to_ptrs, ptrs_to_indices
from lattice.sparse.scans import exclusive_scan, inclusive_scan
from lattice.sparse.scatter import ScatterPlan, scatter_add, scatter_constant
from lattice.sparse.sorting import sort_by_key

__all__ = [
    "CSR",
    "Rows",
    "ScatterPlan",
    "Split",
    "assemble",
    "copy_rows",
    "diag_scale",
    "exclusive_scan",
    "fill",
    "inclusive_scan",
    "indices_to_ptrs",
    "inverse_axpy",
    "narrow",
    "ptrs_to_indices",
    "reduce_by_key",
    "row_nnz",
    "scale",
    "scatter_add",
    "scatter_constant",
    "sort_by_key",
    "split",
]
