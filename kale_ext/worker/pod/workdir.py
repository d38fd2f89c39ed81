"""The folder in which a pod's steps work.

Its path is the same in every pod of a run, as values hold paths.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from kale_ext.model.pod import SCRATCH, SharedPodConfig
from kale_ext.model.traces import Traces

# Deep enough for ../data to be inside too
_NOTEBOOKS = "home/user/project/notebook"
_TEMPORARY = "tmp"
_SYSTEM = frozenset(
    {"bin", "boot", "dev", "etc", "home", "lib", "lib32", "lib64", "libx32", "media", "mnt", "opt", "proc"}
    | {"root", "run", "sbin", "srv", "sys", "tmp", "usr", "var", "gcs", "minio", "s3", "oci", "kfp-launcher"}
)

FileStamp = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Workdir:
    """The steps' working directory, and what surrounds it."""

    path: Path
    base: Path | None = None
    """The folder that holds `path` and the temporary folder. None where all tasks share the user's disk."""
    mounts: tuple[str, ...] = ()
    variables: dict[str, str | None] = field(default_factory=dict)
    image: Path | None = None
    """The image's own working directory, to whose entries `path` has links."""

    @property
    def temporary(self) -> Path:
        """The steps' temporary folder."""
        return self.base / _TEMPORARY if self.base else Path(tempfile.gettempdir())

    def name_of(self, path: str) -> str:
        """A path as a manifest has it: relative, if it is inside the working directory."""
        return path.removeprefix(f"{self.path}{os.sep}")

    def is_on_volume(self, path: Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(mount) for mount in self.mounts)

    def as_named(self, traces: Traces) -> Traces:
        """The traces, with each path that a link to the image led to named as the code named it."""
        followed = (name for name, state in traces.input_files.items() if "link " in state)
        targets = {os.path.realpath(self.path / name): name for name in followed if not os.path.isabs(name)}
        links = {
            real: name for real, name in targets.items() if self.image and real == str(self.image / name)
        }

        def named(path: str) -> str:
            link = next((each for each in links if f"{path}{os.sep}".startswith(each + os.sep)), None)
            return links[link] + path.removeprefix(link) if link else path

        inputs = {path: state for path, state in traces.input_files.items() if path not in links.values()}
        return replace(
            traces,
            input_files={named(path): state for path, state in inputs.items()},
            output_files={named(path): state for path, state in traces.output_files.items()},
            edited_files=list(map(named, traces.edited_files)),
        )

    def snapshot(self, only_temporary: bool = False) -> dict[str, FileStamp]:
        """A stamp for each path under `base`, or in its temporary folder.

        Comparing two snapshots shows the changes that a part's traces lack.
        """
        found: dict[str, FileStamp] = {}
        if not self.base:
            return found
        for parent, folders, files in os.walk(self.base / _TEMPORARY if only_temporary else self.base):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for path in (os.path.join(parent, name) for name in (*folders, *files)):
                with suppress(OSError):
                    seen = os.lstat(path)
                    content = (seen.st_ino, seen.st_size, seen.st_ctime_ns, seen.st_mtime_ns)
                    found[self.name_of(path)] = () if stat.S_ISDIR(seen.st_mode) else content
        return found

    def make_folder(self, path: Path) -> None:
        """Make a folder that steps may write into.

        A folder of the image or a volume is left as it is: ours takes its place, and links to its entries.
        """
        if path.parent != path and not (path.is_dir() and path == path.resolve()):
            self.make_folder(path.parent)
            if path.is_symlink() and path.parent.is_relative_to(self.path) and self._is_ours(path):
                original = path.resolve()
                path.unlink()
                path.mkdir()
                _link_entries(original, path)
            elif not path.is_dir():
                path.unlink(missing_ok=True)
                path.mkdir()

    def _is_ours(self, link: Path) -> bool:
        target = Path(os.readlink(link))
        from_image = target.is_absolute() and not target.is_relative_to(self.base or "/")
        return from_image and target.is_dir()


@contextmanager
def pod_workdir(shared: SharedPodConfig, run: str) -> Iterator[Workdir]:
    """Set up the working directory, and remove it afterwards.

    `run` is the same for all the tasks that may hand files to each other.
    """
    scratch = Path(SCRATCH)
    with suppress(OSError):
        scratch.mkdir(exist_ok=True)
    if not os.access(scratch, os.W_OK):
        scratch = Path(tempfile.gettempdir(), f"kale-{os.getuid()}")
        scratch.mkdir(exist_ok=True)
    base = scratch.resolve() / hashlib.sha256(run.encode()).hexdigest()[:12]
    with _locked(base):
        temporary = base / _TEMPORARY
        temporary.mkdir()
        path = Path(shared.folder) if shared.folder else base / _NOTEBOOKS
        if not shared.folder:
            path.mkdir(parents=True)
            _link_entries(Path.cwd(), path, skip=base)
        elif not path.is_dir():
            raise SystemExit(f"The notebook's folder, {path}, is not on the volume that is mounted there.")
        yield Workdir(path, base, shared.mounts, {"TMPDIR": str(temporary), "PWD": str(path)}, Path.cwd())


@contextmanager
def _locked(base: Path) -> Iterator[None]:
    """Hold `base`, new and empty, under a lock, so that tasks on one machine take turns."""
    while True:
        with open(f"{base}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.fstat(lock.fileno()).st_nlink:
                continue  # Its last holder removed it.
            shutil.rmtree(base, ignore_errors=True)
            base.mkdir(exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(base, ignore_errors=True)
                os.unlink(lock.name)
            return


def _link_entries(source: Path, target: Path, skip: Path | None = None) -> None:
    """Link each entry of `source` into `target`, so that a relative path still finds the image's data."""
    with suppress(OSError):
        for entry in source.iterdir():
            is_system = source == source.parent and (entry.name in _SYSTEM or entry.name.startswith("."))
            if not is_system and not (skip and skip.is_relative_to(entry)):
                (target / entry.name).symlink_to(entry)
