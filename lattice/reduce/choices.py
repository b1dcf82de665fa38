"""What a caller may ask of any sum, beside what to sum."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.runtime.cpu import CPU
from lattice.runtime.devices import Device

Path = Literal["small", "large"]


class Choices(NamedTuple):
    """None leaves a choice to the planner."""

    path: Path | None = None
    reproducible: bool = False
    cluster: bool | None = None

    @classmethod
    def checked(cls, device: Device | None, path: Any, reproducible: Any, cluster: Any) -> Choices:
        device = device or CPU
        if path is None and reproducible is False and cluster is None:
            return _USUAL[device.has_clusters]
        reproducible = checked_flag(reproducible, "reproducible")
        if not (cluster is None or _is_flag(cluster)):
            raise InvalidTypeError(f"cluster must be True, False, or None to choose by size, got {cluster!r:.200}")
        if not device.has_clusters:
            if cluster:
                raise InvalidValueError(
                    "cluster=True needs a GPU of compute capability 9.0 or later, and the operands lie on "
                    f"{device.name} ({device.description}): leave it out"
                )
            cluster = False
        return cls(checked_path(path), reproducible, None if cluster is None else bool(cluster))


_USUAL = {True: Choices(), False: Choices(cluster=False)}


def checked_path(path: Any) -> Path | None:
    if path is not None and not (isinstance(path, str) and path in get_args(Path)):
        raise InvalidValueError(f'unknown path {path!r}: use "small", "large", or None to choose by site size')
    return cast(Path | None, path)


def checked_flag(value: Any, name: str) -> bool:
    if not _is_flag(value):
        raise InvalidTypeError(f"{name} must be True or False, got {value!r:.200}")
    return bool(value)


def _is_flag(value: Any) -> bool:
    return isinstance(value, int | np.bool_) and value in (0, 1)
