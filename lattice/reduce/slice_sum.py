"""The slice sum itself."""

from collections.abc import Sequence
from typing import Any, overload

from numpy.typing import NDArray

from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.reduce.choices import Path
from lattice.reduce.slice_call import Axis, MomentaLike, Origin, SliceCall
from lattice.runtime.recent import remember


@overload
def slice_sum(
    field: Expression,
    axis: Axis = ...,
    *,
    momenta: MomentaLike = ...,
    origin: Origin = ...,
    path: Path | None = ...,
    reproducible: bool = ...,
    cluster: bool | None = ...,
) -> NDArray[Any]: ...
@overload
def slice_sum(
    field: Sequence[Expression],
    axis: Axis = ...,
    *,
    momenta: MomentaLike = ...,
    origin: Origin = ...,
    path: Path | None = ...,
    reproducible: bool = ...,
    cluster: bool | None = ...,
) -> list[NDArray[Any]]: ...
def slice_sum(
    field: Any,
    axis: Axis = None,
    *,
    momenta: MomentaLike = None,
    origin: Origin = None,
    path: Path | None = None,
    reproducible: bool = False,
    cluster: bool | None = None,
) -> Any:
    """Sums a field or an expression over every lattice axis but `axis`, into a NumPy array of shape (extent, *site).

    `axis` is a number, with x as 0, or in four dimensions "x", "y", "z" or "t". The default is the last axis, and
    above four dimensions there is none. The sum runs where the fields lie, in float64, complex128 or int64, and
    has the same bits on every run. With `reproducible`, it has them in every layout and on every device.

    `momenta` lists tuples n over the other axes. The result then gains a first axis, with the phase
    exp(2 pi i n (x - origin) / L) for each. With `origin`, a site's coordinates, slice 0 is that site's.
    A list of expressions is summed in one pass, and gives a list. `path` forces the "small" or "large" object path,
    and `cluster` thread-block clusters on or off.
    """
    if momenta is None and origin is None and isinstance(field, Field):
        form, key = field._form, (axis, type(axis), path, reproducible, cluster)
        try:
            call = form.calls.get(key)
        except TypeError:
            call = None
        if call is None:
            own = SliceCall.checked(field, axis, None, None, path, reproducible, cluster)
            call = remember(form.calls, key, own.field_call())
        return call(field._operands)[0]
    own = SliceCall.checked(field, axis, momenta, origin, path, reproducible, cluster)
    if own.momenta is None and isinstance(field, Field):
        return own.from_origin(slice_sum(field, axis, path=path, reproducible=reproducible, cluster=cluster))
    sums = own.folded() if own.is_folded() else own.fused()(own.whole._operands, own.origin)
    return sums[0] if own.whole is field else sums
