"""Whether a sweep that has ended can be resumed or extended."""

import pytest

from kale_ext.api.pipeline import Pipeline
from kale_ext.model.sweep import Trial
from kale_ext.sweeps.resume_check import resume_check
from kale_ext.sweeps.stopping import final_status
from support.notebooks import write_notebook
from support.sweeping import search, space

TEXT = """
--- pipeline-parameters
x = 0
big = 1
api_token = ""
--- step:fit
loss = x + big + len(api_token)
--- pipeline-metrics
print(loss)
"""


@pytest.fixture
def opened(tmp_path):
    def open_with(text=TEXT, **more):
        metadata = search(space("x", "int", min=1, max=3), **{"maxTrialCount": 2} | more)
        return Pipeline.open(write_notebook(tmp_path, text, katib_metadata=metadata))

    return open_with


def ended(pipeline, statuses, parameters=None, seed=None):
    """The record of a sweep whose trials ended so. No trial is run."""
    sweep = pipeline.prepare_sweep(parameters or {}, seed=seed)
    sweep.discard()
    record = sweep.record
    record.trials = [Trial(f"t{x}", status, {"x": x}, {"loss": x}) for x, status in enumerate(statuses, 1)]
    record.best = "t1"
    record.status, record.reason = ("cancelled", "") if "Killed" in statuses else final_status(record, False)
    return record


@pytest.mark.parametrize(
    ("statuses", "then", "now", "action", "reason"),
    [
        ("Succeeded Killed", {}, {}, "resume", ""),
        ("Succeeded Killed", {}, {"text": TEXT.replace("x +", "x -")}, None, "has changed"),
        ("Succeeded Killed", {}, {"text": TEXT.replace("big = 1", "big = 2")}, None, "has changed"),
        ("Succeeded Killed", {}, {"text": TEXT.replace("x +", "y +")}, None, "has errors"),
        ("Succeeded Succeeded", {}, {}, None, "raise the number"),
        ("Succeeded Succeeded", {}, {"maxTrialCount": 3}, "extend", ""),
        ("Succeeded Succeeded", {}, {"maxTrialCount": 3, "objective": {"goal": 1}}, None, "goal of 1"),
        ("Succeeded " * 3, {"maxTrialCount": 3}, {"maxTrialCount": 9}, None, "no other point"),
        ("Failed", {"maxFailedTrialCount": 0}, {"maxFailedTrialCount": 0}, None, ""),
        ("Failed", {"maxFailedTrialCount": 0}, {"maxFailedTrialCount": 1}, "resume", ""),
    ],
)
def test_a_sweep_goes_on_only_if_a_trial_would_start(opened, statuses, then, now, action, reason):
    record = ended(opened(**then), statuses.split())
    check = resume_check(opened(**now), record, {})
    assert check.action == action
    assert reason in check.reason if reason else not check.reason


def test_a_sweep_goes_on_with_its_own_values_and_needs_its_secrets_again(opened):
    pipeline = opened()
    record = ended(pipeline, ["Killed"], {"big": 2**60 + 1, "api_token": "hunter22"}, seed=7)
    assert "Enter it under Parameters" in resume_check(pipeline, record, {}).reason
    assert "has changed" in resume_check(pipeline, record, {"api_token": "another"}).reason
    check = resume_check(pipeline, record, {"api_token": "hunter22", "big": "5"})
    assert (check.action, check.seed) == ("resume", 7)
    assert check.parameters == {"big": str(2**60 + 1), "api_token": "hunter22"}
