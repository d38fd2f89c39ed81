"""What earlier runs' times say about this one: what is urgent, and how long it will take."""

from collections.abc import Callable, Collection, Mapping, Sequence

from kale_ext.model.plan import Plan
from kale_ext.model.resources import Allocation, Estimate
from kale_ext.resources.groups import Amounts, GroupMember, combined_request
from kale_ext.resources.names import RUNTIME

_JOBS = "(jobs)"
"""The number of jobs, counted like a resource. No real resource can have this name."""


def priorities(plan: Plan, seconds: Mapping[str, float]) -> dict[str, float]:
    """For each part, the time from its start to the end of the longest chain that waits for it."""
    parts = {part.id: part for part in plan.parts}
    known = [seconds[part] for part in parts if part in seconds]
    usual = sum(known) / len(known) if any(known) else 1.0
    chains = dict.fromkeys(parts, 0.0)
    for part in (part for job in reversed(plan.jobs) for part in reversed(job.parts)):
        if parts[part].kind != "metrics":  # That one only prints, and is last whatever the order.
            chains[part] += seconds.get(part, usual)
        for source in parts[part].after:
            chains[source] = max(chains[source], chains[part])
    # A job that has begun goes on before any other starts, as its process holds memory meanwhile.
    longest = max(chains.values(), default=0)
    return chains | {part: chains[part] + longest for job in plan.jobs for part in job.parts[1:]}


def estimate(
    plan: Plan,
    parts: Collection[str],
    seconds: Mapping[str, float],
    allocation_of: Callable[[Sequence[str]], Allocation],
    pool: Amounts,
    workers: int | None,
) -> Estimate:
    """The time and the peak demand of the jobs that hold these parts, laid out as a group's steps are."""
    wanted = set(parts)
    members = []
    for job in plan.jobs:
        if own := wanted.intersection(job.parts):
            taken = {RUNTIME: sum(seconds.get(part, 0.0) for part in own), _JOBS: 1}
            members.append(GroupMember(job.name, allocation_of(job.parts).amounts | taken, job.after))
    peak = combined_request(members, {**pool, _JOBS: workers} if workers else pool)
    peak.pop(_JOBS, None)
    untimed = (step.name for step in plan.steps if any(p in wanted and p not in seconds for p in step.parts))
    by_step: dict[str, float] = {}
    for part in (part for part in plan.parts if part.id in wanted):
        by_step[part.step] = by_step.get(part.step, 0.0) + seconds.get(part.id, 0.0)
    return Estimate(peak.pop(RUNTIME, 0.0), peak, tuple(untimed), by_step)


def seconds_left(estimate: Estimate, worked: Mapping[str, float], ended: Collection[str]) -> float:
    """The rest of a run's expected duration. `worked` has the seconds for which each running step has run.

    It is the share of the expected work that is still to do, so a step that ends early or late corrects it.
    """
    left = (
        max(seconds - worked.get(step, 0.0), 0.0)
        for step, seconds in estimate.steps.items()
        if step not in ended
    )
    shares = list(left)
    total = sum(estimate.steps.values())
    return max(estimate.seconds * sum(shares) / total, *shares, 0.0) if total else 0.0
