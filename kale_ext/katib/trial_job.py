"""The Job that Katib makes for each trial."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.client.endpoint import SYSTEM_NAMESPACE, Server
from kale_ext.kubeflow.client.in_cluster import ACCOUNT
from kale_ext.kubeflow.compiler.task_options import checked_image

CONTAINER = "trial"
METRIC_LINE = r"^\S+ metric (.+)=(\S+)$"
"""Katib's own filter would cut a name at a slash, and take numbers from any message."""

_TOKEN_FOLDER = "/var/run/secrets/kubeflow/pipelines"
# Katib appends to this line, so the shell stays the container's first process, and must pass SIGTERM on.
_COMMAND = (
    "trial() { python3 -c \"$KALE_TRIAL_PROGRAM\" & trap 'kill $!; wait $!; exit 143' TERM; wait $!; }; trial"
)


@dataclass(frozen=True, slots=True)
class Placement:
    """Where trials run, and as whom. None of it is a notebook's to say: the pod holds credentials."""

    host: str
    image: str
    service_account: str
    run_namespace: str
    """Where the pods of a run are. Empty for the trial's own."""


def placement_of(server: Server | None, user_namespace: str) -> Placement:
    """`user_namespace` is empty if Kubeflow serves one user."""
    inside = f"http://ml-pipeline.{SYSTEM_NAMESPACE}.svc.cluster.local:8888"
    host = os.getenv("KALE_KATIB_KFP_HOST") or (server.host if server and server.in_cluster else inside)
    account = "default-editor" if user_namespace else "pipeline-runner"
    return Placement(
        host.rstrip("/") if "://" in host else f"http://{host.rstrip('/')}",
        checked_image(os.getenv("KALE_KATIB_IMAGE") or "python:3.12-slim"),
        os.getenv("KALE_KATIB_SERVICE_ACCOUNT") or account,
        user_namespace,
    )


def variable_of(number: int) -> str:
    return f"KALE_TRIAL_VALUE_{number}"


def trial_template(order: dict[str, Any], swept: list[str], placement: Placement) -> dict[str, Any]:
    """`order` is what the trial's program is told, and `swept` are the parameters' names."""
    references = {variable_of(number): name for number, name in enumerate(swept)}
    references |= {"KALE_TRIAL_NAME": "${trialSpec.Name}", "KALE_TRIAL_NAMESPACE": "${trialSpec.Namespace}"}
    order = order | {"host": placement.host, "run_namespace": placement.run_namespace}
    variables = {
        **{variable: f"${{trialParameters.{variable}}}" for variable in references},
        # Escaped, a dollar sign in a user's text is a placeholder to neither Katib nor Kubernetes.
        "KALE_TRIAL_ORDER": json.dumps(order).replace("$", r"\u0024"),
        "KALE_TRIAL_ACCOUNT": str(ACCOUNT),
        "KF_PIPELINES_SA_TOKEN_PATH": f"{_TOKEN_FOLDER}/token",
        "KALE_TRIAL_PROGRAM": Path(__file__).with_name("trial_main.py").read_text(encoding="utf-8"),
    }
    return {
        "primaryContainerName": CONTAINER,
        "successCondition": 'status.conditions.#(type=="Complete")#|#(status=="True")#',
        "failureCondition": 'status.conditions.#(type=="Failed")#|#(status=="True")#',
        "trialParameters": [{"name": name, "reference": target} for name, target in references.items()],
        "trialSpec": {
            "apiVersion": "batch/v1",
            "kind": "Job",
            # A second pod would start a second run.
            "spec": {"backoffLimit": 0, "template": _pod(variables, placement)},
        },
    }


def _pod(variables: dict[str, str], placement: Placement) -> dict[str, Any]:
    token = {"audience": "pipelines.kubeflow.org", "expirationSeconds": 7200, "path": "token"}
    container = {
        "name": CONTAINER,
        "image": placement.image,
        "command": ["sh", "-c", _COMMAND],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "kubeflow-token", "mountPath": _TOKEN_FOLDER, "readOnly": True}],
    }
    return {
        # A Job with Istio's sidecar never ends.
        "metadata": {
            "annotations": {"sidecar.istio.io/inject": "false"},
            "labels": {"sidecar.istio.io/inject": "false"},
        },
        "spec": {
            "restartPolicy": "Never",
            "serviceAccountName": placement.service_account,
            "terminationGracePeriodSeconds": 60,
            "containers": [container],
            "volumes": [
                {"name": "kubeflow-token", "projected": {"sources": [{"serviceAccountToken": token}]}}
            ],
        },
    }
