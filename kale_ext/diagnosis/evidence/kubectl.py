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
    """What Kubernetes says of one pod."""

    name: str
    phase: str = ""
    task: str = ""
    problems: list[str] = field(default_factory=list)
    """What went wrong with the pod, each as "REASON: MESSAGE"."""
    facts: dict[str, str] = field(default_factory=dict)
    time: float = 0.0


def objects_in(text: str, kind: str) -> Iterator[dict[str, Any]]:
    """The Kubernetes objects of one kind in a JSON or YAML text, also those inside lists."""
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
        if is_list:
            items = document["items"]
        elif isinstance(document, list):
            items = document
        else:
            items = [document]
        implied = document.get("kind", "").removesuffix("List") if is_list else ""
        for item in items:
            if isinstance(item, dict) and item.get("kind", implied) == kind:
                yield item


def pod_from(found: dict[str, Any]) -> Pod:
    """A pod, from its Kubernetes object."""
    metadata, status, spec = (found.get(key) or {} for key in ("metadata", "status", "spec"))
    notes = (metadata.get("labels") or {}) | (metadata.get("annotations") or {})
    pod = Pod(metadata.get("name", "pod"), status.get("phase", ""), _task(notes))
    pod.time = _seconds(status.get("startTime") or metadata.get("creationTimestamp"))
    _add_problem(pod, status)
    for condition in status.get("conditions") or ():
        if (condition["type"], str(condition["status"])) in (
            ("PodScheduled", "False"),
            ("DisruptionTarget", "True"),
        ):
            _add_problem(pod, condition)
    containers = {each.get("name"): each for each in spec.get("containers") or ()}
    blamed = "main" if "main" in containers else next(iter(containers), None)
    oom_killed = []
    for each in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())):
        state = each.get("state") or {}
        waiting, ended = state.get("waiting") or {}, state.get("terminated") or {}
        if waiting.get("reason") == "CrashLoopBackOff":
            ended = (each.get("lastState") or {}).get("terminated") or {}
        if waiting and waiting.get("reason") not in _STARTING:
            _add_problem(pod, waiting)
            pod.facts.setdefault("image", each.get("image", ""))
        if ended.get("exitCode") or ended.get("reason") == "OOMKilled":
            _add_problem(pod, {"reason": "Error"} | ended)
            if ended.get("reason") == "OOMKilled":
                oom_killed.append(each.get("name"))
            pod.time = _seconds(ended.get("finishedAt")) or pod.time
            if "exit_code" not in pod.facts or each.get("name") == blamed:
                pod.facts["exit_code"] = str(ended.get("exitCode") or "")
    if oom_killed and blamed and blamed not in oom_killed:
        blamed = pod.facts["container"] = oom_killed[0]
    resources = containers.get(blamed, {}).get("resources") or {}
    pod.facts["memory_limit"] = str((resources.get("limits") or {}).get("memory", ""))
    asked = (resources.get("limits") or {}) | (resources.get("requests") or {})
    pod.facts["requests"] = ", ".join(f"{name} {amount}" for name, amount in asked.items())
    pod.facts["node"] = spec.get("nodeName", "")
    return pod


def event_from(found: dict[str, Any]) -> tuple[str, str, str]:
    """An event's pod name, reason and message. The name is empty if the event is not about a pod."""
    subject = found.get("involvedObject") or found.get("regarding") or {}
    name = subject.get("name", "") if subject.get("kind", "Pod") == "Pod" else ""
    return name, found.get("reason", ""), found.get("message") or found.get("note") or ""


def events_in_table(text: str) -> list[tuple[str, str, str]]:
    """The events in the output of plain `kubectl get events`, as `event_from` gives them."""
    rows = re.findall(r"(?m)\s(?:Warning|Normal) +(\w+) +[Pp]od/(\S+) +(.*)", text)
    return [(pod, reason, message) for reason, pod, message in rows]


def pods_in_table(text: str) -> Iterator[Pod]:
    """The pods in the output of plain `kubectl get pods`, whose STATUS is a phase or a container's reason."""
    phases = {"Completed": "Succeeded", "Running": "Running", "Terminating": "Running"}
    for name, status in re.findall(r"(?m)(\S+) +\d+/\d+ +(?:Init:)?(\S+)", text):
        is_waiting = status in ("Pending", *_STARTING) or status[0].isdigit()
        pod = Pod(name, "Pending" if is_waiting else phases.get(status, "Running"))
        if not is_waiting and status not in (*phases, "NotReady"):
            pod.phase = "Pending" if re.search("Image|Create", status) else "Failed"
            pod.problems = [status]
        yield pod


def pods_described(text: str) -> Iterator[tuple[Pod, list[tuple[str, str, str]]]]:
    """The pods in the output of `kubectl describe pod`, each with its events."""
    for section in re.split(r"(?m)^(?=Name: )", text)[1:]:
        body, _, events = section.partition("\nEvents:")
        body = re.sub(r"(?m)^( +)Last State:.*\n(?:\1 .*\n)*", "", body) if "CrashLoop" not in body else body
        fields = {name: value.strip() for name, value in re.findall(r"(?m)^(\w+): +(.*)", body)}
        # A label is KEY=VALUE, and a long annotation has its value on the next line.
        notes = dict(re.findall(r"(\S+\.\w+/[\w-]+)(?:=|:\s+)(\S+)", body))
        pod = Pod(fields["Name"], fields.get("Status", ""), _task(notes))
        _add_problem(pod, {"reason": fields.get("Reason"), "message": fields.get("Message")})
        containers = dict(re.findall(r"(?m)^  (\S+):\n((?:    .*\n|\n)*)", f"{body}\n"))
        blamed = "main" if "main" in containers else next(iter(containers), "")
        oom_killed = [
            name
            for name, section_text in containers.items()
            if re.search(r"Reason: +OOMKilled", section_text)
        ]
        if oom_killed and blamed not in oom_killed:
            blamed = pod.facts["container"] = oom_killed[0]
        for reason, message in re.findall(r"(?m)^ +Reason: +(\w+)(?:\n *Message: +(.*))?", body):
            if reason not in (*_STARTING, "Completed"):
                _add_problem(pod, {"reason": reason, "message": message})
        for fact, form in (
            ("exit_code", r"Exit Code: +([1-9]\d*)"),
            ("memory_limit", r"Limits:[^R]*?memory: +(\S+)"),
        ):
            pod.facts[fact] = "".join(re.findall(form, containers.get(blamed, body))[-1:])
        rows = re.findall(r"(?m)^ +(?:Warning|Normal) +(\w+) .*  (\S.*)", events)
        yield pod, [(pod.name, reason, message) for reason, message in rows]


def _add_problem(pod: Pod, state: dict[str, Any]) -> None:
    if state.get("reason"):
        pod.problems.append(f"{state['reason']}: {state.get('message') or ''}".strip(": \n"))


def _task(notes: dict[str, str]) -> str:
    """The name of the pipeline's task, from a pod's labels and annotations."""
    # Argo names a node by its path through the graph: WORKFLOW.root.TASK.executor(0)
    path = re.sub(r"\(\d+\)", "", notes.get(_ARGO, "")).removesuffix(".executor").split(".")
    return next((notes[key] for key in _TASK if key in notes), path[-1] if len(path) > 1 else "")


def _seconds(time: object) -> float:
    return datetime.fromisoformat(str(time)).timestamp() if time else 0.0
