"""Reads and checks the `volumes` setting, which has Kale's form."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kale_ext.kubeflow.features import CLONED_VOLUME
from kale_ext.kubeflow.names import KUBERNETES_LABEL, KUBERNETES_NAME
from kale_ext.kubeflow.versions import parse_version
from kale_ext.model.errors import UsageError

_EXISTING = ("pvc", None)
"""The types of a volume whose claim exists already."""
_NAME_RULE = "must be lower-case letters and digits, with '-' or '.' only between them"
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
    for _, _, message in volume_problems(settings):
        raise UsageError(message)
    return tuple(_volume(stated, settings) for stated in settings["volumes"])


def volume_problems(settings: Mapping[str, Any]) -> Iterator[tuple[int, str, str]]:
    """What Kubernetes would refuse: for each fault, the volume's index, the key and the message."""
    volumes = settings["volumes"]
    for index, stated in enumerate(volumes):
        for key, message in _own_problems(stated, settings):
            yield index, key, message
        name = _name(stated)
        for other in volumes[:index]:
            if conflict := _conflict(stated, other):
                key, shared = conflict
                yield index, key, f"The volumes '{_name(other)}' and '{name}' share {shared}. Change one."


def _own_problems(stated: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    name, kind = _name(stated), stated.get("type")
    subject = f"The volume '{name}'"
    mount = str(stated.get("mount_point") or "")
    # Kubeflow names the pod's volume after an existing claim, so the stricter rule for volumes holds.
    if kind in _EXISTING and not KUBERNETES_LABEL.fullmatch(name):
        yield "name", f"The volume name {name!r} must be at most 63 lower-case letters, digits and inner '-'."
    elif not KUBERNETES_NAME.fullmatch(name):
        yield "name", f"The volume name {name!r} {_NAME_RULE}."
    if not re.fullmatch(r"/[^:${}\x00-\x1f]+", mount) or not _mount(stated).strip("/"):
        yield "mount_point", f"{subject} needs a mount_point such as /data, and has {mount!r}."
    if kind in _EXISTING:
        return
    if kind not in ("new_pvc", "pv", "clone"):
        yield "type", f"{subject} has the type {kind!r}. Use pvc, new_pvc, pv or clone."
    if kind == "clone" and not _sdk_can_clone():
        yield (
            "type",
            f"{subject} is a clone, which needs: pip install 'kfp-kubernetes>={CLONED_VOLUME.since}'",
        )
    if not _SIZE.fullmatch(_size(stated)):
        yield "size", f"{subject} is made for each run, so it needs a size: a whole number, such as 5 and Gi."
    if (mode := _mode(stated, settings)) not in list(_MODES):
        yield "volume_access_mode", f"{subject} has the access mode {mode!r}. Use rwm, rwo or rom."
    if (storage := _storage_class(stated, settings)) and not KUBERNETES_NAME.fullmatch(storage):
        yield "storage_class_name", f"The storage class {storage!r} {_NAME_RULE}."
    pairs = stated.get("annotations") or []
    if not isinstance(pairs, list) or not all(isinstance(pair, dict) for pair in pairs):
        yield "annotations", f"The annotations of the volume '{name}' must be a list of keys with values."


def _sdk_can_clone() -> bool:
    """Whether the SDK's `CreatePVC` takes a source. A missing SDK is reported elsewhere."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        installed = parse_version(version("kfp-kubernetes"))
    except PackageNotFoundError:
        return True
    return not installed or installed >= CLONED_VOLUME.since


def _conflict(stated: Mapping[str, Any], other: Mapping[str, Any]) -> tuple[str, str] | None:
    """What two volumes share and must not: its key, and the same in words."""
    if _mount(stated) == _mount(other):
        return "mount_point", f"the mount point {_mount(stated)}"
    if _name(stated) == _name(other):
        return "name", "a name"
    variable = _variable(stated)
    return ("name", variable) if variable and variable == _variable(other) else None


def _name(stated: Mapping[str, Any]) -> str:
    return str(stated.get("name") or "")


def _mount(stated: Mapping[str, Any]) -> str:
    return posixpath.normpath(str(stated.get("mount_point") or ""))


def _variable(stated: Mapping[str, Any]) -> str:
    suffix = re.sub(r"[^A-Z0-9]", "_", _name(stated).upper())
    return f"KALE_VOLUME_{suffix}" if stated.get("expose_as_env_var") else ""


def _size(stated: Mapping[str, Any]) -> str:
    return f"{stated.get('size') or ''}{stated.get('size_type') or ''}"


def _mode(stated: Mapping[str, Any], settings: Mapping[str, Any]) -> Any:
    # Every storage class gives a volume for one node. Block storage leaves any other claim pending.
    default = "rwm" if stated["type"] == "pv" else "rwo"
    return stated.get("volume_access_mode") or settings.get("volume_access_mode") or default


def _storage_class(stated: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    # The SDK has no way to ask for the cluster's default class. An empty name asks for an existing volume.
    default = "" if stated["type"] == "pv" else "standard"
    return str(stated.get("storage_class_name") or settings.get("storage_class_name") or default)


def _volume(stated: Mapping[str, Any], settings: Mapping[str, Any]) -> Volume:
    claim = None if stated.get("type") in _EXISTING else _claim_arguments(stated, settings)
    return Volume(_name(stated), _mount(stated), _variable(stated), claim)


def _claim_arguments(stated: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    name = _name(stated)
    # The suffix follows an id of 36 characters, and the whole names a volume of the pod.
    claim: dict[str, Any] = {
        "pvc_name_suffix": f"-{name.replace('.', '-')[:26].rstrip('-')}",
        "access_modes": [_MODES[_mode(stated, settings)]],
        "size": _size(stated),
        "storage_class_name": _storage_class(stated, settings),
    }
    if stated["type"] == "pv":
        claim["volume_name"] = name
    if stated["type"] == "clone":
        claim["data_source"] = {"kind": "PersistentVolumeClaim", "name": name}
    pairs = stated.get("annotations") or []
    if annotations := {str(p["key"]): str(p["value"]) for p in pairs if p.get("key") and p.get("value")}:
        claim["annotations"] = annotations
    return claim
