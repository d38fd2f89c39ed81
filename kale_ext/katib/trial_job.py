"""The template of the Kubernetes Job that Katib makes for each trial."""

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
"""The form of the lines that Katib takes as metrics.

Katib's own filter would cut a name at a slash, and take numbers from any message.
"""

_TOKEN_FOLDER = "/var/run/secrets/kubeflow/pipelines"
# Katib appends to this line, so the shell stays the container's first process, and must pass SIGTERM on.
_COMMAND = (
    "trial() { python3 -c \"$KALE_TRIAL_PROGRAM\" & trap 'kill $!; wait $!; exit 143' TERM; wait $!; }; trial"
)


@dataclass(frozen=True, slots=True)
class TrialPodConfig:
    """Where trials run, and as whom. None of it is a notebook's to say: the pod holds credentials."""

    host: str
    """The address of Kubeflow Pipelines, as a trial's pod reaches it."""
    image: str
    service_account: str
    run_namespace: str
    """The namespace of a run's pods. Empty if it is the trial's own."""


def trial_pod_config(server: Server | None, user_namespace: str) -> TrialPodConfig:
    """The settings of the trials' pods, from the KALE_KATIB_ variables or by default.

    `user_namespace` is empty if Kubeflow serves one user.
    """
    default_host = f"http://ml-pipeline.{SYSTEM_NAMESPACE}.svc.cluster.local:8888"
    host = os.getenv("KALE_KATIB_KFP_HOST") or (server.host if server and server.in_cluster else default_host)
    account = "default-editor" if user_namespace else "pipeline-runner"
    return TrialPodConfig(
        host.rstrip("/") if "://" in host else f"http://{host.rstrip('/')}",
        checked_image(os.getenv("KALE_KATIB_IMAGE") or "python:3.12-slim"),
        os.getenv("KALE_KATIB_SERVICE_ACCOUNT") or account,
        user_namespace,
    )


def variable_of(number: int) -> str:
    """The environment variable in which a trial gets the value of the swept parameter with this index."""
    return f"KALE_TRIAL_VALUE_{number}"


def trial_template(
    trial_config: dict[str, Any], swept: list[str], pod: TrialPodConfig, secrets: list[dict[str, Any]]
) -> dict[str, Any]:
    """An Experiment's `trialTemplate`.

    `trial_config` is given to `trial_main.py` as JSON, and `swept` are the swept parameters' names.
    `secrets` are further entries of the container's `env`.
    """
    references = {variable_of(number): name for number, name in enumerate(swept)}
    references |= {"KALE_TRIAL_NAME": "${trialSpec.Name}", "KALE_TRIAL_NAMESPACE": "${trialSpec.Namespace}"}
    trial_config = trial_config | {"host": pod.host, "run_namespace": pod.run_namespace}
    variables = {
        **{variable: f"${{trialParameters.{variable}}}" for variable in references},
        # Escaped, a dollar sign in a user's text is a placeholder to neither Katib nor Kubernetes.
        "KALE_TRIAL_ORDER": json.dumps(trial_config).replace("$", r"\u0024"),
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
            "spec": {"backoffLimit": 0, "template": _pod_template(variables, pod, secrets)},
        },
    }


def _pod_template(
    variables: dict[str, str], pod: TrialPodConfig, secrets: list[dict[str, Any]]
) -> dict[str, Any]:
    token = {"audience": "pipelines.kubeflow.org", "expirationSeconds": 7200, "path": "token"}
    container = {
        "name": CONTAINER,
        "image": pod.image,
        "command": ["sh", "-c", _COMMAND],
        "env": [*({"name": name, "value": value} for name, value in variables.items()), *secrets],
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
            "serviceAccountName": pod.service_account,
            "terminationGracePeriodSeconds": 60,
            "containers": [container],
            "volumes": [
                {"name": "kubeflow-token", "projected": {"sources": [{"serviceAccountToken": token}]}}
            ],
        },
    }
