"""Compiles a package in the form that fits the most versions of Kubeflow, and says where it does not fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kale_ext.kubeflow.compiler.components import size_as_json
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.contents import MAX_READABLE_BYTES, Contents
from kale_ext.kubeflow.compiler.literals import source_of
from kale_ext.kubeflow.compiler.package import package_of
from kale_ext.kubeflow.compiler.parameters import PipelineInputs
from kale_ext.kubeflow.compiler.script import script_of
from kale_ext.kubeflow.compiler.tasks import PodBundle
from kale_ext.kubeflow.features import PackageSpec, read_package
from kale_ext.kubeflow.target import Target
from kale_ext.kubeflow.versions import VERSION_VARIABLE
from kale_ext.kubeflow.workflow_size import MAX_WORKFLOW_BYTES, Release, Workflow, releases_from
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import UsageError

_USE_STORE = (
    "Submit with --store URL, or set KALE_EXT_PIPELINE_STORE: that takes the worker, code and files out of "
    "the package. The URL is the pipeline root, such as minio://mlpipeline/v2/artifacts, or is on a volume."
)
_USE_GROUPS = "Make fewer tasks with 'group:NAME' tags, or fewer and shorter parameters."
_SHORTEN_VALUES = "Give shorter parameters: a long value can go in a file that the notebook reads."
_SAY_VERSION = (
    f"The server does not say which version it has. If you know that, put it in {VERSION_VARIABLE}, "
    "and the size is checked for that version alone."
)
_MAX_COPIES = 8
"""The most room that a byte of code takes in a run."""
_MAX_DELIVERY_BYTES = 12_000
"""The most room that the task for one stored object takes."""
_MAX_CACHE_BYTES = 150_000
"""The most room that Kubeflow's cache takes in a stand-alone run: its tasks, and the worker's checks."""

UNCACHED_NOTE = Diagnostic(
    "compact-package", "note", "To fit, the package does without Kubeflow's cache.", _USE_STORE
)


@dataclass(frozen=True)
class Fitted:
    """A compiled pipeline."""

    script: str
    package: bytes
    spec: PackageSpec
    contents: Contents
    workflow: Workflow
    problems: dict[Release, str]
    """Why it does not fit, for those versions that were asked for."""
    saving: int
    """The most bytes that the compact form can save."""

    @cached_property
    def _empty(self) -> Workflow:
        return self.workflow.without_code()

    def may_fit(self, releases: Iterable[Release], further_saving: int = 0) -> bool:
        """Whether the compact form might fit one of the `releases`. The SDK takes seconds to try that."""
        limit = MAX_WORKFLOW_BYTES + further_saving
        deliveries = _MAX_DELIVERY_BYTES * len(self.contents.objects)
        return any(
            self.workflow.size(each) - self.saving <= limit and self._empty.size(each) - deliveries <= limit
            for each in releases
        )


def fitted(
    bundle: PodBundle, config: CompileConfig, inputs: PipelineInputs, releases: list[Release]
) -> Fitted:
    """The package, which is compact only if that makes it fit more of the `releases`."""

    def compiled(is_compact: bool) -> Fitted:
        contents = Contents(bundle, config, is_compact)
        script = script_of(bundle, config, inputs, contents)
        package = package_of(script, config)
        workflow = Workflow(spec := read_package(package))
        problems = {each: problem for each in releases if (problem := _problem(workflow, each))}
        return Fitted(script, package, spec, contents, workflow, problems, _saving(contents, bundle))

    plain = compiled(False)
    if not plain.may_fit(plain.problems):
        return plain
    return min(plain, compiled(True), key=lambda each: len(each.problems))


def may_fit_uncached(package: Fitted, releases: Iterable[Release]) -> bool:
    """Whether a stand-alone package might fit one of the `releases` without the cache."""
    return not package.contents.objects and package.may_fit(releases, _MAX_CACHE_BYTES)


def _saving(contents: Contents, bundle: PodBundle) -> int:
    if contents.is_compact:
        return 0
    records = [bundle.shared, *(task.job for task in bundle.tasks)]
    sizes = [size_as_json(source_of(each)) for each in records]
    code = sum(size if size <= MAX_READABLE_BYTES else _MAX_DELIVERY_BYTES // _MAX_COPIES for size in sizes)
    return _MAX_COPIES * code + _MAX_DELIVERY_BYTES * len(contents.objects)


def size_diagnostics(package: Fitted, config: CompileConfig, releases: list[Release]) -> list[Diagnostic]:
    found = []
    if package.contents.is_compact and package.contents.is_cached:
        message = (
            "To fit, the steps' code travels in one piece. After any edit, Kubeflow runs all steps again."
        )
        remedy = _USE_GROUPS if config.store else _USE_STORE
        found.append(Diagnostic("compact-package", "note", message, remedy))
    if package.problems:
        message = " ".join(
            f"On Kubeflow Pipelines {release}, {problem}." for release, problem in package.problems.items()
        )
        if fitting := [str(each) for each in releases if each not in package.problems]:
            message += f" The package fits {' and '.join(fitting)}."
        remedy = _remedy(bool(config.store))
        if package.contents.is_cached and may_fit_uncached(package, package.problems):
            remedy += " With --no-cache, a run is smaller too."
        found.append(Diagnostic("large-package", "warning", message, remedy))
    return found


def _problem(workflow: Workflow, release: Release) -> str:
    """Why a run would not fit or might not, as a clause. Empty if it has room to spare."""
    if not workflow.is_borderline(release):
        return workflow.problem(release)
    return (
        f"a run would grow to about {workflow.size(release) // 1000:,} kB, of which Argo allows 1,048 kB. "
        "The size varies from run to run, so some runs would die part-way"
    )


def check_fit(
    spec: PackageSpec, arguments: Mapping[str, Any], target: Target, why_not_stored: str
) -> list[str]:
    """Raise UsageError if a run with these `arguments` does not fit the version that the server counts as.

    Returns notices of what compiling could not say: what the arguments add, and that the version is a guess.
    """
    workflow, releases = Workflow(spec, arguments), releases_from(target.oldest, target.is_known)
    plain = Workflow(spec) if arguments else workflow
    problems = {each: problem for each in releases if (problem := _problem(workflow, each))}
    if problem := problems.get(first := releases[0], ""):
        version = f"{target.oldest}" if target.is_known else f"{target.oldest} or later"
        remedies = [_remedy(bool(target.store))]
        if not _problem(plain, first):
            is_store_useful = not (target.store or workflow.long_task(first))
            remedies = [_SHORTEN_VALUES, _USE_STORE * is_store_useful]
        if len(problems) < len(releases):
            version = f"{first}"
            remedies.append(_SAY_VERSION)
        message = f"The pipeline does not fit on Kubeflow Pipelines {version}: {problem}."
        raise UsageError(" ".join(filter(None, [message, why_not_stored, *remedies])))
    notices = [
        f"With these parameter values, on Kubeflow Pipelines {each}, {problem}. {_SHORTEN_VALUES}"
        for each, problem in problems.items()
        if not _problem(plain, each)
    ]
    return [*notices, _SAY_VERSION] if problems else notices


def _remedy(is_stored: bool) -> str:
    return _USE_GROUPS if is_stored else f"{_USE_STORE} Or make fewer tasks with 'group:NAME' tags."
