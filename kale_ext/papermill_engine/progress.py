"""Writes a run's progress and outputs into papermill's notebook, its log and its stream files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import nbformat
from papermill.clientwrap import PapermillNotebookClient
from papermill.log import logger

from kale_ext.papermill_engine.notebook import is_executed
from kale_ext.papermill_engine.output_log import OutputLog
from kale_ext.runs.outputs.reader import OutputList
from kale_ext.store.cell_outputs import Output

_START_FIELDS = ("iopub.status.busy", "iopub.execute_input")
_END_FIELDS = ("shell.execute_reply", "iopub.status.idle")
as_node: Callable[[Any], Any] = nbformat.from_dict
"""Copies JSON data into the dicts with attributes that papermill's notebook is made of."""


class Progress:
    """Takes papermill's `NotebookExecutionManager` through the cells in order, as its own engine does."""

    def __init__(self, manager: Any, ids: list[str], arguments: Mapping[str, Any]) -> None:
        """`ids` has the id that each of the notebook's cells has in the run."""
        self._manager = manager
        self._cells = manager.nb.cells
        self._ids = ids
        wanted = {name: arguments.get(name) for name in ("stdout_file", "stderr_file")}
        log_output = bool(arguments.get("log_output"))
        # The client starts no kernel. It is here to log outputs in papermill's own way.
        client = PapermillNotebookClient(manager, log=logger, log_output=log_output, **wanted)
        self._logs = [OutputLog(lambda output: client.log_output_message(as_node(output))) for _ in ids]
        self._shown: dict[str, list[Output]] = {}
        self._index = -1
        """The last cell that has started. All above it are complete."""
        self._count = 0

    @property
    def cell(self) -> Any:
        """The last cell that has started."""
        return self._cells[self._index]

    def update(self, by_cell: Mapping[str, OutputList]) -> None:
        """Show these outputs, and go on to the last of their cells that has an execution count."""
        counted = (i for i, key in enumerate(self._ids) if key in by_cell and by_cell[key].execution_count)
        reached = max(counted, default=-1)
        with self._saving_once():
            for index, key in enumerate(self._ids[: max(reached, self._index) + 1]):
                self._go_to(index)
                if key in by_cell and (outputs := by_cell[key].outputs) != self._shown.get(key, []):
                    self._shown[key] = outputs
                    self._cells[index].outputs = as_node(outputs)
                if index == self._index:
                    self._logs[index].see(self._shown.get(key, []))
        self._manager.autosave_cell()

    def go_to(self, cell: str | None) -> None:
        """Go on to the cell with this id, if there is one and it is further down."""
        with self._saving_once():
            self._go_to(self._ids.index(cell) if cell in self._ids else -1)

    def go_to_end(self) -> None:
        self.go_to(self._ids[-1])

    def fail(self, error: Output) -> None:
        """Mark the current cell as failed. It gets the `error` output unless it has one of its own."""
        while self._index < 0 or not is_executed(self.cell):
            self._go_to(self._index + 1)
        if not any(output.output_type == "error" for output in self.cell.outputs):
            self.cell.outputs.append(as_node(error))
        self._manager.cell_exception(self.cell, cell_index=self._index)

    def end(self, times: Mapping[str, tuple[float, float]]) -> None:
        """Complete the current cell, and give all cells their `times`: the start and end in Unix time.

        The manager's own times are those at which the cells were seen here. A cell that is not in `times`,
        such as a cached one, took no time.
        """
        self._complete_cell()
        end = self._manager.start_time.timestamp()
        for cell, key in zip(self._cells[: self._index + 1], self._ids, strict=False):
            start, end = times.get(key, (end, end))
            began, ended = (datetime.fromtimestamp(each, UTC) for each in (start, end))
            duration = (ended - began).total_seconds()
            cell.metadata.papermill.update(
                start_time=began.isoformat(), end_time=ended.isoformat(), duration=duration
            )
            if is_executed(cell):
                moments = dict.fromkeys(_START_FIELDS, began) | dict.fromkeys(_END_FIELDS, ended)
                cell.metadata.execution = {
                    name: f"{at:%Y-%m-%dT%H:%M:%S.%fZ}" for name, at in moments.items()
                }

    def _go_to(self, index: int) -> None:
        while self._index < index:
            self._complete_cell()
            self._index += 1
            if is_executed(self.cell):
                self._count += 1
                self.cell.execution_count = self._count
            self._manager.cell_start(self.cell, self._index)

    def _complete_cell(self) -> None:
        if self._index >= 0:
            self._logs[self._index].flush()
            self._manager.cell_complete(self.cell, cell_index=self._index)

    @contextmanager
    def _saving_once(self) -> Iterator[None]:
        """Save at the block's end if a cell has started. The manager would save twice for each cell."""
        manager, index = self._manager, self._index
        path, last_save = manager.output_path, manager.last_save_time
        manager.output_path = None
        try:
            yield
        finally:
            manager.output_path, manager.last_save_time = path, last_save
        if self._index != index:
            manager.save()
