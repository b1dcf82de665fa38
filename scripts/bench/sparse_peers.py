"""Sparse work in NumPy with SciPy, CuPy and PyTorch, written several ways. Only the ways are timed, and none checks."""

import importlib
from collections.abc import Callable
from functools import partial
from operator import setitem
from typing import Any

from reduction_peers import library

Way = Callable[[], Any]
Ways = dict[str, Way]
# A way that gives each row to one thread takes seconds on the longest rows, and is far behind from here on.
_MOST_SERIAL = 1 << 18
_KERNELS = {
    "axpy": ("T a, T x", "T y", "y += x / a"),
    "marked": ("T a, T x, I marker", "T y", "if (marker == 1) y += x / a"),
    "beta": ("T a, T x", "T y", "y = x / a + 0.5 * y"),
    "z": ("T a, T x", "T y, T z", "y = x / a; z += 0.5 * y"),
}


class Peer:
    """The steps that the libraries spell differently."""

    def __init__(self, name: str) -> None:
        self.name, self.xp, self.is_torch = name, library(name), name == "PyTorch"
        module = {"NumPy": "scipy.sparse", "CuPy": "cupyx.scipy.sparse", "PyTorch": "torch.sparse"}[name]
        self.sparse: Any = importlib.import_module(module)
        self.cusparse: Any = importlib.import_module("cupyx.cusparse") if name == "CuPy" else None

    def cast(self, a: Any, dtype: Any) -> Any:
        return a.to(dtype) if self.is_torch else a.astype(dtype, copy=False)

    def new(self, kind: str, size: int, like: Any, dtype: Any = None) -> Any:
        place = {"device": like.device} if self.is_torch else {}
        return getattr(self.xp, kind)(size, dtype=dtype or like.dtype, **place)

    def take(self, a: Any, index: Any) -> Any:
        return a.index_select(0, index) if self.is_torch else a.take(index)

    def sort(self, keys: Any) -> Any:
        return keys.sort(stable=True) if self.is_torch else (keys.take(order := keys.argsort(kind="stable")), order)

    def cumsum(self, a: Any, out: Any = None) -> Any:
        # CuPy calls CUB only if there is no axis.
        return self.xp.cumsum(a, 0 if self.is_torch else None, dtype=a.dtype, out=out)

    def pointers(self, counts: Any) -> Any:
        out = self.new("empty", len(counts) + 1, counts)
        out[:1] = 0
        self.cumsum(counts, out[1:])
        return out

    def search(self, rows: Any, size: int) -> Any:
        return self.xp.searchsorted(rows, self.new("arange", size + 1, rows))

    def repeat(self, a: Any, counts: Any, total: int) -> Any:
        return a.repeat_interleave(counts, output_size=total) if self.is_torch else a.repeat(counts)

    def add_at(self, x: Any, index: Any, values: Any) -> Any:
        if self.is_torch:
            return x.index_add_(0, index, values)
        # CuPy has no complex atomics.
        is_split = self.name == "CuPy" and x.dtype.kind == "c"
        for target, source in [(x.real, values.real), (x.imag, values.imag)] if is_split else [(x, values)]:
            self.xp.add.at(target, index, source)
        return x

    def csr(self, indptr: Any, indices: Any, data: Any, columns: int = 0) -> Any:
        shape = len(indptr) - 1, columns or len(indptr) - 1
        if self.is_torch:
            return self.xp.sparse_csr_tensor(indptr, indices, data, shape, check_invariants=False)
        matrix = self.sparse.csr_matrix((data, indices, indptr), shape=shape)
        # Or CuPy would look for repeated columns and merge them, which changes the work.
        matrix.has_canonical_format = True
        return matrix

    def segments(self, values: Any, offsets: Any) -> Any:
        """PyTorch gives a segment to a block if the values have one axis, and otherwise to a thread."""
        if values.is_complex():
            return self.xp.complex(self.segments(values.real, offsets), self.segments(values.imag, offsets))
        return self.xp.segment_reduce(values, "sum", offsets=offsets, unsafe=True)


def _runs(p: Peer, values: Any, keys: list[Any], way: str) -> tuple[Any, Any]:
    """Where each run of equal keys starts, and its sum."""
    is_edge = p.new("ones", len(values) + 1, values, bool)
    p.xp.not_equal(keys[0][1:], keys[0][:-1], out=is_edge[1:-1])
    for key in keys[1:]:
        is_edge[1:-1] |= key[1:] != key[:-1]
    edges = p.xp.where(is_edge)[0]
    if way == "segments":
        return edges[:-1], p.segments(values[:, None], edges)[:, 0]
    if way == "reduceat":
        return edges[:-1], p.xp.add.reduceat(values, edges[:-1])
    run = p.cumsum(p.cast(is_edge[:-1], p.xp.int32))
    return edges[:-1], p.add_at(p.new("zeros", len(edges), values), run, values)[1:]


def reduce_by_key(p: Peer, a: Any, b: Any, values: Any) -> Ways:
    def reduced(way: str) -> Any:
        starts, sums = _runs(p, values, [a, b], way)
        return p.take(a, starts), p.take(b, starts), sums

    return {way: partial(reduced, way) for way in ("add at", "segments" if p.is_torch else "reduceat")}


def assemble(p: Peer, rows: Any, cols: Any, values: Any, shape: tuple[int, int]) -> Ways:
    def packed(way: str) -> Any:
        keys, order = p.sort((p.cast(rows, p.xp.int64) << 32) + cols)
        starts, sums = _runs(p, p.take(values, order), [keys], way)
        keys = p.take(keys, starts)
        return p.search(keys >> 32, shape[0]), p.cast(keys & 0xFFFFFFFF, cols.dtype), sums

    ways: Ways = {f"sort, {way}": partial(packed, way) for way in ("add at", "segments" if p.is_torch else "reduceat")}
    if not p.is_torch:
        return ways | {"tocsr": lambda: p.sparse.coo_matrix((values, (rows, cols)), shape=shape).tocsr()}
    coo = partial(p.xp.sparse_coo_tensor, p.xp.stack([rows, cols]).long(), values, shape, check_invariants=False)
    return ways | {"coalesce": lambda: coo().coalesce().to_sparse_csr()}


def sort_by_key(p: Peer, a: Any, b: Any, values: Any, *, order: str) -> Ways:
    def second() -> Any:
        if order == "magnitude":
            # The bits sort as the magnitudes do, and let CuPy use a radix sort.
            return -abs(b).view(p.xp.int64)
        return b if order == "ascending" else p.xp.where(a == b, -1, b)

    def twice() -> Any:
        first = p.sort(second())[1]
        keys, then = p.sort(p.take(a, first))
        return keys, p.take(b, moves := p.take(first, then)), p.take(values, moves)

    def packed() -> Any:
        keys, moves = p.sort((p.cast(a, p.xp.int64) << 32) + second())
        if order == "ascending":
            return p.cast(keys >> 32, a.dtype), p.cast(keys, b.dtype), p.take(values, moves)
        return moved(moves)

    def moved(moves: Any) -> Any:
        return p.take(a, moves), p.take(b, moves), p.take(values, moves)

    ways: Ways = {"two sorts": twice} | ({} if order == "magnitude" else {"packed sort": packed})
    return ways | ({} if p.is_torch else {"lexsort": lambda: moved(p.xp.lexsort(p.xp.stack([second(), a])))})


def _sorted_plan(p: Peer, x: Any, index: Any) -> tuple[Any, Any]:
    keys, order = p.sort(index)
    return p.cast(p.search(keys, len(x)), index.dtype), p.cast(order, index.dtype)


def _planned_ways(p: Peer, x: Any, values: Any, plan: Callable[[], Any], matrix: Callable[[], Any]) -> Ways:
    def by_segments(offsets: Any, order: Any) -> Any:
        return x.add_(p.segments(p.take(values, order), offsets))

    if p.is_torch:
        return {"segments": lambda: by_segments(*plan()), "CSR": lambda: p.xp.addmv(x, matrix(), values, out=x)}
    if p.name == "CuPy":
        return {"CSR": lambda: p.cusparse.spmv(matrix(), values, x, beta=1)}
    return {"CSR": lambda: p.xp.add(x, matrix() @ values, out=x)}


def scatter_add(p: Peer, x: Any, index: Any, values: Any, *, is_planned: bool = False) -> Ways:
    xp, wide, kind = p.xp, p.cast(index, p.xp.int64), str(x.dtype)
    ways: Ways = {"add at": lambda: p.add_at(x, index, values), "add at, int64": lambda: p.add_at(x, wide, values)}
    if p.is_torch:
        ways["scatter_add_"] = lambda: x.scatter_add_(0, wide, values)
        # This sorts, and is what the deterministic mode makes of index_add_.
        ways["index_put_"] = lambda: x.index_put_((wide,), values, accumulate=True)
    elif "float" in kind:
        ways["bincount"] = lambda: xp.add(x, xp.bincount(wide, values, len(x)), out=x)
    if "int" in kind:
        return ways
    ones, plan = xp.ones_like(values), partial(_sorted_plan, p, x, index)
    if not is_planned:
        sorting = _planned_ways(p, x, values, plan, lambda: p.csr(*plan(), ones, len(index)))
        return ways | {f"sort, {name}": way for name, way in sorting.items() if p.name != "NumPy"}
    offsets, order = plan()
    matrix = p.csr(offsets, order, ones, len(index))
    if p.is_torch and "float" in kind and offsets.diff().max() <= _MOST_SERIAL:
        bags = partial(xp.nn.functional.embedding_bag, order, values[:, None], offsets[:-1], mode="sum")
        ways["embedding_bag"] = lambda: x.add_(bags()[:, 0])
        ways["thin segments"] = lambda: x.add_(p.segments(p.take(values, order)[:, None], offsets)[:, 0])
    return ways | _planned_ways(p, x, values, lambda: (offsets, order), lambda: matrix)


def scatter_constant(p: Peer, x: Any, index: Any, value: float) -> Ways:
    wide = p.cast(index, p.xp.int64)
    ways: Ways = {"x[index]": partial(setitem, x, index, value), "x[int64]": partial(setitem, x, wide, value)}
    return ways | ({"index_fill_": lambda: x.index_fill_(0, wide, value)} if p.is_torch else {})


def scan(p: Peer, a: Any, *, kind: str) -> Ways:
    if kind == "exclusive":
        return {"shifted": lambda: p.pointers(a[:-1]), "cumsum - a": lambda: p.xp.subtract(s := p.cumsum(a), a, out=s)}
    ways: Ways = {"cumsum": partial(p.cumsum, a, a if kind == "in place" else None)}
    if p.name == "CuPy" and kind == "in place":
        # cumsum first copies its input, even onto itself.
        ways["CUB"] = lambda: p.xp.cuda.cub.device_scan(a, p.xp.cuda.cub.CUPY_CUB_CUMSUM)
    return ways


def product(p: Peer, x: Any, *parts: Any) -> Ways:
    matrix, y = p.csr(*parts), p.xp.zeros_like(x)
    ways: Ways = {"A @ x": lambda: matrix @ x}
    if p.is_torch:
        ways["out="] = partial(p.xp.addmv if x.ndim == 1 else p.xp.addmm, y, matrix, x, beta=0, out=y)
    elif p.name == "CuPy" and x.ndim == 1:
        ways["spmv"] = lambda: p.cusparse.spmv(matrix, x, y)
    elif p.name == "CuPy":
        columns, out = p.xp.asfortranarray(x), p.xp.asfortranarray(y)
        ways["spmm, columns"] = lambda: p.cusparse.spmm(matrix, columns, out)
        ways["spmm, rows"] = lambda: p.cusparse.spmm(matrix, x.T, out, transb=True)
    return ways


def ptrs_to_indices(p: Peer, indptr: Any, indices: Any, data: Any) -> Ways:
    matrix, size, total = p.csr(indptr, indices, data), len(indptr) - 1, len(data)
    ways: Ways = {"repeat": lambda: p.repeat(p.new("arange", size, indptr), p.xp.diff(indptr), total)}
    if not p.is_torch:
        return ways | {"tocoo": lambda: matrix.tocoo(copy=False).row}
    ways["repeat_interleave"] = lambda: p.xp.repeat_interleave(indptr.diff(), output_size=total)
    return ways | {"csr_to_coo": lambda: p.xp._convert_indices_from_csr_to_coo(indptr, indices, out_int32=True)[0]}


def indices_to_ptrs(p: Peer, rows: Any, size: int) -> Ways:
    ways: Ways = {"searchsorted": lambda: p.search(rows, size)}
    if p.is_torch:
        return ways | {"coo_to_csr": lambda: p.xp._convert_indices_from_coo_to_csr(rows, size, out_int32=True)}
    if p.name == "NumPy":
        return ways | {"bincount": lambda: p.pointers(p.xp.bincount(rows, minlength=size))}
    coo = p.sparse.coo_matrix((p.xp.ones(len(rows)), (rows, rows)), shape=(size, size))
    return ways | {"coo2csr": lambda: p.cusparse.coo2csr(coo).indptr}


def diagonal(p: Peer, indptr: Any, indices: Any, data: Any) -> Ways:
    def masked() -> Any:
        rows = p.xp.repeat_interleave(indptr.diff(), output_size=len(data))
        found = p.xp.where(rows == indices)[0]
        return p.add_at(p.new("zeros", len(indptr) - 1, data), p.take(rows, found), p.take(data, found))

    return {"diagonal": masked if p.is_torch else p.csr(indptr, indices, data).diagonal}


def row_nnz(p: Peer, rows: Any, *parts: Any) -> Ways:
    return {"diff, take": lambda: p.take((both := parts[0] + parts[3])[1:] - both[:-1], rows)}


def copy_rows(p: Peer, rows: Any, *parts: Any, first_col: int = 0) -> Ways:
    """`parts` are the arrays of one matrix, or those of two blocks and the column map."""

    def gathered(indptr: Any, indices: Any, data: Any) -> Any:
        own = p.pointers(counts := p.take(indptr[1:], rows) - (starts := p.take(indptr, rows)))
        source = p.repeat(starts - own[:-1], counts, total := int(own[-1])) + p.new("arange", total, own)
        return own, p.take(indices, source), p.take(data, source)

    def indexed(matrix: Any) -> Any:
        return (chosen := matrix[rows]).indptr, chosen.indices, chosen.data

    def joined(diag: Way, offd: Way) -> Any:
        (left, cols, data), (right, far, more) = diag(), offd()
        out = [p.new("empty", len(data) + len(more), like) for like in (cols, data)]
        blocks = (left, right[:-1], cols + first_col, data), (right, left[1:], p.take(parts[6], far), more)
        for own, before, indices, values in blocks:
            target = p.repeat(before, p.xp.diff(own), len(values)) + p.new("arange", len(values), own)
            out[0][target], out[1][target] = indices, values
        return left + right, *out

    blocks = [parts[n : n + 3] for n in range(0, len(parts) - 2, 3)]
    steps: dict[str, list[Way]] = {"gather": [partial(gathered, *block) for block in blocks]}
    if not p.is_torch:
        steps["A[rows]"] = [partial(indexed, p.csr(*block)) for block in blocks]
    return {name: partial(joined, *own) if len(own) == 2 else own[0] for name, own in steps.items()}


def elementwise(p: Peer, *arrays: Any, op: str) -> Ways:
    return {"elementwise": partial(_step(p, op), *arrays)}


def diag_scale(p: Peer, x: Any, indptr: Any, indices: Any, data: Any, y: Any) -> Ways:
    find, step = diagonal(p, indptr, indices, data)["diagonal"], _step(p, "beta")
    return {"diagonal": lambda: step(find(), x, y)}


def _step(p: Peer, op: str) -> Callable[..., Any]:
    if p.name == "CuPy" and op in _KERNELS:
        return partial(p.xp.ElementwiseKernel(*_KERNELS[op], f"peer_{op}"))
    xp = p.xp
    steps: dict[str, Callable[..., Any]] = {
        "fill": lambda y: y.fill_(1.5) if p.is_torch else y.fill(1.5),
        "scale": lambda y: xp.multiply(y, 1.5, out=y),
        "narrow": lambda a: p.cast(a, xp.int32),
        "axpy": lambda a, x, y: y.addcdiv_(x, a) if p.is_torch else xp.add(y, x / a, out=y),
        "marked": lambda a, x, marker, y: steps["axpy"](a, x * (marker == 1), y),
        "beta": lambda a, x, y: steps["axpy"](a, x, xp.multiply(y, 0.5, out=y)),
        "z": lambda a, x, y, z: (xp.divide(x, a, out=y), z.add_(y, alpha=0.5) if p.is_torch else xp.add(z, y / 2, z)),
    }
    return steps[op]
