"""Dates, paths and computed defaults, wherever a notebook runs."""

import json
import os
import subprocess
from datetime import date
from pathlib import Path

import pytest

from support.freshness import staleness
from support.notebooks import cell_texts
from support.paths import KALE_EXT
from support.pods import bundle_for, pods_in
from support.restoring import new_kernel
from support.sweeping import search, space

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- imports
import os
from datetime import date, timedelta
from pathlib import Path
--- parameters
day = date(2025, 1, 1)
folder = Path("in")
stage = os.getenv("STAGE", "dev")
until = date.today() - timedelta(days=1)
out = folder / "x"
size = 2**3
--- step:load
rows = [folder.name, out.parent.name]
--- step:report
print(repr(day), stage, until.year > 2000, out.as_posix(), repr(size), rows)
total = day.month * 1000 + len(stage) * 100 + len(out.parent.name) * 10 + size
--- pipeline-metrics
total
"""
GIVEN = {"day": "2025-03-01", "folder": "abc", "stage": "prod", "size": "5"}


def test_the_command_takes_a_file_and_flags(project):
    project.write(NOTEBOOK)
    (project.folder / "p.yaml").write_text("day: 2025-02-01\nfolder: 007\nstage: no\nsize: 5\n")
    words = [
        "run",
        "notebook.ipynb",
        "-p",
        "day=2025-03-01",
        "-f",
        "p.yaml",
        "--output",
        "out.ipynb",
        "--json",
    ]
    command = [KALE_EXT, *words]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, check=True)
    used = json.loads(done.stdout)["parameters"]
    assert date.fromisoformat(used.pop("until")) < date.today()
    assert used == {"day": "2025-03-01", "folder": "007", "stage": "no", "out": "007/x", "size": 5}
    printed = cell_texts(json.loads((project.folder / "out.ipynb").read_text()))["c3"]
    assert printed == "datetime.date(2025, 3, 1) no True 007/x 5 ['007', '007']\n"


def test_an_override_reruns_only_what_it_reaches_and_a_default_is_evaluated_anew(project, monkeypatch):
    project.write(NOTEBOOK).run()
    first = project.record
    for given in ({"day": date(2025, 3, 1)}, {"until": "2020-01-01"}, {"size": 2}):
        stale = staleness(project.path, first, **given).steps
        assert stale == {"report": f"the parameter '{next(iter(given))}' changed"}
        assert list(project.run(given)) == ["report"]
    monkeypatch.setenv("STAGE", "test")
    assert list(project.run()) == ["report"]
    assert (project.record.parameters["stage"], project.record.metrics["total"]) == ("test", 1428)
    assert project.run() == {}
    assert project.record.parameters["stage"] == "test"
    project.edit("day = date(2025, 1, 1)", "day = '2025-01-01'")
    project.run(status="failed")


def test_a_variable_still_counts_for_a_step_that_looks_it_up_after_a_default(project, monkeypatch):
    project.write(
        "--- parameters\nimport os\nfrom datetime import time\nstage = os.environ.get('STAGE', 'dev')\n"
        "at = time(1, fold=1)\n--- step:other\nx = 1\n--- step:own\nprint(x, os.getenv('STAGE'), at.fold)"
    ).run()
    monkeypatch.setenv("STAGE", "test")
    assert list(project.run()) == ["own"]
    assert project.printed == "1 test 1"


@pytest.mark.parametrize("engine", ["isolated", "dask-own"], indirect=True)
def test_on_other_engines(engine):
    assert engine.run(NOTEBOOK, GIVEN).metrics == {"total": 3435}


def test_a_pod_evaluates_the_default_and_converts_the_input(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGE", "a")
    assert pods_in(tmp_path)(NOTEBOOK, day="2025-03-01", folder="abc", size="5") == {"total": 3135}


def test_a_package_has_the_file_that_a_default_names_although_its_folder_is_too_large(project):
    project.write(
        "--- parameters\nimport os\npath = os.path.join('data', 'a.csv')\n"
        "--- step:read\nopen(path).read()\n--- file:data/a.csv\n1"
    )
    (project.folder / "data/large.bin").write_bytes(os.urandom(3_000_000))
    assert bundle_for(project.pipeline).files == ["data/a.csv"]


def test_a_restored_kernel_has_the_typed_values(project):
    project.write(NOTEBOOK)
    with new_kernel(project.folder) as kernel:
        assert kernel.restore(project.path, GIVEN)["status"] == "restored"
        assert kernel.value("total") == 3435


def test_a_sweep_searches_and_holds_them(project):
    spaces = space("day", "categorical", "2025-02-01", "2025-03-01"), space("size", "int", min=1, max=1)
    project.write(NOTEBOOK, katib_metadata=search(*spaces, metric="total"))
    trials = project.pipeline.sweep({"folder": Path("abc"), "stage": "prod"}).trials
    assert sorted(trial.metrics["total"] for trial in trials) == [2431, 3431]


def test_a_value_from_or_for_a_secret_variable_is_not_stored(project, monkeypatch):
    project.write(
        "--- parameters\nimport os\nkey = os.environ['API_TOKEN']\n--- step:use\nprint(len(key), key)"
    )
    project.run({"key": "given-hunter2"})
    assert (project.record.parameters, project.printed[:2]) == ({"key": "[secret]"}, "13")
    monkeypatch.setenv("API_TOKEN", "set-hunter2")
    project.run()
    assert (project.record.parameters, project.printed[:2]) == ({"key": "[secret]"}, "11")
    files = [path for path in (project.folder / ".kale").rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []
