"""Errors that Python does not raise in the notebook are never cached, and a lost write fails the run."""

import os

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")]

IMPORTS = "--- imports\nimport gzip, multiprocessing, os, resource, threading, time\n"
LIMITED = "resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, -1))"
LOST = {
    "text": "open('/dev/full', 'w').write('a')",
    "size limit": f"{LIMITED}; f = open('out', 'wb'); f.seek(499_999); f.write(b'abc'); del f",
    "compressed": "gzip.open('/dev/full', 'wb').write(os.urandom(12_000))",
    "thread": "t = threading.Thread(target=os.write, args=(os.open('/dev/full', 1), b'a'))"
    "\nt.start(); t.join()",
    "fork": "fork = multiprocessing.get_context('fork')\n"
    "p = fork.Process(target=lambda: open('/dev/full', 'w').write('a'));"
    " p.start(); p.join()",
}
SURVIVED = """
def caught():
    try:
        with open('/dev/full', 'w') as file:
            file.write('a' * 100_000)
    except OSError:
        open('log', 'w').write('full')
class Broken:
    def __init__(self): self.generator = self.items(); next(self.generator)
    def items(self):
        try: yield
        finally: 1 / 0
def unraisable():
    Broken().generator.__init__(); import gc; gc.collect()
def in_thread():
    thread = threading.Thread(target=lambda: 1 / 0); thread.start(); thread.join()
def slowly(action):
    time.sleep(0.3); action(); return 1
"""


@pytest.mark.parametrize("case", LOST)
def test_a_lost_write_fails_the_step_before_its_next_line(project, case):
    (project.folder / "original").touch()
    project.write(f"{IMPORTS}--- step:a\n{LOST[case]}\nos.remove('original')")
    project.run(status="failed")
    error = project.record.steps[0].error
    assert (error.code, error.cell) == ("write-lost", "c1")
    assert ("File too large" if case == "size limit" else "No space left") in error.message
    assert (project.folder / "original").exists()


def test_a_slow_statement_with_a_lost_write_is_not_reused(project):
    project.write(f"{IMPORTS}def save(): time.sleep(0.3); {LOST['text']}\n--- step:a\nsave()")
    for _ in range(2):
        project.run(status="failed")
        assert project.record.steps[0].error.details == {"file": "/dev/full"}


@pytest.mark.parametrize("holder", ["file", "os.kept"])
def test_a_file_that_is_open_at_the_end_fails_the_run(project, holder):
    project.write(f"{IMPORTS}--- step:a\n{holder} = open('/dev/full', 'w')\n{holder}.write('a')")
    for _ in range(2):
        record = project.pipeline.run()
        assert record.status == "failed"
        assert "'/dev/full' was not written whole" in record.error.message


@pytest.mark.parametrize("action", ["caught", "unraisable", "in_thread"])
def test_what_went_on_after_an_error_is_not_cached(project, action):
    project.write(f"{IMPORTS}{SURVIVED}--- step:a cache:enabled\nx = slowly({action})")
    project.run()
    again = project.run()
    assert "went on after an error" in again["a"]
    assert project.record.steps[0].reused == 0


def test_a_file_that_a_program_has_cut_off_is_not_cached(project):
    project.write(f"{IMPORTS}--- step:a\n{LIMITED}\n!head -c 600000 /dev/zero > out")
    project.run()
    assert "no room" in project.run()["a"]


def test_a_dropped_file_that_is_written_whole_is_cached(project):
    project.write("--- step:a\nopen('out', 'w').write('a')")
    project.run()
    assert (project.run(), (project.folder / "out").read_text()) == ({}, "a")
