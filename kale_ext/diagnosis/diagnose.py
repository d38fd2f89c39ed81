"""Collects the evidence of a run or of saved pods, and diagnoses it."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kale_ext.analysis.statement_graph import StatementGraph
from kale_ext.diagnosis import root_cause
from kale_ext.diagnosis.changes import changes_since_good_run
from kale_ext.diagnosis.evidence.collectors import Collector
from kale_ext.diagnosis.evidence.folder import INDEX, check_empty, read_folder, write_folder
from kale_ext.diagnosis.evidence.from_pods import evidence_of_pods
from kale_ext.diagnosis.evidence.from_run import evidence_of_run
from kale_ext.diagnosis.evidence.models import CollectionResult, Evidence, ExecutedStatement
from kale_ext.diagnosis.evidence.redaction import without_secrets
from kale_ext.diagnosis.models import Diagnosis
from kale_ext.diagnosis.rule_loader import RULES_FILE, rules_with
from kale_ext.diagnosis.slow_runs import slowness_of
from kale_ext.masking.secrets import Secrets
from kale_ext.model.errors import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.reports.profile import timed_statements
from kale_ext.reports.report import RunReporter
from kale_ext.reports.run_reader import read_past_run
from kale_ext.runs.history import find_run
from kale_ext.store.location import store_folder_of
from kale_ext.store.project import ProjectStore

_SECRET_TAG = re.compile(r'"\s*secret\s*:[^:"]*:[^:"]*:\s*(\w+)', re.IGNORECASE)


def diagnose(
    source: Path, run: str | RunRecord | None = None, *, rules: Sequence[Path] = (), slow: bool = False
) -> Diagnosis:
    """Diagnose a run of a notebook, or a folder of evidence or of pods' files. Nothing is written."""
    own = rules_file_of(source)
    known = rules_with([*rules, own] if own.is_file() else rules)
    return root_cause.diagnose(_evidence(source, run, slow), known, slow)


def collect(source: Path, target: Path, run: str | None = None) -> CollectionResult:
    """Write the evidence of `source`, without secrets, to the new or empty folder `target`."""
    check_empty(target)
    evidence = _evidence(source, run, slow=True)
    own = rules_file_of(source)
    extras = {RULES_FILE: own.read_text(encoding="utf-8", errors="replace")} if own.is_file() else {}
    files = write_folder(evidence, target, extras)
    return CollectionResult(str(target), evidence.run, files, evidence.collectors, evidence.notices)


def rules_file_of(source: Path) -> Path:
    """Where the user's rules for a notebook or a folder are, if there are any."""
    return (source if source.is_dir() else source.parent) / RULES_FILE


def _evidence(source: Path, run: str | RunRecord | None, slow: bool) -> Evidence:
    if not source.is_dir():
        record = run if isinstance(run, RunRecord) else find_run(source, run)
        return without_secrets(_of_run(source, record, slow), _known_secrets(source))
    if run is not None:
        raise UsageError(f"{source} is a folder. A run can be chosen only for a notebook.")
    if (source / INDEX).exists():
        return read_folder(source)
    if any(source.glob("*.ipynb")) and store_folder_of(source).is_dir():
        raise UsageError(f"{source} is a folder of notebooks. Name the notebook.")
    return without_secrets(evidence_of_pods(source), _known_secrets(source / INDEX))


def _of_run(notebook: Path, record: RunRecord, slow: bool) -> Evidence:
    store = ProjectStore(notebook)

    def changes() -> dict[str, Any]:
        good, found = changes_since_good_run(store, record)
        return {"last_good_run": good, "changes": found}

    def slowness() -> dict[str, Any]:
        return {"slowness": slowness_of(RunReporter(notebook, record.id).report())}

    more: dict[str, Collector] = {"changes": changes}
    if record.status != "succeeded":
        more["lineage"] = lambda: {"statements": list(_executed(store, record))}
    if slow:
        more["slowness"] = slowness
    return evidence_of_run(store, record, more)


def _executed(store: ProjectStore, record: RunRecord) -> Iterator[ExecutedStatement]:
    """The statements that ran, each with the statements whose values it used."""
    past = read_past_run(store, record)
    analysis = StatementGraph(past.snapshot)
    statements = timed_statements(past, analysis.unfollowed())
    flows, _ = analysis.analyse(ran={each.id for each in statements})
    for each in statements:
        takes: dict[str, list[int]] = {}
        for maker, names in flows[each.id].takes.items():
            for name in names:
                takes.setdefault(name, []).append(maker)
        place = (each.step, flows[each.id].owner, each.cell, each.line, each.end_line)
        yield ExecutedStatement(each.id, *place, takes, each.files_read, each.files_written)


def _known_secrets(notebook: Path) -> Secrets:
    """The secrets in the environment and in `.env` files. An earlier release stored its logs unmasked."""
    secrets = Secrets(notebook.parent, os.environ)
    tagged = []
    with suppress(OSError):
        data = notebook.read_bytes()
        tagged = _SECRET_TAG.findall(data.decode(json.detect_encoding(data), "replace"))
    secrets.add_surroundings(tagged)
    return secrets
