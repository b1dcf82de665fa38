import json
import os
import tracemalloc

import numpy as np
import pytest

import lattice as lt
from tests.gauge_files import ildg, ildg_records, lime, nersc, random_links

EXTENTS = (2, 3, 4, 5)
LINKS = random_links(EXTENTS)
NERSC, ILDG = nersc(LINKS), ildg(LINKS)
FORMAT, DATA, CHECKSUM = ildg_records(LINKS)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, *arguments, **options):
        (tmp_path / "cfg.100").write_bytes(content)
        return lt.io.read_gauge(tmp_path / "cfg.100", *arguments, **options)

    return write_and_read


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position:][1:]


def with_header(edit):
    end = NERSC.index(b"END_HEADER\n") + 11
    return edit(NERSC[:end]) + NERSC[end:]


def described(old, new):
    return lime((FORMAT[0], FORMAT[1].replace(old, new)), DATA, CHECKSUM)


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("numbers", ["IEEE32", "IEEE32BIG", "IEEE32LITTLE", "IEEE64BIG", "IEEE64LITTLE"])
def test_nersc(read, numbers, rows):
    field = read(nersc(LINKS, numbers, rows))
    assert (field.lattice.extents, field.site_shape, field.dtype) == (EXTENTS, (4, 3, 3), np.complex128)
    np.testing.assert_allclose(field.numpy(), LINKS, rtol=0, atol=1e-14 if "64" in numbers else 3e-7)


@pytest.mark.parametrize("precision", [32, 64])
def test_ildg_with_and_without_its_description(read, precision):
    records = ildg_records(LINKS, precision)
    for field in (read(lime(*records)), read(lime(records[1]), EXTENTS)):
        np.testing.assert_array_equal(field.numpy(), LINKS.astype(f"c{precision // 4}"))


@pytest.mark.parametrize("write", [nersc, ildg, lambda links: nersc(links, rows=2)])
def test_a_file_of_many_chunks_takes_little_more_than_the_fields_memory(tmp_path, write):
    links = random_links((9, 10, 11, 13))
    (tmp_path / "cfg").write_bytes(write(links))
    tracemalloc.start()
    field = lt.io.read_gauge(tmp_path / "cfg")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(field.numpy(), links, rtol=0, atol=1e-14)
    assert peak < 1.2 * links.nbytes


def test_single_precision_on_request(read):
    np.testing.assert_array_equal(read(NERSC, dtype="complex64").numpy(), LINKS.astype("c8"), strict=True)


SAME_FIELD = {
    "crlf": with_header(lambda header: header.replace(b"\n", b"\r\n")),
    "lower case": with_header(bytes.lower),
    "no blanks": with_header(lambda header: header.replace(b" = ", b"=")),
    "tabs and blank rows": with_header(lambda header: header.replace(b" ", b"\t").replace(b"\nD", b" \n\nD")),
    "byte-order mark": b"\xef\xbb\xbf" + NERSC,
    "title": b"# ensemble A\n\n" + NERSC,
    "other keys": nersc(LINKS, CREATOR="a=b", ENSEMBLE_ID="", checksums='"0 0"', NOTE="before END_HEADER"),
    "repeated key": with_header(lambda header: header.replace(b"CHECKSUM", b"DIMENSION_1 = 2\nCHECKSUM")),
    "short link trace": nersc(LINKS, LINK_TRACE=f"{np.trace(LINKS, 0, -2, -1).real.mean() / 3:.1e}"),
    "nothing to check": nersc(LINKS, CHECKSUM=None, LINK_TRACE=None),
    "unknown records": lime(("xlf-info", b"plaquette = 1"), FORMAT, ("other", b"123"), DATA, CHECKSUM),
    "no checksum record": lime(FORMAT, DATA),
    "checksum first": lime(CHECKSUM, FORMAT, DATA),
    "another field": lime(FORMAT, DATA, CHECKSUM, ("scidac-binary-data", b"1"), (CHECKSUM[0], b"<suma>1</suma>")),
    "spaced xml": described(b">", b">\r\n  "),
    "xml comment": described(b"<lx>", b"<!-- <lx>9</lx> --><lx>"),
    "broken xml": described(b"<ildgFormat><field>su3gauge</field>", b'<ildgFormat a="b>'),
}


@pytest.mark.parametrize("name", SAME_FIELD)
def test_other_spellings_read_the_same(read, name):
    np.testing.assert_array_equal(read(SAME_FIELD[name]).numpy(), LINKS)


DAMAGED = {
    "empty": (b"", "is empty"),
    "something else": (b"\x1f\x8b" * 50, "neither a NERSC"),
    "nersc flipped bit": (flipped(NERSC, -1), "checksum of the links"),
    "nersc truncated": (NERSC[:-1], "truncated"),
    "nersc too long": (NERSC + b"\n", "bytes of links, but there are"),
    "nersc endless header": (NERSC[:60], "no END_HEADER"),
    "nersc absurd": (nersc(LINKS, DIMENSION_1=10**17, DIMENSION_2=10**17), "truncated"),
    "nersc zero extent": (nersc(LINKS, DIMENSION_3=0), "not positive integers"),
    "nersc negative extents": (nersc(LINKS, DIMENSION_1=-2, DIMENSION_2=-3), "not positive integers"),
    "nersc missing extent": (nersc(LINKS, DIMENSION_4=None), "no line 'DIMENSION_4"),
    "nersc two extents": (nersc(LINKS, dimension_1=3), "both '2' and '3'"),
    "nersc other group": (nersc(LINKS, DATATYPE="4D_SU2_GAUGE"), "not supported"),
    "nersc unknown byte order": (nersc(LINKS, "IEEE64"), "not supported"),
    "nersc bad checksum text": (nersc(LINKS, CHECKSUM="xyz"), "not a hexadecimal"),
    "nersc wrong link trace": (nersc(LINKS, LINK_TRACE="0.5000"), "link trace is"),
    "nersc link trace text": (nersc(LINKS, LINK_TRACE="0,5"), "not a number"),
    "nersc wrong byte order": (nersc(LINKS, CHECKSUM=None, FLOATING_POINT="IEEE64LITTLE"), "link trace is"),
    "ildg flipped bit": (flipped(ILDG, 5000), "checksum of the links"),
    "ildg truncated": (ILDG[:5000], "truncated"),
    "ildg truncated header": (ILDG[: len(lime(FORMAT, DATA)) + 20], "truncated"),
    "ildg lost checksum": (lime(("scidac-private-record-xml", b""), FORMAT, DATA), "truncated"),
    "ildg absurd record": (ILDG[:8] + b"\x7f" + ILDG[9:], "truncated"),
    "ildg absurd extents": (described(b"<lx>2", b"<lx>20000000000"), "truncated"),
    "ildg wrong precision": (described(b"64", b"32"), "bytes of links, but there are"),
    "ildg other group": (described(b"su3", b"su2"), "only su3gauge"),
    "ildg missing extent": (described(b"lt>", b"l5>"), "no <lt>"),
    "ildg no links": (lime(FORMAT), "no ildg-binary-data"),
    "ildg two fields": (ILDG + ILDG, "2 ildg-binary-data records"),
    "ildg no extents": (lime(DATA), "give them as extents="),
    "ildg garbage after": (ILDG + bytes(200), "no LIME record starts"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_by_name(read, name):
    content, message = DAMAGED[name]
    with pytest.raises(lt.FormatError, match=rf"cfg\.100: .*{message}"):
        read(content)


@pytest.mark.parametrize("content", [NERSC, ILDG], ids=["nersc", "ildg"])
def test_a_mutated_file_gives_an_error_or_the_right_links(read, content):
    rng, refused = np.random.default_rng(0), 0
    for position in [*range(0, 440), *rng.integers(0, len(content), 60), *range(len(content) - 220, len(content))]:
        mutated = bytearray(content)
        mutated[position] ^= int(rng.integers(1, 256))
        try:
            np.testing.assert_array_equal(read(mutated).numpy(), LINKS)
        except lt.FormatError:
            refused += 1
    assert refused > 200


def test_bad_arguments(read, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for call, kind, message in [
        (lambda: read(NERSC, EXTENTS[::-1]), ValueError, "the file states"),
        (lambda: read(lime(DATA), (2, 3, 4, 6)), ValueError, "do not fit extents"),
        (lambda: read(lime(DATA), (2, 3, 4, 10)), ValueError, "not SU.3. links"),
        (lambda: read(lime(ildg_records(LINKS, 32)[1]), (1, 3, 4, 5)), ValueError, "not SU.3. links"),
        (lambda: read(NERSC, (2, 3)), ValueError, "four extents"),
        (lambda: read(NERSC, dtype=float), TypeError, "links are complex"),
        (lambda: lt.io.read_gauge(tmp_path / "absent"), FileNotFoundError, "absent does not exist"),
        (lambda: lt.io.read_gauge(tmp_path), OSError, "not a regular file"),
        (lambda: lt.io.read_gauge(tmp_path / "pipe"), OSError, "not a regular file"),
        (lambda: lt.io.read_gauge(3), TypeError, "expected a file's path"),
    ]:
        with pytest.raises(kind, match=message) as caught:
            call()
        assert isinstance(caught.value, lt.LatticeError)


def test_other_codes_files_give_their_recorded_link_traces(device, data):
    manifest = json.loads((data / "public" / "manifest.json").read_text())["files"]
    files = {data / "public" / each["name"]: each for each in manifest if each["format"] in ("nersc", "ildg")}
    files |= {path: json.loads(path.with_suffix(".json").read_text()) for path in (data / "grid").glob("*.nersc")}
    assert len(files) >= 13
    for path, recorded in files.items():
        field = lt.io.read_gauge(path, recorded["extents"] if "bare" in path.name else None).to(device)
        assert list(field.lattice.extents) == recorded["extents"]
        for axis in "xyzt":
            trace = np.einsum("tmii->", lt.slice_sum(field, axis).real) / (12 * field.lattice.volume)
            assert trace == pytest.approx(recorded["link_trace"], abs=1e-13), path.name
