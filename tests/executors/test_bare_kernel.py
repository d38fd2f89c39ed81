"""A kernel whose environment has ipykernel, and neither cloudpickle nor xxhash."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import xxhash

from kale_ext.runs.load_into_kernel import loading_code
from kale_ext.util.dependencies import python_flags
from kale_ext.util.xxhash_library import xxhash_in
from support.environments import make_environment, site_packages
from support.paths import KALE_EXT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It uses links and a POSIX binary.")

NOTEBOOK = """
--- step:make
import json, types
held = [json, types.FunctionType, lambda: "x" * 500]
--- step:use
found = []
for name in ("cloudpickle", "xxhash"):
    try:
        found.append(__import__(name).__version__)
    except ImportError:
        found.append("absent")
print(found, held[0].dumps(len(held[2]())))
"""


@pytest.fixture
def python(tmp_path_factory, user_setup):
    python = make_environment(tmp_path_factory.mktemp("kernel"))
    user_setup.kernelspec([str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"])
    return python


@pytest.mark.slow
def test_the_command_runs_in_it_and_the_values_load_on_both_sides(project, python):
    project.write(NOTEBOOK)
    command = [KALE_EXT, "run", project.path, "--isolated", "--json"]
    record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (project.run(), project.printed) == ({}, "['absent', 'absent'] 500")
    assert project.pipeline.load("held")[0] is json
    subprocess.run([command[0], "get", project.path, "held", "-o", project.folder / "held.pkl"], check=True)
    assert b"kale_ext" not in (project.folder / "held.pkl").read_bytes()
    code = f"{loading_code(project.path, record['id'], 'make', False)}\nprint(len(held[2]()))"
    assert subprocess.check_output([python, "-c", code], text=True).split()[-1] == "500"


@pytest.mark.slow
def test_the_notebook_sees_its_own_versions(project, python):
    for name in ("cloudpickle", "xxhash"):
        (site_packages(python) / name).mkdir()
        (site_packages(python) / name / "__init__.py").write_text("__version__ = 'mine'")
    project.write(NOTEBOOK).run()
    assert project.printed == "['mine', 'mine'] 500"


@pytest.mark.slow
def test_modules_beside_the_notebook_win_in_our_own_environment_too(project):
    for name in ("cloudpickle", "xxhash"):
        (project.folder / f"{name}.py").write_text("__version__ = 'mine'")
    project.write(NOTEBOOK).run()
    assert project.printed == "['mine', 'mine'] 500"


def test_an_exported_pickle_loads_without_kale_ext(python):
    code = (
        "import sys; sys.path.append(sys.argv[1]); from kale_ext.util.dependencies import dump_for_anyone\n"
        "dump_for_anyone(lambda: 7, sys.stdout.buffer); assert 'cloudpickle' not in sys.modules"
    )
    data = subprocess.check_output([python, *python_flags(), "-c", code, Path(__file__).parents[2]])
    assert b"kale_ext" not in data
    assert pickle.loads(data)() == 7


@pytest.mark.parametrize("size", [0, 3, 16, 128, 240, 241, 100_000])
def test_the_library_in_the_binary_gives_the_packages_digests(size):
    ours = xxhash_in(str(Path(xxhash.__file__).parent))
    raw = bytes(number * 7 % 251 for number in range(size))
    for data in (raw, bytearray(raw), memoryview(raw)[1:]):
        for name in (name for name in vars(ours) if name.endswith("digest")):
            assert getattr(ours, name)(data) == getattr(xxhash, name)(data)
        hasher = ours.xxh3_128(b"dropped")
        hasher.reset()
        hasher.update(data[:5])
        hasher.update(data[5:])
        assert hasher.hexdigest() == xxhash.xxh3_128_hexdigest(data)
