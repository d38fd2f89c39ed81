"""Katib's objects in one namespace, through the Kubernetes API and with the user's own credentials."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

from kale_ext.kubeflow.client.endpoint import configured_namespace
from kale_ext.kubeflow.client.in_cluster import pod_namespace
from kale_ext.kubeflow.names import KUBERNETES_NAME
from kale_ext.model.errors import ClusterError, UsageError

PAGE_SIZE = 200
_LOG = logging.getLogger(__name__)
_GROUP = ("kubeflow.org", "v1beta1")
_SIGN_IN_REMEDY = "Sign in to the cluster as you would for kubectl, or name a kubeconfig in KUBECONFIG."


def checked_name(name: str | None, what: str) -> str:
    """Return the name, or raise UsageError if it is not safe in a URL's path or in a selector."""
    if not name:
        raise UsageError(f"The {what} is missing: give its name.")
    if not KUBERNETES_NAME.fullmatch(name):
        raise UsageError(f"'{name}' cannot be the name of a Kubernetes {what}.")
    return name


class KubernetesApi:
    """Requests for Experiments and Trials. A `kind` is "experiment" or "trial". Objects are plain JSON."""

    def __init__(self, namespace: str | None, seconds: float) -> None:
        try:
            from kubernetes import client
        except ImportError:
            raise UsageError("Katib needs the kubernetes package, which the 'katib' extra brings.") from None
        if namespace is not None:
            checked_name(namespace, "namespace")
        self._seconds = seconds
        configuration = client.Configuration()
        # Else the credentials of a context that names no server would go to the default, localhost.
        configuration.host = ""
        context_namespace = _sign_in(configuration)
        if not configuration.host:
            raise ClusterError(
                f"Not signed in: the kubeconfig's context names no server. {_SIGN_IN_REMEDY}", 401
            )
        namespace = namespace or configured_namespace() or context_namespace
        if not namespace:
            raise UsageError("The namespace is missing: give it, or set KALE_KFP_NAMESPACE.")
        self.namespace = checked_name(namespace, "namespace")
        self._host = configuration.host
        configuration.retries = False
        connection = client.ApiClient(configuration)
        self._objects = client.CustomObjectsApi(connection)
        self._core = client.CoreV1Api(connection)

    def get(self, kind: str, name: str) -> dict[str, Any]:
        return self._request_one("read", self._objects.get_namespaced_custom_object, kind, name)

    def patch(self, kind: str, name: str, changes: dict[str, Any]) -> dict[str, Any]:
        return self._request_one("change", self._objects.patch_namespaced_custom_object, kind, name, changes)

    def delete(self, kind: str, name: str) -> None:
        self._request_one("delete", self._objects.delete_namespaced_custom_object, kind, name)

    def create(self, manifest: dict[str, Any], dry_run: bool = False) -> dict[str, Any]:
        """Create an Experiment. With `dry_run`, Kubernetes and Katib's webhook only check it."""
        method = self._objects.create_namespaced_custom_object
        location = (*_GROUP, self.namespace, "experiments")
        options = {"dry_run": "All"} if dry_run else {}
        return self._request("create the experiment", method, *location, manifest, **options)

    def create_secret(self, manifest: dict[str, Any], dry_run: bool = False) -> None:
        method, options = self._core.create_namespaced_secret, {"dry_run": "All"} if dry_run else {}
        self._request("create the Secret for secret parameters", method, self.namespace, manifest, **options)

    def all(self, kind: str, **query: str) -> Iterator[dict[str, Any]]:
        """Every object of a kind, fetched page by page."""
        method = self._objects.list_namespaced_custom_object
        location = (*_GROUP, self.namespace, f"{kind}s")
        while True:
            page = self._request(f"list the {kind}s", method, *location, limit=PAGE_SIZE, **query)
            yield from page.get("items") or ()
            token = page["metadata"].get("continue")
            if not token:
                return
            query["_continue"] = token

    def namespace_labels(self) -> dict[str, str] | None:
        """The namespace's labels, or None if the user may not read them, as is usual."""
        try:
            found = self._request("read the namespace", self._core.read_namespace, self.namespace)
        except ClusterError as error:
            if error.status == 403:
                return None
            raise
        return found["metadata"].get("labels") or {}

    def _request_one(
        self, verb: str, method: Callable[..., Any], kind: str, name: str, *body: Any
    ) -> dict[str, Any]:
        location = (*_GROUP, self.namespace, f"{kind}s", checked_name(name, kind))
        return self._request(f"{verb} the {kind} '{name}'", method, *location, *body)

    def _request(
        self, purpose: str, method: Callable[..., Any], *arguments: Any, **options: Any
    ) -> dict[str, Any]:
        """Call a method of the Kubernetes client, and turn any failure into a ClusterError.

        `purpose` goes on from "Could not". No cause is chained, as it may hold the reply's headers.
        """
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        _LOG.debug("Asking Kubernetes to %s (namespace %s)", purpose, self.namespace)
        timeouts = (self._seconds, self._seconds)
        try:
            response = method(*arguments, **options, _preload_content=False, _request_timeout=timeouts)
            reply = json.loads(response.data)
            if isinstance(reply, dict) and "metadata" in reply:
                return reply
        except ApiException as error:
            raise self._refusal(purpose, error.status, error.body) from None
        except (HTTPError, OSError) as error:
            message = f"Could not {purpose}: {self._host} did not answer ({type(error).__name__})."
            raise ClusterError(message) from None
        except ValueError:
            pass
        raise ClusterError(f"Could not {purpose}: {self._host} did not answer as Kubernetes does.", 200)

    def _refusal(self, purpose: str, status: int, body: Any) -> ClusterError:
        try:
            message = str(json.loads(body)["message"])[:1000].rstrip(".")
        except (ValueError, TypeError, LookupError):
            message = ""
        location = f"the namespace '{self.namespace}'"
        if not status:
            return ClusterError(f"Could not {purpose}: there is no secure connection to {self._host}.")
        # With no credentials at all, Kubernetes takes the user for a guest who is allowed nothing.
        if status == 401 or (status == 403 and '"system:anonymous"' in message):
            return ClusterError(
                f"Not signed in: {self._host} does not know who you are. {_SIGN_IN_REMEDY}", 401
            )
        if status == 403:
            return ClusterError(f"Not allowed to {purpose} in {location}: {message or 'forbidden'}.", 403)
        if status == 404 and (not message or "could not find the requested resource" in message):
            return ClusterError(f"Not found: Katib is not installed at {self._host}.", 404)
        if status == 404:
            return ClusterError(f"Not found: could not {purpose} in {location} ({message}).", 404)
        return ClusterError(f"Could not {purpose} in {location} ({status}: {message}).", status)


def _sign_in(configuration: Any) -> str | None:
    """Load the kubeconfig, or the pod's account, into `configuration`. Return its namespace, or the pod's.

    Raises ClusterError if there is neither: left to itself, the client would try localhost.
    """
    from kubernetes import config

    named = os.environ.get("KUBECONFIG")
    paths = [os.path.expanduser(path) for path in (named or "~/.kube/config").split(os.pathsep)]
    files = os.pathsep.join(filter(os.path.isfile, paths))
    if not files and (named or not pod_namespace()):
        raise ClusterError(
            f"Not signed in: there is no kubeconfig at {', '.join(paths)}. {_SIGN_IN_REMEDY}", 401
        )
    try:
        if not files:
            config.load_incluster_config(configuration)
            return pod_namespace()
        config.load_kube_config(files, client_configuration=configuration, persist_config=False)
        context = config.list_kube_config_contexts(files)[1]["context"]
        return str(context.get("namespace") or "") or pod_namespace()
    except Exception as error:  # Its loaders raise what they like, and may quote a line with a token.
        source = files or "this pod's service account"
        message = f"Not signed in: {source} cannot be used ({type(error).__name__}). {_SIGN_IN_REMEDY}"
        raise ClusterError(message, 401) from None
