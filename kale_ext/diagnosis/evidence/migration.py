"""Gives codes and details to failures from release 0.1, whose runs, evidence and pod logs have only messages.

The sentences here are that release's, and are frozen: do not follow a rewording. They cover the failures that
a built-in rule asks about. No other module of the diagnosis reads a sentence of ours.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kale_ext.diagnosis.evidence.models import ErrorSummary, Evidence, Incident
from kale_ext.diagnosis.evidence.tracebacks import TRACEBACK_START, from_message
from kale_ext.model.pod import LOG_RECORD_PREFIX, PodLogRecord
from kale_ext.model.run import Failure, FailureCode, PartKind, RunRecord, StepRecord
from kale_ext.util.json_codec import encode

_KILLED = r"was killed by (?P<signal>SIG\w+|signal \d+)(?P<sender>, from the out-of-memory killer)?"
# Each is matched at the start of a message, and its named groups are the details.
_SENTENCES: tuple[tuple[FailureCode, str], ...] = (
    ("exit-called", r"The step called exit\("),
    ("missing-metric", r"The step ended without a value for the metric '"),
    ("cannot-start", rf"The step's process could not start\.(?: It {_KILLED})?"),
    ("exited-early", r"The step's process exited early, with status (?P<status>\d+)"),
    ("killed-by-signal", rf"The step's process {_KILLED}"),
    (
        "memory-limit",
        r"The step was stopped: it used (?P<used>.+) of memory, and its limit is (?P<limit>.+)\.",
    ),
    (
        "runtime-limit",
        r"The step was stopped: it ran for (?P<used>.+), and its runtime limit is (?P<limit>.+)\.",
    ),
    ("out-of-order", r"Because of (?P<subject>.+), .+ must wait for .+, and it did not\."),
    ("out-of-order", r"(?:Step '|The ).+ changed the file .+ out of turn: "),
    (
        "python-mismatch",
        r"(?P<value>.+) holds a function that .+ made under Python (?P<made>[\d.]+), "
        r"and this pod has (?P<used>[\d.]+)\. ",
    ),
    ("saved-value-lost", r"The saved value of .+ cannot be read(?:: blob (?P<blob>\S+))?"),
    ("unforeseen-input", r"The plan did not foresee that .+ needs (?P<value>.+?)(?: from |\. )"),
    ("unsaveable-value", r"(?P<value>.+?) holds (?P<holds>(?s:.+)), which cannot be saved, so "),
    (
        "dask-no-worker",
        r"For \S+ s, the Dask cluster has had no live worker with (?P<wanted>.+?)\.(?= |$)"
        r"(?:(?s:.*) (?P<mismatched>\S+): It joined during the run, with another Python or other packages)?",
    ),
    ("dask-worker-lost", r"Its Dask worker, (?P<worker>.+), died or was cut off"),
    ("run-killed", r"The run's process was killed"),
)
_EXCEPTION = re.compile(r"[\w.<>]+: ")
_OUTSIDE_STEPS: dict[str, tuple[PartKind, str]] = {
    "(setup)": ("setup", "the code in the shared cells"),
    "(metrics)": ("metrics", "the metrics cell"),
}
_TITLE = r"(?:step '([^']+)'|the code in the shared cells|the metrics cell)"
_RUNNING = re.compile(rf"^Running {_TITLE}\.$", re.MULTILINE)
# Nothing marks the end of a message, so only its first line is taken, unless it is of an unsaveable value.
_FAILED = re.compile(
    rf"^Failed: {_TITLE}(?: in cell (\S+?))?(?:, line (\d+))?\. ((?s:.*which cannot be saved)?.*)",
    re.MULTILINE,
)
_NOT_INSTALLED = re.compile(r"^pip could not install (.*?)\. Name an index.*", re.MULTILINE)
_CRASH_CONTEXT = re.compile(r"^For kale-ext diagnose: (.*)\n", re.MULTILINE)


def upgraded_record(record: RunRecord) -> RunRecord:
    """A copy of the record with codes on its failures, and with the retries that only its notices told of."""

    def upgraded(step: StepRecord) -> StepRecord:
        if not step.error or step.error.code:
            return step
        title = _OUTSIDE_STEPS[step.name][1] if step.name in _OUTSIDE_STEPS else f"step '{step.name}'"
        retry = re.compile(rf"{re.escape(title)} failed: (.*) Retry \d", re.IGNORECASE | re.DOTALL)
        messages = [found[1] for notice in record.notices if (found := retry.match(notice))]
        retried = [_with_code(Failure("exception", message)) for message in messages]
        return replace(step, error=_with_code(step.error), retried=retried)

    return replace(
        record,
        setup=[upgraded(step) for step in record.setup],
        steps=[upgraded(step) for step in record.steps],
        error=record.error and _with_code(record.error),
    )


def upgrade_evidence(evidence: Evidence) -> None:
    """Give codes to the failures of a collected folder, and kinds to the code outside its steps."""

    def upgraded(error: ErrorSummary, incident: Incident) -> ErrorSummary:
        if error.types or error.code:
            return error
        failure = _with_code(Failure("engine", error.text))
        if incident.kind == "pod":
            failure = _install_failure(evidence.logs.get(incident.step or "", {}).get("pod", "")) or failure
        return replace(error, code=failure.code, details=failure.details)

    evidence.incidents = [
        replace(incident, errors=tuple(upgraded(error, incident) for error in incident.errors))
        for incident in evidence.incidents
    ]
    evidence.steps = [
        replace(step, kind=_OUTSIDE_STEPS[step.name][0]) if step.name in _OUTSIDE_STEPS else step
        for step in evidence.steps
    ]


def upgraded_log(log: str) -> str:
    """A pod's log with a `PodLogRecord` in it, made from the sentences if the pod printed none."""
    if f'{LOG_RECORD_PREFIX}{{"step"' in log:
        return log
    crash_context: dict[str, Any] = {}
    with suppress(ValueError, TypeError, IndexError):
        crash_context = dict(json.loads(_CRASH_CONTEXT.findall(log)[-1]))
    log = _CRASH_CONTEXT.sub("", log)
    if failures := list(_FAILED.finditer(log)):
        step, cell, line, message = failures[-1].groups()
        position = failures[-1].start()
        is_raised = from_message(message).types or message in log[:position].partition(TRACEBACK_START)[2]
        failure = Failure("exception" if is_raised else "engine", message, cell, int(line) if line else None)
        record = PodLogRecord(step, _with_code(failure), crash_context)
    else:
        started = _RUNNING.findall(log)
        position = len(log)
        record = PodLogRecord(started[-1] if started else None, _install_failure(log))
    return f"{log[:position]}{LOG_RECORD_PREFIX}{json.dumps(encode(record))}\n{log[position:]}"


def _install_failure(log: str) -> Failure | None:
    found = _NOT_INSTALLED.search(log)
    return found and Failure("engine", found[0], code="package-install", details={"packages": found[1]})


def _with_code(failure: Failure) -> Failure:
    if failure.code:
        return failure
    if not _EXCEPTION.match(failure.message):  # An exception's text may say anything.
        for code, sentence in _SENTENCES:
            if found := re.match(sentence, failure.message):
                details = {name: text for name, text in found.groupdict().items() if text}
                if "sender" in details:
                    details["sender"] = "oom-killer"
                return replace(failure, code=code, details=details)
    return replace(failure, code="exception") if failure.kind == "exception" else failure
