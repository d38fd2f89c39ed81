import os

import pytest

from kale_ext.util import file_state
from kale_ext.util.file_state import ABSENT, NOT_A_FILE, content_digest, holds, state_of

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "data.csv").write_text("abc")
    return tmp_path / "data.csv"


def state(path, aspect):
    return state_of(str(path), aspect)


def test_content_goes_by_the_bytes_and_not_by_the_time(file):
    content, status = state(file, "content"), state(file, "stat")
    os.utime(file, (1, 1))
    assert holds(content, file) and not holds(status, file)


def test_a_change_that_keeps_the_size_and_the_time_is_seen(file):
    before, content = file.stat(), state(file, "content")
    file.write_text("abd")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not holds(content, file)


def test_a_large_file_goes_by_its_times(file, monkeypatch):
    monkeypatch.setattr(file_state, "_MAX_HASHED_BYTES", 2)
    content = state(file, "content")
    assert holds(content, file)
    os.utime(file, (1, 1))
    assert not holds(content, file)


def test_a_large_file_is_not_known_by_times_that_a_change_could_still_have(file, monkeypatch):
    monkeypatch.setattr(file_state, "_MAX_HASHED_BYTES", 2)
    for text in ("abd", "abe", "abf"):
        content = state(file, "content")
        file.write_text(text)
        assert not holds(content, file)


def test_kind_tells_only_a_file_from_a_folder(file):
    kind = state(file, "kind")
    file.write_text("other")
    assert holds(kind, file)
    file.unlink()
    file.mkdir()
    assert not holds(kind, file)


def test_absence_holds_until_the_path_exists(tmp_path):
    path = tmp_path / "later"
    assert state(path, "content") == ABSENT and holds(ABSENT, path)
    path.touch()
    assert not holds(ABSENT, path)


def test_a_listing_has_the_names_and_a_tree_also_the_files(file):
    folder = file.parent
    listing, tree = state(folder, "listing"), state(folder, "tree")
    file.write_text("longer")
    assert holds(listing, folder) and not holds(tree, folder)
    (folder / "new").touch()
    assert not holds(listing, folder)


@pytest.mark.parametrize("aspect", ["listing", "tree"])
@pytest.mark.parametrize("name", [".kale", "__pycache__", ".ipynb_checkpoints"])
def test_the_folders_of_tools_are_left_out(file, aspect, name):
    before = state(file.parent, aspect)
    (file.parent / name).mkdir()
    (file.parent / name / "inner").touch()
    assert holds(before, file.parent)


def test_the_tree_of_a_pattern_has_only_what_matches(file):
    pattern = file.with_name("*.csv")
    tree = state(pattern, "tree")
    file.with_name("notes.txt").touch()
    assert holds(tree, pattern)
    file.with_name("more.csv").touch()
    assert not holds(tree, pattern)


def test_joined_states_must_all_hold(file):
    both = f"{state(file, 'kind')};{state(file, 'content')}"
    assert holds(both, file)
    file.write_text("other")
    assert not holds(both, file)


def test_a_file_that_is_not_hashed_goes_by_its_times(file):
    unhashed = state_of(str(file), "content", hashed=False)
    assert content_digest(state(file, "content")) and not content_digest(unhashed)
    assert holds(unhashed, file)
    os.utime(file, (1, 1))
    assert not holds(unhashed, file)


@posix_only
def test_a_link_goes_by_where_it_points(file):
    link = file.with_name("link")
    link.symlink_to(file.name)
    before = state(link, "link")
    file.write_text("other")
    assert holds(before, link)
    link.unlink()
    link.symlink_to("elsewhere")
    assert not holds(before, link)


@posix_only
def test_a_link_back_up_does_not_count_a_tree_again(file):
    before = state(file.parent, "tree")
    file.with_name("up").symlink_to(file.parent)
    assert holds(before, file.parent)


@posix_only
def test_the_content_of_a_pipe_never_holds(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert state(tmp_path / "pipe", "content") == NOT_A_FILE
    assert not holds(NOT_A_FILE, tmp_path / "pipe")
