"""Lattice QCD correlators from Python, in kernels compiled for the fields and the algebra at hand."""

import importlib
from typing import TYPE_CHECKING, Any

from lattice import io
from lattice.errors import (
    CompileError,
    ConvergenceError,
    DependentVectorsError,
    DeviceError,
    ExportError,
    FileError,
    FormatError,
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    LatticeError,
    OutOfMemoryError,
    SumOverflowError,
)
from lattice.fields.expression import Expression
from lattice.fields.field import Field
from lattice.fields.functions import absolute as abs
from lattice.fields.functions import (
    adj,
    conj,
    cos,
    einsum,
    exp,
    imag,
    log,
    multiply,
    real,
    shift,
    sin,
    sqrt,
    stack,
    trace,
    transpose,
    where,
)
from lattice.fields.lattice import Lattice
from lattice.fields.matrices import ColourMatrix, SpinMatrix
from lattice.geometry.layouts import Checkerboard, EvenOdd, Layout, Lexicographic, Planar, Simd
from lattice.reduce.explain import Explanation
from lattice.reduce.momenta import momenta
from lattice.reduce.slice_sum import slice_sum
from lattice.reduce.whole import inner, norm2, reduce_many
from lattice.reduce.whole import max as max
from lattice.reduce.whole import min as min
from lattice.reduce.whole import sum as sum
from lattice.runtime.devices import release_memory
from lattice.runtime.streams import use_stream

if TYPE_CHECKING:
    from lattice import qcd, sparse
    from lattice.fields.kernel import Kernel, kernel
    from lattice.linalg.explain import ProductExplanation, explain
    from lattice.linalg.orthonormal import orthonormalize
    from lattice.linalg.products import block_axpy, block_inner, slice_inner, slice_madd
    from lattice.solver.cg import cg
    from lattice.solver.solution import Solution

__version__ = "0.6.0"

# Without max, min and sum, which would silently change what Python's own mean after `import *`.
__all__ = [
    "Checkerboard",
    "ColourMatrix",
    "CompileError",
    "ConvergenceError",
    "DependentVectorsError",
    "DeviceError",
    "EvenOdd",
    "Explanation",
    "ExportError",
    "Expression",
    "Field",
    "FileError",
    "FormatError",
    "InvalidIndexError",
    "InvalidTypeError",
    "InvalidValueError",
    "Kernel",
    "Lattice",
    "LatticeError",
    "Layout",
    "Lexicographic",
    "OutOfMemoryError",
    "Planar",
    "ProductExplanation",
    "Simd",
    "Solution",
    "SpinMatrix",
    "SumOverflowError",
    "abs",
    "adj",
    "block_axpy",
    "block_inner",
    "cg",
    "conj",
    "cos",
    "einsum",
    "exp",
    "explain",
    "imag",
    "inner",
    "io",
    "kernel",
    "log",
    "momenta",
    "multiply",
    "norm2",
    "orthonormalize",
    "qcd",
    "real",
    "reduce_many",
    "release_memory",
    "shift",
    "sin",
    "slice_inner",
    "slice_madd",
    "slice_sum",
    "sparse",
    "sqrt",
    "stack",
    "trace",
    "transpose",
    "use_stream",
    "where",
]


# What would slow every script's start is imported on first use.
_LATER = {
    "fields.kernel": ("Kernel", "kernel"),
    "linalg.explain": ("ProductExplanation", "explain"),
    "linalg.orthonormal": ("orthonormalize",),
    "linalg.products": ("block_axpy", "block_inner", "slice_inner", "slice_madd"),
    "solver.cg": ("cg",),
    "solver.solution": ("Solution",),
}


def __getattr__(name: str) -> Any:
    if name in ("qcd", "sparse"):
        return importlib.import_module(f"lattice.{name}")
    for module, names in _LATER.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"lattice.{module}"), name))
    raise AttributeError(f"module 'lattice' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "max", "min", "sum"]
