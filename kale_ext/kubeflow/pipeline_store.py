"""The place where `submit` puts a pipeline's worker, code and files, so that the package need not hold them.

Only a store that the user has named is written to. A notebook may come from anyone, so its `pipeline_root`
says no more than what pods call that store.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.compiler.volumes import volumes_of
from kale_ext.notebook.settings import Settings
from kale_ext.store import file_systems

FOLDER = "kale-ext"
"""The objects' folder in the store."""
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "FSSPEC_S3_ENDPOINT_URL")
_BUCKET = re.compile(r"(gs|s3|minio)://([\w.-]+(?:/[\w.=+~-]+)*)", re.ASCII)
_S3_LIMITS = {"connect_timeout": 5, "read_timeout": 60, "retries": {"max_attempts": 1}}


class StoreUnusableError(Exception):
    """The store cannot be used. The message says why, as a clause, and holds no credentials."""


@dataclass(frozen=True, slots=True)
class PipelineStore:
    """A folder of objects, each named by the digest of its content."""

    url: str
    """The folder as this machine reaches it."""
    for_pods: str
    """The folder as pods reach it: a URL that Kubeflow's launcher can download, or a path on a volume."""
    mount: str = ""
    """For a store that is no bucket, the folder that must be there already. Else its name may be mistyped."""

    def check(self) -> None:
        """Raise StoreUnusableError unless the store answers. Nothing is written."""
        with self._opened() as (files, folder):
            if self.mount and not files.isdir(folder.removesuffix(self.url.removeprefix(self.mount)) or "/"):
                raise FileNotFoundError
            file_systems.size_of(files, f"{folder}/absent")

    def put(self, objects: Mapping[str, bytes]) -> None:
        """Upload those of the objects that are not there yet. Raises StoreUnusableError."""
        with self._opened() as (files, folder):
            for name, content in objects.items():
                if file_systems.size_of(files, f"{folder}/{name}") != len(content):
                    file_systems.create(files, f"{folder}/{name}", partial(_write, files, content))

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, str]]:
        url = re.sub("^minio://", "s3://", self.url)
        if url != self.url and not any(map(os.getenv, ENDPOINT_VARIABLES)):
            raise StoreUnusableError("a minio:// store needs AWS_ENDPOINT_URL and its keys")
        options = {"config_kwargs": _S3_LIMITS} if url.startswith("s3://") else {}
        try:
            import fsspec

            yield fsspec.core.url_to_fs(url, skip_instance_cache=True, use_listings_cache=False, **options)
        except ImportError:
            raise StoreUnusableError(
                "the store needs s3fs for s3:// and minio://, or gcsfs for gs://"
            ) from None
        except Exception as error:  # Each store has errors of its own, and their text may hold a key.
            fault = "wants other credentials" if file_systems.is_refusal(error) else "cannot be reached"
            if isinstance(error, FileNotFoundError):
                fault = "names a bucket or folder that does not exist"
            raise StoreUnusableError(f"the store {fault} ({type(error).__name__})") from None


def _write(files: Any, content: bytes, path: str) -> None:
    files.pipe_file(path, content)


def store_for(named: str, settings: Settings) -> PipelineStore:
    """The store that the user has `named`: the pipeline root as this machine reaches it, or a volume.

    Raises StoreUnusableError if pods could not read it.
    """
    named, root = _spelled_out(named), settings.pipeline_root.rstrip("/")
    mounts = (volume.mount for volume in volumes_of(settings.as_dict()) if not volume.claim)
    if mount := _mount_of(named, mounts):
        return PipelineStore(f"{named}/{FOLDER}", f"{named}/{FOLDER}", mount)
    if "::" in named and named.startswith(("s3:", "gs:", "minio:")):
        raise StoreUnusableError("a bucket's URL cannot be chained")
    if "?" in root or "?" in named:
        # The launcher takes an endpoint from a URL's query only for the run's own artifacts.
        raise StoreUnusableError("Kubeflow cannot import from a pipeline root that has a query")
    bucket, of_root = _BUCKET.fullmatch(named), _BUCKET.fullmatch(root)
    if of_root and (not bucket or bucket[2] == of_root[2]):
        return PipelineStore(f"{named}/{FOLDER}", f"{root}/{FOLDER}", "" if bucket else named)
    if not bucket:
        raise StoreUnusableError(
            "the store is no bucket and on none of the 'volumes', and no pipeline root is set"
        )
    if of_root and _bucket_name(bucket) != _bucket_name(of_root):
        raise StoreUnusableError(
            "the store is not in the pipeline root's bucket, for which pods have credentials"
        )
    scheme = of_root[1] if of_root else bucket[1]
    return PipelineStore(f"{named}/{FOLDER}", f"{scheme}://{bucket[2]}/{FOLDER}")


def root_from_here(named: str, root: str, settings: Settings) -> str:
    """A run's pipeline `root` as this machine reaches it, given the store that the user has `named`.

    A store on a volume, or elsewhere in the root's bucket, has the pipeline's code and not its artifacts.
    """
    if not named:
        return root
    named = _spelled_out(named)
    if root and _mount_of(named, (str(volume.get("mount_point")) for volume in settings.volumes)):
        return root
    bucket, of_root = _BUCKET.fullmatch(named), _BUCKET.fullmatch(root.partition("?")[0].rstrip("/"))
    if bucket and of_root and _bucket_name(bucket) == _bucket_name(of_root):
        return f"{bucket[1]}://{of_root[2]}"
    return named


def _spelled_out(named: str) -> str:
    """A store's URL, or its absolute path if it is a folder."""
    named = named.removeprefix("file://")
    return named.rstrip("/") if "://" in named else os.path.abspath(os.path.expanduser(named))


def _mount_of(named: str, mounts: Iterable[str]) -> str:
    """The innermost of the mount points that the store is in, or "" if there is none."""
    return max((os.path.normpath(each) for each in mounts if Path(named).is_relative_to(each)), default="")


def _bucket_name(url: re.Match[str]) -> str:
    return url[2].partition("/")[0]
