"""A worker's copies of the blobs in an object store, which cannot be mapped where they are."""

import shutil
import socketserver
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from kale_ext.model.manifest import Manifest
from kale_ext.model.task import Task
from kale_ext.store.blobs import SUPPLIER, MissingBlobError, blobs_in
from kale_ext.store.remote import RemoteStore, RemoteStoreError


class BlobCache:
    """Keeps local copies of blobs, and fetches on request, over a Unix socket, those that a step lacks."""

    def __init__(self, store: RemoteStore, folder: Path) -> None:
        self._store, self.folder = store, folder

        class Fetcher(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                name, *note = self.rfile.readline().decode().split()
                try:
                    if note:  # See `store/notes.py`.
                        store.put_blobs(note[1:], folder)
                        store.write_once(f"blobs/{name}", note[0].encode())
                    else:
                        store.fetch_blobs([name], folder)
                except (MissingBlobError, RemoteStoreError, OSError) as error:
                    self.wfile.write(str(error).encode())

        # Not in `folder`, whose path may be too long for a socket.
        self._sockets = Path(tempfile.mkdtemp(prefix="kale-ext-"))
        self._server = socketserver.ThreadingUnixStreamServer(str(self._sockets / "blobs"), Fetcher)
        folder.mkdir()
        (folder / SUPPLIER).symlink_to(self._sockets / "blobs")
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def fetch_for(self, task: Task) -> None:
        """Fetch in parallel what the part is known to read.

        It asks for the rest, like a function's globals.
        """
        state = task.state
        digests: list[str] = []
        for key in state.reach(state.input_names(task.part)):
            if move := state.moves.get(key):
                if move.table:
                    digests.append(move.table)
            elif key in state.segments:
                digests += state.segments[key].blobs
        with suppress(MissingBlobError):  # The step can say which variable it was.
            self._store.fetch_blobs(digests, self.folder)

    def publish(self, manifest: Manifest) -> None:
        """Upload the blobs that a part saved."""
        self._store.put_blobs(blobs_in(manifest), self.folder)

    def close(self) -> None:
        threading.Thread(target=self._stop_serving, daemon=True).start()  # That takes half a second.
        shutil.rmtree(self._sockets, ignore_errors=True)

    def _stop_serving(self) -> None:
        self._server.shutdown()
        self._server.server_close()
