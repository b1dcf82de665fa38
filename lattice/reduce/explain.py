"""Says what a slice sum would do, without compiling or running it."""

from dataclasses import dataclass, field

from lattice.fields.field import Field
from lattice.geometry.extents import axis_name
from lattice.reduce.planner import plan_slice_sum, tuning_for
from lattice.reduce.problem import Path
from lattice.reduce.slice_sum import checked_arguments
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
    shared_bytes: int
    source: str = field(repr=False)

    def __str__(self) -> str:
        shape = f"{self.grid} tasks" if self.device == "cpu" else f"{self.grid} blocks of {self.block} threads"
        return (
            f"slice sum along {self.axis} on {self.device}, {self.path} path ({self.site_bytes} bytes a site): "
            f"reads {format_bytes(self.bytes)} in {shape}, with {format_bytes(self.scratch_bytes)} of scratch, "
            f"into shape {self.result_shape}"
        )


def explain(field: Field, axis: int | str | None = None, *, path: Path | None = None) -> Explanation:
    """The path, bytes read, launch shape and kernel source of `slice_sum` with the same arguments."""
    number, path = checked_arguments(field, axis, path)
    storage = field._storage
    plan = plan_slice_sum(storage, number, path, tuning_for(field._array.device))
    return Explanation(
        path=plan.path,
        device=field.device,
        axis=axis_name(number, field.lattice.ndim),
        site_bytes=storage.site_bytes,
        bytes=storage.nbytes,
        scratch_bytes=plan.scratch_bytes,
        result_shape=plan.result.shape,
        grid=plan.launch.blocks,
        block=plan.launch.threads,
        shared_bytes=plan.launch.shared_bytes,
        source=plan.launch.program.source(),
    )
