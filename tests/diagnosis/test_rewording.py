"""A diagnosis goes by the codes and details of our failures, so rewording their messages changes nothing."""

import json
from dataclasses import replace
from typing import get_args

import pytest

from kale_ext import Pipeline
from kale_ext.diagnosis.evidence.from_run import incident_of
from kale_ext.diagnosis.evidence.models import Evidence
from kale_ext.diagnosis.root_cause import diagnose
from kale_ext.diagnosis.rule_loader import rules_with
from kale_ext.model.run import Failure, FailureCode
from support.notebooks import write_notebook
from support.paths import PROJECT
from support.side_by_side import ALL_AT_ONCE, independent

OTHER_WORDS = "Other words"
NOTEBOOK = """
    --- imports
    import ctypes, os, signal, sys, time
    --- step:hungry limit:memory:50Mi
    big = b'x' * 150_000_000; time.sleep(9)
    --- step:slow limit:runtime:200ms
    time.sleep(60)
    --- step:segfault
    ctypes.string_at(0)
    --- step:killed
    os.kill(os.getpid(), signal.SIGUSR1)
    --- step:leaves
    sys.exit(3)
    --- step:quits
    os._exit(4)
    --- step:forgets
    if len(''):
        score = 1
    --- pipeline-metrics
    print(score)
    """
RULES = """
[[rule]]
code = "by-details"
when = { failure = "killed-by-signal", details.signal = "SIGUSR1" }
message = "The batch system sent {details.signal}. It used {details.used}."
remedy = "Use the long queue."

[[rule]]
code = "by-text"
when = { kind = "memory", text = 'its limit is (?P<limit>\\w+)' }
message = "It had {limit}."
remedy = "Ask for more."
"""


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    pipeline = Pipeline.open(write_notebook(tmp_path_factory.mktemp("rewording"), independent(NOTEBOOK)))
    run = pipeline.prepare(**ALL_AT_ONCE)
    run.execute()
    return pipeline, run.folder / "run.json"


def causes_of(failure):
    evidence = Evidence(None, "failed", incidents=[incident_of("a", failure, {})])
    return diagnose(evidence, rules_with([])).causes


def test_a_real_run_has_the_same_causes_in_other_words(failed_run):
    pipeline, file = failed_run
    before, original = pipeline.diagnose(), file.read_text()
    record = json.loads(original)
    for step in record["steps"]:
        for failure in (step["error"], *step["retried"]):
            failure["message"] = OTHER_WORDS
    record["notices"] = [OTHER_WORDS for _ in record["notices"]]
    try:
        file.write_text(json.dumps(record))
        after = pipeline.diagnose()
    finally:
        file.write_text(original)

    codes = ["out-of-memory", "timeout", "crash", "killed-by-signal", "exited", "exited", "missing-metric"]
    assert [cause.code for cause in before.causes] == codes
    assert (after.affected, after.unexplained) == (before.affected, [])
    for old, new in zip(before.causes, after.causes, strict=True):
        quotes_the_failure = old.code in ("exited", "missing-metric")
        message = f"{OTHER_WORDS}." if quotes_the_failure else old.message
        assert replace(new, evidence=(), chain=()) == replace(old, message=message, evidence=(), chain=())


def test_a_users_rules_match_by_details_and_by_text_and_kind(failed_run, tmp_path):
    (tmp_path / "mine.toml").write_text(RULES)
    causes = {cause.code: cause for cause in failed_run[0].diagnose(rules=[tmp_path / "mine.toml"]).causes}
    assert (causes["by-text"].step, causes["by-text"].message) == ("hungry", "It had 50Mi.")
    assert causes["by-details"].message == "The batch system sent SIGUSR1."


@pytest.mark.parametrize(
    ("code", "details", "cause"),
    [
        ("killed-by-signal", {"signal": "SIGKILL", "sender": "oom-killer"}, "out-of-memory"),
        ("killed-by-signal", {"signal": "SIGXCPU"}, "timeout"),
        ("killed-by-signal", {"signal": "SIGXFSZ"}, "file-too-large"),
        ("cannot-start", {"status": "1"}, "cannot-start"),
        ("dask-worker-lost", {"worker": "tcp://w"}, "dask-worker-lost"),
        ("dask-no-worker", {"wanted": "gpu=1"}, "dask-no-worker"),
        ("dask-no-worker", {"wanted": "gpu=1", "mismatched": "tcp://w"}, "version-mismatch"),
        ("python-mismatch", {"made": "3.11", "used": "3.12"}, "version-mismatch"),
        ("unsaveable-value", {"value": "'x'", "holds": "a generator"}, "unsaveable-value"),
        ("unsaveable-value", {"value": "'x'", "holds": "a Model (ImportError: no)"}, "version-mismatch"),
        ("saved-value-lost", {}, "saved-value-lost"),
        ("out-of-order", {}, "out-of-order"),
        ("unforeseen-input", {}, "out-of-order"),
        ("package-install", {"packages": "acme==9"}, "package-install"),
        ("run-killed", {}, "run-killed"),
    ],
)
def test_code_and_details_are_enough(code, details, cause):
    failure = Failure("engine", OTHER_WORDS, code=code, details=details)
    assert [each.code for each in causes_of(failure)] == [cause]


def test_a_pod_that_lacks_a_librarys_state_is_told_to_run_locally_once():
    failure = Failure("handover", OTHER_WORDS, code="unsaveable-value", details={"library": "the library x"})
    (cause,) = causes_of(failure)
    assert "the state of the library x" in cause.message and "local engine" in cause.remedy


def test_a_familiar_sentence_under_another_code_is_no_cause():
    assert causes_of(Failure("engine", "The step's process was killed by SIGSEGV.", code="run-error")) == []


def test_the_built_in_rules_and_the_manual_know_the_failure_codes():
    codes = set(get_args(FailureCode)) - {""}
    patterns = [when["failure"] for rule in rules_with([]) for when in rule.when if "failure" in when]
    asked_about = {code for each in patterns for code in each.pattern.strip("^(?:)$").split("|")}
    assert asked_about and asked_about <= codes
    manual = (PROJECT / "docs" / "reference" / "diagnosis.md").read_text().partition("### Failures")[2]
    assert {code for code in codes if f"`{code}`" not in manual} == set()
