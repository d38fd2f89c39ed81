"""Learns the secrets that a part's code meets, and masks them in the part's manifest."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from kale_ext.masking.forms import as_bytes
from kale_ext.masking.holes import Source
from kale_ext.masking.names import is_masked, is_secret
from kale_ext.masking.secrets import Secrets
from kale_ext.masking.sources import is_dotenv, is_secret_value, small_file, variables_named_in
from kale_ext.model.manifest import Manifest, is_variable
from kale_ext.model.plan import parameter_literals
from kale_ext.model.task import Task
from kale_ext.model.traces import EVERY_VARIABLE, Traces, is_in_packages
from kale_ext.store.log_fingerprints import add_fingerprints
from kale_ext.util.file_state import ABSENT
from kale_ext.worker.derived_secrets import add_derived_secrets
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.env_vars import unwatched_environment
from kale_ext.worker.tracing.startup_reads import STARTUP_READS, STARTUP_VARIABLES
from kale_ext.worker.tracing.status import Activity, SharedStatus
from kale_ext.worker.tracing.tracer import Tracer

_MAX_RECENT_FILES = 8


class SecretWatch:
    """Adds to `Secrets` the variables that the notebook looks up, and the `.env` files that it opens."""

    def __init__(self, secrets: Secrets, tracer: Tracer, status: SharedStatus) -> None:
        self._secrets = secrets
        self._tracer = tracer
        self._status = status
        self._task: Task | None = None
        self._recent_files: deque[str] = deque(maxlen=_MAX_RECENT_FILES)
        self._used: set[str] = set()
        """The variables that the user's code has looked up."""
        self._has_used_secret = False

    def begin(self, task: Task) -> None:
        """Call this before the part's inputs are loaded."""
        secrets, is_first, self._task = self._secrets, self._task is None, task
        self._has_used_secret = False
        with self._status.own_work():
            if is_first:  # Only now has a forked worker its own environment.
                secrets.environment = unwatched_environment()
                secrets.key = task.digest_key
                for name in sorted(STARTUP_VARIABLES & secrets.environment.keys()):
                    self._used.add(name)  # Only this process has it, so its source is a file, if any.
                    self._add_from_file(name, secrets.environment[name], STARTUP_READS)
                secrets.add_surroundings(task.secret_variables)
                listen(["open"], self._note_open)
                listen(["os.putenv"], self._note_setting)
                self._tracer.environment.on_lookup = self._note_lookup
                self._tracer.on_traces.append(self._drop_paths_with_credentials)
            secrets.add_parameters(parameter_literals(task.replayables, task.parameters))
            for span in task.part.code_spans:  # A program may read these, as in `!echo $TOKEN`.
                for name in sorted(variables_named_in(span.source) & secrets.environment.keys()):
                    self._note_lookup(name, secrets.environment[name], lambda: True)
        self._publish()

    def _publish(self) -> None:
        """Let those who follow the logs mask what a program prints. The worker does so at the cell's end."""
        if self._task and self._secrets:
            with self._status.own_work():
                add_fingerprints(Path(self._task.folder), self._secrets)

    def _note_lookup(self, name: str, value: str, is_users: Callable[[], bool]) -> None:
        is_new = name not in self._used and name in self._secrets.environment
        is_secret = value in self._secrets
        if (is_new or (is_secret and not self._has_used_secret)) and is_users():
            if is_new:
                self._used.add(name)
                with self._status.own_work():
                    self._secrets.add_variable(name, is_used=True)
                if value in self._secrets:
                    self._publish()
            self._has_used_secret |= value in self._secrets

    def _note_open(self, _: str, arguments: tuple[Any, ...]) -> None:
        path, _, flags = arguments
        if isinstance(path, int) or flags & os.O_WRONLY or self._status.activity() == Activity.OWN_WORK:
            return
        name = os.fsdecode(path)
        if name.endswith((".py", ".pyc")) or is_in_packages(name):
            return
        self._recent_files.append(name)
        if "env" in name and is_dotenv(name):
            self._has_used_secret = True
            with self._status.own_work():
                self._secrets.add_dotenv(Path(name).absolute())
            self._publish()

    def _note_setting(self, _: str, arguments: tuple[Any, ...]) -> None:
        """Take a variable that is set from a file that was just read for a setting of a `.env` file."""
        name, value = map(os.fsdecode, arguments)
        if not self._recent_files or self._status.activity() == Activity.OWN_WORK:
            return
        with self._status.own_work():
            self._has_used_secret |= self._add_from_file(name, value, reversed(self._recent_files.copy()))

    def _add_from_file(self, name: str, value: str, files: Iterable[str]) -> bool:
        """Add a variable's value as a secret if one of these files has it. Returns whether one has."""
        data = as_bytes(value)
        if not is_secret_value(name, value, is_used=True) or self._secrets.within(data):
            return False
        for path in (Path(each).absolute() for each in files):
            text = small_file(path)
            start = text.find(data)
            # A library sets variables from its own files too, but those do not name the variable.
            if start >= 0 and (is_secret(name) or as_bytes(name) in text[:start].rpartition(b"\n")[2]):
                file = self._secrets.relative(path)
                self._secrets.add(value, Source("file", name, file, start, start + len(data)))
                self._publish()
                return True
        return False

    def _drop_paths_with_credentials(self, traces: Traces) -> None:
        """Keep out of the traces what a library has tried as a path, such as a URL with a token."""
        secrets = self._secrets
        for path, state in list(traces.input_files.items()) if secrets and self._task else ():
            # The check of a part that ran ahead needs every path that a step above could make.
            may_go = ABSENT in state and (":/" in path or not (self._task and self._task.hold))
            if may_go and any(map(secrets.is_credential, secrets.within(as_bytes(path)))):
                del traces.input_files[path]
                traces.uncacheable_reason = traces.uncacheable_reason or "looks for a file by a secret name"
        traces.uncacheable_reason = secrets.masked_text(traces.uncacheable_reason)

    def end_code(
        self, manifest: Manifest, variables: dict[str, Any], as_python: Callable[[str], str]
    ) -> None:
        """Call this before the part's values are saved. `as_python` turns a cell's magics into calls."""
        task = self._task
        assert task
        if not self._secrets:
            return
        read = (
            task.state.segments[key]
            for key in task.state.reach(filter(is_variable, manifest.read_names))
            if key in task.state.segments
        )
        manifest.has_secret = (
            self._has_used_secret
            or EVERY_VARIABLE in self._tracer.environment.looked_up
            or any(each.has_secret or is_masked(each.digest) for each in read)
        )
        if manifest.has_secret:
            with self._status.own_work():
                code = [as_python(span.source) for span in task.part.code_spans]
                add_derived_secrets(code, variables, unwatched_environment(), self._secrets)

    def mask(self, manifest: Manifest) -> None:
        masked = self._secrets.masked
        if manifest.failure:
            manifest.failure = manifest.failure.masked(self._secrets.masked_text)
        if missing := manifest.missing_input:
            manifest.missing_input = replace(missing, detail=masked(missing.detail))
        manifest.metrics = {name: masked(value) for name, value in manifest.metrics.items()}
        manifest.reuse_notes = [
            replace(note, source=masked(note.source), reason=masked(note.reason))
            for note in manifest.reuse_notes
        ]
