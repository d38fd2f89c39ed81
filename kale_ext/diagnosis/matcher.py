"""Matches one incident with the rules, and follows the fault that showed back to its root cause."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kale_ext.diagnosis.evidence.models import ErrorSummary, Evidence, Incident, VariableSummary
from kale_ext.diagnosis.facts import facts_of, headline, without_quoted, writes_file
from kale_ext.diagnosis.models import Cause, ChainLink
from kale_ext.diagnosis.rule_loader import PLACEHOLDER, Rule
from kale_ext.diagnosis.value_origin import OriginFinder, ValueOrigin
from kale_ext.model.plan import title_of

_LOG = logging.getLogger(__name__)
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z{])")
_ERRNO = re.compile(r"^\[Errno \d+\] ")
_QUOTED_FACTS = {"cwd": "Working directory", "pod": "Pod", "node": "Node", "peak": "Most memory sampled"}


@dataclass(frozen=True, slots=True)
class Match:
    """A rule that fits, with the facts for its message and the place that it blames."""

    rule: Rule
    facts: dict[str, str]
    step: str | None
    cell: str | None
    line: int | None
    shown: str
    """The error or the log line that the rule fits."""
    incidental: bool = False
    """Whether the error only came before the failure. Such a match can be a cause, never the effect."""

    @property
    def message(self) -> str:
        return _filled(self.rule.message, self.facts) or self.shown


class Matcher:
    """Finds the cause of one incident."""

    def __init__(self, evidence: Evidence, incident: Incident, rules: list[Rule]) -> None:
        self._evidence, self._incident, self._rules = evidence, incident, rules
        self._origins = OriginFinder(evidence, incident)

    def explain(self) -> tuple[Match, Cause] | None:
        """The root match and the cause made from it. None if no rule fits."""
        matches = [match for error in self._incident.errors for match in self._matches(error)]
        first = next((match for match in matches if not match.incidental), None)
        if not first:
            return None
        path = _path_to(first, [*matches, *self._clues(first)])
        root = path[0]
        origin = (
            self._origins.origin(root.rule.trace, root.facts.get("text", "")) if root.rule.trace else None
        )
        if origin:
            path[0] = root = self._moved_to(origin, root)
        chain = [ChainLink(match.rule.code, match.step, match.message) for match in path]
        if origin:
            chain += (ChainLink("handed-on", step, "It hands the value on.") for step in origin.handed_on_by)
        chain.append(ChainLink("step-failed", self._incident.step, self._incident.message.partition("\n")[0]))
        evidence = tuple(dict.fromkeys(self._evidence_lines(path)))
        place = self._evidence.place(root.cell, None)
        source = self._evidence.lines(root.cell, root.line)
        remedy = _filled(root.rule.remedy, root.facts)
        where = (root.rule.code, root.step, root.cell, root.line)
        return root, Cause(*where, root.message, remedy, evidence, tuple(chain), place, source)

    def _matches(self, error: ErrorSummary) -> Iterator[Match]:
        incident = self._incident
        facts = facts_of(self._evidence, incident, error, self._origins)
        is_placed = error.frames and incident.kind == "exception"
        cell, line = error.frames[-1] if is_placed else (incident.cell, incident.line)
        shown = headline(error) or incident.message
        for rule in self._rules:
            for conditions in rule.when:
                groups = _match_all(conditions, facts)
                if groups is not None and (
                    not rule.is_built_in or self._is_not_a_chance_match(rule, conditions, facts)
                ):
                    _LOG.debug("The rule '%s' fits the failure of %s", rule.code, incident.step or "the run")
                    yield Match(rule, facts | groups, incident.step, cell, line, shown, error.incidental)
                    break

    def _is_not_a_chance_match(
        self, rule: Rule, conditions: dict[str, re.Pattern[str]], facts: dict[str, str]
    ) -> bool:
        """Whether a built-in rule's `text` fits the fault itself.

        Words that the user wrote, or that are quoted from the data, may only look like a fault's.
        """
        wording = conditions.get("text")
        text = facts.get("text", "")
        if not wording:
            return True
        if "exception" not in conditions:
            types = facts.get("exception", "").split()
            quotes = {"KeyError", "ValueError"} & set(types) or facts["kind"] == "exit"
            return "own" not in facts and bool(not quotes or wording.search(without_quoted(text)))
        if "own" not in facts:
            return True
        return bool(
            self._origins.origin(rule.trace, text) if rule.trace else wording.match(_ERRNO.sub("", text))
        )

    def _clues(self, first: Match) -> Iterator[Match]:
        """Matches for the faults that the step, or a step above it, printed without failing."""
        evidence = self._evidence
        file = first.facts.get("file")
        after = {step.name: step.after for step in evidence.steps}
        places = {self._incident.step or "": (self._incident.cell, self._incident.line)}
        if written := self._origins.file_writer():
            _, writer = written
            places[writer.step] = (writer.cell, writer.line)
        steps = list(places)
        for step in steps:  # It grows.
            steps += (above for above in after.get(step, ()) if above not in steps)
            cells = {each.cell for each in evidence.statements if each.step == step}
            if file and not writes_file(evidence, cells, file):
                continue
            log = "\n".join(evidence.logs.get(step, {}).values())
            is_linked = bool(file) or step in places
            for rule in self._rules:
                if found := _clue_in(log, rule, first.facts.get("text", ""), is_linked):
                    printed = log[log.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0].strip()[:300]
                    facts = {"error": printed, "step": step} | {
                        k: v for k, v in found.groupdict().items() if v
                    }
                    cell, line = places.get(step, (None, None))
                    yield Match(rule, facts, step, cell, line, f"The log of {title_of(step)} says: {printed}")

    def _moved_to(self, origin: ValueOrigin, match: Match) -> Match:
        """The match, placed at the statement that made the bad value."""
        at, value = origin.statement, origin.value
        columns = f" (column {', '.join(value.nan_columns[:5])})" if value.nan_columns else ""
        flawed = f"'{value.name}'{columns if match.rule.trace == 'nan' else ''}"
        place = f"{title_of(at.step)} ({self._origins.place(at)})"
        if origin.file:
            place += f", read from {origin.file}"
        elif origin.unchecked:
            place += f", or above it: {', '.join(origin.unchecked)} could not be looked at"
        told = {"flawed": flawed, "origin": place}
        return replace(match, facts=match.facts | told, step=at.step, cell=at.cell, line=at.line)

    def _evidence_lines(self, path: list[Match]) -> Iterator[str]:
        """The lines of `Cause.evidence`."""
        incident, facts = self._incident, path[0].facts
        yield from (match.shown for match in path)
        if (incident.cell, incident.line) != (path[0].cell, path[0].line) and incident.cell:
            place = self._evidence.place(incident.cell, incident.line)
            yield f"It showed at {place}: {self._evidence.lines(incident.cell, incident.line)}".rstrip(": ")
        yield from facts.get("pod_status", "").splitlines()
        yield from map(self._described, (value for value in incident.variables if value.name and value.shape))
        wanted = {"cwd": "file" in facts, "peak": incident.kind in ("memory", "signal")}
        for name, label in _QUOTED_FACTS.items():
            if name in facts and wanted.get(name, True):
                yield f"{label}: {facts[name]}"

    def _described(self, value: VariableSummary) -> str:
        shape = tuple(value.shape or ())
        size = f"length {shape[0]}" if len(shape) == 1 else f"shape {shape}"
        text = f"{value.name}: {value.type} of {size}"
        if value.nan:
            text += f", with {value.nan} missing or infinite"
        if maker := self._origins.last_change(value.name):
            text += f", last changed by {title_of(maker.step)} ({self._origins.place(maker)})"
        return text


def _path_to(effect: Match, candidates: list[Match]) -> list[Match]:
    """The matches from the root cause to `effect`, where each one's rule `causes` the next."""
    path = [effect]
    while True:
        used = {match.rule.code for match in path}
        causes = [m for m in candidates if path[0].rule.code in m.rule.causes and m.rule.code not in used]
        if not causes:
            return path
        path.insert(0, causes[0])


def _clue_in(log: str, rule: Rule, failure: str, is_linked: bool) -> re.Match[str] | None:
    """The first place in a log where the rule's clue is relevant to the failure's text.

    `is_linked` says that the log's step is the failed one, or wrote the file in question.
    """
    if not rule.clue:
        return None
    for found in rule.clue.finditer(log):
        about = found.groupdict().get("about")
        is_relevant = (about in failure) if about else (is_linked or not rule.is_built_in)
        if is_relevant:
            return found
    return None


def _match_all(conditions: dict[str, re.Pattern[str]], facts: dict[str, str]) -> dict[str, str] | None:
    """The named groups of the conditions, if all of the conditions hold; else None."""
    groups: dict[str, str] = {}
    for name, pattern in conditions.items():
        if not (found := pattern.search(facts.get(name, ""))):
            return None
        groups |= {group: text for group, text in found.groupdict().items() if text}
    return groups


def _filled(template: str, facts: dict[str, str]) -> str:
    """The template with its facts filled in. A sentence that quotes an unknown fact is left out."""
    known = (s for s in _SENTENCE_END.split(template.strip()) if set(PLACEHOLDER.findall(s)) <= facts.keys())
    return " ".join(PLACEHOLDER.sub(lambda found: facts[found[1]][:1000].rstrip(". \n"), s) for s in known)
