"""All that runs inside a Dask worker. It travels by value, so it imports nothing of this package."""

import asyncio
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import dask.config
import psutil
from distributed import get_worker

_MAX_AT_ONCE = 1 << 22
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); import kale_ext.executors.dask.agent as a; a.main()"
)


def slot_holder(topic: str, key: str) -> Callable[[], None]:
    """The function of a slot's Dask task.

    It is a closure, as Dask would send a module's function by name inside a graph.
    """

    def hold() -> None:
        """Occupy a thread and the job's resources until the scheduler lets go of the task, or dies.

        It starts nothing, so it is harmless when Dask runs it again on another worker.
        """
        worker = get_worker()
        worker.log_event(topic, {"key": key, "worker": worker.address})
        task = worker.state.tasks[key]
        while task.state == "executing" and not worker.status.name.startswith(("clos", "fail")):
            time.sleep(0.01)
        # If the step is still at work, its scheduler is dead, and it need not last until the lease ends.
        line = json.dumps({"kind": "released", "slot": key}).encode()
        for _, _, writer in list(_agents(worker).values()):
            worker.loop.add_callback(_write, writer, line + b"\n")

    return hold


def _agents(worker: Any) -> dict[str, Any]:
    agents: dict[str, Any] = vars(worker).setdefault("kale_ext_agents", {})
    return agents


async def start_agent(name: str, package: str, archive: bytes | None, config: str, dask_worker: Any) -> None:
    """Start an agent.

    `package` is the folder that holds this package, or the name under which to unpack `archive`.
    """
    if archive:
        package = os.path.join(dask_worker.local_directory, package)
        if not os.path.isdir(package):
            draft = tempfile.mkdtemp(dir=dask_worker.local_directory)
            zipfile.ZipFile(io.BytesIO(archive)).extractall(draft)
            shutil.move(draft, package)
    agents = _agents(dask_worker)
    for abandoned in [key for key, (agent, *_) in agents.items() if agent.poll() is not None]:
        # Its scheduler is most likely dead, but may yet collect its last output.
        asyncio.get_running_loop().call_later(60, _forget, agents, abandoned)
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-c", _START, package, name, dask_worker.local_directory]
        agent = subprocess.Popen(
            command,
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=theirs.fileno(),
            env=_environment(dask_worker),
            start_new_session=True,
        )
    reader, writer = await asyncio.open_connection(sock=ours, limit=_MAX_AT_ONCE)
    agents[name] = agent, reader, writer
    writer.write(config.encode())


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if not writer.is_closing():
        writer.write(data)


def _forget(agents: dict[str, Any], name: str) -> None:
    if name in agents:
        agents.pop(name)[2].close()


def _environment(worker: Any) -> dict[str, str]:
    """The worker's environment without what a nanny has set.

    One BLAS thread gives other last digits than a kernel's many.
    """
    environment = dict(os.environ)
    if worker.nanny:
        original: dict[str, str] = {}
        with suppress(psutil.Error):
            original = psutil.Process(os.getppid()).environ()
        for name, value in dask.config.get("distributed.nanny.pre-spawn-environ").items():
            if name not in original and environment.get(name) == str(value):
                del environment[name]
        for name in ("DASK_INTERNAL_INHERIT_CONFIG", "DASK_PARENT"):
            environment.pop(name, None)
    return environment


async def deliver(name: str, data: bytes, dask_worker: Any) -> None:
    """Pass data to an agent."""
    if name in _agents(dask_worker):
        _write(_agents(dask_worker)[name][2], data)


async def collect(name: str, dask_worker: Any) -> bytes:
    """Wait for an agent's output, and return it. It is empty once the agent has ended."""
    agent, reader, _ = _agents(dask_worker)[name]
    with suppress(ConnectionError):
        if data := await reader.read(_MAX_AT_ONCE):
            return bytes(data)
    _forget(_agents(dask_worker), name)
    await asyncio.to_thread(agent.wait)
    return b""
