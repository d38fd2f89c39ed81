"""Turns what a job's parts ask for into what its process is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kale_ext.model.errors import UsageError
from kale_ext.model.resources import Allocation
from kale_ext.resources.budget import Budget
from kale_ext.resources.groups import GroupMember, agreed_texts, combined_request
from kale_ext.resources.names import CPU, DISK, GPU, MEMORY, RUNTIME, TMPDIR
from kale_ext.resources.requests import ResourceRequest, ResourceRequests, threads_for

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
TMPDIR_VARIABLES = ("TMPDIR", "TEMP", "TMP")
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_MAX_PARTS_TO_REPACK = 50
"""A longer job is not packed anew as each part's input becomes known: that takes quadratic time."""


@dataclass(frozen=True, slots=True)
class _JobAllocation:
    """A job's allocation, with the request of each part that it was worked out from."""

    requests: dict[str, ResourceRequest]
    allocation: Allocation


class Allocator:
    """Gives each job of a run its allocation, within the run's budget. A job is a sequence of part ids."""

    def __init__(self, requests: ResourceRequests, budget: Budget) -> None:
        self._requests = requests
        self._budget = budget
        self._by_job: dict[tuple[tuple[str, ...], int], _JobAllocation] = {}
        self.short_of_gpus: dict[str, float] = {}
        """How many GPUs each step asked for, for the steps that get fewer."""

    def for_job(self, job: Sequence[str], attempt: int = 1) -> Allocation:
        """A job's allocation, with the inputs known so far. Raises UsageError if it can never be met."""
        return self._job_allocation(job, attempt).allocation

    def for_part(self, part: str, job: Sequence[str], input_bytes: int, attempt: int) -> Allocation:
        """The allocation of a part's job, with the part's own limits, now that its input's size is known."""
        known = self._job_allocation(job, attempt)
        allocation = known.allocation
        request = known.requests[part]
        if any(amount.follows_input for amount in self._requests.stated[part].values()):
            request = self._requests.of(part, input_bytes, attempt)
        if request != known.requests[part] and len(job) > _MAX_PARTS_TO_REPACK:
            allocation = self._widened(allocation, self._allocate({part: request}, attempt))
        elif request != known.requests[part]:
            requests = known.requests | {part: request}
            allocation = self._allocate(requests, attempt)
            self._by_job[tuple(job), attempt] = _JobAllocation(requests, allocation)
        return _with_limits(allocation, request)

    def with_limits(self, part: str, job: Sequence[str]) -> Allocation:
        """The allocation of a part's job, with the part's own limits, as far as they are known so far."""
        known = self._job_allocation(job, 1)
        return _with_limits(known.allocation, known.requests[part])

    def _widened(self, job: Allocation, part: Allocation) -> Allocation:
        """The job's allocation raised to the part's amounts, or just the part's if no machine has that."""
        larger = {name: max(amount, job.amounts.get(name, 0)) for name, amount in part.amounts.items()}
        amounts = job.amounts | larger
        return replace(job, amounts=amounts if self._budget.fits_one_machine(amounts) else part.amounts)

    def _job_allocation(self, job: Sequence[str], attempt: int) -> _JobAllocation:
        key = (tuple(job), attempt)
        if key not in self._by_job:
            requests = {part: self._requests.of(part, None, attempt) for part in job}
            self._by_job[key] = _JobAllocation(requests, self._allocate(requests, attempt))
        return self._by_job[key]

    def _allocate(self, requests: dict[str, ResourceRequest], attempt: int) -> Allocation:
        members = [self._feasible(member, attempt) for member in self._requests.members(requests)]
        texts = agreed_texts(members)
        amounts = self._combined_amounts(members)
        if not all(request.amounts.get(CPU) for request in requests.values()):
            # One core for the job, since its steps take turns.
            amounts[CPU] = max(amounts.get(CPU, 0), min(1, self._budget.per_job.get(CPU, 1)))
        names = ", ".join(f"'{member.name}'" for member in members)
        self._budget.check(_on_attempt(f"The job of {names}", attempt), amounts)

        variables = dict.fromkeys(TMPDIR_VARIABLES, texts[TMPDIR]) if TMPDIR in texts else {}
        if threads := _threads(list(requests.values())):
            variables |= dict.fromkeys(THREAD_VARIABLES, str(threads))
        if all(request.amounts.get(GPU) == 0 for request in requests.values()):
            variables[VISIBLE_GPUS] = ""
        return Allocation({name: amount for name, amount in amounts.items() if amount}, variables, threads)

    def _feasible(self, member: GroupMember, attempt: int) -> GroupMember:
        """The member with no more GPUs than there are. Raises UsageError if it asks for too much else."""
        subject = _on_attempt(f"Step '{member.name}'", attempt)
        if numeric := member.texts.keys() & self._budget.per_job.keys():
            name = min(numeric)
            raise UsageError(
                f"{subject} asks for {name} '{member.texts[name]}', but {name} is counted in numbers."
            )
        spare = self._budget.spare_gpus()
        if spare is not None and member.amounts.get(GPU, 0) > spare:
            self.short_of_gpus[member.name] = member.amounts[GPU]
            member = replace(member, amounts={**member.amounts, GPU: spare})
        self._budget.check(subject, member.amounts)
        return member

    def _combined_amounts(self, members: list[GroupMember]) -> dict[str, float]:
        """What the members need as one job, packed for the first kind of machine that can hold them."""
        if len(members) == 1:
            return dict(members[0].amounts)
        for ceiling in self._budget.ceilings():
            request = combined_request(members, ceiling)
            # Steps that are alive together all hold their memory, but take turns with cores and the like.
            for name in (request.keys() & ceiling.keys()) - {MEMORY, DISK, RUNTIME}:
                widest = max(member.amounts.get(name, 0) for member in members)
                request[name] = max(min(request[name], ceiling[name]), widest)
            if self._budget.fits_one_machine(request):
                break
        return request


def _with_limits(allocation: Allocation, request: ResourceRequest) -> Allocation:
    own = request.amounts
    if MEMORY not in own and RUNTIME not in own:
        return allocation
    # As in Kubernetes, a limit of 0 is none.
    return replace(allocation, memory_limit=own.get(MEMORY) or None, runtime_limit=own.get(RUNTIME) or None)


def _threads(requests: list[ResourceRequest]) -> int | None:
    """The thread count for a job. Libraries read it once, so the steps of one process share it."""
    cores = max((request.amounts.get(CPU, 0) for request in requests), default=0)
    return threads_for(cores) if cores else None


def _on_attempt(subject: str, attempt: int) -> str:
    """The subject of a message, with the attempt's number unless that is the first."""
    return subject if attempt == 1 else f"{subject}, on attempt {attempt},"
