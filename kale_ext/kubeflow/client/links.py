"""Addresses in Kubeflow's dashboard."""

import os
from urllib.parse import quote

from kale_ext.kubeflow.client.endpoint import Server

_VARIABLES = {"upload": "KALE_UPLOAD_LINK", "run": "KALE_RUN_LINK"}
_PAGES = {
    "upload": "pipelines/details/{pipeline_id}/version/{version_id}",
    "run": "runs/details/{run_id}",
    "schedule": "recurringrun/details/{schedule_id}",
}


def custom_links() -> dict[str, str]:
    """By kind of link, the user's own pattern for it. One that is no web address counts as empty."""
    patterns = {kind: os.environ.get(name, "") for kind, name in _VARIABLES.items()}
    return {kind: text if text.startswith(("http://", "https://")) else "" for kind, text in patterns.items()}


def ui_host(server: Server) -> str:
    """The address at which a browser reaches the dashboard."""
    if named := os.environ.get("KF_PIPELINES_UI_ENDPOINT", "").rstrip("/"):
        return named if named.startswith(("http://", "https://", "/")) else f"http://{named}"
    # A browser cannot reach the service's own name, but it reached the notebook through the same gateway.
    return "/pipeline" if server.in_cluster else server.host


def link(server: Server, kind: str, **values: str) -> str:
    """The address of an "upload", a "run" or a "schedule". `values` fill in the pattern's placeholders."""
    text = custom_links().get(kind) or f"{ui_host(server)}/#/{_PAGES[kind]}"
    for name, value in values.items():
        text = text.replace(f"{{{name}}}", quote(value, safe=""))
    return text
