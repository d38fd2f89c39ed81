"""What a run is asked for: which parts, and which of their variables are wanted later."""

import math
from collections.abc import Collection
from dataclasses import replace

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Job, Part, Plan
from kale_ext.runs.request import RunRequest

LEFT_OUT = "it is below the step that the run ends with"
_ANY_NAME = "*"


class StepSelection:
    """The plan as the options `until` and `keep` change it."""

    def __init__(self, request: RunRequest, reading_all: Collection[str] = ()) -> None:
        """`reading_all` are the parts in which an earlier run saw a library look at the variables."""
        whole = _with_all_saved_above(request.plan, reading_all)
        for name in request.options["keep"]:
            if not name.isidentifier():
                raise UsageError(f"'{name}' cannot be kept: it is not the name of a variable.")
        end = last_position(whole, request.options["until"])
        parts = [part for part in whole.parts if part.position <= end]
        if request.options["keep"]:
            parts = [
                replace(part, saves=tuple(sorted({*part.saves, *request.options["keep"]}))) for part in parts
            ]
        if request.has_main_line:
            whole = replace(whole, jobs=tuple(each for job in whole.jobs for each in _divided(job, whole)))
        included = {part.id for part in parts}
        jobs = [replace(job, parts=tuple(filter(included.__contains__, job.parts))) for job in whole.jobs]
        self.plan = replace(whole, parts=tuple(parts), jobs=tuple(job for job in jobs if job.parts))
        """The plan with only the parts that are to run."""
        self.left_out = [part.id for part in whole.parts if part.id not in included]
        self._last_read: dict[str, float] = {}
        """The position of each name's last reader in the whole notebook, so that a longer run can follow."""
        for part in whole.parts:
            self._last_read |= dict.fromkeys([_ANY_NAME] if part.reads_all else part.reads, part.position)
        self._last_read |= dict.fromkeys(request.options["keep"], math.inf)

    def dead_variables(self, part: Part, state: NamespaceState) -> tuple[str, ...]:
        """The saved variables that no part below this one reads."""
        if self._last_read.get(_ANY_NAME, -1) > part.position:
            return ()
        saved = (name for name, target in state.names.items() if target and name.isidentifier())
        return tuple(name for name in saved if self._last_read.get(name, -1) <= part.position)

    def is_read_outside_job(self, name: str, part: Part) -> bool:
        """Whether a later part in another job reads the variable."""
        job = next(job.parts for job in self.plan.jobs if part.id in job.parts)
        others = (
            other for other in self.plan.parts if other.position > part.position and other.id not in job
        )
        return any(name in other.reads for other in others)


def _divided(job: Job, plan: Plan) -> list[Job]:
    """A job as the main line runs it: each set of its bound parts can be cached without the others."""
    if len(job.bound_parts) < 2:
        return [job]
    options = [replace(plan.options_of(part), cache=None) for part in plan.parts if part.id in job.parts]
    if any(each != options[0] for each in options):  # Its resources are worked out for the whole job.
        return [job]
    return [replace(job, parts=parts, bound_parts=(parts,)) for parts in job.bound_parts]


def _with_all_saved_above(plan: Plan, parts: Collection[str]) -> Plan:
    """The plan in which every variable is saved that any of these parts could look at."""
    if not parts:
        return plan
    end = max(part.position for part in plan.parts if part.id in parts)
    changed = (replace(part, saves_all=True) if part.position < end else part for part in plan.parts)
    return replace(plan, parts=tuple(changed))


def last_position(plan: Plan, until: str | None) -> float:
    """The position of the last part that runs.

    All that is above the step runs too: only the run can tell whether the step depends on it.
    """
    if until is None:
        return math.inf
    steps = {step.name: step for step in plan.steps}
    if until not in steps:
        raise UsageError(f"There is no step '{until}'. {did_you_mean(until, steps)}".strip())
    place = {part.id: part.position for part in plan.parts}
    end = max(place[part] for part in steps[until].parts)
    for part in plan.parts:
        if part.position <= end:  # A `prev:` may point down the notebook.
            end = max([end, *(place[source] for source in part.after)])
    return end


def reached_by(plan: Plan, parameters: frozenset[str]) -> set[str]:
    """The parts that read one of the parameters, and all that wait for those."""
    readers = {part for step in plan.steps if parameters.intersection(step.parameters) for part in step.parts}
    reached: set[str] = set()
    for part in plan.parts:
        reads = part.id in readers or part.reads_all or parameters.intersection(part.reads)
        if reads or reached.intersection(part.after):
            reached.add(part.id)
    return reached
