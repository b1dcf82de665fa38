"""Lattice QCD slice sums from Python, in kernels compiled for the field at hand."""

from lattice import io
from lattice.errors import (
    CompileError,
    DeviceError,
    ExportError,
    FileError,
    FormatError,
    InvalidTypeError,
    InvalidValueError,
    LatticeError,
    OutOfMemoryError,
    SumOverflowError,
)
from lattice.fields.field import Field
from lattice.fields.lattice import Lattice
from lattice.geometry.layouts import Checkerboard, EvenOdd, Layout, Lexicographic, Planar, Simd
from lattice.reduce.explain import Explanation, explain
from lattice.reduce.slice_sum import slice_sum
from lattice.runtime.devices import release_memory
from lattice.runtime.streams import use_stream

__version__ = "0.1.0"

__all__ = [
    "Checkerboard",
    "CompileError",
    "DeviceError",
    "EvenOdd",
    "Explanation",
    "ExportError",
    "Field",
    "FileError",
    "FormatError",
    "InvalidTypeError",
    "InvalidValueError",
    "Lattice",
    "LatticeError",
    "Layout",
    "Lexicographic",
    "OutOfMemoryError",
    "Planar",
    "Simd",
    "SumOverflowError",
    "explain",
    "io",
    "release_memory",
    "slice_sum",
    "use_stream",
]
