"""The labels that give a step's pod the same PodDefaults as the notebook's own pod."""

import json
import os
from typing import Any

from kale_ext.kubeflow.client import in_cluster

_SECONDS = 3


class _RefusedError(Exception):
    """The API server answered, but not with what was asked for."""


def pod_default_labels() -> tuple[dict[str, str], str | None]:
    """With the reason, if they could not be read."""
    if not (namespace := in_cluster.pod_namespace()):
        return {}, None
    import socket
    from http.client import HTTPException

    name = os.environ.get("HOSTNAME") or socket.gethostname()
    try:
        defaults = _get(f"/apis/kubeflow.org/v1alpha1/namespaces/{namespace}/poddefaults", "list PodDefaults")
        if not defaults or not defaults["items"]:  # A cluster without Kubeflow's webhook has no such kind.
            return {}, None
        if not (own := _get(f"/api/v1/namespaces/{namespace}/pods/{name}", "read its own pod")):
            return {}, f"there is no pod '{name}' in the namespace '{namespace}'"
        labels = own["metadata"].get("labels") or {}
        selectors = [each["spec"].get("selector") or {} for each in defaults["items"]]
        keys = {key for selector in selectors if _selects(selector, labels) for key in _keys(selector)}
    except _RefusedError as error:
        return {}, str(error)
    except (OSError, HTTPException) as error:
        return {}, f"the Kubernetes API could not be asked ({error})"
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}, "the Kubernetes API's answer could not be understood"
    return {key: labels[key] for key in sorted(keys) if key in labels}, None


def _get(path: str, purpose: str) -> Any:
    import ssl
    from contextlib import closing
    from http.client import HTTPSConnection

    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ.get("KUBERNETES_SERVICE_PORT", 443))
    token = (in_cluster.ACCOUNT / "token").read_text(encoding="utf-8").strip()
    context = ssl.create_default_context(cafile=in_cluster.ACCOUNT / "ca.crt")
    with closing(HTTPSConnection(host, port, timeout=_SECONDS, context=context)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        if response.status in (401, 403):
            raise _RefusedError(f"the pod's service account may not {purpose}")
        if response.status not in (200, 404):
            raise _RefusedError(f"the Kubernetes API answered with status {response.status}")
        return json.load(response) if response.status == 200 else None


def _selects(selector: dict[str, Any], labels: dict[str, str]) -> bool:
    wanted = (selector.get("matchLabels") or {}).items()
    return wanted <= labels.items() and all(_holds(e, labels) for e in selector.get("matchExpressions") or ())


def _holds(expression: dict[str, Any], labels: dict[str, str]) -> bool:
    present = expression["key"] in labels
    listed = labels.get(expression["key"]) in (expression.get("values") or ())
    outcomes = {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}
    return outcomes[expression["operator"]]


def _keys(selector: dict[str, Any]) -> list[str]:
    """A label that a selector only rules out is not needed to satisfy it."""
    needed = (e["key"] for e in selector.get("matchExpressions") or () if e["operator"] in ("In", "Exists"))
    return [*(selector.get("matchLabels") or ()), *needed]
