"""One RPC method: what it takes, what it gives and what a caller must be allowed to do."""

import inspect
import json
from collections.abc import Callable
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, TypeAdapter

from kale_ext.server.analysis_process import ANALYSIS_PROCESS
from kale_ext.server.methods.common import Analysis, Params
from kale_ext.server.workspace import Workspace
from kale_ext.util.json_codec import encode

Action = Literal["read", "write", "execute"]


class Method:
    """A function of a workspace and parameters. Its annotations and docstring describe it to callers."""

    def __init__(
        self, action: Action, function: Callable[[Workspace, Any], Any], apart: bool = False
    ) -> None:
        """A method that runs `apart`, in the analyst's process, has only the workspace's root."""
        hints = get_type_hints(function)
        self.action = action
        self.summary = inspect.getdoc(function)
        self.params: TypeAdapter[Params] = TypeAdapter(hints["params"])
        self.result: TypeAdapter[Any] = TypeAdapter(hints["return"])
        self._function, self._apart = function, apart

    async def call(self, workspace: Workspace, params: Params) -> str:
        """The result as JSON text."""
        if self._apart:
            return await ANALYSIS_PROCESS.call(self._function, workspace.root.folder, params)
        if inspect.iscoroutinefunction(self._function):
            return json_text(await self._function(workspace, params))
        return await workspace.in_thread(lambda: json_text(self._function(workspace, params)))


def json_text(result: Any) -> str:
    return json.dumps(_plain(result), allow_nan=False)


def _plain(result: Any) -> Any:
    """One pass: pydantic's own dump would still leave floats and sets that JSON cannot hold."""
    if isinstance(result, Analysis):
        # Steps and edges are the bulk and hold only text, so there its faster dump is enough.
        bulk = result.model_dump(include={"steps", "edges"})
        return {name: bulk[name] if name in bulk else _plain(value) for name, value in result}
    return encode(result, lambda other: _plain(dict(other)) if isinstance(other, BaseModel) else repr(other))
