"""That the benchmarks still run, and refuse what they should. Nothing here depends on a time."""

import json
import subprocess
import sys

import pytest

from support.paths import PROJECT

pytestmark = pytest.mark.slow

# The real workloads take minutes, so the smoke test shortens them.
PROGRAM = """
import sys
from benchmarks import __main__, analyses
analyses._STEPS = 3
sys.exit(__main__.main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_rows_are_measured_and_a_failure_is_reported_instead_of_timed():
    options = ["--only", "check", "--only", "compile", "--rounds", "1", "--json", "--peer", sys.executable]
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *options], cwd=PROJECT, capture_output=True, text=True
    )
    report = json.loads(done.stdout)
    assert [row["work"] for row in report["rows"]] == ["`check` chain2000: time", "`check` chain2000: memory"]
    assert report["rows"][0]["samples"]["ours"]["weighed"]["peak"]["tree"] > 5e6
    assert "kubeflow-kale" in report["failures"]["compile"]  # This Python is not a peer.
    assert done.returncode == 1
