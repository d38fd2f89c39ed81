"""A client's share of ipywidgets' `Output`: what is put out in `with widget:` goes to the widget.

The widget only announces the block, by setting its `msg_id`. The client collects the outputs, and sends them
back as the widget's new state.
"""

from typing import Any

from kale_ext.worker.outputs import Outputs


class OutputWidgets:
    """Collects the outputs of the `Output` widgets of this process."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._contents: dict[str, list[dict[str, Any]]] = {}
        self._capturing: list[str] = []
        """The widgets whose blocks are open, the innermost last."""
        self._to_clear: set[str] = set()
        self._changed: set[str] = set()

    def note_state(self, widget: str, state: dict[str, Any]) -> None:
        """Take in a change that the kernel made to any widget's state."""
        if state.get("_model_name") == "OutputModel":
            self._contents[widget] = []
        if widget not in self._contents:
            return
        self._outputs.mark()  # What was printed so far belongs to the block that was open so far.
        if "outputs" in state:
            self._contents[widget] = [dict(output) for output in state["outputs"]]
        if state.get("msg_id"):
            self._capturing.append(widget)
        elif "msg_id" in state and widget in self._capturing:
            self._capturing.remove(widget)
        self._outputs.text_receiver = self._add_text if self._capturing else None

    def take_output(self, output: dict[str, Any]) -> bool:
        """Give an output to the widget that is capturing. Returns whether there is one."""
        if self._capturing:
            self._outputs.divert_text()
            self._current().append(output)
        return bool(self._capturing)

    def take_clear(self, wait: bool) -> bool:
        """Clear the widget that is capturing. Returns whether there is one."""
        if self._capturing:
            self._outputs.divert_text()
            self._to_clear.add(self._capturing[-1])
            if not wait:
                self._current()
        return bool(self._capturing)

    def end_cell(self, kernel: Any) -> None:
        """Record what the widgets have collected, and tell their objects in the kernel."""
        self._outputs.divert_text()
        self._outputs.text_receiver = None
        self._capturing.clear()
        while self._changed:
            widget = self._changed.pop()
            state = {"outputs": [dict(output) for output in self._contents[widget]]}
            self._outputs.mark(widget=widget, state=state, buffers=[])
            if comm := kernel.comm_manager.comms.get(widget):
                data = {"method": "update", "state": state, "buffer_paths": []}
                comm.handle_msg({"content": {"comm_id": widget, "data": data}, "buffers": []})

    def _add_text(self, stream: str, text: str) -> None:
        contents = self._current()
        if contents and contents[-1].get("name") == stream:
            contents[-1]["text"] += text
        else:
            contents.append({"output_type": "stream", "name": stream, "text": text})

    def _current(self) -> list[dict[str, Any]]:
        """The outputs of the capturing widget, for a change. A clearing that was put off happens now."""
        widget = self._capturing[-1]
        self._changed.add(widget)
        if widget in self._to_clear:
            self._to_clear.remove(widget)
            self._contents[widget] = []
        return self._contents[widget]
