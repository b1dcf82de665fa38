"""The way of a product from the host to the array that a caller gave for it."""

from typing import Any

from numpy.typing import NDArray

from lattice.fields.libraries import plain_field
from lattice.runtime.array import Array


def deliver(values: NDArray[Any], out: Array, beta: complex) -> None:
    """out = values + beta * out, for values that are on the host."""
    if not values.size:
        return
    if out.device.cuda:
        field, new = plain_field(out), plain_field(out.device.upload(values.astype(out.dtype.newbyteorder("="))))
        field.assign(new + beta * field if beta else new)
    else:
        out.device.wait_for(out)
        view = out.view()
        view[...] = values + beta * view if beta else values
