"""Where an expression's values may go: the layout of a new field, and the checks before an assignment."""

import numpy as np

from lattice.errors import InvalidTypeError, InvalidValueError
from lattice.fields.form import EVERYWHERE, Form, common_place
from lattice.fields.steps import in_order, unfold
from lattice.geometry.layouts import Checkerboard, EvenOdd, Layout, Lexicographic
from lattice.runtime.array import entries_share_memory


def natural_layout(form: Form) -> Layout:
    if form.site.only_parity is not None:
        return Checkerboard(form.site.only_parity)
    return layout_of_all_sites([s.detail.storage.layout for s in in_order([unfold(form)]) if s.op == "field"])


def layout_of_all_sites(layouts: list[Layout]) -> Layout:
    """The first that holds both parities, or else the one that goes with the rest."""
    whole: list[Layout] = [layout for layout in layouts if not isinstance(layout, Checkerboard)]
    return whole[0] if whole else EvenOdd() if layouts else Lexicographic()


def check_parity_is_kept(source: Form, layout: Layout) -> None:
    if source.lattice and isinstance(layout, Checkerboard) and source.site.support & (EVERYWHERE ^ 1 << layout.parity):
        raise InvalidValueError(
            f"{layout} would drop the values on the {('odd', 'even')[layout.parity]} sites (an odd shift flips "
            f"the parity). Use EvenOdd(), or drop them on purpose with .eval().to(layout={layout})"
        )


def check_assignment(source: Form, target: Form, is_zero: bool) -> None:
    common_place(target, source)
    given, wanted, storage = source.site, target.site, target.detail.storage
    if len(given.shape) > len(wanted.shape) or any(
        n not in (1, m) for n, m in zip(given.shape[::-1], wanted.shape[::-1], strict=False)
    ):
        raise InvalidValueError(f"cannot assign a site of shape {given.shape} to one of shape {wanted.shape}")
    if given.own_indices and wanted.own_indices and given.own_indices != wanted.own_indices:
        raise InvalidValueError(f"cannot assign indices {given.indices!r} to a field with indices {wanted.indices!r}")
    if not np.can_cast(given.dtype, wanted.dtype, "same_kind"):
        raise InvalidTypeError(
            f"assigning {given.dtype} to a field of {wanted.dtype} would lose values: take .real, or use astype"
        )
    if given.kind == wanted.kind == "i" and given.dtype.itemsize > wanted.dtype.itemsize and not given.weak:
        raise InvalidTypeError(f"assigning {given.dtype} to a field of {wanted.dtype} may overflow: use astype")
    is_matrix = max(map(wanted.own_indices.count, "sc")) > 1
    if is_matrix and len(given.shape) < len(wanted.own_indices) and not is_zero:
        raise InvalidValueError(
            f"a site of shape {given.shape} would be repeated over every entry of a matrix with indices "
            f"{wanted.indices!r}: for a multiple of the unit matrix, write it with np.eye"
        )
    check_parity_is_kept(source, storage.layout)
    if entries_share_memory(storage.shape, storage.strides, storage.dtype.itemsize):
        raise InvalidValueError("the field is a view whose entries share memory: assign to field.copy()")
