"""The limits of a run: the executor's capacity, overridden by the user's budget."""

import math

from kale_ext.model.errors import UsageError
from kale_ext.model.resources import Capacity
from kale_ext.resources.groups import Amounts, exceeds
from kale_ext.resources.names import CPU, DISK, GPU, MEMORY, RUNTIME
from kale_ext.resources.options import ParsedOptions
from kale_ext.resources.quantities import format_amount

_ON_EVERY_MACHINE = (CPU, MEMORY, DISK)
"""The resources that a machine has even if it does not tell how much."""


class Budget:
    """How much of each resource a run's jobs may have, together and alone."""

    def __init__(self, options: ParsedOptions, capacity: Capacity, workers: int | None) -> None:
        self._budget = options.budget
        self._is_cluster = capacity.is_cluster
        names = {GPU, *(name for machine in capacity.machines for name in machine)}
        self._machines = [
            {name: machine.get(name, math.inf if name in _ON_EVERY_MACHINE else 0) for name in names}
            for machine in capacity.machines
        ]
        totals = {name: sum(machine[name] for machine in self._machines) for name in names}
        if workers and CPU in totals:
            totals[CPU] = max(totals[CPU], workers)
        totals |= options.budget

        local = options.local if capacity.is_cluster else {RUNTIME}
        self.pool = {name: total for name, total in totals.items() if name not in local}
        """The limits on all running jobs together. A resource that is not here is not counted."""
        self.in_flight = {
            name: total * (1 if name in options.budget else capacity.backlog)
            for name, total in self.pool.items()
        }
        """The same, with the jobs that wait in the executor's own queue."""
        self.per_job = dict(totals)
        """The most that any one job can have."""
        if capacity.is_cluster:
            for name in names:
                largest = max((machine[name] for machine in self._machines), default=0)
                self.per_job[name] = min(totals[name], largest)

    def spare_gpus(self) -> float | None:
        """The GPUs that a job makes do with if it asks for more.

        None if the user set a GPU budget, which is strict.
        """
        return None if GPU in self._budget else self.per_job[GPU]

    def check(self, subject: str, amounts: Amounts) -> None:
        """Raise UsageError if a job could not have these amounts even with nothing else running.

        `subject` starts the message, as "Step 'fit'" does.
        """
        for name, amount in amounts.items():
            limit = self.per_job.get(name, math.inf)
            if exceeds(amount, limit):
                if limit == self._budget.get(name):
                    owner, remedy = "the budget is", ", or raise the budget with --resources"
                elif self._is_cluster:
                    owner, remedy = "the cluster's largest worker has", ", or add a larger worker"
                else:
                    owner, remedy = "this machine has", f", or allow it with --resources {name}=AMOUNT"
                raise UsageError(
                    f"{subject} asks for {name} {format_amount(name, amount)}, "
                    f"but {owner} {format_amount(name, limit)}. "
                    f"Ask for less{remedy}."
                )
        if not self.fits_one_machine(amounts):
            listed = " and ".join(f"{name} {format_amount(name, amount)}" for name, amount in amounts.items())
            raise UsageError(
                f"{subject} asks for {listed}, but no one worker of the cluster has all of that."
            )

    def fits_one_machine(self, amounts: Amounts) -> bool:
        """Whether one worker of the cluster has all of these amounts. Always true without a cluster."""
        if not self._is_cluster:
            return True
        return any(
            not any(exceeds(amounts.get(name, 0), has) for name, has in machine.items())
            for machine in self._machines
        )

    def ceilings(self) -> list[dict[str, float]]:
        """The limits within which one job could be packed: on a cluster, those of each kind of worker."""
        if not self._is_cluster or not self._machines:
            return [self.per_job]
        kinds = {tuple(sorted(machine.items())): machine for machine in self._machines}.values()
        return [
            {name: min(limit, machine.get(name, limit)) for name, limit in self.per_job.items()}
            for machine in sorted(kinds, key=lambda machine: -machine.get(CPU, 0))
        ]
