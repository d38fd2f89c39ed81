"""Finds room for jobs on the cluster.

A job holds a Dask task while it works, so Dask places it and counts its load.
"""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kale_ext.executors.dask import worker_hooks
from kale_ext.executors.dask.client import DaskCluster
from kale_ext.model.errors import UsageError
from kale_ext.model.run import Failure
from kale_ext.resources.groups import exceeds
from kale_ext.resources.names import GPU

_POLL_SECONDS = 0.5
_TOPIC = "kale-ext"
"""The topic of our events. It is one for all runs, as a Dask scheduler never forgets a topic."""


class NoWorkerError(Exception):
    """For a whole lease, no live worker has had what a job needs."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


@dataclass(slots=True)
class _Worker:
    """What a Dask worker has, and when it was last known to be alive."""

    amounts: dict[str, float]
    resources: dict[str, str]
    """Dask's spelling of each resource that the worker declares."""
    last_seen: float
    noticed: float
    """When, by this machine's clock, `last_seen` last changed."""


@dataclass(eq=False, slots=True)
class Slot:
    """The resources that a job's process needs, and the Dask task that holds them while it works."""

    amounts: dict[str, float]
    gpus: tuple[int, ...] = ()
    """The numbers of the job's GPUs on its worker. A process keeps those that it was started with."""
    future: Any = None
    worker: str | None = None
    is_taken: bool = False


class Slots:
    """Keeps track of the cluster's workers, and gives out slots on them."""

    def __init__(self, cluster: DaskCluster, timeout: float) -> None:
        self._cluster, self._timeout = cluster, timeout
        self._workers: dict[str, _Worker] = {}
        self._excluded: dict[str, str] = {}
        self._mismatched: set[str] = set()
        self._slots: dict[str, Slot] = {}
        self._change = threading.Condition()
        self._closed = threading.Event()
        self._poll_error = ""
        cluster.client.subscribe_topic(_TOPIC, self._placed)
        self._poll()
        threading.Thread(target=self._keep_polling, daemon=True).start()

    def machines(self) -> dict[str, dict[str, float]]:
        """The resources of each worker, by address."""
        return {address: worker.amounts for address, worker in self._workers.items()}

    def exclude(self, worker: str, reason: str, is_mismatched: bool) -> None:
        """Offer the worker no more jobs. It `is_mismatched` if its environment is not that of the others."""
        with self._change:
            self._excluded[worker] = reason
            if is_mismatched:
                self._mismatched.add(worker)
            self._change.notify_all()

    def take(self, slot: Slot, name: str, at: str | None, gives_up: Callable[[], bool]) -> str | None:
        """Take a slot, on the worker `at` if one is given, and return the worker's address.

        This waits while the workers are busy, and returns None if the job `gives_up`. Raises NoWorkerError
        once no worker has been fit for a whole lease.
        """
        amounts = slot.amounts
        offered: list[str] = []
        was_possible = time.monotonic()
        with self._change:
            try:
                while not gives_up() and not self._closed.is_set():
                    fit = [address for address in self._fit(amounts) if at in (None, address)]
                    free = [address for address in fit if self._has_room(address, slot)]
                    if slot.worker and slot.worker in free:
                        slot.gpus = slot.gpus or tuple(
                            self._free_gpus(slot.worker)[: int(amounts.get(GPU, 0))]
                        )
                        slot.is_taken = True
                        return slot.worker
                    if fit:
                        was_possible = time.monotonic()
                    elif time.monotonic() - was_possible > self._timeout:
                        raise NoWorkerError(self._no_worker_failure(amounts))
                    # Dask would leave a task for ever with workers that are gone or frozen.
                    if free != offered or slot.worker or (slot.future and slot.future.done()):
                        offered = free
                        self._offer(slot, name, offered)
                    self._change.wait(_POLL_SECONDS)
            finally:
                if not slot.is_taken:
                    self.release(slot)
        return None

    def release(self, slot: Slot) -> None:
        with self._change:
            future = slot.future
            slot.future = slot.worker = None
            slot.is_taken = False
            if future:
                del self._slots[future.key]
                future.release()
                self._change.notify_all()

    def close(self) -> None:
        self._closed.set()
        with self._change:
            for slot in list(self._slots.values()):
                self.release(slot)
            self._change.notify_all()

    def _offer(self, slot: Slot, name: str, workers: list[str]) -> None:
        """Submit the slot's Dask task, to be placed on one of these workers."""
        if slot.future and slot.future.status == "error":
            raise UsageError(f"Dask could not run our task: {slot.future.exception()!r}")
        self.release(slot)
        if not workers:
            return
        # Dask can be asked only for what all of them declare, in one spelling.
        spellings = {kind: {self._workers[w].resources.get(kind) for w in workers} for kind in slot.amounts}
        resources = {
            next(iter(found)): slot.amounts[kind]
            for kind, found in spellings.items()
            if len(found) == 1 and None not in found and slot.amounts[kind]
        }
        key = f"kale-ext-{name}-{os.urandom(8).hex()}"
        hold = worker_hooks.slot_holder(_TOPIC, key)
        slot.future = self._cluster.client.submit(
            hold, key=key, pure=False, workers=workers, resources=resources or None
        )
        self._slots[key] = slot

    async def _placed(self, event: tuple[float, dict[str, str]]) -> None:
        with self._change:
            slot = self._slots.get(event[1]["key"])
            if slot and not slot.is_taken:
                slot.worker = event[1]["worker"]
                self._change.notify_all()

    def _fit(self, amounts: dict[str, float]) -> list[str]:
        """The live workers that have these amounts, whether free or not."""
        now = time.monotonic()
        return [
            address
            for address, worker in self._workers.items()
            if address not in self._excluded
            and now - worker.noticed < self._timeout
            and all(worker.amounts.get(kind, 0) >= amount for kind, amount in amounts.items())
        ]

    def _taken_at(self, address: str) -> list[Slot]:
        return [slot for slot in self._slots.values() if slot.is_taken and slot.worker == address]

    def _free_gpus(self, address: str) -> list[int]:
        used = {gpu for slot in self._taken_at(address) for gpu in slot.gpus}
        return [gpu for gpu in range(int(self._workers[address].amounts.get(GPU, 0))) if gpu not in used]

    def _has_room(self, address: str, slot: Slot) -> bool:
        """Whether the slot fits beside the worker's others.

        Dask counts a job as one thread and no memory, whatever it asks for.
        """
        taken = self._taken_at(address)
        has = self._workers[address].amounts
        return set(slot.gpus) <= set(self._free_gpus(address)) and not any(
            exceeds(amount + sum(other.amounts.get(kind, 0) for other in taken), has.get(kind, 0))
            for kind, amount in slot.amounts.items()
        )

    def _no_worker_failure(self, amounts: dict[str, float]) -> Failure:
        wanted = ", ".join(f"{kind}={amount:g}" for kind, amount in amounts.items()) or "a free thread"
        excluded = (
            f"{address}: {why}" for address, why in self._excluded.items() if address in self._workers
        )
        opening = f"For {self._timeout:g} s, the Dask cluster has had no live worker with {wanted}."
        message = " ".join(filter(None, (opening, self._poll_error, *excluded)))
        details = {"wanted": wanted}
        if mismatched := sorted(self._mismatched & self._workers.keys()):
            details["mismatched"] = ", ".join(mismatched)
        return Failure("engine", message, code="dask-no-worker", details=details)

    def _keep_polling(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                self._poll()
                self._poll_error = ""
            except Exception as error:
                self._poll_error = f"The scheduler does not answer: {error!r}."

    def _poll(self) -> None:
        workers = {}
        for address, info in sorted(self._cluster.workers().items()):
            if info["status"] in ("running", "paused"):
                before = self._workers.get(address)
                noticed = (
                    before.noticed if before and before.last_seen == info["last_seen"] else time.monotonic()
                )
                resources = {_our_name(name): name for name in info["resources"]}
                amounts = {"cpu": info["nthreads"]}
                if info["memory_limit"]:
                    amounts["memory"] = info["memory_limit"]
                amounts |= {kind: info["resources"][name] for kind, name in resources.items()}
                workers[address] = _Worker(amounts, resources, info["last_seen"], noticed)
        with self._change:
            self._workers = workers
            self._change.notify_all()


def _our_name(resource: str) -> str:
    return resource.lower().removeprefix("nvidia.com/")
