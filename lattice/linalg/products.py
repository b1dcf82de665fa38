"""Inner products of many vectors with many, and linear combinations of them: whole, or slice by slice."""

from collections.abc import Iterable
from typing import Any

from lattice.fields.gammas import Gamma
from lattice.fields.lattice import Lattice
from lattice.geometry.layouts import Layout
from lattice.linalg.calls import InnerCall, UpdateCall, slicing_of
from lattice.linalg.groups import Stacking
from lattice.reduce.slice_call import Axis, MomentaLike, Origin


def block_inner(A: Any, B: Any, conj: bool = True, alpha: complex = 1, beta: complex = 0, out: Any = None) -> Any:
    """C = alpha A^H B + beta C, of shape (M, N), or with A^T if not `conj`.

    A and B are (K, M) and (K, N) arrays with any strides, or lists of fields or arrays. The result is a float64 or
    complex128 NumPy array, or else goes into `out`, which may lie on the host or beside the vectors. With beta = 0
    the old contents of `out` are ignored. When B is A it is read once, and A^H A is exactly Hermitian.
    """
    return InnerCall.checked(A, B, conj, alpha, beta, out).run(out)


def slice_inner(
    left: Any,
    right: Any,
    axis: Axis = None,
    gammas: Iterable[Gamma] | None = None,
    momenta: MomentaLike = None,
    *,
    origin: Origin = None,
    conj: bool = True,
    alpha: complex = 1,
    beta: complex = 0,
    out: Any = None,
    lattice: Lattice | None = None,
    layout: Layout | None = None,
) -> Any:
    """The sums over each slice of phase * left[m]^dagger gamma right[n], of shape ([momenta,] [gammas,] T, M, N).

    Each side is a list of fields, or one array with the vectors along its first axis. Such an array is
    (M, T, Z, Y, X, *site) unless `lattice` and `layout` say otherwise. `axis`, `momenta` and `origin` are those of
    `slice_sum`, and the other keywords those of `block_inner`.
    """
    slicing = slicing_of(Stacking(lattice, layout), axis, gammas, momenta, origin)
    return InnerCall.checked(left, right, conj, alpha, beta, out, slicing).run(out)


def block_axpy(X: Any, C: Any, Y: Any = None, alpha: complex = 1, beta: complex = 1) -> Any:
    """Y = alpha X C + beta Y, in place, for M vectors X, N vectors Y and an (M, N) matrix C. Returns Y.

    The vectors are given as to `block_inner`, and C may lie on the host or beside them. With beta = 0 the old contents
    of Y are ignored. With no Y, the result is new vectors of the same kind and precision as X.
    """
    return UpdateCall.checked(X, C, Y, alpha, beta).run(Y)


def slice_madd(
    X: Any,
    C: Any,
    Y: Any = None,
    axis: Axis = None,
    *,
    alpha: complex = 1,
    beta: complex = 1,
    lattice: Lattice | None = None,
    layout: Layout | None = None,
) -> Any:
    """As `block_axpy`, with the matrix C[t] on slice t: C is (T, M, N). The vectors are given as to `slice_inner`."""
    return UpdateCall.checked(X, C, Y, alpha, beta, Stacking(lattice, layout), axis).run(Y)
