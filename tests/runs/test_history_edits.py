"""Naming, pinning and deleting runs, and what a renamed notebook may reuse."""

import io
import json

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from kale_ext.runs.history import read_log
from kale_ext.store.upkeep import keep_within_budget
from support.notebooks import write_notebook

pytestmark = pytest.mark.slow

SUMS = """
--- pipeline-parameters
size = 3
--- step:make
numbers = list(range(size))
print("made")
--- step:add
total = sum(numbers)
--- pipeline-metrics
print(total)
"""


@pytest.fixture
def runs_command(project, capsys):
    def call(*words):
        status = main(["runs", str(project.path), *words])
        return status, "".join(capsys.readouterr())

    return call


def test_a_pinned_run_stays_listed_and_keeps_its_values(project, runs_command):
    pipeline = project.write(SUMS).pipeline
    pinned, named = pipeline.run(), pipeline.run({"size": 4})
    assert runs_command("--pin", pinned.id[-6:])[0] == 0
    assert pipeline.label_run(name=" <b>four</b>\n\x1b[2J ").name == "<b>four</b> [2J"
    assert runs_command("--name", pinned.id, "baseline")[0] == 0
    assert "(pinned) baseline" in runs_command("--limit", "1")[1]
    with pytest.raises(UsageError, match="at most 100"):
        pipeline.label_run(name="x" * 101)

    keep_within_budget(project.folder / ".kale", 0, spare_since=2e10)
    assert any("is pinned" in notice for notice in pipeline.gc(0, drop_kept=True).notices)
    assert pipeline.load("numbers", "baseline") == [0, 1, 2]
    with pytest.raises(UsageError, match="removed to free space"):
        pipeline.load("numbers", named.id)
    assert [run.name for run in pipeline.runs()] == ["<b>four</b> [2J", "baseline"]
    with pytest.raises(UsageError, match="Unpin it first"):
        pipeline.delete_run("baseline")
    assert runs_command("--unpin", "baseline")[0] == 0
    assert pipeline.gc(0).runs == [pinned.id]


def test_deleting_asks_first_and_leaves_what_came_from_the_run(project, runs_command, monkeypatch):
    pipeline = project.write(SUMS).pipeline
    origin, cached = pipeline.run(), pipeline.run()
    status, said = runs_command("--delete", origin.id)
    assert (status, "add --yes" in said) == (2, True)
    for answer, left in (("\n", 2), ("y\n", 1)):
        terminal = io.StringIO(answer)
        terminal.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", terminal)
        assert runs_command("--delete", origin.id)[0] == 0
        assert len(pipeline.runs()) == left

    pipeline.gc()
    assert pipeline.load("numbers", cached.id) == [0, 1, 2]
    assert read_log(project.path, cached.id, "make")["stdout"] == "made\n"
    assert pipeline.report().steps[0].origin == origin.id
    assert (project.run(), project.record.metrics) == ({}, {"total": 3})
    assert runs_command("--delete", "", "--yes")[0] == 2


def test_a_renamed_notebook_reuses_all_but_the_steps_that_used_its_name(project, capsys):
    project.write(
        SUMS + "--- step:listing\nimport glob\nprint(glob.glob('*.ipynb'))"
        "\n--- step:itself\nimport os\nprint(os.path.exists('notebook.ipynb'))"
    ).run()
    assert project.run() == {}
    project.path = project.path.rename(project.folder / "renamed.ipynb")
    assert project.run().keys() == {"listing", "itself"}
    assert "['renamed.ipynb']False" in project.printed.replace("\n", "")

    new = write_notebook(project.folder, SUMS)
    assert {step.status for step in Pipeline.open(new).run().steps} == {"succeeded"}
    new.unlink()
    assert main(["runs", str(project.path), "--json"]) == 0
    out, errors = capsys.readouterr()
    assert [run["notebook"] for run in json.loads(out)["runs"]] == ["renamed.ipynb", *["notebook.ipynb"] * 2]
    assert "An earlier notebook.ipynb has left 1 run" in errors
    assert main(["runs", str(project.path), "--adopt", str(new)]) == 0
    assert len(project.pipeline.runs()) == 4
