import json
import os
import subprocess
import sys

import pytest

from kale_ext import Pipeline
from support.notebooks import write_notebook
from support.programs import require_program

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs modes that bind")]

# One process, since each would import all anew.
SESSION = """
import asyncio, json, logging
from kale_ext.cli.main import main
from kale_ext.server.method_table import METHODS
from kale_ext.server.workspace import Workspace

for command in ("run", "run", "compile", "runs", "report", "diagnose", "gc"):
    assert main([command, "notebook.ipynb"]) == 0, command

async def call(name):
    method = METHODS[name]
    params = method.params.validate_python({"path": "notebook.ipynb"})
    return json.loads(await method.call(Workspace("."), params))

print(json.dumps({name: asyncio.run(call(name)) for name in ("compile", "list_runs", "report", "gc")}))
"""


def python_in(folder, *arguments):
    # Modes do not bind root while it has its capabilities.
    bound = [require_program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if not os.getuid() else []
    environment = os.environ | {"XDG_CACHE_HOME": str(folder.parent / "cache")}
    return subprocess.run(
        [*bound, sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )


def test_gc_leaves_the_runs_of_a_read_only_folder_and_says_so(tmp_path):
    folder = tmp_path / "course"
    folder.mkdir()
    Pipeline.open(write_notebook(folder, "--- step:a\nx = 3\n--- step:b\nprint(x)")).run()
    folders = [folder, *filter(os.path.isdir, folder.rglob("*"))]
    for each in folders:
        each.chmod(0o555)
    done = python_in(folder, "-m", "kale_ext", "gc", ".", "--max-size", "0", "--json")
    for each in folders:
        each.chmod(0o755)
    assert done.returncode == 0, done.stderr
    freed = json.loads(done.stdout)
    assert (freed["freed"], freed["runs"]) == (0, [])
    assert "is read-only" in freed["notices"][0]


def test_a_read_only_folder_gives_the_clean_result(tmp_path):
    folder = tmp_path / "course 数"
    folder.mkdir()
    write_notebook(folder, "--- step:a\nx = 3\n--- step:b\ny = x + 1\n--- pipeline-metrics\nprint(y)")
    folder.chmod(0o555)
    done = python_in(folder, "-c", SESSION)
    folder.chmod(0o755)
    assert done.returncode == 0, done.stderr
    assert [file.name for file in folder.iterdir()] == ["notebook.ipynb"]
    assert done.stderr.count("is read-only") == 3
    replies = json.loads(done.stdout.splitlines()[-1])
    assert replies["compile"]["pipeline_package_path"].startswith(str(tmp_path / "cache"))
    runs = replies["list_runs"]
    assert [(run["metrics"], run["steps"][0]["status"]) for run in runs] == [
        ({"y": 4}, "cached"),
        ({"y": 4}, "succeeded"),
    ]


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="only root can give a folder away")
def test_a_colleagues_private_store_is_passed_over(tmp_path):
    theirs = tmp_path / "team" / ".kale"
    theirs.mkdir(0o700, parents=True)
    os.chown(theirs, 65534, 65534)
    write_notebook(theirs.parent, "--- step:a\nx = 3")
    first_look = SESSION.replace('("run", "run", "compile",', '("runs", "gc", "run",')
    done = python_in(theirs.parent, "-c", first_look.replace('("compile", "list_runs"', '("list_runs"'))
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout.splitlines()[-1])["list_runs"]) == 1
    assert list(theirs.iterdir()) == []
