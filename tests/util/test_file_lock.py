import subprocess
import sys
import threading

import pytest

from kale_ext.util import file_lock
from kale_ext.util.file_lock import holding, holding_if_free, is_held

HOLDER = """
import pathlib, runpy, sys
with runpy.run_path(sys.argv[1])["holding"](pathlib.Path(sys.argv[2])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def lock(tmp_path):
    return tmp_path / "lock"


def test_a_lock_is_held_only_within_its_block(tmp_path):
    lock = tmp_path / "new folder" / "lock"
    assert not is_held(lock) and not lock.parent.exists()
    with holding(lock):
        assert is_held(lock)
    assert lock.exists() and not is_held(lock)


def test_a_lock_that_is_taken_is_not_free_and_stays_with_its_holder(lock):
    with holding_if_free(lock) as first:
        with holding_if_free(lock) as second:
            assert (first, second) == (True, False)
        assert is_held(lock)
    assert not is_held(lock)


def test_a_second_holder_waits_for_the_first(lock):
    entered = threading.Event()

    def hold():
        with holding(lock):
            entered.set()

    with holding(lock):
        threading.Thread(target=hold, daemon=True).start()
        assert not entered.wait(0.1)
    assert entered.wait(30)


def test_a_killed_process_drops_its_lock(lock):
    command = [sys.executable, "-c", HOLDER, file_lock.__file__, str(lock)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert is_held(lock)
        holder.kill()
    assert not is_held(lock)
