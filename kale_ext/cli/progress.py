"""A run's progress: a line for each step that ends, above a status line that a terminal keeps fresh."""

import shutil
import threading
import time
from typing import Self

from kale_ext.cli.terminal import STATUS_STYLES, Terminal
from kale_ext.model.run import Event, StepRecord
from kale_ext.runs.formatting import expectation

_WORTH_FORETELLING = 1.0


class Progress:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._running: dict[str, float] = {}
        self._ended: set[str] = set()
        self._total = self._width = 0
        self._foretold = False
        self._lock = threading.Lock()
        self._over = threading.Event()

    def __enter__(self) -> Self:
        if self._terminal.is_live:
            threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._over.set()
            self._erase()

    def update(self, event: Event) -> None:
        with self._lock:
            self._erase()
            step, estimate = event.step, event.record.estimate
            if estimate and not self._foretold and estimate.seconds >= _WORTH_FORETELLING:
                self._foretold = True
                self._terminal.line((expectation(estimate), "dim"))
            if event.kind == "run":
                self._total = len(event.record.steps)
                self._width = min(max(len(step.name) for step in event.record.steps), 40)
            elif event.kind == "notice":
                self._terminal.line(("note: ", "yellow"), event.text)
            elif step and (step.kind == "step" or step.status == "failed"):
                self._show(step)
            self._draw()

    def _show(self, step: StepRecord) -> None:
        name, status, seconds = step.name, step.status, step.seconds
        self._ended.discard(name)
        if status == "running":
            if name not in self._running and not self._terminal.is_live:
                self._terminal.line(f"  running    {name}")
            self._running.setdefault(name, time.monotonic())
            return
        self._running.pop(name, None)
        if status in STATUS_STYLES:
            self._ended.add(name)
            timed = f"{name:<{self._width}}  {seconds:6.2f} s" if status in ("succeeded", "failed") else name
            self._terminal.line(
                (f"  {status:<11}", STATUS_STYLES[status]), timed, (step.reason and f"  {step.reason}", "dim")
            )

    def _tick(self) -> None:
        while not self._over.wait(0.2):
            with self._lock:
                self._erase()
                self._draw()

    def _draw(self) -> None:
        if self._terminal.is_live and not self._over.is_set():
            now = time.monotonic()
            running = ", ".join(f"{name} ({now - since:.0f} s)" for name, since in self._running.items())
            text = f"  [{len(self._ended)}/{self._total}] {f'running {running}' if running else 'starting'}"
            self._terminal.write(text[: shutil.get_terminal_size().columns - 1])

    def _erase(self) -> None:
        if self._terminal.is_live:
            self._terminal.write("\r\x1b[K")
