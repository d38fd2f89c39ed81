"""What each part of a run depended on, by the run's plan and by what the run recorded."""

import ast
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.model.manifest import Manifest, Segment, reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, ReplayableStatement
from kale_ext.model.traces import listing_of
from kale_ext.runs.cache.imports import imports_of
from kale_ext.runs.freshness.recorded_run import RecordedRun

_PURE_BUILTINS = {
    each.__name__
    for each in (abs, bool, dict, float, int, len, list, max, min, print, range, round, str, sum, tuple)
}


@dataclass(slots=True)
class Context:
    """What the code above a part has left for it. `add` goes down the notebook."""

    parameters: dict[str, str]
    state: NamespaceState = field(default_factory=NamespaceState)
    imports: frozenset[str] = frozenset()
    """The dotted paths that the shared cells import."""
    settings: tuple[str, ...] = ()
    """The digest of each other statement that every process replays, and of what that statement reads."""

    def add(self, entry: ReplayableStatement | Manifest) -> None:
        self.state.extend([entry], self.parameters)
        if isinstance(entry, ReplayableStatement) and entry.always_replay:
            if paths := imports_of(entry):
                self.imports = self.imports.union(paths)
            else:
                used = self.state.reach(entry.uses)
                self.settings += (entry.code, *map(self.state.stamp, used))


@dataclass(frozen=True, slots=True)
class Dependencies:
    """What one part took and gave in the run."""

    gave: Manifest
    """The part's manifest. If it did not succeed, one that has what the plan expected of it."""
    took: Manifest
    """Has all that the part read, or may have read, for `NamespaceState.conflict` to check."""
    imports: frozenset[str]
    settings: tuple[str, ...]
    sources: dict[str, None]
    """The ids of the parts above whose values, state or files it took."""
    later_writers: list[str]
    """The ids of the parts below that wrote a file which it read."""


def in_order(
    parts: Sequence[Part], replayables: Sequence[ReplayableStatement]
) -> list[Part | ReplayableStatement]:
    items: list[Part | ReplayableStatement] = [*parts, *replayables]
    return sorted(items, key=lambda item: item.position)


def only_computes(part: Part) -> bool:
    """Whether a part is setup code that sets nothing up, such as `size = 2 * k` or `print(k)`."""
    if part.kind != "setup" or not part.code_spans:
        return False
    nodes = (
        node for span in part.code_spans for top in lower_cell(span.source).nodes for node in ast.walk(top)
    )
    return all(map(_is_plain, nodes))


def _is_plain(node: ast.AST) -> bool:
    match node:
        case ast.Call(function, _, keywords):
            return isinstance(function, ast.Name) and function.id in _PURE_BUILTINS and not keywords
        case ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
            return isinstance(context, ast.Load)
    return not isinstance(node, ast.stmt) or isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr)


def dependencies_in(
    run: RecordedRun, replayables: Sequence[ReplayableStatement], parameters: dict[str, str]
) -> dict[str, Dependencies]:
    """The dependencies of each part of a run, by its id."""
    manifests = {part.id: run.manifest(part) for part in run.snapshot.parts}
    writers: dict[str, list[str]] = {}
    for part_id, manifest in manifests.items():
        for path in manifest.traces.paths_written() if manifest and manifest.traces else ():
            for key in (path, listing_of(path)):
                writers.setdefault(key, []).append(part_id)
    context = Context(parameters)
    found: dict[str, Dependencies] = {}
    for item in in_order(run.snapshot.parts, replayables):
        if isinstance(item, ReplayableStatement):
            context.add(item)
            continue
        manifest = manifests[item.id]
        took = _taken(item, manifest, context.state)
        files = [each for path in _paths_taken(manifest) for each in writers.get(path, ()) if each != item.id]
        sources = (*_givers(took, context.state), *files)
        gave = manifest if manifest and not manifest.failure else _expected(item)
        found[item.id] = Dependencies(
            gave,
            took,
            context.imports,
            context.settings,
            dict.fromkeys(each for each in sources if each in found),
            [each for each in files if each not in found],
        )
        context.add(gave)
    return found


def _taken(part: Part, manifest: Manifest | None, state: NamespaceState) -> Manifest:
    """The part's inputs, as the run's own state has them. So an unedited notebook has no conflict."""
    took = Manifest(part.id, part.position, uses_unknown_libraries=True, read_every_variable=part.reads_all)
    names = [*part.reads, *part.deletes, *state.process_state_names()]
    if manifest:
        names += (*manifest.read_names, *manifest.updates)
        took.packages, took.traces = manifest.packages, manifest.traces
        took.uses_unknown_libraries = manifest.uses_unknown_libraries or not manifest.ran
        took.read_every_variable |= manifest.read_every_variable
    if took.uses_unknown_libraries:
        names += state.library_names()
    if took.read_every_variable:
        names += filter(str.isidentifier, state.names)
    took.read_names = {name: state.names.get(name) for name in names}
    took.read_segments = {key: state.stamp(key) for key in state.reach(took.read_names)}
    return took


def _givers(took: Manifest, state: NamespaceState) -> Iterator[str]:
    """The parts that bound, made or changed what a part took."""
    yield from (state.writers[name] for name in took.read_names if name in state.writers)
    for key in took.read_segments:
        yield from (each.part for each in (state.segments.get(key), state.moves.get(key)) if each)


def _paths_taken(manifest: Manifest | None) -> Iterator[str]:
    traces = manifest.traces if manifest else None
    for path in sorted({*traces.paths_read(), *traces.edited_files}) if traces else ():
        yield from (path, f"{path}{os.sep}") if not path.endswith(os.sep) else (path,)


def _expected(part: Part) -> Manifest:
    manifest = Manifest(part.id, part.position)
    for name in part.saves:
        key = manifest.segment_id(name)
        manifest.names[name], manifest.segments[key] = reference(key, 0), Segment(part.id, name, key)
    return manifest
