"""Passes each of a cell's outputs on once, for --log-output, --stdout-file and --stderr-file."""

from collections.abc import Callable

from kale_ext.store.attempt import STREAMS
from kale_ext.store.cell_outputs import Output


class OutputLog:
    """Is given all that one cell shows, again and again, and calls `write` with what is new."""

    def __init__(self, write: Callable[[Output], None]) -> None:
        self._write = write
        self._seen: list[Output] = []
        self._written: list[Output] = []

    def see(self, outputs: list[Output]) -> None:
        """Write what the last look has shown, if this one confirms it.

        A look at a running cell may catch half a character, or a secret that cannot be put back yet.
        """
        if all(_text(outputs, stream).startswith(_text(self._seen, stream)) for stream in STREAMS):
            self.flush()
        self._seen = outputs

    def flush(self) -> None:
        """Write what the last look has shown. A stream whose text was cleared is written from its start."""
        before = {stream: _text(self._written, stream) for stream in STREAMS}
        skip = {name: len(old) * _text(self._seen, name).startswith(old) for name, old in before.items()}
        others = sum("text" not in output for output in self._written)
        for output in self._seen:
            if "text" in output:
                name, text = output["name"], output["text"]
                if new := text[skip.get(name, 0) :]:
                    self._write({**output, "text": new})
                skip[name] = max(skip.get(name, 0) - len(text), 0)
            elif (others := others - 1) < 0:
                self._write(output)
        self._written = self._seen


def _text(outputs: list[Output], stream: str) -> str:
    return "".join(output["text"] for output in outputs if output.get("name") == stream)
