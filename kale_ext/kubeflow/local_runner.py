"""The kfp-local engine: the compiled package, executed on this machine by the SDK's local runner."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from kale_ext.analysis.code_references import code_references_of
from kale_ext.kubeflow.bundle.builder import BuildContext, bundle_of
from kale_ext.kubeflow.bundle.kernel_packages import environment_of
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.package import require_sdk
from kale_ext.kubeflow.compiler.parameters import Inputs
from kale_ext.kubeflow.compiler.script import script_of
from kale_ext.kubeflow.names import pipeline_name, without_python3
from kale_ext.model.errors import UsageError
from kale_ext.model.pod import LOCAL_RUN_VARIABLE, LocalRunConfig, PartUpdate
from kale_ext.model.run import Failure
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.store.attempt import Attempt
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode

_RUNNER = Path(__file__).with_name("local_runner_main.py")
_POLL_SECONDS = 0.03
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class KfpLocalRunner:
    def __init__(self, request: RunRequest) -> None:
        require_sdk(with_kubernetes=False)
        if os.name != "posix":
            raise UsageError("The kfp-local engine needs a POSIX shell. Use the local engine, or WSL.")
        self._request = request
        # The name is part of each artifact's path. And nothing may be installed in the user's environment.
        self._target = CompileConfig(
            without_python3(pipeline_name(request.pipeline_name)), installs=False, local_run=True
        )
        inputs = Inputs(request.plan, request.parameters)
        self._arguments = inputs.arguments
        origin = BuildContext(request.notebook.parent, environment_of(request.kernel), code_references_of)
        self._script = script_of(bundle_of(request.plan, self._target, origin), self._target, inputs)
        self._cancelled = False
        self._attempts: dict[str, Attempt] = {}
        self._failed: set[str] = set()

    def cancel(self) -> None:
        self._cancelled = True

    def run(self, recorder: Recorder) -> None:
        log = recorder.folder / "engine.log"
        with tempfile.TemporaryDirectory(prefix="kale-", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            with (scratch / "journal").open("w+b") as journal, self._start(recorder, scratch, log) as runner:
                try:
                    while not self._cancelled and runner.poll() is None:
                        self._follow(journal, recorder)
                        time.sleep(_POLL_SECONDS)
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(runner.pid, signal.SIGKILL)  # Also what the steps left running
                self._follow(journal, recorder)
        if runner.returncode and not self._cancelled and not self._failed:
            said = _COLOUR.sub("", log.read_text(errors="replace")[-2000:]).strip()
            message = f"Kubeflow's local runner ended with status {runner.returncode}. See {log}."
            recorder.record.error = Failure("engine", message, traceback=said, code="local-runner-error")

    def _start(self, recorder: Recorder, scratch: Path, log: Path) -> "subprocess.Popen[bytes]":
        request, folder = self._request, recorder.folder
        script = folder / self._target.script_file
        script.write_bytes(self._script.encode())
        (scratch / "arguments").write_text(json.dumps(self._arguments))
        environment = request.kernel.environment()
        local_run = LocalRunConfig(
            python=request.kernel.python,
            folder=str(request.notebook.parent),
            variables={
                name: environment.get(name)
                for name in (*request.kernel.variables, "PYTHONHASHSEED", "TMPDIR", "PWD")
            },
            attempts={part.id: str(recorder.new_attempt(part).folder) for part in request.plan.parts},
            journal=str(scratch / "journal"),
            sampled=request.options["sample"],
        )
        write_record(scratch / "rehearsal", local_run)
        # The SDK leaves a temporary folder behind for every task.
        variables = {LOCAL_RUN_VARIABLE: str(scratch / "rehearsal"), "TMPDIR": str(scratch)}
        paths = (script, folder / self._target.package_file, scratch / "arguments")
        with log.open("ab") as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-u", "-X", "utf8", _RUNNER, *paths],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=scratch,
                env=os.environ | variables,
                start_new_session=True,
            )

    def _follow(self, journal: IO[bytes], recorder: Recorder) -> None:
        while (line := journal.readline()).endswith(b"\n"):
            report = decode(PartUpdate, json.loads(line))
            self._failed.discard(report.part)
            if report.folder:
                self._attempts[report.part] = Attempt(Path(report.folder))
                recorder.started(report.part, self._attempts[report.part])
            elif report.manifest:
                recorder.finished(report.manifest, self._attempts[report.part])
                if report.manifest.failure:
                    self._failed.add(report.part)
        journal.seek(-len(line), os.SEEK_CUR)  # Half a line is read again.
