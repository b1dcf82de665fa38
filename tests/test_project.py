import configparser
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_every_folder_is_listed_for_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {path.parent.relative_to(ROOT).parts for path in ROOT.glob("lattice/**/*.py")}
    folders |= {("lattice", *path.parent.relative_to(ROOT).parts) for path in ROOT.glob("templates/**/*.j2")}
    assert set(setup["options"]["packages"].split()) == {"lattice.templates", *map(".".join, folders)}


def test_importing_everything_leaves_pythons_sum_max_and_min():
    names = {}
    exec("from lattice import *", names)
    assert "inner" in names
    assert not {"sum", "max", "min"} & names.keys()


def test_import_loads_nothing_heavy(run_python):
    loaded = run_python("-c", "import sys, lattice; print(*sys.modules)").stdout.split()
    assert "lattice" in loaded
    assert not {
        "lattice.codegen.graph",
        "jinja2",
        "opt_einsum",
        "pycuda",
        "cuda",
        "typer",
        "rich",
        "torch",
        "cupy",
        "jax",
        "scipy",
    } & set(loaded)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in ("usage", "expressions", "reductions", "products", "sparse", "solver", "qcd", "dirac")
        ),
    ],
)
def test_the_examples_in_the_docs_run(run_python, page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    done = run_python("-c", "\n".join(blocks))
    assert (done.returncode, done.stderr) == (0, "")
