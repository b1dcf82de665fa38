"""Turns a template and a variant into kernel source."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import jinja2

# Queues a kernel, given its packed per-call arguments and the stream that `Device.run` chose.
Start: TypeAlias = Callable[[bytes, Any], None]


@dataclass(frozen=True)
class Program:
    """All that one kernel's source depends on: equal programs share a binary."""

    folder: str
    name: str
    cuda: bool
    variant: Hashable
    # Compiled so that every operation is rounded as it is written.
    reproducible: bool = False
    # One template serves both back ends.
    is_shared: bool = False

    def source(self) -> str:
        language = "" if self.is_shared else ".cu" if self.cuda else ".cpp"
        template = f"{self.folder}/{self.name}{language}.j2"
        shared = {"cuda": self.cuda, "reproducible": self.reproducible}
        return _environment().get_template(template).render(vars(self.variant), **shared)


@dataclass(frozen=True)
class Launch:
    """A program with everything but its pointers. The CPU ignores the launch shape."""

    program: Program
    geometry: bytes
    blocks: int
    threads: int = 1
    shared_bytes: int = 0
    # The blocks of a cluster.
    cluster: int = 1


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2

    # An installed wheel has the templates inside the package, a checkout beside it.
    package = Path(__file__).resolve().parents[1]
    folder = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
