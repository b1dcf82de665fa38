import os
import signal
import time

import pytest

import lattice as lt
from lattice.runtime.compilers import find_cxx, find_nvcc
from lattice.runtime.devices import find_device

_SUM = """if True:
    import sys, numpy as np, lattice as lt
    print(lt.slice_sum(lt.Lattice((3, 2)).field(np.arange(6.).reshape(2, 3)).to(sys.argv[1])).tolist())"""


class Starts:
    """Fresh processes that share a cache, with a compiler that logs its runs and can be made to hang."""

    def __init__(self, folder, device, start_python):
        self.cache, self.log, self.hang = folder / "cache", folder / "log", folder / "hang"
        self.log.touch()
        name, real = ("nvcc", find_nvcc()) if device == "gpu" else ("g++", find_cxx()[0])
        wrapper = folder / name
        wrapper.write_text(
            f'#!/bin/sh\necho "$@" >> "{self.log}"\n[ -e "{self.hang}" ] && sleep 200\nexec "{real}" "$@"\n'
        )
        wrapper.chmod(0o755)
        path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        self.start = lambda: start_python("-c", _SUM, device, LATTICE_CACHE_DIR=self.cache, PATH=path, CXX="")

    def succeed(self, count=1):
        for process in [self.start() for _ in range(count)]:
            assert (*process.communicate(), process.returncode) == ("[3.0, 12.0]\n", "", 0)

    @property
    def compiles(self):
        return self.log.read_text().count("kernel.c")

    @property
    def entry(self):
        (entry,) = [path for path in self.cache.iterdir() if path.suffix != ".lock"]
        return entry


@pytest.fixture
def starts(tmp_path, device, start_python):
    return Starts(tmp_path, device, start_python)


def test_sixteen_cold_starts_compile_once_and_a_warm_one_runs_no_compiler(starts):
    starts.succeed(16)
    assert starts.compiles == 1
    before = starts.log.read_text()
    starts.succeed()
    assert starts.log.read_text() == before


def test_a_damaged_entry_is_compiled_again(starts):
    starts.succeed()
    whole = starts.entry.read_bytes()
    for count, damaged in enumerate([whole[: len(whole) // 2], b"", whole[:99] + b"flipped" + whole[106:]], start=2):
        starts.entry.write_bytes(damaged)
        starts.succeed()
        assert starts.compiles == count
    starts.succeed()
    assert starts.compiles == 4


def test_a_killed_compile_leaves_nothing_behind(starts):
    starts.hang.touch()
    victim = starts.start()
    while not starts.log.read_text():
        assert victim.poll() is None
        time.sleep(0.02)
    os.killpg(victim.pid, signal.SIGKILL)
    starts.hang.unlink()
    starts.succeed()
    assert starts.entry.is_file()


@pytest.mark.parametrize("obstacle", ["permissions", "file"])
def test_a_cache_that_cannot_be_written(starts, obstacle):
    # Permissions do not stop root, and a file in the folder's place does.
    if obstacle == "file":
        starts.cache.write_text("mine")
    else:
        starts.cache.mkdir(0o555)
    starts.succeed()
    assert starts.compiles == 1


def test_a_compile_error_has_the_compilers_words_and_the_lines(device):
    source = "// first line\nint broken() { return undeclared_name; }\n// last line\n"
    with pytest.raises(lt.CompileError) as caught:
        find_device(device).compile(source, "broken")
    words, lines = str(caught.value).split("offending lines:")
    assert "error" in words
    assert "undeclared_name" in words
    assert lines.strip() == "2 | int broken() { return undeclared_name; }"


def test_a_missing_compiler_names_the_remedy(device, monkeypatch):
    for name in ("PATH", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.setenv(name, "/nonexistent")
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(lt.CompileError, match="Install the CUDA toolkit" if device == "gpu" else r"Install g\+\+"):
        find_device(device).compile("", "nothing")
