"""An executor that starts no process, for unit tests of the scheduler and of the cache's decisions.

No notebook code runs. A part's result is made up from its plan: each variable that the part saves gets a
digest of the part's code and of its inputs. A `Script` adds what only a real run could show, such as a
failure or a file that is read. Tasks end one at a time when the scheduler waits, so a run has no threads and
its order is the test's choice.
"""

import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from kale_ext import Pipeline
from kale_ext.engines.registry import engine_for
from kale_ext.executors.base import Process
from kale_ext.model.changes import library_change
from kale_ext.model.manifest import UNSAVED, Manifest, MissingInput, Segment, reference
from kale_ext.model.resources import Capacity
from kale_ext.model.run import Failure
from kale_ext.model.traces import Traces
from kale_ext.runs.cache.keys import digest
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.run import Run
from kale_ext.runs.scheduler.scheduler import Scheduler
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.util.atomic_write import write_record
from kale_ext.util.file_state import state_of
from support.notebooks import write_notebook


@dataclass
class Script:
    """What a step does beyond what analysis can see."""

    faults: list[str] = field(default_factory=list)
    """How its next attempts end: "exception", "killed", "machine-lost", "input-lost",
    "stopped" (at a limit, after its manifest is written), or "ends-after" (it succeeds; its process ends)."""
    reads: tuple[str, ...] = ()
    binds: tuple[str, ...] = ()
    unpicklable: tuple[str, ...] = ()
    constant: bool = False
    """Whether its values stay the same whatever its code and inputs are."""
    random: bool = False
    """Whether its values are different at each attempt."""
    reads_files: tuple[str, ...] = ()
    writes_files: tuple[str, ...] = ()
    env_vars: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    uncacheable: str = ""
    slow: bool = False
    """Whether it has run for a second by the time that the scheduler first looks."""
    unknown_libraries: bool = False


@dataclass(eq=False, kw_only=True)
class MemoryProcess(Process):
    executor: "MemoryExecutor"

    def send(self, task):
        self.executor.begin(self, task)

    def release(self):
        self.is_held = False
        self.executor.release(self)

    def close(self):
        self.executor.stop(self)
        self.status = self.status or 0
        self.ended.set()


class MemoryExecutor(SchedulerHooks):
    """The executor of one run, and the hooks through which it learns that the scheduler waits."""

    def __init__(self, simulation, finish_last):
        self.started = []
        """The steps, in the order in which they were sent to a process."""
        self.processes = {}
        """The process of each step's last attempt."""
        self.finished = []
        self.effects = []
        """The steps that wrote a file, in the order in which they did."""
        self.most_at_once = 0
        self.is_open = self.is_closed = False
        self.on_wait = lambda: None
        self._simulation = simulation
        self._finish_rank = {step: rank for rank, step in enumerate(finish_last)}
        self._running = []
        self._held = {}

    def wait_for_machines(self, notice, gives_up):
        return True

    def capacity(self):
        return Capacity(({"cpu": self._simulation.cores, "memory": 2**33},))

    def interpreter(self):
        return self._simulation.python

    def packages(self, search_path):
        return self._simulation.packages

    def library_change(self, traces):
        return library_change(traces)

    def claim_blobs(self, digests):
        return {each: 1 for each in digests if each in self._simulation.blobs}

    def open(self, context):
        self.is_open, self._report = True, context.report

    def start(self, allocation):
        return MemoryProcess(executor=self)

    def close(self):
        self.is_closed = True

    def begin(self, process, task):
        self.started.append(task.part.step)
        self.processes[task.part.step] = process
        self._running.append((process, task, time.time()))
        self.most_at_once = max(self.most_at_once, len(self._running))
        attempt, script = Attempt(Path(task.folder)), self._script(task)
        attempt.folder.mkdir(parents=True)
        attempt.mark_code_began(self._inputs(task, script))
        if script.slow:
            os.utime(attempt.inputs_file, (time.time() - 1,) * 2)

    def release(self, process):
        task, began = self._held.pop(process)
        self._running.append((process, replace(task, hold=False), began))

    def stop(self, process):
        self._running = [each for each in self._running if each[0] is not process]

    def _script(self, task):
        return self._simulation.scripts.get(task.part.step, Script())

    def wait(self, wakeups):
        self.on_wait()
        if wakeups.empty():
            assert self._running, "The scheduler waits, and nothing is running."
            running = min(self._running, key=lambda each: self._finish_rank.get(each[1].part.step, -1))
            self._running.remove(running)
            self._finish(*running)
        return wakeups.get_nowait()

    def _finish(self, process, task, began):
        attempt = Attempt(Path(task.folder))
        for path in (*map(attempt.log, STREAMS), attempt.outputs_file):
            path.touch()
        script = self._script(task)
        if task.hold and script.writes_files:
            write_record(attempt.held_file, Traces(input_files=self._states(script.reads_files)))
            self._held[process], process.is_held = (task, began), True
            return self._report(process)
        self.finished.append(task.part.step)
        fault = script.faults.pop(0) if script.faults else None
        if fault in ("killed", "machine-lost"):
            process.status, process.lost = -11, fault == "machine-lost"
            process.close()
        else:
            manifest = self._result(task, script, fault)
            manifest.started, manifest.seconds = began, time.time() - began
            attempt.write_manifest(manifest)
            if fault == "stopped":
                process.stopped = Failure("runtime", "It took too long.", code="runtime-limit")
            if fault in ("stopped", "ends-after"):
                process.close()
        self._report(process)

    def _inputs(self, task, script):
        part, state = task.part, task.state
        manifest = Manifest(part.id, part.position, ran=True, code=part.code, code_seconds=float(script.slow))
        manifest.saved_as, manifest.packages = task.saved_as, list(script.modules)
        manifest.uses_unknown_libraries = script.unknown_libraries
        manifest.read_names = {name: state.names.get(name) for name in (*part.reads, *script.reads)}
        manifest.read_segments = {key: state.stamp(key) for key in state.reach(manifest.read_names)}
        return manifest

    def _result(self, task, script, fault):
        part, state = task.part, task.state
        manifest = self._inputs(task, script)
        self._trace(script, manifest)
        unloaded = [name for name in script.reads if name not in part.reads]
        if unloaded:
            manifest.failure = Failure("exception", "NameError", code="exception", exception="NameError")
            manifest.missing_input = MissingInput("name", unloaded[0], None)
        elif fault == "input-lost":
            manifest.missing_input = MissingInput("lost", part.reads[0], state.writers[part.reads[0]])
            manifest.ran = False
        elif fault == "exception":
            manifest.failure = Failure("exception", "It went wrong.", code="exception")
        else:
            self._bind(part, script, manifest)
        return manifest

    def _trace(self, script, manifest):
        for name in script.writes_files:
            (self._simulation.folder / name).write_text(manifest.part)
            self.effects.append(manifest.part)
        manifest.traces = Traces(
            input_files=self._states(script.reads_files),
            output_files=self._states(script.writes_files),
            written_in_order=list(script.writes_files),
            variables=list(script.env_vars),
            modules=list(script.modules),
            uncacheable_reason=script.uncacheable,
        )

    def _states(self, names):
        return {name: state_of(str(self._simulation.folder / name), "content") for name in names}

    def _bind(self, part, script, manifest):
        inputs = (part.code, sorted(manifest.read_segments.values()), script.random and len(self.started))
        manifest.names = dict.fromkeys(script.binds, UNSAVED)
        for name in (name for name in part.saves if name not in part.reads or name in script.binds):
            key, value = manifest.segment_id(name), digest(name, () if script.constant else inputs)
            reason = "a lock" if name in script.unpicklable else None
            manifest.names[name] = reference(key, 0)
            manifest.segments[key] = Segment(part.id, name, value, (value,), unpicklable_reason=reason)
            self._simulation.blobs.add(value)
        manifest.keep_alive = bool(script.unpicklable)


class Simulation:
    """A notebook, and the made-up machine on which it is run, edited and run again."""

    def __init__(self, folder, **options):
        """`options` are those of every run."""
        self.folder = folder
        self.options = options
        self.scripts = {}
        """By step."""
        self.cores, self.python, self.packages, self.blobs = 2, "3.11", {}, set()

    def write(self, text, settings=None, **scripts):
        self.text = text
        self.scripts |= scripts
        write_notebook(self.folder, text, **(settings or {}))
        return self

    def edit(self, old, new):
        assert old in self.text
        return self.write(self.text.replace(old, new))

    def prepare(self, parameters=None, finish_last=(), hooks=None, **options):
        """The steps in `finish_last` end only when nothing else is running, and in that order."""
        pipeline, request = self._request(parameters, options)
        self.executor = executor = MemoryExecutor(self, finish_last)
        return Run(pipeline, request, lambda request: Scheduler(request, executor, hooks or executor))

    def run(self, parameters=None, **options):
        self.record = self.prepare(parameters, **options).execute()
        self.steps = {step.name: step for step in self.record.steps}
        return {step.name: step.status for step in self.record.steps}

    def misses(self, parameters=None, **options):
        """Run, and give the code of the reason for each step that was not cached."""
        self.run(parameters, **options)
        assert self.record.status == "succeeded"
        return {step.name: step.reason_code for step in self.record.steps if step.status != "cached"}

    def predict(self, parameters=None, **options):
        preflight = RunPreflight(self._request(parameters, options)[1], MemoryExecutor(self, ()))
        return {step.name: (step.status, step.reason_code) for step in preflight.preview().steps}

    def _request(self, parameters, options):
        pipeline = Pipeline.open(self.folder / "notebook.ipynb")
        return pipeline, pipeline.request(parameters or {}, engine_for({}), self.options | options)
