"""What the parts of a plan ask for, from their tags and the defaults."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.resources.amounts import Amount, read_amount
from kale_ext.resources.groups import Member
from kale_ext.resources.names import CPU, TMPDIR
from kale_ext.resources.quantities import AmountError

_SYSTEM_TMPDIR = "system_tmpdir"


@dataclass(frozen=True, slots=True)
class ResourceRequest:
    """Only what is stated."""

    amounts: dict[str, float]
    texts: dict[str, str]


def threads_for(cores: float) -> int:
    return max(math.ceil(cores), 1)


class ResourceRequests:
    def __init__(self, plan: Plan, defaults: Mapping[str, Amount]) -> None:
        """`defaults` come between a step's own tags and the notebook's defaults."""
        self._plan = plan
        self._parts = {part.id: part for part in plan.parts}
        self.stated: dict[str, dict[str, Amount]] = {}
        """By part, then resource."""
        for part in plan.parts:
            options = plan.options_of(part)
            own: dict[str, Amount] = {}
            inherited: dict[str, Amount] = {}
            for name, text in options.limits.items():
                try:
                    amount = read_amount(name, text)
                except AmountError as error:
                    raise UsageError(f"The {name} limit of '{part.step}', {text!r}, {error}.") from None
                (inherited if name in options.inherited_limits else own)[amount.resource] = amount
            self.stated[part.id] = {**inherited, **defaults, **own}

    def step(self, part: str) -> str:
        return self._parts[part].step

    def of(self, part: str, input_bytes: int | None, attempt: int) -> ResourceRequest:
        """While the input is unknown it counts as empty, and what has no value then is left out."""
        request, stated = ResourceRequest({}, {}), self.stated[part]
        for amount in sorted(stated.values(), key=lambda amount: amount.resource != CPU):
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

    def members(self, job: Mapping[str, ResourceRequest]) -> list[Member]:
        """The parts of a job, in its order, as members. The halves of a resumed step are one."""
        names = {part: self._member_name(part) for part in job}
        previous = {below: above for above, below in pairwise(job)}
        members: dict[str, Member] = {}
        for part, request in job.items():
            name, sources = names[part], [source for source in self._parts[part].after if source in job]
            after = [names[s] for s in sources if s != previous.get(part) or self._needs(part, s)]
            tied = [names[source] for source in self._tied_to(part, sources, previous.get(part))]
            half = members.get(name, Member(name, {}))
            amounts = {
                **half.amounts,
                **{r: max(a, half.amounts.get(r, 0)) for r, a in request.amounts.items()},
            }
            members[name] = Member(
                name, amounts, (*half.after, *after), (*half.alive_with, *tied), request.texts
            )
        return list(members.values())

    def _member_name(self, part: str) -> str:
        return self.step(part) if self._parts[part].kind == "step" else part

    def _needs(self, part: str, source: str) -> bool:
        """A job puts its parts in a row; edges tell which of that order is real. Only steps have edges."""
        steps = self._step_names
        return part not in steps or source not in steps or (steps[source], steps[part]) in self._edges

    def _tied_to(self, part: str, sources: Sequence[str], previous: str | None) -> list[str]:
        steps = self._step_names
        if part not in steps:
            return []
        tied = [s for s in sources if s in steps and (s, part) in self._plan.ties]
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
