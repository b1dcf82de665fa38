"""The Dirac operator's part within a site: two Hermitian blocks, one for each chirality, and their inverses.

A block H is stored as the real matrix P = (Re H + Im H) / 2, so that H = (P + P^T) + i (P - P^T).
"""

import functools
import itertools
from dataclasses import replace

import numpy as np

from lattice.fields.expression import as_expression
from lattice.fields.field import Field, viewed
from lattice.fields.functions import einsum, shift
from lattice.fields.gammas import spin_matrix
from lattice.fields.kernel import Kernel, kernel
from lattice.fields.lattice import Lattice
from lattice.geometry.layouts import Checkerboard, Lexicographic
from lattice.qcd.links import staples
from lattice.qcd.stencil import blank_in_solver_order
from lattice.reduce import whole

# A site term with a larger inverse, or a smaller pivot than 1 / this, would make even-odd preconditioning a loss.
LARGEST_INVERSE = 1e3

_PLANES = list(itertools.combinations(range(4), 2))
_GAUSS_JORDAN = """
{% set n = p.shape[0] %}
{% for i in range(n) %}{% for j in range(n) %}
h{{i}}_{{j}} = p[{{i}}, {{j}}] + p[{{j}}, {{i}}]{% if i != j %} + 1j * (p[{{i}}, {{j}}] - p[{{j}}, {{i}}]){% endif %};
{% endfor %}{% endfor %}
sound = 1
{% for k in range(n) %}
pivot = 1 / real(h{{k}}_{{k}}); sound = sound and abs(pivot) <= largest; h{{k}}_{{k}} = 1
{% for j in range(n) %}h{{k}}_{{j}} *= pivot;{% endfor %}
{% for i in range(n) if i != k %}
factor = h{{i}}_{{k}}; h{{i}}_{{k}} = 0
{% for j in range(n) %}h{{i}}_{{j}} -= factor * h{{k}}_{{j}};{% endfor %}
{% endfor %}
{% endfor %}
{% for i in range(n) %}{% for j in range(n) %}
out[{{i}}, {{j}}] = (real(h{{i}}_{{j}}) + imag(h{{i}}_{{j}})) / 2 if sound else largest
{% endfor %}{% endfor %}
"""


def clover_term(links: Field, diagonal: float, csw: float) -> Field:
    """From links with no boundary phases. A site has the shape (2, 2 N, 2 N)."""
    lattice, colours, device = links.lattice, links.site_shape[-1], links._array.device
    leaves = lattice.zeros((len(_PLANES), colours, colours), layout=links.layout, device=links.device)
    for plane, (mu, nu) in enumerate(_PLANES):
        forward, backward = staples(links, mu, nu)
        paths, link = (forward - backward).eval().conj(), viewed(links[mu])
        # Two of the four leaves are reversed and negated, which Q - Q^dagger does not notice.
        leaves[plane] = einsum("ab,cb->ac", link, paths) + shift(einsum("ba,bc->ac", paths, link), mu, -1)

    spins = np.array([spin_matrix(f"g{'xyzt'[mu]}g{'xyzt'[nu]}") for mu, nu in _PLANES])
    chiral = np.stack([spins[:, :2, :2], spins[:, 2:, 2:]], axis=1)
    blocks = einsum("pcij,pab->ciajb", chiral, leaves - einsum("pab->pba", leaves).conj())
    unit = np.eye(2 * colours).reshape(2, colours, 2, colours)
    stored = blank_in_solver_order(lattice, links.layout, (2, 2 * colours, 2 * colours), np.float64, device)
    split = stored._array.view().reshape(*stored.shape[:-2], *unit.shape, copy=False)
    by_index = Field(lattice, replace(stored._array, shape=split.shape, strides=split.strides), links.layout)
    by_index.assign(diagonal / 2 * as_expression(unit) - csw / 32 * (blocks.real + blocks.imag))
    return stored


def even_inverse(clover: Field) -> Field | None:
    """None if a block is too close to singular."""
    lattice, site = clover.lattice, clover.site_shape
    inverse = blank_in_solver_order(lattice, Checkerboard(0), site, np.float64, clover._array.device)
    # As a lattice of their own, since a checkerboard's other sites count as zero, which has no inverse.
    even_sites = Lattice((lattice.extents[0] // 2, *lattice.extents[1:]))
    given, found = (Field(even_sites, own, Lexicographic()) for own in (clover._array.part(0), inverse._array))
    for block in (0, 1):
        found[block] = _inverter(site[-1])(p=viewed(given[block]), largest=LARGEST_INVERSE)
    return inverse if 2 * whole.max(abs(found)) <= LARGEST_INVERSE else None


@functools.cache
def _inverter(size: int) -> Kernel:
    return kernel(_GAUSS_JORDAN, (size, size))
