"""The remote store, which several machines share: a folder, or an fsspec URL such as s3://bucket/prefix.

Each project store has its own prefix there, its *location*, so that one project's `gc` never takes another's
values. A location holds `blobs/`, `claims/` and, while a run lasts, `runs/`.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from kale_ext.model.errors import UsageError
from kale_ext.store import file_systems, privacy
from kale_ext.store.blobs import Blobs, MissingBlobError, digest_of, has_file
from kale_ext.store.file_systems import FileSystem, create
from kale_ext.util.atomic_write import temporary_name

_MAX_PARALLEL_REQUESTS = 8
_CLOCK_TICK = 1.0

Result = TypeVar("Result")


class RemoteStoreError(UsageError):
    """The remote store cannot be reached, or refuses a request."""


def location_of(store: str, project_store: Path) -> str:
    """Where, in the remote store, the project with this `.kale` folder keeps its values.

    On a disk, that folder is made here, so that no worker makes it with permissions of its own.
    The location holds no credentials: a URL that has any raises StoreError.
    """
    store = store.removeprefix("file://")
    if "://" not in store:
        store = os.path.abspath(os.path.expanduser(store))
    elif any(urlsplit(url).password or "?" in url for url in store.split("::")):
        raise RemoteStoreError(
            "The store's URL must hold no password or query, as it is recorded and sent to the workers. "
            "Give credentials in the environment of this machine and of each worker."
        )
    id_file = project_store / "store-id"
    if not id_file.exists():
        privacy.make_folder(project_store)
        draft = project_store / temporary_name()
        draft.write_text(os.urandom(16).hex())
        with suppress(FileExistsError):  # Of two first runs, one wins.
            try:
                os.link(draft, id_file)
            except PermissionError:  # A disk without hard links
                draft.replace(id_file)
        draft.unlink(missing_ok=True)
    # With the path, so that a copy of the project is another project.
    name = digest_of(id_file.read_bytes() + os.fsencode(project_store.resolve()))[:16]
    location = f"{store.rstrip('/')}/{name}"
    if "://" not in location:
        _make_folder(Path(location))
    return location


def _make_folder(location: Path) -> None:
    """Make the project's folder in a store on a disk. It is private, as `.kale/` is."""
    with suppress(OSError):  # The first write says why the store cannot be used.
        location.parent.mkdir(parents=True, exist_ok=True)
        privacy.make_folder(location)
        if not location.is_symlink():
            privacy.make_private(location)


class RemoteStore:
    """The objects at one location, by keys relative to it. An object appears whole or not at all."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.folder = None if "://" in location else Path(location)
        self._request("", lambda files, path: None)  # A store that cannot be opened is reported now.

    def _request(self, key: str, action: Callable[[FileSystem, str], Result]) -> Result:
        """Call a function with a key's path. Raises RemoteStoreError for any error but a missing file."""
        try:
            return file_systems.request(self.location, lambda files, root: action(files, f"{root}/{key}"))
        except FileNotFoundError:
            raise
        except ImportError as error:
            wanted = "s3fs" if self.location.startswith("s3") else error
            raise RemoteStoreError(
                f"The store {self.location} needs a package that is missing: {wanted}"
            ) from None
        except Exception as error:  # Each file system has errors of its own.
            advice = (
                f"workers that run as another user need {privacy.SHARING_VARIABLE}=1"
                if self.folder
                else "check the credentials"
            )
            problem = f"refuses access; {advice}" if file_systems.is_refusal(error) else "cannot be used"
            raise RemoteStoreError(f"The store {self.location} {problem}: {error}") from error

    def _put(self, key: str, action: Callable[[FileSystem, str], None]) -> None:
        try:
            self._request(key, action)
        except FileNotFoundError as error:
            raise RemoteStoreError(f"Cannot write to the store {self.location}: {error}") from error

    def write(self, key: str, data: bytes) -> None:
        self._put(key, lambda files, path: create(files, path, lambda each: files.pipe_file(each, data)))

    def write_once(self, key: str, data: bytes) -> None:
        """Write an object unless there is one with this key."""
        self._put(key, lambda files, path: file_systems.create_once(files, path, data))

    def upload(self, key: str, source: Path) -> None:
        self._put(key, lambda files, path: create(files, path, partial(files.put_file, str(source))))

    def download(self, key: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(temporary_name())
        try:
            self._request(key, lambda files, path: file_systems.download(files, path, str(draft)))
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def size(self, key: str) -> int | None:
        """An object's size in bytes. None if there is no such object."""
        return self._request(key, file_systems.size_of)

    def remove(self, key: str) -> None:
        """Remove an object, or a prefix with all that is below it."""
        if self.folder and (self.folder / key).is_dir():
            shutil.rmtree(self.folder / key, ignore_errors=True)
        with suppress(FileNotFoundError):
            self._request(key, file_systems.remove)

    def claim(self, digests: Iterable[str]) -> dict[str, int]:
        """Mark blobs as in use, and return the sizes of those that are stored.

        `sweep` spares what was claimed since a live run began.
        """
        wanted = sorted(set(filter(has_file, digests)))
        if self.folder:
            return Blobs([self.folder / "blobs"]).claim(wanted)
        if wanted:  # A bucket's object cannot be touched, so the claim is an object of its own.
            self.write(f"claims/{os.urandom(12).hex()}", json.dumps(wanted).encode())
        sizes = map_in_threads(lambda digest: self.size(f"blobs/{digest}"), wanted)
        return {digest: size for digest, size in zip(wanted, sizes, strict=True) if size is not None}

    def put_blobs(self, digests: Iterable[str], folder: Path) -> None:
        """Upload, from a local folder, those of these blobs that the store lacks."""
        wanted = set(filter(has_file, digests))
        new = wanted - self.claim(wanted).keys()
        map_in_threads(lambda digest: self.upload(f"blobs/{digest}", folder / digest), new)

    def fetch_blobs(self, digests: Iterable[str], folder: Path) -> None:
        """Download those of these blobs that a local folder lacks. Raises MissingBlobError or StoreError."""

        def fetch(digest: str) -> None:
            try:
                self.download(f"blobs/{digest}", folder / digest)
            except FileNotFoundError:
                raise MissingBlobError(digest, f"blob {digest} is not in the store {self.location}") from None

        map_in_threads(fetch, {each for each in digests if has_file(each) and not (folder / each).exists()})

    def collect_garbage(self, keep: set[str], spare_since: float) -> int:
        """Remove what is neither in `keep` nor used since that Unix time. Returns the bytes freed."""
        # Ages are by the store's clock, which need not agree with this machine's.
        self.write(clock := f"claims/{os.urandom(12).hex()}", b"[]")
        now = _modified_time(self._request(clock, lambda files, path: files.info(path)))
        since = spare_since + now - time.time() - _CLOCK_TICK
        self.remove(clock)
        found = self._request("", _objects_below)
        spared = {f"blobs/{digest}" for digest in keep}
        for key in found:
            if key.startswith("claims/") and _modified_time(found[key]) >= since and not key.endswith(".tmp"):
                with suppress(FileNotFoundError):
                    claimed = json.loads(self._request(key, lambda files, path: files.cat_file(path)))
                    spared.update(f"blobs/{digest}" for digest in claimed)
        # A run writes its token a moment before it counts as begun.
        limits = {"blobs": since, "claims": since, "runs": since - 3600}
        old = [
            key
            for key in found.keys() - spared
            if _modified_time(found[key]) < limits.get(key.split("/")[0], 0)
        ]
        map_in_threads(self.remove, old)
        return sum(found[key]["size"] for key in old if not key.startswith("claims/"))


def _objects_below(files: FileSystem, root: str) -> dict[str, dict[str, Any]]:
    return {path.removeprefix(root): info for path, info in files.find(root, detail=True).items()}


def _modified_time(info: dict[str, Any]) -> float:
    if (when := file_systems.modified_time(info)) is None:
        raise RemoteStoreError(
            "The store does not say how old its objects are, so none can be removed safely."
        )
    return when


def map_in_threads(function: Callable[[str], Result], names: Iterable[str]) -> list[Result]:
    """Call a function on each name, several at once in threads, and return the results in order."""
    with ThreadPoolExecutor(_MAX_PARALLEL_REQUESTS) as pool:
        return list(pool.map(function, names))


def fetch_blobs(url: str, digests: Iterable[str], folder: Path) -> None:
    """Download the blobs that `folder` lacks from a location. Raises MissingBlobError or StoreError."""
    RemoteStore(url).fetch_blobs(digests, folder)


def collect_garbage(url: str, keep: set[str], spare_since: float) -> int:
    """Remove from a location what is neither kept nor used since that time. Returns the bytes freed."""
    return RemoteStore(url).collect_garbage(keep, spare_since)
