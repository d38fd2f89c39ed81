"""Undoing a run's changes to files."""

import os

import pytest

from kale_ext.verify import journal as journal_module
from kale_ext.verify.journal import Journal


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work" / "data").mkdir(parents=True)
    (tmp_path / "work" / "data" / "in.txt").write_text("input")
    return tmp_path / "work"


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


def tree(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_text() for path in folder.rglob("*")}


START = {"data": True, "data/in.txt": "input"}


def test_a_folder_that_is_moved_and_then_written_in_comes_back(folder, journal):
    journal.before_move(folder / "data", folder / "done", lambda path: True)
    (folder / "data").rename(folder / "done")
    journal.before_write(folder / "done/in.txt")
    (folder / "done/in.txt").write_text("changed")
    journal.before_write(folder / "data")
    (folder / "data").write_text("now a file")
    assert journal.undo() == []
    assert tree(folder) == START
    assert journal.left_at(folder / "done/in.txt").read_text() == "changed"


def test_a_file_that_is_written_through_a_link_keeps_its_other_names(folder, journal):
    (folder / "soft").symlink_to("data/in.txt")
    os.link(folder / "data/in.txt", folder / "hard")
    journal.before_write(folder / "soft")
    (folder / "soft").write_text("changed")
    assert journal.undo() == []
    assert tree(folder) == START | {"soft": "input", "hard": "input"}


def test_nothing_is_removed_through_a_link_that_took_a_new_folder_s_place(folder, journal):
    journal.before_replace(folder / "out")
    journal.before_write(folder / "out/in.txt")
    (folder / "out").symlink_to("data")
    assert journal.undo() == []
    assert tree(folder) == START


def test_a_later_edit_and_a_stranger_s_file_stay(folder, journal):
    journal.before_write(folder / "data/in.txt")
    (folder / "data/in.txt").write_text("the run's")
    journal.before_replace(folder / "out")
    (folder / "out").mkdir()
    journal.settle(tuple)
    (folder / "data/in.txt").write_text("the user's")
    (folder / "out/notes.txt").write_text("notes")
    assert [caveat.code for caveat in journal.undo()] == ["edited-meanwhile", "not-restored"]
    assert tree(folder) == {"data": True, "data/in.txt": "the user's", "out": True, "out/notes.txt": "notes"}


def test_a_file_too_large_to_copy_can_be_removed_but_not_changed(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(journal_module, "MAX_COPIED_BYTES", 2)
    path = folder / "data/in.txt"
    removing, writing = Journal(tmp_path / "1"), Journal(tmp_path / "2")
    removing.before_replace(path)
    path.unlink()
    assert (removing.undo(), tree(folder)) == ([], START)
    writing.before_write(path)
    path.write_text("input and more")
    assert [(caveat.code, caveat.path) for caveat in writing.undo()] == [("not-restored", str(path))]
    assert path.read_text() == "input and more"
