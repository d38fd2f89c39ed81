"""A step's settings, as calls on its task."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal

from kale_ext.model.document import StepOptions
from kale_ext.model.errors import UsageError

_IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@-]*", re.ASCII)
_CPU = re.compile(r"[0-9]*\.?[0-9]+m?")
_MEMORY = re.compile(r"([0-9]*\.?[0-9]+) ?(?:([kKMGTPE])(i?))?B?")
_UNITS = "KMGTPE"
_DEVICE = re.compile(r"gpu|[a-z0-9.-]+/[\w.-]+", re.ASCII)


def checked_image(image: str) -> str:
    if not _IMAGE.fullmatch(image):
        raise UsageError(f"The image {image!r} is not a reference such as python:3.12.")
    return image


def calls_for(options: StepOptions, subject: str) -> Iterator[str]:
    # Always stated: the SDK's default depends on the environment in which the script runs.
    yield f"set_caching_options({options.cache is not False})"
    if options.retries:
        yield f"set_retry({options.retries})"
    if cpu := options.limits.get("cpu"):
        if not _CPU.fullmatch(cpu):
            raise _wrong_amount("cpu", cpu, subject, "2, 0.5 or 500m")
        yield f"set_cpu_limit({cpu!r})"
    if memory := options.limits.get("memory"):
        yield f"set_memory_limit({_whole_memory(memory, subject)!r})"
    devices = {name: amount for name, amount in options.limits.items() if _DEVICE.fullmatch(name)}
    if len(devices) > 1:
        raise UsageError(
            f"Kubeflow gives a task one kind of device, and {subject} asks for {' and '.join(devices)}."
        )
    for name, amount in devices.items():
        if not re.fullmatch(r"[0-9]{1,6}", amount):
            raise _wrong_amount(name, amount, subject, "1 or 2")
        if int(amount):
            kind = "nvidia.com/gpu" if name == "gpu" else name
            yield f"set_accelerator_type({kind!r}).set_accelerator_limit({int(amount)})"


def left_out(options: StepOptions) -> list[str]:
    """The tags that do not reach the package."""
    limits = (
        name for name in options.limits if name not in ("cpu", "memory") and not _DEVICE.fullmatch(name)
    )
    return [
        *(f"limit:{name}" for name in limits),
        *(f"label:{key}" for key in options.labels),
        *(f"annotation:{key}" for key in options.annotations),
        *(f"secret:{secret.name}" for secret in options.secrets),
    ]


def _whole_memory(amount: str, subject: str) -> str:
    """Kubernetes takes 1.5Gi, but the SDK only whole numbers."""
    found = _MEMORY.fullmatch(amount)
    if not found:
        raise _wrong_amount("memory", amount, subject, "512Mi or 4G")
    number, unit, binary = found[1], (found[2] or "").upper(), found[3] or ""
    if number.isdigit() and unit + binary != "K":  # Kubernetes spells that one "k", and the SDK refuses that.
        return f"{number}{unit}{binary}"
    power = _UNITS.index(unit) + 1 if unit else 0
    return str(math.ceil(Decimal(number) * (1024 if binary else 1000) ** power))


def _wrong_amount(resource: str, amount: str, subject: str, examples: str) -> UsageError:
    return UsageError(f"The {resource} limit of {subject}, {amount!r}, is not an amount such as {examples}.")
