import struct

import numpy as np

from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit


def test_division_by_multiplication_is_exact_for_every_narrow_index():
    rng, top = np.random.default_rng(0), 2 * NARROW_INDEX_LIMIT - 1
    edges = [2**bits + step for bits in range(1, 31) for step in (-1, 0, 1)]
    for extent in [*range(1, 300), *edges, *rng.integers(1, NARROW_INDEX_LIMIT, 300).tolist()]:
        _, _, multiplier, shift, _ = struct.unpack("qQIHH", Digit(extent, 0).pack())
        for index in [0, extent - 1, extent, top // extent * extent - 1, top, *rng.integers(0, top, 20).tolist()]:
            assert ((index * multiplier >> 32) + index) % 2**32 >> shift == index // extent
