"""A real Dask cluster and a real S3 server, on loopback or in the namespaces of `namespaces.py`."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil

HERE = SimpleNamespace(prefix=[], address="127.0.0.1")
"""This machine, in the form of `namespaces.Machine`."""
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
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


def s3_variables(port, host=HERE.address):
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://{host}:{port}",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": host,
        "no_proxy": host,
    }


class Servers:
    def __init__(self, folder, machine=HERE, others=None):
        """`others` has the machine of each server that is not on `machine`, by the server's name."""
        self.folder, self._processes = folder, []
        self._machine_of = lambda name: (others or {}).get(name, machine)

    def _start(self, name, command, variables):
        inherited = {
            key: text for key, text in os.environ.items() if not key.startswith(("AWS_", "KALE_EXT_"))
        }
        with (self.folder / f"{name}.log").open("wb") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "start_new_session": True}
            command = [*self._machine_of(name).prefix, *command]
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
        machine = self._machine_of("minio")
        variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        variables |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        command = [
            program,
            "server",
            "data",
            "--address",
            f"{machine.address}:{port}",
            "--certs-dir",
            "certs",
            "--quiet",
        ]
        self._start("minio", command, variables)
        ready = ["curl", "-sf", "--noproxy", "*", f"http://{machine.address}:{port}/minio/health/cluster"]
        wait_until(lambda: subprocess.run([*machine.prefix, *ready]).returncode == 0)


class Cluster(Servers):
    def start(self, variables=None, protocol="tcp", **workers):
        """Each worker is given as its options. Steps find its name in $WORKER."""
        self._file, self._variables, self.workers = self.folder / "scheduler.json", variables or {}, {}
        command = [sys.executable, "-m", "distributed.cli.dask_scheduler", *self._listening("scheduler")]
        command += ["--port", "0", "--protocol", protocol]
        self.scheduler = self._start("scheduler", [*command, "--scheduler-file", self._file], self._variables)
        for name, options in workers.items():
            self.add(name, *options)
        wait_until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]
        self.wait_for(*workers)
        return self

    def add(self, name, *options):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", "--scheduler-file", self._file]
        command += [
            *self._listening(name),
            "--name",
            name,
            "--nthreads",
            "1",
            "--local-directory",
            name,
            *options,
        ]
        self.workers[name] = self._start(name, command, self._variables | {"WORKER": name})

    def _listening(self, name):
        return ["--host", self._machine_of(name).address, *NO_DASHBOARD]

    def wait_for(self, *names):
        for log in (self.folder / f"{name}.log" for name in names):
            wait_until(lambda log=log: "Registered to" in log.read_text())
