"""Opens an input file so that every failure names it."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from lattice.errors import FileError, FormatError, InvalidTypeError, LatticeError, MissingFileError

FilePath = str | os.PathLike[str]


@contextlib.contextmanager
def opened(path: FilePath) -> Iterator[BinaryIO]:
    try:
        path = Path(path)
    except TypeError:
        raise InvalidTypeError(f"expected a file's path, got {type(path).__name__}") from None
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise FileError(f"{path} is not a regular file: give the path of one file")
        with path.open("rb") as file:
            yield file
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    except LatticeError:
        raise
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist: check the path") from None
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror or error}") from error


def file_length(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def damaged(cause: str) -> FormatError:
    return FormatError(f"{cause}. The file is damaged: copy it again from its source, in binary mode.")
