"""A real Jupyter server on loopback, with none of the user's configuration."""

import json
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.measuring import BenchmarkError, Sample, own_environment, require, sampling

_LOOPBACK = "127.0.0.1"
_PATIENCE = 120


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    token: str

    def call(self, method: str, params: dict[str, Any], weigh: bool) -> tuple[Sample, Any]:
        """Timed from connecting to the reply's last byte."""
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        connection = HTTPConnection(_LOOPBACK, self.port, timeout=_PATIENCE)
        with closing(connection), sampling(self.pid, weigh) as sample:
            connection.request("POST", "/kale/rpc", body, {"Authorization": f"token {self.token}"})
            response = connection.getresponse()
            data = response.read()
        reply = json.loads(data) if response.status == 200 else {}
        require("result" in reply, f"{method} gave status {response.status}: {data[:500]!r}")
        return sample, reply["result"]

    def get(self, path: str) -> float:
        """The seconds that one of Jupyter's own routes takes."""
        connection = HTTPConnection(_LOOPBACK, self.port, timeout=_PATIENCE)
        with closing(connection), sampling(self.pid, False) as sample:
            connection.request("GET", path, headers={"Authorization": f"token {self.token}"})
            response = connection.getresponse()
            response.read()
        require(response.status == 200, f"{path} gave status {response.status}.")
        return sample.seconds


@contextmanager
def running_server(folder: Path, app: str = "jupyter_server", *options: str) -> Iterator[Server]:
    token, log = secrets.token_hex(), folder / "server.log"
    places = {
        f"JUPYTER_{kind}_DIR": str(folder / f".{kind.lower()}") for kind in ("RUNTIME", "CONFIG", "DATA")
    }
    environment = own_environment() | places | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", app, "--allow-root", f"--ip={_LOOPBACK}", "--port=0", *options]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        announcement = Path(places["JUPYTER_RUNTIME_DIR"], f"jpserver-{process.pid}.json")
        yield Server(process.pid, _port_once_listening(process, announcement, log), token)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


def _port_once_listening(process: "subprocess.Popen[bytes]", announcement: Path, log: Path) -> int:
    deadline = time.monotonic() + _PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, ValueError):
            port = int(json.loads(announcement.read_bytes())["port"])
            with closing(HTTPConnection(_LOOPBACK, port)) as connection:
                connection.connect()
            return port
        time.sleep(0.1)
    raise BenchmarkError(f"The Jupyter server did not start: {log.read_text()[-1000:]}")
