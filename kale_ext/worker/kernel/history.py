"""Keeps IPython's history in step with the notebook, of which a process may run only some cells."""

from typing import Any


def go_to_cell(shell: Any, count: int) -> None:
    """Make the next input the one with this execution count. Inputs that are not known are empty."""
    history = shell.history_manager
    parsed, raw = history.input_hist_parsed, history.input_hist_raw
    for inputs in (parsed, raw):
        inputs[count:] = [""] * (count - len(inputs))
    # The first list is `In`, which is filled for a part that reads it.
    raw[:] = [written or translated for written, translated in zip(raw, parsed, strict=True)]
    history._ii, history._i, history._i00 = ["", "", "", *raw][-3:]
    # The database takes each count once, and a cell may run in several spans.
    history.db_input_cache[:] = [entry for entry in history.db_input_cache if entry[0] != count]
    shell.execution_count = count


def remember_result(shell: Any, count: int, result: object) -> None:
    """Bind a cell's result to `_`, `_N` and `Out[N]`, as if the cell had run here."""
    hook = shell.displayhook
    shell.execution_count += count - hook.prompt_count
    hook.update_user_ns(result)
    reveal_result(shell, count)


def reveal_result(shell: Any, count: int) -> None:
    """Make `_N` count as a variable of the notebook, so that it can be saved for a later part."""
    shell.user_ns_hidden.pop(f"_{count}", None)
