"""Reads rules from TOML files, and checks them. docs/reference/diagnosis.md has the format."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from kale_ext.diagnosis.facts import DETAILS, FACTS
from kale_ext.diagnosis.value_origin import FLAWS
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.model.run import FailureCode

RULES_FILE = "kale-rules.toml"
"""The name of the user's rules file, beside a notebook or in a folder of evidence."""
PLACEHOLDER = re.compile(r"\{((?:details\.)?\w+)\}")
_RULES_FOLDER = Path(__file__).with_name("rules")

_BUILT_IN_FILES = ("pods", "processes", "environment", "data", "code")
"""The built-in rule files, in the order in which they are tried."""
_REQUIRED_FIELDS = ("code", "message", "remedy")
_TEXT_FIELDS = (*_REQUIRED_FIELDS, "clue", "trace", "reach")


@dataclass(frozen=True, slots=True)
class Rule:
    """A known fault: how to recognise it, and what to tell the user."""

    code: str
    message: str
    remedy: str
    when: tuple[dict[str, re.Pattern[str]], ...]
    """Alternative sets of conditions. In a set, every fact must fit its pattern."""
    causes: tuple[str, ...] = ()
    """The codes of the faults that this one can lead to."""
    clue: re.Pattern[str] | None = None
    """A line of a log that shows this fault where nothing failed. It counts only for what it `causes`."""
    trace: str = ""
    """The flaw in a value to follow back to its origin."""
    reach: str = "step"
    """How far the fault reaches: "run" if it can make unrelated steps fail, else "step"."""
    is_built_in: bool = False


def rules_with(files: Sequence[Path]) -> list[Rule]:
    """The rules of the user's files, then the built-in ones. Raises UsageError for a bad file."""
    added = [(path, rule) for path in files for rule in _read(path)]
    rules = [*(rule for _, rule in added), *_built_in_rules()]
    codes = {rule.code for rule in rules}
    for path, rule in added:
        if unknown := set(rule.causes) - codes:
            code = min(unknown)
            problem = f"{path}, rule '{rule.code}': it causes '{code}', and no rule has that code."
            raise UsageError(f"{problem} {did_you_mean(code, codes)}".strip())
    return rules


@cache
def _built_in_rules() -> list[Rule]:
    return [
        replace(rule, is_built_in=True)
        for name in _BUILT_IN_FILES
        for rule in _read(_RULES_FOLDER / f"{name}.toml")
    ]


def _read(path: Path) -> list[Rule]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    entries = document.get("rule", [])
    if document.keys() - {"rule"} or not _is_list_of(dict, entries):
        raise UsageError(f"{path} may hold only rules, each under the heading [[rule]].")
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_rule(entry))
        except ValueError as error:
            raise UsageError(f"{path}, rule {entry.get('code', number)!r}: {error}".strip()) from None
    return rules


def _rule(entry: dict[str, Any]) -> Rule:
    """The rule of one `[[rule]]` table. Raises ValueError, with the problem, for a bad one."""
    known = (*_TEXT_FIELDS, "when", "causes")
    if unknown_fields := entry.keys() - set(known):
        key = min(unknown_fields)
        hint = f"Write it as when.{key}." if key in FACTS else did_you_mean(key, known)
        raise ValueError(f"'{key}' is not a field of a rule. {hint}")
    for key in _TEXT_FIELDS:
        if not isinstance(entry.get(key, ""), str) or (key in _REQUIRED_FIELDS and not entry.get(key)):
            raise ValueError(f"it needs '{key}', as text.")
    for key, allowed in (("trace", tuple(FLAWS)), ("reach", ("step", "run"))):
        if entry.get(key, allowed[0]) not in allowed:
            raise ValueError(f"'{key}' must be one of {', '.join(allowed)}.")
    causes = entry.get("causes", [])
    if not _is_list_of(str, causes):
        raise ValueError("'causes' must be a list of codes.")
    when = entry.get("when", [])
    if isinstance(when, dict):
        when = [when]
    if not _is_list_of(dict, when) or not all(when) or not (when or entry.get("clue")):
        raise ValueError("it needs 'when', as in when.exception = \"KeyError\".")
    conditions = tuple(map(_conditions, when))
    clue = _pattern("clue", entry["clue"]) if "clue" in entry else None
    patterns = [*(pattern for each in conditions for pattern in each.values()), *filter(None, [clue])]
    names = {*FACTS, *(group for pattern in patterns for group in pattern.groupindex)}
    quoted = PLACEHOLDER.findall(entry["message"] + entry["remedy"])
    if unknown := [name for name in quoted if name not in names and not name.startswith(DETAILS)]:
        name = min(unknown)
        raise ValueError(
            f"{{{name}}} is neither a fact nor a group of a pattern. {did_you_mean(name, names)}"
        )
    texts = (entry["code"], entry["message"], entry["remedy"])
    return Rule(*texts, conditions, tuple(causes), clue, entry.get("trace", ""), entry.get("reach", "step"))


def _conditions(table: dict[str, Any]) -> dict[str, re.Pattern[str]]:
    """The patterns of one table under `when`, by fact. TOML makes a nested table of `details.NAME` keys."""
    facts = dict(table)
    details = facts.pop("details", {})
    if not isinstance(details, dict) or not (details or facts):
        raise ValueError("'details' needs the name of one, as in when.details.signal = \"SIGKILL\".")
    conditions = {fact: _condition(fact, text) for fact, text in facts.items()}
    return conditions | {DETAILS + name: _pattern(DETAILS + name, text) for name, text in details.items()}


def _condition(fact: str, text: object) -> re.Pattern[str]:
    if fact not in FACTS:
        raise ValueError(f"'{fact}' is not a fact that 'when' can test. {did_you_mean(fact, FACTS)}")
    pattern = _pattern(fact, text)
    codes = get_args(FailureCode)
    if fact == "failure" and not any(map(pattern.fullmatch, codes)):
        raise ValueError(f"no failure has the code '{text}'. {did_you_mean(pattern.pattern, codes)}")
    # These are names, one a line, and "Error" must not fit "KeyError".
    return _pattern(fact, f"^(?:{text})$") if fact in ("exception", "kind", "failure") else pattern


def _pattern(key: str, text: object) -> re.Pattern[str]:
    if not isinstance(text, str) or not text:
        raise ValueError(f"'{key}' must be a regular expression, as text.")
    try:
        return re.compile(text, re.MULTILINE)
    except re.error as error:
        raise ValueError(f"'{key}' is not a valid regular expression: {error}.") from None


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
