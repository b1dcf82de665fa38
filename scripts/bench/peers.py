"""The same slice sums in NumPy, CuPy, PyTorch and JAX, written several ways so that each can take its fastest."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from cases import Case
from numpy.typing import NDArray

import lattice as lt

Call = Callable[[], NDArray[Any]]


class Reduction:
    """A case as a sum over some axes of a reshaped array, with like neighbours merged."""

    def __init__(self, case: Case) -> None:
        self.case = case
        before, after = case.layout.axes(case.extents)
        self.by_parity = case.layout.halves_x and case.axis == 0
        axes: list[tuple[int, bool]] = []
        for axis in before:
            if self.by_parity and axis.dimension != 0:
                # Keep each coordinate's last bit, to sort the sums by parity afterwards.
                axes += [(axis.extent // 2, True), (2, False)]
            else:
                axes.append((axis.extent, axis.dimension != case.axis))
        axes += [(math.prod(case.site), False), *((axis.extent, axis.dimension != case.axis) for axis in after)]
        groups = itertools.groupby((axis for axis in axes if axis[0] > 1), key=lambda axis: axis[1])
        merged = [(math.prod(extent for extent, _ in group), summed) for summed, group in groups]
        self.shape = tuple(extent for extent, _ in merged)
        self.summed = tuple(number for number, (_, summed) in enumerate(merged) if summed)
        self.longest = max(self.summed, key=lambda number: self.shape[number])
        self.others = tuple(number - (number > self.longest) for number in self.summed if number != self.longest)
        first = getattr(case.layout, "parity", 0)
        parities = np.array([(first + n.bit_count()) % 2 for n in range(16 if case.layout == lt.EvenOdd() else 8)])
        self.selector = np.stack([1 - parities, parities]).astype(case.dtype)

    def direct(self, array: Any, ones: Any) -> Any:
        return array.reshape(self.shape).sum(self.summed)

    def staged(self, array: Any, ones: Any) -> Any:
        return self._sum_others(array.reshape(self.shape).sum(self.longest))

    def outermost_first(self, array: Any, ones: Any) -> Any:
        array = array.reshape(self.shape)
        for done, number in enumerate(self.summed):
            array = array.sum(number - done)
        return array

    def product(self, array: Any, ones: Any) -> Any:
        """The longest axis goes to BLAS, as a product with ones."""
        outer, inner = self.shape[: self.longest], self.shape[self.longest + 1 :]
        if inner:
            partial = ones @ array.reshape(-1, len(ones), math.prod(inner))
        else:
            partial = array.reshape(-1, len(ones)) @ ones
        return self._sum_others(partial.reshape(outer + inner))

    def _sum_others(self, array: Any) -> Any:
        return array.sum(self.others) if self.others else array

    def arranged(self, sums: NDArray[Any]) -> NDArray[Any]:
        """A peer's output in our order. This is not timed."""
        case, words = self.case, math.prod(self.case.site)
        if self.by_parity:
            sums = sums.reshape(2, -1, words).swapaxes(0, 1)
        elif isinstance(case.layout, lt.Planar):
            sums = sums.reshape(words, -1).T
        elif isinstance(case.layout, lt.Simd):
            sums = sums.reshape(-1, words, case.layout.lanes[case.axis]).transpose(2, 0, 1)
        return sums.reshape(-1, *case.site)


def ways(peer: str, reduction: Reduction, array: Any) -> list[Call]:
    """Calls that each leave the case's sums on the host."""
    ones = np.ones(reduction.shape[reduction.longest], reduction.case.dtype)
    methods = [reduction.direct, reduction.product]
    if len(reduction.summed) > 1:
        methods += [reduction.staged, reduction.outermost_first]

    def whole(method: Callable[[Any, Any], Any], array: Any, ones: Any, selector: Any) -> Any:
        sums = method(array, ones)
        return selector @ sums.reshape(selector.shape[1], -1) if reduction.by_parity else sums

    functions: list[Callable[..., Any]] = [functools.partial(whole, method) for method in methods]
    adopt: Callable[[Any], Any] = np.asarray
    fetch: Callable[[Any], Any] = np.asarray
    if peer == "CuPy":
        import cupy

        adopt, fetch = cupy.asarray, cupy.ndarray.get
    elif peer == "PyTorch":
        import torch

        adopt, fetch = functools.partial(torch.as_tensor, device="cuda"), lambda tensor: tensor.cpu().numpy()
    elif peer == "JAX":
        import jax

        jax.config.update("jax_enable_x64", True)
        # XLA orders the stages itself.
        adopt, functions = jax.numpy.asarray, [jax.jit(function) for function in functions[:2]]
    operands = [adopt(operand) for operand in (array, ones, reduction.selector)]

    def on_host(function: Callable[..., Any]) -> Call:
        return lambda: fetch(function(*operands))

    return [on_host(function) for function in functions]
