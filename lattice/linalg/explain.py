"""Says what a product would do, without compiling or running it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, overload

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.linalg.calls import InnerCall, UpdateCall, slicing_of
from lattice.linalg.groups import Stacking
from lattice.linalg.products import block_axpy, block_inner, slice_inner, slice_madd
from lattice.linalg.shapes import Path
from lattice.reduce.explain import Explanation, explain_slice_sum, launch_shape
from lattice.runtime.array import format_bytes

_PRODUCTS = (block_inner, slice_inner, block_axpy, slice_madd)
_METHODS = {
    "registers": "narrow, each thread with its own sums",
    "tensor": "wide, on the FP64 tensor cores",
    "dots": "vectors along the sum",
    "outer": "vectors along the result",
}


@dataclass(frozen=True)
class ProductExplanation:
    """A product's plan. On the CPU, `grid` counts the tasks that the threads share, and `block` is 1."""

    path: Path
    device: str
    # Of the vectors, each counted once.
    bytes: int
    scratch_bytes: int
    # The results that one block or task keeps.
    tile: tuple[int, int]
    # Of the product's kernel. The rest describes the first of them.
    launches: int
    grid: int
    block: int
    shared_bytes: int
    source: str = field(repr=False)

    def __str__(self) -> str:
        shape = launch_shape(self.device, self.grid, self.block)
        shape += f", in the first of {self.launches} launches" * (self.launches > 1)
        return (
            f"product on {self.device}, {self.path} path ({_METHODS[self.path]}): {format_bytes(self.bytes)} of "
            f"vectors, in tiles of {self.tile[0]} x {self.tile[1]} results, {shape}, "
            f"with {format_bytes(self.scratch_bytes)} of scratch"
        )


@overload
def explain(field: Callable[..., Any], *arguments: Any, **keywords: Any) -> ProductExplanation: ...
@overload
def explain(field: Any, *arguments: Any, **keywords: Any) -> Explanation: ...
def explain(field: Any, *arguments: Any, **keywords: Any) -> Explanation | ProductExplanation:
    """The path, bytes, launch shape and kernel source of a call, which is neither compiled nor run.

    explain(e, ...) takes the arguments of `slice_sum`. For a product, name it first: explain(lt.block_inner, A, B).
    """
    if not callable(field):
        return explain_slice_sum(field, *arguments, **keywords)
    if field not in _PRODUCTS:
        names = ", ".join(product.__name__ for product in _PRODUCTS)
        raise InvalidTypeError(f"explain takes a field, an expression or one of {names}, got {field!r:.200}")
    try:
        bound = inspect.signature(field).bind(*arguments, **keywords)
    except TypeError as error:
        raise InvalidTypeError(f"explain takes the arguments of {field.__name__} after it: {error}") from None
    bound.apply_defaults()
    given = bound.arguments
    stacking = Stacking(given["lattice"], given["layout"]) if "lattice" in given else None
    scales = given["alpha"], given["beta"]
    if "C" in given:
        call = UpdateCall.checked(given["X"], given["C"], given["Y"], *scales, stacking, given.get("axis"))
        device, sides, scratch_bytes = call.update.device, [call.x, call.y], 0
        launches = [(plan.product, plan.launch) for plans in call.update.plans for plan in plans]
    else:
        slicing = stacking and slicing_of(stacking, *(given[n] for n in ("axis", "gammas", "momenta", "origin")))
        a, b, *_ = given.values()
        inner, left, right, *_, out = InnerCall.checked(a, b, given["conj"], *scales, given["out"], slicing)
        if out is not None:
            inner.checked_out(left, right, out)
        device, sides = inner.device, [left] if left.is_same(right) else [left, right]
        scratch_bytes = max((plan.scratch_bytes for plan in inner.plans), default=0)
        launches = [(plan.product, step.product) for plan in inner.plans for step in plan.steps]
    if not launches:
        raise InvalidValueError("the vectors are empty, so no kernel would run")
    product, launch = launches[0]
    return ProductExplanation(
        path=product.shape.path,
        device=device.name,
        bytes=sum(array.nbytes for side in sides for array in side.arrays),
        scratch_bytes=scratch_bytes,
        tile=(product.shape.tile[product.swapped], product.shape.tile[not product.swapped]),
        launches=len(launches),
        grid=launch.blocks,
        block=launch.threads,
        shared_bytes=launch.shared_bytes,
        source=launch.program.source(),
    )
