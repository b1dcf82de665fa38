import functools
import json
import sys

import numpy as np
import pytest

import lattice as lt
from lattice import qcd
from lattice.cli.main import main
from tests.gauge_files import ildg_records, lime, nersc, random_links
from tests.oracle import EXTENTS
from tests.qcd import quarks, reference
from tests.qcd.reference import BASIS, G5, GT, GX, GY, assert_close

LINKS, MASS = random_links(EXTENTS), 0.5
DEFAULT_CHANNELS = [(G5, G5), (GX, GX)]


@pytest.fixture
def mesons(monkeypatch, capsys, tmp_path, device):
    """Runs the command in a folder with a gauge file, and gives its exit status or message, and its output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cfg").write_bytes(nersc(LINKS))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["lattice", "mesons", "--device", device, *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def measured(mesons):
    """The JSON, with the correlators as a complex array."""

    def run(line):
        status, output, errors = mesons(f"{line} --json")
        assert (status, errors) == (0, "")
        document = json.loads(output)
        return {**document, "correlators": np.dot(document["correlators"], [1, 1j])}

    return run


@functools.cache
def point_propagator(site=(0, 0, 0, 0), csw=0.0, phases=quarks.ANTIPERIODIC):
    return quarks.propagator(LINKS, quarks.point_source(LINKS, site), MASS, csw, phases)


def correlators(S, channels=DEFAULT_CHANNELS, momenta=((0, 0, 0),), origin=(0, 0, 0, 0)):
    return reference.projected(reference.meson(S, S, channels), momenta, origin)


def effective_masses(values):
    masses = np.full(len(values), np.nan)
    for t in range(1, len(values)):
        if (ratio := (values[t - 1] + values[(t + 1) % len(values)]) / (2 * values[t])) >= 1:
            masses[t] = np.arccosh(ratio)
    return masses


def tables(output):
    """By title."""
    found = {}
    for table in output.split("\n\n")[2:]:
        title, header, *rows = table.splitlines()
        assert header.split() == ["t", "Re", "C", "Im", "C", "effective", "mass"]
        found[title] = np.loadtxt(rows).T
    return found


def test_with_no_arguments_it_says_that_it_made_a_field(run_python):
    """On the CPU, since the stencil for these extents would serve no other test."""
    done = run_python("-m", "lattice", "mesons", "--device", "cpu")
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("no file given: a random SU(3) field, seed 1", "lattice 8x8x8x16", "mass 0.1,", "antiperiodic"):
        assert words in done.stdout
    found = tables(done.stdout)
    assert list(found) == [f"sink {name}, source {name}, momentum (0, 0, 0)" for name in ("g5", "gx")]
    pion = next(iter(found.values()))[1]
    assert len(pion) == 16 and (np.diff(pion[:8]) < 0).all() and (pion > 0).all()


def test_the_field_that_it_makes_is_the_seeded_one(measured, device):
    found = measured("--extents 4,6,2,8")
    assert found["source"].startswith("no file given") and "format" not in found
    assert (found["extents"], found["mass"]) == (list(EXTENTS), 0.1)
    links = qcd.random_gauge(lt.Lattice(EXTENTS), seed=1, device=device).numpy()
    assert_close(found["correlators"], correlators(quarks.propagator(links, quarks.point_source(links), 0.1)), 1e-10)


def test_the_json(measured, device):
    found = measured(f"cfg --mass {MASS}")
    described = {
        "source": "cfg",
        "extents": list(EXTENTS),
        "checksum_verified": True,
        "mass": MASS,
        "kappa": pytest.approx(1 / 9),
        "csw": 0,
        "boundary": "antiperiodic",
        "source_position": [0, 0, 0, 0],
        "smearing": None,
        "ape": None,
        "rtol": 1e-12,
        "channels": [["g5", "g5"], ["gx", "gx"]],
        "momenta": [[0, 0, 0]],
    }
    assert {key: found[key] for key in described} == described
    assert found["device"].startswith(device)
    assert found["iterations"] > 0 and 0 < found["residual"] <= 1e-12
    expected = correlators(point_propagator())
    np.testing.assert_allclose(found["correlators"], expected, rtol=1e-8)
    masses = np.apply_along_axis(effective_masses, -1, expected.real)
    np.testing.assert_allclose(np.array(found["effective_masses"], float), masses, rtol=1e-7)


def test_the_tables(mesons, device):
    status, output, errors = mesons(
        f"cfg --mass {MASS} --channel g5 --channel gtg5,g5 --momentum 0,0,0 --momentum 1,-1,0"
    )
    assert (status, errors) == (0, "")
    for words in ("field   cfg", f"device  {device}", "mass 0.5, kappa 0.111111111111, csw 0", "point at (0, 0, 0, 0)"):
        assert words in output
    momenta, found = [(0, 0, 0), (1, -1, 0)], tables(output)
    assert list(found) == [f"sink {sink}, source g5, momentum {p}" for p in momenta for sink in ("g5", "gtg5")]
    expected = correlators(point_propagator(), [(G5, G5), (GT @ G5, G5)], momenta).reshape(4, -1)
    for (times, real, imaginary, masses), own in zip(found.values(), expected, strict=True):
        assert list(times) == list(range(8))
        np.testing.assert_allclose(real + 1j * imaginary, own, rtol=1e-7)
        np.testing.assert_allclose(masses, effective_masses(own.real), rtol=1e-6)


def test_kappa_only_stands_for_a_mass(measured):
    found = measured(f"cfg --kappa {1 / 9}")
    assert (found["mass"], found["kappa"]) == pytest.approx((MASS, 1 / 9))
    assert_close(found["correlators"], correlators(point_propagator()), 1e-10)


def test_a_clover_term_and_a_periodic_boundary(measured):
    found = measured(f"cfg --mass {MASS} --csw 1.2 --boundary periodic")
    assert (found["csw"], found["boundary"]) == (1.2, "periodic")
    expected = correlators(point_propagator(csw=1.2, phases=quarks.PERIODIC))
    np.testing.assert_allclose(found["correlators"], expected, rtol=1e-8)


def test_times_and_phases_count_from_the_source(measured):
    site, momenta = (3, 2, 1, 5), [(1, 0, 0), (-1, 2, 1)]
    found = measured(f"cfg --mass {MASS} --source 3,2,1,5 --momentum 1,0,0 --momentum -1,2,1")
    assert (found["source_position"], found["momenta"]) == (list(site), [list(own) for own in momenta])
    assert_close(found["correlators"], correlators(point_propagator(site), momenta=momenta, origin=site), 1e-10)


@pytest.mark.parametrize(
    ("options", "channels"),
    [
        ("--channel all", [(gamma, gamma) for gamma in BASIS]),
        ("--channel gx,gy --channel GY,GX --channel 1", [(GX, GY), (GY, GX), (BASIS[0], BASIS[0])]),
    ],
    ids=["all", "pairs"],
)
def test_channels(measured, options, channels):
    found = measured(f"cfg --mass {MASS} {options}")
    assert len(found["channels"]) == len(channels)
    assert_close(found["correlators"], correlators(point_propagator(), channels), 1e-10)


@pytest.mark.parametrize(("sink", "ape"), [(False, False), (True, False), (True, True)])
def test_smearing(measured, sink, ape):
    site = (1, 0, 0, 2)
    found = measured(f"cfg --mass {MASS} --source 1,0,0,2 --smear 1.5,4" + " --smear-sink" * sink + " --ape 6,1" * ape)
    assert found["smearing"] == {"width": 1.5, "steps": 4, "sink": sink}
    assert found["ape"] == ({"factor": 6, "steps": 1} if ape else None)
    links = quarks.ape_smeared(LINKS, 6) if ape else LINKS
    S = quarks.propagator(LINKS, quarks.smeared(quarks.point_source(LINKS, site), links, 1.5, 4), MASS)
    assert_close(found["correlators"], correlators(quarks.smeared(S, links, 1.5, 4) if sink else S, origin=site), 1e-9)


def test_the_heading_describes_the_smearing(mesons):
    output = mesons(f"cfg --mass {MASS} --smear 1.5,4 --smear-sink --ape 6,1")[1]
    assert "smeared at (0, 0, 0, 0)" in output
    assert "source and sink, width 1.5, steps 4, APE links with factor 6, steps 1" in output


def test_a_looser_rtol_takes_fewer_iterations(measured):
    loose, tight = (measured(f"cfg --mass {MASS} --rtol {rtol}") for rtol in (1e-4, 1e-10))
    assert loose["iterations"] < tight["iterations"]
    assert tight["residual"] <= 1e-10 < loose["residual"] <= loose["rtol"] == 1e-4


def test_a_file_that_states_no_extents(measured, tmp_path):
    (tmp_path / "bare").write_bytes(lime(ildg_records(LINKS)[1]))
    found = measured(f"bare --mass {MASS} --extents 4,6,2,8")
    assert_close(found["correlators"], correlators(point_propagator()), 1e-10)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cfg", "either --mass or --kappa"),
        ("cfg --mass 0.5 --kappa 0.1", "either --mass or --kappa"),
        ("missing --mass 0.5", "missing"),
        ("cfg --mass nan", "mass"),
        ("cfg --kappa 0", "kappa"),
        ("--momentum 0.5,0", "whole numbers"),
        ("--extents 4,4", "--extents takes"),
        *(
            (f"cfg --mass 0.5 {options}", cause)
            for options, cause in [
                ("--csw inf", "csw"),
                ("--boundary open", "boundary"),
                ("--source 0,0,0", "(0, 0, 0)"),
                ("--source 0,0,0,8", "(0, 0, 0, 8)"),
                ("--source origin", "--source"),
                ("--smear 2", "--smear"),
                ("--smear 2,1.5", "--smear"),
                ("--smear 2,-1", "steps"),
                ("--smear-sink", "need --smear"),
                ("--ape 2.5,1", "need --smear"),
                ("--smear 2,5 --ape 2.5", "--ape"),
                ("--channel pion", "pion"),
                ("--channel g5,g5,g5", "--channel"),
                ("--momentum 1,0", "moment"),
                ("--momentum one", "--momentum"),
                ("--rtol -1", "rtol"),
                ("--maxiter -1", "maxiter"),
                ("--maxiter 3 --json", "raise maxiter"),
                ("--extents 4,4,4,4", "extents"),
                ("--device tpu", "tpu"),
            ]
        ),
    ],
)
def test_errors_are_one_line_and_print_no_result(mesons, line, cause):
    message, output, _ = mesons(line)
    assert output == ""
    assert message.startswith("error: ") and cause in message and "\n" not in message
