"""Handing on a logger that writes to a file."""

import logging
import sys

import pytest

from kale_ext.worker.process_state import loggers


@pytest.fixture
def original_and_copy():
    pair = logging.getLogger("test_loggers.original"), logging.getLogger("test_loggers.copy")
    pair[0].propagate = False
    yield pair
    for logger in pair:
        for handler in logger.handlers:
            handler.close()
        loggers.restore("", logging, logger.name, None)


def hand_on(original, copy, folder):
    state = loggers.capture(str(folder), logging)[original.name]
    loggers.restore(str(folder), logging, copy.name, state)


@pytest.mark.skipif(sys.platform == "win32", reason="An open file cannot be made to append there.")
@pytest.mark.parametrize("mode", ["a", "w", "x"])
def test_original_keeps_the_lines_of_its_copy(original_and_copy, tmp_path, mode):
    original, copy = original_and_copy
    original.addHandler(logging.FileHandler(tmp_path / "run.log", mode))
    original.error("a")
    hand_on(original, copy, tmp_path)
    copy.error("b")
    original.error("c")
    assert copy.handlers != original.handlers
    assert (tmp_path / "run.log").read_text() == "a\nb\nc\n"


@pytest.mark.parametrize("options", [[{"delay": True}], [{}, {}]], ids=["not yet emptied", "two writers"])
def test_handler_that_does_more_than_append_is_not_copied(original_and_copy, tmp_path, options):
    original, copy = original_and_copy
    (tmp_path / "run.log").write_text("of an earlier run\n")
    for each in options:
        original.addHandler(logging.FileHandler(tmp_path / "run.log", "w", **each))
    hand_on(original, copy, tmp_path)
    copy.error("a")
    assert copy.handlers == original.handlers
    assert (tmp_path / "run.log").read_text() == "a\n"


def test_copy_writes_what_its_encoding_lacks_as_the_original_does(original_and_copy, tmp_path):
    original, copy = original_and_copy
    original.addHandler(logging.FileHandler(tmp_path / "run.log", encoding="ascii", errors="replace"))
    hand_on(original, copy, tmp_path)
    copy.error("né")
    assert (tmp_path / "run.log").read_text() == "n?\n"
