"""Collects evidence from a folder of pod logs, statuses and events."""

import codecs
import json
import re
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kale_ext.diagnosis.evidence import kubectl
from kale_ext.diagnosis.evidence.collectors import gather
from kale_ext.diagnosis.evidence.from_run import MAX_LOG, incident_of
from kale_ext.diagnosis.evidence.kubectl import Pod
from kale_ext.diagnosis.evidence.migration import upgraded_log
from kale_ext.diagnosis.evidence.models import ErrorSummary, Evidence, Incident, StepOutcome
from kale_ext.diagnosis.evidence.tracebacks import TRACEBACK_START
from kale_ext.model.errors import UsageError
from kale_ext.model.pod import LOG_RECORD_PREFIX, PodLogRecord
from kale_ext.model.run import Failure
from kale_ext.util.json_codec import decode

Found = TypeVar("Found")

_SUFFIXES = (".json", ".yaml", ".yml", ".log", ".txt", ".out", "")
_MAX_BYTES = 50_000_000
_MAX_TRACEBACK = 20_000
_RECORD = re.compile(rf"{re.escape(LOG_RECORD_PREFIX)}(.*)\n?")
_PREFIX = re.compile(r"^(?:\[pod/\S+\] )?(?:\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+) )?", re.MULTILINE)
# Argo prints this after a failure too, but then "Error: exit status" follows. From version 4 on, it leaves
# out the quotes and gives the fields in any order.
_ENDED_WELL = re.compile(r'msg="sub-process exited".* error="?<nil>.*(?:\ntime=.*)*\s*\Z')
_FATAL_EVENTS = ("Evicted", "Preempted", "OOMKilling", "TaintManagerEviction", "DeadlineExceeded")
_START_UP_EVENTS = ("FailedScheduling", "Failed", "BackOff", "FailedMount", "FailedAttachVolume")


def evidence_of_pods(folder: Path) -> Evidence:
    files = _PodFiles(folder)
    found, faults = gather({"statuses": files.statuses, "events": files.events, "logs": files.logs})
    pods = {pod.name: pod for pod in found.get("pods", ())}
    for name, reason, message in found.get("events", ()):
        if name:
            _add_event(pods.setdefault(name, Pod(name)), reason, message)
    logs: dict[str, str] = {}
    for name, text in found.get("logs", ()):
        owner = _owner(name, pods, len(found["logs"]))
        logs[owner] = logs.get(owner, "") + text
        pods.setdefault(owner, Pod(owner))
    evidence = Evidence(None, "unknown", collectors=faults, notices=sorted(set(files.notices)))
    for pod in sorted(pods.values(), key=lambda pod: pod.time):
        _add_pod(evidence, pod, logs.get(pod.name, ""))
    # A step that succeeded in a later pod was retried.
    statuses = {step.name: step.status for step in evidence.steps}
    evidence.incidents = [each for each in evidence.incidents if statuses[each.step or ""] != "succeeded"]
    evidence.steps = [StepOutcome(name, status) for name, status in statuses.items()]
    ranked = ("failed", "running", "succeeded")
    evidence.status = next((status for status in ranked if status in statuses.values()), "unknown")
    return evidence


def _add_event(pod: Pod, reason: str, message: str) -> None:
    """Add an event to the pod's problems. A pod that has started has got over what held it up."""
    if reason in ("Scheduled", "Started") and not pod.phase:
        over = ("FailedScheduling",) if reason == "Scheduled" else _START_UP_EVENTS
        pod.problems = [problem for problem in pod.problems if not problem.startswith(over)]
    is_placed = reason == "FailedScheduling" and pod.facts.get("node")
    if reason in _FATAL_EVENTS or (
        reason in _START_UP_EVENTS and pod.phase in ("Pending", "") and not is_placed
    ):
        pod.problems.append(f"{reason}: {message}")


def _owner(log: str, pods: dict[str, Pod], count: int) -> str:
    """The name of the pod to which a log file belongs. `count` is the number of logs in the folder."""
    fitting = [name for name in pods if name in log] or [
        name for name, pod in pods.items() if pod.task and pod.task in re.split(r"[/.]", log)
    ]
    if not fitting and len(pods) == 1 and (count == 1 or Path(log).stem in ("main", "wait", "init")):
        return next(iter(pods))
    return max(fitting, key=len, default=log.removesuffix(Path(log).suffix).removesuffix("/main"))


def _add_pod(evidence: Evidence, pod: Pod, log: str) -> None:
    log = upgraded_log(log)
    record, record_start = _last_record(log)
    step = record.step or pod.task or pod.name
    text = _RECORD.sub("", log)
    if text:
        evidence.logs[step] = {"pod": text[-MAX_LOG:]}
    incident = None
    if pod.phase != "Succeeded":
        # What follows the record of a failure says the same to people, and is no part of the traceback.
        traceback = _traceback_in(_last_try(log[:record_start] if record.failure else log))
        incident = _incident(step, pod, text, traceback, record)
    status = {"Succeeded": "succeeded", "": "unknown"}.get(pod.phase, "running")
    evidence.steps.append(StepOutcome(step, "failed" if incident else status))
    if incident:
        evidence.incidents.append(incident)


def _last_record(log: str) -> tuple[PodLogRecord, int]:
    """The log's last record that can be read, and where it starts. An empty record if there is none."""
    for found in reversed(list(_RECORD.finditer(log))):
        with suppress(ValueError, TypeError, AttributeError):
            return decode(PodLogRecord, json.loads(found[1])), found.start()
    return PodLogRecord(None), len(log)


def _last_try(log: str) -> str:
    """What was printed since a part last started. A pod's log also holds the tries that were retried."""
    _, start = _last_record(log)
    return _RECORD.sub("", log[start:] if start < len(log) else log)


def _traceback_in(log: str) -> str:
    start = log.find(TRACEBACK_START, max(len(log) - _MAX_TRACEBACK, 0))
    return log[start:] if start >= 0 else ""


def _incident(step: str, pod: Pod, log: str, traceback: str, record: PodLogRecord) -> Incident | None:
    """How the pod failed, if it did: by our own record, else by a traceback, else by its status."""
    failure = record.failure
    has_failed = pod.phase == "Failed" or bool(pod.problems) or failure is not None
    # An exception that ends Python gives status 1, so after a signal a traceback is of one that was caught.
    is_killed = int(pod.facts.get("exit_code") or 0) > 128
    if failure and failure.code != "package-install":  # That is the pod's failure: no part had begun.
        # Users' rules know a failure in a pod's log by these two kinds only.
        failure = replace(failure, kind="exception" if failure.code == "exception" else "engine")
        incident = incident_of(step, replace(failure, traceback=traceback), record.crash_context)
    elif traceback and not is_killed and (has_failed or not (pod.phase or _ENDED_WELL.search(log))):
        incident = incident_of(step, Failure("exception", "", traceback=traceback, code="exception"), {})
        first = incident.errors[0]
        cell, line = first.frames[-1] if first.frames else (None, None)
        message = ": ".join([*first.types[:1], first.text.partition("\n")[0]])
        incident = replace(incident, message=message, cell=cell, line=line)
    elif has_failed:
        ending = f" Its exit code is {pod.facts['exit_code']}." if pod.facts.get("exit_code") else ""
        message = f"The pod {pod.name} failed. {'; '.join(pod.problems)}".rstrip(". ")
        error = (
            ErrorSummary((), "", code=failure.code, details=failure.details)
            if failure
            else ErrorSummary((), "")
        )
        incident = Incident(step, "pod", f"{message}.{ending}", traceback=log[-2000:], errors=(error,))
    else:
        return None
    facts = incident.facts | pod.facts | {"pod": pod.name, "pod_status": "\n".join(pod.problems)}
    with suppress(ValueError):
        facts["signal"] = signal.Signals(int(facts.get("exit_code", "")) - 128).name
    return replace(incident, facts=facts, time=pod.time)


class _PodFiles:
    """The folder's files, sorted by what `kubectl` command made them. Each public method is a collector."""

    def __init__(self, folder: Path) -> None:
        self.notices: list[str] = []
        self._kinds: dict[str, dict[str, str]] = defaultdict(dict)
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            is_hidden = "/." in f"/{name}"
            if path.suffix in _SUFFIXES and not is_hidden and path.is_file() and not path.is_symlink():
                try:
                    text = _text_of(path)
                except OSError as error:
                    self.notices.append(f"{name} cannot be read: {error.strerror}.")
                    continue
                self._kinds[_kind_of(path, text)][name] = text

    def statuses(self) -> dict[str, Any]:
        pods = self._each("objects", lambda text: map(kubectl.pod_from, kubectl.objects_in(text, "Pod")))
        pods = [pod for pod, _ in self._each("described", kubectl.pods_described)] + pods
        pods = self._each("listed", kubectl.pods_in_table) + pods  # The fullest account comes last.
        return self._some(
            "pods", pods, "No pod's status is there. Save it with `kubectl get pod NAME -o json`."
        )

    def events(self) -> dict[str, Any]:
        listed = self._each("objects", partial(kubectl.objects_in, kind="Event"))
        listed.sort(key=lambda event: str(event.get("lastTimestamp") or event.get("eventTime") or ""))
        events = [*map(kubectl.event_from, listed), *self._each("table", kubectl.events_in_table)]
        events += (event for _, own in self._each("described", kubectl.pods_described) for event in own)
        return self._some(
            "events", events, "No events are there. Save them with `kubectl get events -o json`."
        )

    def logs(self) -> dict[str, Any]:
        logs = [(name, _PREFIX.sub("", text)) for name, text in self._kinds["log"].items() if text.strip()]
        return self._some("logs", logs, "No log is there. Save it with `kubectl logs NAME -c main`.")

    def _each(self, kind: str, read: Callable[[str], Iterable[Found]]) -> list[Found]:
        """All that `read` finds in the files of one kind. A file that cannot be read becomes a notice."""
        found: list[Found] = []
        for name, text in self._kinds[kind].items():
            try:
                found += read(text)
            except Exception as error:  # Only its first line: a parser's message quotes the file.
                self.notices.append(f"{name} cannot be read: {str(error).partition(chr(10))[0]}")
        return found

    def _some(self, key: str, found: list[Any], otherwise: str) -> dict[str, Any]:
        """A collector's result. Raises UsageError, with the message `otherwise`, if nothing was found."""
        if not found:
            raise UsageError(" ".join([otherwise, *sorted(set(self.notices))[:3]]))
        return {key: found}


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        is_wide = file.read(2) == codecs.BOM_UTF16_LE  # As PowerShell redirects
        file.seek(max(path.stat().st_size - _MAX_BYTES, 0))
        return file.read().decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")


def _kind_of(path: Path, text: str) -> str:
    if path.suffix in (".json", ".yaml", ".yml") or re.match(r'\s*\{?\s*"?apiVersion"?:', text):
        return "objects"
    if re.match(r"Name: +\S+\nNamespace:", text):
        return "described"
    if re.match(r"(NAMESPACE +)?NAME +READY +STATUS", text):
        return "listed"
    return "table" if re.match(r"(NAMESPACE +)?LAST SEEN +TYPE", text) else "log"
