"""Prints results, for people or as JSON."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.cli.options import layout_name
from lattice.fields.field import Field
from lattice.io.links import CheckedLinks
from lattice.reduce.explain import Explanation

_NUMBERS_SHOWN = 4


@dataclass(frozen=True)
class Subject:
    """The field that a command measured, where it came from and where the work ran."""

    source: str
    field: Field
    processor: str
    gauge: CheckedLinks | None

    def print_json(self, results: Mapping[str, Any]) -> None:
        field = self.field
        document: dict[str, Any] = {
            "source": self.source,
            "extents": field.lattice.extents,
            "site_shape": field.site_shape,
            "dtype": str(field.dtype),
            "layout": layout_name(field.layout),
            "device": field.device,
            "processor": self.processor,
        }
        if self.gauge:
            document |= {"format": self.gauge.format, "checksum_verified": self.gauge.has_checksum}
        print(json.dumps({**document, **results}, allow_nan=False))

    def print_heading(self, after_device: str = "") -> None:
        field = self.field
        extents = "x".join(map(str, field.lattice.extents))
        print(f"field   {self.source if self.source.isprintable() else ascii(self.source)}")
        if self.gauge:
            checked = "checksum verified" if self.gauge.has_checksum else "no checksum stated"
            print(f"format  {self.gauge.format}, {checked}")
        print(f"lattice {extents}, site {field.site_shape}, {field.dtype}, {layout_name(field.layout)}")
        print(f"device  {field.device} ({self.processor}){after_device}\n")


@dataclass(frozen=True)
class Report:
    """A slice sum."""

    subject: Subject
    explanation: Explanation
    sums: NDArray[Any]
    reproducible: bool

    @functools.cached_property
    def link_trace(self) -> NDArray[np.float64] | None:
        """A mean over the stored links: a checkerboard has half the lattice's."""
        if self.subject.gauge is None:
            return None
        # One entry after another, as NumPy's own order of additions depends on the processor.
        diagonals = self.sums.real.diagonal(axis1=2, axis2=3).reshape(len(self.sums), -1)
        traces: NDArray[np.float64] = functools.reduce(np.add, diagonals.T)
        return traces / (math.prod(self.subject.field.shape) / 3 / len(traces))

    def print_json(self) -> None:
        results = {"axis": self.explanation.axis, "path": self.explanation.path, "reproducible": self.reproducible}
        results["slice_sum"] = json_numbers(self.sums)
        if self.link_trace is not None:
            results["link_trace"] = json_numbers(self.link_trace)
        self.subject.print_json(results)

    def print_table(self) -> None:
        self.subject.print_heading(f", {self.explanation.path} path")
        if self.link_trace is not None:
            print_slices(self.explanation.axis, {"link trace": self.link_trace}, ["mean", cell(self.link_trace.mean())])
            return
        print_slices(self.explanation.axis, self._leading_components())
        if self._shown < self.sums[0].size:
            print(f"\n{self._shown} of {self.sums[0].size} components shown: --json gives them all.")

    @property
    def _shown(self) -> int:
        return min(_NUMBERS_SHOWN // (2 if np.iscomplexobj(self.sums) else 1), int(self.sums[0].size))

    def _leading_components(self) -> dict[str, NDArray[Any]]:
        columns = {}
        for number in range(self._shown):
            index = tuple(map(int, np.unravel_index(number, self.subject.field.site_shape)))
            name, values = f"sum{list(index) or ''}", self.sums.reshape(len(self.sums), -1)[:, number]
            is_complex = np.iscomplexobj(values)
            columns.update({f"Re {name}": values.real, f"Im {name}": values.imag} if is_complex else {name: values})
        return columns


def print_slices(axis: str, columns: Mapping[str, NDArray[Any]], *footer: Sequence[str]) -> None:
    """A table with a row for each slice."""
    body = [[str(n), *map(cell, row)] for n, row in enumerate(zip(*columns.values(), strict=True))]
    rows = [[axis if axis.isalpha() else f"axis {axis}", *columns], *body, *footer]
    # Padded by hand, as a table that fits itself to the terminal would cut digits off.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(text.rjust(width) for text, width in zip(row, widths, strict=True)))


def cell(number: Any) -> str:
    return str(number) if isinstance(number, np.integer) else f"{number:#.12g}"


def json_numbers(values: NDArray[Any] | complex) -> Any:
    """A complex number becomes [re, im]. JSON has no NaN or infinity, so those become strings that float() reads."""
    array = np.asarray(values)
    if np.iscomplexobj(array):
        array = np.stack([array.real, array.imag], axis=-1)
    numbers, special = array.astype(object), ~np.isfinite(array)
    numbers[special] = array[special].astype(str)
    return numbers.tolist()
