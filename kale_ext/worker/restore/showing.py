"""Shows stored outputs in the kernel, as the outputs of the cell that is running."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

from kale_ext.worker.outputs import Output


class Console:
    """Make it before any cell runs, while the streams are the kernel's."""

    def __init__(self, ipython: Any) -> None:
        self._ipython = ipython
        self._streams = sys.stdout, sys.stderr
        self._show_warning = vars(warnings)["_showwarnmsg_impl"]

    def is_in_place(self) -> bool:
        """Whether printed text and warnings go to the cell, and not to a file or a variable."""
        shows_warnings = vars(warnings)["_showwarnmsg_impl"] is self._show_warning
        return shows_warnings and (sys.stdout, sys.stderr) == self._streams

    def repeat(self, outputs: Iterable[Output]) -> None:
        """Show what a slow statement put out. `store/cell_outputs.py` describes the marks."""
        for each in outputs:
            if isinstance(each, tuple):
                self._print(each[0] == 2, each[1].decode(errors="replace"))
            elif "output" in each:
                self.show(each["output"], each.get("display_id"))
            elif "update" in each:
                transient = {"display_id": each["display_id"]}
                self._ipython.display_pub.publish(**each["update"], transient=transient, update=True)
            elif "clear" in each:
                self._ipython.display_pub.clear_output(wait=each["clear"] == "wait")

    def show(self, output: dict[str, Any], display_id: str | None = None) -> None:
        """Show an nbformat output."""
        if output["output_type"] == "stream":
            self._print(output["name"] == "stderr", output["text"])
        elif output["output_type"] == "error":
            self._print(True, "".join(f"{line}\n" for line in output["traceback"]))
        else:
            transient = {"display_id": display_id} if display_id else None
            self._ipython.display_pub.publish(output["data"], output["metadata"], transient=transient)

    def _print(self, is_error: bool, text: str) -> None:
        print(text, end="", file=self._streams[is_error], flush=True)
