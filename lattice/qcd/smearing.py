"""Gaussian smearing of quarks, and APE smearing of the links that it uses."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np

from lattice.errors import InvalidValueError
from lattice.fields.expression import Expression
from lattice.fields.field import Field, computed, viewed
from lattice.fields.kernel import Kernel, kernel
from lattice.fields.provenance import Source, merged
from lattice.fields.targets import natural_layout
from lattice.qcd.links import apply_boundary, checked_boundary, checked_links, staples, stored_links
from lattice.qcd.objects import COLOUR_VECTOR, FERMION, GAUGE_FIELD, PROPAGATOR, checked_quark, checked_real
from lattice.qcd.stencil import Stencil, blank_like, readable, whole_layout
from lattice.reduce import whole
from lattice.runtime.cpu import CPU
from lattice.sparse.operands import checked_integer

_MOST_STEPS, _MOST_SWEEPS, _WIDEST = 100_000, 2000, 1000
# The change of an entry in a sweep, once a projection has converged.
_SETTLED = 1e-14
_DOUBLE = np.dtype(np.complex128)

# Each SU(2) subgroup in turn multiplies v from the left, so that Re tr(v x^dagger) is as large as it can be.
# The `first` sweep makes v x^dagger triangular instead, and so takes the unit matrix to x, if that is in SU(N).
_SWEEP = """
{% set n = v.shape[0] %}
{% for i in range(n) %}{% for k in range(n) %}v{{i}}_{{k}} = v[{{i}}, {{k}}];{% endfor %}{% endfor %}
{% for outer in range(n - 1) %}{% for inner in range(n - 1 - outer) %}
{% set i = outer if first else inner %}{% set j = outer + inner + 1 %}
a = 0; b = 0
{% for k in range(n) %}
a += conj(v{{i}}_{{k}}) * x[{{i}}, {{k}}]; b += conj(v{{j}}_{{k}}) * x[{{i}}, {{k}}]
{% if not first %}a += v{{j}}_{{k}} * conj(x[{{j}}, {{k}}]); b -= v{{i}}_{{k}} * conj(x[{{j}}, {{k}}]);{% endif %}
{% endfor %}
size = sqrt(real(a * conj(a) + b * conj(b)))
a = 1 if size == 0 else a / size; b = 0 if size == 0 else b / size
{% for k in range(n) %}
upper = a * v{{i}}_{{k}} + b * v{{j}}_{{k}}
v{{j}}_{{k}} = conj(a) * v{{j}}_{{k}} - conj(b) * v{{i}}_{{k}}; v{{i}}_{{k}} = upper
{% endfor %}
{% endfor %}{% endfor %}
{% for i in range(n) %}{% for k in range(n) %}out[{{i}}, {{k}}] = v{{i}}_{{k}};{% endfor %}{% endfor %}
"""


class Gaussian:
    """Call it on a source or a solution. `steps` times, psi gains width^2 / (4 steps) times its spatial Laplacian.

    It keeps its own copy of the links. `boundary` is that of `Wilson`, and only its spatial phases matter.
    """

    def __init__(
        self, U: Expression, width: float, steps: int, *, boundary: str | Iterable[complex] = "periodic"
    ) -> None:
        self._width, self._steps = checked_real(width, "width"), checked_integer(steps, "steps", 1, _MOST_STEPS)
        if not 0 <= self._width <= _WIDEST:
            raise InvalidValueError(f"width must lie between 0 and {_WIDEST}, got {width}")
        phases = checked_boundary(boundary)
        self._boundary = Source.with_boundary(phases[:3])
        self._stencil = Stencil(stored_links(U), gammas=False)
        self._dtype = np.result_type(U.dtype, np.complex64)
        apply_boundary(self._stencil.links, phases[:3])

    def __call__(self, psi: Expression) -> Field:
        """A new field, from a colour vector, a fermion or a propagator."""
        links, hop = self._stencil.links, self._width**2 / (4 * self._steps)
        device, kinds = links._array.device, (FERMION, PROPAGATOR, COLOUR_VECTOR)
        kind = checked_quark(psi, "psi", kinds, links)
        source = readable(psi, device, layout := whole_layout(psi))
        buffers = [blank_like(source, source.layout, _DOUBLE, kind.indices) for _ in range(min(self._steps, 2))]
        carried = merged([source._array.source, self._boundary])
        for target in itertools.islice(itertools.cycle(buffers), self._steps):
            device.run([self._stencil.job(target, source, hop, source, 1 - 6 * hop)], [source._array])
            source = target
        source._array.source = carried
        dtype = np.result_type(self._dtype, psi.dtype)
        return (
            source
            if (source.layout, source.dtype) == (layout, dtype)
            else computed(source, layout, device, kind.indices, dtype)
        )

    def __repr__(self) -> str:
        return f"Gaussian(width={self._width}, steps={self._steps})"


def ape_smear(U: Expression, factor: float, steps: int = 1, *, sweeps: int | None = None) -> Field:
    """A new gauge field. `steps` times, each spatial link becomes `factor` times itself plus its four spatial staples,
    projected to the nearest matrix of SU(N). Time links stay.

    The projection sweeps over SU(2) subgroups, starting from the old link: until it has converged, or `sweeps` times.
    """
    _, colours = checked_links(U)
    factor, steps = checked_real(factor, "factor"), checked_integer(steps, "steps", 0, _MOST_STEPS)
    sweeps = None if sweeps is None else checked_integer(sweeps, "sweeps", 1, _MOST_SWEEPS)
    if colours < 2:
        raise InvalidValueError("APE smearing projects to SU(N), and needs 2 or more colours")
    device, layout = U._form.device or CPU, natural_layout(U._form)
    links = computed(U, layout, device, None, _DOUBLE)
    for _ in range(steps):
        old = links.copy()
        for mu in range(3):
            total = (factor * viewed(old[mu])).eval()
            for nu in sorted({0, 1, 2} - {mu}):
                total += sum(staples(old, mu, nu))
            links[mu] = _projected(viewed(old[mu]), total, sweeps)
    return computed(links, layout, device, GAUGE_FIELD.indices, np.result_type(U.dtype, np.complex64))


def _projected(start: Field, total: Field, sweeps: int | None) -> Field:
    colours = start.site_shape[0]
    sweep, now = _sweeper(colours, False), _sweeper(colours, True)(v=np.eye(colours), x=start).eval()
    for _ in range(sweeps or _MOST_SWEEPS):
        before, now = now, sweep(v=now, x=total).eval()
        if not sweeps and not whole.max(abs(now - before)) > _SETTLED:
            return now
    if not sweeps:
        raise InvalidValueError("a link has no one nearest matrix of SU(N): raise factor, or give a number of sweeps")
    return now


@functools.cache
def _sweeper(colours: int, first: bool) -> Kernel:
    return kernel(f"{{% set first = {first} %}}{_SWEEP}", (colours, colours))
