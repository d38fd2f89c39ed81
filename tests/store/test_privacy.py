"""A store is closed to other users, unless the user shares it."""

import os
import stat
from pathlib import Path

import pytest

from kale_ext import Pipeline
from kale_ext.cli.main import main
from kale_ext.store.privacy import SHARING_VARIABLE
from kale_ext.store.project import ProjectStore
from kale_ext.store.remote import RemoteStore, location_of
from support.notebooks import write_notebook

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes")


@pytest.fixture(autouse=True)
def open_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv(SHARING_VARIABLE, raising=False)
    before = os.umask(0o002)
    yield
    os.umask(before)


@pytest.fixture
def notebook(tmp_path):
    (tmp_path / "project").mkdir()
    return write_notebook(tmp_path / "project", "--- step:a\nopen('result.txt', 'w').close()")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def created(notebook):
    store = ProjectStore(notebook)
    store.create()
    return store


def test_a_new_store_is_private(notebook):
    assert mode(created(notebook).folder) == 0o700


@pytest.mark.slow
def test_a_run_leaves_the_notebooks_own_files_to_the_umask(notebook):
    assert Pipeline.open(notebook).run().status == "succeeded"
    assert (mode(notebook.parent / ".kale"), mode(notebook.parent / "result.txt")) == (0o700, 0o664)


@pytest.mark.parametrize("command", ["check", "runs", "sweeps", "report", "diagnose", "gc", "trust"])
def test_any_command_closes_a_store_that_is_open(notebook, command):
    store = notebook.parent / ".kale"
    store.mkdir()
    main([command, str(notebook)])
    assert mode(store) == 0o700


def test_a_shared_store_follows_the_umask_and_keeps_its_permissions(notebook, monkeypatch):
    monkeypatch.setenv(SHARING_VARIABLE, "1")
    folder = created(notebook).folder
    assert mode(folder) == 0o775
    folder.chmod(0o750)
    assert (created(notebook).folder, mode(folder)) == (folder, 0o750)


def test_a_link_to_an_empty_folder_is_closed_once_that_is_a_store(notebook, tmp_path):
    target = tmp_path / "scratch"
    target.mkdir()
    (notebook.parent / ".kale").symlink_to(target)
    main(["runs", str(notebook)])
    assert mode(target) == 0o775
    assert (created(notebook).is_beside, mode(target)) == (True, 0o700)


def test_a_link_to_other_files_is_not_closed_written_to_or_cleaned(notebook, tmp_path):
    target = tmp_path / "public"
    (target / "cache/models/bert/v1").mkdir(parents=True)
    (target / "runs").mkdir()
    (target / ".gitignore").write_text("*.pyc\n")
    before = sorted(target.rglob("*"))
    (notebook.parent / ".kale").symlink_to(target)
    main(["gc", str(notebook), "--max-size", "0"])
    store = created(notebook)
    assert (mode(target), sorted(target.rglob("*"))) == (0o775, before)
    assert store.folder.is_relative_to(tmp_path / "cache")
    assert mode(store.folder) == 0o700
    assert "holds other files" in store.read_only_notice()


def test_another_users_open_store_is_read_but_not_closed_or_written_to(notebook, monkeypatch):
    theirs = notebook.parent / ".kale"
    theirs.mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: theirs.stat().st_uid + 1)
    assert ProjectStore(notebook).folder == theirs
    store = created(notebook)
    assert (store.is_beside, mode(theirs), list(theirs.iterdir())) == (False, 0o775, [])
    assert SHARING_VARIABLE in store.read_only_notice()
    monkeypatch.setenv(SHARING_VARIABLE, "1")
    assert created(notebook).folder == theirs


def test_a_disk_that_keeps_no_permissions_gets_no_values(notebook, monkeypatch):
    mkdir = Path.mkdir

    def open_mkdir(path, mode=0o777, **options):
        mkdir(path, 0o777 if path.parent == notebook.parent else mode, **options)

    monkeypatch.setattr(Path, "mkdir", open_mkdir)
    monkeypatch.setattr(Path, "chmod", lambda *_: None)
    store = created(notebook)
    assert (store.is_beside, mode(store.folder)) == (False, 0o700)
    assert ProjectStore(notebook).folder == store.folder


def test_the_projects_folder_in_a_dask_store_is_private(notebook, tmp_path):
    shared, own = tmp_path / "shared", created(notebook).folder
    location = Path(location_of(str(shared), own))
    RemoteStore(str(location)).write("clock", b"")
    assert (mode(shared), mode(location)) == (0o775, 0o700)
    location.chmod(0o755)
    location_of(str(shared), own)
    assert mode(location) == 0o700
