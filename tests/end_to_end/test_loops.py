"""A loop's slow turns are spread over the cores, and the loop still does what it does in a kernel."""

import os
import sys

import pytest

from support.plain_execution import Twins

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2,
        reason="prefetchers need Linux and two cores",
    ),
]

START = """\
--- imports
import os, time
--- functions
def slow(x):
    time.sleep(0.5)
    return 2 * x
def note(*values):
    with open("notes.txt", "a") as notes:
        print(values, file=notes)
--- step:work
"""


def prefetched(tmp_path, loop, **options):
    """Run a loop beside plain execution. Returns how many of its statements a prefetcher ran."""
    twins = Twins(tmp_path)
    (step,) = twins.run(START + loop, **options).steps
    assert step.reused == 0
    entries = (twins.folders[1] / ".kale").glob("cache/*/statements/*/*-*.json")
    return sum('"prefetcher": "prefetcher' in path.read_text() for path in entries)


def test_turns_run_side_by_side_with_outputs_and_effects_in_order(tmp_path):
    loop = """\
found = {}
for k, name in enumerate("abcd"):
    note("begins", k)
    found[name] = slow(k)
    print(name, found[name])
    note("ends", k)
print(found, k, name)
"""
    assert prefetched(tmp_path, loop) >= 2


def test_one_core_means_no_prefetchers(tmp_path):
    assert prefetched(tmp_path, "for k in (1, 2):\n    print(slow(k))", resources={"cpu": 1}) == 0


def test_a_turn_that_is_never_reached_has_no_effect(tmp_path):
    loop = """\
import subprocess
for k in (1, 2, 3):
    open(f"began{k}.txt", "w").close()
    subprocess.run(f"echo {k} >> ran.txt", shell=True)
    assert slow(k) != 2
"""
    prefetched(tmp_path, loop, may_fail=True)


def test_turns_that_depend_on_each_other_give_what_a_kernel_gives(tmp_path):
    loop = """\
total = 1
for k in (1, 2, 3):
    total = slow(total + k)
    note(total)
"""
    prefetched(tmp_path, loop)


def test_a_turn_that_reads_what_the_turn_before_wrote_gets_that(tmp_path):
    loop = """\
def follow(k):
    return slow(int(open("last.txt").read()) + k)
open("last.txt", "w").write("0")
for k in (1, 2, 3):
    value = follow(k)
    with open("last.txt", "w") as last:
        last.write(str(value))
"""
    prefetched(tmp_path, loop)


def test_a_prefetcher_shares_no_file_position_and_no_memory(tmp_path):
    loop = """\
import mmap
with open("items.txt", "w") as out:
    out.write("1\\n2\\n3\\n")
shared, log = mmap.mmap(-1, 1), open("log.txt", "w", buffering=1)
for line in open("items.txt", "rb", buffering=0):
    shared[0] += 1
    log.write(f"{line} {shared[0]}\\n")
    print(slow(int(line)))
log.close()
"""
    assert prefetched(tmp_path, loop) >= 1


def test_a_prefetcher_that_hangs_is_given_up(tmp_path):
    loop = """\
ready = [1]
def wait_for(k):
    while k not in ready:
        time.sleep(0.5)
    return slow(k)
for k in (1, 2):
    print(wait_for(k))
    ready.append(k + 1)
"""
    assert prefetched(tmp_path, loop) == 0


def test_an_unknown_librarys_calls_happen_once_and_do_not_stop_a_prefetcher(tmp_path, monkeypatch):
    (installed := tmp_path / "site-packages").mkdir()
    (installed / "tracker.py").write_text(
        "import contextlib\n"
        "def log(text):\n"
        "    with open('tracked.txt', 'a') as out:\n"
        "        print(text, file=out)\n"
        "@contextlib.contextmanager\n"
        "def run(name):\n"
        "    log(f'start {name}')\n"
        "    yield\n"
        "    log(f'end {name}')\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(installed))
    loop = """\
import tracker
for k in (1, 2, 3):
    with tracker.run(k):
        tracker.log(slow(k))
"""
    assert prefetched(tmp_path, loop) >= 1


@pytest.mark.parametrize(("first_line", "times"), [("pass", 1), ("warnings.simplefilter('default')", 3)])
def test_a_warning_is_shown_as_often_as_in_a_kernel(tmp_path, first_line, times):
    loop = f"""\
import warnings
warnings.simplefilter("default")
def fit(k):
    {first_line}
    warnings.warn("care" + "ful")
    return slow(k)
for k in (1, 2, 3):
    note(fit(k))
"""
    twins = Twins(tmp_path)
    for reused in (0, 3):
        assert twins.run(START + loop).steps[0].reused == reused
        assert (tmp_path / "executed.ipynb").read_text().count("careful") == times


def test_a_prefetcher_does_not_take_an_open_database_for_an_empty_one(tmp_path):
    loop = """\
import sqlite3
made = sqlite3.connect("items.db")
made.executescript("create table t(a); insert into t values (1), (2), (3);")
made.close()
con = sqlite3.connect("items.db")
def count(k):
    slow(k)
    try:
        return con.execute("select count(*) from t where a > ?", (k,)).fetchall()
    except sqlite3.Error as error:
        return str(error)
for k in range(3):
    note(count(k))
"""
    prefetched(tmp_path, loop)
