"""The HTTP handler: it authorizes each call, runs its method, and turns our errors into RPC errors."""

import logging
import time
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.base.handlers import APIHandler
from pydantic import ValidationError
from tornado import web

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import ClusterError, InvalidNotebookError, KaleError, UnreadableNotebookError
from kale_ext.server.jsonrpc import ErrorCode, RpcError, answer
from kale_ext.server.method import Action, Method
from kale_ext.server.method_table import METHODS
from kale_ext.server.methods.common import Params
from kale_ext.server.path_guard import OutsideRootError
from kale_ext.server.workspace import NeedsExecuteError, Workspace
from kale_ext.util.json_codec import encode

_LOG = logging.getLogger(__name__)


class RpcHandler(APIHandler):
    """Answers `POST kale/rpc`, for signed-in users only."""

    auth_resource = "kale"

    def initialize(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def prepare(self) -> None:  # type: ignore[override]
        await super().prepare()
        # A browser sends no credentials with a preflight, which only a server open to other origins needs.
        is_preflight = self.request.method == "OPTIONS" and (self.allow_origin or self.allow_origin_pat)
        if not self.current_user and not is_preflight:
            raise web.HTTPError(403)

    @web.authenticated
    async def post(self) -> None:
        reply = await answer(self.request.body, self._call)
        if reply is None:
            self.set_status(204)
            self.finish()
        else:
            self.finish(reply)

    async def _call(self, name: str, given: dict[str, Any] | list[Any]) -> str:
        method = METHODS.get(name)
        if method is None:
            hint = did_you_mean(name[:100], METHODS)
            raise RpcError(
                ErrorCode.METHOD_NOT_FOUND, f"No method is named {name!r}. {hint}See rpc.discover."
            )
        if not await self._may(method.action):
            raise RpcError(
                ErrorCode.FORBIDDEN, f"{name} needs permission to {method.action}, which you lack."
            )
        params = _validated_params(method, given)
        started = time.monotonic()
        try:
            if not method.in_analysis_process:
                async with self._workspace.history_changes:
                    pass  # A call that comes just after a rename finds the history in its new place.
            return await self._perform(method, params)
        except NeedsExecuteError as error:
            message = f"{name} needs permission to execute, which you lack, to {error}."
            raise RpcError(ErrorCode.FORBIDDEN, message) from None
        except KaleError as error:
            raise _as_rpc_error(error) from error
        except OSError as error:
            _LOG.debug("%s could not use a file", name, exc_info=True)
            raise RpcError(ErrorCode.FILE_ERROR, f"{name} could not use a file: {error}") from error
        except Exception as error:
            # A bug of ours must not cost the other calls of a batch their replies.
            self.log.exception("Kale's %s failed", name)
            message = (
                f"{name} failed on an internal {type(error).__name__}. The server's log has the details."
            )
            raise RpcError(ErrorCode.INTERNAL_ERROR, message) from error
        finally:
            _LOG.debug("The call of %s took %.3f s", name, time.monotonic() - started)

    async def _may(self, action: Action) -> bool:
        # Jupyter's @authorized goes by the HTTP verb, which is POST for every method.
        allowed = self.authorizer.is_authorized(self, self.current_user, action, self.auth_resource)
        return bool(await ensure_async(allowed))

    async def _perform(self, method: Method, params: Params) -> str:
        """Call a method. The authorizer is asked about `execute` only if the method has a use for it."""
        if method.action != "execute" and not (method.tells_more_with_execute and await self._may("execute")):
            try:
                return await method.call(self._workspace, params)
            except NeedsExecuteError:
                if not await self._may("execute"):
                    raise
        return await method.call(self._workspace.with_execute_permission(), params)


def _validated_params(method: Method, given: dict[str, Any] | list[Any]) -> Params:
    if isinstance(given, list) and given:
        raise RpcError(ErrorCode.INVALID_PARAMS, "Parameters go by name: give an object, not an array.")
    try:
        return method.params.validate_python(given or {})
    except ValidationError as error:
        problems = [
            {
                "parameter": ".".join(map(str, found["loc"])),
                "message": found["msg"].removeprefix("Value error, "),
            }
            for found in error.errors()
        ]
        summary = "; ".join(": ".join(filter(None, problem.values())) for problem in problems)
        raise RpcError(
            ErrorCode.INVALID_PARAMS, f"Invalid parameters: {summary}.", {"problems": problems}
        ) from None


def _as_rpc_error(error: KaleError) -> RpcError:
    match error:
        case InvalidNotebookError():
            return RpcError(
                ErrorCode.INVALID_NOTEBOOK, str(error), {"diagnostics": encode(error.diagnostics)}
            )
        case UnreadableNotebookError():
            return RpcError(ErrorCode.UNREADABLE_NOTEBOOK, str(error))
        case OutsideRootError():
            return RpcError(ErrorCode.OUTSIDE_ROOT, str(error))
        case ClusterError():
            return RpcError(ErrorCode.CLUSTER_ERROR, str(error), {"status": error.status})
        case _:
            return RpcError(ErrorCode.INVALID_PARAMS, str(error))
