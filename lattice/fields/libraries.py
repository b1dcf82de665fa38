"""Hands a plain array to the library that a user's own arrays came from."""

import functools
import sys
from typing import Any

from lattice.errors import InvalidTypeError
from lattice.fields.field import Field
from lattice.fields.lattice import Lattice
from lattice.geometry.layouts import Lexicographic
from lattice.runtime.array import Array

_lattice, _LAYOUT = functools.lru_cache(maxsize=1024)(Lattice), Lexicographic()


def plain_field(array: Array) -> Field:
    return Field(_lattice(array.shape[:1]), array, _LAYOUT)


def in_library(array: Array, library: str) -> Any:
    """With no copy. The array has at least one axis and one element."""
    if library == "numpy":
        return array.view()
    field = plain_field(array)
    if library == "pycuda":
        return field.gpuarray()
    result = sys.modules[library].from_dlpack(field)
    if result.dtype.itemsize != array.dtype.itemsize:
        raise InvalidTypeError(f"the result is {array.dtype}, which JAX would cut to 32 bits: set jax_enable_x64")
    return result
