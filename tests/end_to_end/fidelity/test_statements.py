"""A step that must run again reuses its slow statements, and still does what plain execution does.

Each case in `statements.txt` runs with `EDIT` replaced by 1, and then by 2. `slow(x)` takes a while and gives
`2 * x`, and `note(...)` appends to a file. The answer is how many statements the second run must reuse.
"""

from pathlib import Path

import pytest

from support.fidelity_cases import read_cases
from support.plain_execution import Twins
from support.programs import require_package
from support.sampling import sampled

pytestmark = pytest.mark.slow

CASES = list(read_cases(Path(__file__).with_name("statements.txt")))
START = """\
--- imports
import os, time
--- functions
def slow(x):
    time.sleep(0.11)
    return 2 * x
def note(*values, **named):
    with open("notes.txt", "a") as notes:
        print(values, named, file=notes)
"""


@pytest.mark.parametrize("case", sampled(CASES, 5), ids=lambda case: case.name)
def test_the_second_run_reuses_what_it_can_and_no_more(case, tmp_path):
    for package in case.needs:
        require_package(package)
    twins, text = Twins(tmp_path), START + case.cells.replace("---\n", "--- step:work\n")

    first = twins.run(text.replace("EDIT", "1"))
    (step,) = twins.run(text.replace("EDIT", "2")).steps

    assert (first.steps[0].reused, step.status) == (0, "succeeded")
    notes = [*first.steps[0].reuse_notes, *step.reuse_notes]
    assert "error" not in [note.code for note in notes], notes
    # On a busy machine a lookup may run out of time, and the step then says so.
    timed_out = sum(note.code == "cost" for note in notes)
    assert int(case.answer) - timed_out <= step.reused <= int(case.answer), notes
