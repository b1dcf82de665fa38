"""From the arguments of a public product to a call that is ready to run. A known one costs a look-up."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from lattice.errors import InvalidValueError
from lattice.fields.gammas import spin_matrices
from lattice.fields.operands import checked_scale
from lattice.geometry.extents import as_site
from lattice.linalg.coefficients import Coefficients
from lattice.linalg.groups import Operands, Stacking
from lattice.linalg.inner import Inner, Slicing
from lattice.linalg.results import NewVectors, new_vectors
from lattice.linalg.update import Update, check_coefficients
from lattice.linalg.vectors import Vectors
from lattice.reduce.momenta import as_tuples
from lattice.reduce.targets import array_of
from lattice.runtime.array import Array
from lattice.runtime.recent import remember

Prepared = TypeVar("Prepared")

# Each list of momenta and each origin has a table of phases, which may be as large as a slice.
_MOST_PREPARED, _MOST_WITH_PHASES = 512, 16
_prepared: dict[Hashable, Any] = {}
_with_phases: dict[Hashable, Any] = {}


class InnerCall(NamedTuple):
    inner: Inner
    left: Vectors
    right: Vectors
    alpha: complex
    beta: complex
    target: Array | None

    @classmethod
    def checked(
        cls, a: Any, b: Any, conj: Any, alpha: Any, beta: Any, out: Any, slicing: Slicing | None = None
    ) -> "InnerCall":
        left = Vectors.of(a, "left" if slicing else "A")
        right = left if b is a else Vectors.of(b, "right" if slicing else "B")
        alpha, beta = checked_scale(alpha, "alpha"), checked_scale(beta, "beta")
        is_complex = type(alpha) is complex or type(beta) is complex
        if out is not None:
            target = array_of(out)
            is_complex |= target.dtype.kind == "c"
        elif beta:
            raise InvalidValueError("beta scales the old contents of out, so it needs out=")
        inner = prepared_inner(left, right, conj, is_complex, slicing)
        return cls(inner, left, right, alpha, beta, None if out is None else target)

    def run(self, out: Any) -> Any:
        inner, left, right, alpha, beta, target = self
        if target is None:
            return inner.to_host(left, right, alpha)
        inner.into(left, right, alpha, beta, target)
        return out


class UpdateCall(NamedTuple):
    update: Update
    x: Vectors
    c: Coefficients
    y: Vectors
    alpha: complex
    beta: complex
    new: NewVectors | None

    @classmethod
    def checked(
        cls, X: Any, C: Any, Y: Any, alpha: Any, beta: Any, stacking: Stacking | None = None, axis: Any = None
    ) -> "UpdateCall":
        x, c = Vectors.of(X, "X"), Coefficients.of(C)
        alpha, beta = checked_scale(alpha, "alpha"), checked_scale(beta, "beta")
        is_complex = type(alpha) is complex or type(beta) is complex
        if Y is None:
            shape = c.values.shape
            count = shape[-1] if len(shape) > 1 + bool(stacking) else None
            # Checked first, since a transposed C could ask for a great deal of memory.
            check_coefficients(shape, (*sizes(x, "X", stacking, axis), 1 if count is None else count))
            new = new_vectors(X, x, count, is_complex or c.values.dtype.kind == "c", bool(stacking))
            y, beta = new.vectors, 0
        else:
            new, y = None, Vectors.of(Y, "Y", written=True)
        update = prepared_update(x, c, y, is_complex, stacking, axis)
        if not new:
            update.check_memory(x, c, y)
        return cls(update, x, c, y, alpha, beta, new)

    def run(self, Y: Any) -> Any:
        update, x, c, y, alpha, beta, new = self
        update(x, c, y, alpha, beta)
        return new.handed_over() if new else Y


def slicing_of(stacking: Stacking, axis: Any, gammas: Any, momenta: Any, origin: Any) -> Slicing:
    return Slicing(
        stacking,
        axis,
        None if origin is None else as_site(origin),
        None if momenta is None else as_tuples(momenta),
        None if gammas is None else spin_matrices(gammas).tobytes(),
    )


def prepared_inner(
    left: Vectors, right: Vectors, conj: Any = True, is_complex: bool = False, slicing: Slicing | None = None
) -> Inner:
    same = left.is_same(right)
    key = left.forms, right.forms, same, conj, is_complex, slicing, slicing and type(slicing.axis)
    is_large = slicing is not None and slicing.momenta is not None
    return _looked_up(key, Inner, left, right, same, conj, is_complex, slicing, is_large=is_large)


def prepared_update(
    x: Vectors,
    c: Coefficients,
    y: Vectors,
    is_complex: bool = False,
    stacking: Stacking | None = None,
    axis: Any = None,
    in_place: bool = False,
) -> Update:
    key = x.forms, c.key, y.forms, is_complex, stacking, axis, type(axis), in_place
    return _looked_up(key, Update, x, c, y, is_complex, stacking, axis, in_place)


def sizes(vectors: Vectors, name: str, stacking: Stacking | None = None, axis: Any = None) -> tuple[int, ...]:
    """The number of slices, if there are any, and that of the vectors."""

    def find() -> tuple[int, ...]:
        operands = Operands.checked({name: vectors}, stacking)
        return (*(operands.slices(axis)[1] if stacking else ()), *operands.counts)

    return _looked_up((vectors.forms, stacking, axis), find)


def _looked_up(
    key: tuple[Any, ...], prepare: Callable[..., Prepared], *arguments: Any, is_large: bool = False
) -> Prepared:
    known, most = (_with_phases, _MOST_WITH_PHASES) if is_large else (_prepared, _MOST_PREPARED)
    try:
        found: Prepared | None = known.get(key)
    except TypeError:
        # Preparing says what is wrong with an argument that cannot be a key.
        return prepare(*arguments)
    return remember(known, key, prepare(*arguments), most) if found is None else found
