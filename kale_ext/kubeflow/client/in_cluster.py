"""The pod that this process runs in, if it runs in one."""

import os
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
"""Where Kubernetes mounts the token, namespace and certificate authority of a pod's service account."""


def pod_namespace() -> str | None:
    """The namespace of this pod. None outside a pod, and in a pod that was given no service account."""
    if not os.environ.get("KUBERNETES_SERVICE_HOST"):
        return None
    try:
        return (ACCOUNT / "namespace").read_text(encoding="utf-8").strip() or None
    except OSError:
        return None
