"""The extension as Jupyter loads it: its settings, its one route, its log and its shutdown."""

import logging
from datetime import UTC, datetime

from jupyter_server.extension.application import ExtensionApp
from jupyter_server.services.contents.fileio import FileManagerMixin
from traitlets import Float, Int

from kale_ext.server.file_events import FileEvents
from kale_ext.server.handler import RpcHandler
from kale_ext.server.workspace import DEFAULT_LIMITS, ServerLimits, Workspace

_PACKAGE_LOG = logging.getLogger("kale_ext")


class KaleExtApp(ExtensionApp):
    """Serves kale-ext's RPC methods. Each trait is a setting, as in `c.KaleExtApp.threads = 2`."""

    # Jupyter names the config file and the keys in the web application's settings after this. "kale" is
    # Kubeflow Kale's, which may be installed too.
    name = "kale_ext"

    analysis_timeout = Float(
        DEFAULT_LIMITS.analysis_timeout,
        min=0.1,
        help="The seconds after which the analysis of one notebook is stopped.",
    ).tag(config=True)
    threads = Int(
        DEFAULT_LIMITS.threads,
        min=1,
        help="The most short calls, such as reading a log or compiling, that are worked on at a time.",
    ).tag(config=True)
    stop_timeout = Float(
        DEFAULT_LIMITS.stop_timeout,
        min=0,
        help="The seconds that a stopping server waits for its cancelled runs and sweeps to end.",
    ).tag(config=True)

    workspace: Workspace | None = None
    """None until the extension is loaded. Jupyter also stops an extension that it never loaded."""

    def initialize_handlers(self) -> None:
        assert self.serverapp
        _send_logs_to(self.serverapp.log)
        limits = ServerLimits(
            analysis_timeout=self.analysis_timeout, threads=self.threads, stop_timeout=self.stop_timeout
        )
        contents = self.serverapp.contents_manager
        # The `root_dir` of a manager that keeps its files elsewhere, as in a bucket, is no local folder.
        root = contents.root_dir if isinstance(contents, FileManagerMixin) else self.serverapp.root_dir
        self.workspace = Workspace(root, limits, allow_hidden=contents.allow_hidden)
        self.workspace.kernels = self.serverapp.kernel_manager
        self.workspace.activity.report = self._note_activity
        self.workspace.analysis.warm_up()
        contents.event_logger.add_listener(
            schema_id=contents.event_schema_id, listener=FileEvents(self.workspace).listen
        )
        self.handlers.append(("kale/rpc", RpcHandler, {"workspace": self.workspace}))

    def current_activity(self) -> int:
        """How many runs, sweeps and long calls are under way. Jupyter's idle shutdown waits for them."""
        return self.workspace.activity.count if self.workspace else 0

    def _note_activity(self) -> None:
        assert self.serverapp
        self.serverapp.web_app.settings["last_activity_times"][self.name] = datetime.now(UTC)

    async def stop_extension(self) -> None:
        """End the server's runs, its sweeps and its analysis process."""
        if self.workspace:
            await self.workspace.close()
        _send_logs_to(logging.root)


def _send_logs_to(parent: logging.Logger) -> None:
    """Give our loggers a parent, as Jupyter gives tornado's, so that its level and handlers apply to them."""
    _PACKAGE_LOG.parent = parent
    _PACKAGE_LOG.setLevel(_PACKAGE_LOG.level)  # This makes every logger forget its cached level.
