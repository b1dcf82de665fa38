"""Taking rows of an array by their numbers, and finding numbers in a sorted one."""

import numpy as np

from lattice.runtime.array import Array
from lattice.runtime.foreign import wrap
from lattice.sparse import tuning
from lattice.sparse.arrays import columns_of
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


def queue_search(kernels: Kernels, out: Array, rising: Array, wanted: Array | None = None) -> None:
    """How many of `rising` lie below each wanted number, by default 0, 1, 2 and so on."""
    kernels.each("search", tuning.SEARCH, out.shape[0], rising=rising, length=rising.shape[0], wanted=wanted, out=out)


def search(out: Array, rising: Array, wanted: Array) -> Array:
    if not out.device.cuda:
        out.view()[...] = np.searchsorted(rising.view(), wanted.view())
        return out
    kernels = Kernels(out.device)
    queue_search(kernels, out, rising, wanted)
    kernels.run()
    return out
