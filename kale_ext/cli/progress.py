"""A run's progress: a line for each step that ends, above status lines that a terminal keeps fresh."""

import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Self

from kale_ext.cli.live_output import LiveOutput
from kale_ext.cli.terminal import STATUS_STYLES, Terminal
from kale_ext.model.run import Event, RunRecord, StepRecord
from kale_ext.runs.estimates import seconds_left
from kale_ext.runs.formatting import expectation
from kale_ext.runs.logs.run_reader import RunLogReader
from kale_ext.runs.run import Run

_MIN_ESTIMATE_SHOWN = 1.0  # Seconds
_MIN_NOTE_SHOWN = 1.0
_SECONDS_BETWEEN_REDRAWS = 0.1
_MAX_NAME_WIDTH = 40
_MAX_LAST_LINES = 8
_LATE, _LATE_SECONDS = 1.1, 2.0
"""A step is late if it has taken more than this multiple of its expected time, plus these seconds."""


class RunProgress:
    """Shows the events that `update` is given. The status lines last as long as the `with` block."""

    def __init__(self, terminal: Terminal, record: RunRecord, logs: RunLogReader, log_output: bool) -> None:
        """With `log_output`, all that the steps print is shown too."""
        self._terminal = terminal
        self._record = record
        self._logs = logs
        self._output = LiveOutput(terminal, record, logs) if log_output else None
        self._last_lines: dict[str, str] = {}
        self._running_since: dict[str, float] = {}
        self._announced: set[tuple[str, int]] = set()
        self._ended: dict[str, str] = {}
        """The status that was shown for each step that has ended."""
        self._name_width = min(max((len(step.name) for step in record.steps), default=0), _MAX_NAME_WIDTH)
        self._estimate_shown = False
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._terminal.is_live or self._output:
            threading.Thread(target=self._keep_redrawing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with self._lock:
            self._terminal.set_status("")
            if self._output:
                self._output.show(is_last=True)

    def update(self, event: Event) -> None:
        with self._lock:
            estimate = event.record.estimate
            if estimate and not self._estimate_shown and estimate.seconds >= _MIN_ESTIMATE_SHOWN:
                self._estimate_shown = True
                self._terminal.line((expectation(estimate), "dim"))
            is_start = event.step is not None and event.step.status == "running"
            if self._output and not is_start:  # A step's lines come before the line that says how it ended.
                self._output.show(is_at_event=True)
            if event.kind == "notice":
                self._terminal.notes([event.text])
            elif event.step and (event.step.kind == "step" or event.step.status == "failed"):
                self._show_step(event.step)
            self._draw_status()

    def _show_step(self, step: StepRecord) -> None:
        if self._ended.get(step.name) == step.status:  # Each of the step's parts has an event of its own.
            return
        self._ended.pop(step.name, None)
        if step.status == "running":
            # A step that began ahead of its turn and starts anew has done nothing yet, so it is named once.
            if (step.name, step.attempts) not in self._announced and not self._terminal.is_live:
                self._announced.add((step.name, step.attempts))
                self._terminal.line(f"  running    {step.name}")
            self._running_since.setdefault(step.name, time.monotonic())
            return
        self._running_since.pop(step.name, None)
        if step.status in STATUS_STYLES:
            self._ended[step.name] = step.status
            label = step.name
            if step.status in ("succeeded", "failed"):
                label = f"{step.name:<{self._name_width}}  {step.seconds:6.2f} s"
            reason = f"  {step.reason}" if step.reason else ""
            self._terminal.line((f"  {step.status:<11}", STATUS_STYLES[step.status]), label, (reason, "dim"))
            for text in _reuse_lines(step):
                self._terminal.line((f"{'':15}{text}", "dim"))

    def _keep_redrawing(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_REDRAWS):
            last_lines = self._logs.last_lines(self._record) if self._terminal.is_live else {}
            with self._lock:
                if self._output and not self._closed.is_set():
                    self._output.show()
                self._last_lines = last_lines
                self._draw_status()

    def _draw_status(self) -> None:
        if not self._terminal.is_live or self._closed.is_set():
            return
        now, steps = time.monotonic(), self._record.steps
        worked = {name: now - since for name, since in self._running_since.items()}
        running = [step.name for step in (*self._record.setup, *steps) if step.status == "running"]
        shown = [name for name in running if self._last_lines.get(name)][:_MAX_LAST_LINES]
        lines = [f"  {name}: {self._last_lines[name].strip()}" for name in shown]
        count = f"  [{sum(step.name in self._ended for step in steps)}/{len(steps)}]"
        names = ", ".join(f"{name} ({_duration(seconds)})" for name, seconds in worked.items())
        idle = "finishing" if all(step.name in self._ended for step in steps) else "starting"
        activity = f"running {names}" if names else "queued" if self._record.queued else idle
        summary = f"{count} {activity}"
        if left := self._time_left(worked):
            fits = len(f"{summary}, {left}") < self._terminal.size().columns
            summary = f"{summary}, {left}" if fits else f"{count} {left}, {activity}"
        self._terminal.set_status("\n".join([*lines, summary]))

    def _time_left(self, worked: dict[str, float]) -> str:
        """Such as "about 40 s left". Empty if earlier runs do not tell."""
        estimate = self._record.estimate
        if not estimate or estimate.seconds < _MIN_ESTIMATE_SHOWN:
            return ""
        done = (step for step in self._record.setup if step.status in STATUS_STYLES)
        ended = self._ended.keys() | {step.name for step in done}
        seconds = seconds_left(estimate, worked, ended)
        is_unknown = not ended.issuperset(estimate.untimed)
        is_late = any(
            took > estimate.steps.get(step, 0.0) * _LATE + _LATE_SECONDS for step, took in worked.items()
        )
        if seconds >= 0.5:
            return f"{'at least' if is_unknown or is_late else 'about'} {_duration(seconds)} left"
        return "slower than last time" if is_late and not is_unknown else ""


def progress_of(run: Run, arguments: Namespace, terminal: Terminal) -> RunProgress:
    """The display of a run's progress that the command's flags ask for."""
    logs = RunLogReader(run.folder, run.request.secrets)
    return RunProgress(terminal, run.record, logs, getattr(arguments, "log_output", False))


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _reuse_lines(step: StepRecord) -> Iterator[str]:
    """What was reused inside a step, and why its other slow statements ran."""
    if step.reused:
        statements = "1 statement" if step.reused == 1 else f"{step.reused} statements"
        yield f"{statements} reused, {step.reused_seconds:.1f} s saved"
    for note in step.reuse_notes:
        if note.seconds >= _MIN_NOTE_SHOWN:
            yield f"line {note.line}, {note.source}, ran for {note.seconds:.1f} s: {note.reason}"
