"""Against the numbers that Grid, Chroma, lalibe and the writers of public gauge files computed."""

import json

import numpy as np
import pytest

import lattice as lt
from lattice import qcd
from tests.qcd.reference import G5, GT, ONE

UNIT_MOMENTA = lt.momenta(1)
GRID_FILES = ["hot_4x4x4x8_3x3", "warm_4x4x4x8_2row", "warm_4x6x4x8_3x3"]
GRID_CHANNELS = {"pion": ("g5", "g5"), "a4p": ("gtg5", "g5"), **{f"rho_{k}": (f"g{k}", f"g{k}") for k in "xyz"}}


def recorded(path):
    return json.loads(path.read_text())


@pytest.fixture
def weak_field(device, data):
    return lt.io.read_gauge(data / "public/weak_field.lime").to(device)


def assert_grids_mesons(found, grid):
    at_rest, moving = found
    assert set(grid) == {*GRID_CHANNELS, "pion_p100"}
    for key, own in [*zip(GRID_CHANNELS, at_rest, strict=True), ("pion_p100", moving[0])]:
        np.testing.assert_allclose(own, np.dot(grid[key], [1, 1j]), rtol=1e-9, err_msg=key)


def test_the_plaquettes_of_public_files(device, data):
    files = [each for each in recorded(data / "public/manifest.json")["files"] if each["format"] in ("nersc", "ildg")]
    assert len(files) >= 10
    for each in files:
        U = lt.io.read_gauge(data / "public" / each["name"], each["extents"]).to(device)
        found = [qcd.plaquette(U, planes=planes) for planes in ("all", "spatial", "temporal")] + [qcd.link_trace(U)]
        expected = [each[key] for key in ("plaquette", "plaquette_spatial", "plaquette_temporal", "link_trace")]
        assert found == pytest.approx(expected, rel=0, abs=1e-14), each["name"]


@pytest.mark.parametrize("name", GRID_FILES)
def test_grids_gauge_observables(device, data, name):
    grid, U = recorded(data / f"grid/{name}.json"), lt.io.read_gauge(data / f"grid/{name}.nersc").to(device)
    expected = [grid["plaquette"], grid["link_trace"], complex(*grid["polyakov_loop"])]
    assert [qcd.plaquette(U), qcd.link_trace(U), qcd.polyakov_loop(U)] == pytest.approx(expected, rel=0, abs=1e-14)


@pytest.mark.parametrize("action", ["wilson", "clover"])
@pytest.mark.parametrize("name", GRID_FILES)
def test_grids_mesons(device, data, name, action):
    grid, U = recorded(data / f"grid/{name}.json"), lt.io.read_gauge(data / f"grid/{name}.nersc").to(device)
    S = qcd.Wilson(U, grid["mass"], grid["csw"] * (action == "clover")).propagator()
    assert_grids_mesons(qcd.mesons(S, GRID_CHANNELS.values(), [(0, 0, 0), (1, 0, 0)]), grid[action])


def test_grids_mesons_from_the_command(device, data, run_python):
    file = data / "grid/warm_4x6x4x8_3x3.nersc"
    options = f"--mass 0.1 --csw 1 --momentum 0,0,0 --momentum 1,0,0 --json --device {device}".split()
    channels = [f"--channel={sink},{source}" for sink, source in GRID_CHANNELS.values()]
    done = run_python("-m", "lattice", "mesons", file, *options, *channels)
    assert (done.returncode, done.stderr) == (0, "")
    found = np.dot(json.loads(done.stdout)["correlators"], [1, 1j])
    assert_grids_mesons(found, recorded(file.with_suffix(".json"))["clover"])


def test_chromas_sixteen_mesons(data, weak_field):
    """Chroma worked in single precision."""
    chroma = recorded(data / "public/correlators.json")["chroma"]
    smear = qcd.Gaussian(qcd.ape_smear(weak_field, 2.5, sweeps=2), 2.0, 5)
    S = qcd.Wilson(weak_field, kappa=chroma["kappa"]).propagator(smear(qcd.point_source(weak_field)))
    channels = [(name, name) for name in qcd.GAMMA_NAMES]
    found = {sink: qcd.mesons(own, channels, UNIT_MOMENTA).real for sink, own in (("point", S), ("smeared", smear(S)))}
    assert len(chroma["correlators"]) == 64
    for entry in chroma["correlators"]:
        own = found[entry["sink"]][:, entry["gamma"]]
        own, rtol = (own[1:].mean(0), chroma["regression_tolerance"]) if any(entry["momentum"]) else (own[0], 2e-6)
        np.testing.assert_allclose(own, entry["re"], rtol=rtol)


def test_lalibes_propagators(data, weak_field):
    h5py = pytest.importorskip("h5py")
    lalibe = recorded(data / "public/correlators.json")["lalibe_propagators"]
    source = qcd.Gaussian(weak_field, 2.0, 5)(qcd.point_source(weak_field, lalibe["source_position"]))
    assert len(lalibe["masses"]) == 2
    with h5py.File(data / "public" / lalibe["file"]) as file:
        for name, mass in lalibe["masses"].items():
            S = qcd.Wilson(weak_field, mass, lalibe["csw"]).propagator(source)
            np.testing.assert_allclose(S.numpy(), file[name][...], rtol=0, atol=3e-13)


def lalibes_hadrons(up, down, strange, rotation):
    """Its proton has the large components alone, and its diquark is ours over the square root of 2."""
    partners = {"piplus": down, "kplus": strange}
    found = {name: qcd.mesons(up, momenta=UNIT_MOMENTA, S2=other)[:, 0] for name, other in partners.items()}
    spinors = iter(np.transpose(rotation))
    for hadron, sign in (("proton", 1), ("proton_np", -1)):
        for spin, spinor in zip(("spin_up", "spin_dn"), spinors, strict=False):
            options = {"diquark": G5 @ (ONE + sign * GT) / 2, "projector": np.outer(spinor, spinor) / 2}
            found[f"{hadron}/{spin}"] = qcd.nucleon(up, down, UNIT_MOMENTA, **options) / 2
    return found


def test_lalibes_pion_kaon_and_protons(data, weak_field):
    lalibe, smear = recorded(data / "public/correlators.json")["lalibe"], qcd.Gaussian(weak_field, 2.0, 5)
    source, rotation = smear(qcd.point_source(weak_field)), lalibe["proton"]["dirac_rotation_times_sqrt2"]
    flavours = [
        qcd.Wilson(weak_field, lalibe["masses"][name], lalibe["csw"]).propagator(source)
        for name in ("up", "down", "strange")
    ]
    found = {"point": lalibes_hadrons(*flavours, rotation), "smeared": lalibes_hadrons(*map(smear, flavours), rotation)}
    assert len(lalibe["correlators"]) == 20
    for entry in lalibe["correlators"]:
        own = found[entry["sink"]][entry["hadron"]][UNIT_MOMENTA.index(tuple(entry["momentum"]))]
        expected, rtol = np.add(entry["re"], 1j * np.array(entry["im"])), 5e-10 if any(entry["momentum"]) else 1e-11
        np.testing.assert_allclose(own, expected, rtol=rtol, err_msg=entry["dataset"])
