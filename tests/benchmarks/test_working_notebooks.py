"""That the working notebooks still run, at a tiny size, and that a wrong result is refused."""

import importlib
import sys
from dataclasses import replace

import pytest

from support.paths import PROJECT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

TINY = {"rows": 200, "training_rows": 100, "trees": 2, "forest": 2, "epochs": 1}


@pytest.fixture
def benchmarks(monkeypatch):
    """The package with all its modules. It is not installed, so it is found in the repository."""
    monkeypatch.syspath_prepend(PROJECT)
    importlib.import_module("benchmarks.__main__")
    return sys.modules["benchmarks"]


def tiny(benchmarks, name):
    return replace(
        next(each for each in benchmarks.working_notebooks.NOTEBOOKS if each.name == name), sizes=TINY
    )


@pytest.mark.slow
def test_each_edit_gets_a_row_with_memory_and_store(benchmarks, tmp_path):
    setup = benchmarks.rows.Setup(tmp_path, 1, None)
    first, edited = benchmarks.reruns.through_edits(tiny(benchmarks, "records"), setup)
    assert (first.work, edited.work) == ("records, first run", "records, edit the end")
    assert edited.samples["against"] is first.samples["against"]
    ours = edited.samples["ours"]
    assert ours.timed[0].results == ["result [('s49', 3472), ('s48', 3444), ('s47', 3416)]"]
    assert min(ours.weighed.peak.tree, edited.samples["against"].weighed.peak.tree) > 5e6
    assert ours.timed[0].stored > first.samples["ours"].timed[0].stored > 0
    assert " MB, stores " in benchmarks.rows.table([edited])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "results"), [("churn", 2), ("network", 3), ("regions", 10)])
def test_the_other_notebooks_run_after_their_edits(benchmarks, tmp_path, name, results):
    if name == "network":
        pytest.importorskip("torch")
    notebook = tiny(benchmarks, name)
    source = notebook.versions()[-1].replace("n_jobs=-1", "n_jobs=1")  # A pool takes seconds to start.
    sample = benchmarks.reruns.run_pipeline(source, notebook.prepare(tmp_path / name), weigh=False)
    assert len(sample.results) == results


@pytest.mark.parametrize(("ours", "theirs"), [(["result 1"], ["result 2"]), ([], [])])
def test_other_results_or_none_are_refused(benchmarks, ours, theirs):
    sample = benchmarks.measuring.Sample
    with pytest.raises(benchmarks.measuring.BenchmarkError):
        benchmarks.reruns.require_same_results("work", sample(results=ours), sample(results=theirs))


def test_the_marimo_notebook_has_the_code_of_churn(benchmarks):
    churn = benchmarks.working_notebooks.CHURN
    ported = churn.source("marimo").replace("_t0", "t0")
    compile(ported, "notebook.py", "exec")
    lines = [line for line in churn.source().splitlines() if not line.startswith("#")]
    # A score is assigned to a name inside the cached block, and put into `results` after it.
    assert [line for line in lines if line.split('"] = ')[-1] not in ported] == []
