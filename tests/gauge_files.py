"""Writes small gauge files straight from the formats' descriptions."""

import struct
import zlib

import numpy as np

from tests import oracle


def random_links(extents, seed=0):
    unitary, _ = np.linalg.qr(oracle.random_values(extents, (4, 3, 3), seed=seed))
    return unitary / np.linalg.det(unitary)[..., None, None] ** (1 / 3)


def link_trace(links):
    return np.trace(links, axis1=-2, axis2=-1).real.mean() / 3


def nersc(links, floating_point="IEEE64BIG", rows=3, **changes):
    """Keywords replace header values, and None removes one."""
    order = "<" if "LITTLE" in floating_point else ">"
    payload = links[..., :rows, :].astype(order + ("c16" if "64" in floating_point else "c8")).tobytes()
    header = {
        "DATATYPE": "4D_SU3_GAUGE" + "_3x3" * (rows == 3),
        **{f"DIMENSION_{n + 1}": extent for n, extent in enumerate(links.shape[3::-1])},
        "CHECKSUM": f"{sum(np.frombuffer(payload, order + 'u4').tolist()) % 2**32:x}",
        "LINK_TRACE": f"{link_trace(links):.10f}",
        "FLOATING_POINT": floating_point,
        **changes,
    }
    lines = [f"{key} = {value}" for key, value in header.items() if value is not None]
    return "\n".join(["BEGIN_HEADER", *lines, "END_HEADER", ""]).encode() + payload


def lime(*records):
    return b"".join(
        struct.pack(">IHHQ128s", 0x456789AB, 1, 0, len(payload), name.encode()) + payload + bytes(-len(payload) % 8)
        for name, payload in records
    )


def ildg_records(links, precision=64):
    """The format, data and checksum records."""
    sites = links.astype(f">c{precision // 4}").reshape(-1, 36)
    sums = [0, 0]
    for rank, site in enumerate(sites):
        crc = zlib.crc32(site.tobytes())
        for n, turn in enumerate((rank % 29, rank % 31)):
            sums[n] ^= (crc << turn | crc >> (32 - turn)) & 0xFFFFFFFF
    sizes = "".join(f"<l{name}>{extent}</l{name}>" for name, extent in zip("xyzt", links.shape[3::-1], strict=True))
    description = f"<ildgFormat><field>su3gauge</field><precision>{precision}</precision>{sizes}</ildgFormat>\0"
    checksum = f"<scidacChecksum><suma>{sums[0]:x}</suma><sumb>{sums[1]:x}</sumb></scidacChecksum>"
    return [
        ("ildg-format", description.encode()),
        ("ildg-binary-data", sites.tobytes()),
        ("scidac-checksum", checksum.encode()),
    ]


def ildg(links, precision=64):
    return lime(*ildg_records(links, precision))
