"""The extension as Jupyter loads, configures and stops it."""

import asyncio
import json
import logging
import os
import signal
import subprocess
import sys
from logging.handlers import BufferingHandler

import psutil
import pytest

from kale_ext.server.app import KaleExtApp
from kale_ext.server.workspace import ServerLimits
from server.notebooks import SUMS, WAITING, notebook, save
from support.live_server import live_server, wait_for
from support.paths import PROJECT
from support.sweeping import search, space

pytestmark = pytest.mark.slow

ENABLED = {"ServerApp": {"jpserver_extensions": {"kale_ext": True}}}


def test_the_default_limits(workspace):
    assert workspace.limits == ServerLimits(analysis_timeout=120, threads=3, stop_timeout=15)


@pytest.mark.parametrize("jp_server_config", [ENABLED | {"KaleExtApp": {"analysis_timeout": 0.2}}])
async def test_a_configured_timeout_stops_an_analysis(rpc, workspace):
    process = await asyncio.to_thread(wait_for, lambda: workspace.analysis.process)
    process.send_signal(signal.SIGSTOP)
    assert "took over 0.2 s" in (await rpc.error("detect_dependencies", path="sums.ipynb"))["message"]


@pytest.mark.parametrize("jp_argv", [["--KaleExtApp.threads=1", "--KaleExtApp.stop_timeout=2"]])
def test_traits_are_set_on_the_command_line(workspace):
    assert (workspace.limits.threads, workspace.limits.stop_timeout) == (1, 2)


def test_the_manual_names_every_trait():
    manual = (PROJECT / "docs" / "reference" / "rpc.md").read_text()
    traits = KaleExtApp.class_own_traits(config=True)
    assert (
        {name for name in traits if f"| `{name}` |" in manual}
        == set(ServerLimits.__annotations__)
        == set(traits)
    )


def test_it_leaves_kubeflow_kale_its_name(jp_serverapp):
    settings = jp_serverapp.web_app.settings
    assert "kale" not in jp_serverapp.extension_manager.extension_points
    assert [key for key in settings if key.startswith("kale") and not key.startswith("kale_ext")] == []
    assert settings["kale_ext_static_paths"] == []


def test_jupyter_can_validate_and_enable_it(tmp_path):
    # Newer versions of the command work only on an extension that the chosen folder lists already.
    config = save(tmp_path / "jupyter_server_config.d" / "kale_ext.json", ENABLED)
    command = [sys.executable, "-m", "jupyter_server", "extension", "enable", "--user", "kale_ext"]
    environment = os.environ | {"JUPYTER_CONFIG_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "successfully enabled" in done.stderr
    assert json.loads(config.read_text()) == ENABLED


async def test_an_extension_that_was_never_loaded_can_be_stopped():
    app = KaleExtApp()
    await app.stop_extension()
    assert app.workspace is None


async def test_stopping_ends_sweeps_and_a_hung_analysis(rpc, root, workspace, jp_serverapp):
    waiting = notebook(
        ("pipeline-parameters", "x = 0"),
        *((cell["metadata"]["tags"][0], cell["source"]) for cell in WAITING["cells"]),
        ("step:score prev:wait", "loss = x"),
        ("pipeline-metrics", "print(loss)"),
        katib_metadata=search(space("x", "int", min=1, max=1)),
    )
    await rpc.result("start_sweep", notebook=waiting)
    await asyncio.to_thread(wait_for, (root / "pid").exists)
    process = workspace.analysis.process
    process.send_signal(signal.SIGSTOP)
    analysis = asyncio.ensure_future(rpc.error("detect_dependencies", path="sums.ipynb"))
    await asyncio.sleep(0.2)

    await jp_serverapp.cleanup_extensions()

    [sweep] = workspace.sweeps.of(root / "Untitled.ipynb").values()
    assert sweep.record.status == "cancelled"
    wait_for(lambda: not psutil.pid_exists(int((root / "pid").read_text())), 10)
    assert process.returncode == -signal.SIGKILL
    assert (await analysis)["code"] in (-32003, -32602)  # Killed during the call, or refused before it
    assert "is stopping" in (await rpc.error("detect_dependencies", path="sums.ipynb"))["message"]
    assert workspace.analysis.process is None


async def test_what_the_analysis_process_logs_reaches_jupyters_log(workspace, root, jp_serverapp):
    handler = BufferingHandler(capacity=100)
    jp_serverapp.log.addHandler(handler)
    try:
        # The function is called with the workspace, which here stands for the message, and the parameters.
        await workspace.analysis.call(
            logging.getLogger("kale_ext.analysis").debug, workspace.root, {"unused": 1}
        )
    finally:
        jp_serverapp.log.removeHandler(handler)
    [record] = [record for record in handler.buffer if record.name == "kale_ext.analysis"]
    assert record.process == workspace.analysis.process.pid


@pytest.mark.parametrize("options", [[], ["--debug"]])
def test_jupyters_debug_flag_shows_our_loggers(tmp_path, options):
    with live_server(tmp_path, *options) as server:
        save(server.root / "sums.ipynb", SUMS)
        server.call("list_runs", path="sums.ipynb")
    assert (tmp_path / "server.log").read_text().count("The call of list_runs") == len(options)
