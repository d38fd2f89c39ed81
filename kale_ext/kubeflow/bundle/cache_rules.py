"""Decides which tasks Kubeflow may take from its cache.

Kubeflow's key has a task's image name, command, parameters and input artifacts, and a task that it skips has
no effects. So a task is cached only if nothing suggests that it depends on more, or does more. What the
rules here miss, the pod sees: `worker/pod/cached_results.py` refuses such a result in a later run.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from kale_ext.kubeflow.bundle.file_discovery import PartDependencies
from kale_ext.kubeflow.bundle.warnings import READS_VARIABLES, first_line
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.tasks import PodTask
from kale_ext.libraries.calls import function_effect, method_effect
from kale_ext.libraries.outside_effects import package_may_act
from kale_ext.model.clock_readings import CLOCKS
from kale_ext.model.code_references import words_in
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, Plan, ReplayableStatement
from kale_ext.model.pod import CacheConditions
from kale_ext.model.traces import TODAY, Traces
from kale_ext.resources.names import DISK, MEMORY, RUNTIME
from kale_ext.resources.quantities import seconds_in

_URL = re.compile(r"(?!file)[a-z][a-z0-9+]*://\S*")
_READS_CLOCK = CLOCKS | {"clock_gettime", "timeit", "uuid1"}
_TAKES_ENTROPY = frozenset({"uuid4", "urandom", "getrandom", "secrets", "SystemRandom"})
_FIXED_IMAGE = re.compile(r"python:3\.\d+[\w.-]*|.*@sha\d+:\w+")
"""An image that is named by its digest, or that brings only a Python, to which pods add pinned packages."""
_FIXED_PACKAGE = re.compile(r".*(==.*|@[0-9a-f]{40}\b.*)")
_OUTSIDE = re.compile(r"~|/(?!tmp/|dev/null)")

_TAG = "Tag it 'cache:enabled' or 'cache:1h' if an earlier result will do, and nothing need happen again."
_RUN = "If it does not, a local run shows that: run the notebook once, and compile again."


class CacheRules:
    """Decides for each task whether it is cached, and on what conditions. Ask in their running order."""

    def __init__(self, plan: Plan, config: CompileConfig, folder: Path, ran: Mapping[str, Manifest]) -> None:
        """`folder` is the notebook's. `ran` has, by part, the manifest of its last successful local run."""
        self._plan, self._config, self._folder = plan, config, folder
        self._on_volume = config.is_mounted(folder)
        self._new_mounts = [volume.mount for volume in config.volumes if volume.claim]
        independent = (part.id for part in plan.parts if plan.options_of(part).independent_effects)
        self.acting = {*plan.unseen_effects, *independent}
        """The parts that may have outside effects which analysis cannot name, whatever their order."""
        self._traces = {
            part.id: manifest.traces
            for part in plan.parts
            if (manifest := ran.get(part.id)) and manifest.traces and manifest.code == part.code
        }
        self._shown_repeatable = _shown_repeatable(plan, ran)
        self._uncached: set[str] = set()
        self.notes: list[Diagnostic] = []

    def apply(self, task: PodTask, dependencies: list[PartDependencies], lacks_files: bool) -> PodTask:
        """The task, cached or not. `lacks_files` says that it may open a file which is not in the package."""
        job = task.job
        is_off = task.options.cache is False or not self._config.cache or self._config.local_run
        follows = not self._uncached.isdisjoint(job.after)  # Its inputs are new artifacts in every run.
        if not (is_off or follows):
            code = _TaskCode(dependencies)
            untagged = _TaskCode([each for each in dependencies if not self._is_tagged(each.part)])
            causes = chain(self._unseen_inputs(task, code), self._risks(untagged, lacks_files))
            reason, remedy = next(causes, ("", ""))
            if not reason:
                job = replace(job, cache=self._conditions(task, code))
                return replace(task, job=job, options=replace(task.options, cache=True))
            message = f"Kubeflow will not cache '{task.title}' or what follows from it, as it {reason}."
            self.notes.append(Diagnostic("not-cached", "note", message, remedy, *first_line(task)))
        self._uncached.add(job.name)
        return replace(task, options=replace(task.options, cache=False))

    def _is_tagged(self, part: Part) -> bool:
        return bool(self._plan.options_of(part).cache)

    def _traces_of(self, code: "_TaskCode") -> list[Traces]:
        return [traces for part in code.parts if (traces := self._traces.get(part.id))]

    def _unseen_inputs(self, task: PodTask, code: "_TaskCode") -> Iterator[tuple[str, str]]:
        """The inputs that no key can hold, each as a reason and a remedy. No tag overrules these."""
        if any(not secret.variable.startswith("PIP_") for secret in task.options.secrets):
            yield "has a secret, whose value may change", "Give a secret only to the steps that need it."
        if not _FIXED_IMAGE.fullmatch(task.image):
            yield (
                f"has the image {task.image}, whose tag may move",
                "Name the image by its digest, as in NAME@sha256:DIGEST.",
            )
        for pin in task.job.install if self._config.installs else ():
            if not _FIXED_PACKAGE.fullmatch(pin):
                yield (
                    f"installs {pin.partition(' ')[0]} from a URL, where it may change",
                    "Install it in the kernel from an index, or from Git.",
                )
        used = (self._folder, *map(Path, self._paths_on_volumes(code)))
        if any(path.is_relative_to(mount) for path in used for mount in self._new_mounts):
            yield "may use a volume that each run makes anew", "Use a volume of the type 'pvc'."

    def _risks(self, code: "_TaskCode", lacks_files: bool) -> Iterator[tuple[str, str]]:
        """The ways in which some code may give another result or have an effect. A tag overrules these."""
        parts = [part.id for part in code.parts]
        for traces in self._traces_of(code):
            if traces.uncacheable_reason:
                seed = "Give it a seed." if traces.missing_seed else _TAG
                yield traces.uncacheable_reason, seed
            if TODAY in traces.variables:
                yield "reads the date", _TAG
        if self._paths_on_volumes(code):
            yield "may use files on a volume", _TAG
        if any(each.runs_programs for each in code.references):
            yield "runs a shell command or another program", _TAG
        if any(map(_URL.fullmatch, (*code.texts, *code.patterns))):
            yield "names a URL", _TAG
        if any(pattern.startswith("*") for pattern in code.patterns):
            yield "opens a computed path, which may be a URL", _TAG
        if (lacks_files and parts) or any(map(_OUTSIDE.match, code.patterns)):
            yield "uses a file that is not in the package", _TAG
        if not self.acting.isdisjoint(parts) or any(map(_may_use_a_service, code.dependencies)):
            yield "may use a database or a service, or have another outside effect", _TAG
        if code.reads_variables:
            yield "may read an environment variable", _TAG
        if not self._shown_repeatable.issuperset(parts):
            if code.reads_clock or any(part.measured for part in code.parts):
                yield "may read the clock", _RUN
            if call := next(filter(None, map(self._plan.unseeded_calls.get, parts)), code.entropy):
                yield f"may draw random numbers without a seed, in {call}", f"Give it a seed. {_RUN}"

    def _conditions(self, task: PodTask, code: "_TaskCode") -> CacheConditions:
        # Threads and devices can change a result. The other limits only decide whether there is one.
        limits = (each for each in task.options.limits.items() if each[0] not in (MEMORY, DISK, RUNTIME))
        # From 2.15 the names of a task's claims are in its key, and a new claim has a new name.
        unmounted = tuple(self._new_mounts)
        amounts = " ".join(f"{name}={amount}" for name, amount in sorted(limits))
        conditions = CacheConditions(_environment(task, self._config), amounts, unmounted)
        if not (tagged := tuple(part.id for part in code.parts if self._is_tagged(part))):
            return conditions
        ages = [age for part in task.job.parts if (age := self._plan.options_of(part).cache_age)]
        traced = self._traces_of(code)
        return replace(
            conditions,
            tagged=tagged,
            seconds=min(map(seconds_in, ages), default=0),
            has_date="today" in code.words | code.texts or any(TODAY in each.variables for each in traced),
            paths=tuple(sorted(self._paths_on_volumes(code))),
        )

    def _paths_on_volumes(self, code: "_TaskCode") -> set[str]:
        """The files and folders on the volumes that hold all which the code is expected to use there."""
        config = self._config
        if any(name.startswith(("*", "KALE_VOLUME_")) for name in code.patterns) or any(
            text.startswith("KALE_VOLUME_") for text in code.texts
        ):
            return {volume.mount for volume in config.volumes}
        names = {*code.patterns, *filter(os.path.isabs, code.texts)}
        names.update(name for each in code.dependencies for found in each.found for name in found.files)
        for traces in self._traces_of(code):
            names |= traces.paths_read() | traces.paths_written()
        starts = (os.path.dirname(name.partition("*")[0]) if "*" in name else name for name in names)
        paths = (start for start in starts if self._on_volume or os.path.isabs(start))
        return set(filter(config.is_mounted, (os.path.normpath(self._folder / path) for path in paths)))


class _TaskCode:
    """What the code that a task may run mentions, in the notebook and in the user's modules."""

    def __init__(self, dependencies: list[PartDependencies]) -> None:
        self.dependencies = dependencies
        self.parts = [of_part.part for of_part in dependencies]
        self.references = [each for of_part in dependencies for each in of_part.references]
        self.words = words_in(self.references)
        self.texts = {text for each in self.references for text in each.texts}
        self.patterns = [pattern for part in self.parts for pattern in part.files]
        self.reads_variables = not self.words.isdisjoint(READS_VARIABLES)
        self.reads_clock = bool(self.words & _READS_CLOCK or self.texts & {"now", "today"})
        # Analysis does not look into the user's modules, so it cannot tell whether those draw with a seed.
        in_modules = words_in(each.references for of_part in dependencies for each in of_part.in_modules)
        self.entropy = min(self.words & _TAKES_ENTROPY | in_modules & {"random"}, default="")


def _environment(task: PodTask, config: CompileConfig) -> str:
    """A digest of the settings that decide which environment variables a task's pod has."""
    options = task.options
    labels, annotations = (
        sorted((config.labels | options.labels).items()),
        sorted(options.annotations.items()),
    )
    volumes = [(volume.name, volume.mount, volume.variable) for volume in config.volumes]
    settings = (labels, annotations, options.secrets, volumes)
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:8]


def _shown_repeatable(plan: Plan, ran: Mapping[str, Manifest]) -> set[str]:
    """The parts that a local run saw to use neither clock nor entropy, with today's code and inputs."""
    state, shown = NamespaceState(), set()
    entries: list[ReplayableStatement | Part] = [*plan.replayables, *plan.parts]
    for entry in sorted(entries, key=lambda entry: entry.position):
        if isinstance(entry, ReplayableStatement):
            state.extend([entry], {})
            continue
        manifest = ran.get(entry.id)
        if not manifest or manifest.code != entry.code or state.conflict(manifest):
            continue
        state.extend([replace(manifest, position=entry.position)], {})
        if manifest.traces and not manifest.traces.uncacheable_reason:
            shown.add(entry.id)
    return shown


def _may_use_a_service(of_part: PartDependencies) -> bool:
    """Whether the part may reach outside in a way that `Plan.unseen_effects` leaves out.

    Those are pandas' SQL calls, code in a string, and what the user's modules do when they are imported.
    """
    imported = {path.partition(".")[0] for each in of_part.in_modules for path in each.references.imports}
    names = {name for each in of_part.references for name in each.names}
    words = names.union(*(each.attributes for each in of_part.references))
    return (
        any(map(package_may_act, imported))
        or not names.isdisjoint(("exec", "eval"))
        or any(
            function_effect(f"pandas.{word}").external or method_effect(word, "").external for word in words
        )
    )
