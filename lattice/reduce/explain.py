"""Says what a slice sum would do, without compiling or running it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from lattice.codegen.load import SUM_BYTES
from lattice.fields.expression import Expression
from lattice.geometry.extents import axis_name
from lattice.reduce.choices import Path
from lattice.reduce.slice_call import Axis, MomentaLike, Origin, SliceCall
from lattice.reduce.stored import plan_stored
from lattice.runtime.array import format_bytes


@dataclass(frozen=True)
class Explanation:
    """A slice sum's plan. On the CPU, `grid` counts the tasks that the threads share, and `block` is 1."""

    path: Path
    device: str
    axis: str
    site_bytes: int
    bytes: int
    scratch_bytes: int
    result_shape: tuple[int, ...]
    grid: int
    block: int
    # The blocks of a cluster, or 1.
    cluster: int
    shared_bytes: int
    source: str = field(repr=False)

    def __str__(self) -> str:
        shape = launch_shape(self.device, self.grid, self.block)
        shape += f", in clusters of {self.cluster}" * (self.cluster > 1)
        return (
            f"slice sum along {self.axis} on {self.device}, {self.path} path ({self.site_bytes} bytes a site): "
            f"reads {format_bytes(self.bytes)} in {shape}, with {format_bytes(self.scratch_bytes)} of scratch, "
            f"into shape {self.result_shape}"
        )


def launch_shape(device: str, grid: int, block: int) -> str:
    return f"{grid} tasks" if device == "cpu" else f"{grid} blocks of {block} threads"


def explain_slice_sum(
    field: Expression | Sequence[Expression],
    axis: Axis = None,
    *,
    momenta: MomentaLike = None,
    origin: Origin = None,
    path: Path | None = None,
    reproducible: bool = False,
    cluster: bool | None = None,
) -> Explanation:
    """The path, bytes read, launch shape and kernel source of `slice_sum` with the same arguments.

    For an expression these describe the first kernel that reads the fields. Its path is "small" if one thread
    computes a whole site.
    """
    own = SliceCall.checked(field, axis, momenta, origin, path, reproducible, cluster)
    whole, lattice = own.whole, own.whole.lattice
    assert lattice
    if momenta is None and whole is field and (plan := plan_stored(whole._form, own.axis, own.choices)):
        storage = whole._form.detail.storage
        path, launch, scratch_bytes = plan.path, plan.launch, plan.tree.scratch_bytes
        site_bytes, read_bytes = storage.site_bytes, storage.nbytes
    else:
        if own.is_folded():
            first = next(own.passes())
            tiles, tree, _ = own.fold(first._form).planned(first._operands)
            scratch_bytes = tree.scratch_bytes
        else:
            chain = own.fused().planned(whole._operands).plan
            tiles, scratch_bytes = chain.tiles, SUM_BYTES * sum(chain.sizes)
        path, launch = path or ("small" if tiles.tasks <= 1 else "large"), tiles.launch
        site_bytes, read_bytes = tiles.site_bytes, tiles.read_bytes
    site = whole.site_shape if whole is field else (sum(math.prod(member.site_shape) for member in own.members),)
    return Explanation(
        path=path,
        device=whole.device or "cpu",
        axis=axis_name(own.axis, lattice.ndim),
        site_bytes=site_bytes,
        bytes=read_bytes,
        scratch_bytes=scratch_bytes,
        result_shape=(*([len(own.momenta)] if own.momenta else []), lattice.extents[own.axis], *site),
        grid=launch.blocks,
        block=launch.threads,
        cluster=launch.cluster,
        shared_bytes=launch.shared_bytes,
        source=launch.program.source(),
    )
