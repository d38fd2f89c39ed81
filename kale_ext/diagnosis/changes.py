"""What is different from the last run that succeeded."""

import os
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from kale_ext.diagnosis.models import Change
from kale_ext.model.plan import title_of
from kale_ext.model.run import RunRecord
from kale_ext.reports.run_reader import PastRun, read_past_run
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.util.file_state import ABSENT, NOT_A_FILE, holds

_MAX_OF_A_KIND = 12


def changes_since_good_run(home: ProjectStore, record: RunRecord) -> tuple[str | None, list[Change]]:
    """That run's id, and the changes. A run that left steps out does not count if a whole one does."""
    earlier = [run for run in home.runs() if run.status == "succeeded" and run.started < record.started]
    whole = (run for run in earlier if all(step.status != "skipped" for step in run.steps))
    if not (good := next(whole, earlier[0] if earlier else None)):
        return None, []
    then, now = read_past_run(home, good), read_past_run(home, record)
    kinds = (
        _code(then, now),
        _parameters(good, record),
        _files(then, now, home.folder.parent),
        _packages(home.packages(good.id), home.packages(record.id), then),
    )
    return good.id, [change for kind in kinds for change in _at_most(list(kind))]


def _at_most(changes: list[Change]) -> list[Change]:
    if len(changes) <= _MAX_OF_A_KIND + 1:
        return changes
    rest = changes[_MAX_OF_A_KIND:]
    return [*changes[:_MAX_OF_A_KIND], Change(rest[0].kind, "", f"And {len(rest)} more of this kind.")]


def _code(then: PastRun, now: PastRun) -> Iterator[Change]:
    old, new = then.snapshot.codes or {}, now.snapshot.codes or {}
    for name in {**new, **old} if old and new else ():
        title = title_of("(setup)" if name == "(shared cells)" else name)
        subject = f"{title[0].upper()}{title[1:]}"
        if name not in old or name not in new:
            yield Change("code", name, f"{subject} {'is new' if name in new else 'was removed'}.")
        elif old[name] != new[name]:
            yield Change(
                "code", name, f"{subject} was edited{_first_edit(_lines(then, name), _lines(now, name))}"
            )


def _lines(run: PastRun, step: str) -> list[tuple[str, str]]:
    """Each line of code, with its place."""
    snapshot, is_shared = run.snapshot, step == "(shared cells)"
    code_spans = [
        p
        for part in snapshot.parts
        if part.step == ("(setup)" if is_shared else step)
        for p in part.code_spans
    ]
    code_spans += (
        replayable.span for replayable in snapshot.replayables if is_shared and not replayable.is_parameter
    )
    return [
        (line.strip(), f"{snapshot.titles.get(span.cell, 'a cell')}, line {number}")
        for span in code_spans
        for number, line in enumerate(span.source.splitlines(), span.line)
        if line.strip() and not line.lstrip().startswith("#")
    ]


def _first_edit(old: list[tuple[str, str]], new: list[tuple[str, str]]) -> str:
    """Only the place: the line itself might hold a secret that has since been taken out."""
    edits = SequenceMatcher(None, [text for text, _ in old], [text for text, _ in new]).get_opcodes()
    for kind, _, _, start, _ in edits if old and new else ():
        if kind != "equal":
            return f", first at {new[min(start, len(new) - 1)][1]}."
    return "."


def _parameters(good: RunRecord, record: RunRecord) -> Iterator[Change]:
    for name, value in record.parameters.items():
        if name not in good.parameters:
            yield Change("parameter", name, f"The parameter '{name}' is new: {value!r:.100}.")
        elif repr(was := good.parameters[name]) != repr(value):
            yield Change(
                "parameter", name, f"The parameter '{name}' was {was!r:.100}, and is {value!r:.100}."
            )


def _files(then: PastRun, now: PastRun, folder: Path) -> Iterator[Change]:
    """A step that fails leaves no record of its files' states, so those are taken as they are now."""
    old, new, is_own = _inputs(then), _inputs(now), _is_own(then)
    for path, state in old.items():
        if state == NOT_A_FILE or path in (".", then.record.notebook):
            continue
        if path in new and (same := _is_same(state, new[path])) is not None:
            is_gone = new[path] == ABSENT
        elif not is_own and ("*" in path or not (folder / path).resolve().is_relative_to(folder.resolve())):
            continue  # Someone else's record must not choose which of this machine's files are read.
        else:
            same, is_gone = _still_holds(state, folder / path), not os.path.lexists(folder / path)
        if not same:
            how = "is new" if state == ABSENT else "is gone" if is_gone and "*" not in path else "has changed"
            is_module = path.endswith(".py")
            yield Change(
                "code" if is_module else "data", path, f"The {'module ' * is_module or 'file '}{path} {how}."
            )


def _is_own(run: PastRun) -> bool:
    files = [part.attempt.manifest_file for part in run.parts.values() if part.manifest]
    signatures = RunSignatures(files[0].parents[1]) if files else None
    with suppress(OSError):
        return not signatures or all(signatures.cover(file, file.read_bytes()) for file in files)
    return False


def _inputs(run: PastRun) -> dict[str, str]:
    """What the run found and did not make itself."""
    found: dict[str, str] = {}
    made: set[str] = set()
    for part in run.parts.values():
        if part.manifest and (traces := part.manifest.traces):
            made.update(traces.output_files)
            found = traces.input_files | found
    return {path: state for path, state in sorted(found.items()) if path not in made}


def _is_same(old: str, new: str) -> bool | None:
    """None if the two states tell of different aspects."""
    if old == new or ABSENT in (old, new):
        return old == new
    one, other = ({state.split()[0]: state.split()[1:] for state in each.split(";")} for each in (old, new))
    if "content" in one and "content" in other and "-" not in (one["content"][1], other["content"][1]):
        return one["content"][:2] == other["content"][:2]  # The rest only tells when it was written.
    shared = one.keys() & other.keys()
    return all(one[aspect] == other[aspect] for aspect in shared) if shared else None


def _still_holds(state: str, path: Path) -> bool:
    try:
        return holds(state, path)
    except ValueError:  # A damaged record shows no change.
        return True


def _packages(old: dict[str, str], new: dict[str, str], then: PastRun) -> Iterator[Change]:
    """Those that the notebook imports come first."""
    traces = (part.manifest.traces for part in then.parts.values() if part.manifest)
    used = {module for found in traces if found for module in found.modules}
    told: set[tuple[str | None, str | None]] = set()
    for module in sorted({*old, *new} if old and new else (), key=lambda name: (name not in used, name)):
        was, now = old.get(module), new.get(module)
        if was != now and (was, now) not in told:
            told.add((was, now))
            text = f"{was} became {now}." if was and now else f"{now} is new." if now else f"{was} is gone."
            yield Change("package", module, f"The package {text}")
