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
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from benchmarks import analyses, keystrokes, load, peer, profiling, runs, sweeps
from benchmarks.measuring import BenchmarkError
from benchmarks.rows import Row, Setup, table

BENCHMARKS: dict[str, Callable[[Setup], list[Row]]] = {
    "chain": runs.chain,
    "step": runs.further_step,
    "cached": runs.cached,
    "handover": runs.handover,
    "branches": runs.branches,
    "watching": runs.watching,
    "sweep": sweeps.sweep,
    "profile": profiling.overhead,
    "detect": analyses.detect,
    "check": analyses.check,
    "compile": analyses.compile_package,
    "keystroke": keystrokes.keystroke,
    "load": load.load,
}
_PACKAGES = ("kale-ext", "nbclient", "ipykernel", "jupyter_server", "kfp", "numpy", "pandas", "scikit-learn")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure kale-ext beside its peers.")
    parser.add_argument(
        "--only", action="append", choices=BENCHMARKS, metavar="ROW", help=f"any of: {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="timed rounds (default: 5)")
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
        },
    }


def main() -> int:
    arguments, machine = _arguments(), _machine()
    kale = peer.Peer(arguments.peer)
    rows: list[Row] = []
    failures: dict[str, str] = {}
    for name in dict.fromkeys(arguments.only or BENCHMARKS):
        print(f"Measuring {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="kale-benchmark-") as folder:
            try:
                measured = BENCHMARKS[name](Setup(Path(folder), arguments.rounds, kale))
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
