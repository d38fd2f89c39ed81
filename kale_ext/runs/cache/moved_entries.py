"""Decides whether a cache entry holds in a project that has been moved or cloned. See `store/moves.py`."""

import ast
import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.executors.installed_packages import environment_of, path_additions_of
from kale_ext.model.cache import CacheEntry
from kale_ext.model.origin import Origin
from kale_ext.model.plan import Part
from kale_ext.model.traces import Traces
from kale_ext.runs.cache.invalidation import Miss
from kale_ext.runs.cache.keys import digest
from kale_ext.runs.request import RunRequest
from kale_ext.store.attempt import STREAMS, Attempt
from kale_ext.store.blobs import Blobs, blobs_in
from kale_ext.store.installed_contents import InstalledContents
from kale_ext.store.moves import Move, NotMovableError, moved
from kale_ext.store.project import blobs_of

_USUAL_VARIABLES = ("cwd", "prefix", "executable", "filename", "pathname")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)


class MovedEntries:
    """Adapts entries to where one run's notebook, Python and home folder are."""

    def __init__(self, request: RunRequest, is_cluster: bool) -> None:
        folder, python = request.notebook.parent, request.kernel.python
        home = request.kernel.environment().get("HOME") or os.path.expanduser("~")
        user = os.getuid() if os.name == "posix" else 0
        machine = digest(platform.node(), platform.release(), platform.machine(), os.cpu_count(), user)
        links = digest(path_additions_of(python, home))
        self.origin = Origin(
            os.path.realpath(folder), environment_of(python), os.path.normpath(home), machine, links
        )
        self.installed = InstalledContents(request.project_store().folder)
        self._plan = request.plan
        self._folder = folder
        self._is_cluster = is_cluster
        self._verdicts: dict[str, Miss | None] = {}

    def adapted(self, entry: CacheEntry) -> CacheEntry | Miss:
        """The entry with the paths that its part would use now, or why it has no such form."""
        traces, then = entry.manifest.traces, entry.origin
        if not traces or not then:
            return entry
        if self._is_cluster:  # The workers' paths may not be ours.
            return (
                entry if then.is_at(self.origin) else Miss("folder", "the notebook or its Python was moved")
            )
        move = Move(traces, then, self.origin)
        try:
            manifest = replace(entry.manifest, traces=move.traces(self.installed))
        except NotMovableError as error:
            return Miss("folder", str(error))
        return replace(entry, manifest=manifest, restorable=move.renamed(entry.restorable))

    def miss(self, stored: CacheEntry, adapted: CacheEntry, part: Part, entry_folder: Path) -> Miss | None:
        """The miss if an entry that is otherwise good has an old path in it, or its code may read one."""
        traces, then = stored.manifest.traces, stored.origin
        if not traces or not then or self._is_cluster or then == self.origin:
            return None
        if stored.name not in self._verdicts:
            move, attempt = Move(traces, then, self.origin), Attempt(entry_folder)
            files = [*map(attempt.log, STREAMS), attempt.outputs_file, *entry_folder.glob("output-*")]
            segments = stored.manifest.segments.values()
            digests = {*blobs_in(stored.manifest), *(each for segment in segments for each in segment.blobs)}
            try:
                if words := then.telling_words(self.origin):
                    _check_code(self._code_of(part, adapted), words, then.folder if move.is_of_folder else "")
                move.check_contents(digests, Blobs([blobs_of(self._folder)]), files)
                self._verdicts[stored.name] = None
            except NotMovableError as error:
                self._verdicts[stored.name] = Miss("folder", str(error))
        return self._verdicts[stored.name]

    def _code_of(self, part: Part, entry: CacheEntry) -> Iterator[ast.AST]:
        """All the user's code that the part may have run."""
        plan, manifest = self._plan, entry.manifest
        above = [each for each in plan.replayables if each.position < part.position]
        own = [*part.code_spans, *(each.span for each in above if each.always_replay)]
        yield from (node for span in own for node in lower_cell(span.source).nodes)
        spans = [each.span for each in above]
        spans += (span for each in plan.parts if each.position < part.position for span in each.code_spans)
        statements = [node for span in spans for node in lower_cell(span.source).nodes]
        reached = {*manifest.read_names, *_names_not_only_called(statements)}
        for statement in statements:
            is_function = isinstance(statement, ast.FunctionDef) and not statement.decorator_list
            name = getattr(statement, "name", "")
            if not is_function or manifest.read_every_variable or name in reached:
                yield from (node for node in ast.walk(statement) if isinstance(node, _DEFINITIONS))
        yield from self._code_of_modules(manifest.traces or Traces())

    def _code_of_modules(self, traces: Traces) -> Iterator[ast.AST]:
        for name in (name for name in traces.input_files if name.endswith(".py")):
            with suppress(OSError, SyntaxError, ValueError, RecursionError):
                body = ast.parse((self._folder / name).read_bytes()).body
                is_unused = traces.sources.get(name, "").startswith("effects")
                yield from _effects_of(body) if is_unused else body


def _effects_of(body: list[ast.stmt]) -> list[ast.stmt]:
    """The code of a module that may reach a step which does not use the module. That is none, or all."""

    def only_binds(node: ast.stmt) -> bool:
        match node:
            case ast.Assign([ast.Name()]) | ast.AnnAssign(ast.Name()) | ast.Expr(ast.Constant()):
                return True
        return isinstance(node, (ast.Import, ast.ImportFrom, *_DEFINITIONS))

    return [] if all(map(only_binds, body)) else body


def _names_not_only_called(statements: Iterable[ast.AST]) -> set[str]:
    """The names whose values may be kept under other names, as `f` is in `g = partial(f, 1)`."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}


def _imported_from(nodes: list[ast.AST], words: dict[str, str]) -> dict[str, str]:
    """The names taken from modules that are among `words`, as by `from platform import node`."""
    return {
        each.asname or each.name: words[module]
        for node in nodes
        if isinstance(node, ast.ImportFrom) and (module := (node.module or "").rpartition(".")[2]) in words
        for each in node.names
    }


def _check_code(code: Iterable[ast.AST], words: dict[str, str], old_folder: str) -> None:
    """Raise NotMovableError if the code has one of `Origin.telling_words`, or spells out an old folder."""
    nodes = [node for top in code for node in ast.walk(top)]
    words = words | _imported_from(nodes, words)
    for node in nodes:
        match node:
            case ast.Constant(str(text)) if old_folder and old_folder in text:
                raise moved(f"has the old path {old_folder} in its code")
            case ast.Attribute(attr=word):
                pass
            case ast.Name(word) if word not in _USUAL_VARIABLES:
                pass
            # Any other import counts where its name is used.
            case ast.alias(word, other_name) if other_name or word in _USUAL_VARIABLES:
                word = word.rpartition(".")[2]
            case ast.Constant(str(word)) if word.startswith("_"):
                pass
            case _:
                continue
        if word in words:
            raise NotMovableError(words[word])
