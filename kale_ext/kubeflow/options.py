"""A step's settings, as calls on its task."""

import re
from collections.abc import Iterator, Sequence

from kale_ext.model.document import StepOptions
from kale_ext.model.errors import UsageError
from kale_ext.resources.amounts import Amount
from kale_ext.resources.demands import Demands
from kale_ext.resources.layers import agreed_texts, request_of
from kale_ext.resources.names import CPU, GPU, MEMORY, kind_of

_IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@-]*", re.ASCII)
# What both Kubernetes and the SDK take. The SDK refuses 1.5Gi and 1k, and Kubernetes 1K.
_AS_WRITTEN = {
    CPU: re.compile(r"([0-9]*\.?[0-9]+)(m?)"),
    MEMORY: re.compile(r"([0-9]+) ?([kKMGTPE]i|[MGTPE])B?"),
}


def checked_image(image: str) -> str:
    if not _IMAGE.fullmatch(image):
        raise UsageError(f"The image {image!r} is not a reference such as python:3.12.")
    return image


def pod_limits(demands: Demands, job: Sequence[str]) -> dict[str, str]:
    """The request of a job's pod, by resource, in Kubernetes' notation.

    It is fixed when compiled, so expressions are taken at the first attempt and with no input.
    """
    members = demands.members({part: demands.of(part, None, 1) for part in job})
    texts, request = agreed_texts(members), request_of(members, {})
    if request.get(CPU) and not all(member.amounts.get(CPU) for member in members):
        request[CPU] = max(request[CPU], 1)
    stated = [amount for part in job for amount in demands.stated[part].values()]
    limits = {name: _notation(name, value, stated) for name, value in request.items()}
    growing = {
        f"{amount.resource}, as far as it follows {variable}": amount.written
        for amount in stated
        for variable in sorted(amount.variables - {"threads"})
        if _is_applied(amount.resource)
    }
    return {name: text for name, text in limits.items() if text} | texts | growing


def _notation(resource: str, value: float, stated: list[Amount]) -> str:
    literal = [amount for amount in stated if amount.resource == resource and amount.given == value]
    for amount in literal if resource in _AS_WRITTEN else ():
        if found := _AS_WRITTEN[resource].fullmatch(amount.written):
            return found[1] + found[2].replace("k", "K")
    if not value and not literal:
        return ""
    return f"{round(value * 1000)}m" if value % 1 else str(int(value))


def calls_for(options: StepOptions, subject: str) -> Iterator[str]:
    """The limits in `options` are those of `pod_limits`."""
    # Always stated: the SDK's default depends on the environment in which the script runs.
    yield f"set_caching_options({options.cache is not False})"
    if options.retries:
        yield f"set_retry({options.retries})"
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


def left_out(options: StepOptions) -> list[str]:
    """The tags that do not reach the package."""
    return [
        *(f"limit:{name}" for name in options.limits if not _is_applied(name)),
        *(f"label:{key}" for key in options.labels),
        *(f"annotation:{key}" for key in options.annotations),
        *(f"secret:{secret.name}" for secret in options.secrets),
    ]


def _is_applied(resource: str) -> bool:
    return resource in (CPU, MEMORY) or kind_of(resource) == "devices"
