"""What each release of Kubeflow Pipelines makes of a package, as its source has it.

This is the stand-in server's own account. It takes nothing from `kale_ext.kubeflow.features`, which it tests.
"""

import re

RELEASES = ("2.4.0", "2.4.1", "2.5.0", "2.14.0", "2.15.0", "2.16.0", "2.17.0")

_NEVER = (99,)
# By the key above it and its own, the release whose pipeline_spec.proto got a field
_PIPELINE_FIELDS = {
    ("cachingOptions", "cacheKey"): (2, 4),
    ("importer", "downloadToWorkspace"): (2, 15),
    ("retryPolicy", "policy"): _NEVER,
}
# The same for kubernetes_executor_config.proto, where NAME:5 means 2.5. Add a field here before using it.
_KUBERNETES_FIELDS = {
    "": "activeDeadlineSeconds emptyDirMounts fieldPathAsEnv podMetadata pvcMount secretAsEnv "
    "securityContext:16",
    "emptyDirMounts": "medium mountPath sizeLimit volumeName",
    "fieldPathAsEnv": "fieldPath name",
    "podMetadata": "annotations labels",
    "pvcMount": "componentInputParameter constant mountPath taskOutputParameter "
    "pvcNameParameter:5 subPath:16",
    "secretAsEnv": "keyToEnv secretName secretNameParameter:5 optional:15",
    "securityContext": "runAsGroup:16 runAsNonRoot:16 runAsUser:16",
}
_MACRO = re.compile(r"\[\[(RunUUID|CurrentTime(\..*?)?)\]\]")


class UnknownFieldError(Exception):
    """The API server refuses the request."""


class DriverError(Exception):
    """The run starts, and fails."""


def number_of(version):
    return tuple(map(int, version.split(".")))


def health(version, tag_name):
    """The reply of healthz, less `multi_user`. Released images before 2.16 were built without their tag."""
    release = number_of(version)
    said = tag_name or ("unknown" if (2, 4) <= release < (2, 16) else version)
    return {"tag_name": said} | ({"pipeline_store": "database"} if release >= (2, 14) else {})


def check_upload(version, value, above=""):
    """Every release refuses a field of the pipeline's own spec that it does not know."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        if _PIPELINE_FIELDS.get((above, key), (2,)) > number_of(version):
            raise UnknownFieldError(f'unknown field "{key}"')
        check_upload(version, inner, key)


def arguments_of(version, sent):
    """A run's parameters as its tasks get them."""
    if number_of(version) < (2, 16):
        return sent
    return {name: _MACRO.sub("expanded", v) if isinstance(v, str) else v for name, v in sent.items()}


def tasks_of(version, pipeline, platform):
    """By name, what each task is given: its pod's Kubernetes settings, or its claim's arguments."""
    release = number_of(version)
    stated = (
        platform.get("platforms", {}).get("kubernetes", {}).get("deploymentSpec", {}).get("executors", {})
    )
    dags = [each["dag"] for each in (*pipeline["components"].values(), pipeline["root"]) if "dag" in each]
    given, pods, failure = {}, [], None
    for name, task in (item for dag in dags for item in sorted(dag["tasks"].items())):
        if task["taskInfo"]["name"] != name and release < (2, 14):
            failure = f'cannot find producer task "{name}"'
        executor = pipeline["components"][task["componentRef"]["name"]].get("executorLabel", "")
        if executor.startswith("exec-createpvc"):
            arguments = task["inputs"]["parameters"].items()
            given[name] = {key: v for key, v in arguments if key != "data_source" or release >= (2, 17)}
        elif "container" in pipeline["deploymentSpec"]["executors"].get(executor, {}):
            unknown = []
            given[name] = _known(release, stated.get(executor, {}), unknown)
            if unknown and release >= (2, 14):
                raise UnknownFieldError(
                    f'failed to unmarshal kubernetes config: unknown field "{unknown[0]}"'
                )
            if unknown and release < (2, 4, 1):
                failure = f'failed to unmarshal Kubernetes config: unknown field "{unknown[0]}"'
            pods.append((given[name], None if unknown else given[name].get("podMetadata")))
    if failure:
        raise DriverError(failure)
    if release < (2, 14):  # All pods share the Argo template that was made for the first.
        for settings, _ in pods:
            settings.pop("podMetadata", None)
            settings.update({"podMetadata": pods[0][1]} if pods[0][1] else {})
    return given


def _known(release, value, unknown, above=""):
    """Kubernetes settings without the fields that the release lacks, which are added to `unknown`."""
    if above not in _KUBERNETES_FIELDS:
        return value
    if isinstance(value, list):
        return [_known(release, each, unknown, above) for each in value]
    fields = (field.partition(":") for field in _KUBERNETES_FIELDS[above].split())
    known = {name for name, _, minor in fields if (2, int(minor or 0)) <= release}
    unknown += sorted(value.keys() - known)
    return {key: _known(release, inner, unknown, key) for key, inner in value.items() if key in known}
