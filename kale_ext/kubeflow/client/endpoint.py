"""Finds the server to talk to, in the places where Kale looks, and decides whether it gets credentials."""

import json
import logging
import os
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kale_ext.kubeflow.client.in_cluster import pod_namespace
from kale_ext.model.errors import UsageError

SYSTEM_NAMESPACE = "kubeflow"
_PORT = 8888
_LOG = logging.getLogger(__name__)
_STRING_KEYS = ("host", "auth_type", "namespace", "ssl_ca_cert")


class NoServerError(UsageError):
    """Nothing names a server."""


@dataclass(frozen=True, slots=True)
class Server:
    """A server's address, with the configuration for talking to it."""

    host: str
    source: str
    """What named the host, in words."""
    trusted: bool
    """Whether the user named the host. One that only a notebook names gets no credentials.

    A notebook may come from anyone.
    """
    in_cluster: bool = False
    namespace: str = ""
    auth_type: str = ""
    auth_config: dict[str, Any] = field(default_factory=dict, repr=False)
    ssl_ca_cert: str = ""


def config_path() -> Path:
    """Where Kale keeps its configuration of the server."""
    return Path(os.environ.get("KALE_CONFIG_PATH") or "~/.config/kale/kfp_server_config.json").expanduser()


def configured_namespace() -> str:
    """The namespace in the configuration file or the environment, or "" if neither has one."""
    return _read_config().get("namespace") or os.environ.get("KALE_KFP_NAMESPACE") or ""


def find_server(chosen: str | None = None, setting: str = "") -> Server:
    """The server that the first of five sources names. Raises NoServerError if none does.

    `chosen` is the host that the user gave for this request, and `setting` the notebook's.
    """
    config = _read_config()
    namespace = configured_namespace() or SYSTEM_NAMESPACE
    # Kale's namespace is where Kubeflow is installed. On a server for several users, ours is the user's.
    installed_in = namespace if pod_namespace() and _has_service(namespace) else SYSTEM_NAMESPACE
    in_cluster_host = f"http://{_service_in(installed_in)}:{_PORT}" if pod_namespace() else None
    of_notebook = "the notebook's kfp_host setting"
    candidates = {
        "the host option": chosen,
        of_notebook: None if chosen else setting,
        config_path().name: config.get("host"),
        "KF_PIPELINES_ENDPOINT": os.environ.get("KF_PIPELINES_ENDPOINT"),
        "this pod's cluster": in_cluster_host,
    }
    hosts = {source: checked_address(text, source) for source, text in candidates.items() if text}
    if not hosts:
        raise NoServerError(
            "No Kubeflow Pipelines server is configured. Name one with --host, the notebook's kfp_host "
            f'setting, KF_PIPELINES_ENDPOINT, or "host" in {config_path()}.'
        )
    source, host = next(iter(hosts.items()))
    # The path counts too: behind Kubeflow's gateway, another path may be another user's notebook.
    trusted = any(other == host for named_by, other in hosts.items() if named_by != of_notebook)
    _LOG.debug("The server is %s, from %s. May it be given credentials: %s", host, source, trusted)
    return Server(
        host,
        source,
        trusted=trusted,
        in_cluster=host == in_cluster_host,
        namespace="" if namespace in (SYSTEM_NAMESPACE, installed_in) else namespace,
        auth_type=config.get("auth_type") or "",
        auth_config=config.get("auth_config") or {},
        ssl_ca_cert=os.path.expanduser(config.get("ssl_ca_cert") or ""),
    )


def _service_in(namespace: str) -> str:
    return f"ml-pipeline.{namespace}.svc.cluster.local"


def _has_service(namespace: str) -> bool:
    """Whether Kubeflow's API is in this namespace. If the name server gives no answer, it may be."""
    try:
        if namespace != SYSTEM_NAMESPACE:
            socket.getaddrinfo(_service_in(namespace), _PORT)
    except socket.gaierror as error:
        return error.errno == socket.EAI_AGAIN
    except UnicodeError:
        return False
    return True


def checked_address(text: str, source: str) -> str:
    """A host as a URL in one fixed form. No error repeats the text, which may hold a password."""
    text = text.strip()
    malformed = UsageError(
        f"The address in {source} should be like https://example.org/pipeline or HOST:PORT."
    )
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        is_complete = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise malformed from None
    if "@" in parts.netloc:
        raise UsageError(f"The address in {source} holds a user or password. Use a token or a cookie.")
    if not is_complete or parts.query or parts.fragment or not text.isprintable() or {" ", "\\"} & set(text):
        raise malformed
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def _read_config() -> dict[str, Any]:
    """Kale's configuration file. A broken one is an error: without it, a run could go to another server."""
    path = config_path()
    try:
        config = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise UsageError(f"{path} is not valid JSON.") from None
    if not isinstance(config, dict):
        raise UsageError(f"{path} should hold a JSON object.")
    for key in _STRING_KEYS:
        if not isinstance(config.get(key), str | None):
            raise UsageError(f'"{key}" in {path} should be a string.')
    references = config.get("auth_config") or {}
    if not isinstance(references, dict) or not all(isinstance(v, str | None) for v in references.values()):
        raise UsageError(f'"auth_config" in {path} should be an object of strings.')
    return config
