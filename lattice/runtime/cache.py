"""The disk cache of compiled kernels, safe to share between processes.

An entry is a binary followed by a digest. It appears by rename, so a reader needs no lock, and an entry
whose digest disagrees is simply compiled again. The lock only saves duplicate compiles.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from os.path import expanduser
from pathlib import Path
from typing import TypeVar

from lattice.errors import CompileError, LatticeError

Loaded = TypeVar("Loaded")

_FORMAT = "1"
_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    import platformdirs

    chosen = os.environ.get("LATTICE_CACHE_DIR")
    return Path(expanduser(chosen) if chosen else platformdirs.user_cache_dir("lattice")).absolute()  # noqa: PTH111


def cached_kernels() -> list[Path]:
    return [entry for pattern in ("*.so", "*.cubin") for entry in cache_folder().glob(pattern)]


def is_writable() -> bool:
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError:
        return False
    return True


def load_or_build(
    identity: Sequence[str], suffix: str, load: Callable[[Path], Loaded], build: Callable[[Path], Loaded]
) -> Loaded:
    """Loads the entry for `identity`, or builds and publishes it.

    `build` gets a private folder, and leaves the binary there in a file ending in `suffix`.
    """
    key = hashlib.sha256("\0".join([_FORMAT, *identity]).encode(errors="surrogateescape")).hexdigest()
    entry = cache_folder() / (key + suffix)
    with contextlib.suppress(OSError):
        return load(_verified(entry))
    with _compile_lock(entry):
        with contextlib.suppress(OSError):
            return load(_verified(entry))
        # A cache folder that is read-only, full or mounted noexec costs only the caching.
        for parent in (entry.parent, None):
            try:
                with tempfile.TemporaryDirectory(".build", key, parent, ignore_cleanup_errors=True) as private:
                    loaded = build(Path(private))
                    if parent:
                        _publish(Path(private), entry)
                    return loaded
            except LatticeError:
                raise
            except OSError as error:
                failure = error
    raise CompileError(
        f"cannot build a kernel in {entry.parent} or in the temporary folder: {failure}. "
        "Set LATTICE_CACHE_DIR to a folder where programs can be written and run."
    )


def _digest(entry: Path, binary: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + binary).digest()


def _verified(entry: Path) -> Path:
    content = entry.read_bytes()
    if content[-_DIGEST_BYTES:] != _digest(entry, content[:-_DIGEST_BYTES]):
        raise OSError(f"{entry} is damaged")
    return entry


def _publish(private: Path, entry: Path) -> None:
    with contextlib.suppress(OSError):
        for built in list(private.glob("*" + entry.suffix)):
            binary = built.read_bytes()
            sealed = private / "sealed"
            sealed.write_bytes(binary + _digest(entry, binary))
            sealed.replace(entry)


@contextlib.contextmanager
def _compile_lock(entry: Path) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = held.enter_context(entry.with_suffix(".lock").open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Closing is not enough: a child forked meanwhile would keep the lock.
            held.callback(fcntl.flock, lock, fcntl.LOCK_UN)
            for abandoned in entry.parent.glob(f"{entry.stem}*.build"):
                shutil.rmtree(abandoned, ignore_errors=True)
        yield
