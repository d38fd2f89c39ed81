"""A sweep on a Dask cluster."""

import pytest

from kale_ext import Pipeline
from support.notebooks import write_notebook
from support.sweeping import search, space

# Traces leave `__pycache__` out, so the trials can meet there without taking turns.
NOTEBOOK = """\
--- imports
import os, time
--- pipeline-parameters
n = 0
--- step:prepare
!true
base = [3] * 500
--- step:fit
worker = "ab".index(os.environ["WORKER"])
os.mkdir(f"MEETING/{n}")
for _ in range(1200):  # All of the cluster's three threads must have a trial.
    if len(os.listdir("MEETING")) >= 3:
        break
    time.sleep(0.05)
else:
    raise TimeoutError
loss = abs(n - base[-1])
--- pipeline-metrics
print(loss)
print(worker)
"""


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["dask-folder"], indirect=True)
def test_trials_run_at_the_same_time_on_both_workers(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("kale_ext.sweeps.prepare.may_have_effects", lambda pipeline: False)
    (meeting := tmp_path / "__pycache__").mkdir()
    metadata = search(space("n", "int", min=1, max=4), objective={"additionalMetricNames": ["worker"]})
    text = NOTEBOOK.replace("MEETING", str(meeting))
    pipeline = Pipeline.open(write_notebook(engine.folder, text, katib_metadata=metadata))
    record = pipeline.sweep(**engine.options)

    assert [trial.metrics.get("loss") for trial in record.trials] == [2, 1, 0, 1], record
    assert {trial.metrics["worker"] for trial in record.trials} == {0, 1}
    assert sorted(run.steps[0].status for run in pipeline.runs()) == ["cached"] * 3 + ["succeeded"]
