"""Shows what the steps of this process's run print, for `--log-output`."""

from collections.abc import Iterator

from kale_ext.cli.log_lines import show_log_lines
from kale_ext.cli.terminal import Terminal
from kale_ext.model.logs import LogLine
from kale_ext.model.run import RunRecord
from kale_ext.runs.logs.run_reader import RunLogReader
from kale_ext.util.terminal_text import without_controls

_TRACEBACK = "Traceback (most recent call last):"


class LiveOutput:
    """Shows each line once. The traceback that fails a step is left out, as the command ends with it."""

    def __init__(self, terminal: Terminal, record: RunRecord, logs: RunLogReader) -> None:
        self._terminal = terminal
        self._record = record
        self._logs = logs
        self._tracebacks: dict[str, list[LogLine]] = {}
        """By step, a traceback that is held back until it is known whether the step has failed by it."""

    def show(self, *, is_at_event: bool = False, is_last: bool = False) -> None:
        """Show the new lines. Only at an event, or at the end, does the record say how a step ended."""
        lines = self._logs.read(self._record, is_last=is_last, with_overdue=not self._terminal.is_live)
        show_log_lines(self._terminal, self._without_tracebacks(lines))
        for step in self._record.all_steps if is_at_event or is_last else ():
            if step.name in self._tracebacks and (is_last or step.status != "running"):
                told = without_controls(step.error.traceback).split("\n") if step.error else []
                held = self._tracebacks.pop(step.name)
                show_log_lines(self._terminal, (line for line in held if line.text and line.text not in told))

    def _without_tracebacks(self, lines: Iterator[LogLine]) -> Iterator[LogLine]:
        for line in lines:
            is_after_cell = line.cell is None and line.stream == "stderr"
            if is_after_cell and (line.text == _TRACEBACK or line.step in self._tracebacks):
                self._tracebacks.setdefault(line.step, []).append(line)
            else:
                yield from self._tracebacks.pop(line.step, ())
                yield line
