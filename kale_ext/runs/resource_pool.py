"""What each job asks for, and whether that fits beside the jobs that are running."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from kale_ext.model.plan import Plan
from kale_ext.model.resources import Allocation, Capacity, Estimate, ResourceOptions
from kale_ext.resources.allocator import VISIBLE_GPUS, Allocator
from kale_ext.resources.budget import Budget
from kale_ext.resources.groups import exceeds
from kale_ext.resources.names import CPU, GPU
from kale_ext.resources.options import read_options
from kale_ext.resources.requests import ResourceRequests
from kale_ext.runs import estimates

_MAX_GPUS = 256
_MAX_NAMED = 5


@dataclass(frozen=True, slots=True)
class _Running:
    """What a running part has acquired."""

    amounts: dict[str, float]
    gpus: list[str]
    due: float
    """When it should end, going by earlier runs."""
    paused_cores: float | None = None
    """The cores that it has given back while it is held."""


class ResourcePool:
    """Counts the resources that are in use against the run's budget. Several runs may share one."""

    def __init__(
        self,
        plan: Plan,
        options: ResourceOptions,
        capacity: Capacity,
        workers: int | None,
        seconds: Mapping[str, float],
    ) -> None:
        """`seconds` are from earlier runs, by part. Raises UsageError for what can never be met."""
        chosen = read_options(options)
        requests, budget = ResourceRequests(plan, chosen.defaults), Budget(chosen, capacity, workers)
        self._plan = plan
        self._workers = workers
        self._seconds = seconds
        self._options, self._capacity = chosen, capacity
        self._totals, self._at_once = budget.in_flight, budget.pool
        self._allocator = Allocator(requests, budget)
        amounts = [self._allocator.for_job(job.parts).amounts for job in plan.jobs]
        self.warnings = _gpu_warnings(self._allocator.short_of_gpus, budget.per_job[GPU], capacity.is_cluster)

        varying = {name for stated in requests.stated.values() for name in stated if stated[name].variables}
        self._least = {
            name: min((job.get(name, 0) for job in amounts), default=0)
            for name in self._totals.keys() - varying
        }
        """What every job asks for at least."""
        self._priorities = estimates.priorities(plan, seconds)
        self._free = dict(self._totals)
        self._running: dict[tuple[object, str], _Running] = {}
        """The running parts, by the run that owns each and the part's id."""
        self._first_waiting: dict[str, str] = {}
        """For each resource, the most urgent part that has found too little of it since the last release."""
        self._gpu_slots = {} if capacity.is_cluster else _gpu_slots(capacity.gpus, budget.per_job[GPU])

    def grow(self, capacity: Capacity) -> None:
        """Let more parts start, if the cluster has grown."""
        if capacity != self._capacity:
            self._capacity, totals = capacity, Budget(self._options, capacity, self._workers).in_flight
            for name in totals.keys() & self._totals.keys():
                if totals[name] > self._totals[name]:
                    self._free[name] += totals[name] - self._totals[name]
                    self._totals[name] = totals[name]

    def priority(self, part: str) -> float:
        """How urgent a part is. A higher one starts first."""
        return self._priorities[part]

    def least_for(self, job: Sequence[str]) -> Allocation:
        """What the job gets at its first attempt, with no input."""
        return self._allocator.for_job(job)

    def least_for_part(self, part: str, job: Sequence[str]) -> Allocation:
        """What a part of the job gets at its first attempt, with the limits that its tags state."""
        return self._allocator.with_limits(part, job)

    def _has_no_free_slot(self) -> bool:
        working = sum(running.paused_cores is None for running in self._running.values())
        return bool(self._workers and working >= self._workers)

    def is_exhausted(self) -> bool:
        """Whether no part at all could start now."""
        if self._has_no_free_slot():
            return True
        if not exceeds(self._free.get(CPU, math.inf), 0):
            return True
        return any(exceeds(least, self._free[name]) for name, least in self._least.items())

    def spare_cores(self) -> int:
        """How many whole cores no running part has, as far as more processes may work at all."""
        free = int(self._free.get(CPU, 0))
        return max(min(free, self._workers - len(self._running)) if self._workers else free, 0)

    def allocation_for(self, part: str, job: Sequence[str], input_bytes: int, attempt: int) -> Allocation:
        """What the part would get. Raises UsageError if that can never be met."""
        return self._allocator.for_part(part, job, input_bytes, attempt)

    def acquire(
        self, part: str, allocation: Allocation, started_with: Allocation | None, owner: object = None
    ) -> Allocation | None:
        """Count the part as running, or return None if it must wait. The result names its GPUs.

        `started_with` is what the process was started with, if the part is to run in one that exists.
        """
        if self._has_no_free_slot():
            return None
        counted = {name: amount for name, amount in allocation.amounts.items() if name in self._totals}
        gpus = self._gpus_for(allocation, started_with)
        lacking = [name for name, amount in counted.items() if exceeds(amount, self._free[name])]
        if not all(self._gpu_slots[gpu] for gpu in gpus):
            lacking.append(GPU)
        for name in lacking:
            if not self._must_yield(part, name):
                self._first_waiting[name] = part
        if lacking:
            return None
        if any(self._must_yield(part, name) for name in counted) and not self._delays_nothing(part):
            return None

        self._running[owner, part] = _Running(counted, gpus, time.monotonic() + self._seconds.get(part, 0))
        self._count(self._running[owner, part], -1)
        if started_with:  # A process keeps the environment that it was started with.
            return replace(allocation, variables=started_with.variables, threads=started_with.threads)
        if gpus:
            return replace(allocation, variables=allocation.variables | {VISIBLE_GPUS: ",".join(gpus)})
        return allocation

    def pause(self, part: str, owner: object = None) -> None:
        """Give back the cores of a part that is held. It keeps its memory, its GPUs and all else."""
        running = self._running[owner, part]
        kept = {name: amount for name, amount in running.amounts.items() if name != CPU}
        cores = running.amounts.get(CPU, 0)
        self._replace((owner, part), replace(running, amounts=kept, paused_cores=cores))
        self._first_waiting.clear()

    def resume(self, part: str, owner: object = None) -> bool:
        """Give a held part its cores again. Returns False if they are not free."""
        running = self._running[owner, part]
        cores = running.paused_cores or 0
        if self._has_no_free_slot() or exceeds(cores, self._free.get(CPU, math.inf)):
            return False
        amounts = running.amounts | {CPU: cores} if cores else running.amounts
        self._replace((owner, part), replace(running, amounts=amounts, paused_cores=None))
        return True

    def _replace(self, key: tuple[object, str], running: _Running) -> None:
        self._count(self._running[key], +1)
        self._running[key] = running
        self._count(running, -1)

    def release_all(self, owner: object) -> None:
        """Give back all that one run has acquired."""
        for key in [key for key in self._running if key[0] is owner]:
            self.release(key[1], owner)
        self._first_waiting.clear()

    def release(self, part: str, owner: object = None) -> None:
        """Give back what a part has acquired."""
        self._count(self._running.pop((owner, part)), +1)
        # Those that still wait will ask again, the most urgent first.
        self._first_waiting.clear()
        if not self._running:
            self._free = dict(self._totals)  # Without the rounding errors

    def estimate(self, parts: Collection[str]) -> Estimate:
        """The time and the peak demand of running only these parts."""
        allocation_of = self._allocator.for_job
        return estimates.estimate(
            self._plan, parts, self._seconds, allocation_of, self._at_once, self._workers
        )

    def _count(self, running: _Running, sign: int) -> None:
        for name, amount in running.amounts.items():
            self._free[name] += sign * amount
        for gpu in running.gpus:
            self._gpu_slots[gpu] += sign

    def _must_yield(self, part: str, resource: str) -> bool:
        """Whether the resource is reserved for a more urgent part that waits.

        Without that, small jobs would take each core as it came free, and a large one would never start.
        """
        waiting = self._first_waiting.get(resource, part)
        return waiting != part and self._priorities[waiting] >= self._priorities[part]

    def _delays_nothing(self, part: str) -> bool:
        """Whether the part should be over before anything comes free for the part that waits (backfill)."""
        end = time.monotonic() + self._seconds.get(part, math.inf)
        return all(end <= running.due for running in self._running.values())

    def _gpus_for(self, allocation: Allocation, started_with: Allocation | None) -> list[str]:
        slots = self._gpu_slots
        if started_with:
            return [gpu for gpu in started_with.variables.get(VISIBLE_GPUS, "").split(",") if gpu in slots]
        count = int(allocation.amounts.get(GPU, 0))
        return sorted(slots, key=lambda gpu: -slots[gpu])[:count] if count else []


def _gpu_slots(present: Sequence[str], budget: float) -> dict[str, int]:
    """How many jobs each device takes: one, unless the budget is for more GPUs than there are."""
    gpus = present or [str(number) for number in range(min(int(budget), _MAX_GPUS))]
    return {gpu: max(math.ceil(budget / len(gpus)), 1) for gpu in gpus}


def _gpu_warnings(short: dict[str, float], present: float, is_cluster: bool) -> list[str]:
    if not short:
        return []
    named = ", ".join(f"'{name}' for {count:g}" for name, count in list(short.items())[:_MAX_NAMED])
    more = f", and {len(short) - _MAX_NAMED} more" if len(short) > _MAX_NAMED else ""
    owner = "the cluster's largest worker" if is_cluster else "this machine"
    return [
        f"Steps ask for more GPUs than the {present:g} of {owner}, and run with what there is: {named}{more}."
    ]
