import time

import fsspec
import pytest

from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.store.remote import (
    RemoteStore,
    RemoteStoreError,
    collect_garbage,
    fetch_blobs,
    location_of,
    map_in_threads,
)
from support.clusters import wait_until
from support.file_servers import serving_ftp, serving_sftp

pytestmark = pytest.mark.slow


@pytest.fixture
def ftp(tmp_path, monkeypatch):
    with serving_ftp(tmp_path / "served", monkeypatch) as server:
        yield server


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    with serving_sftp(tmp_path / "served", monkeypatch) as server:
        yield server


@pytest.fixture(params=["folder", "s3", "ftp", "sftp"])
def url(request, tmp_path):
    if request.param in ("ftp", "sftp"):
        return request.getfixturevalue(request.param).url
    if request.param == "s3":
        return request.getfixturevalue("s3")
    return f"file://{tmp_path}/store"


def stored(location, folder, *contents):
    digests = [Blobs([folder]).put(content * 1000) for content in contents]
    RemoteStore(location).put_blobs(digests, folder)
    return digests


def test_blobs_come_back_and_a_missing_one_is_named(url, tmp_path):
    location = location_of(url, tmp_path / ".kale")
    (digest,) = stored(location, tmp_path / "made", b"a")

    assert RemoteStore(location).claim([digest, "0" * 32]) == {digest: 1000}
    fetch_blobs(location, [digest, "=aW5saW5l"], tmp_path / "fetched")
    assert Blobs([tmp_path / "fetched"]).read(digest) == b"a" * 1000
    with pytest.raises(MissingBlobError, match="0" * 32):
        fetch_blobs(location, ["0" * 32], tmp_path / "fetched")


def test_many_blobs_go_at_once_into_folders_that_are_not_there_yet(url, tmp_path):
    store = RemoteStore(location_of(url, tmp_path / ".kale"))
    digests = [Blobs([tmp_path / "made"]).put(bytes([n]) * (200 + 9000 * n)) for n in range(12)]

    map_in_threads(lambda digest: store.upload(f"blobs/{digest}", tmp_path / "made" / digest), digests * 2)
    store.fetch_blobs(digests, tmp_path / "fetched")
    assert [Blobs([tmp_path / "fetched"]).read(digest)[0] for digest in digests] == list(range(12))


def test_what_another_machine_writes_or_removes_shows_at_once(url, tmp_path):
    store = RemoteStore(location := location_of(url, tmp_path / ".kale"))
    store.write("runs/r/token", b"")
    assert (store.size("runs/r/token"), store.size("runs/r/late"), store.size("no/such")) == (0, None, None)
    store.collect_garbage(set(), 0)  # It lists every folder.

    other, root = fsspec.core.url_to_fs(location, skip_instance_cache=True)
    other.pipe_file(f"{root}/runs/r/late", b"one")
    store.write_once("runs/r/late", b"second")
    store.write_once("runs/r/free", b"second")
    assert (store.size("runs/r/late"), store.size("runs/r/free")) == (3, 6)
    store.remove("runs/r")
    store.remove("runs/r")
    assert store.size("runs/r/token") is None


@pytest.mark.parametrize("protocol", ["ftp", "sftp"])
def test_a_connection_that_the_server_has_closed_is_made_again(protocol, request):
    server = request.getfixturevalue(protocol)
    store = RemoteStore(server.url)
    store.write("token", b"here")
    server.drop_connections()
    assert store.size("token") == 4


@pytest.mark.parametrize("protocol", ["ftp", "sftp"])
def test_a_wrong_password_is_told_as_that(protocol, request):
    server = request.getfixturevalue(protocol)
    fsspec.config.conf[protocol]["password"] = "wrong"
    with pytest.raises(RemoteStoreError, match="refuses access; check the credentials"):
        RemoteStore(server.url)


def test_sweeping_spares_what_is_kept_claimed_new_or_another_projects(url, tmp_path):
    ours, theirs = (location_of(url, tmp_path / name) for name in ("ours", "theirs"))
    kept, claimed, old = stored(ours, tmp_path / "made", b"k", b"c", b"o")
    stored(theirs, tmp_path / "made", b"o")
    began = time.time() + 3  # S3 tells ages in whole seconds.
    wait_until(lambda: time.time() > began)
    RemoteStore(ours).claim([claimed])
    (new,) = stored(ours, tmp_path / "made", b"n")

    assert (
        wait_until(lambda: collect_garbage(ours, {kept}, began)) == 1000
    )  # A slow answer makes it spare more.
    assert RemoteStore(ours).claim([kept, claimed, old, new]).keys() == {kept, claimed, new}
    assert RemoteStore(theirs).claim([old]) == {old: 1000}


def test_a_missing_bucket_is_named(s3):
    with pytest.raises(RemoteStoreError, match="s3://absent/x"):
        RemoteStore("s3://absent/x").write("token", b"")


@pytest.mark.parametrize("given", ["s3://key:hidden@bucket/x", "s3://bucket/x?token=hidden"])
def test_a_url_with_credentials_is_refused_and_not_repeated(given, tmp_path):
    with pytest.raises(RemoteStoreError, match="no password") as refusal:
        location_of(given, tmp_path)
    assert "hidden" not in str(refusal.value)
