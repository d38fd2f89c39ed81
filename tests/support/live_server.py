"""A real Jupyter server in a process of its own, on loopback, with none of the user's configuration."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from support.kfp_server import CLUSTER_VARIABLES
from support.paths import PROJECT
from support.ports import free_port

TOKEN = "test-token"
EXAMPLES = PROJECT / "examples"


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return outcome


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


@dataclass
class LiveServer:
    process: subprocess.Popen
    root: Path
    url: str

    def call(self, method, **params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        request = urllib.request.Request(f"{self.url}kale/rpc", body, {"Authorization": f"token {TOKEN}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            reply = json.load(response)
        assert "error" not in reply, reply
        return reply["result"]


@contextmanager
def live_server(folder, *options, app="jupyter_server", variables=()):
    """Serves `folder/root`. The extension is enabled by the installed config, as it is for a user."""
    root, runtime, log = folder / "root", folder / "runtime", folder / "server.log"
    root.mkdir(exist_ok=True)
    command = [
        *(sys.executable, "-m", app, "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        *(f"--port={free_port()}", "--ServerApp.port_retries=0"),
        *(f"--IdentityProvider.token={TOKEN}", f"--ServerApp.root_dir={root}", *options),
    ]
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(CLUSTER_VARIABLES)
    } | {
        "KALE_CONFIG_PATH": str(folder / "config" / "kfp_server_config.json"),
        "KUBECONFIG": str(folder / "config" / "kubeconfig"),
        "JUPYTER_RUNTIME_DIR": str(runtime),
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment | dict(variables), stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def announced_url():
        assert process.poll() is None, log.read_text()
        try:
            return json.loads((runtime / f"jpserver-{process.pid}.json").read_text())["url"]
        except (FileNotFoundError, ValueError):
            return None

    try:
        url = wait_for(announced_url)
        wait_for(lambda: listens(url))
        yield LiveServer(process, root, url)
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        print(log.read_text())  # pytest shows this for a failed test
