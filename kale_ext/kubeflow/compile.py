"""Compiles a notebook into a Kubeflow Pipelines package and its script."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kale_ext.analysis.code_references import code_references_of
from kale_ext.executors.kernel import Kernel, find_kernel
from kale_ext.kubeflow.bundle.builder import BuildContext, bundle_of
from kale_ext.kubeflow.bundle.package_pins import kernel_packages_of
from kale_ext.kubeflow.client.pod_defaults import pod_default_labels
from kale_ext.kubeflow.compiler.config import config_of
from kale_ext.kubeflow.compiler.package import MAX_SAFE_BYTES, package_of, require_sdk
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.script import script_of
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.model.traces import Traces
from kale_ext.notebook.settings import Settings
from kale_ext.store.attempt import Attempt
from kale_ext.store.location import writable_store_folder
from kale_ext.store.project import ProjectStore
from kale_ext.util.atomic_write import write_atomically
from kale_ext.util.file_state import ABSENT
from kale_ext.util.json_codec import encode

_LOG = logging.getLogger(__name__)
_MAX_RUNS_CONSULTED = 20


def compile_pipeline(
    path: Path, plan: Plan, settings: Settings, directory: Path, kernel: str | None, root: Path | None
) -> dict[str, Any]:
    """Write the package and its script to `directory`, and return their paths with the diagnostics.

    `path` is the notebook, and `kernel` names the kernel whose packages are pinned. No file outside `root`
    goes into the package.
    """
    require_sdk()
    diagnostics: list[Diagnostic] = []
    labels, problem = pod_default_labels()
    if problem:
        message = f"The steps get none of this pod's PodDefaults: {problem}"
        remedy = "Add the labels that they need to 'steps_defaults', as label:KEY:VALUE."
        diagnostics.append(Diagnostic("pod-defaults", "note", message, remedy))
    config = config_of(settings.as_dict(), labels)
    packages = kernel_packages_of(_kernel(kernel, path.parent, diagnostics))
    context = BuildContext(path.parent, packages, code_references_of, _last_traces(path), root)
    bundle = bundle_of(plan, config, context)
    script = script_of(bundle, config, PipelineInputs(plan, {}))
    package = package_of(script, config)
    if len(package) > MAX_SAFE_BYTES:
        message = f"The package takes {len(package) // 1000:,} kB, and a cluster may refuse above 700 kB."
        remedy = "Make fewer tasks with 'group:NAME' tags, or move data to a volume."
        diagnostics.append(Diagnostic("large-package", "warning", message, remedy))
    if directory == writable_store_folder(path.parent):
        store = ProjectStore(path)
        store.create()
        if moved := store.read_only_notice():
            diagnostics.append(
                Diagnostic("read-only-folder", "note", moved, "Choose another folder with -o.")
            )
    script_path, package_path = directory / config.script_file, directory / config.package_file
    try:
        write_atomically(script_path, script.encode())
        write_atomically(package_path, package)
    except OSError as error:
        cause = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"Cannot write to {directory}: {cause}.") from None
    except ValueError:
        raise UsageError(f"No folder can be named {str(directory)!r}.") from None
    return {
        "pipeline_package_path": str(package_path),
        "script_path": str(script_path),
        "script_content": script,
        "pipeline_metadata": settings.as_dict() | {"pipeline_name": pipeline_name(config.name)},
        "diagnostics": encode([*bundle.diagnostics, *diagnostics]),
        "files": bundle.files,
        "effect_edges": encode(plan.effect_edges),
    }


def _kernel(name: str | None, folder: Path, diagnostics: list[Diagnostic]) -> Kernel:
    """The named kernel. If that cannot be used, this process's Python, with a warning in `diagnostics`."""
    try:
        return find_kernel(name, folder)
    except UsageError as error:
        _LOG.debug("The kernel %r cannot be used: %s", name, error)
        message = (
            f"The kernel '{name}' cannot be used here, so packages are pinned as kale-ext's Python has them."
        )
        diagnostics.append(Diagnostic("kernel-missing", "warning", message, "Compile where that kernel is."))
        return Kernel(sys.executable)


def _last_traces(path: Path) -> dict[str, Traces]:
    """By part, the traces of its last successful local run, with the files that earlier runs created."""
    by_part: dict[str, Traces] = {}
    for part, traces in _successful_traces(ProjectStore(path)):
        # That a step once made a file out of nothing still shows that it is no input.
        created = [name for name in traces.output_files if ABSENT in traces.input_files.get(name, "")]
        latest = by_part.setdefault(part, traces)
        latest.input_files |= dict.fromkeys(created, ABSENT)
        latest.output_files = traces.output_files | latest.output_files
    return by_part


def _successful_traces(store: ProjectStore) -> Iterator[tuple[str, Traces]]:
    """The id and traces of each part that came to its end in a recent run, newest run first."""
    for record in store.runs()[:_MAX_RUNS_CONSULTED]:
        for step in (*record.setup, *record.steps):
            if step.status not in ("succeeded", "cached"):
                continue
            for name in step.logs:
                manifest = Attempt(store.run_folder(record.id) / Path(name).name).manifest()
                if manifest and manifest.traces and not manifest.failure:
                    yield manifest.part, manifest.traces
