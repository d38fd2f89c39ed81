"""Finds a variable as it was on an edge, among the texts that a run recorded. Nothing is unpickled."""

from dataclasses import replace

from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.value_preview import ValuePreview
from kale_ext.reports.run_reader import PartRun, PastRun


def value_preview(past: PastRun, name: str, source: str, target: str | None = None) -> ValuePreview:
    """The variable as the step `target` took it from the step `source`, or else as `source` left it."""
    if past.missing_details:
        return ValuePreview(name, note=past.missing_details)
    givers = [part for part in past.snapshot.parts if part.step == source]
    givers = [part for part in givers if name in part.saves] or givers
    takers = [part.position for part in past.snapshot.parts if part.step == target and name in part.reads]
    taken_at = next((position for position in takers if givers and position > givers[0].position), None)
    givers = [part for part in givers if taken_at is None or part.position < taken_at]
    ended = [run for run in past.parts.values() if _has_ended_well(run)]
    if not givers or not any(run.part is givers[-1] for run in ended):
        return ValuePreview(name, note=f"Step '{source}' has no result in this run.")
    position = givers[-1].position if taken_at is None else taken_at - 1
    state = _state_after(past, ended, position)

    # A part records what it gave and what it took. One that changed the value through another name, or only
    # stored into it, has no record of it; then the next reader's counts, if that left the value as it was.
    seen = [run for run in ended if name in run.timings.values]
    above = [run for run in seen if run.part.position <= position]
    for run in (*above[-1:], *seen[len(above) :][:1]):
        if _version(_state_after(past, ended, run.part.position), name) == _version(state, name):
            found = _preview(run, name, state)
            if _version(_state_after(past, ended, givers[-1].position), name) == _version(state, name):
                return found
            changed = f"It changed after step '{source}', and is shown as '{target}' took it."
            return replace(found, note=f"{changed} {found.note}".strip())
    return ValuePreview(name, note=f"The run has no record of '{name}' at this point.")


def _has_ended_well(run: PartRun) -> bool:
    manifest = run.successful_manifest
    return bool(manifest and not manifest.missing_input) and run.step.status != "skipped"


def _state_after(past: PastRun, ended: list[PartRun], position: int) -> NamespaceState:
    manifests = [run.manifest for run in ended if run.manifest and run.part.position <= position]
    replayables = [each for each in past.snapshot.replayables if each.position <= position]
    return NamespaceState.of([*replayables, *manifests], {})


def _version(state: NamespaceState, name: str) -> object:
    """Something that differs between two states if the variable's value may."""
    stamps = {key: state.stamp(key) for key in state.reach([name])}
    return state.names.get(name), state.writers.get(name), stamps


def _preview(run: PartRun, name: str, state: NamespaceState) -> ValuePreview:
    kind, shape = run.timings.values[name]
    excerpt = run.timings.excerpts.get(name)
    if excerpt and (excerpt.text or excerpt.length is not None):
        note = ""
    elif excerpt:
        note = "Showing more could run the value's own code."
    elif unsaved := next(iter(state.unpicklable_segments([name]).values()), None):
        note = f"It is not shown, as it holds {unsaved.unpicklable_reason}, which cannot be saved."
    else:
        note = "The run recorded only its type and shape."
    return ValuePreview(name, kind, shape, excerpt, note)
