"""Reads and checks the `volumes` setting, which has Kale's form."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kale_ext.kubeflow.names import KUBERNETES_NAME
from kale_ext.model.errors import UsageError

_MODES = {"rom": "ReadOnlyMany", "rwo": "ReadWriteOnce", "rwm": "ReadWriteMany"}
_SIZE = re.compile(r"[1-9][0-9]*([KMGTP]i|[kMGTP])?")


@dataclass(frozen=True, slots=True)
class Volume:
    """A persistent volume that the steps' pods mount."""

    name: str
    mount: str
    variable: str = ""
    """The environment variable that holds `mount`, if the user asked for one."""
    claim: dict[str, Any] | None = None
    """The arguments of `CreatePVC`, if each run makes a claim of its own."""


def volumes_of(settings: Mapping[str, Any]) -> tuple[Volume, ...]:
    """The notebook's volumes. Raises UsageError for any that Kubernetes would refuse."""
    volumes = tuple(_volume(stated, settings) for stated in settings["volumes"])
    for number, volume in enumerate(volumes):
        for other in volumes[:number]:
            if shared := _conflict(volume, other):
                raise UsageError(
                    f"The volumes '{other.name}' and '{volume.name}' share {shared}. Change one."
                )
    return volumes


def _conflict(volume: Volume, other: Volume) -> str:
    """What two volumes share and must not, in words. Empty if there is nothing."""
    if volume.mount == other.mount:
        return f"the mount point {volume.mount}"
    if volume.name == other.name:
        return "a name"
    return volume.variable if volume.variable == other.variable else ""


def _volume(stated: Mapping[str, Any], settings: Mapping[str, Any]) -> Volume:
    name = str(stated.get("name") or "")
    mount = str(stated.get("mount_point") or "")
    kind = stated.get("type")
    if not KUBERNETES_NAME.fullmatch(name):
        raise UsageError(f"The volume name {name!r} must be lower-case letters, digits, '-' and '.'.")
    if not re.fullmatch(r"/[^:${}\x00-\x1f]+", mount) or posixpath.normpath(mount) == "/":
        raise UsageError(f"The volume '{name}' needs a mount_point such as /data, and has {mount!r}.")
    if kind not in ("pvc", "new_pvc", "pv", "clone", None):
        raise UsageError(f"The volume '{name}' has the type {kind!r}. Use pvc, new_pvc, pv or clone.")
    variable = f"KALE_VOLUME_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
    claim = None if kind in ("pvc", None) else _claim_arguments(name, stated, settings)
    return Volume(name, posixpath.normpath(mount), variable if stated.get("expose_as_env_var") else "", claim)


def _claim_arguments(name: str, stated: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    size = f"{stated.get('size') or ''}{stated.get('size_type') or ''}"
    if not _SIZE.fullmatch(size):
        raise UsageError(f"The volume '{name}' is made for each run, so it needs a size such as 5 and Gi.")
    mode = stated.get("volume_access_mode") or settings.get("volume_access_mode") or "rwm"
    if mode not in list(_MODES):
        raise UsageError(f"The volume '{name}' has the access mode {mode!r}. Use rwm, rwo or rom.")
    # The suffix follows an id of 36 characters, and the whole names a volume of the pod.
    suffix = f"-{name.replace('.', '-')[:26].rstrip('-')}"
    claim: dict[str, Any] = {"pvc_name_suffix": suffix, "access_modes": [_MODES[mode]], "size": size}
    storage = stated.get("storage_class_name") or settings.get("storage_class_name")
    # The SDK has no way to ask for the cluster's default class. An empty name asks for an existing volume.
    claim["storage_class_name"] = str(storage or ("" if stated["type"] == "pv" else "standard"))
    if stated["type"] == "pv":
        claim["volume_name"] = name
    if stated["type"] == "clone":
        claim["data_source"] = {"kind": "PersistentVolumeClaim", "name": name}
    pairs = stated.get("annotations") or []
    if not isinstance(pairs, list) or not all(isinstance(pair, dict) for pair in pairs):
        raise UsageError(f"The annotations of the volume '{name}' must be a list of keys with values.")
    if annotations := {str(p["key"]): str(p["value"]) for p in pairs if p.get("key") and p.get("value")}:
        claim["annotations"] = annotations
    return claim
