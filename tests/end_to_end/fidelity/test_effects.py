"""Each case in effects.txt must leave files, databases and a web service as Run All leaves them.

After the run, a case's `--- inspect` code looks at the folder. `>>>` says whether Run All ends or stops, what
that code prints, and what was posted to `$BOARD`.
"""

import subprocess
import sys

import pytest

from support.fidelity_cases import read_cases
from support.notebooks import write_notebook
from support.paths import TESTS
from support.sampling import sampled

pytestmark = pytest.mark.slow

CASES = list(read_cases(TESTS / "end_to_end" / "fidelity" / "effects.txt"))
OTHER_WAYS = [("isolated", ""), ("fork", "audit"), ("dask-folder", "")]


def cells_of(case, board):
    return case.cells.partition("--- inspect\n")[0].replace("$BOARD", board.address)


def outcome(case, has_ended, folder, board):
    inspect = case.cells.partition("--- inspect\n")[2]
    seen = subprocess.check_output([sys.executable, "-c", inspect], cwd=folder, text=True).strip()
    return f"{'ends' if has_ended else 'stops'}; {seen}; posted {' '.join(board.posts) or 'nothing'}"


@pytest.mark.parametrize(
    ("engine", "watch", "case"),
    [("fork", "", case) for case in CASES]
    + [(*way, case) for way in OTHER_WAYS for case in sampled(CASES, 6)],
    indirect=["engine"],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_run_does_to_the_world_what_run_all_does(case, engine, watch, board, monkeypatch):
    if watch:
        monkeypatch.setenv("KALE_EXT_WATCH", watch)
    record = engine.run(cells_of(case, board), workers=3)

    assert outcome(case, record.status == "succeeded", engine.folder, board) == case.answer
    assert {step.error.code for step in record.steps if step.error} <= {"exception", "exit-called"}


@pytest.mark.parametrize("case", sampled(CASES[2:], 10), ids=lambda case: case.name)
def test_recorded_outcomes_are_still_a_kernels(case, tmp_path, board):
    path = write_notebook(tmp_path, cells_of(case, board))
    done = subprocess.run(
        [sys.executable, "-m", "jupyter", "execute", path], cwd=tmp_path, capture_output=True
    )
    assert outcome(case, done.returncode == 0, tmp_path, board) == case.answer
