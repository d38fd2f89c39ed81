"""Turns the messages that a kernel sends to its client into marks in the outputs file."""

from typing import Any

from jupyter_client.session import Session

from kale_ext.worker.kernel.output_widgets import OutputWidgets
from kale_ext.worker.outputs import Outputs

_OUTPUT_FIELDS = {
    "display_data": ("data", "metadata"),
    "execute_result": ("data", "metadata", "execution_count"),
    "error": ("ename", "evalue", "traceback"),
    "stream": ("name", "text"),
}


class MarkSession(Session):
    """A session that has no socket. `store/cell_outputs.py` describes the marks that it writes."""

    _is_writing = False

    def write_to(self, outputs: Outputs) -> None:
        """Write marks from now on. Earlier messages belong to no cell, and are dropped."""
        self._is_writing = True
        self._outputs = outputs
        self.output_widgets = OutputWidgets(outputs)

    def send(
        self,
        stream: object,
        msg_or_type: Any,
        content: Any = None,
        parent: Any = None,
        ident: object = None,
        buffers: Any = None,
        *_: Any,
        **__: Any,
    ) -> dict[str, Any]:
        message = self.msg(msg_or_type, content, parent) if isinstance(msg_or_type, str) else msg_or_type
        if not self._is_writing:
            return message
        kind, content = message["header"]["msg_type"], message["content"]
        if kind in ("comm_open", "comm_msg"):
            self._note_widget(content["comm_id"], content.get("data"), buffers or ())
        elif kind == "clear_output":
            if not self.output_widgets.take_clear(content["wait"]):
                self._outputs.mark(clear="wait" if content["wait"] else "now")
        elif kind == "update_display_data" or kind in _OUTPUT_FIELDS:
            self._note_output(kind, content)
        return message

    def _note_output(self, kind: str, content: dict[str, Any]) -> None:
        content = {**content, "metadata": content.get("metadata") or {}}
        display_id = (content.get("transient") or {}).get("display_id")
        named = {"display_id": display_id} if display_id else {}
        if kind in _OUTPUT_FIELDS:
            output = {"output_type": kind, **{field: content.get(field) for field in _OUTPUT_FIELDS[kind]}}
            if not self.output_widgets.take_output(output):
                self._outputs.mark(output=output, **named)
        elif named:
            self._outputs.mark(update={"data": content["data"], "metadata": content["metadata"]}, **named)

    def _note_widget(self, widget: str, data: Any, buffers: Any) -> None:
        state = data.get("state") if isinstance(data, dict) else None
        if isinstance(state, dict):  # Else it is a widget's custom message, or no widget's at all.
            self.output_widgets.note_state(widget, state)
            encoded = [
                {"data": bytes(buffer), "encoding": "base64", "path": path}
                for path, buffer in zip(data.get("buffer_paths", ()), buffers, strict=False)
            ]
            self._outputs.mark(widget=widget, state=state, buffers=encoded)
