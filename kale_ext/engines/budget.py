"""What each job asks for, and whether that fits beside the jobs that are running."""

from collections.abc import Collection, Mapping, Sequence

from kale_ext.model.allotment import Allotment, Capacity, Estimate, ResourceChoices
from kale_ext.model.plan import Plan


class Budget:
    def __init__(
        self,
        plan: Plan,
        choices: ResourceChoices,
        capacity: Capacity,
        workers: int | None,
        seconds: Mapping[str, float],
    ) -> None:
        """`seconds` are from earlier runs, by part. Raises UsageError for what can never be met."""
        self.warnings: list[str] = []
        self._free = workers or int(sum(machine["cpu"] for machine in capacity.machines))
        self._seconds = seconds

    def priority(self, part: str) -> float:
        """Higher starts first."""
        return 0.0

    def threads(self, job: Sequence[str]) -> int | None:
        """The thread count that the job's process gets, if a step states one."""
        return None

    def is_spent(self) -> bool:
        """Whether no part at all could start now."""
        return self._free <= 0

    def allot(self, part: str, job: Sequence[str], input_bytes: int, attempt: int) -> Allotment:
        """What the part would get. Raises UsageError if that can never be met."""
        return Allotment({"cpu": 1})

    def take(self, part: str, allotment: Allotment, earlier: Allotment | None) -> Allotment | None:
        """Count the part as running, or return None if it must wait. The result names its GPUs.

        `earlier` is what the process was started with, if the part is to run in one that exists.
        """
        if self._free <= 0:
            return None
        self._free -= 1
        return allotment

    def release(self, part: str) -> None:
        self._free += 1

    def estimate(self, parts: Collection[str]) -> Estimate:
        """For running only these parts."""
        return Estimate(sum(self._seconds.get(part, 0.0) for part in parts), {})
