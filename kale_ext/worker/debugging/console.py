"""The standard streams of a debugged step, with secrets masked, and its rich outputs as text."""

import builtins
import io
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kale_ext.masking.holes import with_notices
from kale_ext.masking.secrets import Secrets

_RELAY_SECONDS = 0.05


class Console:
    """Takes over `sys.stdin`, `sys.stdout` and `sys.stderr`. It also stands in for a worker's `Outputs`."""

    text_receiver: object = None

    def __init__(self, stdin: int, stdout: int, secrets: Secrets, is_relayed: bool) -> None:
        """With `is_relayed`, descriptor 1 goes on leading to standard error, where the command masks it."""
        self.is_muted = False
        """Whether what Python prints is dropped."""
        self.is_terminal = os.isatty(stdin)
        self._stdout = stdout
        self._secrets = secrets
        self._is_relayed = is_relayed
        self._input = builtins.input
        if not is_relayed:
            os.dup2(stdout, 1)
        if self.is_terminal:
            os.dup2(stdin, 0)
        else:  # The step's child programs must not read the debugger's commands.
            sys.stdin = open(stdin, encoding="utf-8-sig", errors="replace")  # noqa: SIM115
        sys.stdout, self._errors = self._stream(stdout, 1), self._stream(2, 2)
        self.out, sys.stderr = sys.stdout, self._errors

    def _stream(self, descriptor: int, stands_for: int) -> io.TextIOWrapper:
        buffer = io.BufferedWriter(_FilteredFile(descriptor, stands_for, self._filter))
        return io.TextIOWrapper(buffer, sys.stdout.encoding, "backslashreplace", line_buffering=True)

    def _filter(self, data: bytes) -> bytes:
        if self.is_muted:
            return b""
        found = self._secrets.mask(data)
        return with_notices(data, found[1]) if found else data

    def mute(self, is_muted: bool) -> None:
        self.flush()
        self.is_muted = is_muted

    def flush(self) -> None:
        for stream in (self.out, self._errors):
            with suppress(OSError, ValueError):
                stream.flush()

    def tell(self, text: str) -> None:
        """Show a line of progress on standard error, also while muted."""
        was_muted = self.is_muted
        self.mute(False)
        with suppress(OSError, ValueError):
            print(text, file=self._errors)
        self.mute(was_muted)

    def catch_up(self) -> None:
        """Let all that has been printed appear, before the debugger shows anything."""
        self.flush()
        if self._is_relayed:
            time.sleep(_RELAY_SECONDS)

    def read_line(self, prompt: object = "") -> str:
        """`input`, wherever the step has sent its output. A line that nobody has typed is echoed."""
        self.flush()
        redirected, saved = sys.stdout, os.dup(1)
        sys.stdout = self.out
        os.dup2(self._stdout, 1)  # Python edits the line only if descriptor 1 is the terminal.
        try:
            line = self._input(prompt)
        finally:
            sys.stdout = redirected
            os.dup2(saved, 1)
            os.close(saved)
        if not self.is_terminal:
            print(line, file=self.out)
        return line

    def mark(self, output: dict[str, Any] | None = None, **_: Any) -> None:
        """Show the plain text of an output that the kernel sends. The view of a widget has none of use."""
        data = (output or {}).get("data") or {}
        if "text/plain" in data and not any("widget-view" in kind for kind in data):
            print(data["text/plain"], file=self.out)

    def divert_text(self) -> None:
        """Text stays on the terminal, also within an `Output` widget."""


class _FilteredFile(io.FileIO):
    """Writes to a descriptor what a filter leaves, and gives another descriptor as its own."""

    def __init__(self, descriptor: int, stands_for: int, change: Callable[[bytes], bytes]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._stands_for = stands_for
        self._change = change

    def fileno(self) -> int:
        return self._stands_for

    def write(self, data: Any, /) -> int:
        left = self._change(bytes(data))
        while left:
            left = left[super().write(left) :]
        return len(data)
