"""Turns a step's options (limits, secrets, labels, volumes) into SDK calls on its task."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.names import KUBERNETES_NAME
from kale_ext.model.document import StepOptions
from kale_ext.model.errors import UsageError
from kale_ext.model.pod import ARGO_NODE_VARIABLE, SCRATCH
from kale_ext.resources.amounts import Amount
from kale_ext.resources.groups import agreed_texts, combined_request
from kale_ext.resources.names import CPU, DISK, GPU, MEMORY, RUNTIME, kind_of
from kale_ext.resources.requests import ResourceRequests

# What a container runtime takes: [REGISTRY/]PATH[:TAG][@DIGEST], where PATH is in lower case.
_REGISTRY = r"(?:[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
_IMAGE_PATH = r"[a-z0-9]+(?:(?:[./_]|__|-+)[a-z0-9]+)*"
_DIGEST = r"sha(?:256:[0-9a-f]{64}|384:[0-9a-f]{96}|512:[0-9a-f]{128})"
_IMAGE = re.compile(rf"(?:{_REGISTRY}/)?{_IMAGE_PATH}(?::\w[\w.-]{{0,127}})?(?:@{_DIGEST})?", re.ASCII)
_LABEL_VALUE = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"({KUBERNETES_NAME.pattern}/)?{_LABEL_VALUE}", re.ASCII)
_LABEL = re.compile(rf"({_LABEL_VALUE})?", re.ASCII)
_SECRET_KEY = re.compile(r"[\w.-]{1,253}", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_.-][\w.-]*", re.ASCII)
_NODE_NAME = "metadata.annotations['workflows.argoproj.io/node-name']"
# What both Kubernetes and the SDK take. The SDK refuses 1.5Gi and 1k, and Kubernetes 1K.
_AS_WRITTEN = {
    DISK: re.compile(r"([0-9]+) ?([KMGTPE]i|[MGTPE])B?"),
    CPU: re.compile(r"([0-9]*\.?[0-9]+)(m?)"),
    MEMORY: re.compile(r"([0-9]+) ?([kKMGTPE]i|[MGTPE])B?"),
}


def checked_image(image: str) -> str:
    """Return `image`, or raise UsageError if it is not an image reference."""
    if not _IMAGE.fullmatch(image):
        raise UsageError(
            f"The image {image!r} is not a reference such as python:3.12, with a lower-case name."
        )
    return image


def pod_limits(requests: ResourceRequests, job: Sequence[str]) -> dict[str, str]:
    """The request of a job's pod, by resource, in Kubernetes' notation.

    `job` has the ids of the job's parts. The request is fixed when compiled, so expressions are taken at
    the first attempt and with no input. Each variable that is lost in this way gets an entry too, so that
    `unsupported_tags` reports it.
    """
    members = requests.members({part: requests.of(part, None, 1) for part in job})
    texts = agreed_texts(members)
    request = combined_request(members, {})
    if request.get(CPU) and not all(member.amounts.get(CPU) for member in members):
        request[CPU] = max(request[CPU], 1)
    stated = [amount for part in job for amount in requests.stated[part].values()]
    limits = {name: _notation(name, value, stated) for name, value in request.items()}
    growing = {
        f"{amount.resource}, as far as it follows {variable}": amount.written
        for amount in stated
        for variable in sorted(amount.variables - {"threads"})
        if _is_applied(amount.resource)
    }
    return {name: text for name, text in limits.items() if text} | texts | growing


def _notation(resource: str, value: float, stated: list[Amount]) -> str:
    """An amount in Kubernetes' notation, as the user wrote it if possible. Empty for an unstated zero."""
    literal = [amount for amount in stated if amount.resource == resource and amount.given == value]
    if resource in _AS_WRITTEN:
        for amount in literal:
            if found := _AS_WRITTEN[resource].fullmatch(amount.written):
                return found[1] + found[2].replace("k", "K")
    if not value and not literal:
        return ""
    return f"{round(value * 1000)}m" if value % 1 else str(int(value))


def task_calls(options: StepOptions, subject: str) -> Iterator[str]:
    """The source of the method calls that set a task's caching and limits. The pod itself retries.

    The limits in `options` are those of `pod_limits`. `subject` names the task in an error.
    """
    # Always stated: the SDK's default depends on the environment in which the script runs.
    yield f"set_caching_options({options.cache is not False})"
    if cpu := options.limits.get(CPU):
        yield f"set_cpu_limit({cpu!r})"
    if memory := options.limits.get(MEMORY):
        yield f"set_memory_limit({memory!r})"
    devices = {
        "nvidia.com/gpu" if name == GPU else name: int(amount)
        for name, amount in options.limits.items()
        if kind_of(name) == "devices" and int(amount)
    }
    if len(devices) > 1:
        raise UsageError(
            f"Kubeflow gives a task one kind of device, and {subject} asks for {' and '.join(devices)}."
        )
    for kind, count in devices.items():
        yield f"set_accelerator_type({kind!r}).set_accelerator_limit({count})"


def pod_calls(
    options: StepOptions, config: CompileConfig, claims: Mapping[str, str], subject: str, runs_cells: bool
) -> Iterator[tuple[str, str]]:
    """The functions of `kfp.kubernetes` that configure a task's pod, each with the source of its arguments.

    `claims` has the script's variable for each volume that the run creates. `subject` names the task in
    an error.
    """

    def checked(text: str, pattern: re.Pattern[str], role: str) -> str:
        if not pattern.fullmatch(text):
            raise UsageError(f"Kubernetes does not take {text!r}, in the tags of {subject}, as {role}.")
        return repr(text)

    if runs_cells:  # See worker/pod/repetition.py.
        yield "use_field_path_as_env", f"{ARGO_NODE_VARIABLE!r}, {_NODE_NAME!r}"
    if config.security:
        yield "set_security_context", ", ".join(f"{key}={value}" for key, value in config.security.items())
    if seconds := int(options.limits.get(RUNTIME, 0)) or config.timeout:
        yield "set_timeout", str(seconds)
    if (size := options.limits.get(DISK, "0")) != "0":
        size = str(math.ceil(int(size[:-1]) / 1000)) if size.endswith("m") else size  # In thousandths
        yield "empty_dir_mount", f"'kale-scratch', {SCRATCH!r}, size_limit={size!r}"
    for volume in config.volumes:
        yield "mount_pvc", f"{claims.get(volume.name) or repr(volume.name)}, {volume.mount!r}"
    for key, value in (config.labels | options.labels).items():
        yield (
            "add_pod_label",
            f"{checked(key, _KEY, 'a label')}, {checked(value, _LABEL, 'the value of a label')}",
        )
    for key, value in options.annotations.items():
        if "{{" in value:
            raise UsageError(
                f"Kubeflow would alter the annotation '{key}' of {subject}: it has '{{{{' in it."
            )
        yield "add_pod_annotation", f"{checked(key, _KEY, 'an annotation')}, {value!r}"
    for secret in options.secrets:
        name = checked(secret.name, KUBERNETES_NAME, "the name of a secret")
        key = checked(secret.key, _SECRET_KEY, "the key of a secret")
        yield "use_secret_as_env", f"{name}, {{{key}: {checked(secret.variable, _VARIABLE, 'a variable')}}}"


def unsupported_tags(options: StepOptions) -> list[str]:
    """The `limit:` tags for which Kubeflow has no equivalent."""
    return [f"limit:{name}" for name in options.limits if not _is_applied(name)]


def _is_applied(resource: str) -> bool:
    return resource in (CPU, MEMORY, DISK, RUNTIME) or kind_of(resource) == "devices"
