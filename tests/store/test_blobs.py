import os
import socket
import threading

import pytest

from kale_ext.store.blobs import SUPPLIER, Blobs, MissingBlobError, digest_of

DATA = b"x" * 1000


@pytest.mark.skipif(os.name != "posix", reason="needs Unix sockets")
def test_a_missing_blob_is_asked_of_the_supplier(tmp_path, monkeypatch):
    def supply():
        for _ in range(2):
            connection, _ = server.accept()
            with connection, connection.makefile() as request:
                if request.readline().strip() == digest_of(DATA):
                    Blobs([tmp_path]).put(DATA)
                else:
                    connection.sendall(b"nobody has it")

    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    (tmp_path / SUPPLIER).symlink_to("socket")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen()
        threading.Thread(target=supply, daemon=True).start()
        assert Blobs([tmp_path]).read(digest_of(DATA)) == DATA
        with pytest.raises(MissingBlobError, match="nobody has it"):
            Blobs([tmp_path]).read("0" * 32)
