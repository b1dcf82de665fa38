"""Copies a field's values into another layout, or onto another device."""

import functools
import math
import struct
from dataclasses import dataclass

import numpy as np

from lattice.codegen.arguments import pack_geometry
from lattice.codegen.index_map import NARROW_INDEX_LIMIT, Digit, IndexMap, ceil_div, even_chunk
from lattice.codegen.load import Load
from lattice.geometry.layouts import Layout
from lattice.geometry.storage import Storage
from lattice.runtime.array import Array
from lattice.runtime.devices import Device
from lattice.runtime.render import Launch, Program

_GPU_TILE_SITES, _CPU_TILE_SITES, _TILE_WORDS = 256, 32, 16
# Between a site-major and a word-major layout, a warp takes this many sites by a few words.
_MIXED_SITES = 8
_SITE_RANK, _WORD_RANK = 8, 2


@dataclass(frozen=True)
class _Variant:
    load: Load
    geometry: tuple[str, ...]
    wide: bool
    tile_sites: int
    tile_words: int


def convert(array: Array, storage: Storage, layout: Layout) -> Array:
    """A contiguous array in `layout` on the same device, in native byte order and with no lazy signs."""
    target = Storage.contiguous(storage.extents, layout, storage.site, storage.dtype.newbyteorder("="))
    negated_scalars = array.negated | (array.negated != array.conjugated) << 1
    run = array.device.prepare(plan_conversion(storage, target, negated_scalars, array.device.cuda))
    result = array.device.empty(target.shape, target.dtype)
    run(struct.pack("2Q", array.pointer, result.pointer), array, np.empty(0, np.int64))
    return result


def transfer(array: Array, storage: Storage, device: Device) -> Array:
    """A contiguous array on another device, in the same layout."""
    result = device.empty(array.shape, array.dtype.newbyteorder("="))
    if not array.is_plain:
        array = convert(array, storage, storage.layout)
    mover = device if device.cuda else array.device
    if mover.cuda:
        mover.copy(result, array)
    return result


@functools.lru_cache(maxsize=256)
def plan_conversion(source: Storage, target: Storage, negated_scalars: int, cuda: bool) -> Launch:
    sites, words = math.prod(source.extents), math.prod(source.site)
    tile_sites = _GPU_TILE_SITES if cuda else _CPU_TILE_SITES
    words_per_tile = even_chunk(words, _TILE_WORDS)
    word_tiles, site_tiles = ceil_div(words, words_per_tile), ceil_div(sites, tile_sites)
    adjacent = (tile_sites, _MIXED_SITES, 1)[_is_site_major(source) + _is_site_major(target)]
    groups = tile_sites // adjacent
    declarations, geometry = pack_geometry(
        tiles=word_tiles * site_tiles,
        site_count=sites,
        word_count=words,
        words_per_tile=words_per_tile,
        negated_scalars=negated_scalars,
        tile_word=IndexMap((Digit(word_tiles, words_per_tile), Digit(site_tiles, 0))),
        tile_site=IndexMap((Digit(word_tiles, 0), Digit(site_tiles, tile_sites))),
        item_word=IndexMap((Digit(adjacent, 0), Digit(words_per_tile, 1), Digit(groups, 0))),
        item_site=IndexMap((Digit(adjacent, 1), Digit(words_per_tile, 0), Digit(groups, adjacent))),
        coordinates=IndexMap.of((Digit(extent, 0, parity=True) for extent in source.extents), _SITE_RANK),
        **_addressing("source", source),
        **_addressing("target", target),
    )
    steps = [stride for extent, stride in zip(source.shape, source.strides, strict=True) if extent > 1]
    load = Load.of(source.dtype, aligned_to=[source.alignment, *steps] if cuda else [])
    wide = sites * words >= NARROW_INDEX_LIMIT
    variant = _Variant(load, declarations, wide, tile_sites, _TILE_WORDS)
    return Launch(Program("fields", "convert", cuda, variant), geometry, word_tiles * site_tiles, tile_sites)


def _addressing(name: str, storage: Storage) -> dict[str, int | IndexMap]:
    """Maps a lexicographic site number, its parity and a word's number to offsets in `storage`."""
    axes = storage.lattice_axes()
    spatial = sorted((axis.dimension, axis.weight, axis.extent, s) for axis, s in axes if axis.dimension is not None)
    last_bit_of_x = [Digit(2, 0)] if storage.layout.halves_x else []
    return {
        name: IndexMap.of(last_bit_of_x + [Digit(extent, stride) for _, _, extent, stride in spatial], _SITE_RANK),
        f"{name}_words": IndexMap.of((Digit(*axis) for axis in reversed(storage.site_axes())), _WORD_RANK),
        f"{name}_parity": sum(stride for axis, stride in axes if axis.dimension is None),
        f"{name}_absent": -1 if storage.only_parity is None else 1 - storage.only_parity,
    }


def _is_site_major(storage: Storage) -> bool:
    """Whether a site's words lie closer together than neighbouring sites do."""
    word_steps = [abs(stride) for extent, stride in storage.site_axes() if extent > 1]
    x_steps = [abs(stride) for axis, stride in storage.lattice_axes() if axis.dimension == 0 and axis.extent > 1]
    return min(word_steps, default=math.inf) < max(x_steps, default=math.inf)
