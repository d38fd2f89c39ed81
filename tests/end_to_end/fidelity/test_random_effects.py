"""Random programs with failures and effects do what plain execution does, and stop where it stops.

PROGRAMS=300 tries more of them, and FIRST_PROGRAM says with which to begin.
"""

import os
import random
import sqlite3
from contextlib import closing

import pytest

from support.effect_programs import HELPERS, STATE, Generator, write_program
from support.plain_execution import execute_plainly, run_as_pipeline

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("FIRST_PROGRAM", 0)), int(os.environ.get("PROGRAMS", 4)))
MODES = ["default", "isolated", "audit"]
NO_SLEEP = "import time; time.sleep = lambda seconds: None"


class World:
    """A project's folder, and what its runs have posted."""

    def __init__(self, folder, board):
        self.folder, self.board, self.posts = folder, board, []
        (folder / "data").mkdir(parents=True)
        (folder / "data" / "f0.txt").write_text("first")
        (folder / "helpers.py").write_text(HELPERS)
        with closing(sqlite3.connect(folder / "items.db")) as database:
            database.execute("create table items (text)")

    def run_plainly(self, steps):
        self.board.posts = self.posts
        return execute_plainly(write_program(self.folder, steps), NO_SLEEP) | self._state()

    def run_as_pipeline(self, steps, **options):
        self.board.posts = self.posts
        return run_as_pipeline(write_program(self.folder, steps), workers=3, **options)[1] | self._state()

    def _state(self):
        with closing(sqlite3.connect(self.folder / "items.db")) as database:
            rows = database.execute("select * from items").fetchall()
        files = {
            str(path.relative_to(self.folder)): path.read_text() if path.is_file() else None
            for path in (self.folder / "data").rglob("*")
        }
        return {"files": files, "rows": rows, "posts": list(self.posts)}


def compare_runs(versions, mode, folder, board, monkeypatch):
    """Run each version of a program in turn, plainly in one folder and as a pipeline in another."""
    (installed := folder / "env" / "site-packages").mkdir(parents=True)
    (installed / "gauge.py").write_text(STATE)
    monkeypatch.setenv("PYTHONPATH", str(installed))
    monkeypatch.setenv("BOARD", board.address)
    if mode == "audit":
        monkeypatch.setenv("KALE_EXT_WATCH", "audit")
    plain, piped = World(folder / "plain", board), World(folder / "piped", board)
    for number, steps in enumerate(versions, start=1):
        expected = plain.run_plainly(steps)
        assert piped.run_as_pipeline(steps, isolated=mode == "isolated") == expected, f"run {number}: {steps}"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_and_its_edit_do_what_plain_execution_does(seed, tmp_path, board, monkeypatch):
    generator = Generator(random.Random(seed))
    steps = generator.program(6)
    compare_runs([steps, generator.edited(steps)], MODES[seed % len(MODES)], tmp_path, board, monkeypatch)


FOUND = {
    "set_up_of_a_library_that_the_main_line_imported": (
        "default",
        [["gauge.add('a')"], ["print(gauge.describe())"]],
        [["gauge.add('a')"], ["print(gauge.describe(), 'again')"]],
    ),
    "failure_of_a_step_that_began_before_its_turn": ("isolated", [["time.sleep(0.6)"], ["assert False"]]),
}
"""The mode and the versions of programs that once differed, cut down to what mattered."""


@pytest.mark.parametrize("name", FOUND)
def test_a_program_that_once_differed(name, tmp_path, board, monkeypatch):
    mode, *versions = FOUND[name]
    compare_runs(versions, mode, tmp_path, board, monkeypatch)
