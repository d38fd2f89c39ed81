"""A real Dask cluster and a real S3 server, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
KEY, SECRET = "test-key", "test-secret"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def s3_variables(port):
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


class Servers:
    def __init__(self, folder):
        self.folder, self._processes = folder, []

    def _start(self, name, command, variables):
        inherited = {
            key: text for key, text in os.environ.items() if not key.startswith(("AWS_", "KALE_EXT_"))
        }
        with (self.folder / f"{name}.log").open("wb") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "start_new_session": True}
            self._processes.append(subprocess.Popen(command, env=inherited | variables, **options))
        return self._processes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Minio(Servers):
    def start(self, program, port):
        (self.folder / "data" / "bucket").mkdir(parents=True)
        variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        variables |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        command = [
            program,
            "server",
            "data",
            "--address",
            f"127.0.0.1:{port}",
            "--certs-dir",
            "certs",
            "--quiet",
        ]
        self._start("minio", command, variables)
        ready = ["curl", "-sf", "--noproxy", "*", f"http://127.0.0.1:{port}/minio/health/cluster"]
        wait_until(lambda: subprocess.run(ready).returncode == 0)


class Cluster(Servers):
    def start(self, variables=None, **workers):
        """Each worker is given as its options. Steps find its name in $WORKER."""
        self._file, self._variables, self.workers = self.folder / "scheduler.json", variables or {}, {}
        command = [sys.executable, "-m", "distributed.cli.dask_scheduler", *LOOPBACK, "--port", "0"]
        self.scheduler = self._start("scheduler", [*command, "--scheduler-file", self._file], {})
        for name, options in workers.items():
            self.add(name, *options)
        wait_until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]
        self.wait_for(*workers)
        return self

    def add(self, name, *options):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", "--scheduler-file", self._file]
        command += [*LOOPBACK, "--name", name, "--nthreads", "1", "--local-directory", name, *options]
        self.workers[name] = self._start(name, command, self._variables | {"WORKER": name})

    def wait_for(self, *names):
        for log in (self.folder / f"{name}.log" for name in names):
            wait_until(lambda log=log: "Registered to" in log.read_text())
