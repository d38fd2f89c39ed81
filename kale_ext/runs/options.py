"""From the options of a run to its request and its engine."""

import sys
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict, Unpack

from kale_ext.executors.base import Executor
from kale_ext.executors.local.executor import LocalExecutor
from kale_ext.executors.local.kernel import find_kernel
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Plan
from kale_ext.model.resources import ResourceOptions
from kale_ext.runs.request import RunRequest


class RunOptions(TypedDict, total=False):
    cache: bool
    kernel: str | None
    workers: int | None
    until: str | None
    keep: Iterable[str]
    resources: Mapping[str, object] | None
    default_resources: Mapping[str, object] | None
    resource_scopes: Mapping[str, str] | None
    scheduler: str | None
    store: Path | str | None
    sample: bool


_RESOURCE_OPTIONS = ("resources", "default_resources", "resource_scopes")
_LACKS = {
    "local": ("scheduler", "store"),
    "dask": (),
    "kfp-local": ("scheduler", "store", "until", "keep", *_RESOURCE_OPTIONS),
}
ENGINES = tuple(_LACKS)


def request_for(
    notebook: Path, plan: Plan, parameters: dict[str, str], engine: str, **options: Unpack[RunOptions]
) -> RunRequest:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"A run has no option '{name}'.")
    if engine not in ENGINES:
        raise UsageError(f"There is no engine '{engine}'. Choose from: {', '.join(ENGINES)}.")
    for name in filter(options.get, _LACKS[engine]):
        able = " or ".join(other for other in ENGINES if name not in _LACKS[other])
        raise UsageError(
            f"The {engine} engine has no use for --{name.replace('_', '-')}. Use --engine {able}."
        )
    if (workers := options.get("workers")) is not None and workers < 1:
        raise UsageError("At least one step must be allowed to run at a time.")
    keep, store, sample = options.get("keep", ()), options.get("store"), options.get("sample", False)
    choices = (options.get("resources"), options.get("default_resources"), options.get("resource_scopes"))
    kernel = find_kernel(options.get("kernel"))
    if engine != "kfp-local" and not options.get("scheduler"):  # Those run steps in another Python.
        kernel.check()
    return RunRequest(
        notebook=notebook,
        plan=plan,
        parameters=parameters,
        kernel=kernel,
        workers=workers,
        cache=options.get("cache", True) and not sample,  # A cached step would have no samples.
        resources=ResourceOptions(*({name: str(text) for name, text in (c or {}).items()} for c in choices)),
        until=options.get("until"),
        keep=(keep,) if isinstance(keep, str) else tuple(keep),
        scheduler=options.get("scheduler"),
        store=str(store) if store else None,
        sample=sample,
    )


def executor_for(engine: str, request: RunRequest) -> Executor:
    if engine == "local":
        return LocalExecutor(request.kernel, request.notebook.parent, request.plan.early_imports)
    if engine != "dask":
        raise UsageError(f"The {engine} engine runs every step, so there is nothing for a dry run to tell.")
    if not find_spec("distributed"):
        raise UsageError(f"The dask engine needs Dask: {sys.executable} -m pip install distributed")
    from kale_ext.executors.dask.executor import DaskExecutor

    return DaskExecutor(request)
