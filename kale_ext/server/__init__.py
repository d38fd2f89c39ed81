"""The Jupyter server extension: JSON-RPC 2.0 at `{base_url}kale/rpc`."""

from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join

from kale_ext.server.analysis_process import ANALYSIS_PROCESS
from kale_ext.server.handler import RpcHandler
from kale_ext.server.workspace import Workspace


def _load_jupyter_server_extension(server: ServerApp) -> None:
    workspace = Workspace(server.root_dir, server.log)
    ANALYSIS_PROCESS.warm_up()
    route = url_path_join(server.base_url, "kale", "rpc")
    handlers = [(route, RpcHandler, {"workspace": workspace})]
    server.web_app.add_handlers(".*$", handlers)  # type: ignore[no-untyped-call]

    # Jupyter has no stop hook for a plain module, and at exit it would be too late to wait for runs.
    stop_other_extensions = server.cleanup_extensions

    async def stop_extensions() -> None:
        await workspace.close()
        await stop_other_extensions()

    server.cleanup_extensions = stop_extensions  # type: ignore[method-assign]
