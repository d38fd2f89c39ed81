"""One RPC method: what it takes, what it gives and what a caller must be allowed to do."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, TypeAdapter

from kale_ext.model.encoding import encode
from kale_ext.service.messages import Analysis, Params
from kale_ext.service.workspace import Workspace

Action = Literal["read", "write", "execute"]


class Method:
    """A function of a workspace and parameters. Its annotations and docstring describe it to callers."""

    def __init__(self, action: Action, function: Callable[[Workspace, Any], Any]) -> None:
        hints = get_type_hints(function)
        self.action = action
        self.summary = inspect.getdoc(function)
        self.params: TypeAdapter[Params] = TypeAdapter(hints["params"])
        self.result: TypeAdapter[Any] = TypeAdapter(hints["return"])
        self._function = function

    async def call(self, workspace: Workspace, params: Params) -> Any:
        """The result as JSON data."""
        if inspect.iscoroutinefunction(self._function):
            return _plain(await self._function(workspace, params))
        return await workspace.in_thread(lambda: _plain(self._function(workspace, params)))


def _plain(result: Any) -> Any:
    """One pass: pydantic's own dump would still leave floats and sets that JSON cannot hold."""
    if isinstance(result, Analysis):
        # Steps and edges are the bulk and hold only text, so there its faster dump is enough.
        bulk = result.model_dump(include={"steps", "edges"})
        return {name: bulk[name] if name in bulk else _plain(value) for name, value in result}
    return encode(result, lambda other: _plain(dict(other)) if isinstance(other, BaseModel) else repr(other))
