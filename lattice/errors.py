"""Every error raised on purpose is a LatticeError and also the built-in that Python users would catch."""

from typing import Any

import numpy as np


class LatticeError(Exception):
    """Base of all the library's errors."""


class InvalidValueError(LatticeError, ValueError):
    """An extent, shape, axis or option that cannot be used."""


class InvalidTypeError(LatticeError, TypeError):
    """An object or dtype that cannot be used."""


class InvalidIndexError(InvalidValueError, IndexError):
    """An index that a site, an array or a matrix does not have."""


class DependentVectorsError(InvalidValueError, np.linalg.LinAlgError):
    """Vectors that cannot be orthonormalised, because number `index` is a combination of those before it."""

    index: int


class ConvergenceError(InvalidValueError, np.linalg.LinAlgError, RuntimeError):
    """A solve that did not reach its tolerance. `result` is the Solution as far as it came."""

    result: Any


class ExportError(LatticeError, BufferError, ValueError):
    """A field's memory cannot be shared with another library as it is."""


class SumOverflowError(LatticeError, OverflowError, ValueError):
    """An integer result that its dtype cannot hold."""


class OutOfMemoryError(LatticeError, MemoryError):
    """Host or device memory is exhausted."""


class DeviceError(LatticeError, RuntimeError, OSError):
    """The GPU is missing, unusable or has failed."""


class CompileError(LatticeError, RuntimeError, OSError):
    """A compiler is missing, or refused a kernel."""


class FileError(LatticeError, OSError):
    """A file cannot be opened or read."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""


class FormatError(FileError, ValueError):
    """A file is damaged, or in a format that is not supported."""
