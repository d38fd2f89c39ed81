"""Reads the two logs of one attempt, in the order in which they were printed."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from kale_ext.masking.fingerprints import Fingerprint, fingerprints_of, without_fingerprinted
from kale_ext.masking.holes import with_notices
from kale_ext.masking.secrets import Secrets
from kale_ext.runs.logs.stream_reader import StreamReader
from kale_ext.runs.logs.widget_bars import WidgetBars
from kale_ext.runs.outputs.attempts import state_of
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.cell_outputs import Mark
from kale_ext.store.log_fingerprints import read_fingerprints
from kale_ext.store.logs import size_of
from kale_ext.store.masked_logs import holes_of

_PLACE = re.compile(rb'\{"cell": (?:null|"(?:[^"\\]|\\.)*"), "stdout": \d+, "stderr": \d+')
"""The start of a mark. The rest may be a large image, and is parsed only for a widget."""
_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 60.0
"""The seconds between two reports of a progress bar. The pause doubles from the first to the longest."""
_SECONDS_FOR_LINE_BREAK = 5.0
_PEEKED_BYTES = 1 << 14


class Printed(NamedTuple):
    """One line of an attempt."""

    stream: str
    text: str
    cell: str | None


class AttemptReader:
    """Gives each line of an attempt once, in any number of calls."""

    def __init__(self, attempt: Attempt, secrets: Secrets) -> None:
        self.attempt = attempt
        self._secrets = secrets
        self._fingerprints: set[Fingerprint] = set()
        self._streams = {stream: StreamReader(attempt.log(stream), self._mask) for stream in STREAMS}
        self._state: object = None
        self._marks_offset = 0
        self._cell: str | None = None
        self._widgets = WidgetBars()
        self._widget_bar = ""
        self._last_line = ""
        self._reported_bar = ""
        self._unfinished_since: float | None = None
        self._pause = _FIRST_PAUSE

    def peek(self) -> str:
        """Skip to the end, and return the progress bar, the unfinished line, or the last line with text."""
        for stream, reader in self._streams.items():
            reader.skip_to(size_of(self.attempt.log(stream)) - _PEEKED_BYTES)
        deque(self.read(), maxlen=0)
        unfinished = (reader.unfinished for reader in self._streams.values())
        return next(filter(str.strip, (self._bar()[1], *unfinished)), self._last_line)

    def read(self, is_last: bool = False) -> Iterator[Printed]:
        """The new lines. With `is_last`, that includes those which have no line break."""
        state = state_of(self.attempt)
        if state == self._state and not is_last:
            return
        self._state = state
        # Measured before the marks are read, so that no text is put down to the cell before its own.
        sizes = {stream: size_of(self.attempt.log(stream)) for stream in STREAMS}
        marks = list(self._new_marks(None if is_last else sizes))
        self._learn_secrets()
        for mark in marks:
            is_new_cell = mark["cell"] != self._cell
            yield from self._up_to({name: min(mark[name], sizes[name]) for name in STREAMS}, is_new_cell)
            if is_new_cell:
                self._cell, self._widget_bar, self._pause = mark["cell"], "", _FIRST_PAUSE
            if "widget" in mark and (bar := self._widgets.update(mark)):
                text, has_ended = self._secrets.masked_text(bar[0]), bar[1]
                self._widget_bar = "" if has_ended else text
                yield from self._printed("stderr", iter([text] if has_ended else []))
        yield from self._up_to(sizes, is_last)
        if is_last and self._widget_bar:
            text, self._widget_bar = self._widget_bar, ""
            yield from self._printed("stderr", iter([text]))

    def overdue(self) -> Iterator[Printed]:
        """Signs of life for a log that cannot redraw: a progress bar now and then, and a stalled line."""
        now, (stream, bar) = monotonic(), self._bar()
        if not bar and not any(reader.unfinished.strip() for reader in self._streams.values()):
            self._unfinished_since = None
        elif self._unfinished_since is None:
            self._unfinished_since = now
        elif bar and now - self._unfinished_since >= self._pause:
            self._unfinished_since, self._pause = now, min(self._pause * 2, _LONGEST_PAUSE)
            if bar != self._reported_bar:
                self._reported_bar = bar
                yield Printed(stream, bar, self._cell)
        elif not bar and now - self._unfinished_since >= _SECONDS_FOR_LINE_BREAK:
            for stream, reader in self._streams.items():
                yield from self._printed(stream, filter(None, [reader.take_unfinished()]))

    def _bar(self) -> tuple[str, str]:
        """The stream and the text of the progress bar that is being drawn. The text is empty for none."""
        bars = ((stream, each.unfinished) for stream, each in self._streams.items() if each.is_redrawn)
        return next((bar for bar in bars if bar[1]), ("stderr", self._widget_bar))

    def _up_to(self, sizes: dict[str, int], is_last: bool) -> Iterator[Printed]:
        for stream, reader in self._streams.items():
            yield from self._printed(stream, reader.read(sizes[stream], is_last))

    def _printed(self, stream: str, lines: Iterator[str]) -> Iterator[Printed]:
        for text in lines:
            if not self._bar()[1]:
                self._unfinished_since = None
            if text.strip():
                self._last_line = text
            if text and text == self._reported_bar:  # The bar has ended as it was last reported.
                self._reported_bar = ""
            else:
                yield Printed(stream, text, self._cell)

    def _new_marks(self, sizes: dict[str, int] | None) -> Iterator[Mark]:
        """The new marks, as far as logs of these sizes reach. On Dask a mark may precede its text."""
        with suppress(OSError), self.attempt.outputs_file.open("rb") as lines:
            lines.seek(self._marks_offset)
            while (line := lines.readline()).endswith(b"\n"):
                mark = _parsed(line)
                if mark and sizes and any(mark[stream] > sizes[stream] for stream in STREAMS):
                    return
                self._marks_offset += len(line)
                if mark:
                    yield mark

    def _learn_secrets(self) -> None:
        """Read where the logs are masked, and the fingerprints of what may not be masked yet."""
        secrets = self._secrets
        # A worker masks its logs before it writes the manifest.
        is_masked = self.attempt.manifest_file.exists()
        fingerprints = set() if is_masked else read_fingerprints(self.attempt.folder)
        self._fingerprints = fingerprints and fingerprints - set(
            fingerprints_of((each for each in secrets.needles() if b"\n" not in each.data), secrets.key)
        )
        for stream, reader in self._streams.items():
            reader.holes = holes_of(self.attempt.log(stream))
            reader.may_have_secrets = bool(fingerprints)

    def _mask(self, data: bytes) -> bytes:
        if found := self._secrets.mask(data):
            data = with_notices(data, found[1])
        return without_fingerprinted(data, self._fingerprints, self._secrets.key)


def _parsed(line: bytes) -> Mark:
    """A mark's cell and sizes, and all of a widget's mark. Empty for any other line."""
    with suppress(ValueError):
        if place := _PLACE.match(line):
            return dict(json.loads(line if line.startswith(b', "widget"', place.end()) else place[0] + b"}"))
    return {}
