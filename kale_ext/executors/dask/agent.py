"""The process that serves one run on one worker. Lines of JSON come in and go out.

Each beat carries this machine's clock, and the scheduler sends the reading back. The agent lives for
one lease after the last reading that came back. So a scheduler that has heard nothing for that long
knows that the steps here are dead, however late its own messages arrive.
"""

import json
import os
import platform
import shutil
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from kale_ext.executors.dask.agent_config import BEAT_SECONDS, AgentConfig
from kale_ext.executors.dask.env_vars import digests_of
from kale_ext.executors.dask.file_sync.external_paths import disks_identity
from kale_ext.executors.installed_packages import packages_on
from kale_ext.model.changes import library_change
from kale_ext.model.errors import UsageError
from kale_ext.model.traces import Traces
from kale_ext.util.json_codec import decode, encode

if TYPE_CHECKING:
    from kale_ext.executors.dask.agent_jobs import JobRunner
    from kale_ext.store.remote import RemoteStore

_NEEDED = ("cloudpickle", "fsspec", "ipykernel", "jupyter_core", "psutil", "xxhash")


class _Agent:
    """Talks to the scheduler, keeps the lease, and passes the jobs' messages to a `JobRunner`."""

    def __init__(self, name: str, scratch: str, config: AgentConfig) -> None:
        self._name, self._config = name, config
        self._root = Path(tempfile.mkdtemp(prefix="kale-ext-scratch-", dir=scratch)).resolve()
        self._writing, self._ending = threading.Lock(), threading.Lock()
        self._renewed = time.monotonic()
        self._job_runner: JobRunner | None = None

    @cached_property
    def _store(self) -> "RemoteStore":
        from kale_ext.store.remote import RemoteStore

        return RemoteStore(self._config.location)

    def emit(self, kind: str, **content: Any) -> None:
        """Send the scheduler a message."""
        with self._writing, suppress(OSError):
            sys.stdout.write(f"\n{json.dumps({'kind': kind, **content})}\n")
            sys.stdout.flush()

    def serve(self) -> NoReturn:
        for target in (self._beat, self._keep_lease, self._prepare):
            threading.Thread(target=target, daemon=True).start()
        try:
            for message in map(json.loads, sys.stdin):
                if message["kind"] == "beat":
                    self._renewed = message["clock"]
                elif message["kind"] == "packages":
                    self.emit("packages", found=packages_on(tuple(message["path"])))
                elif message["kind"] == "libraries":
                    change = library_change(decode(Traces, message["traces"]))
                    self.emit("packages", found=encode(change) if change else {})
                elif message["kind"] == "end":
                    self._end(was_asked=True)
                elif message["kind"] == "released":
                    if self._job_runner and self._job_runner.works_under(message["slot"]):
                        break
                elif self._job_runner:
                    self._job_runner.handle(message)
        finally:
            self._end(was_asked=False)

    def _prepare(self) -> None:
        """Check that steps can run here, and answer "ready" or "refusal"."""
        config = self._config
        try:
            if missing := [name.lower() for name in _NEEDED if not find_spec(name)]:
                raise UsageError(f"Its Python, {sys.executable}, lacks {', '.join(missing)}.")
            sees_folder = config.shares_folder and os.path.exists(config.token)
            if not sees_folder and not config.store:
                raise UsageError(
                    f"It does not see the notebook's folder, {config.folder}. "
                    "Give --store a folder or a URL that this machine and all workers can reach."
                )
            if config.store and self._store.size(config.key("token")) is None:
                raise UsageError(
                    f"It does not see the store {config.store}, or sees another of that name. "
                    "Give --store a folder or a URL that this machine and all workers can reach."
                )
            from kale_ext.executors.dask.agent_jobs import JobRunner

            self._job_runner = JobRunner(
                config, self._root, self._store if config.store else None, sees_folder, self.emit
            )
        except Exception as error:  # Whatever it is, the scheduler must hear of it.
            self.emit("refusal", reason=str(error) if isinstance(error, UsageError) else repr(error))
            return
        self.emit(
            "ready",
            python=f"{sys.implementation.name} {sys.version} {platform.machine()}",
            packages=packages_on(tuple(sys.path[1:])),
            variables=digests_of(os.environ),
            disks=disks_identity(),
            scratch=None if sees_folder else str(self._root),
        )

    def _beat(self) -> None:
        while True:
            self.emit("beat", clock=time.monotonic())
            time.sleep(BEAT_SECONDS)

    def _keep_lease(self) -> None:
        """End the agent when the lease runs out.

        This has its own thread, as the one that beats blocks when a frozen worker stops reading.
        """
        while (left := self._renewed + self._config.lease - time.monotonic()) > 0:
            time.sleep(left)
        self._end(was_asked=False)

    def _end(self, was_asked: bool) -> NoReturn:
        with self._ending:
            try:
                if self._job_runner:
                    self._job_runner.close()
                    if was_asked:
                        self._job_runner.flush()
                    elif self._is_run_alive():
                        # With this proof, the scheduler need not wait for the lease to run out.
                        self._store.write(self._config.key(f"ended-{self._name}"), b"")
            finally:
                shutil.rmtree(self._root, ignore_errors=True)
                os._exit(0)

    def _is_run_alive(self) -> bool:
        return self._store.size(self._config.key("token")) is not None


def main() -> None:
    name, scratch = sys.argv[1:]
    _Agent(name, scratch, decode(AgentConfig, json.loads(sys.stdin.readline()))).serve()
