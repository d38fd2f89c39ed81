"""Separates the failures that are root causes from those that followed from them."""

import re
from dataclasses import dataclass, replace

from kale_ext.diagnosis.evidence.models import Evidence, Incident
from kale_ext.diagnosis.facts import writes_file
from kale_ext.diagnosis.matcher import Match, Matcher
from kale_ext.diagnosis.models import Cause, ChainLink, Diagnosis, Unexplained
from kale_ext.diagnosis.rule_loader import Rule
from kale_ext.diagnosis.value_origin import OriginFinder

_FRAME = re.compile(r'File "<cell ([^>]*)>", line')
_STATUS_NOTICES = {
    "cancelled": "The run was cancelled.",
    "running": "It has not ended yet.",
    "unknown": "Nothing here shows a failure, or a success.",
}


@dataclass(slots=True)
class _MatchedIncident:
    """An incident, with its match and cause if a rule fits."""

    incident: Incident
    match: Match | None = None
    cause: Cause | None = None


def diagnose(evidence: Evidence, rules: list[Rule], slow: bool = False) -> Diagnosis:
    """Diagnose the evidence by the rules. With `slow`, the causes of slowness are added."""
    failures = []
    for incident in evidence.incidents:
        match, cause = Matcher(evidence, incident, rules).explain() or (None, None)
        failures.append(_MatchedIncident(incident, match, cause))
    roots = _roots(evidence, failures)
    causes = [root.cause for root in roots if root.cause]
    unexplained = [_unexplained(evidence, root.incident) for root in roots if not root.cause]
    began = {*(cause.step for cause in causes), *(each.step for each in unexplained)}
    hit = ("failed", "skipped", "cancelled") if evidence.status == "failed" else ("failed", "skipped")
    affected = [
        step.name
        for step in evidence.steps
        if failures and step.status in hit and step.name not in began and step.kind == "step"
    ]
    notices = [f"The collector '{name}' failed: {why}" for name, why in evidence.collectors.items() if why]
    notices += [*evidence.notices, *filter(None, [_STATUS_NOTICES.get(evidence.status)])]
    if evidence.status == "failed" and not failures:
        notices.append("The run failed, and the evidence does not say where.")
    if slow:
        causes += evidence.slowness
    return Diagnosis(
        evidence.run,
        evidence.status,
        causes,
        affected,
        unexplained,
        evidence.last_good_run,
        evidence.changes,
        notices,
    )


def _roots(evidence: Evidence, failures: list[_MatchedIncident]) -> list[_MatchedIncident]:
    """The failures that are root causes, in notebook order.

    Each one's chain takes in the failures that followed from it.
    """
    position = {step.name: number for number, step in enumerate(evidence.steps)}
    roots: list[_MatchedIncident] = []

    def place(step: str | None) -> int:
        return position.get(step or "", len(position))

    for failed in sorted(failures, key=lambda each: place(each.incident.step)):
        if same := next((root for root in roots if _are_alike(root, failed)), None):
            _add_to_chain(same, failed)
        else:
            roots.append(failed)
    for failed in list(roots):
        if source := next((r for r in roots if r is not failed and _led_to(evidence, r, failed)), None):
            roots.remove(failed)
            _add_to_chain(source, failed)
    return sorted(roots, key=lambda root: place(root.match.step if root.match else root.incident.step))


def _are_alike(one: _MatchedIncident, other: _MatchedIncident) -> bool:
    """Whether two failures are one fault that showed twice."""
    if one.match and other.match and one.match.rule.code == other.match.rule.code:
        same_line = one.match.cell and (one.match.cell, one.match.line) == (
            other.match.cell,
            other.match.line,
        )
        same_origin = one.match.step == other.match.step or one.match.message == other.match.message
        if one.match.rule.reach == "run" or (same_line and same_origin):
            return True
    first, second = one.incident, other.incident
    is_shared = bool(first.cell) or first.kind == "engine" or first.step == second.step
    return is_shared and (first.message, first.cell, first.line) == (second.message, second.cell, second.line)


def _led_to(evidence: Evidence, source: _MatchedIncident, failed: _MatchedIncident) -> bool:
    """Whether `source` explains why `failed` failed."""
    if not (effect := failed.match):
        return False
    file = effect.facts.get("file")
    if effect.rule.code == "missing-file" and file:
        # A step that failed left unwritten what it was going to write.
        cells = {each.cell for each in evidence.statements if each.step == source.incident.step}
        order = [step.name for step in evidence.steps]
        steps = (source.incident.step, failed.incident.step)
        is_above = [name for name in order if name in steps] == list(steps)
        return is_above and writes_file(evidence, cells, file)
    if effect.rule.code == "damaged-file":
        written = OriginFinder(evidence, failed.incident).file_writer()
        if written:
            return written[1].step == source.incident.step
    rule = source.match.rule if source.match else None
    is_later = not failed.incident.time or source.incident.time <= failed.incident.time
    return bool(rule and rule.reach == "run" and effect.rule.code in rule.causes and is_later)


def _add_to_chain(root: _MatchedIncident, follower: _MatchedIncident) -> None:
    if root.cause:
        code = follower.match.rule.code if follower.match else "step-failed"
        effect = ChainLink(code, follower.incident.step, follower.incident.message.partition("\n")[0])
        root.cause = replace(root.cause, chain=(*root.cause.chain, effect))


def _unexplained(evidence: Evidence, incident: Incident) -> Unexplained:
    traceback = _FRAME.sub(lambda found: f"{evidence.place(found[1], None)}, line", incident.traceback)
    place = evidence.place(incident.cell, None)
    return Unexplained(incident.step, incident.cell, incident.line, incident.message, traceback, place)
