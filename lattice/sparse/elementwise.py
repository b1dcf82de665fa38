"""Filling, scaling, narrowing and dividing by a diagonal."""

from typing import Any

import numpy as np

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.functions import where
from lattice.fields.libraries import plain_field
from lattice.fields.operands import checked_scale
from lattice.reduce import whole
from lattice.runtime.array import Array
from lattice.runtime.writing import check_apart, check_writable
from lattice.sparse import tuning
from lattice.sparse.arrays import (
    FLOAT64,
    INT32,
    INT64,
    MOST_INT32,
    MOST_INT64,
    as_flat_field,
    on_host,
    usable,
)
from lattice.sparse.checks import changed_meanwhile, extremes, first_true, overflow, position
from lattice.sparse.csr import CSR
from lattice.sparse.home import Home, gathered
from lattice.sparse.kernels import Kernels
from lattice.sparse.operands import (
    check_axes,
    check_integers,
    check_length,
    check_target,
    checked_integer,
    number_for,
    overlap,
)
from lattice.sparse.storage import Compressed


def fill(x: Any, value: complex) -> Any:
    """Sets every entry of `x`, and returns it."""
    target = _target(x)
    number = number_for(target, value, "value").item()
    if 0 not in target.shape:
        as_flat_field(target).assign(number)
    return x


def scale(x: Any, factor: complex) -> Any:
    """Multiplies every entry of `x`, and returns it. An integer that would overflow raises."""
    target = _target(x)
    number = number_for(target, factor, "factor", is_stored=False).item()
    if 0 in target.shape:
        return x
    field = as_flat_field(target)
    if target.dtype.kind == "i":
        _check_products_fit(target, "x", number, target.dtype)
        field.assign((field.astype(INT64) * number).astype(field.dtype))
    else:
        field.assign(field * number)
    return x


def narrow(a: Any) -> Any:
    """An int32 copy of integers. One that does not fit raises."""
    home, (given,) = gathered({"a": a})
    check_integers(given, "a")
    values, out = usable(given), home.empty(given.shape, INT32)
    if not narrow_into(out, values):
        _check_products_fit(values, "a", 1, INT32)
        raise changed_meanwhile()
    return home.give(out)


def narrow_into(out: Array, values: Array) -> bool:
    """Whether they all fit. An expression could not tell that in the pass that copies them."""
    count = out.nbytes // INT32.itemsize
    if out.device.cuda:
        kernels = Kernels(out.device)
        kernels.each("narrow", tuning.EACH, count, values=values, out=out)
        return not kernels.run().fault
    wide, cut = values.view().reshape(-1), out.view().reshape(-1)
    for start in range(0, count, tuning.CACHED_ON_HOST):
        end = start + tuning.CACHED_ON_HOST
        part = cut[start:end] = wide[start:end]
        if part.min() < -MOST_INT32 - 1 or part.max() > MOST_INT32:
            return False
    return True


def _target(x: Any) -> Array:
    _, (target,) = gathered({"x": x})
    check_writable(target, "x")
    return target


def _check_products_fit(array: Array, name: str, factor: int, dtype: np.dtype[Any]) -> None:
    if not factor:
        return
    limits = np.iinfo(dtype)
    reach = (limits.min, limits.max) if factor > 0 else (limits.max, limits.min)
    low, high = -(-reach[0] // factor), reach[1] // factor
    ((least, largest),) = extremes(usable(array))
    if least < low or largest > high:
        values = on_host(array)
        if (place := first_true((values < low) | (values > high))) is None:
            raise changed_meanwhile()
        product = f" times {factor}" * (factor != 1)
        raise overflow(f"{position(name, place, array.shape)}, which is {values.flat[place]},{product}", dtype)


def inverse_axpy(a: Any, x: Any, y: Any, *, marker: Any = None, value: int = 1) -> Any:
    """y += x / a, and with `marker` only where that equals `value`. A zero divisor raises. It returns `y`."""
    _, (divisors, source, target, *markers) = gathered(
        {"a": a, "x": x, "y": y} | ({} if marker is None else {"marker": marker})
    )
    check_target(target, "y", source.shape, _quotient_dtype(divisors, "a", source))
    value = checked_integer(value, "value", -MOST_INT64 - 1)
    for marks in markers:
        check_integers(marks, "marker")
        _check_one_for_each_row(marks, "marker", source)
    if 0 in source.shape:
        return y
    is_marked = plain_field(markers[0]).astype(INT64) == value if markers else None
    if (row := _first_zero(divisors, is_marked)) is not None:
        raise InvalidValueError(f"a[{row}] is zero, and would divide row {row} of x")
    field = plain_field(target)
    updated = field + plain_field(source) / plain_field(divisors)
    field.assign(updated if is_marked is None else where(is_marked, updated, field))
    return y


def diag_scale(A: Any, x: Any, y: Any, beta: complex | None = None, z: Any = None) -> Any:
    """y = x / D + beta y, or with `z`: y = x / D and z += beta y. It returns `y`.

    D is the diagonal of a CSR `A`, or `A` itself if that is an array. A missing or zero entry raises. By default `beta`
    is 0 in the first form and 1 in the second.
    """
    matrix = A._own if isinstance(A, CSR) else None
    named = {"x": x, "y": y} | ({} if z is None else {"z": z}) | ({} if matrix else {"A": A})
    home, (source, target, *others) = gathered(named, matrix.home if matrix else None)
    divisors = _diagonal(matrix, home) if matrix else others.pop()
    factor = float(z is not None) if beta is None else checked_scale(beta, "beta")
    dtype = _quotient_dtype(divisors, "the diagonal", source)
    check_target(target, "y", source.shape, dtype if others else np.result_type(dtype, factor))
    for total in others:
        check_target(total, "z", source.shape, np.result_type(target.dtype, factor))
        if overlap(total, target):
            check_apart([total], [target], "z", "y")
    if 0 in source.shape:
        return y
    if (row := _first_zero(divisors, None)) is not None:
        raise _no_divisor(matrix, row)
    field, quotient = plain_field(target), plain_field(source) / plain_field(divisors)
    field.assign(quotient + factor * field if factor and not others else quotient)
    for sums in map(plain_field, others if factor else ()):
        sums.assign(sums + factor * field)
    return y


def _diagonal(matrix: Compressed, home: Home) -> Array:
    nrows, ncols = matrix.shape
    if nrows > ncols:
        raise InvalidValueError(f"row {ncols} has no diagonal entry, as the matrix has only {ncols} columns")
    return matrix.diagonal(Home.default(home.device))


def _no_divisor(matrix: Compressed | None, row: int) -> InvalidValueError:
    if matrix:
        start, end = on_host(matrix.indptr)[row : row + 2]
        if row not in on_host(matrix.indices)[start:end]:
            return InvalidValueError(f"the diagonal entry of row {row} is missing, so there is nothing to divide by")
    return InvalidValueError(f"the diagonal entry of row {row}{'' if matrix else f', A[{row}],'} is zero")


def _check_one_for_each_row(array: Array, name: str, x: Array) -> None:
    check_axes(array, name, 1)
    check_length(array, name, x.shape[0], "one number for each row of x")


def _quotient_dtype(divisors: Array, name: str, x: Array) -> np.dtype[Any]:
    check_axes(x, "x", 2)
    _check_one_for_each_row(divisors, name, x)
    return np.result_type(divisors.dtype, x.dtype, FLOAT64)


def _first_zero(divisors: Array, is_marked: Expression | None) -> int | None:
    is_zero = plain_field(divisors) == 0
    if is_marked is not None:
        is_zero &= is_marked
    return first_true(is_zero.numpy() != 0) if whole.max(is_zero) else None
