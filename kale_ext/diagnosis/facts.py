"""Works out the facts that rules can test and quote about one error of a failure. Every fact is text."""

import os
import re
import sys
import tomllib
from functools import cache
from pathlib import Path

from kale_ext.diagnosis.evidence.models import ErrorSummary, Evidence, Incident, VariableSummary
from kale_ext.diagnosis.value_origin import OriginFinder
from kale_ext.model.diagnostic import nearest
from kale_ext.model.plan import title_of

FACTS = frozenset(
    {"kind", "exception", "text", "error", "calls", "log", "source", "step", "shapes", "peak"}
    | {"cwd", "python", "user", "versions", "module", "package", "installed"}
    | {"file", "near", "absent_folder", "mode", "free", "writer"}
    | {"key", "holder", "columns", "keys", "meant", "changer", "dropper"}
    | {"flawed", "origin", "pod", "pod_status", "exit_code", "signal", "image", "memory_limit"}
    | {"requests", "node", "own", "container", "failure"}
)
DETAILS = "details."
"""Starts the name of each fact that is one of `Failure.details`."""
_MAX_NAMES = 40
_MODULE = re.compile(r"(?:No module named|optional dependency|\bfrom|module|Import) ['`]([\w.]+)['`]")
_QUOTED = re.compile(r"""(?<!\w)(['"])(.*?)\1""")
_IMPORT = re.compile(r"\bfrom ([\w.]+) import \(?(\w+)|\bimport ([\w.]+)")
_KEY_OPENING = re.compile(r"^.*?(?:has no attribute|Columns? not found:|unable to find column|: name) ")


def facts_of(
    evidence: Evidence, incident: Incident, error: ErrorSummary, origins: OriginFinder
) -> dict[str, str]:
    """The facts about one error of an incident, by name. Those that are not known are left out."""
    step = incident.step or ""
    shaped = (f"{v.name} {tuple(v.shape)}" for v in incident.variables if v.shape and v.type != "str")
    peak = max((size for _, size in evidence.memory.get(step, ())), default=0)
    facts = {
        "kind": incident.kind,
        "step": step,
        "exception": "\n".join(error.types),
        "failure": error.code,
        "text": error.text,
        "error": headline(error),
        "log": "\n".join(evidence.logs.get(step, {}).values())[-50_000:],
        "source": evidence.lines(incident.cell, incident.line),
        "shapes": ", ".join(shaped),
        "peak": f"{peak / 2**20:,.0f} MiB" if peak else "",
    }
    facts |= {DETAILS + name: text for name, text in error.details.items()}
    facts |= (
        incident.facts
        | error.facts
        | _of_module(evidence, incident, error, facts["source"])
        | _of_key(incident, error, origins, facts["source"])
    )
    if writer := origins.file_writer():
        path, statement = writer
        facts["writer"] = f"{path} was written by {title_of(statement.step)}"
    return {name: text for name, text in facts.items() if text}


def headline(error: ErrorSummary) -> str:
    """The error's class and the first line of its text."""
    first = error.text.strip().partition("\n")[0]
    return ": ".join(filter(None, [*error.types[:1], first[:300].rstrip(". :")]))


def without_quoted(text: str) -> str:
    return _QUOTED.sub("''", text)


def writes_file(evidence: Evidence, cells: set[str], file: str) -> bool:
    """Whether the source of one of the cells looks as if it writes the file."""
    name = re.escape(os.path.basename(file))
    form = rf"""(?:\bto_\w+|save\w*|dump|write\w*|>|\s-[oO]).*{name}|{name}.*(?:["'][wax]b?["']|\.write)"""
    return any(re.search(form, evidence.cells.get(cell, "")) for cell in cells)


def _of_module(evidence: Evidence, incident: Incident, error: ErrorSummary, source: str) -> dict[str, str]:
    """The facts about the module that the error names."""
    if not (found := _MODULE.search(error.text)):
        return {}
    top = found[1].partition(".")[0]
    imported = (".".join(filter(None, names)) for names in _IMPORT.findall(source))
    wanted = next((name for name in imported if f"{name}.".startswith(f"{found[1]}.")), found[1])
    package = _package_for(wanted, found[1] if "No module named" in error.text else top)
    loaded = (each for each in incident.facts.get("versions", "").split(", ") if each.startswith(f"{top} "))
    installed = next(loaded, evidence.packages.get(top, ""))
    return {"module": found[1], "package": package, "installed": installed}


def _package_for(wanted: str, absent: str) -> str:
    """The package that supplies the module `wanted`; empty if there is none to name.

    `absent` is the first part of `wanted` that was not found.
    """
    parts = wanted.split(".")
    for length in range(len(parts), absent.count("."), -1):
        name = ".".join(parts[:length])
        if name in _packages():
            return _packages()[name]
    if parts[:2] == ["google", "cloud"] and len(parts) > 2:
        return "-".join(parts[:3]).removesuffix("_v1")
    # Its parent is there already, or it comes with Python: a package of that name is someone else's.
    return "" if "." in absent or absent in (*sys.stdlib_module_names, "google") else absent


@cache
def _packages() -> dict[str, str]:
    return tomllib.loads((Path(__file__).with_name("rules") / "packages.toml").read_text(encoding="utf-8"))


def _of_key(incident: Incident, error: ErrorSummary, origins: OriginFinder, source: str) -> dict[str, str]:
    """The facts about the key that was looked up, and about the line's frame or dict that lacks it."""
    text = _KEY_OPENING.sub("", error.text.partition("\n")[0]).partition("; valid")[0]
    text = text[1:-1] if text[:1] == '"' and "'" in text else text
    text = re.sub(r"dtype='\w+'", "", text)
    keys = [found[2] for found in _QUOTED.finditer(text)] or [text.strip()]
    facts = {"key": text if text.isdigit() else ", ".join(f"'{key}'" for key in keys[:10])}
    if "AttributeError" in error.types and f".{keys[0]}(" in source:
        return facts  # A method, not a column
    if "Usecols" in error.text:
        return facts  # A file's columns, not those of a frame on the line
    is_frames = bool(re.search("pandas|polars|sklearn", error.facts.get("calls", "")))
    lacking = (v for v in incident.variables if v.columns is not None and not set(keys) <= set(v.columns))
    holder = next((v for v in lacking if (v.type == "DataFrame") == is_frames), None)
    if not holder:
        return facts
    names = holder.columns or []
    count = holder.shape[-1] if holder.shape else len(names)
    listed = ", ".join(name if name == name.strip() else repr(name) for name in names[:_MAX_NAMES])
    more = f" and {count - _MAX_NAMES} more" if count > _MAX_NAMES else ""
    facts["columns" if is_frames else "keys"] = f"{listed}{more}" if count else "none"
    alike = (name for name in names if name.strip().lower() == keys[0].strip().lower())
    facts["meant"] = next(alike, None) or nearest(keys[0], names) or ""
    return facts | _history_of(holder, keys, incident, origins)


def _history_of(
    holder: VariableSummary, keys: list[str], incident: Incident, origins: OriginFinder
) -> dict[str, str]:
    """The facts about which step last changed the holder, and after which it still had the keys."""
    frames = (value.name for value in incident.variables if value.type == holder.type and value.name)
    name = holder.name or next(frames, "")
    facts = {"holder": holder.name}
    if maker := origins.last_change(name):
        facts["changer"] = f"'{name}' was last changed by {title_of(maker.step)} ({origins.place(maker)})"
    if had := origins.last_with_columns(name, keys):
        facts["dropper"] = f"'{had.name}' still had it after {title_of(origins.step_of(had.part))}"
    return facts
