"""A notebook as a Kubeflow pipeline: written to files, or run by the SDK's local runner."""

from pathlib import Path
from typing import Any

from kale_ext.engines.contract import Engine, Request
from kale_ext.kubeflow.engine import KfpLocalEngine
from kale_ext.kubeflow.inputs import Inputs
from kale_ext.kubeflow.names import pipeline_name
from kale_ext.kubeflow.package import package_of, require_sdk
from kale_ext.kubeflow.script import Target, script_of
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.notebook.settings import Settings
from kale_ext.store.files import write_atomically
from kale_ext.store.home import Home


def compile_pipeline(path: Path, plan: Plan, settings: Settings, directory: Path) -> dict[str, Any]:
    require_sdk()
    target = _target(settings)
    script = script_of(plan, target, Inputs(plan, {}))
    package = package_of(script, target)
    if directory == (home := Home(path)).folder:
        home.create()
    script_path, package_path = directory / target.script_file, directory / target.package_file
    try:
        write_atomically(script_path, script.encode())
        write_atomically(package_path, package)
    except OSError as error:
        cause = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"Cannot write to {directory}: {cause}.") from None
    return {
        "pipeline_package_path": str(package_path),
        "script_path": str(script_path),
        "script_content": script,
        "pipeline_metadata": settings.model_dump() | {"pipeline_name": pipeline_name(target.name)},
    }


def kfp_local_engine(request: Request, settings: Settings) -> Engine:
    require_sdk()
    return KfpLocalEngine(request, _target(settings))


def _target(settings: Settings) -> Target:
    return Target(settings.pipeline_name, settings.pipeline_description, settings.base_image)
