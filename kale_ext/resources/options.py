"""Parses and checks the budget, defaults and scopes that the user gave for a run."""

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
    """A run's `ResourceOptions`, parsed, and keyed by the resources' standard names."""

    budget: dict[str, float]
    defaults: dict[str, Amount]
    local: frozenset[str]
    """The resources of which each job on a cluster has its own pool."""


def read_options(options: ResourceOptions) -> ParsedOptions:
    """Parse a run's resource options. Raises UsageError, which names the flag, for a wrong one."""
    budget = {}
    for subject, amount in _amounts("--resources", options.budget):
        if amount.variables:
            raise UsageError(f"{subject} changes from step to step, which only --default-resources may.")
        value = amount.value()
        if isinstance(value, str):
            raise UsageError(f"{subject} is not a number. Text belongs in --default-resources.")
        if not value and amount.resource in (CPU, RUNTIME):
            raise UsageError(f"{subject} leaves nothing for any step.")
        budget[amount.resource] = value
    defaults = {amount.resource: amount for _, amount in _amounts("--default-resources", options.defaults)}
    local = {MEMORY, DISK, RUNTIME}
    for subject, name, text in _entries("--resource-scopes", options.scopes):
        resource = resource_of(name)
        scope = text.strip().lower()
        if scope not in ("local", "global"):
            raise UsageError(f"{subject} is neither 'local' nor 'global'.")
        if resource in (RUNTIME, TMPDIR) and scope == "global":
            raise UsageError(f"{subject} cannot be: {resource} does not add up over jobs.")
        if scope == "local":
            local.add(resource)
        else:
            local.discard(resource)
    return ParsedOptions(budget, defaults, frozenset(local))


def _amounts(flag: str, given: Mapping[str, str]) -> Iterator[tuple[str, Amount]]:
    """Each amount that a flag gives, after the subject for a message about it."""
    for subject, name, text in _entries(flag, given):
        try:
            yield subject, read_amount(name, text, on_command_line=True)
        except AmountError as error:
            raise UsageError(f"{subject} {error}.") from None


def _entries(flag: str, given: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """For each entry of a flag: the subject for a message about it, the resource's name, and the text."""
    spellings: dict[str, str] = {}
    for name, value in given.items():
        if not _NAME.fullmatch(name.strip()):
            raise UsageError(f"In {flag}, {name!r} cannot be the name of a resource.")
        other = spellings.setdefault(resource_of(name), name)
        if other != name:
            raise UsageError(f"In {flag}, '{other}' and '{name}' are the same resource. Keep one.")
        yield f"In {flag}, {name}={str(value)!r}", name, str(value)
