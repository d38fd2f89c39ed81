"""What a Dask scheduler's workers are doing, and how many workers its tasks can use."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from distributed import Scheduler


@dataclass(frozen=True, slots=True)
class Demand:
    """A Dask scheduler at one moment."""

    workers_wanted: int
    tasks: dict[str, frozenset[object]]
    """The keys of the tasks that each worker has been given and has not finished, by the worker's name."""


def demand_of(scheduler: Scheduler, worker: Mapping[str, float]) -> Demand:
    """Call this in the scheduler's event loop. `worker` has the resources of one worker, in lower case."""
    workers = scheduler.workers.values()
    tasks = [
        *scheduler.unrunnable,
        *scheduler.queued,
        *(task for each in workers for task in each.processing),
    ]
    return Demand(
        workers_for((task.resource_restrictions or {} for task in tasks), worker),
        {str(each.name): frozenset(task.key for task in each.processing) for each in workers},
    )


def workers_for(tasks: Iterable[Mapping[str, float]], worker: Mapping[str, float]) -> int:
    """How many workers it takes to run all of these tasks at once. A task takes a core unless it says."""
    total = 0.0
    for task in tasks:
        asked = {"cpu": 1.0} | {name.lower(): amount for name, amount in task.items() if amount}
        side_by_side = min(
            math.floor(worker[name] / asked[name] + 1e-6) for name in asked.keys() & worker.keys()
        )
        total += 1 / max(side_by_side, 1)
    return math.ceil(total - 1e-6)
