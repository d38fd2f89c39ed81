"""Runs, collected folders and pod logs from release 0.1, whose failures have no codes.

release_0_1.json holds files that this release wrote, and what its own `diagnose` made of them. Only the
files that tell of the failures were kept, and the paths in them were replaced.
"""

import json
from pathlib import Path

import pytest

from kale_ext.diagnosis.diagnose import diagnose
from kale_ext.diagnosis.evidence.migration import upgraded_record
from kale_ext.model.run import Failure, RunRecord, StepRecord
from kale_ext.util.json_codec import encode

CASES = json.loads(Path(__file__).with_name("release_0_1.json").read_text())
NO_WORKER = "For 30 s, the Dask cluster has had no live worker with cpu=0.5."
JOINED = "tcp://w:1: It joined during the run, with another Python or other packages."


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_diagnosis_is_the_one_that_the_release_gave(tmp_path, case):
    for name, text in case["files"].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    diagnosis = diagnose(tmp_path / case["source"])

    assert diagnosis.causes
    assert encode(diagnosis.causes) == case["causes"]
    assert diagnosis.affected == case["affected"]
    assert [each.step for each in diagnosis.unexplained] == case["unexplained"]


@pytest.mark.parametrize(
    ("kind", "message", "code", "details"),
    [
        (
            "engine",
            f"{NO_WORKER} {JOINED}",
            "dask-no-worker",
            {"wanted": "cpu=0.5", "mismatched": "tcp://w:1"},
        ),
        (
            "handover",
            "'f' holds a function that step 'a' made under Python 3.11, and this pod has 3.12. "
            "Give both images the same Python.",
            "python-mismatch",
            {"value": "'f'", "made": "3.11", "used": "3.12"},
        ),
        (
            "handover",
            "The saved value of 'x' cannot be read: blob 0f is not in the store.",
            "saved-value-lost",
            {"blob": "0f"},
        ),
        (
            "handover",
            "The plan did not foresee that step 'b' needs 'x'. Use that name openly there.",
            "unforeseen-input",
            {"value": "'x'"},
        ),
        ("exception", "ValueError: 'x' holds a lock, which cannot be saved, so it goes", "exception", {}),
        ("exception", "Odd: 'x' holds a lock, which cannot be saved, so it goes", "exception", {}),
        ("engine", "The run could not go on: it broke", "", {}),
    ],
)
def test_sentences_that_the_stored_cases_lack(kind, message, code, details):
    record = RunRecord("id", "n.ipynb", "local", "", steps=[StepRecord("a", error=Failure(kind, message))])
    assert upgraded_record(record).steps[0].error == Failure(kind, message, code=code, details=details)
