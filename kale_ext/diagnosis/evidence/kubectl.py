"""Pods and events, from what `kubectl get -o json|yaml` and `kubectl describe pod` print.

A pod's spec holds its environment and all its code, so only the few fields named here are taken.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from kale_ext.model.errors import UsageError

_STARTING = ("PodInitializing", "ContainerCreating")
_ARGO = "workflows.argoproj.io/node-name"
_TASK = ("pipelines.kubeflow.org/task_display_name", "pipelines.kubeflow.org/task_name")


@dataclass(slots=True)
class Pod:
    name: str
    phase: str = ""
    task: str = ""
    troubles: list[str] = field(default_factory=list)
    """Each as "REASON: MESSAGE"."""
    facts: dict[str, str] = field(default_factory=dict)
    time: float = 0.0


def objects_in(text: str, kind: str) -> Iterator[dict[str, Any]]:
    if text.lstrip().startswith(("{", "[")):
        documents = [json.loads(text)]
    else:
        try:
            import yaml
        except ImportError:
            raise UsageError("Reading YAML needs PyYAML. Install it, or save with `-o json`.") from None
        documents = list(yaml.safe_load_all(text))
    for document in documents:
        is_list = isinstance(document, dict) and "items" in document
        for item in document["items"] if is_list else document if isinstance(document, list) else [document]:
            implied = document.get("kind", "").removesuffix("List") if is_list else ""
            if isinstance(item, dict) and item.get("kind", implied) == kind:
                yield item


def pod_from(found: dict[str, Any]) -> Pod:
    metadata, status, spec = (found.get(key) or {} for key in ("metadata", "status", "spec"))
    notes = (metadata.get("labels") or {}) | (metadata.get("annotations") or {})
    pod = Pod(metadata.get("name", "pod"), status.get("phase", ""), _task(notes))
    pod.time = _seconds(status.get("startTime") or metadata.get("creationTimestamp"))
    _note(pod, status)
    for condition in status.get("conditions") or ():
        if (condition["type"], str(condition["status"])) in (
            ("PodScheduled", "False"),
            ("DisruptionTarget", "True"),
        ):
            _note(pod, condition)
    containers = {each.get("name"): each for each in spec.get("containers") or ()}
    blamed = "main" if "main" in containers else next(iter(containers), None)
    starved = []
    for each in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())):
        state = each.get("state") or {}
        waiting, ended = state.get("waiting") or {}, state.get("terminated") or {}
        if waiting.get("reason") == "CrashLoopBackOff":
            ended = (each.get("lastState") or {}).get("terminated") or {}
        if waiting and waiting.get("reason") not in _STARTING:
            _note(pod, waiting)
            pod.facts.setdefault("image", each.get("image", ""))
        if ended.get("exitCode") or ended.get("reason") == "OOMKilled":
            _note(pod, {"reason": "Error"} | ended)
            starved += [each.get("name")] * (ended.get("reason") == "OOMKilled")
            pod.time = _seconds(ended.get("finishedAt")) or pod.time
            if "exit_code" not in pod.facts or each.get("name") == blamed:
                pod.facts["exit_code"] = str(ended.get("exitCode") or "")
    if starved and blamed and blamed not in starved:
        blamed = pod.facts["container"] = starved[0]
    resources = containers.get(blamed, {}).get("resources") or {}
    pod.facts["memory_limit"] = str((resources.get("limits") or {}).get("memory", ""))
    asked = (resources.get("limits") or {}) | (resources.get("requests") or {})
    pod.facts["requests"] = ", ".join(f"{name} {amount}" for name, amount in asked.items())
    pod.facts["node"] = spec.get("nodeName", "")
    return pod


def event_from(found: dict[str, Any]) -> tuple[str, str, str]:
    """The pod's name, the reason and the message. The name is empty if it is about something else."""
    subject = found.get("involvedObject") or found.get("regarding") or {}
    name = subject.get("name", "") if subject.get("kind", "Pod") == "Pod" else ""
    return name, found.get("reason", ""), found.get("message") or found.get("note") or ""


def events_in_table(text: str) -> list[tuple[str, str, str]]:
    rows = re.findall(r"(?m)\s(?:Warning|Normal) +(\w+) +[Pp]od/(\S+) +(.*)", text)
    return [(pod, reason, message) for reason, pod, message in rows]


def pods_in_table(text: str) -> Iterator[Pod]:
    """From plain `kubectl get pods`, whose STATUS is a phase or a container's reason."""
    phases = {"Completed": "Succeeded", "Running": "Running", "Terminating": "Running"}
    for name, status in re.findall(r"(?m)(\S+) +\d+/\d+ +(?:Init:)?(\S+)", text):
        is_waiting = status in ("Pending", *_STARTING) or status[0].isdigit()
        pod = Pod(name, "Pending" if is_waiting else phases.get(status, "Running"))
        if not is_waiting and status not in (*phases, "NotReady"):
            pod.phase, pod.troubles = "Pending" if re.search("Image|Create", status) else "Failed", [status]
        yield pod


def pods_described(text: str) -> Iterator[tuple[Pod, list[tuple[str, str, str]]]]:
    for section in re.split(r"(?m)^(?=Name: )", text)[1:]:
        body, _, events = section.partition("\nEvents:")
        body = re.sub(r"(?m)^( +)Last State:.*\n(?:\1 .*\n)*", "", body) if "CrashLoop" not in body else body
        fields = {name: value.strip() for name, value in re.findall(r"(?m)^(\w+): +(.*)", body)}
        # A label is KEY=VALUE, and a long annotation has its value on the next line.
        notes = dict(re.findall(r"(\S+\.\w+/[\w-]+)(?:=|:\s+)(\S+)", body))
        pod = Pod(fields["Name"], fields.get("Status", ""), _task(notes))
        _note(pod, {"reason": fields.get("Reason"), "message": fields.get("Message")})
        containers = dict(re.findall(r"(?m)^  (\S+):\n((?:    .*\n|\n)*)", f"{body}\n"))
        blamed = "main" if "main" in containers else next(iter(containers), "")
        starved = [name for name, told in containers.items() if re.search(r"Reason: +OOMKilled", told)]
        if starved and blamed not in starved:
            blamed = pod.facts["container"] = starved[0]
        for reason, message in re.findall(r"(?m)^ +Reason: +(\w+)(?:\n *Message: +(.*))?", body):
            if reason not in (*_STARTING, "Completed"):
                _note(pod, {"reason": reason, "message": message})
        for fact, form in (
            ("exit_code", r"Exit Code: +([1-9]\d*)"),
            ("memory_limit", r"Limits:[^R]*?memory: +(\S+)"),
        ):
            pod.facts[fact] = "".join(re.findall(form, containers.get(blamed, body))[-1:])
        rows = re.findall(r"(?m)^ +(?:Warning|Normal) +(\w+) .*  (\S.*)", events)
        yield pod, [(pod.name, reason, message) for reason, message in rows]


def _note(pod: Pod, state: dict[str, Any]) -> None:
    if state.get("reason"):
        pod.troubles.append(f"{state['reason']}: {state.get('message') or ''}".strip(": \n"))


def _task(notes: dict[str, str]) -> str:
    # Argo names a node by its way through the graph: WORKFLOW.root.TASK.executor(0)
    way = re.sub(r"\(\d+\)", "", notes.get(_ARGO, "")).removesuffix(".executor").split(".")
    return next((notes[key] for key in _TASK if key in notes), way[-1] if len(way) > 1 else "")


def _seconds(time: object) -> float:
    return datetime.fromisoformat(str(time)).timestamp() if time else 0.0
