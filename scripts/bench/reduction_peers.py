"""Whole-array reductions in NumPy, CuPy and PyTorch, written several ways so that each can take its fastest."""

import importlib
from collections.abc import Callable
from typing import Any

Way = Callable[..., Any]


def library(peer: str) -> Any:
    return importlib.import_module({"NumPy": "numpy", "CuPy": "cupy", "PyTorch": "torch"}[peer])


def ways(peer: str, op: str, is_integer: bool) -> list[Way]:
    """Each takes the peer's own arrays, and leaves a number on their device. CuPy's sum and max call CUB."""
    xp = library(peer)

    def dot(a: Any, b: Any) -> Any:
        return xp.vdot(a.reshape(-1), b.reshape(-1))

    def weighted(a: Any, b: Any, w: Any) -> Any:
        return dot(a, b * w.reshape(*w.shape, *[1] * (b.ndim - w.ndim)))

    found: dict[str, list[Way]] = {
        "sum": [lambda a: a.sum()],
        "max": [lambda a: a.max()],
        "inner": [dot, lambda a, b: (a.conj() * b).sum()],
        "norm2": [lambda a: dot(a, a).real, lambda a: xp.linalg.norm(a.reshape(-1)) ** 2],
        "weighted": [weighted],
        "distance": [lambda a, b: xp.linalg.norm((a - b).reshape(-1)) ** 2, lambda a, b: dot(d := a - b, d).real],
        "site sum": [lambda a: a.sum((0, 1, 2, 3)), lambda a: a.sum((1, 2, 3)).sum(0)],
    }
    if peer == "CuPy" and not is_integer:
        cublas = importlib.import_module("cupy.cublas")
        found["inner"].append(lambda a, b: cublas.dotc(a.reshape(-1), b.reshape(-1)))
        found["norm2"].append(lambda a: cublas.dotc(a.reshape(-1), a.reshape(-1)).real)
    return found[op]


def on_host(value: Any) -> Any:
    if not value.ndim:
        return value.item()
    return value.get() if hasattr(value, "get") else value.cpu().numpy() if hasattr(value, "cpu") else value
