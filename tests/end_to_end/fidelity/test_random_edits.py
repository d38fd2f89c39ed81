"""A random program goes through random edits, and every rerun does what plain execution does.

PROGRAMS=300 tries more of them, and FIRST_PROGRAM says with which to begin.
"""

import os
import random

import pytest

from support.edit_programs import Editor
from support.plain_execution import Twins

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("FIRST_PROGRAM", 0)), int(os.environ.get("PROGRAMS", 3)))
RUNS = 4
# Plain execution only pretends to sleep, and moves its stopwatch on.
PRETENDED_SLEEP = """
import time
slept, clock = [], time.perf_counter
time.sleep, time.perf_counter = slept.append, lambda: clock() + sum(slept)
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_each_rerun_of_an_edited_program_does_what_plain_execution_does(seed, tmp_path):
    editor, twins = Editor(random.Random(seed)), Twins(tmp_path)
    steps = []
    for _ in range(RUNS):
        print(editor.text())
        steps += twins.run(editor.text(), may_fail=True, prelude=PRETENDED_SLEEP).steps
        editor.edit()

    assert [note for step in steps for note in step.reuse_notes if note.code == "error"] == []
    assert any(step.status == "cached" or step.reused for step in steps)
