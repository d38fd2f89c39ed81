"""Chooses a job's GPUs on a worker. Dask counts them, but does not say which device is free."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kale_ext.resources.allocator import VISIBLE_GPUS
from kale_ext.resources.names import GPU


def our_name(resource: str) -> str:
    """The name that a `limit:` tag gives to one of a worker's resources."""
    return resource.lower().removeprefix("nvidia.com/")


class GpuPool:
    """The GPUs that a worker declares, by number, for all runs on it."""

    def __init__(self, count: int) -> None:
        self._count, self._free = count, set(range(count))
        self._changed = threading.Condition()

    @classmethod
    def of(cls, worker: Any) -> "GpuPool":
        declared = {our_name(name): amount for name, amount in worker.state.total_resources.items()}
        pool: GpuPool = vars(worker).setdefault("kale_ext_gpus", cls(int(declared.get(GPU, 0))))
        return pool

    @contextmanager
    def taking(self, count: int, same_as: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Hold `count` GPUs. A process that has started must wait for the `same_as` it had before."""
        count = min(count, self._count)
        with self._changed:
            self._changed.wait_for(lambda: len(self._free) >= count and self._free >= set(same_as))
            taken = same_as or tuple(sorted(self._free)[:count])
            self._free -= set(taken)
        try:
            yield taken
        finally:
            with self._changed:
                self._free |= set(taken)
                self._changed.notify_all()


def variables_for(gpus: tuple[int, ...]) -> dict[str, str]:
    """What shows a process these GPUs. The numbers count among the devices that the worker was given."""
    given = os.environ[VISIBLE_GPUS].split(",") if VISIBLE_GPUS in os.environ else None
    devices = [given[number % len(given)] if given else str(number) for number in gpus]
    return {VISIBLE_GPUS: ",".join(devices)} if gpus else {}
