"""Shows the lines that steps print."""

from collections.abc import Iterable
from itertools import groupby, islice

from kale_ext.cli.terminal import Terminal
from kale_ext.model.logs import LogLine

_LINES_PER_WRITE = 1000


def show_log_lines(out: Terminal, lines: Iterable[LogLine], with_names: bool = True) -> None:
    """Show each line after its step's name, as in "[load] 120 rows" or "[load, attempt 2] 120 rows"."""
    for (step, attempt), group in groupby(lines, lambda line: (line.step, line.attempt)):
        label = ", ".join([step] * with_names + [f"attempt {attempt}"] * (attempt > 1))
        while texts := [line.text for line in islice(group, _LINES_PER_WRITE)]:
            out.lines((f"[{label}] " if label else "", "blue"), texts)
            if out.is_closed:
                return
