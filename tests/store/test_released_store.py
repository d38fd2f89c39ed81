"""A store that release 67c94d2 wrote still opens, and gives the answers that the release gave.

`released/make_store.py` made the archive and the answers. Neither is to be made again with later code.
"""

import json
import lzma
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.libraries import calls
from kale_ext.libraries.call_effects import CallEffect
from kale_ext.reports.run_reader import read_past_run
from kale_ext.reports.value_previews import value_preview
from kale_ext.runs.history import read_log
from kale_ext.runs.load_into_kernel import loading_code
from kale_ext.store.attempt import Attempt
from kale_ext.store.project import ProjectStore
from kale_ext.store.variables import SavedVariables
from kale_ext.sweeps.history import list_sweeps
from kale_ext.worker.errors.data_summary import earlier_versions
from kale_ext.worker.process_state.modules import Unpatched
from kale_ext.worker.process_state.settings import Removed
from kale_ext.worker.serialization.heap import Heap
from kale_ext.worker.serialization.legacy_names import GLOBALS
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.stable_names import STABLE_NAMES
from store.released import questions
from support.programs import require_package

RELEASED = Path(__file__).parent / "released"
ANSWERS = json.loads(lzma.decompress((RELEASED / "answers.json.xz").read_bytes()))
RUNS = ANSWERS["runs"]
TEN_YEARS = 10 * 365 * 24 * 3600

same_python = pytest.mark.skipif(
    list(sys.version_info[:2]) != ANSWERS["python"],
    reason="functions are saved as bytecode, and the store is of Python {}.{}".format(*ANSWERS["python"]),
)


def unpack(folder):
    with tarfile.open(RELEASED / "project.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    # `gc` spares files that are newer than its start, so they must be old by any machine's clock.
    for path in folder.rglob("*"):
        modified = path.stat().st_mtime - TEN_YEARS
        os.utime(path, (modified, modified))
    return folder


def enter(root, monkeypatch):
    monkeypatch.setenv("KALE_EXT_KEY_FILE", str(root / "key"))
    monkeypatch.chdir(root / "project")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture
def pipeline(unpacked, monkeypatch):
    """The old project, as the current folder. Tests share it, so none may run it."""
    enter(unpacked, monkeypatch)
    # Plans and lineage are analysed anew, and the release took a weak reference for a saveable value.
    monkeypatch.setitem(calls._TABLE, "weakref.ref", CallEffect("holder"))
    calls.function_effect.cache_clear()
    yield Pipeline.open("analysis.ipynb")
    calls.function_effect.cache_clear()
    sys.modules.pop("released_helpers", None)


def without_new_fields(found, recorded):
    if isinstance(found, dict) and isinstance(recorded, dict):
        return {key: without_new_fields(found[key], recorded[key]) for key in recorded if key in found}
    if isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        return list(map(without_new_fields, found, recorded))
    return found


def check_and_drop_step_times(found, recorded):
    """The release's report gave a step the launch of its process, and a cached one an earlier run's times."""
    in_record = {step["name"]: step["seconds"] for step in (*found["run"]["setup"], *found["run"]["steps"])}
    for step, earlier in zip(found["steps"], recorded["steps"], strict=True):
        if step["origin"]:
            assert step["saved_seconds"] == pytest.approx(earlier["seconds"], abs=1e-3)
        else:
            assert step["phases"]["code"] == earlier["phases"]["code"]
        assert step["seconds"] == in_record[step["name"]] or step["status"] == "cancelled"
        for key in ("seconds", "phases", "stretches", "critical", "cpu_seconds", "memory"):
            del earlier[key]
    del recorded["phases"], recorded["critical_path"]


def without_step_times(page):
    """A page's words without the sections about times, and with metrics named as they are now."""
    page = re.sub(r" critical path .*?(?= Parameters | Graph )", "", page, count=1)
    page = re.sub(r" cached work .*?(?= Parameters | Graph )", "", page, count=1)
    page = re.sub(r" Graph The critical path .*? Source cell 1 ", " ", page)
    return page.replace("group-count", "group_count")


def saved_variables(pipeline, kind):
    store = ProjectStore(pipeline.path)
    return SavedVariables.of(store, store.run(RUNS[kind]))


@pytest.mark.parametrize("name", ANSWERS["commands"])
def test_a_command_gives_the_same_json(pipeline, name):
    recorded = ANSWERS["commands"][name]
    found = questions.command(recorded["line"])
    if name == "plan":  # The wording of a diagnostic is free to change.
        for diagnostic in recorded["json"]["diagnostics"]:
            diagnostic.pop("message", None)
    if "critical_path" in recorded["json"]:
        check_and_drop_step_times(found["json"], recorded["json"])
    if name == "plan":  # That release did not let a run set a computed default.
        found["json"]["parameters"] = [each for each in found["json"]["parameters"] if not each["computed"]]
    assert without_new_fields(found["json"], recorded["json"]) == recorded["json"]
    assert found["status"] == recorded["status"]


def test_the_files_in_a_manifest_without_traces_become_traces(pipeline, tmp_path):
    released = next(Path(".kale/runs", RUNS["succeeded"]).glob("*-objects/manifest.json"))
    untraced = json.loads(released.read_bytes()) | {"traces": None, "files_read": ["data.csv"]}
    (tmp_path / "manifest.json").write_text(json.dumps(untraced))
    traces = Attempt(tmp_path).manifest().traces
    assert (traces.paths_read(), traces.paths_written()) == ({"data.csv"}, {"note.txt"})


def test_the_plan_has_the_learned_dependency(pipeline):
    assert ("unseen", "count") in [(edge.source, edge.target) for edge in pipeline.plan.edges]


@pytest.mark.parametrize("kind", RUNS)
def test_a_run_has_the_same_page_variables_and_logs(pipeline, kind):
    run = RUNS[kind]
    assert without_step_times(questions.page_text(run)) == without_step_times(ANSWERS["pages"][kind])
    assert questions.variables(pipeline, run) == ANSWERS["variables"][kind]
    for step, log in ANSWERS["logs"][kind].items():
        assert read_log(pipeline.path, run, step) == log


@same_python
@pytest.mark.parametrize("kind", ["succeeded", "cached", "killed"])
def test_values_load_as_signed(pipeline, kind):
    for name, (expression, result) in ANSWERS["values"].items():
        assert questions.probe(expression, name, pipeline.load(name, RUNS[kind])) == result


def test_plain_data_loads_on_any_python(pipeline):
    for name in ("numbers", "shared", "large", "frame", "log"):
        expression, result = ANSWERS["values"][name]
        assert questions.probe(expression, name, pipeline.load(name, RUNS["succeeded"])) == result


@pytest.mark.slow
def test_tensors_load(pipeline):
    require_package("torch")
    expression, result = ANSWERS["tensors"]
    assert questions.probe(expression, "tensors", Pipeline.open("tensors.ipynb").load("tensors")) == result


def test_nothing_loads_with_another_key(pipeline, monkeypatch, tmp_path):
    monkeypatch.setenv("KALE_EXT_KEY_FILE", str(tmp_path / "key"))
    with pytest.raises(UsageError, match="not signed as yours"):
        pipeline.load("numbers", RUNS["succeeded"])


@same_python
def test_values_load_into_a_kernel(pipeline):
    code = loading_code(pipeline.path, RUNS["failed"], "train", before=True)
    for expression, _ in ANSWERS["values"].values():
        code += f"\nprint(); print(repr(({expression})), end='')"
    printed = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True)
    results = [result for _, result in ANSWERS["values"].values()]
    assert printed.stdout.splitlines()[-len(results) :] == results


def test_the_markers_of_process_state_load(pipeline):
    saved, heap = saved_variables(pipeline, "succeeded"), Heap(LibraryObjects())
    heap.begin(saved.state, saved.blobs, lambda replayable: [])
    targets = {name[1:]: saved.state.names[name] for name in saved.state.process_state_names()}
    assert heap.load(targets["environment variable: PAGER"]) is Removed
    assert heap.load(targets["patched: json:dumps"]) is Unpatched


def test_the_data_summary_loads_old_data_and_no_old_code(pipeline, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    saved = saved_variables(pipeline, "failed")
    task = SimpleNamespace(state=saved.state, memory_limit=None)
    summaries = list(earlier_versions(task, Heap(LibraryObjects()), saved.blobs))
    nans = {summary["part"]: summary["nan"] for summary in summaries if summary["type"] == "DataFrame"}
    assert nans == {"tables": 0, "change": 1}
    assert "callbacks" not in [summary["name"] for summary in summaries]


def test_the_store_uses_every_old_reducer(pipeline):
    assert set(GLOBALS.values()) <= STABLE_NAMES.keys()
    store = ProjectStore(Path("tensors.ipynb").absolute())
    pickles = []
    for saved in (saved_variables(pipeline, "succeeded"), SavedVariables.of(store, store.runs()[0])):
        segments = saved.state.segments.values()
        pickles += [saved.blobs.read(segment.blobs[0]) for segment in segments if segment.blobs]
    for module, name in GLOBALS:
        if name.startswith("_"):
            assert any(module.encode() in each and name.encode() in each for each in pickles), name


def test_the_notebook_runs_again_on_top_of_the_old_store(tmp_path, monkeypatch):
    enter(unpack(tmp_path), monkeypatch)
    pipeline = Pipeline.open("analysis.ipynb")
    before = {run.id for run in pipeline.runs()}
    record = pipeline.run()
    assert (record.status, record.metrics) == ("succeeded", {"score": 3.5, "group-count": 1})
    assert {step.reason_code for step in record.steps} == {"kale-ext", "uncacheable"}
    assert {run.id for run in pipeline.runs()} == {record.id, *before}
    assert pipeline.load("shared", RUNS["succeeded"]) == pipeline.load("shared", record.id)


@pytest.mark.slow
def test_the_old_sweep_keeps_its_trials_when_it_is_resumed(tmp_path, monkeypatch):
    enter(unpack(tmp_path), monkeypatch)
    pipeline = Pipeline.open("analysis.ipynb")
    (before,) = list_sweeps(pipeline.path)
    record = pipeline.sweep(resume="last")
    assert (record.id, record.status) == (before.id, "succeeded")
    assert record.trials[: len(before.trials)] == before.trials


def test_the_old_history_follows_a_rename(tmp_path, monkeypatch):
    enter(unpack(tmp_path), monkeypatch)
    old = Pipeline.open("analysis.ipynb")
    before = old.runs(), list_sweeps(old.path), old.plan.learned_dependencies
    renamed = Pipeline.open(old.path.rename("renamed.ipynb"))
    old.path.write_text('{"cells": []}')
    assert (renamed.runs(), list_sweeps(renamed.path), renamed.plan.learned_dependencies) == before
    assert all(before) and old.runs() == []


def test_an_edge_has_a_value_s_type_and_shape(pipeline):
    store = ProjectStore(pipeline.path)
    past = read_past_run(store, store.run(RUNS["succeeded"]))
    edges = [value_preview(past, "frame", *ends) for ends in (("tables", "change"), ("change", "train"))]
    assert [(each.type, each.shape) for each in edges] == [("DataFrame", [3, 2]), ("DataFrame", [3, 3])]
