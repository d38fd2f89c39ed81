"""Reads the token or cookie that Kale's configuration points at."""

import os
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.client.endpoint import Server, config_path
from kale_ext.model.errors import UsageError

_SERVICE_ACCOUNT = "kubernetes_service_account_token"
_VARIABLES = {
    "existing_bearer_token": "KF_PIPELINES_TOKEN",
    "dex": "KF_PIPELINES_COOKIES",
    _SERVICE_ACCOUNT: "KF_PIPELINES_SA_TOKEN_PATH",
}
_PROJECTED_TOKEN = "/var/run/secrets/kubeflow/pipelines/token"


def auth_type(server: Server) -> str:
    """How to sign in: the configured way, or else the one for which the environment has a credential."""
    if server.auth_type not in ("", "none", *_VARIABLES):
        raise UsageError(f'"auth_type" in {config_path()} should be one of: none, {", ".join(_VARIABLES)}.')
    if server.auth_type in _VARIABLES:
        return server.auth_type
    # Kale saves "none" by default, and in a pod the SDK then still uses the account's token.
    if server.in_cluster and os.path.exists(_token_path(server)):
        return _SERVICE_ACCOUNT
    return server.auth_type or next((kind for kind, name in _VARIABLES.items() if os.getenv(name)), "none")


def client_options(server: Server) -> dict[str, Any]:
    """The arguments with which `kfp.Client` signs in."""
    kind = auth_type(server)
    if kind == "none":
        return {}
    allowed = ["token_path"] if kind == _SERVICE_ACCOUNT else ["env_var", "file_path"]
    if server.auth_config.keys() - allowed:
        raise UsageError(
            f'"auth_config" in {config_path()} may only say where the credential is: {" or ".join(allowed)}.'
        )
    if kind == _SERVICE_ACCOUNT:
        from kfp.client import ServiceAccountTokenVolumeCredentials

        path = _token_path(server)
        _from_file(path, "service account's token")  # Raises if the token cannot be used.
        # Read again for each request, as Kubernetes replaces the file within the hour.
        return {"credentials": ServiceAccountTokenVolumeCredentials(path)}
    option, what = ("cookies", "cookie") if kind == "dex" else ("existing_token", "token")
    if file := server.auth_config.get("file_path"):
        return {option: _from_file(file, what)}
    named = server.auth_config.get("env_var")
    # A token pasted in place of the variable's name must not be shown.
    shown = 'that "env_var" names' if named else _VARIABLES[kind]
    return {option: _checked(os.getenv(named or _VARIABLES[kind], ""), what, f"the variable {shown}")}


def _token_path(server: Server) -> str:
    path = server.auth_config.get("token_path") or os.getenv(_VARIABLES[_SERVICE_ACCOUNT]) or _PROJECTED_TOKEN
    return os.path.expanduser(path)


def _from_file(path: str, what: str) -> str:
    try:
        return _checked(Path(path).expanduser().read_text(encoding="latin-1"), what, path)
    except OSError as error:
        raise UsageError(f"The {what} cannot be read from {path}: {error.strerror}.") from None


def _checked(text: str, what: str, place: str) -> str:
    text = text.strip()
    if not text:
        raise UsageError(f"There is no {what} for Kubeflow in {place}.")
    if not (text.isascii() and text.isprintable()):  # http.client would quote it in its own error.
        raise UsageError(f"The {what} in {place} should be one line of ASCII.")
    return text
