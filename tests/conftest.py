import os
import subprocess
import sys
from pathlib import Path

import pytest

from lattice.runtime.devices import has_nvidia_hardware

ROOT = Path(__file__).parents[1]


def pytest_configure(config):
    # Spinning OpenMP threads would starve the other workers.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_ENABLE_X64", "1")


def pytest_runtest_setup(item):
    # Only missing hardware skips: a GPU that we cannot use is a failure.
    if item.get_closest_marker("gpu") and not has_nvidia_hardware():
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """A cold cache that parallel workers share, unless LATTICE_CACHE_DIR names one."""
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    os.environ.setdefault("LATTICE_CACHE_DIR", str(shared / "kernels"))


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["small", "large"])
def path(request):
    return request.param


@pytest.fixture
def data():
    if "LATTICE_TEST_DATA" not in os.environ:
        pytest.skip("LATTICE_TEST_DATA does not name the folder of other codes' files")
    return Path(os.environ["LATTICE_TEST_DATA"])


@pytest.fixture
def start_python():
    """Starts a fresh interpreter with these arguments, and keywords as environment variables."""
    started = []

    def start(*arguments, **variables):
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": paths, **{name: str(value) for name, value in variables.items()}}
        command = [sys.executable, *map(str, arguments)]
        pipe = subprocess.PIPE
        started.append(
            subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True, start_new_session=True)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_python(start_python):
    def run(*arguments, **variables):
        process = start_python(*arguments, **variables)
        stdout, stderr = process.communicate(timeout=240)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    return run
