"""The points that a kernel runs over. Where every operation is elementwise, those need not be the lattice's sites."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lattice.fields.steps import Step
from lattice.geometry import addressing
from lattice.geometry.addressing import Addressing
from lattice.geometry.storage import Storage

_MIXING_OPS = ("einsum", "index", "stack", "kernel", "constant")
_MOST_WORDS = 144


@dataclass(frozen=True)
class Space:
    """In the mode "sites", the points are the lattice's own.

    In "batches", a large site's leading axes are further dimensions, and a point holds the rest. In "flat", all
    the arrays lie alike in memory and are taken as one row, so any lattice, layout and site share a kernel.
    """

    mode: Literal["sites", "batches", "flat"]
    extents: tuple[int, ...]
    # How many of the first dimensions count towards a site's parity.
    lattice_rank: int
    site: tuple[int, ...] = ()
    # In "batches": the site axis that is cut, and how much of it a point holds.
    cut_axis: int = 0
    piece: int = 1

    @classmethod
    def whole_sites(cls, extents: tuple[int, ...]) -> "Space":
        return cls("sites", extents, len(extents))

    @classmethod
    def of(
        cls, extents: tuple[int, ...], steps: Sequence[Step], site: tuple[int, ...], like: Storage | None = None
    ) -> "Space":
        """For values of shape `site`. It is flat only if every field lies as `like` does."""
        if any(step.op in _MIXING_OPS for step in steps):
            return cls.whole_sites(extents)
        if like and _has_no_gaps(like) and all(_lies_like(step, like) for step in steps if not step.inputs):
            return cls("flat", (math.prod(like.shape),), 0)
        if math.prod(site) <= _MOST_WORDS:
            return cls.whole_sites(extents)
        axis = max(axis for axis in range(len(site)) if math.prod(site[axis:]) > _MOST_WORDS)
        room = _MOST_WORDS // math.prod(site[axis + 1 :])
        piece = max(n for n in range(1, room + 1) if site[axis] % n == 0)
        return cls("batches", (*extents, *site[:axis], site[axis] // piece), len(extents), site, axis, piece)

    def seen(self, own: Addressing, itemsize: int) -> Addressing:
        """An operand's addressing over this space's points."""
        if self.mode == "flat":
            return Addressing((addressing.Step(itemsize),))
        if self.mode == "sites":
            return own
        words, axis = own.broadcast(self.site).words, self.cut_axis
        stride = words[axis][1]
        batches = (*(addressing.Step(stride) for _, stride in words[:axis]), addressing.Step(stride * self.piece))
        return own._replace(steps=own.steps + batches, words=((self.piece, stride), *words[axis + 1 :]))


def _element_steps(storage: Storage) -> list[tuple[float, int]]:
    axes = zip(storage.strides, storage.shape, strict=True)
    return [(stride / storage.dtype.itemsize, extent) for stride, extent in axes if extent > 1]


def _has_no_gaps(storage: Storage) -> bool:
    """Whether the elements fill the memory from the first one on, in whatever order of axes."""
    axes = sorted(_element_steps(storage))
    return all(step == math.prod(extent for _, extent in axes[:n]) for n, (step, _) in enumerate(axes))


def _lies_like(leaf: Step, like: Storage) -> bool:
    if leaf.op != "field":
        return leaf.op == "scalar"
    own = leaf.detail.storage
    alike = (own.layout, own.site, _element_steps(own)) == (like.layout, like.site, _element_steps(like))
    return alike and not any(leaf.shift)
