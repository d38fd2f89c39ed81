"""One RPC method: what it takes, what it gives and what a caller must be allowed to do."""

import inspect
import json
from collections.abc import Callable
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, TypeAdapter

from kale_ext.server.methods.common import Analysis, Params
from kale_ext.server.workspace import Workspace
from kale_ext.util.json_codec import encode

Action = Literal["read", "write", "execute"]
"""The permission that Jupyter's authorizer is asked for."""


class Method:
    """A function of a workspace and parameters. Its annotations and docstring describe it to callers."""

    def __init__(
        self,
        action: Action,
        function: Callable[[Workspace, Any], Any],
        *,
        in_analysis_process: bool = False,
        tells_more_with_execute: bool = False,
    ) -> None:
        """In the analysis process, the function's workspace has the root, but no runs or sweeps.

        With `tells_more_with_execute`, the authorizer is always asked for `Workspace.may_execute`.
        """
        hints = get_type_hints(function)
        self.action = action
        self.summary = inspect.getdoc(function)
        self.params: TypeAdapter[Params] = TypeAdapter(hints["params"])
        self.result: TypeAdapter[Any] = TypeAdapter(hints["return"])
        self._function = function
        self.in_analysis_process = in_analysis_process
        self.tells_more_with_execute = tells_more_with_execute

    async def call(self, workspace: Workspace, params: Params) -> str:
        """Run the function where it belongs, and return its result as JSON text."""
        if self.in_analysis_process:
            return await workspace.analysis.call(
                self._function, workspace.root, params, workspace.may_execute
            )
        if inspect.iscoroutinefunction(self._function):
            return json_text(await self._function(workspace, params))
        return await workspace.in_thread(lambda: json_text(self._function(workspace, params)))


def json_text(result: Any) -> str:
    return json.dumps(_plain(result), allow_nan=False)


def _plain(result: Any) -> Any:
    """A result as JSON data. Pydantic's own dump would leave floats and sets that JSON cannot hold."""
    if isinstance(result, Analysis):
        # Steps and edges are the bulk and hold only text, so for them pydantic's faster dump is enough.
        bulk = result.model_dump(include={"steps", "edges"})
        return {name: bulk[name] if name in bulk else _plain(value) for name, value in result}
    return encode(result, _plain_fallback)


def _plain_fallback(value: Any) -> Any:
    return _plain(dict(value)) if isinstance(value, BaseModel) else repr(value)
