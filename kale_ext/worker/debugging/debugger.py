"""pdb, made to name cells, to list the source where it stops, and to step from statement to statement.

A kernel runs each top-level statement of a cell as a code object of its own. Plain pdb would stop at the end
of each, and then in IPython's code.
"""

import linecache
import pdb
import sys
import sysconfig
from collections.abc import Callable
from types import FrameType
from typing import Any

from kale_ext.model.traces import is_in_packages
from kale_ext.worker.cell_filenames import cell_of
from kale_ext.worker.debugging.console import Console
from kale_ext.worker.errors.failures import is_internal

_LINES_ABOVE, _LINES_BELOW = 4, 2
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Quit(BaseException):
    """Unwinds the step when the user quits. Unlike pdb's own exception, `except Exception` lets it pass."""


class Debugger(pdb.Pdb):
    """One per session."""

    def __init__(self, console: Console, reworded: Callable[[str], str]) -> None:
        """`reworded` is given each text that the debugger is about to show."""
        super().__init__(nosigint=True)
        self.stdout = console.out  # As an argument, it would turn line editing off.
        self.is_enabled = False
        """Whether `breakpoint()` stops."""
        self.has_quit = False
        self.stops = 0
        self._console = console
        self._reworded = reworded
        self._is_at_breakpoint = False
        """Whether `breakpoint()` has been called, and the debugger has yet to stop for it."""
        self._is_post_mortem = False
        self._lists_source = False

    def on_breakpoint(self, *_: Any, header: str | None = None, **__: Any) -> None:
        """Takes the place of `breakpoint` and `pdb.set_trace`."""
        if self.has_quit:
            raise Quit
        if self.is_enabled:
            if header:
                self.message(header)
            self._is_at_breakpoint = self._lists_source = True
            self.set_trace(sys._getframe(1))

    def post_mortem(self, error: BaseException) -> None:
        """Let the user look at the frames of an exception, first at the innermost one of their own code."""
        sys.settrace(None)
        traceback = error.__traceback__
        while traceback and not cell_of(traceback.tb_frame.f_code.co_filename):
            traceback = traceback.tb_next
        if traceback:
            self._is_post_mortem = self._lists_source = True
            self.reset()
            self.interaction(None, traceback)

    # Where it stops

    def stop_here(self, frame: FrameType) -> bool:
        return super().stop_here(frame) and _is_called_from_notebook(frame)

    def user_call(self, frame: FrameType, argument_list: Any) -> None:
        if not _is_top_level(frame):
            super().user_call(frame, argument_list)

    def user_return(self, frame: FrameType, return_value: Any) -> None:
        if not _is_top_level(frame):
            super().user_return(frame, return_value)
        elif self._is_at_breakpoint:  # The statement may be the step's last.
            self.interaction(frame, None)

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        self._is_at_breakpoint = False
        self.stops += 1
        self._console.catch_up()
        super().interaction(frame, traceback)
        if self.has_quit and not self._is_post_mortem:
            sys.settrace(None)
            raise Quit

    # What it shows

    def get_stack(self, f: FrameType | None, t: Any) -> tuple[list[tuple[FrameType, int]], int]:
        """The frames from the cell's on, without the kernel's, and the index of the one to begin in."""
        stack, index = super().get_stack(f, t)
        first = next((n for n, (frame, _) in enumerate(stack) if cell_of(frame.f_code.co_filename)), 0)
        current = stack[index][0]
        stack = [each for each in stack[first:] if each[0] is current or not _is_internal(each[0])]
        wanted = _is_users if self._is_post_mortem else lambda frame: frame is current
        return stack, max((n for n, (frame, _) in enumerate(stack) if wanted(frame)), default=len(stack) - 1)

    def message(self, msg: str, end: str = "\n") -> None:
        print(self._reworded(str(msg)), end=end, file=self.stdout)

    def error(self, msg: str) -> None:
        self.message(f"*** {msg}")

    def print_stack_entry(self, frame_lineno: tuple[FrameType, int], prompt_prefix: str = "\n-> ") -> None:
        if not self._lists_source:
            super().print_stack_entry(frame_lineno, prompt_prefix)
            return
        self._lists_source = False
        frame, line = frame_lineno
        self.message(f"> {frame.f_code.co_filename}({line}){frame.f_code.co_name}()")
        source = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
        for number in range(max(line - _LINES_ABOVE, 1), min(line + _LINES_BELOW, len(source)) + 1):
            self.message(f"{number:3} {'->' if number == line else '  '} {source[number - 1]}".rstrip())

    # Commands

    def do_quit(self, arg: str) -> bool:
        """q(uit) | exit

        Leave the debugger. The rest of the step does not run.
        """
        self.has_quit = True
        return True

    do_q = do_exit = do_quit

    def do_EOF(self, arg: str) -> bool:
        """Ctrl-D, or the end of the input, quits."""
        self.message("")
        return self.do_quit(arg)

    def do_run(self, arg: str) -> bool:
        """To run the step again, quit and repeat the command."""
        self.error("To run the step again, quit and repeat the command.")
        return False

    do_restart = do_run


def _is_notebooks(frame: FrameType) -> bool:
    """Whether a frame runs a cell's code. Under a magic such as `%%time`, the file name does not tell."""
    return frame.f_globals.get("__name__") == "__main__" and not _is_internal(frame)


def _is_top_level(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>" and _is_notebooks(frame)


def _is_internal(frame: FrameType) -> bool:
    return is_internal(frame.f_code.co_filename)


def _is_users(frame: FrameType) -> bool:
    """Whether a frame runs a cell or a module of the user's, and not a library."""
    name = frame.f_code.co_filename
    is_library = is_in_packages(name) or name.startswith(("<", _STANDARD_LIBRARY)) or _is_internal(frame)
    return _is_notebooks(frame) or (not is_library and bool(linecache.getlines(name)))


def _is_called_from_notebook(frame: FrameType | None) -> bool:
    """Whether a frame is called from the notebook's code or in a thread, and not by the kernel or by us."""
    while frame and not _is_internal(frame):
        if _is_notebooks(frame):
            return True
        frame = frame.f_back
    return frame is None
