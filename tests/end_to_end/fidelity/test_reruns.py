"""Each case in `reruns/` runs twice, and the second run must give what a second Run All gives.

The cases are written as those in `cases/` are, in a notebook named after the case, with three more sections:

    --- between   Python that runs in the notebook's folder between the two runs
    --- cached    the steps that the second run must take from the cache
    --- reused    lines of `STEP N`: how many slow statements that step must reuse in the second run

The answer `(another value)` stands for any value but the first run's.
"""

import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from kale_ext import Pipeline
from support.fidelity_cases import printed_answer, read_cases
from support.notebooks import write_notebook
from support.programs import require_package
from support.sampling import sampled

pytestmark = pytest.mark.slow

CASES = [
    case for path in sorted(Path(__file__).with_name("reruns").glob("*.txt")) for case in read_cases(path)
]
ANOTHER = "(another value)"
SECTION = re.compile(r"^--- (between|cached|reused)\n(.*?)(?=^---|\Z)", re.MULTILINE | re.DOTALL)
# The metric is what is compared, as a value that is only printed may be taken from the cache.
ENDING = """\
---
import zlib as _zlib
print(repr(answer))
result = _zlib.crc32(repr(answer).encode())
--- pipeline-metrics
print(result)
"""


def run(path, output):
    record = Pipeline.open(path).run(output=output)
    assert record.status == "succeeded", [step.error for step in (*record.setup, *record.steps) if step.error]
    return record, printed_answer(json.loads(output.read_text(encoding="utf-8")))


@pytest.mark.parametrize("case", sampled(CASES, 3), ids=lambda case: case.name)
def test_a_second_run_gives_what_a_second_run_all_gives(case, tmp_path):
    for package in case.needs:
        require_package(package)
    sections = dict(SECTION.findall(case.cells))
    folder, output = tmp_path / "project", tmp_path / "executed.ipynb"
    folder.mkdir()
    path = write_notebook(folder, SECTION.sub("", case.cells) + ENDING, f"{case.name}.ipynb")

    first, _ = run(path, output)
    if "between" in sections:
        subprocess.run([sys.executable, "-c", sections["between"]], cwd=folder, check=True)
    second, printed = run(path, output)

    if case.answer == ANOTHER:
        assert second.metrics["result"] != first.metrics["result"]
    else:
        assert (printed, second.metrics["result"]) == (case.answer, zlib.crc32(case.answer.encode()))
    steps = {step.name: step for step in second.steps}
    cached = sections.get("cached", "").split()
    assert {name: steps[name].reason for name in cached if steps[name].status != "cached"} == {}
    reused = dict(map(str.split, sections.get("reused", "").strip().splitlines()))
    assert {name: str(steps[name].reused) for name in reused} == reused
