"""Lists what differs between a run and the last run before it that succeeded."""

import os
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from kale_ext.diagnosis.models import Change
from kale_ext.masking.names import is_masked
from kale_ext.model.plan import title_of
from kale_ext.model.run import RunRecord
from kale_ext.model.traces import UNKNOWN_STATE
from kale_ext.reports.run_reader import PastRun, read_past_run
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.run_signatures import RunSignatures
from kale_ext.util.file_state import ABSENT, NOT_A_FILE, holds

_MAX_OF_A_KIND = 12
_SHARED_CELLS = "(shared cells)"
"""The key of the shared cells' code in `PlanSnapshot.codes`."""


def changes_since_good_run(store: ProjectStore, record: RunRecord) -> tuple[str | None, list[Change]]:
    """The id of the last good run, and the changes since.

    A run that left steps out counts only if no whole run succeeded.
    """
    earlier = [run for run in store.runs() if run.status == "succeeded" and run.started < record.started]
    whole = (run for run in earlier if all(step.status != "skipped" for step in run.steps))
    if not earlier:
        return None, []
    good = next(whole, earlier[0])
    then, now = read_past_run(store, good), read_past_run(store, record)
    kinds = (
        _code(then, now),
        _parameters(then, now),
        _files(then, now, store.folder.parent),
        _packages(store.packages(good.id), store.packages(record.id), then),
    )
    return good.id, [change for kind in kinds for change in _at_most(list(kind))]


def _at_most(changes: list[Change]) -> list[Change]:
    """The first changes of one kind, and a count of the rest."""
    if len(changes) <= _MAX_OF_A_KIND + 1:
        return changes
    rest = changes[_MAX_OF_A_KIND:]
    return [*changes[:_MAX_OF_A_KIND], Change(rest[0].kind, "", f"And {len(rest)} more of this kind.")]


def _code(then: PastRun, now: PastRun) -> Iterator[Change]:
    old, new = then.snapshot.codes or {}, now.snapshot.codes or {}
    if not old or not new:
        return
    for name in {**new, **old}:
        title = title_of("(setup)" if name == _SHARED_CELLS else name)
        subject = f"{title[0].upper()}{title[1:]}"
        if name not in old or name not in new:
            yield Change("code", name, f"{subject} {'is new' if name in new else 'was removed'}.")
        elif old[name] != new[name]:
            ending = _first_edit(_lines(then, name), _lines(now, name))
            yield Change("code", name, f"{subject} was edited{ending}")


def _lines(run: PastRun, step: str) -> list[tuple[str, str]]:
    """Each line of a step's code, with the line's place."""
    snapshot = run.snapshot
    if step == _SHARED_CELLS:
        code_spans = [span for part in snapshot.parts if part.kind == "setup" for span in part.code_spans]
        code_spans += (replayable.span for replayable in snapshot.replayables if not replayable.is_parameter)
    else:
        code_spans = [span for part in snapshot.parts if part.step == step for span in part.code_spans]
    return [
        (line.strip(), f"{snapshot.titles.get(span.cell, 'a cell')}, line {number}")
        for span in code_spans
        for number, line in enumerate(span.source.splitlines(), span.line)
        if line.strip() and not line.lstrip().startswith("#")
    ]


def _first_edit(old: list[tuple[str, str]], new: list[tuple[str, str]]) -> str:
    """The end of a sentence that says where the first edit is.

    The line is not quoted: it might hold a secret that has since been taken out.
    """
    if not old or not new:
        return "."
    edits = SequenceMatcher(None, [text for text, _ in old], [text for text, _ in new]).get_opcodes()
    for kind, _, _, start, _ in edits:
        if kind != "equal":
            return f", first at {new[min(start, len(new) - 1)][1]}."
    return "."


def _parameters(then: PastRun, now: PastRun) -> Iterator[Change]:
    good, record = then.record, now.record
    stored = [run.snapshot.parameters or {} for run in (then, now)]
    for name, value in record.parameters.items():
        if name not in good.parameters:
            yield Change("parameter", name, f"The parameter '{name}' is new: {value!r:.100}.")
        elif repr(good.parameters[name]) != repr(value):
            was = good.parameters[name]
            yield Change(
                "parameter", name, f"The parameter '{name}' was {was!r:.100}, and is {value!r:.100}."
            )
        elif all(is_masked(each.get(name, "")) for each in stored) and stored[0][name] != stored[1][name]:
            yield Change("parameter", name, f"The parameter '{name}' changed.")


def _files(then: PastRun, now: PastRun, folder: Path) -> Iterator[Change]:
    """The changes in the good run's input files.

    A step that fails records no file states, so its files are taken as they are now.
    """
    old, new = _inputs(then), _inputs(now)
    is_own = _is_own(then)
    for path, state in old.items():
        if state == NOT_A_FILE or path in (".", then.record.notebook):
            continue
        same = _is_same(state, new[path]) if path in new else None
        if same is not None:
            is_gone = new[path] == ABSENT
        elif not is_own and ("*" in path or not (folder / path).resolve().is_relative_to(folder.resolve())):
            continue  # Someone else's record must not choose which of this machine's files are read.
        else:
            same = _still_holds(state, folder / path)
            is_gone = not os.path.lexists(folder / path)
        if not same:
            yield _file_change(path, was_absent=state == ABSENT, is_gone=is_gone)


def _file_change(path: str, was_absent: bool, is_gone: bool) -> Change:
    if was_absent:
        how = "is new"
    elif is_gone and "*" not in path:
        how = "is gone"
    else:
        how = "has changed"
    if path.endswith(".py"):
        return Change("code", path, f"The module {path} {how}.")
    return Change("data", path, f"The file {path} {how}.")


def _is_own(run: PastRun) -> bool:
    """Whether the run's manifests are signed with this user's key."""
    files = [part.attempt.manifest_file for part in run.parts.values() if part.manifest]
    signatures = RunSignatures(files[0].parents[1]) if files else None
    with suppress(OSError):
        return not signatures or all(signatures.is_signed(file, file.read_bytes()) for file in files)
    return False


def _inputs(run: PastRun) -> dict[str, str]:
    """The states of the files that the run read and did not write itself, by path."""
    found: dict[str, str] = {}
    made: set[str] = set()
    for part in run.parts.values():
        traces = part.manifest.traces if part.manifest else None
        if traces:
            made.update(traces.output_files)
            known = {path: state for path, state in traces.input_files.items() if state != UNKNOWN_STATE}
            found = known | found
    return {path: state for path, state in sorted(found.items()) if path not in made}


def _is_same(old: str, new: str) -> bool | None:
    """Whether two file states agree. None if they describe different aspects of the file."""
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
    """The changes in installed packages. Those that the notebook imports come first."""
    if not old or not new:
        return
    traces = (part.manifest.traces for part in then.parts.values() if part.manifest)
    used = {module for found in traces if found for module in found.modules}
    told: set[tuple[str | None, str | None]] = set()
    for module in sorted({*old, *new}, key=lambda name: (name not in used, name)):
        was, now = old.get(module), new.get(module)
        if was != now and (was, now) not in told:
            told.add((was, now))
            if not was:
                text = f"{now} is new."
            elif not now:
                text = f"{was} is gone."
            else:
                text = f"{was} became {now}."
            yield Change("package", module, f"The package {text}")
