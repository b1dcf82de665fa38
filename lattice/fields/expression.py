"""Lazy expressions: what the operators on fields give."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lattice.codegen import limits
from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields import rules, subscripts
from lattice.fields.form import Form, Rule, SiteType, derived_form, leaf_form
from lattice.fields.matrices import IndexMatrix
from lattice.fields.operands import WIDE_DTYPES, Constant, Scalar
from lattice.runtime.array import supported_dtype
from lattice.runtime.foreign import refuse_masked

if TYPE_CHECKING:
    from lattice.fields.field import Field
    from lattice.fields.lattice import Lattice
    from lattice.geometry.layouts import Layout

Operand: TypeAlias = "Expression | ArrayLike"

_PYTHON_NUMBERS = {
    number: Form("scalar", None, SiteType((), WIDE_DTYPES[kind], weak=True))
    for number, kind in ((int, "i"), (float, "f"), (complex, "c"))
}


class Expression:
    """A value at each site, computed from its operands whenever it is summed, evaluated or assigned."""

    __slots__ = ("_form", "_operands")
    # Makes NumPy's arrays and scalars leave their operators to us.
    __array_priority__ = 1000

    def __init__(self, form: Form, operands: tuple[Any, ...]) -> None:
        self._form = form
        # Each field's Array, each Scalar and each Constant, once.
        self._operands = operands

    @property
    def lattice(self) -> Lattice | None:
        return self._form.lattice

    @property
    def site_shape(self) -> tuple[int, ...]:
        return self._form.site.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values, by NumPy's rules, whichever byte order they are stored in."""
        return self._form.site.dtype

    @property
    def indices(self) -> str | None:
        return self._form.site.indices

    @property
    def device(self) -> str | None:
        """Where the operands lie: "cpu", "gpu:N", or None if there is no field among them."""
        return self._form.device.name if self._form.device else None

    def eval(self, *, layout: Layout | None = None, device: str | None = None) -> Field:
        """A new field with the values, on the operands' device and by default in the first one's layout.

        `device` places an expression that has no field in it, such as a coordinate.
        """
        # A field is an expression, so its module can only be imported after this one.
        import lattice.fields.field

        return lattice.fields.field.evaluated(self, layout, device)

    def numpy(self) -> NDArray[Any]:
        """The values as a lexicographic NumPy array."""
        return self.eval().numpy()

    def conj(self) -> Expression:
        return apply_to_one(rules.unary, "conj", self)

    @property
    def real(self) -> Expression:
        return apply_to_one(rules.unary, "real", self)

    @property
    def imag(self) -> Expression:
        return apply_to_one(rules.unary, "imag", self)

    def astype(self, dtype: DTypeLike) -> Expression:
        """The values rounded to `dtype`, or for an integer one cut towards zero."""
        return apply_to_one(rules.astype, supported_dtype(dtype).newbyteorder("="), self)

    def adj(self) -> Expression:
        """The conjugate, transposed in spin and in colour."""
        return apply_to_one(subscripts.transpose, None, self).conj()

    def trace(self, which: str | None = None) -> Expression:
        """The trace over "spin", over "colour", or by default over both."""
        return apply_to_one(subscripts.trace, subscripts.checked_kind(which), self)

    def transpose(self, which: str | None = None) -> Expression:
        """The transpose in "spin", in "colour", or by default in both."""
        return apply_to_one(subscripts.transpose, subscripts.checked_kind(which), self)

    def __getitem__(self, key: Any) -> Expression:
        return apply_to_one(rules.index, (key,) if type(key) is int else rules.hashable_key(key), self)

    def __iter__(self) -> Iterator[Expression]:
        if not self.site_shape:
            raise InvalidTypeError("a site that holds one number has no components to iterate over")
        return map(self.__getitem__, range(self.site_shape[0]))

    def __pos__(self) -> Expression:
        # Never the field itself, which a later += would change.
        return Expression(self._form, self._operands)

    def __neg__(self) -> Expression:
        return apply_to_one(rules.unary, "negative", self)

    def __abs__(self) -> Expression:
        return apply_to_one(rules.unary, "abs", self)

    def __add__(self, other: Operand) -> Expression:
        return apply(rules.binary, "add", self, beside(self, other))

    def __radd__(self, other: Operand) -> Expression:
        # Python's sum() starts from 0, which must not fill a checkerboard's other parity.
        if type(other) is int and not other:
            return +self
        return apply(rules.binary, "add", beside(self, other), self)

    def __sub__(self, other: Operand) -> Expression:
        return apply(rules.binary, "subtract", self, beside(self, other))

    def __rsub__(self, other: Operand) -> Expression:
        return apply(rules.binary, "subtract", beside(self, other), self)

    def __mul__(self, other: Operand) -> Expression:
        return apply(rules.binary, "multiply", self, beside(self, other))

    def __rmul__(self, other: Operand) -> Expression:
        return apply(rules.binary, "multiply", beside(self, other), self)

    def __truediv__(self, other: Operand) -> Expression:
        return apply(rules.binary, "divide", self, beside(self, other))

    def __rtruediv__(self, other: Operand) -> Expression:
        return apply(rules.binary, "divide", beside(self, other), self)

    def __pow__(self, other: Operand) -> Expression:
        if (type(other) is int or (type(other) is float and self.dtype.kind != "i")) and other == 2:
            return apply_to_one(rules.unary, "square", self)
        positive = None
        if isinstance(other, int | float | np.integer | np.floating):
            positive = bool(other > 0)
            if other < 0 and self.dtype.kind == "i" and isinstance(other, int | np.integer):
                raise InvalidValueError(f"integers have no negative powers: write the exponent as {float(other)}")
        return apply(rules.power, positive, self, beside(self, other))

    def __rpow__(self, other: Operand) -> Expression:
        return apply(rules.power, None, beside(self, other), self)

    def __floordiv__(self, other: Operand) -> Expression:
        return apply(rules.on_integers, "floor_divide", self, beside(self, other))

    def __mod__(self, other: Operand) -> Expression:
        return apply(rules.on_integers, "mod", self, beside(self, other))

    def __and__(self, other: Operand) -> Expression:
        return apply(rules.on_integers, "and", self, beside(self, other))

    def __or__(self, other: Operand) -> Expression:
        return apply(rules.on_integers, "or", self, beside(self, other))

    def __eq__(self, other: Any) -> Expression:  # type: ignore[override]
        return self._compared("==", other)

    def __ne__(self, other: Any) -> Expression:  # type: ignore[override]
        return self._compared("!=", other)

    def __lt__(self, other: Operand) -> Expression:
        return self._compared("<", other)

    def __le__(self, other: Operand) -> Expression:
        return self._compared("<=", other)

    def __gt__(self, other: Operand) -> Expression:
        return self._compared(">", other)

    def __ge__(self, other: Operand) -> Expression:
        return self._compared(">=", other)

    __hash__ = object.__hash__

    def _compared(self, symbol: str, other: Any) -> Expression:
        if other is None or isinstance(other, str):
            return NotImplemented  # type: ignore[no-any-return]
        return apply(rules.compare, symbol, self, beside(self, other))

    def __bool__(self) -> bool:
        raise InvalidTypeError(
            "a field or an expression is neither true nor false: join masks with & and |, choose with lt.where, "
            "and ask for a particular object with `is`"
        )

    def __matmul__(self, other: Operand) -> Expression:
        return apply(subscripts.matmul, None, self, as_expression(other))

    def __rmatmul__(self, other: Operand) -> Expression:
        return apply(subscripts.matmul, None, as_expression(other), self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        raise InvalidTypeError(
            "an expression has no values yet: use lt.exp, lt.einsum and so on in place of NumPy's functions, "
            "or get an array with .numpy()"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        raise InvalidTypeError("an expression cannot be pickled or copied: keep its fields, or its .eval()")

    def __repr__(self) -> str:
        extents = self.lattice.extents if self.lattice else None
        return (
            f"Expression(extents={extents}, site_shape={self.site_shape}, dtype={self.dtype}, "
            f"indices={self.indices!r}, device={self.device!r})"
        )


def apply_to_one(rule: Rule, argument: Hashable, only: Expression) -> Expression:
    return Expression(derived_form(rule, argument, (only._form,), ()), only._operands)


def apply(rule: Rule, argument: Hashable, first: Expression, *others: Expression) -> Expression:
    forms, operands, places = [first._form], first._operands, []
    for other in others:
        own = []
        for operand in other._operands:
            if operand in operands:
                own.append(operands.index(operand))
            else:
                own.append(len(operands))
                operands += (operand,)
        forms.append(other._form)
        places.append(tuple(own))
    return Expression(derived_form(rule, argument, tuple(forms), tuple(places)), operands)


def as_expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if form := _PYTHON_NUMBERS.get(type(value)):
        if type(value) is int and not -(2**31) <= value < 2**31:
            form = _constant_form((), WIDE_DTYPES["i"], None)
        return Expression(form, (Scalar(value),))
    if isinstance(value, IndexMatrix) and value.ndim:
        form = _constant_form(value.shape, value.dtype, value.indices)
        return Expression(form, (Constant(value, form.site.dtype.kind),))
    refuse_masked(type(value))
    if not isinstance(value, np.ndarray | np.number | list | tuple | int | float | complex):
        raise InvalidTypeError(
            f"expected a field, an expression, a number or a NumPy array, got {type(value).__name__}: "
            "wrap a lattice's values with lat.field, and pass a constant as a NumPy array"
        )
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidValueError(f"a constant must be an array of numbers: {error}") from None
    form = _constant_form(array.shape, array.dtype, None)
    if array.ndim:
        return Expression(form, (Constant(array, form.site.kind),))
    return Expression(form, (Scalar(array.astype(WIDE_DTYPES[form.site.kind]).item()),))


def beside(expression: Expression, value: Any) -> Expression:
    """`value` as the other operand of an elementwise operation."""
    if isinstance(value, Expression):
        return value
    own = expression._form
    if type(value) is int:
        if own.site.kind != "i":
            # So that a loop over 0, 0.5 and 1 needs one kernel.
            if value.bit_length() > sys.float_info.max_exp - 1:
                raise InvalidValueError("the integer is too large for a float")
            value = float(value)
        elif own.site.dtype.itemsize == 4 and not -(2**31) <= value < 2**31:
            raise InvalidValueError(f"{value} does not fit int32: convert the field with astype")
    other = as_expression(value)
    if other._form.op == "constant":
        check_is_no_lattice_array(expression, other)
    return other


def check_is_no_lattice_array(expression: Expression, other: Expression) -> None:
    """As a constant, a lattice's values would silently make an outer product."""
    own, shape = expression._form, other._form.site.shape
    if other._form.op != "constant" or own.lattice is None or len(shape) <= len(own.site.shape):
        return
    stored = (getattr(operand, "shape", None) for operand in expression._operands)
    if shape[: own.lattice.ndim] == own.lattice.extents[::-1] or shape in stored:
        raise InvalidTypeError(
            f"an array of shape {shape} would be a constant, the same at every site: wrap it with lat.field, or "
            "take the field to NumPy with np.asarray(field)"
        )


@functools.lru_cache(maxsize=1024)
def _constant_form(shape: tuple[int, ...], dtype: np.dtype[Any], indices: str | None) -> Form:
    if dtype.kind not in "biufc" or not np.can_cast(dtype, WIDE_DTYPES.get(dtype.kind, np.int64)) or 0 in shape:
        raise InvalidTypeError(f"a constant of shape {shape} and dtype {dtype} is not supported: pass ordinary numbers")
    if math.prod(shape) > limits.COMPONENTS.most:
        raise InvalidValueError(
            f"a constant has at most {limits.COMPONENTS.most:,} entries, got shape {shape}: "
            "if these are a lattice's values, wrap them with lat.field"
        )
    # Types narrower than a field's leave the precision to the other operands.
    narrow = dtype.itemsize < 4
    widened = np.result_type(dtype, np.int32 if dtype.kind in "biu" else np.float32)
    return leaf_form("constant" if shape else "scalar", None, SiteType(shape, widened, indices, weak=narrow))
