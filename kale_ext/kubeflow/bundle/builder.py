"""Gives each task what its pod lacks: packages, the user's modules and small files."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kale_ext.kubeflow.bundle.cache_rules import CacheRules
from kale_ext.kubeflow.bundle.confidential_files import ConfidentialFiles
from kale_ext.kubeflow.bundle.file_archive import FileArchive, archive_of
from kale_ext.kubeflow.bundle.file_discovery import FileDependency, FileFinder
from kale_ext.kubeflow.bundle.folder_survey import FolderSurvey, may_compute_paths
from kale_ext.kubeflow.bundle.job_code import JobCode, ReferenceParser, is_import
from kale_ext.kubeflow.bundle.known_secrets import KnownSecrets
from kale_ext.kubeflow.bundle.needed_packages import Requirements
from kale_ext.kubeflow.bundle.package_pins import KernelPackages
from kale_ext.kubeflow.bundle.warnings import (
    task_warnings,
    variables_set_here,
)
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.secret_parameters import without_secret_defaults
from kale_ext.kubeflow.compiler.tasks import PodBundle, PodTask, tasks_of
from kale_ext.libraries.known import changed_by_import
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import CodeSpan, Part, Plan
from kale_ext.model.pod import PodJob, SharedPodConfig
from kale_ext.model.traces import Traces
from kale_ext.worker.pod.folder_index import FolderIndex

_LOG = logging.getLogger(__name__)
_NUMBERED_CELL_ID = re.compile(r"(^|/)cell-\d+x*$")
_OUTPUT_HISTORY_NAME = re.compile(r"_\d+")


@dataclass(frozen=True, slots=True)
class BuildContext:
    """What building a bundle takes from the machine on which the notebook is compiled."""

    notebook: Path
    packages: KernelPackages
    parse: ReferenceParser
    traces: Mapping[str, Traces] = field(default_factory=dict)
    """By part, the traces of the last local run."""
    root: Path | None = None
    """A folder outside which no file is read."""
    manifests: Mapping[str, Manifest] = field(default_factory=dict)
    """By part, the manifest of the last local run."""

    @property
    def folder(self) -> Path:
        return self.notebook.parent


@dataclass(slots=True)
class _Accumulated:
    """The requirements and files of a job together with all jobs upstream of it."""

    pins: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    missing_files: dict[str, str] = field(default_factory=dict)
    """Names and patterns of the files that are not packed, each with why."""


def bundle_of(plan: Plan, config: CompileConfig, context: BuildContext) -> PodBundle:
    """The plan's tasks, each with the packages and files that its pod needs."""
    return _BundleBuilder(plan, config, context).bundle()


class _BundleBuilder:
    """Chooses the files for the whole package, then completes the tasks in the order in which they run."""

    def __init__(self, plan: Plan, config: CompileConfig, context: BuildContext) -> None:
        self._plan = plan
        self._config = config
        self._context = context
        self._on_volume = config.is_mounted(context.folder)
        self._code = JobCode(plan, context.parse)
        self._requirements = Requirements(plan, self._code, context.packages)
        sources = context.packages.source_folders
        self._finder = FileFinder(plan, context.folder, self._code, sources, context.traces, context.root)
        self._dependencies = {part.id: self._finder.dependencies_of(part) for part in plan.parts}
        # A pattern that matches nothing is kept, so that the archive reports it.
        self._listed = [
            listed
            for listed in self._finder.listed(config.files)
            if not listed.files or self._must_pack(listed)
        ]
        self._secrets = KnownSecrets(plan, context.folder)
        confidential = ConfidentialFiles(context.notebook, self._secrets.values)
        self._archive = FileArchive(context.root, confidential, is_stored=bool(config.store))
        self._cache_rules = CacheRules(plan, config, context.folder, context.manifests)
        self._accumulated: dict[str, _Accumulated] = {}
        self._diagnostics: list[Diagnostic] = []
        self._keeps_times = any(
            references.attributes & {"getmtime", "st_mtime", "st_mtime_ns"}
            for of_part in self._dependencies.values()
            for references in of_part.references
        )
        self._imported_names = {
            name for replayable in filter(is_import, plan.replayables) for name in replayable.binds
        }
        self._cell_ids = {} if config.local_run else _stable_cell_ids(plan)
        # Execution counts are dropped if possible: with them, a cell that is added to one step would change
        # the tasks of all steps below it.
        self._keeps_counts = config.local_run or any(map(_may_read_history, plan.parts))

    def bundle(self) -> PodBundle:
        config, packages = self._config, self._context.packages
        if not config.local_run:
            self._diagnostics += [*self._secrets.check_code(), *self._secrets.default_notes()]
        self._choose_files()
        bare_tasks = tasks_of(self._plan, config.base_image, f"python:{packages.python}")
        tasks = [self._complete(task) for task in bare_tasks]
        diagnostics = dict.fromkeys(
            [
                *self._missing_packages(),
                *self._archive.diagnostics,
                *self._diagnostics,
                *self._cache_rules.notes,
            ]
        )
        files = sorted(self._archive.files)
        shared, index = self._shared_config(), self._folder_index()
        confidential = self._archive.confidential_files()
        return PodBundle(tasks, shared, packages.package_index, files, list(diagnostics), index, confidential)

    def _folder_index(self) -> FolderIndex | None:
        """The index of the notebook's folder, if pods lack that folder and may look for more than they get.

        Every task takes it, so a new file beside the notebook empties Kubeflow's cache.
        """
        parts = self._dependencies.values()
        may_look = bool(self._cache_rules.acting) or any(map(may_compute_paths, parts))
        if self._config.local_run or self._on_volume or not may_look:
            return None
        survey = FolderSurvey(self._context.folder, self._context.root, parts, self._finder.generated.is_made)
        return survey.index(self._archive.files)

    def _choose_files(self) -> None:
        """Fill the archive. Room is limited, so code comes first, then the files that are surely opened."""
        self._archive.add_listed(self._listed)
        found = [dependency for of_part in self._dependencies.values() for dependency in of_part.found]
        # A file goes before the folder that it is in, as a folder without room is refused with all its files.
        found.sort(key=lambda each: (not each.is_code, not each.is_certain, len(each.files) > 1))
        for dependency in filter(self._must_pack, found):
            self._archive.add(dependency)

    def _must_pack(self, dependency: FileDependency) -> bool:
        """Whether a task would lack these files unless they are in the package."""
        if self._config.local_run:
            return False
        return not all(map(self._config.is_mounted, dependency.files.values()))

    def _missing_packages(self) -> list[Diagnostic]:
        if not self._config.installs:
            return []
        in_modules = [snippet for of_part in self._dependencies.values() for snippet in of_part.in_modules]
        snippets = [*self._code.all_snippets, *in_modules]
        return list(self._requirements.missing(snippets, self._finder.own_modules))

    def _shared_config(self) -> SharedPodConfig:
        return SharedPodConfig(
            replayables=tuple(
                replace(replayable, span=self._stable_span(replayable.span))
                for replayable in without_secret_defaults(self._plan)
            ),
            ordered_random=self._plan.ordered_random,
            imports=self._requirements.of_replayables,
            installs=self._config.installs,
            pip_options=self._config.pip_options,
            mounts=tuple(volume.mount for volume in self._config.volumes),
            folder=str(self._context.folder) if self._on_volume else "",
            secret_variables=self._plan.secret_variables(),
        )

    def _complete(self, task: PodTask) -> PodTask:
        """The task with its packages, files and caching. Every upstream task must have been completed."""
        job = task.job
        dependencies = [self._dependencies[part.id] for part in job.parts]
        upstream = self._upstream_of(job)
        pins: set[str] = set()
        for of_part in dependencies:
            pins |= self._requirements.of(
                of_part.part, of_part.references, self._finder.own_modules, upstream.pins
            )

        needed = list(self._listed)
        for of_part in dependencies:
            needed += filter(self._must_pack, of_part.found)
        new_files: set[str] = set()
        if job.parts and not self._config.local_run:
            names = {name for dependency in needed for name in dependency.files}
            new_files = (names & self._archive.files.keys()) - upstream.files
        missing = {name: why for each in needed for name, why in self._archive.missing_of(each).items()}

        total = _Accumulated(
            upstream.pins | pins, upstream.files | new_files, upstream.missing_files | missing
        )
        self._accumulated[job.name] = total
        _LOG.debug("Task '%s' needs packages %s and files %s", task.title, sorted(pins), sorted(new_files))
        job = replace(
            job,
            install=tuple(sorted(pins)),
            for_inputs=tuple(sorted(upstream.pins - pins)) if job.parts else (),
            folders=tuple(sorted({name for part in job.parts for name in self._existing_folders(part)})),
            left_behind=dict(sorted(total.missing_files.items())) if job.parts else {},
            variables=() if self._config.local_run else variables_set_here(dependencies),
            exports={part.id: name for part in job.parts if (name := self._last_name(part))},
            parts=tuple(self._trimmed_part(part, total.pins, job.gives) for part in job.parts),
        )

        python = self._context.packages.python
        self._diagnostics += task_warnings(task, dependencies, self._config, python, self._on_volume)
        paths = {name: self._archive.files[name] for name in new_files}
        files = archive_of(paths.items(), self._keeps_times, bool(self._config.store)) if paths else b""
        return self._cache_rules.apply(replace(task, job=job, files=files), dependencies, bool(missing))

    def _upstream_of(self, job: PodJob) -> _Accumulated:
        upstream = _Accumulated()
        for name in job.after:
            earlier = self._accumulated[name]
            upstream.pins |= earlier.pins
            upstream.files |= earlier.files
            upstream.missing_files |= earlier.missing_files
        return upstream

    def _stable_span(self, span: CodeSpan) -> CodeSpan:
        """The span with a cell id and a count that stay the same when a cell is added to another step."""
        return replace(
            span,
            cell=self._cell_ids.get(span.cell, span.cell),
            # A digest of a parameters cell would let a reader try out passwords.
            cell_digest="" if span.cell in self._secrets.cells else span.cell_digest,
            count=span.count if self._keeps_counts else 0,
        )

    def _trimmed_part(self, part: Part, pins: set[str], gives: tuple[str, ...]) -> Part:
        """The part without what a pod does not use, and what would change with an edit to another step.

        Kubeflow's cache goes by a task's source, in which the part stands.
        """
        mentioned = set(part.reads)
        for references in self._dependencies[part.id].references:
            mentioned.update(path.partition(".")[0] for path in references.imports)
            mentioned |= references.names | references.attributes
        return replace(
            part,
            code_spans=tuple(map(self._stable_span, part.code_spans)),
            saves=tuple(name for name in part.saves if name in gives or name not in self._imported_names),
            code="",
            effects_after=(),
            rebinds=(),
            files=(),
            overwrites=(),
            imported_above=tuple(
                path for path in part.imported_above if self._matters(path, pins, mentioned)
            ),
        )

    def _matters(self, imported: str, pins: set[str], mentioned: set[str]) -> bool:
        """Whether an earlier part's import may affect a part that has these pins and mentions these names."""
        package, *submodules = imported.split(".")
        if package not in mentioned and not pins & self._requirements.pins([imported]):
            return False
        return changed_by_import(imported) != set() or not submodules or submodules[0] in mentioned

    def _last_name(self, part: Part) -> str | None:
        """The variable that stands alone on a step's last line. It becomes an output of the task."""
        written = [snippet for snippet in self._code.own_snippets(part) if snippet.span.source.strip()]
        return written[-1].references.last_name if written and part.kind == "step" else None

    def _existing_folders(self, part: Part) -> Iterator[str]:
        """The folders beside the notebook that the part's paths lead into, and that its pod must create.

        A folder that the notebook makes itself is left out: it is there only because of an earlier run.
        """
        words_near_mkdir: set[str] = set()
        for snippet in self._code.all_snippets:
            if snippet.references.attributes & {"mkdir", "makedirs"}:
                words_near_mkdir.update("/".join(snippet.references.texts).split("/"))
        for name in {os.path.dirname(pattern.partition("*")[0]) for pattern in part.files}:
            is_made = not words_near_mkdir.isdisjoint(name.split("/"))
            is_made = is_made or any(name in traces.output_files for traces in self._context.traces.values())
            if (
                name
                and not is_made
                and not os.path.isabs(name)
                and os.path.isdir(self._context.folder / name)
            ):
                yield name


def _may_read_history(part: Part) -> bool:
    """Whether the part may read IPython's input or output history, which goes by execution counts."""
    return bool(part.inputs_above) or part.reads_all or any(map(_OUTPUT_HISTORY_NAME.fullmatch, part.reads))


def _stable_cell_ids(plan: Plan) -> dict[str, str]:
    """New ids, counted within each part, for the cells that have no id of their own.

    Such cells are numbered through the notebook, and those numbers change when a cell is added above.
    """
    owners = [("the shared cells", replayable.span) for replayable in plan.replayables]
    owners += [(part.id, span) for part in plan.parts for span in part.code_spans]
    ids: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for owner, span in owners:
        if span.cell not in ids and _NUMBERED_CELL_ID.search(span.cell):
            counts[owner] += 1
            ids[span.cell] = f"{counts[owner]} of {owner}"
    return ids
