import pytest

import lattice as lt
from tests.expressions import compiles, refused
from tests.linalg.tall import fields, matrix, numbers
from tests.oracle import EXTENTS


@pytest.mark.parametrize(
    ("m", "n", "order", "on_gpu", "on_cpu"),
    [
        (1, 1, "C", "registers", "dots"),
        (4, 4, "F", "registers", "dots"),
        (2, 8, "F", "registers", "dots"),
        (9, 1, "F", "tensor", "dots"),
        (3, 6, "F", "tensor", "dots"),
        (40, 72, "F", "tensor", "outer"),
        (40, 72, "C", "tensor", "outer"),
    ],
)
def test_the_paths_are_those_in_the_docs(device, m, n, order, on_gpu, on_cpu):
    a, b = matrix(device, m, form=order), matrix(device, n, form=order)
    with compiles(device):
        inner = lt.explain(lt.block_inner, a.array, b.array)
        update = lt.explain(lt.block_axpy, a.array, numbers((m, n)), b.array)
    assert (inner.path, update.path) == ((on_gpu, on_gpu) if device == "gpu" else (on_cpu, "outer"))
    for plan in (inner, update):
        assert plan.bytes == a.given.nbytes + b.given.nbytes
        assert plan.device.startswith(device)
        assert min(*plan.tile, plan.grid, plan.block, plan.launches) >= 1
        assert f"{plan.path} path" in str(plan)
        assert 'extern "C"' in plan.source
    b.assert_untouched()


def test_vectors_with_themselves_count_once(device):
    a = matrix(device, 5)
    assert lt.explain(lt.block_inner, a.array, a.array).bytes == a.given.nbytes


def test_slice_calls(device):
    (a, left), (b, right) = fields(device, 7), fields(device, 5)
    with compiles(device):
        inner = lt.explain(lt.slice_inner, a, b, gammas=["g5"], momenta=lt.momenta(1))
        update = lt.explain(lt.slice_madd, a, numbers((EXTENTS[0], 7, 5)), b, axis="x")
    assert {inner.path, update.path} <= ({"tensor"} if device == "gpu" else {"dots", "outer"})
    assert inner.bytes == update.bytes == left.nbytes + right.nbytes
    assert inner.scratch_bytes > 0


def test_it_refuses_what_the_call_would(device):
    a, b = matrix(device, 3), matrix(device, 2, rows=5)
    with refused(ValueError, "differ in size", device):
        lt.explain(lt.block_inner, a.array, b.array)
    with refused(TypeError, "one of block_inner", device):
        lt.explain(lt.orthonormalize, a.array)
