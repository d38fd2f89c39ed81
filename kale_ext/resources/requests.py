"""What the parts of a plan ask for, from their tags and the defaults."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.resources.amounts import Amount, read_amount
from kale_ext.resources.groups import GroupMember
from kale_ext.resources.names import CPU, TMPDIR
from kale_ext.resources.quantities import AmountError

_SYSTEM_TMPDIR = "system_tmpdir"


@dataclass(frozen=True, slots=True)
class ResourceRequest:
    """What one part asks for, with its expressions evaluated. A resource that is not stated is absent."""

    amounts: dict[str, float]
    texts: dict[str, str]


def threads_for(cores: float) -> int:
    """The thread count that goes with a number of cores."""
    return max(math.ceil(cores), 1)


class ResourceRequests:
    """The resource requests of all the parts of a plan.

    A step's own tags come first, then the run's `defaults`, then the notebook's defaults.
    """

    def __init__(self, plan: Plan, defaults: Mapping[str, Amount]) -> None:
        self._plan = plan
        self._parts = {part.id: part for part in plan.parts}
        self.stated: dict[str, dict[str, Amount]] = {}
        """The amounts that apply to each part, not yet evaluated: by the part's id, then by resource."""
        for part in plan.parts:
            options = plan.options_of(part)
            own: dict[str, Amount] = {}
            inherited: dict[str, Amount] = {}
            for name, text in options.limits.items():
                try:
                    amount = read_amount(name, text)
                except AmountError as error:
                    raise UsageError(f"The {name} limit of '{part.step}', {text!r}, {error}.") from None
                if name in options.inherited_limits:
                    inherited[amount.resource] = amount
                else:
                    own[amount.resource] = amount
            self.stated[part.id] = {**inherited, **defaults, **own}

    def step(self, part: str) -> str:
        """The name of a part's step."""
        return self._parts[part].step

    def of(self, part: str, input_bytes: int | None, attempt: int) -> ResourceRequest:
        """A part's request on this attempt. Raises UsageError if one of its expressions has no value.

        While the input's size is unknown (None) it counts as 0, and an expression that has no value then is
        left out.
        """
        request = ResourceRequest({}, {})
        # The cores come first, as other expressions may use the thread count that follows from them.
        for amount in sorted(self.stated[part].values(), key=lambda amount: amount.resource != CPU):
            try:
                value = amount.value(input_bytes or 0, attempt, threads_for(request.amounts.get(CPU, 1)))
            except AmountError as error:
                if input_bytes is None and amount.follows_input:
                    continue
                raise UsageError(
                    f"The {amount.resource} limit of '{self.step(part)}', {amount.written!r}, {error} "
                    f"on attempt {attempt}, with {(input_bytes or 0) / 10**6:g} MB of input."
                ) from None
            if not isinstance(value, str):
                request.amounts[amount.resource] = value
            elif (amount.resource, value) != (TMPDIR, _SYSTEM_TMPDIR):
                request.texts[amount.resource] = value
        return request

    def members(self, job: Mapping[str, ResourceRequest]) -> list[GroupMember]:
        """The parts of a job, in its order, as members. The parts of a resumed step are one member."""
        names = {part: self._member_name(part) for part in job}
        previous = {below: above for above, below in pairwise(job)}
        members: dict[str, GroupMember] = {}
        for part, request in job.items():
            name = names[part]
            sources = [source for source in self._parts[part].after if source in job]
            after = [names[s] for s in sources if s != previous.get(part) or self._really_follows(part, s)]
            tied = [names[source] for source in self._tied_to(part, sources, previous.get(part))]
            earlier = members.get(name, GroupMember(name, {}))
            amounts = dict(earlier.amounts)
            for resource, amount in request.amounts.items():
                amounts[resource] = max(amount, amounts.get(resource, 0))
            members[name] = GroupMember(
                name, amounts, (*earlier.after, *after), (*earlier.alive_with, *tied), request.texts
            )
        return list(members.values())

    def _member_name(self, part: str) -> str:
        return self.step(part) if self._parts[part].kind == "step" else part

    def _really_follows(self, part: str, source: str) -> bool:
        """Whether `part` must follow `source`, and does not merely stand next in its job.

        A job puts its parts in a row, and the edges tell which of that order is real. Only steps have edges.
        """
        steps = self._step_names
        return part not in steps or source not in steps or (steps[source], steps[part]) in self._edges

    def _tied_to(self, part: str, sources: Sequence[str], previous: str | None) -> list[str]:
        """The parts that must be alive together with `part`. `previous` is the one before it in the job."""
        steps = self._step_names
        if part not in steps:
            return []
        tied = [s for s in sources if s in steps and (s, part) in self._plan.alive_together]
        # A run joins two of the plan's jobs only for a value that it could not save.
        if previous is not None and previous in steps and self._jobs[previous] != self._jobs[part]:
            tied.append(previous)
        return tied

    @cached_property
    def _step_names(self) -> dict[str, str]:
        return {part: step.name for step in self._plan.steps for part in step.parts}

    @cached_property
    def _edges(self) -> set[tuple[str, str]]:
        return {(edge.source, edge.target) for edge in self._plan.edges}

    @cached_property
    def _jobs(self) -> dict[str, str]:
        return {part: job.name for job in self._plan.jobs for part in job.parts}
