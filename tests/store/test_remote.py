import time

import pytest

from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.store.remote import RemoteStore, RemoteStoreError, collect_garbage, fetch_blobs, location_of
from support.clusters import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(params=["folder", "s3"])
def url(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path / "store")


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
