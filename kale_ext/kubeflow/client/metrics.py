"""A run's metrics. The API has none, so they are read from the file that the last task wrote."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.client.models import ClusterRun
from kale_ext.kubeflow.pipeline_store import ENDPOINT_VARIABLES

_LAST_TASK, _OUTPUT = "results-check", "metrics"
_PROTOCOLS = {"s3": "s3", "minio": "s3", "gs": "gs", "file": "file"}
_S3_LIMITS = {"connect_timeout": 5, "read_timeout": 15, "retries": {"max_attempts": 1}}
_MAX_BYTES = 1_000_000


class _UnreadableError(Exception):
    """The metrics cannot be read. The message says why, and may be shown to the user."""


def with_metrics(run: ClusterRun, store: str, pipeline: str, allowed_root: Path | None = None) -> ClusterRun:
    """The run with its metrics, or with the `metrics_problem` that kept them from being read.

    `store` is the pipeline root as this machine reaches it. If it is a folder, it must lie in `allowed_root`.
    """
    try:
        record = _read(store, pipeline, run.id, allowed_root)
        metrics = dict(record["metrics"])
        flags = dict(record["metric_flags"])
        numbers = {name: v for name, v in metrics.items() if isinstance(v, int | float | None)}
        return replace(run, metrics=numbers, metric_flags={name: str(v) for name, v in flags.items()})
    except _UnreadableError as error:
        problem = str(error)
    except ImportError:
        problem = "Reading the store needs fsspec, with s3fs for s3:// and minio://, or gcsfs for gs://."
    except Exception as error:  # Each store has errors of its own, and their text may hold a key.
        problem = f"The metrics could not be read from the pipeline root ({type(error).__name__})."
    return replace(run, metrics_problem=problem)


def _read(store: str, pipeline: str, run_id: str, allowed_root: Path | None) -> Any:
    files, root, is_local = _open(store)

    def check(path: str) -> str:
        if is_local and allowed_root and not Path(path).resolve().is_relative_to(allowed_root.resolve()):
            raise _UnreadableError("The pipeline root leads outside the server's root folder.")
        return path

    def search(folder: str) -> list[str]:
        # Kubeflow may put a folder with a random name between the task and its outputs.
        found = files.find(f"{folder.rstrip('/')}/{run_id}/{_LAST_TASK}", maxdepth=2)
        return [path for path in found if path.endswith(f"/{_OUTPUT}")]

    found = search(f"{check(root)}/{pipeline}")
    if not found:
        # The run may be of another pipeline. A glob would list every artifact in the bucket.
        found = next(filter(None, map(search, files.ls(root, detail=False))), [])
    if not found:
        raise _UnreadableError("The pipeline root holds no metrics of this run.")
    return json.loads(files.cat_file(check(max(found)), start=0, end=_MAX_BYTES))


def _open(store: str) -> tuple[Any, str, bool]:
    """The store's fsspec file system, the store's path in it, and whether it is on this machine."""
    if not store:
        raise _UnreadableError("To see them here, set pipeline_root to a store that this machine can read.")
    url = store if "://" in store else f"file://{store}"
    # A notebook may name the store, so no query or chained URL gets to choose where the keys go.
    scheme, _, path = url.partition("?")[0].partition("://")
    if scheme not in _PROTOCOLS or (scheme == "file" and not os.path.isabs(path)):
        raise _UnreadableError("Metrics are read only from s3://, minio://, gs:// or an absolute path.")
    if scheme == "minio" and not any(map(os.getenv, ENDPOINT_VARIABLES)):
        raise _UnreadableError("To read a minio:// store, set AWS_ENDPOINT_URL and its keys.")
    import fsspec

    options = {"config_kwargs": _S3_LIMITS} if _PROTOCOLS[scheme] == "s3" else {}
    files = fsspec.filesystem(_PROTOCOLS[scheme], use_listings_cache=False, **options)
    return files, path.rstrip("/"), scheme == "file"
