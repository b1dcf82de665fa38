"""The small matrix that an update multiplies its vectors by."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidTypeError
from lattice.fields.expression import Expression
from lattice.fields.operands import WIDE_DTYPES
from lattice.reduce.plain import as_field, named_array
from lattice.runtime.array import Array
from lattice.runtime.foreign import refuse_masked

_ON_HOST = (np.ndarray, list, tuple)


class Coefficients(NamedTuple):
    """Contiguous doubles on the host, or an array that stays on its GPU."""

    values: NDArray[Any] | Array
    # Equal for those that one kernel serves.
    key: Hashable
    source: Any = None

    @classmethod
    def of(cls, given: Any) -> "Coefficients":
        if isinstance(given, Expression):
            raise InvalidTypeError("C must be a matrix of numbers, and not a field: the order is X, C, Y")
        if not isinstance(given, _ON_HOST):
            plain = named_array(given, "C", "a matrix of numbers")
            (array,) = plain._operands
            if array.device.cuda and array.dtype.kind != "i":
                return cls(array, plain._form, given)
            given = plain.numpy().reshape(array.shape) if plain.lattice else array.view()
        refuse_masked(type(given))
        try:
            values = np.asarray(given)
        except (TypeError, ValueError):
            values = np.empty(0, object)
        if values.dtype.kind not in "biufc":
            raise InvalidTypeError(f"C must be a matrix of numbers, got {given!r:.200}")
        values = np.asarray(values, WIDE_DTYPES["c" if values.dtype.kind == "c" else "f"], order="C")
        return cls(values, (values.shape, values.dtype))

    def on_host(self) -> NDArray[Any]:
        return self.values if isinstance(self.values, np.ndarray) else as_field(self.source).numpy()
