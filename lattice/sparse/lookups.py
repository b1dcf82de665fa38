"""Taking rows of an array by their numbers, and finding numbers in a sorted one."""

import numpy as np

from lattice.runtime.array import Array
from lattice.runtime.foreign import wrap
from lattice.sparse import tuning
from lattice.sparse.arrays import columns_of, index_dtype
from lattice.sparse.home import Home
from lattice.sparse.kernels import Kernels


def take(home: Home, index: Array, *sources: Array) -> list[Array]:
    """Each source's rows at these numbers, which are known to be in range."""
    if not home.device.cuda:
        return [wrap(source.view().take(index.view(), axis=0)) for source in sources]
    kernels, count = Kernels(home.device), index.shape[0]
    results = [home.empty((count, *source.shape[1:]), source.dtype) for source in sources]
    for source, out in zip(sources, results, strict=True):
        columns = columns_of(source)
        kernels.each(
            "take",
            tuning.EACH,
            count * columns,
            index=index,
            source=source,
            out=out,
            columns=columns,
            has_columns=columns > 1,
        )
    kernels.run()
    return results


def search(out: Array, rising: Array, wanted: Array | None = None) -> Array:
    """How many of `rising` lie below each wanted number, by default 0, 1, 2 and so on."""
    (count,) = out.shape
    if out.device.cuda:
        kernels = Kernels(out.device)
        kernels.each("search", tuning.SEARCH, count, rising=rising, length=rising.shape[0], wanted=wanted, out=out)
        kernels.run()
    else:
        numbers = wanted.view() if wanted else np.arange(count, dtype=index_dtype(count, rising))
        out.view()[...] = rising.view().searchsorted(numbers)
    return out
