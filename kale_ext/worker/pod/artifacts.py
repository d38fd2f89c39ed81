"""Writes what a task leaves for people to see: its report, the variables on last lines, and the metrics."""

import json
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from kale_ext.masking.names import HIDDEN, is_masked
from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, title_of
from kale_ext.model.pod import MAX_EXACT_INT
from kale_ext.model.sweep import Point
from kale_ext.store.attempt import Attempt
from kale_ext.util.atomic_write import write_atomically, write_record
from kale_ext.util.html import output_markup, page, text_block
from kale_ext.worker.pod.upstream_results import UpstreamResults

_MAX_PRINTED_LENGTH = 4000


def write_report(
    report: Any,
    ran: Sequence[tuple[Part, Attempt]],
    upstream: UpstreamResults,
    installs: Path,
    secrets: Secrets,
) -> None:
    """Write the task's HTML report, with the code and outputs of each part that ran."""
    stored = upstream.stored_parameters
    given = ", ".join(
        f"{name} = {HIDDEN if is_masked(stored[name]) else stored[name]}" for name in upstream.parameters
    )
    body = []
    for part, attempt in ran:
        outputs = attempt.outputs()
        manifest = attempt.manifest()
        title = title_of(part.step)
        body.append(f"<h1>{escape(title[0].upper() + title[1:])}</h1>")
        facts = []
        if manifest:
            facts.append(f"{manifest.seconds:.1f} s")
            facts += [
                f"{part.metrics.get(name, name)} = {value}"
                for name, value in (manifest.metrics | manifest.metric_flags).items()
            ]
        if given:
            facts.append(f"run with {given}")
        body.append(f"<p>{escape(' · '.join(facts))}</p>")
        for span in part.code_spans:
            body.append(text_block(span.source, "code"))
            body += map(output_markup, outputs.pop(span.cell, ()))
        if manifest and manifest.failure:
            body.append(text_block(manifest.failure.message, "error"))
    if installs.exists():
        body += ["<h2>Packages</h2>", text_block(installs.read_text(encoding="utf-8"), "stderr")]
    text = page(", ".join(dict.fromkeys(part.step for part, _ in ran)), body)
    write_atomically(Path(report.path), secrets.masked_text(text).encode(errors="replace"))


def print_outputs(ran: Sequence[tuple[Part, Attempt]], secrets: Secrets) -> None:
    """Print the text of what the cells displayed. Kubeflow keeps a failed task's log, and not its report."""
    for attempt in {part.id: attempt for part, attempt in ran}.values():
        for cell, outputs in attempt.outputs(with_text=False).items():
            for output in outputs:
                if isinstance(text := output.get("data", {}).get("text/plain"), str):
                    lines = secrets.masked_text(text)[:_MAX_PRINTED_LENGTH].splitlines()
                    print(f"Cell {cell} displayed:", *lines, sep="\n| ", file=sys.stderr, flush=True)


def export_variable(variable: str, attempt: Attempt, artifact: Any) -> None:
    """Move the variable that the worker exported into its Kubeflow artifact."""
    Path(artifact.path).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(attempt.exported_file, artifact.path)
    artifact.metadata.update(json.loads(attempt.exported_metadata_file.read_bytes()), variable=variable)


def print_points(points: Iterable[Point]) -> None:
    """Print metric points for a Katib trial, which reads the pod's log as Kubeflow's API gives no metrics."""
    for point in points:
        fields = [point.name, point.value, point.time] + ([point.flag] if point.flag else [])
        print(f"kale-ext metric: {json.dumps(fields)}", flush=True)


def log_metrics(manifests: Sequence[Manifest], metrics: Any) -> None:
    """Give the run's metrics to Kubeflow's metrics artifact, and print them."""
    values = {name: value for manifest in manifests for name, value in manifest.metrics.items()}
    flags = {name: flag for manifest in manifests for name, flag in manifest.metric_flags.items()}
    write_record(Path(metrics.path), {"metrics": values, "metric_flags": flags})
    print_points(Point(name, value, time.time(), flags.get(name, "")) for name, value in values.items())
    print("kale-ext metrics: complete", flush=True)  # By this a trial knows that it has missed none.
    for name, value in values.items():
        if value is None:
            print(f"The metric {name} is not logged, as it is {flags[name]}.")
        elif isinstance(value, float) or abs(value) <= MAX_EXACT_INT:
            metrics.log_metric(name, float(value))
        else:
            print(f"The metric {name} is not logged, as a double cannot hold it. It is in {metrics.uri}.")
