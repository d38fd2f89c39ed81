"""A file that is open for reading comes back where it was, or is refused."""

import fcntl
import zipfile
from contextlib import ExitStack

import numpy as np
import pytest

from kale_ext.store.blobs import Blobs
from kale_ext.worker.serialization.graphs import GraphSerializer
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.stdlib import UnpicklableError


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").write_bytes(b"one\r\ntwo\r\n")
    return tmp_path / "data"


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def save(tmp_path, closing):
    """Saves a value, and returns the function that loads it."""
    graphs, blobs = GraphSerializer(LibraryObjects(), {}), Blobs([tmp_path / "blobs"])

    def save(value):
        digests = graphs.write(value, "value", blobs).blobs
        return lambda: closing(graphs.read(digests, blobs, print)[0])

    return save


def test_a_binary_file_goes_on_from_its_position(path, save, closing):
    file = closing(path.open("rb"))
    file.read(2)
    copy = save(file)()
    assert (copy.name, copy.mode, copy.read()) == (file.name, "rb", b"e\r\ntwo\r\n")
    assert file.read() == b"e\r\ntwo\r\n"


@pytest.mark.parametrize("newline", [None, "", "\n", "\r", "\r\n"])
def test_a_text_file_keeps_its_way_of_reading(path, save, closing, newline):
    file = closing(path.open(encoding="latin-1", newline=newline))
    copy = save(file)()
    assert (copy.mode, copy.encoding, list(copy)) == ("r", "latin-1", list(file))


def test_archives_come_back(tmp_path, save, closing):
    np.savez(tmp_path / "table.npz", x=[1, 2])
    arrays = save(closing(np.load(tmp_path / "table.npz")))()
    assert (arrays["x"].tolist(), arrays.f.x.tolist()) == ([1, 2], [1, 2])
    archive = closing(zipfile.ZipFile(tmp_path / "table.npz"))
    assert save(archive)().read("x.npy") == archive.read("x.npy")
    with archive.open("x.npy"), pytest.raises(UnpicklableError):
        save(archive)


def test_an_hdf5_file_comes_back_unless_one_of_its_datasets_is_open(tmp_path, save, closing):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = [1, 2]
        with pytest.raises(UnpicklableError):
            save(file)
    file = closing(h5py.File(tmp_path / "a.h5"))
    assert save(file)()["x"][:].tolist() == [1, 2]
    dataset = file["x"]
    with pytest.raises(UnpicklableError):
        save([file, dataset.name])


def test_a_file_that_has_changed_does_not_load(path, save, closing):
    load = save(closing(path.open("rb")))
    path.write_bytes(b"ONE\r\ntwo\r\n")
    with pytest.raises(OSError, match="has changed"):
        load()


@pytest.mark.parametrize(
    ("mode", "action"),
    [
        ("r+b", lambda file, path: None),
        ("a", lambda file, path: None),
        ("r", lambda file, path: file.readline()),
        ("rb", lambda file, path: path.unlink()),
        ("rb", lambda file, path: (path.unlink(), path.write_text("new"))),
        ("rb", lambda file, path: (file.read(1), path.write_bytes(b"ONE\r\ntwo\r\n"))),
        ("rb", lambda file, path: fcntl.flock(file, fcntl.LOCK_SH)),
    ],
    ids=["writable", "appending", "half decoded", "removed", "replaced", "old buffer", "locked"],
)
def test_a_file_that_opening_again_would_not_give_is_refused(path, save, closing, mode, action):
    file = closing(path.open(mode))
    action(file, path)
    with pytest.raises(UnpicklableError, match="an open file"):
        save(file)
