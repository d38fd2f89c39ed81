"""Sends code straight to a worker process of the local executor, without a scheduler."""

import json
import sys
from queue import SimpleQueue
from textwrap import dedent

import pytest

from kale_ext.executors.base import ExecutorContext
from kale_ext.executors.kernel import Kernel
from kale_ext.executors.local.executor import LocalExecutor
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part
from kale_ext.model.resources import Allocation
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.store.attempt import Attempt
from kale_ext.util.json_codec import decode

_MAX_WAIT_SECONDS = 30


class Worker:
    """One process, which starts with its first part. Its working directory is `folder`.

    Parts hand values to each other through the module `builtins`.
    """

    def __init__(self, folder, store):
        self.folder = folder
        self.store = store
        self.process = None
        self._parts = 0
        self._reports = SimpleQueue()
        self.executor = LocalExecutor(Kernel(sys.executable), folder, ())
        self.executor.open(ExecutorContext(store, self._reports.put, print))

    def send(self, code, replayables=(), **options):
        """Start a part, and wait until it is held, is done, or has ended its process."""
        self._parts += 1
        name = f"part{self._parts}"
        part = Part(name, 100 + self._parts, "step", name, (CodeSpan(name, dedent(code), self._parts),))
        self.attempt = Attempt(self.store / name)
        blobs = (str(self.store / "blobs"),)
        task = Task(
            part, replayables, {}, NamespaceState(), blobs, str(self.attempt.folder), traced=True, **options
        )
        self.process = self.process or self.executor.start(Allocation())
        self.process.send(task)
        self.wait()

    def wait(self):
        self._reports.get(timeout=_MAX_WAIT_SECONDS)

    def run(self, code, **options):
        """The traces of a part that succeeds without being held."""
        self.send(code, **options)
        assert not self.process.is_held, self.held_traces
        return self.traces

    def release(self):
        """The traces of the held part, once it has gone on to its end."""
        assert self.process.is_held
        self.process.release()
        self.wait()
        return self.traces

    def kill(self):
        self.process.kill()
        assert self.process.ended.wait(_MAX_WAIT_SECONDS)

    @property
    def traces(self):
        manifest = self.attempt.manifest()
        assert manifest, (self.process.status, (self.store / "engine.log").read_text())
        assert not manifest.failure, manifest.failure
        return manifest.traces

    @property
    def held_traces(self):
        return decode(Traces, json.loads(self.attempt.held_file.read_text()))

    @property
    def printed(self):
        return self.attempt.log("stdout").read_text().strip()


@pytest.fixture
def worker(tmp_path):
    for name in ("project", "store"):
        (tmp_path / name).mkdir()
    worker = Worker(tmp_path / "project", tmp_path / "store")
    yield worker
    worker.executor.close()
