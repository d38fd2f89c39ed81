"""The kfp-local engine: the compiled package, executed on this machine by the SDK's local runner."""

import json
import logging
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
from kale_ext.analysis.parameters import literal
from kale_ext.kubeflow.bundle.builder import BuildContext, bundle_of
from kale_ext.kubeflow.bundle.package_pins import kernel_packages_of
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.package import require_sdk
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.script import script_of
from kale_ext.kubeflow.compiler.secret_parameters import is_secret_argument, secret_defaults
from kale_ext.kubeflow.names import pipeline_name, without_python3
from kale_ext.model.errors import UsageError
from kale_ext.model.pod import LOCAL_RUN_VARIABLE, LocalRunConfig, PartUpdate
from kale_ext.model.run import Failure
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.request import RunRequest
from kale_ext.store.attempt import Attempt
from kale_ext.store.nested_runs import LOCKS_VARIABLE
from kale_ext.util.atomic_write import write_record
from kale_ext.util.json_codec import decode

_LOG = logging.getLogger(__name__)
_MAIN_SCRIPT = Path(__file__).with_name("local_runner_main.py")
_POLL_SECONDS = 0.03
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class KfpLocalRunner:
    """Carries out one run: writes the script, starts the SDK's runner on it, and records what tasks report.

    Each task adds a `PartUpdate` to a journal file when a part starts and when it ends.
    """

    def __init__(self, request: RunRequest) -> None:
        require_sdk(with_kubernetes=False)
        if os.name != "posix":
            raise UsageError("The kfp-local engine needs a POSIX shell. Use the local engine, or WSL.")
        self._request = request
        # The name is part of each artifact's path. Nothing may be installed in the user's environment.
        self._config = CompileConfig(
            without_python3(pipeline_name(request.pipeline_name)), installs=False, local_run=True
        )
        self._secrets = _secret_literals(request)
        public = {name: text for name, text in request.parameters.items() if name not in self._secrets}
        inputs = PipelineInputs(request.plan, public)
        # The SDK wants a value for an input that has no default. The tasks pass over it.
        required = (name for name, parameter in inputs.all.items() if parameter.required)
        unused = {inputs.names[name]: 0 if inputs.annotation(name) == "int" else "" for name in required}
        self._arguments = unused | inputs.arguments
        context = BuildContext(request.notebook, kernel_packages_of(request.kernel), code_references_of)
        self._script = script_of(bundle_of(request.plan, self._config, context), self._config, inputs)
        self._cancelled = False
        self._attempts: dict[str, Attempt] = {}
        self._failed: set[str] = set()

    def cancel(self) -> None:
        self._cancelled = True

    def run(self, recorder: Recorder) -> None:
        log = recorder.folder / "engine.log"
        with tempfile.TemporaryDirectory(prefix="kale-", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            with (scratch / "journal").open("w+b") as journal, self._start(recorder, scratch, log) as process:
                try:
                    while not self._cancelled and process.poll() is None:
                        self._read_journal(journal, recorder)
                        time.sleep(_POLL_SECONDS)
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)  # Also what the steps left running
                self._read_journal(journal, recorder)
        _LOG.debug(
            "The SDK's local runner ended with status %s. Its output is in %s", process.returncode, log
        )
        if process.returncode and not self._cancelled and not self._failed:
            log_tail = _COLOUR.sub("", log.read_text(errors="replace")[-2000:]).strip()
            message = f"Kubeflow's local runner ended with status {process.returncode}. See {log}."
            recorder.record.error = Failure("engine", message, traceback=log_tail, code="local-runner-error")

    def _start(self, recorder: Recorder, scratch: Path, log: Path) -> "subprocess.Popen[bytes]":
        """Start `local_runner_main.py` as the leader of a new process group."""
        request = self._request
        folder = recorder.folder
        script = folder / self._config.script_file
        script.write_bytes(self._script.encode())
        (scratch / "arguments").write_text(json.dumps(self._arguments))
        environment = request.kernel.environment()
        local_run = LocalRunConfig(
            python=request.kernel.python,
            folder=str(request.notebook.parent),
            variables={
                name: environment.get(name)
                for name in (
                    *request.kernel.variables,
                    *request.kernel.wrapper_variables,
                    LOCKS_VARIABLE,
                    "PYTHONHASHSEED",
                    "TMPDIR",
                    "PWD",
                )
            },
            attempts={part.id: str(recorder.new_attempt(part).folder) for part in request.plan.parts},
            journal=str(scratch / "journal"),
            sampled=request.options["sample"],
            python_flags=request.kernel.worker_flags(),
            kernel_program=request.kernel.program,
            secrets=self._secrets,
        )
        local_run_file = scratch / "local_run"
        write_record(local_run_file, local_run)
        # The SDK leaves a temporary folder behind for every task.
        variables = {LOCAL_RUN_VARIABLE: str(local_run_file), "TMPDIR": str(scratch)}
        paths = (script, folder / self._config.package_file, scratch / "arguments")
        with log.open("ab") as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-u", "-X", "utf8", _MAIN_SCRIPT, *paths],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=scratch,
                env=os.environ | variables,
                start_new_session=True,
            )

    def _read_journal(self, journal: IO[bytes], recorder: Recorder) -> None:
        """Pass the journal's new lines on to the recorder."""
        while (line := journal.readline()).endswith(b"\n"):
            update = decode(PartUpdate, json.loads(line))
            self._failed.discard(update.part)
            if update.folder:
                self._attempts[update.part] = Attempt(Path(update.folder))
                recorder.started(update.part, self._attempts[update.part])
                recorder.mark_in_turn(update.part)  # No pod is withdrawn.
            elif update.manifest:
                recorder.finished(update.manifest, self._attempts[update.part])
                if update.manifest.failure:
                    self._failed.add(update.part)
        journal.seek(-len(line), os.SEEK_CUR)  # Half a line is read again.


def _secret_literals(request: RunRequest) -> dict[str, str]:
    """The run's secret parameters as Python literals, whether they are given or are the defaults."""
    defaults = {name: literal(value) for name, value in secret_defaults(request.plan).items()}
    given = request.parameters.items()
    return defaults | {
        name: text for name, text in given if name in defaults or is_secret_argument(name, text)
    }
