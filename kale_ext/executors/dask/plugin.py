"""The plugin that brings our code to Dask's workers, and the functions that Dask calls there.

They travel by value, so this module imports nothing of this package.
"""

import asyncio
import importlib.util
import io
import logging
import pickle
import sys
import threading
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from distributed import WorkerPlugin, get_worker, secede

TOPIC = "kale-ext"
"""The topic on which a task says where it has started. A Dask scheduler never forgets a topic."""
MILLICORES, BYTES = "kale-ext-millicores", "kale-ext-bytes"
"""The resources that the plugin declares, as Dask counts a task as one thread and no memory."""
_LAST_ANSWER_SECONDS = 0.5
_NEEDED = ("cloudpickle", "fsspec", "ipykernel", "jupyter_core", "xxhash")


class CodePlugin(WorkerPlugin):
    """Holds one version of our source, and the runs that use it. It stays registered for later runs."""

    idempotent = True
    is_torn_down = False

    def __init__(self, name: str, archive: bytes) -> None:
        self.name, self._archive = name, archive

    async def setup(self, worker: Any) -> None:
        self._worker = worker
        # Dask logs each call of `Client.run`, and the driver makes several a second.
        logging.getLogger("distributed.worker").addFilter(
            lambda record: "'call_kale_ext'" not in str(record.args)
        )
        self._lock = vars(worker).setdefault("kale_ext_lock", threading.Lock())
        self.hosts: dict[str, Any] = {}
        self.inboxes: dict[str, SimpleQueue[Any]] = {}
        """By its key, where each task that has started here waits for its work."""
        declared = {name.lower(): amount for name, amount in worker.state.total_resources.items()}
        cores = declared.get("cpu", worker.state.nthreads)
        memory = declared.get("memory", worker.memory_manager.memory_limit) or 2**52
        await worker.set_resources(**{MILLICORES: round(1000 * cores), BYTES: round(memory)})

    async def teardown(self, worker: Any) -> None:
        hosts = list(self.hosts.values())
        for host in hosts:
            host.close()
        self.is_torn_down = True
        if hosts:  # The scheduler would log an error for a call of the driver's that is cut short.
            await asyncio.sleep(_LAST_ANSWER_SECONDS)

    def answer(self, host: str, method: str, arguments: bytes) -> bytes:
        """Call a method of a `RunHost`, or make one for "open". An error is returned, and so not logged."""
        try:
            if method == "open":
                with self._lock:
                    self._import_our_code()
                    from kale_ext.executors.dask.run_host import RunHost

                    self.hosts[host] = RunHost(host, self._worker, self)
            return pickle.dumps((getattr(self.hosts[host], method)(*pickle.loads(arguments)), None))
        except Exception as error:
            return pickle.dumps((None, str(error) if method == "open" else repr(error)))

    def _import_our_code(self) -> None:
        """Make `kale_ext` the driver's very code, whatever the worker has installed or ran before."""
        if missing := [name for name in _NEEDED if not importlib.util.find_spec(name)]:
            raise RuntimeError(f"Its Python, {sys.executable}, lacks {', '.join(missing)}.")
        archive, loaded = zipfile.ZipFile(io.BytesIO(self._archive)), sys.modules.get("kale_ext")
        if loaded:
            files = {name: Path(loaded.__path__[0]).parent / name for name in archive.namelist()}
            if all(path.exists() and path.read_bytes() == archive.read(name) for name, path in files.items()):
                return
        if any(getattr(plugin, "hosts", None) for plugin in self._worker.plugins.values()):
            raise RuntimeError("It serves a run of another version of kale-ext. Try again after that run.")
        folder = Path(self._worker.local_directory, self.name)
        archive.extractall(folder)
        for name in [name for name in sys.modules if name.partition(".")[0] == "kale_ext"]:
            del sys.modules[name]
        spec = importlib.util.spec_from_file_location("kale_ext", folder / "kale_ext" / "__init__.py")
        assert spec and spec.loader
        sys.modules["kale_ext"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["kale_ext"])


async def call_kale_ext(plugin: str, host: str, method: str, arguments: bytes, dask_worker: Any) -> bytes:
    """`CodePlugin.answer` in a thread of its own, so that it waits for no task and holds up no other call."""
    thread = ThreadPoolExecutor(1)
    answer = thread.submit(dask_worker.plugins[plugin].answer, host, method, arguments)
    thread.shutdown(wait=False)
    return bytes(await asyncio.wrap_future(answer))


def task_function(plugin: str, task: str, is_idle: bool) -> Callable[[], None]:
    """The function of the Dask task with this key. Dask would send one that is no closure by name.

    An idle task takes no thread. It only keeps an adaptive cluster from retiring the worker.
    """

    def run_step() -> None:
        worker: Any = get_worker()
        owner, state = worker.plugins[plugin], worker.state.tasks[task]

        def is_wanted() -> bool:
            return state.state in ("executing", "long-running") and not owner.is_torn_down

        if is_idle:
            secede()
        inbox: SimpleQueue[Callable[..., None]] = SimpleQueue()
        owner.inboxes[task] = inbox
        try:
            worker.log_event(TOPIC, {"key": task, "worker": worker.address})
            while is_wanted():
                with suppress(Empty):
                    return inbox.get(timeout=0.02)(is_wanted)
        finally:
            del owner.inboxes[task]

    return run_step
