"""`python -m benchmarks`. The exit status is 1 for a failed measurement, but 0 for a missed target."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from benchmarks import (
    analyses,
    backfill,
    keystrokes,
    load,
    marimo_cache,
    on_dask,
    peer,
    profiling,
    reruns,
    restoring,
    runs,
    sweeps,
)
from benchmarks.measuring import BenchmarkError
from benchmarks.rows import Row, Setup, table
from benchmarks.working_notebooks import CHURN, NOTEBOOKS

_WORKING: dict[str, Callable[[Setup], list[Row]]] = {
    **{each.name: partial(reruns.through_edits, each) for each in NOTEBOOKS},
    **{f"{each.name}-x10": partial(reruns.through_edits, each.larger()) for each in NOTEBOOKS},
    "marimo": partial(marimo_cache.beside_marimo, CHURN),
}
BENCHMARKS: dict[str, Callable[[Setup], list[Row]]] = {
    **_WORKING,
    "restore": partial(restoring.beside_run_all, CHURN),
    "chain": runs.chain,
    "step": runs.further_step,
    "cached": runs.cached,
    "handover": runs.handover,
    "branches": runs.branches,
    "watching": runs.watching,
    "sweep": sweeps.sweep,
    "backfill": backfill.backfill,
    "dask-step": on_dask.step,
    "dask-sweep": on_dask.sweep,
    "profile": profiling.overhead,
    "detect": analyses.detect,
    "check": analyses.check,
    "compile": analyses.compile_package,
    "keystroke": keystrokes.keystroke,
    "load": load.load,
}
_CHOICES = {"working": list(_WORKING), **{name: [name] for name in BENCHMARKS}}
"""What `--only` takes, and the benchmarks that each choice stands for."""
_PACKAGES = (
    *("kale-ext", "nbclient", "ipykernel", "jupyter_server", "kfp", "numpy", "pandas", "scikit-learn"),
    *("lightgbm", "duckdb", "mlflow-skinny", "distributed"),
)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure kale-ext beside its peers.")
    parser.add_argument(
        "--only", action="append", choices=_CHOICES, metavar="ROW", help=f"any of: {', '.join(_CHOICES)}"
    )
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="timed rounds (default: 5)")
    parser.add_argument(
        "--time-every-edit", action="store_true", help="time jupyter execute after every edit of a notebook"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample")
    parser.add_argument("--peer", type=Path, metavar="PYTHON", help=f"one with kubeflow-kale {peer.VERSION}")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if sys.platform != "linux":
        parser.error("memory is read from /proc, so this needs Linux")
    return arguments


def _machine() -> dict[str, Any]:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(psutil.Process().cpu_affinity()),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "load_before": round(os.getloadavg()[0], 1),
        "versions": {
            "Python": platform.python_version(),
            **{name: version(name) for name in _PACKAGES},
            "kubeflow-kale": peer.VERSION,
            "marimo": marimo_cache.VERSION,
        },
    }


def main() -> int:
    arguments, machine = _arguments(), _machine()
    kale = peer.Peer(arguments.peer)
    rows: list[Row] = []
    failures: dict[str, str] = {}
    for name in dict.fromkeys(name for choice in arguments.only or BENCHMARKS for name in _CHOICES[choice]):
        print(f"Measuring {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="kale-benchmark-") as folder:
            try:
                measured = BENCHMARKS[name](
                    Setup(Path(folder), arguments.rounds, kale, arguments.time_every_edit)
                )
            except (BenchmarkError, OSError) as error:
                failures[name] = str(error)
                print(f"  {error}", file=sys.stderr)
                continue
        rows += measured
        print(*table(measured).splitlines()[2:], sep="\n", file=sys.stderr)
    if arguments.json:
        listed = [asdict(row) | {"met": row.met} for row in rows]
        report = {"machine": machine, "rounds": arguments.rounds, "rows": listed, "failures": failures}
        print(json.dumps(report, indent=2))
    else:
        hardware = "{processor}, {cores} cores, {memory_gb} GB, load {load_before} at the start".format(
            **machine
        )
        print(f"{table(rows)}\n\nMedians of {arguments.rounds} rounds on Linux: {hardware}.")
        print(", ".join(f"{name} {number}" for name, number in machine["versions"].items()) + ".")
        for name, why in failures.items():
            print(f"\n**{name} failed.** {why}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
