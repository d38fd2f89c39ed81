"""What a package depends on beside the plan: the notebook's settings and Kale's environment variables."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.compiler.volumes import Volume, volumes_of
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.model.errors import UsageError

_PUBLIC_INDEX = "https://pypi.org/simple"
_INDEX = re.compile(r"(https?|file)://[\w.:/+%~\[\]-]+", re.ASCII)
_HOST = re.compile(r"[\w\[][\w.:\[\]-]*", re.ASCII)
_YES = ("1", "true", "yes", "on")
_SECURITY = {"enabled": True, "run_as_user": 65534, "run_as_group": 0, "run_as_non_root": True}


@dataclass(frozen=True, slots=True)
class CompileConfig:
    name: str
    description: str = ""
    base_image: str = ""
    installs: bool = True
    pip_options: tuple[str, ...] = ()
    volumes: tuple[Volume, ...] = ()
    security: dict[str, int] = field(default_factory=dict)
    timeout: int | None = None
    """Seconds, for a task whose steps have no runtime limit."""
    labels: dict[str, str] = field(default_factory=dict)
    """For every pod."""
    files: tuple[str, ...] = ()
    local_run: bool = False
    """The tasks will be processes in the notebook's folder."""

    def is_mounted(self, path: str | Path) -> bool:
        return any(Path(os.path.normpath(path)).is_relative_to(volume.mount) for volume in self.volumes)

    @property
    def script_file(self) -> str:
        return f"{pipeline_name(self.name)}.pipeline.py"

    @property
    def package_file(self) -> str:
        return f"{pipeline_name(self.name)}.pipeline.yaml"


def target_of(settings: Mapping[str, Any], labels: Mapping[str, str]) -> CompileConfig:
    return CompileConfig(
        name=settings["pipeline_name"],
        description=settings["pipeline_description"],
        base_image=settings["base_image"] or os.environ.get("KALE_DEFAULT_BASE_IMAGE", "").strip(),
        installs=settings["install_packages"],
        pip_options=_pip_options(settings["pip_index_urls"]),
        volumes=volumes_of(settings),
        security=_security(settings["security_context"]),
        timeout=settings["timeout"],
        labels=dict(labels),
        files=tuple(settings["files"]),
    )


def _listed(variable: str) -> list[str]:
    return [item.strip() for item in os.environ.get(variable, "").split(",") if item.strip()]


def _pip_options(stated: list[str]) -> tuple[str, ...]:
    """With no index named, pip follows the image's own configuration."""
    own, last = stated or _listed("KALE_PIP_INDEX_URLS"), _listed("KALE_PYPI_PROD_URL")
    indexes = list(dict.fromkeys([*own, *(last or [_PUBLIC_INDEX] if own or last else ())]))
    for index in indexes:
        if "@" in index or "?" in index:
            raise UsageError(
                "A package index's URL holds credentials, which anyone who sees the pipeline could read. "
                "Keep the URL in a Kubernetes secret, and add 'secret:NAME:KEY:PIP_EXTRA_INDEX_URL' to "
                "'steps_defaults'."
            )
        if not _INDEX.fullmatch(index):
            raise UsageError(f"The package index {index!r} is not a URL such as https://example.org/simple.")
    for host in (hosts := _listed("KALE_PIP_TRUSTED_HOSTS")):
        if not _HOST.fullmatch(host):
            raise UsageError("KALE_PIP_TRUSTED_HOSTS takes host names, with commas between them.")
    return (
        *(f"--{'extra-' if number else ''}index-url={index}" for number, index in enumerate(indexes)),
        *(f"--trusted-host={host}" for host in hosts),
    )


def _security(stated: Mapping[str, Any] | None) -> dict[str, int]:
    """As in Kale, the variables count only if the notebook has no such setting."""
    values: dict[str, int] = {}
    for key in (stated or {}).keys() - _SECURITY.keys():
        raise UsageError(f"'security_context' has no key {key!r}. It has {', '.join(_SECURITY)}.")
    for key, default in _SECURITY.items():
        variable = f"KALE_SECURITY_CONTEXT_{key.upper()}"
        given = os.environ.get(variable) if stated is None else stated.get(key)
        text = str(default if given is None else given).strip().lower()
        if isinstance(default, bool):
            values[key] = text in _YES
        elif re.fullmatch(r"[0-9]{1,10}", text):
            values[key] = int(text)
        else:
            source = variable if stated is None else f"'{key}' in 'security_context'"
            raise UsageError(f"{source} must be a whole number, and {given!r} is not.")
    if not values.pop("enabled"):
        return {}
    if values["run_as_non_root"] and not values["run_as_user"]:
        raise UsageError("The security context asks for user 0, which is root, and for run_as_non_root.")
    return values
