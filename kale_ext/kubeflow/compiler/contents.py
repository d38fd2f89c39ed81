"""Decides where the bulk of a pipeline goes: the worker, the shared cells, the steps' code and the files.

A *stand-alone* package holds it all. A *stored* one names objects in a store, each by its digest.
"""

import bz2
import hashlib
import io
import json
import tarfile
import zipfile
from dataclasses import dataclass

from kale_ext.kubeflow.compiler import publishers
from kale_ext.kubeflow.compiler.components import size_as_json
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.literals import source_of
from kale_ext.kubeflow.compiler.publishers import Publisher
from kale_ext.kubeflow.compiler.tasks import PodBundle, PodTask
from kale_ext.kubeflow.packing.worker_source import minified_files, unchanged_files
from kale_ext.model.pod import PACKAGE_INDEX_FILE, SharedPodConfig
from kale_ext.util.json_codec import encode
from kale_ext.worker.pod.folder_index import INDEX_FILE

MAX_READABLE_BYTES = 20_000
"""The most that a job, or the shared cells, may take as plain text in a stand-alone task's command."""
MAX_READABLE_BYTES_IF_STORED = 1500
"""Below this, a job adds less to a run than the task that would import it."""


@dataclass(frozen=True, slots=True)
class Import:
    """An object in a bucket. Kubeflow's launcher downloads it with the run's credentials, into any image."""

    uri: str


Delivery = Publisher | Import
"""How an artifact gets into a run."""


class Contents:
    """Makes the deliveries for one package, and collects the objects that must be in the store.

    If `is_compact`, all jobs go with the worker, and stored files are one archive. That takes the least room,
    but after any edit Kubeflow's cache has nothing to offer.
    """

    def __init__(self, bundle: PodBundle, config: CompileConfig, is_compact: bool = False) -> None:
        self.objects: dict[str, bytes] = {}
        """By name, the objects of the deliveries so far."""
        self.worker_file_count = 0
        """How many files the folder has that `worker` gave."""
        self.is_compact, self.is_cached = is_compact, config.cache
        self.is_imported = "://" in config.store
        self._bundle, self._config = bundle, config
        self._limit = publishers.MAX_CHARACTERS_LOCALLY if config.local_run else publishers.MAX_CHARACTERS
        self._all_files = (
            _merged([task.files for task in bundle.tasks]) if is_compact and config.store else b""
        )

    def worker(self, shared: SharedPodConfig) -> Delivery:
        """The folder with the worker's modules, the shared cells, and the indexes of packages and files."""
        bundle = self._bundle
        files = {PACKAGE_INDEX_FILE: bundle.package_index.as_text()}
        if bundle.folder_index:
            files[INDEX_FILE] = _json(bundle.folder_index)
        if self.is_compact:
            files |= {_job_file(n): _json(task.job) for n, task in enumerate(bundle.tasks)}
        readable = source_of(shared)
        if self._config.store or self.is_compact or size_as_json(readable) > MAX_READABLE_BYTES:
            files[publishers.SHARED_FILE], readable = _json(shared), ""
        config = self._config
        modules = unchanged_files() if config.store or config.local_run else minified_files(config.cache)
        self.worker_file_count = len({*modules, *files, publishers.SHARED_FILE})
        if config.store:
            return self._stored(_zipped(modules | files), ".zip")
        return publishers.worker_publisher(files, readable, config.cache, config.local_run)

    def job(self, task: PodTask) -> tuple[str, Delivery | None]:
        """The expression that gives a task its job, and the artifact "code" if that holds the job."""
        if self.is_compact:
            return repr(_job_file(self._bundle.tasks.index(task))), None
        readable = source_of(task.job)
        if size_as_json(readable) <= (
            MAX_READABLE_BYTES_IF_STORED if self._config.store else MAX_READABLE_BYTES
        ):
            return readable, None
        return "code", self._delivery(bz2.compress(_json(task.job).encode()), ".bz2")

    def archive_of(self, task: PodTask) -> bytes:
        """The archive of files that a task takes. Empty if it takes none."""
        return task.files and (self._all_files or task.files)

    def files(self, archive: bytes) -> Delivery:
        return self._delivery(archive, ".tar")

    def _delivery(self, content: bytes, suffix: str) -> Delivery:
        return (
            self._stored(content, suffix)
            if self._config.store
            else publishers.bytes_publisher(content, self._limit)
        )

    def _stored(self, content: bytes, suffix: str) -> Delivery:
        name = hashlib.sha256(content).hexdigest() + suffix
        self.objects[name] = content
        place = f"{self._config.store}/{name}"
        return (
            Import(place)
            if self.is_imported
            else publishers.volume_publisher(place, unpacks=suffix == ".zip")
        )


def _job_file(number: int) -> str:
    return f"job-{number}.json"


def _json(record: object) -> str:
    return json.dumps(encode(record), separators=(",", ":"))


def _zipped(files: dict[str, str]) -> bytes:
    """A zip file without times or compression, so that the same files give the same bytes anywhere."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            archive.writestr(entry, text)
    return buffer.getvalue()


def _merged(archives: list[bytes]) -> bytes:
    """One tar file with the entries of all `archives`."""
    buffer, names = io.BytesIO(), set()
    with tarfile.open(fileobj=buffer, mode="w") as merged:
        for content in filter(None, archives):
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                for entry in (each for each in archive if each.name not in names):
                    names.add(entry.name)
                    merged.addfile(entry, archive.extractfile(entry))
    return buffer.getvalue()
