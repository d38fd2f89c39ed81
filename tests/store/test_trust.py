"""Results count only if this user made them."""

import json
import os
import shutil
import sys

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from kale_ext.runs.load_into_kernel import loading_code
from kale_ext.store.sweeps import Sweeps
from kale_ext.store.trust.signing import KEY_VARIABLE
from kale_ext.util.file_state import ABSENT
from support.notebooks import write_notebook
from support.sweeping import search, space

# Whoever loads `thing` imports the module of its class.
TELLTALE = """
    --- step:make
    from telltale import Telltale
    thing, numbers = Telltale(), list(range(200))
    --- step:use
    print(len([thing]), sum(numbers))
"""
PLAIN = "--- step:make\nnumbers = list(range(200))\n--- step:use\nprint(sum(numbers))"


@pytest.fixture
def become(monkeypatch, tmp_path_factory):
    def another_user():
        key = tmp_path_factory.mktemp("user") / "state" / "key"
        monkeypatch.setenv(KEY_VARIABLE, str(key))
        return key

    return another_user


@pytest.mark.slow
def test_a_foreign_folder_can_be_read_and_nothing_of_it_is_unpickled(project, become, capsys):
    (project.folder / "telltale.py").write_text("class Telltale: pass")
    project.write(TELLTALE).run()
    project.run()
    run, pipeline, key = project.record.id, project.pipeline, become()

    assert len(pipeline.runs()) == len(pipeline.compare().runs) == 2
    assert {each.name for each in pipeline.variables()} == {"thing", "numbers"}
    assert pipeline.report().steps and pipeline.lineage("numbers") and pipeline.diagnose()
    assert "not signed as yours" in pipeline.preview().steps[0].reason
    for load in (lambda: pipeline.load("thing"), lambda: loading_code(project.path, run, "make", False)):
        with pytest.raises(UsageError, match=r"kale-ext trust notebook\.ipynb"):
            load()
    assert "telltale" not in sys.modules and not key.exists()

    pipeline.load("thing", trust=True)
    assert sys.modules.pop("telltale")
    assert main(["trust", str(project.path)]) == 0
    assert "Signed 2 runs and" in capsys.readouterr().out
    assert pipeline.load("numbers") == list(range(200))
    assert project.run() == {}
    assert key.stat().st_mode & 0o777 == 0o600

    become()
    assert ["not signed as yours" in reason for reason in project.run().values()] == [True, True]
    assert project.run() == {}


@pytest.mark.slow
def test_changed_and_unsigned_files_do_not_count(project):
    project.write(PLAIN).run()
    folder = project.folder / ".kale" / "runs" / project.record.id
    code = loading_code(project.path, project.record.id, "make", False)
    for file, change in [
        (folder / "groundwork.json", {"parameters": {"a": "print(1)"}}),
        (folder / project.record.steps[0].logs[0] / "manifest.json", {"seconds": 9}),
        (folder / "run.json", {"store": str(project.folder / "elsewhere")}),
    ]:
        before = file.read_text()
        file.write_text(json.dumps(json.loads(before) | change))
        with pytest.raises(UsageError, match="not signed"):
            project.pipeline.load("numbers")
        with pytest.raises(UsageError, match="not signed"):  # Changed after the server had checked it
            exec(code)
        file.write_text(before)

    # As the previous release left them
    (folder / "seals").unlink()
    for file in project.folder.glob(".kale/cache/*/*/*/entry.json"):
        file.write_text(
            json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "signature"})
        )
    assert "not signed" in project.pipeline.preview().steps[0].reason
    with pytest.raises(UsageError, match="not signed"):
        project.pipeline.load("numbers")
    assert main(["trust", str(project.path)]) == 0
    assert project.pipeline.load("numbers") and project.run() == {}

    for blob in project.folder.glob(".kale/blobs/*"):
        blob.write_bytes(b"cos\nabort\n(tR.".ljust(blob.stat().st_size))
    with pytest.raises(UsageError, match="damaged"):
        project.pipeline.load("numbers")


@pytest.mark.slow
def test_a_copys_values_load_and_its_steps_are_reused(project, tmp_path_factory):
    (project.folder / "data.txt").write_text("3")
    project.write("""
        --- step:relative
        number = int(open("data.txt").read())
        --- step:use
        print(number)
    """).run()
    copy = Pipeline.open(
        shutil.copytree(project.folder, tmp_path_factory.mktemp("to") / "c") / "notebook.ipynb"
    )
    assert copy.load("number") == 3
    assert {step.status for step in copy.run().steps} == {"cached"}


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no folder", "readable by all"])
def test_without_a_key_file_results_count_until_the_process_ends(project, become, fault, monkeypatch):
    key = become()
    if fault == "no folder":
        key.parent.touch()
    else:
        key.parent.mkdir()
        key.write_text("k" * 64)
        key.chmod(0o644)
    project.write(PLAIN).run()
    assert any(KEY_VARIABLE in notice for notice in project.record.notices)
    assert project.run() == {}
    assert main(["trust", str(project.path)]) == 2
    monkeypatch.setattr("kale_ext.store.trust.signing._keys", {})  # As in the next process
    assert "not signed" in project.pipeline.preview().steps[0].reason


@pytest.mark.slow
def test_a_foreign_record_does_not_choose_the_files_that_diagnosis_reads(project, tmp_path_factory):
    project.write(PLAIN).run()
    private = tmp_path_factory.mktemp("outside") / "private.txt"
    private.write_text("x")
    for file in project.folder.glob(".kale/runs/*/*/manifest.json"):
        manifest = json.loads(file.read_text())
        manifest["traces"]["found"][str(private)] = ABSENT
        file.write_text(json.dumps(manifest))
    project.edit("sum(numbers)", "sum(numbers) / 0")
    project.run(status="failed")
    assert [change.kind for change in project.pipeline.diagnose().changes] == ["code"]


def test_an_error_does_not_steer_the_terminal(project, capsys):
    assert main(["trust", str(project.folder / "\x1b]0;title\x07.ipynb")]) == 2
    assert "\x1b" not in capsys.readouterr().err


def test_gc_leaves_a_store_that_a_foreign_record_names(project, tmp_path_factory):
    blobs = tmp_path_factory.mktemp("store") / "blobs"
    blobs.mkdir()
    (blobs / "precious").touch()
    os.utime(blobs / "precious", (1, 1))
    project.write(PLAIN).run()
    for file in (*project.folder.rglob("run.json"), *project.folder.rglob("entry.json")):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"store": str(blobs.parent)}))
    assert project.pipeline.gc(0).runs
    assert sorted(path.name for path in blobs.parent.rglob("*")) == ["blobs", "precious"]


@pytest.mark.slow
def test_an_interrupted_sweep_of_someone_else_goes_on_only_by_name(tmp_path, become):
    text = "--- pipeline-parameters\nx = 1\n--- step:a\nloss = x\n--- pipeline-metrics\nprint(loss)"
    path = write_notebook(tmp_path, text, katib_metadata=search(space("x", "int", min=1, max=1)))
    theirs = Pipeline.open(path).sweep()
    theirs.status = "cancelled"
    Sweeps(path).save(theirs)

    def prepared(**options):
        sweep = Pipeline.open(path).prepare_sweep(**options)
        sweep.discard()
        return sweep.record

    assert prepared().id == theirs.id
    become()
    fresh = prepared()
    assert fresh.id != theirs.id and "not signed as yours" in fresh.notices[0]
    assert prepared(resume=theirs.id).id == theirs.id
