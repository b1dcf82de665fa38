"""The gamma matrices of a meson field. The product leaves both spins open, and the matrices act on its sums."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lattice.errors import InvalidValueError
from lattice.linalg.groups import Group
from lattice.linalg.problem import Region

SPINS = 4


def spin_axis(groups: Sequence[Group]) -> int:
    """The first axis of a site that is called spin. With no names, a fermion's or a propagator's first."""
    site = groups[0].storage.site
    named = {group.indices.index("s") for group in groups if group.indices and "s" in group.indices}
    if len(named) > 1:
        raise InvalidValueError("the vectors' indices differ in which axis is the first spin: name them alike")
    unnamed = all(not (group.indices or "").strip("-") for group in groups)
    is_usual = len(site) in (1, 2) or (len(site) == 4 and site[1] == SPINS and site[2] == site[3])
    axis = min(named, default=0 if unnamed and is_usual else None)
    if axis is None or site[axis] != SPINS:
        raise InvalidValueError(
            f"gammas act on an index of {SPINS} spins, and a site of shape {site} does not show which: "
            'give a list of fields with indices=, such as "sc"'
        )
    return axis


def needed_regions(gammas: NDArray[np.complex128], left: int, right: int) -> tuple[Region, ...]:
    """Of a matrix whose lines are a spin and then a vector."""
    pairs = np.argwhere(gammas.any(axis=0)).tolist() or [[0, 0]]
    return tuple((s * left, (s + 1) * left, r * right, (r + 1) * right) for s, r in pairs)


def term_tables(gammas: NDArray[np.complex128], left: int, right: int) -> list[NDArray[np.int64]]:
    """Where each matrix's terms begin, and the terms of templates/linalg/finish.j2. Zeros would spread a NaN."""
    number, s, r = np.nonzero(gammas)
    factors = gammas[number, s, r].view(np.int64).reshape(-1, 2)
    terms = np.column_stack([(s * left * SPINS + r) * right, factors])
    return [np.searchsorted(number, np.arange(len(gammas) + 1)), terms]
