"""Folders of what kubectl prints. The statuses are written to the Pod and Event formats of the v1 API."""

import json
import re

import pytest
import yaml

from kale_ext import Pipeline, UsageError
from kale_ext.diagnosis.diagnose import collect, diagnose
from kale_ext.diagnosis.evidence.tracebacks import last_chain
from kale_ext.model.pod import LOG_RECORD_PREFIX, PodLogRecord
from kale_ext.model.run import Failure
from kale_ext.util.json_codec import encode
from support.notebooks import write_notebook
from support.pods import Pods, TaskFailedError

NAME = "flow-x7k2p-system-container-impl-1234"
NO_NODE = "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
CUDA = """\
Running step 'train'.
For kale-ext diagnose: {"step": "train", "failure": null, "crash_context": {}}
Traceback (most recent call last):
  File "<cell c4>", line 7, in <module>
    loss = model(batch)
  File "/usr/lib/python3/site-packages/torch/nn/modules/linear.py", line 125, in forward
    return F.linear(input, self.weight, self.bias)
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 15 GiB
"""


def pod(phase, state=None, name=NAME, **status):
    container = {"name": "main", "image": "registry.example/ml:9"}
    if state:
        status["containerStatuses"] = [container | {"state": state}]
    own = {"resources": {"limits": {"memory": "2Gi"}}, "env": [{"name": "DB", "value": "plain-in-the-spec"}]}
    notes = {"workflows.argoproj.io/node-name": "flow-x7k2p.root.train.executor"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": notes},
        "spec": {"containers": [container | own]},
        "status": {"phase": phase, **status},
    }


def ended(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": "2025-03-01T10:00:00Z"}}


def events(reason, message):
    subject = {"kind": "Pod", "name": NAME}
    event = {"kind": "Event", "type": "Warning", "reason": reason, "message": message}
    return {"apiVersion": "v1", "kind": "List", "items": [event | {"involvedObject": subject}]}


def saved(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        dump = json.dumps if ".json" in name else yaml.safe_dump
        (folder / name).write_text(content if isinstance(content, str) else dump(content))
    return folder


UNSCHEDULED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": NO_NODE}
LOW = "The node was low on resource: ephemeral-storage."
NO_SECRET = {"waiting": {"reason": "CreateContainerConfigError", "message": 'secret "db" not found'}}
DESCRIBED = f"""\
Name:         {NAME}
Namespace:    ada
Annotations:  workflows.argoproj.io/node-name: flow-x7k2p.root.train.executor
Status:       Failed
Containers:
  main:
    State:          Terminated
      Reason:       OOMKilled
      Exit Code:    137
    Limits:
      memory:  2Gi
Events:       <none>
"""
SIDECAR = (
    DESCRIBED.replace("node-name: ", "node-name:\n                ")
    .replace("  main:", "  wait:")
    .replace("Events:", "  main:\n    State:          Running\n    Limits:\n      memory:  9Gi\nEvents:")
)
ARGO_END = 'time="2025-03-01T10:00:00.000Z" level=info msg="sub-process exited" argo=true error="<nil>"\n'
ARGO_4_END = 'time=2026-08-01T10:00:00.000Z level=INFO msg="sub-process exited" error=<nil> argo=true\n'
NO_GPU = CUDA.partition("torch.Out")[0] + "RuntimeError: Found no NVIDIA driver on your system.\n"
PIP_FAILURE = Failure("engine", "pip failed.", code="package-install", details={"packages": "lightgbm==9"})
NO_PIP = LOG_RECORD_PREFIX + json.dumps(encode(PodLogRecord("train", PIP_FAILURE)))
SHUTDOWN = "Pod was terminated in response to imminent node shutdown."


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        ({"pod.json": pod("Failed", ended(137, "OOMKilled"))}, "pod-oom-killed", "2Gi"),
        ({"pod.txt": DESCRIBED}, "pod-oom-killed", "2Gi"),
        ({"pod.json": pod("Failed", ended(137))}, "killed-by-signal", "SIGKILL"),
        ({"pod.yaml": pod("Pending", {"waiting": {"reason": "ImagePullBackOff"}})}, "pod-image-pull", "ml:9"),
        ({"pod.yaml": pod("Failed", ended(137), reason="Evicted", message=LOW)}, "pod-evicted", "ephemeral"),
        ({"pod.yaml": pod("Pending", conditions=[UNSCHEDULED])}, "pod-unschedulable", "Insufficient nvidia"),
        (
            {"pod.json": pod("Pending"), "events.json": events("FailedMount", "MountVolume.SetUp failed")},
            "pod-volume",
            "MountVolume",
        ),
        ({"pod.json": pod("Pending", NO_SECRET)}, "pod-configuration", 'secret "db" not found'),
        ({"pod.json": pod("Failed", ended(143), reason="DeadlineExceeded")}, "timeout", "deadline"),
        ({"pod.json": pod("Failed", ended(1)), "main.log": CUDA}, "cuda-out-of-memory", "2.00 GiB"),
        ({"main.log": f"{NO_GPU}{ARGO_END}Error: exit status 1\n"}, "cuda-unavailable", "NVIDIA"),
        ({"pod.json": pod("Failed", ended(139)), f"{NAME}.log": CUDA}, "crash", "SIGSEGV"),
        ({"pod.json": pod("Failed", ended(1)), f"{NAME}.log": NO_PIP}, "package-install", "lightgbm==9"),
        ({"pod.json": pod("Failed", reason="Terminated", message=SHUTDOWN)}, "pod-node-lost", "shut down"),
        ({"pod.txt": SIDECAR}, "pod-oom-killed", "but 'wait'. Its memory limit is 2Gi"),
    ],
)
def test_a_pods_fault_is_named_also_from_the_collected_folder(tmp_path, files, code, words):
    folder = saved(tmp_path / "pods", files)
    (cause,) = diagnose(folder).causes
    assert (cause.code, cause.step) == (code, "train")
    assert (cause.cell, cause.line) == (("c4", 7) if "main.log" in files else (None, None))
    assert words in cause.message

    collect(folder, tmp_path / "sent")
    assert diagnose(tmp_path / "sent").causes == [cause]
    assert not any("plain-in-the-spec" in file.read_text() for file in (tmp_path / "sent").rglob("*.*"))


def test_a_pod_that_got_over_its_trouble_has_no_cause(tmp_path):
    files = {"pod.json": pod("Succeeded", ended(0, "Completed")), f"{NAME}.log": CUDA}
    found = diagnose(saved(tmp_path, files | {"events.yaml": events("FailedScheduling", NO_NODE)}))
    assert (found.status, found.causes, found.unexplained) == ("succeeded", [], [])


@pytest.mark.parametrize("end", [ARGO_END, ARGO_4_END])
def test_a_caught_exception_in_the_log_of_a_pod_that_ended_well_is_no_failure(tmp_path, end):
    found = diagnose(saved(tmp_path, {"main.log": f"{CUDA}Halving the batch.\n{end}"}))
    assert (found.causes, found.unexplained) == ([], [])
    assert last_chain(f"{NO_GPU}{end}")[0].text == "Found no NVIDIA driver on your system."


def test_the_plain_list_of_pods_is_read(tmp_path):
    table = """NAME   READY   STATUS                  RESTARTS   AGE
a      0/2     Completed               0          5m
b      0/2     OOMKilled               0          4m
c      0/2     Init:ImagePullBackOff   0          4m
d      0/2     Init:0/1                0          1s
"""
    found = diagnose(saved(tmp_path, {"pods.txt": table}))
    assert [(c.step, c.code) for c in found.causes] == [("b", "pod-oom-killed"), ("c", "pod-image-pull")]
    assert found.unexplained == []


def test_a_collector_that_fails_is_reported_and_all_failing_is_an_error(tmp_path):
    folder = saved(tmp_path / "pods", {"pod.json": '{"kind": "Po'})
    with pytest.raises(UsageError, match=r"No evidence could be collected.*pod\.json cannot be read"):
        collect(folder, tmp_path / "sent")
    assert not (tmp_path / "sent").exists()

    saved(folder, {"events.json": events("FailedScheduling", NO_NODE)})
    faults = collect(folder, tmp_path / "sent").collectors
    assert [name for name, fault in faults.items() if not fault] == ["events"]
    assert [cause.code for cause in diagnose(tmp_path / "sent").causes] == ["pod-unschedulable"]


UNSAVEABLE = """
    --- step:a
    from makers import make
    numbers = make()
    --- step:b
    print(numbers)
    --- file:makers.py
    def make():
        return (n for n in range(3))
    """
OTHER_VERSION = """
    --- step:a
    import library, os
    model = library.Model()
    open(os.environ["FLAG"], "w").close()
    --- step:b
    print(model)
    --- file:library.py
    import os
    if not os.path.exists(os.environ["FLAG"]):  # Only the first pod's version has the class.
        class Model:
            pass
    """


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "code", "place", "words"),
    [
        (UNSAVEABLE, "unsaveable-value", (None, None), "'numbers' holds"),
        (OTHER_VERSION, "version-mismatch", (None, None), "Can't get attribute 'Model'"),
        ("--- step:b\nrates = {'low': 1}\nrates['high']", "missing-key", ("c0", 2), "The keys are: low"),
    ],
    ids=["unsaveable", "versions", "raised"],
)
def test_the_log_of_a_real_task_is_enough(tmp_path, text, code, place, words):
    pipeline = Pipeline.open(write_notebook(tmp_path, text, install_packages=False))
    package = pipeline.compile(tmp_path / "package")["pipeline_package_path"]
    pods = Pods(package, saved(tmp_path / "store", {}), variables={"FLAG": str(tmp_path / "store/flag")})
    with pytest.raises(TaskFailedError):
        pods.run()
    logs = {f"pod-{number}.log": log for number, log in enumerate(pods.logs.values())}
    (cause,) = diagnose(saved(tmp_path / "logs", logs)).causes
    assert (cause.code, cause.step, (cause.cell, cause.line)) == (code, "b", place)
    assert words in cause.message

    # The lines that are meant for people may be reworded.
    reworded = {name: re.sub(r"(?m)^(Running|Failed:) .*", "Other words.", log) for name, log in logs.items()}
    assert reworded != logs
    assert diagnose(saved(tmp_path / "reworded", reworded)).causes == [cause]


def test_a_damaged_record_in_a_log_costs_only_detail(tmp_path):
    log = f'{CUDA}{LOG_RECORD_PREFIX}{{"step": "train", "failure": {{"kind": "exc'
    (cause,) = diagnose(saved(tmp_path, {"main.log": log})).causes
    assert (cause.code, cause.step) == ("cuda-out-of-memory", "train")


def test_an_earlier_trys_traceback_is_not_the_cause(tmp_path):
    start = f"{LOG_RECORD_PREFIX}{json.dumps(encode(PodLogRecord('train')))}\n"
    found = diagnose(saved(tmp_path, {"main.log": f"{start}{CUDA}\nRetry 1 of 1\n{start}Epoch 1\n"}))
    assert (found.causes, found.unexplained) == ([], [])
