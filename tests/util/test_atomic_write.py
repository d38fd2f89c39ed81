import json
import os
from dataclasses import dataclass

import pytest

from kale_ext.util.atomic_write import write_atomically, write_record


@pytest.mark.parametrize("durable", [False, True])
def test_a_write_makes_the_folder_and_leaves_only_the_file(tmp_path, durable):
    file = tmp_path / "a" / "b" / "file"
    write_atomically(file, memoryview(b"data"), durable)
    assert list(file.parent.iterdir()) == [file]
    assert file.read_bytes() == b"data"


@pytest.mark.skipif(os.name != "posix", reason="needs to replace a file that is open")
def test_a_reader_of_the_old_file_sees_none_of_the_new(tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b"old")
    with file.open("rb") as reader:
        write_atomically(file, b"new and longer")
        assert reader.read() == b"old"
    assert file.read_bytes() == b"new and longer"


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch, fault):
    def fail(descriptor):
        raise fault

    file = tmp_path / "file"
    file.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(fault):
        write_atomically(file, b"new", durable=True)
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == b"old"


def test_a_record_is_written_as_strict_json(tmp_path):
    @dataclass
    class Score:
        value: float

    write_record(tmp_path / "score.json", Score(float("nan")))
    assert json.loads((tmp_path / "score.json").read_text()) == {"value": "nan"}
