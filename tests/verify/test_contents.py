"""Which files count as having the same content."""

import gzip
import io
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import pytest
from PIL import Image, PngImagePlugin

from kale_ext.verify.contents import content_lines, file_lines


def zipped(text, moment):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.txt", (2000 + moment, 1, 1, 0, 0, 0)), text)
        archive.writestr("docProps/core.xml", f'<dcterms:created type="x">{moment}</dcterms:created>')
    return stream.getvalue()


def tarred(text, moment):
    stream, member = io.BytesIO(), tarfile.TarInfo("a.txt")
    member.size, member.mtime = len(text), moment
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(stream.getvalue(), mtime=moment)


def png(text, moment):
    stream, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text("Creation Time", str(moment))
    Image.new("RGB", (4, 4), text).save(stream, "png", pnginfo=notes, compress_level=moment)
    return stream.getvalue()


def pdf(text, moment):
    return f"%PDF-1.4\n({text}) Tj /CreationDate (D:200{moment}) /ID [<{moment}a> <{moment}b>]".encode()


def pickled(text, moment):
    return pickle.dumps([text, text if moment == 1 else "".join(list(text)), rows := [1], rows])


@pytest.mark.parametrize("write", [zipped, tarred, png, pdf, pickled])
def test_how_and_when_content_was_written_does_not_count_but_the_content_does(write):
    assert write("red", 1) != write("red", 2)
    assert content_lines(write("red", 1)) == content_lines(write("red", 2))
    assert content_lines(write("red", 1)) != content_lines(write("tan", 1))


def test_a_pickle_of_one_list_twice_differs_from_one_of_two_lists():
    rows = [1]
    assert content_lines(pickle.dumps([rows, rows])) != content_lines(pickle.dumps([rows, [1]]))


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\x1f\x8b", b"\x89PNG", b"\x80\x04"])
def test_damaged_content_is_compared_by_its_bytes(start):
    assert content_lines(start + b"\0a") != content_lines(start + b"\0b")


def test_a_database_is_compared_by_its_rows(tmp_path):
    def lines(name, script):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.executescript(script)
            return file_lines(tmp_path / name)

    plain = lines("a", "create table t(x); insert into t values (1);")
    logged = "pragma journal_mode=wal; create table t(x); insert into t values (5); update t set x = {};"
    assert lines("b", logged.format(1)) == plain != lines("c", logged.format(2))
