"""How large a worker must be to run any job of a plan, for a cluster that is started for the run."""

from dataclasses import dataclass

from kale_ext.model.plan import Plan
from kale_ext.model.resources import ResourceOptions
from kale_ext.resources.groups import combined_request
from kale_ext.resources.names import CPU, GPU, MEMORY, RUNTIME
from kale_ext.resources.options import read_options
from kale_ext.resources.requests import ResourceRequests


@dataclass(frozen=True, slots=True)
class WorkerNeeds:
    """The most of each resource that one job asks for. Zero if no step states it."""

    cores: float = 0
    memory: float = 0
    gpus: float = 0
    seconds: float = 0


def worker_needs(plan: Plan, options: ResourceOptions) -> WorkerNeeds:
    """What the plan's jobs ask for on their first and last attempts, with inputs of no size.

    Raises UsageError for a limit or an option that is wrong.
    """
    requests = ResourceRequests(plan, read_options(options).defaults)
    retries = {part.id: plan.options_of(part).retries or 0 for part in plan.parts}
    most = dict.fromkeys((CPU, MEMORY, GPU, RUNTIME), 0.0)
    for job in plan.jobs:
        for attempt in {1, 1 + max(retries[part] for part in job.parts)}:
            members = requests.members({part: requests.of(part, None, attempt) for part in job.parts})
            widest = {name: max(member.amounts.get(name, 0) for member in members) for name in most}
            # Steps that are alive together all hold their memory, but take turns with cores and GPUs.
            widest[MEMORY] = combined_request(members, {MEMORY: widest[MEMORY]}).get(MEMORY, 0)
            widest[RUNTIME] = sum(member.amounts.get(RUNTIME, 0) for member in members)
            most = {name: max(amount, widest[name]) for name, amount in most.items()}
    return WorkerNeeds(most[CPU], most[MEMORY], most[GPU], most[RUNTIME])
