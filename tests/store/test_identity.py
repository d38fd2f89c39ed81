"""A notebook's history follows its file through renames, and stays with it through copies and rewrites."""

import json
import os
import shutil
import time
import uuid
from datetime import UTC, datetime

import pytest

from kale_ext import UsageError
from kale_ext.model.run import RunRecord
from kale_ext.runs.history import list_runs, read_run
from kale_ext.runs.history_edits import adopt_runs, delete_run, label_run, runs_left_behind
from kale_ext.store.identity import evidence
from kale_ext.store.project import ProjectStore, new_run_id
from kale_ext.store.run_lock import RunLock
from support.notebooks import notebook_json

TRAIN = "--- step:load\nrows = read(3)\n--- step:fit\nmodel = fit(rows)\nprint(model.score)"
PLOT = "--- step:draw\nfigure = draw()\nfigure.show()"
EMPTY = "---\n"


def text_of(cells):
    """A notebook's JSON, with new random cell ids."""
    content = notebook_json(cells)
    for cell in content["cells"]:
        cell["id"] = str(uuid.uuid4())
    return json.dumps(content)


def write(path, text):
    """Write a new file in place of any old one, as Git does. The system may give it the old one's inode."""
    time.sleep(0.012)  # Files are dated by a coarse clock.
    path.unlink(missing_ok=True)
    path.write_text(text)
    return path


def run(path):
    """Store a run as a real one does, and return its id."""
    store, now = ProjectStore(path), datetime.now(UTC)
    store.create()
    store.register()
    record = RunRecord(new_run_id(now), path.name, "local", now.isoformat(), "failed", notebook_key=store.key)
    with RunLock(path).mark_unfinished("run", record.id):
        store.save_run(record)
    return record.id


def runs(path):
    return [record.id for record in list_runs(path)]


@pytest.fixture(params=["birth times", "no birth times"], autouse=True)
def file_system(request, monkeypatch):
    if request.param == "no birth times":
        monkeypatch.setattr(evidence, "birth_time", lambda path, status: None)


@pytest.fixture
def a(tmp_path):
    return write(tmp_path / "a.ipynb", text_of(TRAIN))


@pytest.fixture
def b(tmp_path):
    return tmp_path / "b.ipynb"


@pytest.mark.parametrize("new", [EMPTY, PLOT, TRAIN])
def test_a_renamed_notebook_keeps_its_history_and_a_new_one_has_its_own(a, b, new):
    first = run(a)
    a.rename(b)
    assert (runs(a), runs(b)) == ([], [first])
    write(a, text_of(new))
    assert (runs(a), runs(b)) == ([], [first])
    second, third = run(a), run(b)
    assert (runs(a), runs(b)) == ([second], [third, first])
    assert [record.notebook for record in list_runs(b)] == ["b.ipynb", "a.ipynb"]
    assert ProjectStore(a).cache != ProjectStore(b).cache


def test_the_old_name_can_read_a_run_by_its_id_and_cannot_delete_it(a, b):
    first = run(a)
    a.rename(b)
    write(a, text_of(EMPTY))
    assert read_run(a, first).id == first
    with pytest.raises(UsageError, match="belongs to an earlier notebook"):
        delete_run(a, first)


@pytest.mark.parametrize("by_git", [False, True])
def test_two_names_can_be_swapped(a, b, by_git):
    write(b, text_of(TRAIN + "\nprint(rows)"))
    first, second = run(a), run(b)
    if by_git:
        texts = a.read_text(), b.read_text()
        spare = [shutil.move(path, path.with_suffix(".old")) for path in (a, b)]
        write(b, texts[0]), write(a, texts[1])
        list(map(os.unlink, spare))
    else:
        third = a.rename(a.with_name("c.ipynb"))
        b.rename(a), third.rename(b)
    assert (runs(a), runs(b)) == ([second], [first])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("rows", "table").replace("model", "forest").replace("step:", "block:"),
        lambda text: text_of(TRAIN.replace("3", "4") + "\nsave(model)"),
        lambda text: "<<<<<<< HEAD\n" + text,
    ],
    ids=["edited", "regenerated", "conflicted"],
)
def test_a_replaced_file_keeps_the_history_and_a_backup_does_not_get_it(a, b, change):
    first, text = run(a), a.read_text()
    a.rename(a.with_name("a.ipynb~"))
    write(a, change(text))
    assert runs(a) == [first]
    assert (runs(write(b, text)), runs(a)) == ([], [first])


def test_a_notebook_that_is_written_anew_in_place_keeps_the_history(a):
    first = run(a)
    a.write_text(text_of(PLOT))
    assert runs(a) == [first]


def test_a_copy_starts_afresh_even_when_the_original_goes(a, b):
    first = run(a)
    write(b, a.read_text())
    assert (runs(a), runs(b)) == ([first], [])
    second = run(a)
    a.rename(a.with_name("c.ipynb"))
    assert (runs(b), runs(a.with_name("c.ipynb"))) == ([], [second, first])
    a.with_name("c.ipynb").unlink()
    assert runs(b) == []


@pytest.mark.parametrize("name", ["a.ipynb", "a.py"])
def test_a_rename_that_git_pull_brings_is_followed(tmp_path, name):
    text = text_of(TRAIN) if name == "a.ipynb" else TRAIN.replace("---", "# %%")
    old = write(tmp_path / name, text)
    first = run(old)
    new = write(old.with_stem("b"), text)
    old.unlink()
    assert runs(new) == [first]


def test_a_deleted_notebook_leaves_runs_that_return_with_it_or_can_be_adopted(a, b):
    first, text = run(a), a.read_text()
    write(b, text_of(EMPTY))
    a.rename(a.with_name("deleted"))  # So that its inode is not given out again
    assert runs(write(a, text_of(PLOT))) == []
    second = run(a)
    assert runs_left_behind(a) == {"a.ipynb": 1}
    a.rename(a.with_name("deleted too"))
    assert runs(write(a, text)) == [first]

    assert adopt_runs(b, a) == [second]
    assert (runs(a), runs(b), runs_left_behind(a)) == ([first], [second], {})
    with pytest.raises(UsageError, match="No runs have been left behind"):
        adopt_runs(b, a)


def test_a_run_that_moves_into_a_copy_of_its_store_loses_nothing(a, tmp_path_factory):
    first = run(a)
    folder = ProjectStore(a).run_folder(first)
    (folder / "stdout").write_text("begun")
    copy = shutil.copytree(a.parent, tmp_path_factory.mktemp("other") / "copy") / a.name
    write(folder / "stdout", "begun and ended")
    label_run(a, first, "best", pinned=True)
    a.replace(copy)

    assert adopt_runs(copy, a) == [first]
    assert [(each.name, each.pinned) for each in list_runs(copy)] == [("best", True)]
    assert (ProjectStore(copy).run_folder(first) / "stdout").read_text() == "begun and ended"


def test_a_reused_inode_does_not_make_a_new_notebook_the_old_one(a, b):
    run(a)
    a.unlink()
    assert runs(write(b, text_of(PLOT))) == []


def test_after_a_known_deletion_the_same_code_starts_afresh(a):
    run(a)
    a.rename(a.with_name("deleted"))
    ProjectStore(a).index.note_deletion(a.name)
    assert runs(write(a, text_of(TRAIN))) == []


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_folder_can_be_renamed_or_copied(tmp_path, move):
    (old := tmp_path / "old").mkdir()
    first = run(write(old / "a.ipynb", text_of(TRAIN)))
    (old / "a.ipynb").rename(old / "b.ipynb")
    time.sleep(0.012)
    move(old, tmp_path / "new")
    assert runs(tmp_path / "new" / "b.ipynb") == [first]


def test_a_new_empty_notebook_does_not_replace_one_that_was_run_unsaved(b):
    run(write(b, text_of(EMPTY)))
    b.rename(b.with_name("deleted"))
    assert runs(write(b, text_of(EMPTY))) == []


def test_an_unsaved_notebook_has_its_runs_once_it_is_saved(b):
    first = run(b)
    assert runs(b) == runs(write(b, text_of(TRAIN))) == [first]


@pytest.mark.parametrize(
    "damage",
    ["", '{"notebooks": [3]}', '{"notebooks": [{"key": "../../out", "name": "b.ipynb", "seen": 0}]}'],
)
def test_the_records_stand_in_for_a_damaged_index(a, b, damage):
    first = run(a)
    a.rename(b)
    second, third = run(write(a, text_of(PLOT))), run(b)
    (a.parent / ".kale/notebooks.json").write_text(damage)
    assert (runs(a), runs(b)) == ([second], [third, first])
