import json
import sys

import numpy as np
import pytest

import lattice as lt
from lattice.cli import probe
from lattice.cli.main import main
from lattice.cli.options import parse_layout
from tests import oracle
from tests.gauge_files import ildg_records, lime, nersc, random_links
from tests.oracle import EXTENTS

LINKS = random_links(EXTENTS)
LAYOUT_NAMES = dict(
    zip(["lexicographic", "Planar", "even-odd", "checkerboard:odd", "simd:2,1,2,4"], oracle.LAYOUTS, strict=True)
)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command in a folder with a gauge file, and gives its exit status or message, and its output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cfg").write_bytes(nersc(LINKS))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["lattice", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def document(result):
    assert result[0] == 0, result
    return json.loads(result[1])


def test_the_table_has_the_link_trace_per_slice(command, device):
    status, output, _ = command(f"slice-sum cfg --device {device}")
    assert status == 0
    assert f"device  {device}" in output
    assert "large path" in output
    traces = np.trace(LINKS, axis1=-2, axis2=-1).real.mean((1, 2, 3, 4)) / 3
    printed = [float(line.split()[1]) for line in output.splitlines()[-9:]]
    np.testing.assert_allclose(printed, [*traces, traces.mean()], rtol=1e-10)


@pytest.mark.parametrize("name", LAYOUT_NAMES)
def test_json_has_every_component_in_every_layout(command, device, name):
    layout = LAYOUT_NAMES[name]
    np.save("field.npy", oracle.stored(LINKS, 4, layout))
    values = oracle.represented(LINKS, 4, layout)
    for file in ("field.npy", "cfg"):
        found = document(command(f"slice-sum {file} --json --axis x --device {device} --layout {name}"))
        assert (found["extents"], found["axis"], found["device"][:3]) == (list(EXTENTS), "x", device)
        oracle.assert_sums(np.array(found["slice_sum"]) @ [1, 1j], values, 4, 0)
    assert parse_layout(found["layout"]) == layout
    traces = np.ma.masked_equal(np.trace(values, axis1=-2, axis2=-1).real, 0)
    np.testing.assert_allclose(found["link_trace"], traces.mean((0, 1, 2, 4)) / 3, rtol=1e-10)


def test_npy_files_as_users_save_them(command):
    values = oracle.random_values((3, 5), (2,), "int32")
    for array in (values, np.asfortranarray(values), values.astype(">i4")):
        np.save("field.npy", array)
        for options in ("--dimensions 2", "--extents 3x5 --axis 1"):
            assert document(command(f"slice-sum field.npy --json {options}"))["slice_sum"] == values.sum(1).tolist()
    assert str(values.sum(1)[4, 1]) in command("slice-sum field.npy --dimensions 2")[1].splitlines()[-1]


def test_json_stays_valid_with_special_values(command):
    np.save("field.npy", np.array([np.nan, -np.inf, 0.1]))
    assert document(command("slice-sum field.npy --dimensions 1 --json"))["slice_sum"] == ["nan", "-inf", 0.1]


def test_a_file_without_extents(command, tmp_path):
    (tmp_path / "bare").write_bytes(lime(ildg_records(LINKS)[1]))
    assert "--extents" in command("slice-sum bare")[0]
    found, expected = (document(command(f"slice-sum {file} --json")) for file in ("bare --extents 4.6.2.8", "cfg"))
    assert found["slice_sum"] == expected["slice_sum"]
    assert (found["checksum_verified"], expected["checksum_verified"]) == (False, True)
    assert "ILDG, no checksum stated" in command("slice-sum bare --extents 4,6,2,8")[1]


def test_the_built_in_field_is_seeded(command, device):
    values = np.random.default_rng(1).standard_normal((16, 8, 8, 8, 3, 3, 2))
    found = document(command(f"slice-sum --json --device {device}"))
    oracle.assert_sums(np.array(found["slice_sum"]), values, 4, 3)
    assert "2 of 9 components shown" in command("slice-sum")[1]


@pytest.mark.gpu
def test_auto_takes_the_gpu(command):
    assert document(command("slice-sum --json"))["device"] == "gpu:0"


def test_auto_says_why_it_left_a_gpu_unused(command, monkeypatch):
    def find_device(name):
        if name == "gpu":
            raise lt.DeviceError("the driver is too old")
        return lt.runtime.cpu.CPU

    monkeypatch.setattr(probe, "find_device", find_device)
    for hardware in (True, False):
        monkeypatch.setattr(probe, "has_nvidia_hardware", lambda present=hardware: present)
        result = command("slice-sum --json")
        assert (document(result)["device"], "the driver is too old" in result[2]) == ("cpu", hardware)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("slice-sum absent", "absent does not exist"),
        ("slice-sum cfg --axis w", "unknown axis 'w'"),
        ("slice-sum cfg --layout tiled", "unknown layout 'tiled'"),
        ("slice-sum cfg --layout simd:3,1,1,1", "divides its extent"),
        ("slice-sum cfg --device tpu", "auto"),
        ("slice-sum cfg --path medium", "unknown path"),
        ("slice-sum cfg --extents 4,four", "takes whole numbers"),
        ("slice-sum cfg --dimensions 3", "this lattice has 4"),
        ("slice-sum --extents 3,4,4,4 --layout even-odd", "needs even extents"),
        ("slice-sum flat.npy", "--dimensions"),
        ("slice-sum half.npy --dimensions 1", "float16 is not supported"),
        ("slice-sum short.npy --dimensions 1", "short.npy: the .npy file is truncated"),
        ("slice-sum long.npy --dimensions 1", "bytes follow the array"),
        ("slice-sum objects.npy --dimensions 1", "not an array of numbers"),
        ("render --site 3;3", "takes whole numbers"),
        ("render --dtype float;}", "not supported"),
        ("render --device tpu", "unknown device"),
    ],
)
def test_bad_input_gives_a_message(command, tmp_path, line, message):
    for name, array in [("flat", np.ones(9)), ("half", np.ones(9, "f2")), ("objects", np.ones(9, object))]:
        np.save(name, array)
    whole = (tmp_path / "flat.npy").read_bytes()
    (tmp_path / "short.npy").write_bytes(whole[:-1])
    (tmp_path / "long.npy").write_bytes(whole + whole)
    status, output, _ = command(line)
    assert (status[:7], output) == ("error: ", "")
    assert message in status


def test_an_error_ends_the_process_without_a_traceback(run_python):
    done = run_python("-m", "lattice", "slice-sum", "--device", "gpu", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith("error: cannot use a GPU")


def test_info_names_what_works(command, device):
    status, output, _ = command("info")
    rows = {line[:15].strip(): line[15:] for line in output.splitlines()}
    assert status == 0
    assert rows[device.upper()].endswith("works")
    assert " kernels" in rows["kernel cache"]


def test_info_says_what_to_install(run_python):
    done = run_python("-m", "lattice", "info", PATH="", CXX="", CUDA_HOME="/nonexistent", CUDA_PATH="")
    assert (done.returncode, done.stderr) == (1, "")
    assert "Install g++" in done.stdout
    assert "Install the CUDA toolkit" in done.stdout


def test_render_gives_the_source_that_would_run(command, device, monkeypatch):
    field = lt.Lattice(EXTENTS).zeros((4, 3), "complex64", layout=lt.EvenOdd(), device=device)
    monkeypatch.setenv("PATH", "")
    line = "render --object fermion --dtype complex64 --layout even-odd --axis x --extents 4,6,2,8 --device "
    status, output, _ = command(line + device)
    assert (status, output.split("\n", 1)[1]) == (0, lt.explain(field, "x").source)
