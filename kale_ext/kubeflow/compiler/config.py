"""What a package depends on beside the plan: the notebook's settings and Kale's environment variables."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.compiler.volumes import Volume, volumes_of
from kale_ext.kubeflow.features import SECURITY_CONTEXT
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.kubeflow.versions import OLDEST, KfpVersion
from kale_ext.masking.sources import looks_random
from kale_ext.model.errors import UsageError

_PUBLIC_INDEX = "https://pypi.org/simple"
_INDEX = re.compile(r"(https?|file)://[\w.:/+%~\[\]-]+", re.ASCII)
_HOST = re.compile(r"[\w\[][\w.:\[\]-]*", re.ASCII)
_YES = ("1", "true", "yes", "on")
_SECURITY_PREFIX = "KALE_SECURITY_CONTEXT_"
_SECURITY_DEFAULTS = {"enabled": True, "run_as_user": 65534, "run_as_group": 0, "run_as_non_root": True}


@dataclass(frozen=True, slots=True)
class CompileConfig:
    """The settings of one compilation, checked and with their defaults filled in."""

    name: str
    description: str = ""
    base_image: str = ""
    installs: bool = True
    """Whether pods install packages. If not, their images must have all that the steps need."""
    pip_options: tuple[str, ...] = ()
    volumes: tuple[Volume, ...] = ()
    security: dict[str, int] = field(default_factory=dict)
    """The arguments of the SDK's `set_security_context`. Empty if pods get no security context."""
    timeout: int | None = None
    """The time limit in seconds of a task whose steps have no runtime limit."""
    labels: dict[str, str] = field(default_factory=dict)
    """Labels that every pod gets."""
    files: tuple[str, ...] = ()
    """Patterns for the files that the user has listed for the package."""
    cache: bool = True
    """Whether Kubeflow may cache any task."""
    local_run: bool = False
    """Whether the package is for the kfp-local engine, whose tasks are processes in the notebook's folder."""
    version: KfpVersion = OLDEST
    """The oldest server that the package is for. It gets nothing newer that the user has not asked for."""
    store: str = ""
    """Where pods find the worker, code and files: a bucket's URL or a volume's folder. Empty if nowhere."""

    def is_mounted(self, path: str | Path) -> bool:
        """Whether `path` is on one of the pods' volumes."""
        return any(Path(os.path.normpath(path)).is_relative_to(volume.mount) for volume in self.volumes)

    @property
    def script_file(self) -> str:
        return f"{pipeline_name(self.name)}.pipeline.py"

    @property
    def package_file(self) -> str:
        return f"{pipeline_name(self.name)}.pipeline.yaml"


def config_of(
    settings: Mapping[str, Any], labels: Mapping[str, str], version: KfpVersion = OLDEST
) -> CompileConfig:
    """The configuration for a notebook's settings. `labels` are for every pod."""
    stated = settings["security_context"]
    variables = (f"{_SECURITY_PREFIX}{key.upper()}" for key in _SECURITY_DEFAULTS)
    is_asked_for = bool(stated) or (stated is None and any(map(os.environ.get, variables)))
    return CompileConfig(
        name=settings["pipeline_name"],
        description=settings["pipeline_description"],
        base_image=settings["base_image"] or os.environ.get("KALE_DEFAULT_BASE_IMAGE", "").strip(),
        installs=settings["install_packages"],
        pip_options=pip_options(settings["pip_index_urls"]),
        volumes=volumes_of(settings),
        security=security_context(stated) if is_asked_for or version >= SECURITY_CONTEXT.since else {},
        timeout=settings["timeout"],
        labels=dict(labels),
        files=tuple(settings["files"]),
        version=version,
    )


def _list_in(variable: str) -> list[str]:
    """The items of a comma-separated environment variable."""
    return [item.strip() for item in os.environ.get(variable, "").split(",") if item.strip()]


def _is_token(path_segment: str) -> bool:
    """Whether a part of an index's path is a token, as some private indexes take it, and no name."""
    return path_segment.isalnum() and looks_random(path_segment)


def pip_options(stated: list[str]) -> tuple[str, ...]:
    """pip's options for package indexes. With no index named, pip follows the image's own configuration."""
    preferred = stated or _list_in("KALE_PIP_INDEX_URLS")
    fallback = _list_in("KALE_PYPI_PROD_URL")
    if preferred and not fallback:
        fallback = [_PUBLIC_INDEX]
    indexes = list(dict.fromkeys([*preferred, *fallback]))
    for index in indexes:
        if "@" in index or "?" in index or any(map(_is_token, index.split("/")[3:])):
            raise UsageError(
                "A package index's URL holds credentials, which anyone who sees the pipeline could read. "
                "Keep the URL in a Kubernetes secret, and add 'secret:NAME:KEY:PIP_EXTRA_INDEX_URL' to "
                "'steps_defaults'."
            )
        if not _INDEX.fullmatch(index):
            raise UsageError(f"The package index {index!r} is not a URL such as https://example.org/simple.")
    hosts = _list_in("KALE_PIP_TRUSTED_HOSTS")
    if not all(map(_HOST.fullmatch, hosts)):
        raise UsageError("KALE_PIP_TRUSTED_HOSTS takes host names, with commas between them.")
    return (
        *(f"--index-url={index}" for index in indexes[:1]),
        *(f"--extra-index-url={index}" for index in indexes[1:]),
        *(f"--trusted-host={host}" for host in hosts),
    )


def security_context(stated: Mapping[str, Any] | None) -> dict[str, int]:
    """The pods' security context, or nothing if it is switched off.

    As in Kale, the environment variables count only if the notebook has no such setting.
    """
    if unknown := [key for key in stated or {} if key not in _SECURITY_DEFAULTS]:
        known = ", ".join(_SECURITY_DEFAULTS)
        raise UsageError(f"'security_context' has no key {unknown[0]!r}. It has {known}.")
    values: dict[str, int] = {}
    for key, default in _SECURITY_DEFAULTS.items():
        variable = f"{_SECURITY_PREFIX}{key.upper()}"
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
