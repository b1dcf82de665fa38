"""Prints a slice sum, for people or as JSON."""

import json
import math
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
class Report:
    source: str
    field: Field
    processor: str
    explanation: Explanation
    sums: NDArray[Any]
    gauge: CheckedLinks | None

    @property
    def link_trace(self) -> NDArray[np.float64] | None:
        """A mean over the stored links: a checkerboard has half the lattice's."""
        if self.gauge is None:
            return None
        traces: NDArray[np.float64] = np.einsum("tmii->t", self.sums.real)
        return traces / (math.prod(self.field.shape) / 3 / len(traces))

    def print_json(self) -> None:
        field, sums = self.field, self.sums
        pairs = np.stack([sums.real, sums.imag], axis=-1) if np.iscomplexobj(sums) else sums
        document = {
            "source": self.source,
            "extents": field.lattice.extents,
            "site_shape": field.site_shape,
            "dtype": str(field.dtype),
            "layout": layout_name(field.layout),
            "axis": self.explanation.axis,
            "device": field.device,
            "processor": self.processor,
            "path": self.explanation.path,
            "slice_sum": _json_numbers(pairs),
        }
        if self.gauge and self.link_trace is not None:
            document["format"], document["checksum_verified"] = self.gauge.format, self.gauge.has_checksum
            document["link_trace"] = _json_numbers(self.link_trace)
        print(json.dumps(document, allow_nan=False))

    def print_table(self) -> None:
        field, axis = self.field, self.explanation.axis
        extents = "x".join(map(str, field.lattice.extents))
        print(f"field   {self.source if self.source.isprintable() else ascii(self.source)}")
        if self.gauge:
            checked = "checksum verified" if self.gauge.has_checksum else "no checksum stated"
            print(f"format  {self.gauge.format}, {checked}")
        print(f"lattice {extents}, site {field.site_shape}, {field.dtype}, {layout_name(field.layout)}")
        print(f"device  {field.device} ({self.processor}), {self.explanation.path} path\n")

        columns = {"link trace": self.link_trace} if self.link_trace is not None else self._leading_components()
        rows = [[axis if axis.isalpha() else f"axis {axis}", *columns]]
        rows += [[str(n), *map(_cell, row)] for n, row in enumerate(zip(*columns.values(), strict=True))]
        if self.link_trace is not None:
            rows.append(["mean", _cell(self.link_trace.mean())])
        # Padded by hand, as a table that fits itself to the terminal would cut digits off.
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
        if self.link_trace is None and self._shown < self.sums[0].size:
            print(f"\n{self._shown} of {self.sums[0].size} components shown: --json gives them all.")

    @property
    def _shown(self) -> int:
        return min(_NUMBERS_SHOWN // (2 if np.iscomplexobj(self.sums) else 1), int(self.sums[0].size))

    def _leading_components(self) -> dict[str, NDArray[Any]]:
        columns = {}
        for number in range(self._shown):
            index = tuple(map(int, np.unravel_index(number, self.field.site_shape)))
            name, values = f"sum{list(index) or ''}", self.sums.reshape(len(self.sums), -1)[:, number]
            is_complex = np.iscomplexobj(values)
            columns.update({f"Re {name}": values.real, f"Im {name}": values.imag} if is_complex else {name: values})
        return columns


def _cell(number: Any) -> str:
    return str(number) if isinstance(number, np.integer) else f"{number:#.12g}"


def _json_numbers(array: NDArray[Any]) -> Any:
    """JSON has no NaN or infinity, so those become the strings that float() reads."""
    numbers, special = array.astype(object), ~np.isfinite(array)
    numbers[special] = array[special].astype(str)
    return numbers.tolist()
