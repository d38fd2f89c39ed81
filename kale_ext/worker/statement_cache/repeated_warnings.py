"""Shows a reused unit's warnings as often as a kernel would.

Python shows a warning once for each line of code, until the filters are changed. A saved unit may have been
the first to give a warning that, where the unit is reused, has been shown already.
"""

import sys
import warnings
from traceback import walk_stack
from typing import Any, NamedTuple

from kale_ext.worker.outputs import Output

_INTERNALS: dict[str, Any] = vars(warnings)


class Shown(NamedTuple):
    """A warning that was written to stderr."""

    text: str
    message: str
    category: type[Warning]
    line: int
    module: str


class ShownWarnings:
    """One per process. It notes the warnings that are shown, and the changes of the filters."""

    def __init__(self) -> None:
        self._show, self._reset = _INTERNALS["_showwarnmsg_impl"], _INTERNALS["_filters_mutated"]
        self._hook = self._on_warning
        self._shown: list[Shown] = []
        self._resets = 0
        _INTERNALS.update(_showwarnmsg_impl=self._hook, _filters_mutated=self._on_reset)

    def are_recorded(self) -> bool:
        """Whether warnings go into a list, as under `catch_warnings(record=True)`."""
        return _INTERNALS["_showwarnmsg_impl"] is not self._hook

    def position(self) -> tuple[int, int]:
        return len(self._shown), self._resets

    def since(self, position: tuple[int, int]) -> list[tuple[Any, ...]] | None:
        """The warnings that would not be shown a second time. None if the filters were changed meanwhile."""
        return list(map(tuple, self._shown[position[0] :])) if self._resets == position[1] else None

    def repeat(self, shown: list[tuple[Any, ...]] | None, outputs: list[Output]) -> list[Output]:
        """Have Python remember what `since` gave. Returns the outputs without the warnings that it knew."""
        if shown is None:
            self._on_reset()
        for warning in (Shown(*fields) for fields in shown or ()):
            if self._is_new(warning):
                self._shown.append(warning)
            else:
                outputs = _without(warning.text.encode(errors="backslashreplace"), outputs)
        return outputs

    def _is_new(self, warning: Shown) -> bool:
        registry = getattr(sys.modules.get(warning.module), "__dict__", {}).setdefault(
            "__warningregistry__", {}
        )
        passed: list[object] = []
        _INTERNALS["_showwarnmsg_impl"] = passed.append
        try:
            warnings.warn_explicit(
                warning.message, warning.category, "", warning.line, warning.module, registry
            )
        finally:
            _INTERNALS["_showwarnmsg_impl"] = self._hook
        return bool(passed)

    def _on_warning(self, warning: warnings.WarningMessage) -> None:
        frames = (frame for frame, _ in walk_stack(sys._getframe()))
        if frame := next((each for each in frames if each.f_code.co_filename == warning.filename), None):
            text, module = _INTERNALS["_formatwarnmsg"](warning), str(frame.f_globals.get("__name__"))
            self._shown.append(Shown(text, str(warning.message), warning.category, warning.lineno, module))
        self._show(warning)

    def _on_reset(self) -> None:
        self._resets += 1
        self._reset()


def _without(text: bytes, outputs: list[Output]) -> list[Output]:
    """The outputs, less the first appearance of a text."""
    for index, output in enumerate(outputs):
        if isinstance(output, tuple) and text in output[1]:
            return [*outputs[:index], (output[0], output[1].replace(text, b"", 1)), *outputs[index + 1 :]]
    return outputs
