"""What a package may use that some Kubeflow servers lack, and the check that a given server has it.

A server takes such a package, and then fails its runs or lets them go ahead without the setting. So it is
checked here, against a table made from each release's source. All else that we write works from `OLDEST` on.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kale_ext.kubeflow.versions import OLDEST, VERSION_VARIABLE, KfpVersion
from kale_ext.model.errors import UsageError

Json = dict[str, Any]
SECOND_SPELLINGS = ("pvcNameParameter", "secretNameParameter", "optional")
"""The fields in which the SDK repeats what the older fields of a volume or a secret say."""
_CREATE_CLAIM = "argostub/createpvc"
"""The image of the task that makes a volume's claim. That task has no pod."""


@dataclass(frozen=True, slots=True)
class PackageSpec:
    """The two documents of a package. `platform` is empty if the package has no Kubernetes settings."""

    pipeline: Json
    platform: Json

    def tasks(self) -> Iterator[tuple[str, Json]]:
        """Each task with its name, those of inner pipelines too."""
        for component in (self.pipeline.get("root"), *_at(self.pipeline, "components").values()):
            yield from _at(component, "dag", "tasks").items()

    def pods(self) -> list[Json]:
        """The Kubernetes settings of each component that runs in a pod."""
        settings = _at(self.platform, "platforms", "kubernetes", "deploymentSpec", "executors")
        return [
            _at(settings, name)
            for name, executor in _at(self.pipeline, "deploymentSpec", "executors").items()
            if _at(executor, "container").get("image", _CREATE_CLAIM) != _CREATE_CLAIM
        ]


@dataclass(frozen=True, slots=True)
class Feature:
    """Something in a package that works only from the version `since` on."""

    since: KfpVersion
    name: str
    otherwise: str
    """What an older server does with it."""
    remedy: str
    is_used: Callable[[PackageSpec], bool]


DISPLAY_NAMES = Feature(
    KfpVersion(2, 14),
    "tasks' display names",
    "does not find the outputs of such a task",
    "Compile it for that server, as submit does.",
    lambda spec: any(_at(task, "taskInfo").get("name", name) != name for name, task in spec.tasks()),
)
NEWER_FIELDS = Feature(
    KfpVersion(2, 15),
    "the newer fields of secrets and volumes",
    "refuses the run, or drops the pods' labels",
    "Compile it for that server, as submit does.",
    lambda spec: any(
        key in entry
        for pod in spec.pods()
        for entry in (*pod.get("pvcMount", ()), *pod.get("secretAsEnv", ()))
        for key in SECOND_SPELLINGS
    ),
)
OWN_LABELS = Feature(
    KfpVersion(2, 14),
    "label: and annotation: tags that differ between steps",
    "gives every pod those of one task",
    "Move them to the 'steps_defaults' setting.",
    lambda spec: _differ([pod.get("podMetadata") for pod in spec.pods()]),
)
SECURITY_CONTEXT = Feature(
    KfpVersion(2, 16),
    "a security context",
    "refuses the run, or runs the pods as the image's user",
    "Set 'enabled' in 'security_context' to false, and name the user in the image.",
    lambda spec: any("securityContext" in pod for pod in spec.pods()),
)
CLONED_VOLUME = Feature(
    KfpVersion(2, 17),
    "a volume of the type 'clone'",
    "gives the steps an empty volume",
    "Make the copy yourself, and mount it with the type 'pvc'.",
    lambda spec: any("data_source" in _at(task, "inputs", "parameters") for _, task in spec.tasks()),
)
FEATURES = (CLONED_VOLUME, SECURITY_CONTEXT, NEWER_FIELDS, OWN_LABELS, DISPLAY_NAMES)
"""The newest first."""


def read_package(text: bytes) -> PackageSpec:
    """The documents in a package's YAML. Raises UsageError if it is no package."""
    import yaml

    try:
        documents = list(yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.YAMLError:
        raise UsageError("The package is not valid YAML.") from None
    pipeline = next((each for each in documents if _at(each, "root")), None)
    if not pipeline:
        raise UsageError("The file is no package for Kubeflow Pipelines 2.")
    return PackageSpec(pipeline, next((each for each in documents if _at(each, "platforms")), {}))


def features_in(spec: PackageSpec) -> list[Feature]:
    return [feature for feature in FEATURES if feature.is_used(spec)]


def needed_version(features: Iterable[Feature]) -> KfpVersion:
    """The oldest version that has all these features."""
    return max((feature.since for feature in features), default=OLDEST)


def check_features(spec: PackageSpec, host: str, oldest: KfpVersion, is_known: bool) -> None:
    """Raise UsageError if the server may lack what the package uses.

    `oldest` is the server's version if that `is_known`, and else the oldest that it can be.
    """
    if lacking := [feature for feature in features_in(spec) if feature.since > oldest]:
        found = f"has Kubeflow Pipelines {oldest}" if is_known else "does not say which version it has"
        lines = [f"{host} {found}, and the package needs {needed_version(lacking)}:"]
        lines += (
            f"- It has {each.name}. Before {each.since}, Kubeflow {each.otherwise}. {each.remedy}"
            for each in lacking
        )
        if not is_known:
            lines.append(f"If you know that the server is new enough, put its version in {VERSION_VARIABLE}.")
        raise UsageError("\n".join(lines))


def _differ(values: list[object]) -> bool:
    return any(value != values[0] for value in values)


def _at(value: object, *keys: str) -> Json:
    """The object at a path of keys, or an empty one. A package may come from anywhere."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
