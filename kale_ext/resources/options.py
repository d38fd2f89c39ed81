"""The budget, defaults and scopes that the user gave for a run, read and checked."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kale_ext.model.errors import UsageError
from kale_ext.model.resources import ResourceOptions
from kale_ext.resources.amounts import Amount, read_amount
from kale_ext.resources.names import CPU, DISK, MEMORY, RUNTIME, TMPDIR, resource_of
from kale_ext.resources.quantities import AmountError

_NAME = re.compile(r"\w[\w./-]*")


@dataclass(frozen=True, slots=True)
class ParsedOptions:
    budget: dict[str, float]
    defaults: dict[str, Amount]
    local: frozenset[str]
    """The resources of which each job on a cluster has its own pool."""


def read_options(options: ResourceOptions) -> ParsedOptions:
    budget = {}
    for said, amount in _amounts("--resources", options.budget):
        value = amount.value() if not amount.variables else None
        if value is None:
            raise UsageError(f"{said} changes from step to step, which only --default-resources may.")
        if isinstance(value, str):
            raise UsageError(f"{said} is not a number. Text belongs in --default-resources.")
        if not value and amount.resource in (CPU, RUNTIME):
            raise UsageError(f"{said} leaves nothing for any step.")
        budget[amount.resource] = value
    defaults = {amount.resource: amount for _, amount in _amounts("--default-resources", options.defaults)}
    local = {MEMORY, DISK, RUNTIME}
    for said, name, text in _entries("--resource-scopes", options.scopes):
        resource, scope = resource_of(name), text.strip().lower()
        if scope not in ("local", "global"):
            raise UsageError(f"{said} is neither 'local' nor 'global'.")
        if resource in (RUNTIME, TMPDIR) and scope == "global":
            raise UsageError(f"{said} cannot be: {resource} does not add up over jobs.")
        (local.add if scope == "local" else local.discard)(resource)
    return ParsedOptions(budget, defaults, frozenset(local))


def _amounts(flag: str, given: Mapping[str, str]) -> Iterator[tuple[str, Amount]]:
    for said, name, text in _entries(flag, given):
        try:
            yield said, read_amount(name, text, on_command_line=True)
        except AmountError as error:
            raise UsageError(f"{said} {error}.") from None


def _entries(flag: str, given: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each with the opening of a message about it."""
    spellings: dict[str, str] = {}
    for name, value in given.items():
        if not _NAME.fullmatch(name.strip()):
            raise UsageError(f"In {flag}, {name!r} cannot be the name of a resource.")
        if (other := spellings.setdefault(resource_of(name), name)) != name:
            raise UsageError(f"In {flag}, '{other}' and '{name}' are the same resource. Keep one.")
        yield f"In {flag}, {name}={str(value)!r}", name, str(value)
