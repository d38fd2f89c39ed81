"""The store keeps itself within its budget, and what it leaves alone."""

import json
import os
import time

import pytest

from kale_ext import UsageError
from kale_ext.store.blobs import Blobs
from kale_ext.store.disk_usage import DiskUsage
from kale_ext.store.gc import collect
from kale_ext.store.project import LOCK_FILE
from kale_ext.store.upkeep import keep_within_budget
from kale_ext.util.file_lock import holding

NOTEBOOK = """
--- pipeline-parameters
fill = 0
--- step:make
data = bytes([fill]) * 1_000_000
best = [fill + 100] * 100_000
score = fill
--- step:use
print(len(data))
--- pipeline-metrics
print(score)
"""


def aged(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


@pytest.mark.slow
def test_runs_keep_the_store_within_its_budget(project, monkeypatch):
    project.write(NOTEBOOK).run({"fill": 1}, keep=["best"])
    kept = project.record.id
    project.run({"fill": 2})
    monkeypatch.setenv("KALE_EXT_STORE_SIZE", "1.5MB")
    time.sleep(0.1)  # What was used just before a run began is spared, as file times are coarse.
    project.run({"fill": 3})
    deadline = time.monotonic() + 60
    while DiskUsage(project.folder / ".kale").size > 1_500_000:
        assert time.monotonic() < deadline
        time.sleep(0.05)

    pipeline = project.pipeline
    assert [run.metrics for run in pipeline.runs()] == [{"score": 3}, {"score": 2}, {"score": 1}]
    assert pipeline.load("data")[0] == 3
    assert "keeps best" in pipeline.gc(0).notices[0]
    assert pipeline.load("best", kept)[0] == 101
    assert pipeline.gc(0, drop_kept=True).runs == [kept]


def test_a_budget_that_is_no_size_is_refused(project, monkeypatch):
    monkeypatch.setenv("KALE_EXT_STORE_SIZE", "plenty")
    with pytest.raises(UsageError, match="KALE_EXT_STORE_SIZE cannot be used: 'plenty' is not a size"):
        project.write(NOTEBOOK).run()


def test_a_run_that_did_not_record_what_it_kept_goes_only_on_request(tmp_path):
    run = tmp_path / "runs" / "20250101-000000-abcdef"
    run.mkdir(parents=True)
    for name in ("run.json", "groundwork.json"):
        (run / name).write_text("{}")
        aged(run / name, 400)
    keep_within_budget(tmp_path, 0, time.time())
    assert (run / "groundwork.json").exists()
    assert collect(tmp_path, 0, dry_run=False).runs == [run.name]


def test_cached_statements_go_with_their_blobs_the_least_recently_used_first(tmp_path):
    statements = tmp_path / "cache" / "notebook.ipynb" / "statements"
    for days, name in ((2, "old"), (1, "new")):
        digest = Blobs([tmp_path / "blobs"]).put(name.encode() * 1000)
        aged(tmp_path / "blobs" / digest, 3)
        entry = statements / f"{days:016x}" / f"{name}.json"
        entry.parent.mkdir(parents=True)
        entry.write_text(json.dumps({"blobs": [digest]}))
        aged(entry, days)
    (statements / "times.json").write_text("{}")

    assert collect(tmp_path, 4000, dry_run=False).entries == 1
    assert sorted(path.name for path in statements.rglob("*")) == [f"{1:016x}", "new.json", "times.json"]
    assert [path.name for path in (tmp_path / "blobs").iterdir()] == [digest]


def test_a_journal_of_verify_goes_only_on_request(tmp_path):
    journals = [tmp_path / "verify" / "notebook.ipynb" / name for name in ("old", "recent")]
    for journal, days in zip(journals, (40, 1), strict=True):
        journal.mkdir(parents=True)
        (journal / "before").write_text("the only copy")
        aged(journal, days)
    keep_within_budget(tmp_path, 0, time.time())
    assert [journal.exists() for journal in journals] == [True, True]
    assert collect(tmp_path, 0, dry_run=False).notices == [
        f"Removed {journal}, which a verify left behind." for journal in journals
    ]
    assert not journals[1].exists()


@pytest.mark.slow
@pytest.mark.parametrize("tag", ["functions", "step:define"])
def test_a_kept_variable_keeps_the_globals_that_its_methods_read(project, tag):
    project.write(f"""
--- {tag}
class Model:
    def at(self, index):
        return table[index]
--- step:make
table, other = bytes([7]) * 500_000, bytes([8]) * 500_000
--- step:fit
model = Model()
print(model.at(0), len(other))
""").run(keep=["model"])

    pipeline = project.pipeline
    assert pipeline.gc(0).freed > 500_000
    assert pipeline.load("model").at(3) == 7


def test_upkeep_spares_what_a_sweep_in_progress_has_made(tmp_path):
    blob = aged(tmp_path / "blobs" / Blobs([tmp_path / "blobs"]).put(bytes(1000)), 1)
    (lock := tmp_path / "sweeps" / "20250101-000000-abcdef" / LOCK_FILE).parent.mkdir(parents=True)
    with holding(lock):
        aged(lock, 2)
        keep_within_budget(tmp_path, 0, time.time())
        assert blob.exists()
    keep_within_budget(tmp_path, 0, time.time())
    assert not blob.exists()
