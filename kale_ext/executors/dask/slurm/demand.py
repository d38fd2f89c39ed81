"""What a Dask scheduler's workers are doing, and how many workers its tasks can use."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from distributed import Scheduler

from kale_ext.executors.dask.plugin import MILLICORES


@dataclass(frozen=True, slots=True)
class Demand:
    """A Dask scheduler at one moment."""

    workers_wanted: int
    tasks: dict[str, frozenset[object]]
    """The keys of the tasks that each worker has been given and has not finished, by the worker's name."""


def demand_of(scheduler: Scheduler, worker: Mapping[str, float]) -> Demand:
    """Call this in the scheduler's event loop. `worker` has the Dask resources of one worker."""
    workers = scheduler.workers.values()
    # A task that has seceded only keeps its worker, and needs no room there.
    placed = (task for each in workers for task in each.processing - each.long_running)
    tasks = (*scheduler.unrunnable, *scheduler.queued, *placed)
    return Demand(
        workers_for((task.resource_restrictions or {} for task in tasks), worker),
        {str(each.name): frozenset(task.key for task in each.processing) for each in workers},
    )


def workers_for(tasks: Iterable[Mapping[str, float]], worker: Mapping[str, float]) -> int:
    """How many workers it takes to run all of these tasks at once. A task takes at least a thread."""
    total = 0.0
    for task in tasks:
        asked = {**task, MILLICORES: max(task.get(MILLICORES, 0), 1000)}
        side_by_side = min(worker[name] // asked[name] for name in asked.keys() & worker.keys())
        total += 1 / max(side_by_side, 1)
    return math.ceil(total - 1e-6)
