"""Fits out each task with what its pod lacks: packages, the user's modules and small files."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kale_ext.kubeflow.bundle.file_archive import FileArchive, archive_of, in_brief
from kale_ext.kubeflow.bundle.file_discovery import FileDependency, FileFinder
from kale_ext.kubeflow.bundle.job_code import JobCode, Reader, is_import
from kale_ext.kubeflow.bundle.kernel_packages import KernelPackages
from kale_ext.kubeflow.bundle.requirements import Requirements
from kale_ext.kubeflow.bundle.warnings import cautions, not_cached, why_not_cached
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.tasks import PodTask, tasks_of
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.plan import CodeSpan, Part, Plan
from kale_ext.model.pod import PackageIndex, SharedPodConfig
from kale_ext.model.traces import Traces
from kale_ext.runs.cache.keys import is_harmless_import

_NUMBERED = re.compile(r"(^|/)cell-\d+x*$")
_RESULT = re.compile(r"_\d+")


@dataclass(frozen=True, slots=True)
class BuildContext:
    """The machine on which the notebook is compiled."""

    folder: Path
    environment: KernelPackages
    read: Reader
    traces: Mapping[str, Traces] = field(default_factory=dict)
    """By part, from the last local run."""
    root: Path | None = None


@dataclass(frozen=True, slots=True)
class PodBundle:
    tasks: list[PodTask]
    shared: SharedPodConfig
    package_index: PackageIndex
    files: list[str]
    diagnostics: list[Diagnostic]


@dataclass(slots=True)
class _Held:
    """By a job and all before it."""

    pins: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    left_behind: set[str] = field(default_factory=set)


def bundle_of(plan: Plan, target: CompileConfig, origin: BuildContext) -> PodBundle:
    return _BundleBuilder(plan, target, origin).bundle()


class _BundleBuilder:
    def __init__(self, plan: Plan, target: CompileConfig, origin: BuildContext) -> None:
        self._plan, self._target, self._origin = plan, target, origin
        self._on_volume = target.is_mounted(origin.folder)
        self._code = code = JobCode(plan, origin.read)
        self._requirements = Requirements(plan, code, origin.environment)
        sources = origin.environment.source_folders
        self._search = FileFinder(plan, origin.folder, code, sources, origin.traces, origin.root)
        self._wants = {part.id: self._search.of(part) for part in plan.parts}
        listed = self._search.listed(target.files)
        self._listed = [want for want in listed if not want.files or self._must_travel(want)]
        self._luggage = FileArchive(origin.root)
        self._held: dict[str, _Held] = {}
        self._diagnostics: list[Diagnostic] = []
        attributes = {
            name for wants in self._wants.values() for each in wants.references for name in each.attributes
        }
        self._keeps_times = bool(attributes & {"getmtime", "st_mtime", "st_mtime_ns"})
        self._imported = {
            name for replayable in filter(is_import, plan.replayables) for name in replayable.binds
        }
        self._cells = {} if target.local_run else _lasting_ids(plan)
        # Otherwise a cell that is added to one step would change the tasks of all steps below it.
        self._keeps_counts = target.local_run or any(
            part.inputs_above or part.reads_all or any(map(_RESULT.fullmatch, part.reads))
            for part in plan.parts
        )

    def bundle(self) -> PodBundle:
        plan, target, environment = self._plan, self._target, self._origin.environment
        for want in self._listed:
            self._luggage.take_listed(want)
        found = [want for wants in self._wants.values() for want in wants.found]
        for want in sorted(filter(self._must_travel, found), key=lambda w: (not w.is_code, not w.is_sure)):
            self._luggage.take(want)
        image = target.base_image
        tasks = [self._fit(task) for task in tasks_of(plan, image, f"python:{environment.python}")]
        snippets = [*self._code.everything, *(s for wants in self._wants.values() for s in wants.in_modules)]
        missing = self._requirements.faults(snippets, self._search.own_modules) if target.installs else ()
        shared = SharedPodConfig(
            replayables=tuple(
                replace(replayable, span=self._span(replayable.span)) for replayable in plan.replayables
            ),
            ordered_random=plan.ordered_random,
            imports=self._requirements.of_replayables,
            installs=target.installs,
            pip_options=target.pip_options,
            mounts=tuple(volume.mount for volume in target.volumes),
            folder=str(self._origin.folder) if self._on_volume else "",
        )
        diagnostics = list(dict.fromkeys([*missing, *self._luggage.diagnostics, *self._diagnostics]))
        return PodBundle(tasks, shared, environment.package_index, sorted(self._luggage.carried), diagnostics)

    def _must_travel(self, want: FileDependency) -> bool:
        return not self._target.local_run and not all(map(self._target.is_mounted, want.files.values()))

    def _fit(self, task: PodTask) -> PodTask:
        job, before = task.job, [self._held[name] for name in task.job.after]
        held = self._held[job.name] = _Held(
            {pin for each in before for pin in each.pins},
            {name for each in before for name in each.files},
            {name for each in before for name in each.left_behind},
        )
        wants, own, pins = [self._wants[part.id] for part in job.parts], self._search.own_modules, set[str]()
        for part, each in zip(job.parts, wants, strict=True):
            pins |= self._requirements.of(part, each.references, own, held.pins)
        for_inputs = held.pins - pins
        held.pins |= pins
        found = [*self._listed, *(want for each in wants for want in each.found if self._must_travel(want))]
        names = {name for want in found for name in want.files} if job.parts else set()
        carried = self._luggage.carried
        fresh = (names & carried.keys()) - held.files if not self._target.local_run else set()
        held.files |= fresh
        left = [lost for want in found if (lost := self._luggage.left_of(want))]
        held.left_behind.update(name for lost in left for name in in_brief(lost))
        job = replace(
            job,
            install=tuple(sorted(pins)),
            for_inputs=tuple(sorted(for_inputs)) if job.parts else (),
            folders=tuple(sorted({name for part in job.parts for name in self._folders(part)})),
            left_behind=tuple(sorted(held.left_behind)) if job.parts else (),
            exports={part.id: name for part in job.parts if (name := self._last_name(part))},
            parts=tuple(self._part(part, held.pins, job.gives) for part in job.parts),
        )
        target, options = self._target, task.options
        self._diagnostics += cautions(task, wants, target, self._origin.environment.python, self._on_volume)
        reason = why_not_cached(task, wants, target, self._on_volume, lacks_files=bool(left))
        if reason and options.cache is None:
            options = replace(options, cache=False)
            self._diagnostics.append(not_cached(task, reason))
        files = archive_of(((name, carried[name]) for name in fresh), self._keeps_times) if fresh else b""
        return replace(task, job=job, options=options, files=files)

    def _span(self, span: CodeSpan) -> CodeSpan:
        return replace(
            span,
            cell=self._cells.get(span.cell, span.cell),
            count=span.count if self._keeps_counts else 0,
        )

    def _part(self, part: Part, pins: set[str], gives: tuple[str, ...]) -> Part:
        """Without what a pod does not use, and what would change with an edit to a step beside it."""
        named = {path.partition(".")[0] for each in self._wants[part.id].references for path in each.imports}
        named |= {
            name
            for each in self._wants[part.id].references
            for name in (*each.names, *each.attributes, *part.reads)
        }
        above = tuple(
            path
            for path in part.imported_above
            if (pins & self._requirements.pins([path]) or path.partition(".")[0] in named)
            and (not is_harmless_import(path) or named.issuperset(path.split(".")[1:2]))
        )
        code_spans = tuple(map(self._span, part.code_spans))
        keeps = tuple(name for name in part.saves if name in gives or name not in self._imported)
        return replace(
            part, code_spans=code_spans, saves=keeps, code="", files=(), overwrites=(), imported_above=above
        )

    def _last_name(self, part: Part) -> str | None:
        written = [snippet for snippet in self._code.own(part) if snippet.span.source.strip()]
        return written[-1].references.last_name if written and part.kind == "step" else None

    def _folders(self, part: Part) -> Iterator[str]:
        """One that the notebook makes itself is there only because it has been run."""
        makers = [
            s.references for s in self._code.everything if s.references.attributes & {"mkdir", "makedirs"}
        ]
        for name in {os.path.dirname(pattern.partition("*")[0]) for pattern in part.files}:
            is_made = any(set(name.split("/")) & set("/".join(each.texts).split("/")) for each in makers)
            is_made = is_made or any(name in traces.output_files for traces in self._origin.traces.values())
            if name and not is_made and not os.path.isabs(name) and os.path.isdir(self._origin.folder / name):
                yield name


def _lasting_ids(plan: Plan) -> dict[str, str]:
    """A notebook without cell ids has numbers for them, which change when a cell is added above."""
    owners = [("the shared cells", replayable.span) for replayable in plan.replayables]
    owners += [(part.id, span) for part in plan.parts for span in part.code_spans]
    ids: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for owner, span in owners:
        if span.cell not in ids and _NUMBERED.search(span.cell):
            counts[owner] += 1
            ids[span.cell] = f"{counts[owner]} of {owner}"
    return ids
