import dataclasses
import hashlib
import json
import math
import sys
from fractions import Fraction

import numpy as np
import pytest

import lattice as lt
import lattice.reduce.fold
import lattice.reduce.stored
from lattice import qcd
from lattice.reduce.tree import LEDGER_BYTES
from lattice.runtime.devices import find_device
from tests import oracle
from tests.expressions import assert_close, dense, field_of, fourier_sums, refused, rolled, sample, site_einsum, widened
from tests.gauge_files import random_links
from tests.oracle import EXTENTS, LAYOUTS, SIMD
from tests.qcd import reference

HUGE, TINY, HALF_ULP = sys.float_info.max, 5e-324, 2.0**-53
MOMENTA, ORIGIN = [(0, 0, 0), (1, -2, 0), (-1, 1, 1)], (3, 1, 1, 5)


def assert_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(found, expected)
    assert found.tobytes() == expected.tobytes()


def joined(real, imag):
    return np.stack([real, imag], axis=-1).view(complex)[..., 0]


def fsum(values, axes=None):
    values = widened(values)
    if values.dtype.kind == "c":
        return joined(fsum(values.real, axes), fsum(values.imag, axes))
    axes = range(values.ndim) if axes is None else axes
    rows = np.moveaxis(values, axes, range(-len(axes), 0))
    kept = rows.shape[: -len(axes)]
    return np.reshape([math.fsum(row) + 0.0 for row in rows.reshape(math.prod(kept), -1).tolist()], kept)


def slice_fsum(values, axis):
    return fsum(values, [a for a in range(4) if a != 3 - axis])


def times(a, b):
    """With every product rounded. NumPy's own complex product may fuse them."""
    return joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def spread(shape, orders, dtype="float64", seed=0):
    """Values of all sizes within this many orders of magnitude."""
    scale = 10.0 ** np.random.default_rng(seed + 1000).uniform(-orders / 2, orders / 2, shape)
    return (oracle.random_values((), shape, np.result_type(dtype, float), seed) * scale).astype(dtype)


def cancelling(count, orders, seed=0):
    """All but the smallest values have their negatives among them."""
    values = spread((count // 2,), orders, seed=seed)
    negatives = np.where(abs(values) > np.quantile(abs(values), 0.05), -values, values)
    return np.random.default_rng(seed).permutation(np.concatenate([values, negatives]))


def totals(values, device):
    """From each kind of kernel: a stored field's, a flat expression's and a tiled one's."""
    field = field_of(np.array(values, float)[None], device, dimensions=2)
    return np.array(
        [
            lt.sum(field, reproducible=True),
            lt.sum(field * 1.0, reproducible=True),
            lt.slice_sum(lt.shift(field, 0), reproducible=True)[0],
        ]
    )


def arrangements(terms):
    """Within one thread, in both orders, and then in different warps and blocks."""
    yield terms
    yield terms[::-1]
    for count in (1000, 2**16 + 1):
        values = np.zeros(count)
        values[np.random.default_rng(count).choice(count, len(terms), replace=False)] = terms
        yield values


@pytest.mark.parametrize("orders", [0, 30, 600])
@pytest.mark.parametrize("count", [2, 1030, 2**17 + 2])
def test_cancellation_gives_fsums_bits(device, orders, count):
    values = cancelling(count, orders)
    assert_bits(totals(values, device), [fsum(values)] * 3)


ROUNDINGS = {
    "tie down to even": [1, HALF_ULP],
    "tie up to even": [1 + 2 * HALF_ULP, HALF_ULP],
    "just above a tie": [1, HALF_ULP, TINY],
    "just below a tie": [1 + 2 * HALF_ULP, HALF_ULP, -TINY],
    "tie below a power of two": [1, -HALF_ULP / 2, -TINY],
    "tie after cancellation": [1e300, 1e200, 1e100, 1, HALF_ULP, 1e-100, -1e300, -1e200, -1e100, -1e-100],
    "above a tie after cancellation": [1e300, 1e200, 1e100, 1, HALF_ULP, TINY, -1e300, -1e200, -1e100],
    "subnormal": [TINY, 3 * TINY, 1e-310, -2e-315],
    "subnormal after cancellation": [1e300, 1e150, 1, 1e-150, 3 * TINY, -1e300, -1e150, -1, -1e-150],
    "into the subnormals": [sys.float_info.min, -TINY],
    "out of the subnormals": [sys.float_info.min, sys.float_info.min, TINY],
    "the largest": [HUGE / 2, HUGE / 2],
    "just short of overflow": [HUGE, 2.0**970, -TINY],
    "overflow by a tie": [HUGE, 2.0**970],
    "overflow": [HUGE] * 5,
    "overflow on the way": [HUGE] * 20 + [TINY] + [-HUGE] * 20,
    "overflow on the way to the largest": [HUGE, HUGE, -HUGE],
    "zero": [1.5, -1.5],
    "zero after overflow": [HUGE, HUGE, 1, -HUGE, -HUGE, -1],
    "negative zeros": [-0.0] * 3,
}


def rounded_once(terms):
    """Unlike math.fsum, this does not mind an overflow on the way."""
    exact = sum(map(Fraction, terms))
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


@pytest.mark.parametrize("name", ROUNDINGS)
def test_the_total_is_rounded_once(device, name):
    for sign in (1, -1):
        terms = [sign * term for term in ROUNDINGS[name]]
        for values in arrangements(terms):
            assert_bits(totals(values, device), [rounded_once(terms)] * 3)


def test_random_sums_near_ties(device):
    # Few bits at many distances make ties, long carries and borrows.
    rng = np.random.default_rng(0)
    for _ in range(200):
        exponents = rng.integers(-1074, 1022) - np.cumsum(rng.choice([0, 1, 26, 52, 53, 54, 107], rng.integers(2, 12)))
        terms = rng.permutation(np.ldexp(rng.choice([-3.0, -1, 1, 3], exponents.size), exponents)).tolist()
        assert_bits(totals(terms + [0] * (12 - len(terms)), device), [rounded_once(terms)] * 3)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([math.inf, 1], math.inf),
        ([-math.inf, HUGE, HUGE, -math.inf], -math.inf),
        ([math.inf, 1, -math.inf], math.nan),
        ([math.nan, 1], math.nan),
        ([math.inf, -math.nan], math.nan),
    ],
    ids=str,
)
def test_infinities_and_nans_and_the_call_after_them(device, terms, expected):
    for values in arrangements(terms):
        assert_bits(totals(values, device), [expected] * 3)
        # This needs the ledger, and so would find anything that was left in it.
        assert_bits(totals(ROUNDINGS["subnormal after cancellation"], device), [3 * TINY] * 3)


def test_a_special_value_stays_in_its_slice_and_component(device):
    clean = spread((*EXTENTS[::-1], 3), 600, "complex128")
    values, expected = clean.copy(), slice_fsum(clean, 3)
    values.imag[7, 1, 4, 3, 1] = expected.imag[7, 1] = math.nan
    values.real[2, 0, 0, 0, 0] = expected.real[2, 0] = -math.inf
    assert_bits(lt.slice_sum(field_of(values, device), reproducible=True), expected)
    assert_bits(lt.slice_sum(field_of(clean, device), reproducible=True), slice_fsum(clean, 3))


@pytest.mark.parametrize(
    ("layout", "dtype", "axis", "path"),
    list(
        zip(
            LAYOUTS,
            ["complex128", "float32", "complex64", "float64", "complex128"],
            [3, 1, 2, 0, 0],
            ["small", "large", "large", "small", None],
            strict=True,
        )
    ),
    ids=str,
)
def test_every_layout_and_path(device, layout, dtype, axis, path):
    values = spread((*EXTENTS[::-1], 3), 60, dtype)
    field, values = field_of(values, device, layout), oracle.represented(values, 4, layout)
    assert_bits(lt.slice_sum(field, axis, path=path, reproducible=True), slice_fsum(values, axis))
    assert_bits(lt.sum(field, reproducible=True), fsum(values, range(4)))


@pytest.mark.parametrize(
    "view",
    [
        lambda values: oracle.scattered(values, np.random.default_rng(1)),
        lambda values: oracle.misaligned(values.astype(">c16"), 1),
    ],
    ids=["scattered", "misaligned and big-endian"],
)
def test_views(device, view):
    values = spread((5, 7, 3, 11), 60, "complex128")
    array = oracle.place(view(values), device)
    assert_bits(lt.sum(array, reproducible=True), fsum(values))
    assert_bits(lt.norm2(array, reproducible=True), fsum(times(values.conj(), values).real))


@pytest.mark.parametrize("layouts", [[None] * 3, [lt.Planar(), SIMD, lt.EvenOdd()]], ids=["alike", "mixed"])
def test_the_terms_of_inner_products_and_norms(device, layouts):
    x, y = (spread((*EXTENTS[::-1], 3), 4, "complex128", seed) for seed in range(2))
    w = spread(EXTENTS[::-1], 4, "complex128", 2)
    a, b, weight = (field_of(values, device, layout) for values, layout in zip((x, y, w), layouts, strict=True))
    assert_bits(lt.inner(a, b, reproducible=True), fsum(times(x.conj(), y)))
    product, norm, largest = lt.reduce_many(
        [("inner", a, b, weight), ("norm2", a, weight.real), ("max", b.imag)], reproducible=True
    )
    assert_bits(product, fsum(times(w[..., None], times(x.conj(), y))))
    assert_bits(norm, fsum(w.real[..., None] * times(x.conj(), x).real))
    assert_bits(largest, y.imag.max())


@pytest.mark.parametrize("value", [0.0, math.nan])
def test_an_extreme_has_the_same_sign_in_every_view(device, value):
    # The two signs compare as equal or not at all, so their order in memory must not decide between them.
    values = np.array([[-1, value], [-value, -1]])
    found = [
        lt.reduce_many([("max", oracle.place(view, device)), ("min", oracle.place(negated, device))], reproducible=True)
        for view, negated in [(values, -values), (np.asfortranarray(values), np.asfortranarray(-values))]
    ]
    np.testing.assert_array_equal(found[0], [value, value])
    assert_bits(*found)


def test_integer_sums_stay_integers(device):
    values = oracle.random_values(EXTENTS, (), "int64") * 2**12 + 1
    field = field_of(values, device)
    assert_bits(lt.sum(field, reproducible=True), values.sum())
    assert_bits(lt.slice_sum(field, reproducible=True), values.sum((1, 2, 3)))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("layout", [None, lt.EvenOdd()], ids=["flat", "in tiles"])
def test_no_multiply_add_is_fused(device, dtype, layout):
    (a, x), (b, y) = sample(device, (), dtype), sample(device, (), dtype, layout, seed=1)
    rounded = field_of(times(x, y) if dtype == "complex128" else x * y, device)
    # A fused operation would leave each product's rounding error, and a norm lets none of them cancel.
    assert lt.norm2(a * b - rounded, reproducible=True) == 0


def test_no_product_is_fused_with_the_sum(device):
    x, y = spread((2, 1000), 0)
    a, b = np.concatenate([x, x * y]), np.concatenate([y, -np.ones(1000)])
    assert lt.inner(oracle.place(a, device), oracle.place(b, device), reproducible=True) == 0


def test_real_division_roots_and_powers_round_as_numpy_does(device):
    (a, x), (b, y), (n, m) = sample(device, (), "float64"), sample(device, (), "float32"), sample(device, (), "int32")
    # One site to a slice, so that no term's last bit is lost in a sum.
    a, b, n = (lt.Lattice((1, x.size)).field(own.numpy().reshape(-1, 1)).to(device) for own in (a, b, n))
    expressions = [a / b, a / 3, lt.sqrt(abs(a)), (a - 0.1 * b) ** 2, n**3 * a, a + b + 1e10 - a]
    expected = [x / y, x / 3, np.sqrt(abs(x)), (x - 0.1 * y) ** 2, m**3 * x, x + y + 1e10 - x]
    for found, values in zip(lt.slice_sum(expressions, reproducible=True), expected, strict=True):
        assert_bits(found, values.ravel() + 0.0)


LINK, SPINOR, SCALAR = (oracle.random_values(EXTENTS, site, seed=n) for n, site in enumerate([(3, 3), (4, 3), ()]))
DENSE, SPARSE = dense((4, 4)), dense((4, 4), 1) * np.eye(4)[::-1]
_BODY = "{% for i in range(3) %}out += conj(u[{{i}}, 0]) * u[{{i}}, 1] / (2 + abs(z))\n{% endfor %}"
# Each gives a list of expressions from the link, the spinor and the scalar, and has NumPy's values beside it.
EXPRESSIONS = {
    "contractions": (
        lambda u, psi, z: [lt.einsum("sa,ab,sb->", psi.conj(), u, lt.shift(psi, "y")), lt.einsum("ab,bc->ac", u, u)],
        lambda u, psi, z: [site_einsum("sa,ab,sb->", psi.conj(), u, rolled(psi, 1)), u @ u],
    ),
    "constants": (
        lambda u, psi, z: [lt.einsum("sa,st,ta->", psi.conj(), m, psi) for m in (DENSE, SPARSE, reference.GY)],
        lambda u, psi, z: [site_einsum("sa,st,ta->", psi.conj(), m, psi) for m in (DENSE, SPARSE, reference.GY)],
    ),
    "functions": (
        lambda u, psi, z: [u[0, 0] / z, lt.sqrt(z), abs(z), lt.kernel(_BODY)(u=u, z=z)],
        lambda u, psi, z: [u[..., 0, 0] / z, np.sqrt(z), abs(z), np.vecdot(u[..., 0], u[..., 1]) / (2 + abs(z))],
    ),
}


@pytest.mark.parametrize(
    ("name", "axis", "momenta", "path"),
    [("contractions", 3, None, "large"), ("constants", 0, None, "small"), ("functions", 2, MOMENTA, None)],
    ids=["contractions", "constants", "functions with momenta"],
)
def test_expressions_match_the_cpu_in_other_layouts(device, name, axis, momenta, path):
    (ours, numpys), arrays = EXPRESSIONS[name], (LINK, SPINOR, SCALAR)
    options = {"axis": axis, "momenta": momenta, "origin": ORIGIN, "reproducible": True}
    plain = lt.slice_sum(ours(*(field_of(values, "cpu") for values in arrays)), **options)
    fields = map(field_of, arrays, [device] * 3, [lt.EvenOdd(), SIMD, lt.Planar()])
    for found, same, values in zip(
        lt.slice_sum(ours(*fields), path=path, **options), plain, numpys(*arrays), strict=True
    ):
        assert_close(found, fourier_sums(values, 4, axis, momenta, ORIGIN))
        assert_bits(found, same)


def test_more_momenta_than_one_pass_takes(device):
    extents, origin = (7, 12, 1, 5), (6, 5, 0, 2)
    momenta = [(n - 9, 3 * n + 1, n) for n in range(19)]
    values = oracle.random_values(extents, (2,))
    found = lt.slice_sum(field_of(values, device, lt.Planar()), momenta=momenta, origin=origin, reproducible=True)
    assert found.flags.c_contiguous
    assert_close(found, fourier_sums(values, 4, 3, momenta, origin))
    assert_bits(found, lt.slice_sum(field_of(values, "cpu"), momenta=momenta, origin=origin, reproducible=True))


def test_phases_are_right_to_the_last_digits_and_exact_at_quarter_turns(device):
    # Slice t holds a single 1, at x = t.
    [phases] = lt.slice_sum(field_of(np.eye(60), device, dimensions=2), momenta=[(1,)], reproducible=True)
    angles = 8 * np.arctan(np.longdouble(1)) * np.arange(60) / 60
    np.testing.assert_allclose(phases, np.exp(1j * angles).astype(complex), rtol=0, atol=3e-16)
    assert phases[::15].tolist() == [1, 1j, -1, -1j]


def test_earlier_calls_have_no_say(device):
    values, matrix = oracle.random_values(EXTENTS, (3,), "float64"), np.zeros((3, 3))
    # A zero that is compiled in hides this NaN, and one that is an argument does not.
    values[0, 0, 0, 0, 2] = np.nan
    product = lt.einsum("ab,b->a", matrix, field_of(values, device))
    pairs = [(a, b) for a in range(9) for b in range(a) if 2 not in (a % 3, b % 3)]
    # Plans alone make the history that the default mode would heed, with nothing to compile.
    for pair in pairs:
        matrix[...] = 0
        matrix.flat[list(pair)] = 0.3, 0.7
        lt.explain(product, reproducible=True)
    matrix[...] = [[0.3, 0, 0], [0, 0.7, 0], [0.1, 0, 0]]
    expected = slice_fsum(values[..., [0, 1, 0]] * [0.3, 0.7, 0.1], 3)
    assert_bits(lt.slice_sum(product, reproducible=True), expected)


def test_tuning_has_no_say(device, monkeypatch):
    extents = (10, 14, 18, 4)
    values = spread((*extents[::-1], 3, 3), 30, "complex128")
    field = field_of(values, device)
    product = lt.einsum("ab,bc->ac", field, field)
    before, plan = lt.slice_sum(product, reproducible=True), lt.explain(product, reproducible=True)
    tiles = lattice.reduce.fold.tile_tuning(find_device(device))
    tiles = dataclasses.replace(tiles, processors=1, tile_side=1, least_seats=4, most_seats=4)
    stored = lattice.reduce.stored.tuning_for(find_device(device))
    stored = dataclasses.replace(stored, least_block_bytes=1 << 30) if device == "gpu" else stored
    monkeypatch.setattr(lattice.reduce.fold, "tile_tuning", lambda _: tiles)
    monkeypatch.setattr(lattice.reduce.stored, "tuning_for", lambda _: stored)
    for expression in (field, product):
        monkeypatch.setattr(expression._form, "calls", {})
    assert lt.explain(product, reproducible=True) != plan
    assert_bits(lt.slice_sum(product, reproducible=True), before)
    assert_bits(lt.slice_sum(field, reproducible=True), slice_fsum(values, 3))


_SCRIPT = """
import sys, numpy as np, lattice as lt
values = np.load(sys.argv[1])
field = lt.Lattice((values.size, 1)).field(values[None])
sums = np.array([lt.sum(field, reproducible=True), *lt.slice_sum(lt.shift(field, 0), reproducible=True)])
print(sums.tobytes().hex())
"""


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_thread_count_has_no_say(run_python, tmp_path, threads):
    values = cancelling(2**19, 600)
    np.save(tmp_path / "values.npy", values)
    done = run_python("-c", _SCRIPT, tmp_path / "values.npy", OMP_NUM_THREADS=threads)
    assert (done.stdout.strip(), done.stderr) == (2 * fsum(values).tobytes().hex(), "")


def test_flushing_subnormals_has_no_say_and_is_left_on(run_python, tmp_path):
    pytest.importorskip("torch")
    values = np.random.default_rng(0).integers(-1000, 2000, 2**19) * TINY
    np.save(tmp_path / "values.npy", values)
    # In a new process, where the threads that start later inherit the mode.
    before, after = "import torch; flushing = torch.set_flush_denormal(True)", "assert not flushing or sums[0] * 1 == 0"
    done = run_python("-c", before + _SCRIPT + after, tmp_path / "values.npy", OMP_NUM_THREADS=2)
    assert (done.stdout.strip(), done.returncode) == (2 * fsum(values).tobytes().hex(), 0), done.stderr


@pytest.mark.parametrize("stored", [True, False], ids=["field", "expression"])
def test_more_results_than_one_launch_has_ledgers_for(device, stored):
    values = spread((100_003, 6), 600)
    values[:, 3] = -values[:, 0]
    field = field_of(values, device, dimensions=2)
    operand = field if stored else lt.shift(field, 0)
    assert lt.explain(operand, reproducible=True).scratch_bytes <= 64 << 20 < len(values) * LEDGER_BYTES
    assert_bits(lt.slice_sum(operand, reproducible=True), fsum(values, [1]))
    assert_bits(totals(ROUNDINGS["subnormal after cancellation"], device), [3 * TINY] * 3)


def test_too_many_terms_are_refused(device):
    shape, number = (2**18 + 1, 2**18), np.ones(1)
    array = np.broadcast_to(number, shape)
    if device == "gpu":
        array = oracle.DeviceView(lt.Lattice((1,)).field(number).to(device), array, 0)
    for function in (lt.sum, lt.norm2):
        with refused(ValueError, r"at most 2\*\*36 terms", device):
            function(array, reproducible=True)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        *((getattr(lt, name), name) for name in ("exp", "log", "sin", "cos")),
        (lambda f: f**3, "a power"),
        (lambda f: f.real**0.5, "a power"),
        (lambda f: 2**f, "a power"),
        (lambda f: lt.kernel("out = exp(a)")(a=f), "exp"),
    ],
)
def test_functions_that_are_left_out(device, function, name):
    expression = function(lt.Lattice(EXTENTS).zeros(device=device))
    for call in (lt.sum, lt.norm2, lt.slice_sum, lt.explain):
        with refused(ValueError, f"reproducible=True leaves out {name}", device):
            call(expression, reproducible=True)


UP = oracle.random_values(EXTENTS, (4, 4, 3, 3))


def assert_matches_the_cpu(device, measure, values, layout, expected):
    found = measure(reference.field(values, device, layout))
    reference.assert_close(found, expected)
    assert_bits(found, measure(reference.field(values, "cpu")))


def test_mesons(device):
    channels, momenta = [(reference.G5, reference.G5), (reference.GX, reference.GY)], MOMENTA[1:]
    expected = reference.projected(reference.meson(UP, UP, channels), momenta, ORIGIN)
    assert_matches_the_cpu(
        device, lambda S: qcd.mesons(S, channels, momenta, origin=ORIGIN, reproducible=True), UP, SIMD, expected
    )


def test_the_nucleon(device):
    up = UP[:3, :, :1]
    spins = reference.baryon(reference.interpolator("udu", reference.G5), up, up)
    expected = reference.projected(np.einsum("nm,...mn", (reference.ONE + reference.GT) / 2, spins))
    assert_matches_the_cpu(device, lambda S: qcd.nucleon(S, reproducible=True), up, lt.Planar(), expected)


def test_the_plaquette_and_the_link_trace(device):
    links = random_links(EXTENTS)
    plaquette = reference.mean_plaquettes(links, [(mu, nu) for mu in range(4) for nu in range(mu)]).mean()
    assert_matches_the_cpu(device, lambda U: qcd.plaquette(U, reproducible=True), links, lt.EvenOdd(), plaquette)
    traces = np.einsum("tzyxmaa->t", links).real / (links[0].size / 3)
    assert_matches_the_cpu(device, lambda U: qcd.link_trace(U, "t", reproducible=True), links, lt.EvenOdd(), traces)


def test_the_command(device, run_python, tmp_path):
    values = spread((*EXTENTS[::-1], 3), 600, "complex128")
    np.save(tmp_path / "field.npy", values)
    options = ["--reproducible", "--json", "--device", device]
    done = run_python("-c", "from lattice.cli.main import main; main()", "slice-sum", tmp_path / "field.npy", *options)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["reproducible"] is True
    assert_bits(np.array(json.loads(done.stdout)["slice_sum"]).view(complex)[..., 0], slice_fsum(values, 3))


def test_a_square_may_be_written_with_a_float(device):
    values = spread((50,), 30, "float64")
    assert lt.sum(field_of(values, device, dimensions=1) ** 2.0, reproducible=True) == math.fsum(values * values)


@pytest.mark.gpu
def test_release_memory_frees_the_ledger_and_sums_go_on():
    values = spread((5000,), 600, "float64")
    field = field_of(values, "gpu", dimensions=1)
    assert lt.sum(field, reproducible=True) == math.fsum(values)
    lt.release_memory()
    assert {workspace.ledger for workspace in field._array.device.workspaces} == {None}
    assert lt.sum(field, reproducible=True) == math.fsum(values)


def digest(values):
    return hashlib.sha256(np.ascontiguousarray(values, "<c16")).hexdigest()[:16]


def test_recorded_bits(device):
    """Every machine is held to these. They may change with the library's version, and with nothing else."""
    u, v = (lt.Lattice(EXTENTS).random(site, seed=2027, draw=len(site), device=device) for site in [(3, 3), (3,)])
    x, y = u.numpy(), v.numpy()
    total = lt.sum(v, reproducible=True)
    product = lt.inner(v, lt.shift(v, "t"), reproducible=True)
    hop = lt.slice_sum(lt.einsum("ab,b->a", u, v) / abs(v[0]), momenta=MOMENTA, origin=ORIGIN, reproducible=True)
    assert_bits(total, fsum(y, range(4)))
    assert_bits(product, fsum(times(y.conj(), rolled(y, 3))))
    assert_close(hop, fourier_sums(site_einsum("ab,b->a", x, y) / abs(y[..., :1]), 4, 3, MOMENTA, ORIGIN))
    assert (product.real.hex(), product.imag.hex()) == ("0x1.8a7c8c57e1876p-1", "0x1.cd820c0f09dd3p+3")
    assert [digest(total), digest(hop)] == ["cfea7ebf79d0469a", "a6ceb537cc123eeb"]
