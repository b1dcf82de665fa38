"""Tall-skinny products in NumPy, CuPy and PyTorch, written several ways. On a GPU they all end in cuBLAS."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from reduction_peers import library

Way = Callable[[], Any]


def inner(peer: str, a: Any, b: Any) -> list[Way]:
    xp = library(peer)
    ways: list[Way] = [lambda: a.conj().T @ b, lambda: (b.conj().T @ a).conj().T]
    if a.shape[1] == b.shape[1] == 1:
        ways.append(lambda: xp.vdot(a[:, 0], b[:, 0]).reshape(1, 1))
    if peer == "CuPy":
        cublas = importlib.import_module("cupy.cublas")
        if a.flags.f_contiguous and b.flags.f_contiguous:
            ways.append(lambda: cublas.gemm("H", "N", a, b))
        else:
            ways.append(lambda: cublas.gemm("N", "H", b.T, a.T).T)
    if peer == "NumPy" and a.dtype.kind == "c":
        # Neither of these makes a conjugated copy.
        gemm = importlib.import_module("scipy.linalg").get_blas_funcs("gemm", (a, b))
        if a.flags.f_contiguous and b.flags.f_contiguous:
            ways.append(lambda: gemm(1, a, b, trans_a=2))
        if a.flags.c_contiguous and b.flags.c_contiguous:
            ways += [lambda: gemm(1, b.T, a.T, trans_b=2).T, lambda: _from_parts(a, b)]
    return ways


def update(peer: str, x: Any, c: Any, y: Any) -> list[Way]:
    """Y = X C."""
    xp = library(peer)
    return [lambda: xp.matmul(x, c, out=y), lambda: xp.matmul(c.T, x.T, out=y.T)]


def orthonormalize(peer: str, a: Any) -> list[Way]:
    xp = library(peer)
    return [lambda: xp.linalg.qr(a)[0]]


def slice_inner(peer: str, a: Any, b: Any, gammas: Any = None, phases: Any = None) -> list[Way]:
    """Stacked fermions. `phases` is (momenta, Z, Y, X)."""
    xp, slices = library(peer), a.shape[1]

    def flat(v: Any) -> Any:
        return v.reshape(len(v), slices, -1).swapaxes(0, 1)

    def batched(left: Any, right: Any) -> Any:
        return flat(left).conj() @ flat(right).swapaxes(1, 2)

    def turned(left: Any, right: Any) -> Any:
        return (flat(right) @ flat(left).swapaxes(1, 2).conj()).swapaxes(1, 2)

    def one_by_one(left: Any, right: Any) -> Any:
        return xp.stack([x.conj() @ y.T for x, y in zip(flat(left), flat(right), strict=True)])

    if gammas is None:
        return [lambda: batched(a, b), lambda: turned(a, b), lambda: one_by_one(a, b)]

    def meson_field(product: Callable[[Any, Any], Any]) -> Any:
        # With the spins open, as in ours, a momentum takes one product for all the matrices.
        left, right = (xp.moveaxis(v, -2, 1).reshape(4 * len(v), slices, *v.shape[2:5], 3) for v in (a, b))
        spins = xp.stack([product(left, right * phase[..., None]) for phase in phases])
        return xp.einsum("gsr,ptmsnr->pgtmn", gammas, spins.reshape(len(phases), slices, len(a), 4, len(b), 4))

    return [lambda: meson_field(batched), lambda: meson_field(turned)]


def slice_madd(peer: str, x: Any, c: Any, y: Any) -> list[Way]:
    xp = library(peer)
    source, target = (v.reshape(len(v), len(c), -1).swapaxes(0, 1) for v in (x, y))
    return [lambda: xp.matmul(c.swapaxes(1, 2), source, out=target), lambda: c.swapaxes(1, 2) @ source]


def _from_parts(a: Any, b: Any) -> Any:
    parts = a.view(a.real.dtype).T @ b.view(b.real.dtype)
    return np.asarray(parts[::2, ::2] + parts[1::2, 1::2] + 1j * (parts[::2, 1::2] - parts[1::2, ::2]))
