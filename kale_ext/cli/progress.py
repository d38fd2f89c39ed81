"""A run's progress: a line for each step that ends, above a status line that a terminal keeps fresh."""

import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Self

from kale_ext.cli.terminal import STATUS_STYLES, Terminal
from kale_ext.model.run import Event, StepRecord
from kale_ext.runs.formatting import expectation
from kale_ext.runs.run import Run

_MIN_ESTIMATE_SHOWN = 1.0  # Seconds
_MIN_NOTE_SHOWN = 1.0
_SECONDS_BETWEEN_REDRAWS = 0.2
_MAX_NAME_WIDTH = 40


class RunProgress:
    """Shows the events that `update` is given. The status line lasts as long as the `with` block."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._running_since: dict[str, float] = {}
        self._announced: set[tuple[str, int]] = set()
        self._ended: set[str] = set()
        self._step_count = 0
        self._name_width = 0
        self._estimate_shown = False
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._terminal.is_live:
            threading.Thread(target=self._keep_redrawing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed.set()
            self._terminal.set_status("")

    def update(self, event: Event) -> None:
        with self._lock:
            estimate = event.record.estimate
            if estimate and not self._estimate_shown and estimate.seconds >= _MIN_ESTIMATE_SHOWN:
                self._estimate_shown = True
                self._terminal.line((expectation(estimate), "dim"))
            if event.kind == "run":
                self._step_count = len(event.record.steps)
                self._name_width = min(max(len(step.name) for step in event.record.steps), _MAX_NAME_WIDTH)
            elif event.kind == "notice":
                self._terminal.notes([event.text])
            elif event.step and (event.step.kind == "step" or event.step.status == "failed"):
                self._show_step(event.step)
            self._draw_status()

    def _show_step(self, step: StepRecord) -> None:
        self._ended.discard(step.name)
        if step.status == "running":
            # A step that began ahead of its turn and starts anew has done nothing yet, so it is named once.
            if (step.name, step.attempts) not in self._announced and not self._terminal.is_live:
                self._announced.add((step.name, step.attempts))
                self._terminal.line(f"  running    {step.name}")
            self._running_since.setdefault(step.name, time.monotonic())
            return
        self._running_since.pop(step.name, None)
        if step.status in STATUS_STYLES:
            self._ended.add(step.name)
            label = step.name
            if step.status in ("succeeded", "failed"):
                label = f"{step.name:<{self._name_width}}  {step.seconds:6.2f} s"
            reason = f"  {step.reason}" if step.reason else ""
            self._terminal.line((f"  {step.status:<11}", STATUS_STYLES[step.status]), label, (reason, "dim"))
            for text in _reuse_lines(step):
                self._terminal.line((f"{'':15}{text}", "dim"))

    def _keep_redrawing(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_REDRAWS):
            with self._lock:
                self._draw_status()

    def _draw_status(self) -> None:
        if self._terminal.is_live and not self._closed.is_set():
            now = time.monotonic()
            running = [f"{name} ({now - since:.0f} s)" for name, since in self._running_since.items()]
            activity = f"running {', '.join(running)}" if running else "starting"
            self._terminal.set_status(f"  [{len(self._ended)}/{self._step_count}] {activity}")


def progress_of(run: Run, arguments: Namespace, terminal: Terminal) -> RunProgress:
    """The display of a run's progress that the command's flags ask for."""
    return RunProgress(terminal)


def _reuse_lines(step: StepRecord) -> Iterator[str]:
    """What was reused inside a step, and why its other slow statements ran."""
    if step.reused:
        statements = "1 statement" if step.reused == 1 else f"{step.reused} statements"
        yield f"{statements} reused, {step.reused_seconds:.1f} s saved"
    for note in step.reuse_notes:
        if note.seconds >= _MIN_NOTE_SHOWN:
            yield f"line {note.line}, {note.source}, ran for {note.seconds:.1f} s: {note.reason}"
