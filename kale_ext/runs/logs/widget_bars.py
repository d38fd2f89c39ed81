"""Gives the text of progress bars that are widgets, as those of `tqdm.auto` are in a kernel."""

from html import unescape
from typing import Any

from kale_ext.store.cell_outputs import Mark
from kale_ext.util.terminal_text import without_controls

_WIDTH = 10


class WidgetBars:
    """Follows the widget marks of one attempt."""

    def __init__(self) -> None:
        self._states: dict[str, dict[str, Any]] = {}
        self._rows: dict[str, list[str]] = {}
        """For each widget in a row that has a progress bar, all the widgets of that row."""

    def update(self, mark: Mark) -> tuple[str, bool] | None:
        """The text of the bar that a mark changes, and whether the bar ends by that. None for other marks."""
        try:
            return self._update(mark["widget"], mark["state"])
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            return None

    def _update(self, widget: str, change: dict[str, Any]) -> tuple[str, bool] | None:
        state = self._states.setdefault(widget, {})
        has_ended = change.get("bar_style") in ("success", "danger") and "_model_name" not in change
        state.update(change)
        if "children" in change and state["_model_name"] == "HBoxModel":
            row = [child.removeprefix("IPY_MODEL_") for child in change["children"]]
            if any(_is_bar(self._states[child]) for child in row):
                self._rows |= dict.fromkeys(row, row)
        if widget not in self._rows:
            return None
        text = "|".join(filter(None, (_text_of(self._states[child]) for child in self._rows[widget])))
        return " ".join(without_controls(text).split()), has_ended


def _is_bar(state: dict[str, Any]) -> bool:
    return bool(state["_model_name"].endswith("ProgressModel"))


def _text_of(state: dict[str, Any]) -> str:
    if not _is_bar(state):
        return unescape(str(state.get("value", "")))
    if state.get("bar_style") == "info":  # tqdm does not know the total.
        return ""
    done: float = (state["value"] - state["min"]) / (state["max"] - state["min"])
    return ("#" * round(done * _WIDTH)).ljust(_WIDTH, "-")
