"""What Katib's controller, webhook and collector, and the kubelet, would do with an Experiment."""

import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from katib.kubernetes_server import KATIB


def add_trial(kubernetes, experiment, name, values, condition=None, observed=None):
    """Create a Trial as the controller would. `observed` has each metric's values, as texts."""
    metadata = {"name": name, "labels": {"katib.kubeflow.org/experiment": experiment["metadata"]["name"]}}
    assignments = [{"name": key, "value": value} for key, value in values.items()]
    spec = {"objective": experiment["spec"]["objective"], "parameterAssignments": assignments}
    trial = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial", "metadata": metadata, "spec": spec}
    trials = f"{KATIB}/{experiment['metadata']['namespace']}/trials"
    kubernetes.ask("POST", trials, trial)
    if condition:
        metrics = [
            {"name": key, "min": min(texts, key=float), "max": max(texts, key=float), "latest": texts[-1]}
            for key, texts in (observed or {}).items()
        ]
        set_status(kubernetes, f"{trials}/{name}", condition, observation={"metrics": metrics})


def set_status(kubernetes, path, condition, **more):
    statuses = {"Created": "True", "Running": "False", condition: "True"}
    conditions = [
        {"type": kind, "status": status, "message": f"It is {kind}"} for kind, status in statuses.items()
    ]
    kubernetes.ask("PATCH", f"{path}/status", {"status": {"conditions": conditions, **more}})


def job_of(experiment, name, values):
    """A trial's Job. As in Katib, values are pasted into the template's JSON with no escaping."""
    template = experiment["spec"]["trialTemplate"]
    namespace = experiment["metadata"]["namespace"]
    known = values | {"${trialSpec.Name}": name, "${trialSpec.Namespace}": namespace}
    text = json.dumps(template["trialSpec"])
    assert {each["reference"] for each in template["trialParameters"]} == known.keys()
    for each in template["trialParameters"]:
        placeholder = f"${{trialParameters.{each['name']}}}"
        assert placeholder in text
        text = text.replace(placeholder, known[each["reference"]])
    assert "${trialParameters." not in text
    return json.loads(text) | {"metadata": {"name": name}}


class TrialPod:
    """Creates a Trial, and runs its container's command as a process on this machine."""

    def __init__(self, kubernetes, experiment, name, values, folder):
        add_trial(kubernetes, experiment, name, values)
        (container,) = job_of(experiment, name, values)["spec"]["template"]["spec"]["containers"]
        given = {each["name"]: each["value"] for each in container["env"] if "value" in each}
        assert not any(re.search(r"\$[$(]", text) for text in [*given.values(), *container["command"]])
        for each in (each for each in container["env"] if "valueFrom" in each):
            source = each["valueFrom"]["secretKeyRef"]
            place = f"/api/v1/namespaces/{experiment['metadata']['namespace']}/secrets/{source['name']}"
            given[each["name"]] = b64decode(kubernetes.ask("GET", place)["data"][source["key"]]).decode()
        account = folder / name
        account.mkdir()
        (account / "token").write_text("trial-token")
        (account / "kubeflow").write_text("projected-token")
        shutil.copy(kubernetes.authority, account / "ca.crt")
        given |= {"KALE_TRIAL_ACCOUNT": account, "KF_PIPELINES_SA_TOKEN_PATH": account / "kubeflow"}
        given |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(kubernetes.port)}
        # Outside the virtual environment, so that it has no package to lean on.
        given["PATH"] = f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{os.defpath}"
        self._spec = experiment["spec"]
        self._log = account / "metrics.log"
        self._log.touch()
        shell, flag, *words = container["command"]
        line = " ".join([*words, "1>metrics.log 2>&1", "&&", "echo completed > done"])
        self.process = subprocess.Popen([shell, flag, line], env=given, cwd=account, start_new_session=True)

    @property
    def log(self):
        return self._log.read_text()

    def collected(self):
        """The time, name and value of each metric that Katib's collector would find in the log."""
        (pattern,) = self._spec["metricsCollectorSpec"]["source"]["filter"]["metricsFormat"]
        return [
            (line.split()[0], *pair) for line in self.log.splitlines() for pair in re.findall(pattern, line)
        ]


@contextmanager
def db_manager(logs):
    """Serves `logs` as Katib's DB manager would, with messages that protobuf itself encodes.

    Gives its address, and the list of the trials that it was asked for.
    """
    import grpc
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="katib.proto", syntax="proto3")
    for name, fields in {
        "Request": {"trial_name": None},
        "Metric": {"name": None, "value": None},
        "Entry": {"time_stamp": None, "metric": "Metric"},
        "Log": {"metric_logs": "Entry"},
        "Reply": {"observation_log": "Log"},
    }.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(fields.items(), 1):
            added = message.field.add(name=field, number=number, type_name=kind)
            added.type = added.TYPE_MESSAGE if kind else added.TYPE_STRING
            added.label = added.LABEL_REPEATED if kind == "Entry" else added.LABEL_OPTIONAL
    kinds = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    asked = []

    def answer(request, context):
        trial = kinds["Request"].FromString(request).trial_name
        asked.append(trial)
        entries = [{"time_stamp": t, "metric": {"name": n, "value": v}} for t, n, v in logs.get(trial, ())]
        return kinds["Reply"](observation_log={"metric_logs": entries}).SerializeToString()

    methods = {"GetObservationLog": grpc.unary_unary_rpc_method_handler(answer)}
    handler = grpc.method_handlers_generic_handler("api.v1.beta1.DBManager", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}", asked
    finally:
        server.stop(None).wait()
