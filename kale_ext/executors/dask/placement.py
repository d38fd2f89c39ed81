"""Room on the cluster. A job holds a Dask task while it works, so Dask places it and counts its load."""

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

_LOOK_SECONDS = 0.5
_TOPIC = "kale-ext"
"""One for all runs, as a scheduler never forgets a topic."""


class NoWorkerError(Exception):
    """For a whole lease, no live worker has had what a job needs."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


@dataclass(slots=True)
class _Worker:
    amounts: dict[str, float]
    resources: dict[str, str]
    """Dask's spelling of each resource that the worker declares."""
    last_seen: float
    noticed: float
    """When, by this machine's clock, `last_seen` last changed."""


@dataclass(eq=False, slots=True)
class Slot:
    """What a job's process needs, and while it works, holds."""

    amounts: dict[str, float]
    gpus: tuple[int, ...] = ()
    """Which of its worker's. A process keeps those that it was started with."""
    future: Any = None
    worker: str | None = None
    is_taken: bool = False


class Slots:
    def __init__(self, cluster: DaskCluster, patience: float) -> None:
        self._cluster, self._patience = cluster, patience
        self._workers: dict[str, _Worker] = {}
        self._barred: dict[str, str] = {}
        self._mismatched: set[str] = set()
        self._slots: dict[str, Slot] = {}
        self._change = threading.Condition()
        self._closed = threading.Event()
        self._trouble = ""
        cluster.client.subscribe_topic(_TOPIC, self._placed)
        self._look()
        threading.Thread(target=self._keep_looking, daemon=True).start()

    def machines(self) -> dict[str, dict[str, float]]:
        return {address: worker.amounts for address, worker in self._workers.items()}

    def bar(self, worker: str, reason: str, is_mismatched: bool) -> None:
        """Offer the worker no more jobs. It `is_mismatched` if its environment is not that of the others."""
        with self._change:
            self._barred[worker] = reason
            if is_mismatched:
                self._mismatched.add(worker)
            self._change.notify_all()

    def take(self, slot: Slot, name: str, at: str | None, gives_up: Callable[[], bool]) -> str | None:
        """Waits while the workers are busy. Raises NoWorkerError once none has been fit for a lease."""
        amounts, offered, was_possible = slot.amounts, list[str](), time.monotonic()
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
                    elif time.monotonic() - was_possible > self._patience:
                        raise NoWorkerError(self._no_worker_failure(amounts))
                    # Dask would leave a task for ever with workers that are gone or frozen.
                    if free != offered or slot.worker or (slot.future and slot.future.done()):
                        self._offer(slot, name, offered := free)
                    self._change.wait(_LOOK_SECONDS)
            finally:
                if not slot.is_taken:
                    self.release(slot)
        return None

    def release(self, slot: Slot) -> None:
        with self._change:
            future, slot.future, slot.worker, slot.is_taken = slot.future, None, None, False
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
            if (slot := self._slots.get(event[1]["key"])) and not slot.is_taken:
                slot.worker = event[1]["worker"]
                self._change.notify_all()

    def _fit(self, amounts: dict[str, float]) -> list[str]:
        now = time.monotonic()
        return [
            address
            for address, worker in self._workers.items()
            if address not in self._barred
            and now - worker.noticed < self._patience
            and all(worker.amounts.get(kind, 0) >= amount for kind, amount in amounts.items())
        ]

    def _taken_at(self, address: str) -> list[Slot]:
        return [slot for slot in self._slots.values() if slot.is_taken and slot.worker == address]

    def _free_gpus(self, address: str) -> list[int]:
        used = {gpu for slot in self._taken_at(address) for gpu in slot.gpus}
        return [gpu for gpu in range(int(self._workers[address].amounts.get(GPU, 0))) if gpu not in used]

    def _has_room(self, address: str, slot: Slot) -> bool:
        """Dask counts a job as one thread and no memory, whatever it asks for."""
        taken, has = self._taken_at(address), self._workers[address].amounts
        return set(slot.gpus) <= set(self._free_gpus(address)) and not any(
            exceeds(amount + sum(other.amounts.get(kind, 0) for other in taken), has.get(kind, 0))
            for kind, amount in slot.amounts.items()
        )

    def _no_worker_failure(self, amounts: dict[str, float]) -> Failure:
        wanted = ", ".join(f"{kind}={amount:g}" for kind, amount in amounts.items()) or "a free thread"
        barred = (f"{address}: {why}" for address, why in self._barred.items() if address in self._workers)
        opening = f"For {self._patience:g} s, the Dask cluster has had no live worker with {wanted}."
        message = " ".join(filter(None, (opening, self._trouble, *barred)))
        details = {"wanted": wanted}
        if mismatched := sorted(self._mismatched & self._workers.keys()):
            details["mismatched"] = ", ".join(mismatched)
        return Failure("engine", message, code="dask-no-worker", details=details)

    def _keep_looking(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            try:
                self._look()
                self._trouble = ""
            except Exception as error:
                self._trouble = f"The scheduler does not answer: {error!r}."

    def _look(self) -> None:
        workers = {}
        for address, info in sorted(self._cluster.workers().items()):
            if info["status"] in ("running", "paused"):
                before = self._workers.get(address)
                noticed = (
                    before.noticed if before and before.last_seen == info["last_seen"] else time.monotonic()
                )
                resources = {_our_name(name): name for name in info["resources"]}
                amounts = {"cpu": info["nthreads"]} | (
                    {"memory": info["memory_limit"]} if info["memory_limit"] else {}
                )
                amounts |= {kind: info["resources"][name] for kind, name in resources.items()}
                workers[address] = _Worker(amounts, resources, info["last_seen"], noticed)
        with self._change:
            self._workers = workers
            self._change.notify_all()


def _our_name(resource: str) -> str:
    return resource.lower().removeprefix("nvidia.com/")
