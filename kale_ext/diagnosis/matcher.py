"""Matches one failure with the rules, and climbs from the fault that showed to the one behind it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kale_ext.diagnosis.evidence.models import Evidence, Incident, Raised, Value
from kale_ext.diagnosis.facts import facts_of, headline, without_quoted, writes_file
from kale_ext.diagnosis.models import Cause, Effect
from kale_ext.diagnosis.rule_loader import PLACEHOLDER, Rule
from kale_ext.diagnosis.value_origin import Origin, OriginFinder
from kale_ext.model.plan import title_of

_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z{])")
_ERRNO = re.compile(r"^\[Errno \d+\] ")
_QUOTED_FACTS = {"cwd": "Working directory", "pod": "Pod", "node": "Node", "peak": "Most memory sampled"}


@dataclass(frozen=True, slots=True)
class Match:
    rule: Rule
    facts: dict[str, str]
    step: str | None
    cell: str | None
    line: int | None
    shown: str
    """What the rule was matched with."""
    incidental: bool = False

    @property
    def message(self) -> str:
        return _filled(self.rule.message, self.facts) or self.shown


class Matcher:
    def __init__(self, evidence: Evidence, incident: Incident, rules: list[Rule]) -> None:
        self._evidence, self._incident, self._rules = evidence, incident, rules
        self._tracer = OriginFinder(evidence, incident)

    def explain(self) -> tuple[Match, Cause] | None:
        matches = [match for error in self._incident.errors for match in self._matches(error)]
        if not (first := next((match for match in matches if not match.incidental), None)):
            return None
        candidates, way = [*matches, *self._clues(first)], [first]
        while behind := [
            match
            for match in candidates
            if way[0].rule.code in match.rule.causes and all(match.rule.code != m.rule.code for m in way)
        ]:
            way.insert(0, behind[0])
        root = way[0]
        origin = self._tracer.origin(root.rule.trace, root.facts.get("text", "")) if root.rule.trace else None
        if origin:
            way[0] = root = self._moved_to(origin, root)
        chain = [Effect(match.rule.code, match.step, match.message) for match in way]
        chain += (
            Effect("handed-on", step, "It hands the value on.") for step in (origin.way if origin else ())
        )
        chain.append(Effect("step-failed", self._incident.step, self._incident.message.partition("\n")[0]))
        evidence = tuple(dict.fromkeys(self._support(way)))
        place, source = self._evidence.place(root.cell, None), self._evidence.lines(root.cell, root.line)
        remedy = _filled(root.rule.remedy, root.facts)
        where = (root.rule.code, root.step, root.cell, root.line)
        return root, Cause(*where, root.message, remedy, evidence, tuple(chain), place, source)

    def _matches(self, error: Raised) -> Iterator[Match]:
        incident = self._incident
        facts = facts_of(self._evidence, incident, error, self._tracer)
        is_placed = error.frames and incident.kind == "exception"
        cell, line = error.frames[-1] if is_placed else (incident.cell, incident.line)
        shown = headline(error) or incident.message
        for rule in self._rules:
            for conditions in rule.when:
                groups = _fit(conditions, facts)
                if groups is not None and (not rule.is_built_in or self._is_meant(rule, conditions, facts)):
                    yield Match(rule, facts | groups, incident.step, cell, line, shown, error.incidental)
                    break

    def _is_meant(self, rule: Rule, conditions: dict[str, re.Pattern[str]], facts: dict[str, str]) -> bool:
        """Words that the user wrote, or that are quoted from the data, may only look like a fault's."""
        wording, text = conditions.get("text"), facts.get("text", "")
        if not wording:
            return True
        if "exception" not in conditions:
            types = facts.get("exception", "").split()
            quotes = {"KeyError", "ValueError"} & set(types) or facts["kind"] == "exit"
            return "own" not in facts and bool(not quotes or wording.search(without_quoted(text)))
        if "own" not in facts:
            return True
        return bool(
            self._tracer.origin(rule.trace, text) if rule.trace else wording.match(_ERRNO.sub("", text))
        )

    def _clues(self, first: Match) -> Iterator[Match]:
        """Faults that the step, or one above it, printed and passed over."""
        evidence, file = self._evidence, first.facts.get("file")
        after = {step.name: step.after for step in evidence.steps}
        writer = self._tracer.file_writer()
        places = {self._incident.step or "": (self._incident.cell, self._incident.line)}
        places |= {writer[1].step: (writer[1].cell, writer[1].line)} if writer else {}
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
                    said = log[log.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0].strip()[:300]
                    facts = {"error": said, "step": step} | {k: v for k, v in found.groupdict().items() if v}
                    cell, line = places.get(step, (None, None))
                    yield Match(rule, facts, step, cell, line, f"The log of {title_of(step)} says: {said}")

    def _moved_to(self, origin: Origin, match: Match) -> Match:
        at, value = origin.statement, origin.value
        columns = f" (column {', '.join(value.nan_columns[:5])})" if value.nan_columns else ""
        flawed = f"'{value.name}'{columns if match.rule.trace == 'nan' else ''}"
        place = f"{title_of(at.step)} ({self._tracer.place(at)})"
        if origin.file:
            place += f", read from {origin.file}"
        elif origin.unseen:
            place += f", or above it: {', '.join(origin.unseen)} could not be looked at"
        told = {"flawed": flawed, "origin": place}
        return replace(match, facts=match.facts | told, step=at.step, cell=at.cell, line=at.line)

    def _support(self, way: list[Match]) -> Iterator[str]:
        incident, facts = self._incident, way[0].facts
        yield from (match.shown for match in way)
        if (incident.cell, incident.line) != (way[0].cell, way[0].line) and incident.cell:
            place = self._evidence.place(incident.cell, incident.line)
            yield f"It showed at {place}: {self._evidence.lines(incident.cell, incident.line)}".rstrip(": ")
        yield from facts.get("pod_status", "").splitlines()
        yield from map(self._described, (value for value in incident.variables if value.name and value.shape))
        wanted = {"cwd": "file" in facts, "peak": incident.kind in ("memory", "signal")}
        for name, label in _QUOTED_FACTS.items():
            if name in facts and wanted.get(name, True):
                yield f"{label}: {facts[name]}"

    def _described(self, value: Value) -> str:
        shape = f"length {value.shape[0]}" if value.shape and len(value.shape) == 1 else ""
        text = f"{value.name}: {value.type} of {shape or f'shape {tuple(value.shape or ())}'}"
        text += f", with {value.nan} missing or infinite" if value.nan else ""
        maker = self._tracer.last_change(value.name)
        return (
            f"{text}, last changed by {title_of(maker.step)} ({self._tracer.place(maker)})" if maker else text
        )


def _clue_in(log: str, rule: Rule, failure: str, is_linked: bool) -> re.Match[str] | None:
    """`is_linked` if the log's step is the failed one, or wrote the file in question."""
    for found in rule.clue.finditer(log) if rule.clue else ():
        about = found.groupdict().get("about")
        if about in failure if about else is_linked or not rule.is_built_in:
            return found
    return None


def _fit(conditions: dict[str, re.Pattern[str]], facts: dict[str, str]) -> dict[str, str] | None:
    """The named groups, if all of them hold."""
    groups: dict[str, str] = {}
    for name, pattern in conditions.items():
        if not (found := pattern.search(facts.get(name, ""))):
            return None
        groups |= {group: text for group, text in found.groupdict().items() if text}
    return groups


def _filled(template: str, facts: dict[str, str]) -> str:
    """A sentence that quotes a fact which is not known is left out."""
    known = (s for s in _SENTENCE_END.split(template.strip()) if set(PLACEHOLDER.findall(s)) <= facts.keys())
    return " ".join(PLACEHOLDER.sub(lambda found: facts[found[1]][:1000].rstrip(". \n"), s) for s in known)
