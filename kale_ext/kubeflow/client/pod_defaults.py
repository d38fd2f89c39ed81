"""The labels that give a step's pod the same PodDefaults as the notebook's own pod."""

import json
import os
from typing import Any

from kale_ext.kubeflow.client import in_cluster

_TIMEOUT_SECONDS = 3


class _ApiStatusError(Exception):
    """The API server answered, but not with what was asked for."""


def pod_default_labels() -> tuple[dict[str, str], str | None]:
    """This pod's labels that select a PodDefault, and the reason if they could not be read.

    Outside a pod there are none.
    """
    namespace = in_cluster.pod_namespace()
    if not namespace:
        return {}, None
    import socket
    from http.client import HTTPException

    name = os.environ.get("HOSTNAME") or socket.gethostname()
    try:
        defaults = _get(f"/apis/kubeflow.org/v1alpha1/namespaces/{namespace}/poddefaults", "list PodDefaults")
        if not defaults or not defaults["items"]:  # A cluster without Kubeflow's webhook has no such kind.
            return {}, None
        own_pod = _get(f"/api/v1/namespaces/{namespace}/pods/{name}", "read its own pod")
        if not own_pod:
            return {}, f"there is no pod '{name}' in the namespace '{namespace}'"
        labels = own_pod["metadata"].get("labels") or {}
        selectors = [each["spec"].get("selector") or {} for each in defaults["items"]]
        keys = {
            key for selector in selectors if _selects(selector, labels) for key in _required_keys(selector)
        }
    except _ApiStatusError as error:
        return {}, str(error)
    except (OSError, HTTPException) as error:
        return {}, f"the Kubernetes API could not be asked ({error})"
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}, "the Kubernetes API's answer could not be understood"
    return {key: labels[key] for key in sorted(keys) if key in labels}, None


def _get(path: str, purpose: str) -> Any:
    """An object from the Kubernetes API, read as the pod's service account. None if it does not exist."""
    import ssl
    from contextlib import closing
    from http.client import HTTPSConnection

    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = int(os.environ.get("KUBERNETES_SERVICE_PORT", 443))
    token = (in_cluster.ACCOUNT / "token").read_text(encoding="utf-8").strip()
    context = ssl.create_default_context(cafile=in_cluster.ACCOUNT / "ca.crt")
    with closing(HTTPSConnection(host, port, timeout=_TIMEOUT_SECONDS, context=context)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        if response.status in (401, 403):
            raise _ApiStatusError(f"the pod's service account may not {purpose}")
        if response.status not in (200, 404):
            raise _ApiStatusError(f"the Kubernetes API answered with status {response.status}")
        return json.load(response) if response.status == 200 else None


def _selects(selector: dict[str, Any], labels: dict[str, str]) -> bool:
    required = selector.get("matchLabels") or {}
    expressions = selector.get("matchExpressions") or ()
    return required.items() <= labels.items() and all(_holds(each, labels) for each in expressions)


def _holds(expression: dict[str, Any], labels: dict[str, str]) -> bool:
    present = expression["key"] in labels
    listed = labels.get(expression["key"]) in (expression.get("values") or ())
    outcomes = {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}
    return outcomes[expression["operator"]]


def _required_keys(selector: dict[str, Any]) -> list[str]:
    """The labels that a pod must have to satisfy a selector, and so none that it only rules out."""
    needed = (e["key"] for e in selector.get("matchExpressions") or () if e["operator"] in ("In", "Exists"))
    return [*(selector.get("matchLabels") or ()), *needed]
