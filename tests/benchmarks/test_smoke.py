"""That the benchmarks still run, and refuse what they should. Nothing here depends on a time."""

import json
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace

import pytest

from kale_ext.cli.main import main
from support.paths import PROJECT

pytestmark = pytest.mark.slow

# The real workloads take minutes, so the smoke test shortens them.
PROGRAM = """
import sys
from benchmarks import __main__, analyses
analyses._STEPS = 3
sys.exit(__main__.main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_rows_are_measured_and_a_failure_is_reported_instead_of_timed():
    options = ["--only", "check", "--only", "compile", "--rounds", "1", "--json", "--peer", sys.executable]
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *options], cwd=PROJECT, capture_output=True, text=True
    )
    report = json.loads(done.stdout)
    assert [row["work"] for row in report["rows"]] == ["`check` chain2000: time", "`check` chain2000: memory"]
    assert report["rows"][0]["samples"]["ours"]["weighed"]["peak"]["tree"] > 5e6
    assert "kubeflow-kale" in report["failures"]["compile"]  # This Python is not a peer.
    assert done.returncode == 1


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_the_rows_on_dask_compare_the_same_work(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(PROJECT)
    from benchmarks import measuring, on_dask, rows

    def once_each(rounds, *trials):  # With made-up times, as a few steps are quicker than the noise.
        samples = [replace(trial(False), seconds=n + 1) for n, trial in enumerate(trials)]
        return [measuring.Series(sample, [sample]) for sample in samples]

    def run_here(command, folder, weigh):  # A new process would take seconds to import Dask.
        assert main([str(word) for word in command[1:]]) == 0
        return measuring.Sample(), capsys.readouterr().out

    monkeypatch.setattr(on_dask, "run_command", run_here)
    monkeypatch.setattr(on_dask, "interleave", once_each)
    monkeypatch.setattr(on_dask, "_cluster", lambda folder, workers: nullcontext(cluster.address))
    for name, value in {"_SHORT": 1, "_LONG": 2, "_TRIALS": 2, "_SWEEPS": on_dask._SWEEPS[1:]}.items():
        monkeypatch.setattr(on_dask, name, value)
    setup = rows.Setup(tmp_path, 1, None)
    (step,), (sweep,) = on_dask.step(setup), on_dask.sweep(setup)

    assert [series.weighed.metric for series in step.samples.values()] == [1, 2, 1, 2]
    assert [series.weighed.metric for series in sweep.samples.values()] == [5 + 6] * 2
    assert (step.figure, sweep.figure) == (1, 2)
