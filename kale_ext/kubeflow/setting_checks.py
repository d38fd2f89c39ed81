"""Finds all that is wrong with a notebook's settings for Kubeflow, each fault with the setting that has it.

The checks are those of compiling and submitting, which stop at the first fault.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kale_ext.analysis.code_references import code_references_of
from kale_ext.kubeflow.bundle.confidential_files import ConfidentialFiles
from kale_ext.kubeflow.bundle.file_archive import FileArchive
from kale_ext.kubeflow.bundle.file_discovery import FileFinder
from kale_ext.kubeflow.bundle.job_code import JobCode
from kale_ext.kubeflow.client.endpoint import checked_address
from kale_ext.kubeflow.compiler.config import CompileConfig, pip_options, security_context
from kale_ext.kubeflow.compiler.task_options import checked_image
from kale_ext.kubeflow.compiler.volumes import volume_problems, volumes_of
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.model.diagnostic import Severity
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.notebook.settings import Settings

MAX_EXPERIMENT_NAME_BYTES = 128
"""What Kubeflow's API server allows."""
_BUCKET = re.compile(r"(gs|s3|minio)://[^/?\s]+([/?].*)?")


@dataclass(frozen=True, slots=True)
class SettingProblem:
    """What is wrong with one setting, or what the user should know of it."""

    setting: str
    """The setting's key, or for a volume's the likes of "volumes.0.mount_point"."""
    message: str
    severity: Severity = "error"


def setting_problems(
    notebook: Path, settings: Settings, plan: Callable[[], Plan], root: Path | None = None
) -> Iterator[SettingProblem]:
    """The problems of all settings. No server is asked, and `plan` is called only if files are listed."""
    of_volumes = [
        SettingProblem(f"volumes.{index}.{key}", message)
        for index, key, message in volume_problems(settings.as_dict())
    ]
    config = CompileConfig(
        settings.pipeline_name, volumes=() if of_volumes else volumes_of(settings.as_dict())
    )
    checks: dict[str, Callable[[], object]] = {
        "kfp_host": lambda: checked_address(settings.kfp_host, "kfp_host"),
        "experiment_name": lambda: _check_experiment(settings.experiment_name),
        "pipeline_root": lambda: _check_root(settings.pipeline_root),
        "base_image": lambda: checked_image(settings.base_image),
        "pip_index_urls": lambda: pip_options(settings.pip_index_urls),
        "security_context": lambda: security_context(settings.security_context),
        "files": lambda: _check_files(notebook, settings.files, plan(), config, root),
    }
    for setting, check in checks.items():
        try:
            if getattr(settings, setting):
                check()
        except UsageError as error:
            yield SettingProblem(setting, str(error))
    yield from of_volumes
    if (name := pipeline_name(settings.pipeline_name)) != settings.pipeline_name:
        yield SettingProblem("pipeline_name", f"On Kubeflow it is called {name}.", "note")


def check_for_runs(pipeline_root: str, experiment_name: str) -> None:
    """Raise UsageError for what a server would refuse only after the upload, or a pod only once it runs."""
    for setting, value, check in (
        ("pipeline root", pipeline_root, _check_root),
        ("experiment's name", experiment_name, _check_experiment),
    ):
        try:
            if value:
                check(value)
        except UsageError as error:
            raise UsageError(f"The {setting} cannot be used. {error}") from None


def _check_experiment(name: str) -> None:
    if len(name.encode(errors="replace")) > MAX_EXPERIMENT_NAME_BYTES:
        raise UsageError(f"Kubeflow takes a name of at most {MAX_EXPERIMENT_NAME_BYTES} bytes.")


def _check_root(root: str) -> None:
    if not _BUCKET.fullmatch(root):
        raise UsageError("Kubeflow's pods need a bucket, as in s3://bucket/prefix, gs://… or minio://….")


def _check_files(
    notebook: Path, patterns: list[str], plan: Plan, config: CompileConfig, root: Path | None
) -> None:
    finder = FileFinder(plan, notebook.parent, JobCode(plan, code_references_of), [], {}, root)
    to_pack = [
        listed
        for listed in finder.listed(patterns)
        if not listed.files or not all(map(config.is_mounted, listed.files.values()))
    ]
    FileArchive(root, ConfidentialFiles(notebook, [])).add_listed(to_pack)
