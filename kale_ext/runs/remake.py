"""Makes the values again that a past run did not save, by running their parts in a new process.

The parts take the run's code, parameters and saved values. They are held before any outside effect.
"""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from kale_ext.executors.base import ExecutorContext, Process
from kale_ext.executors.kernel import find_kernel
from kale_ext.executors.local.executor import LocalExecutor
from kale_ext.masking.names import is_masked
from kale_ext.model.changes import first_change
from kale_ext.model.errors import UsageError
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part, ReplayableStatement, title_of
from kale_ext.model.resources import Allocation
from kale_ext.model.task import SavingRules, Task
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs, has_file
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.signing import digest_key
from kale_ext.store.unsaved_variables import is_unsaved, parts_to_repeat
from kale_ext.store.variables import SavedVariables, not_remade
from kale_ext.util.installed_files import forget_states

_LAST_PART = "(saving)"


@contextmanager
def with_large_values(
    notebook: Path, saved: SavedVariables, names: Collection[str]
) -> Iterator[SavedVariables]:
    """`saved`, with those of these variables that were too large to save, until the context ends.

    Raises UsageError with the reason if they might not come out as they were.
    """
    large = list(saved.state.large_segments(names, for_loading=True))
    if not large:
        yield saved
        return
    with _remaker(notebook, saved, large) as remaker:
        yield remaker.run()


def run_code(notebook: Path, saved: SavedVariables, code: str, remade: str | None = None) -> None:
    """Run our own code in a new process of a run's kernel. Raises UsageError if it does not finish.

    The variable `remade` is made again there first. Without one, the process has nothing of the run's.
    """
    if not remade:
        saved = replace(saved, manifests=[], replayables=[])
    with _remaker(notebook, saved, [remade] if remade else []) as remaker:
        remaker.run_code(code)


@contextmanager
def _remaker(notebook: Path, saved: SavedVariables, names: list[str]) -> Iterator["_Remaker"]:
    saved.require_trust()
    kernel = find_kernel(saved.snapshot.kernel, notebook.parent)
    with (
        tempfile.TemporaryDirectory(prefix="kale-ext-", ignore_cleanup_errors=True) as folder,
        closing(LocalExecutor(kernel, notebook.parent, ())) as executor,
    ):
        yield _Remaker(ProjectStore(notebook), notebook.parent, saved, names, executor, Path(folder))


def load_step_with_large_values(
    notebook: str, run_id: str, step: str, before: bool, trusted_digests: list[str]
) -> None:
    """In a kernel, do what `load_step` does, and make the values again that were too large to save."""
    from kale_ext.worker.load_into_kernel import load_step

    load_step(notebook, run_id, step, before, trusted_digests, with_large_values)


class _Remaker:
    """Runs the parts that made some variables, and then a part without code, which saves them."""

    def __init__(
        self,
        store: ProjectStore,
        notebook_folder: Path,
        saved: SavedVariables,
        names: list[str],
        executor: LocalExecutor,
        folder: Path,
    ) -> None:
        self._store = store
        self._notebook_folder = notebook_folder
        self._saved = saved
        self._names = names
        self._executor = executor
        self._folder = folder
        self._blobs = (folder / "blobs", store.blobs)
        self._manifests = {manifest.part: manifest for manifest in saved.manifests}
        self._reports: SimpleQueue[Process] = SimpleQueue()

    def run(self) -> SavedVariables:
        saved = self._saved
        process = self._process_after(saved.makers_of(self._names))
        names, end = tuple(self._names), self._end()
        last = Part(_LAST_PART, end, "setup", "(setup)", (), reads=names, saves=names)
        others = tuple(saved.state.names.keys() - names)
        self._run(process, last, SavingRules(kept=names, left_unsaved=()), "", others)
        state = self._state_above(end + 1)
        steps = saved.steps | {_LAST_PART: last.step}
        return replace(saved, state=state, steps=steps, blobs=Blobs(self._blobs))

    def run_code(self, code: str) -> None:
        """Run the code as a last part, which reads the variables and is not held."""
        saved = self._saved
        makers = [maker for name in self._names for maker in parts_to_repeat(saved, name)]
        if reason := saved.why_unrepeatable(makers):
            raise self._refusal(reason)
        process = self._process_after(makers)
        position = makers[-1].position + 1 if self._is_unsaved() else self._end()
        last = Part(_LAST_PART, position, "setup", "(setup)", (CodeSpan("", code),), reads=tuple(self._names))
        self._run(process, last, SavingRules(), "", tuple(saved.state.names), hold=False)

    def _end(self) -> int:
        entries: list[ReplayableStatement | Manifest] = [*self._saved.manifests, *self._saved.replayables]
        return 1 + max((each.position for each in entries), default=0)

    def _is_unsaved(self) -> bool:
        return any(is_unsaved(self._saved, name) for name in self._names)

    def _process_after(self, makers: list[Manifest]) -> Process:
        """A new process in which these parts have run again."""
        saved = self._saved
        for earlier in makers:
            if any(map(is_masked, earlier.read_segments.values())):
                raise self._refusal(
                    f"{self._title(earlier.part)} reads a secret parameter, which is never stored"
                )
            self._check_inputs(earlier)
            self._fetch_inputs(earlier)
        self._executor.open(ExecutorContext(self._folder, self._reports.put, lambda notice: None))
        process = self._executor.start(Allocation({}))
        parts = {part.id: part for part in saved.snapshot.parts}
        for earlier in makers:
            self._repeat(process, parts[earlier.part], earlier)
        return process

    def _refusal(self, reason: str) -> UsageError:
        if not self._names:
            return UsageError(f"The notebook's kernel could not load the value: {reason}.")
        return UsageError(not_remade(self._names[0], reason, not self._is_unsaved()))

    def _title(self, part: str) -> str:
        return title_of(self._saved.steps[part]) if part in self._saved.steps else "the code that saves it"

    def _check_inputs(self, earlier: Manifest) -> None:
        """Raise UsageError if a file or a package that a part used has changed."""
        assert earlier.traces
        title = self._title(earlier.part)
        for name in self._unrecorded_variables(earlier) if self._is_unsaved() else ():
            subject = f"the environment variable {name}" if name.isidentifier() else "the environment"
            raise self._refusal(f"{title} read {subject}, and the run did not record what that was")
        forget_states()
        if change := first_change(replace(earlier.traces, output_files={}), self._notebook_folder):
            what = f"{change.path}, which {title} read, has changed"
            raise self._refusal(what if change.path else f"for {title}, {change.reason}")
        installed = self._executor.packages(tuple(earlier.traces.search_path))
        releases = self._store.packages(self._saved.record.id)
        for module in earlier.traces.modules:
            if module in releases and installed.get(module) != releases[module]:
                raise self._refusal(f"the package {module} has changed")

    def _unrecorded_variables(self, earlier: Manifest) -> list[str]:
        """The environment variables that the user's code read, and an older release did not record."""
        assert earlier.traces
        names = sorted(set(earlier.traces.variables) - earlier.environment.keys())
        code = list(self._saved.snapshot.cells.values())
        for path in earlier.traces.sources if names else ():
            with suppress(OSError):
                code.append((self._notebook_folder / path).read_text(errors="replace"))
        return [name for name in names if not name.isidentifier() or any(name in text for text in code)]

    def _fetch_inputs(self, earlier: Manifest) -> None:
        """Bring what a part loads from the run's remote store, if it has one."""
        if location := self._saved.record.store:
            from kale_ext.store.remote import fetch_blobs

            state = self._state_above(earlier.position)
            keys = set(state.reach(earlier.read_names, for_loading=True))
            digests = [each for key in keys & state.segments.keys() for each in state.segments[key].blobs]
            digests += (state.moves[key].table or "=" for key in keys & state.moves.keys())
            fetch_blobs(location, list(filter(has_file, digests)), self._store.blobs)

    def _repeat(self, process: Process, part: Part, earlier: Manifest) -> None:
        """Run a part so that it takes and saves what it did before."""
        reads = (*part.reads, *filter(str.isidentifier, earlier.read_names))
        saves = (*part.saves, *earlier.values_given())
        part = replace(part, reads=tuple(dict.fromkeys(reads)), saves=tuple(dict.fromkeys(saves)))
        unsaved = [key for key, segment in earlier.segments.items() if segment.too_large]
        unsaved += (key for key, move in earlier.moves.items() if move.is_assumed)
        dropped = {key for key, move in earlier.moves.items() if move.table is None}
        dead = tuple(self._state_above(part.position).leading_to(dropped))
        # One of these may be wanted, and only another name for what the part changes.
        part = replace(part, reads=tuple(dict.fromkeys((*part.reads, *set(dead).intersection(self._names)))))
        manifest = self._run(process, part, SavingRules(left_unsaved=tuple(unsaved)), earlier.saved_as, dead)
        title = self._title(part.id)
        if manifest.traces and manifest.traces.uncacheable_reason:
            raise self._refusal(
                f"{title} {self._saved.snapshot.with_cell_titles(manifest.traces.uncacheable_reason)}"
            )
        then, now = earlier.traces, manifest.traces
        if then and now and then.folder not in ("", now.folder) and (then.uses_folder or then.nearby):
            raise self._refusal(f"the notebook's folder was moved, and {title} may depend on where it is")
        for name, digest in manifest.environment.items():
            if earlier.environment.get(name, digest) != digest:
                subject = f"the environment variable {name}" if name.isidentifier() else "the environment"
                raise self._refusal(f"{subject} has changed")

    def _state_above(self, position: int) -> NamespaceState:
        entries: list[ReplayableStatement | Manifest] = [*self._saved.replayables, *self._manifests.values()]
        above = (entry for entry in entries if entry.position < position)
        return NamespaceState.of(above, self._saved.snapshot.parameters or {})

    def _run(
        self,
        process: Process,
        part: Part,
        rules: SavingRules,
        saved_as: str,
        dead: tuple[str, ...] = (),
        hold: bool = True,
    ) -> Manifest:
        attempt = Attempt(self._folder / str(part.position))
        parameters = self._saved.snapshot.parameters or {}
        process.send(
            Task(
                part=part,
                replayables=tuple(each for each in self._saved.replayables if each.position < part.position),
                # No part that is repeated reads a secret parameter.
                parameters={name: "None" if is_masked(text) else text for name, text in parameters.items()},
                digest_key=digest_key(),
                state=self._state_above(part.position),
                blobs=tuple(map(os.fspath, self._blobs)),
                folder=os.fspath(attempt.folder),
                ordered_random=self._saved.snapshot.ordered_random,
                dead_variables=dead,
                traced=True,
                place="main",
                hold=hold,
                first_unfinished=part.position,
                saved_as=saved_as,
                saving=rules,
            )
        )
        title = self._title(part.id)
        while not (manifest := attempt.manifest()):
            if process.is_held:
                raise self._refusal(f"{title} would have an effect outside the notebook")
            if process.ended.is_set():
                raise self._refusal(f"the process that ran {title} ended")
            self._reports.get()
        if manifest.failure:
            raise self._refusal(f"{title} now fails ({manifest.failure.message})")
        if manifest.missing_input:
            raise self._refusal(f"{title} needs what the run did not save")
        self._manifests[part.id] = manifest
        return manifest
