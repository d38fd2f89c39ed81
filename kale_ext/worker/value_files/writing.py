"""What `runs/export.py` calls in the kernel's Python. Each function leaves its answer in a folder."""

import json
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from kale_ext.masking.secrets import Secrets
from kale_ext.model.errors import UsageError
from kale_ext.model.export import ANSWER_FILE, COPY_FILE, DATA_FILE, FORMATS
from kale_ext.store.project import ProjectStore
from kale_ext.store.variables import SavedVariables
from kale_ext.worker.load_variables import load_variables
from kale_ext.worker.value_files.formats import WRITERS, as_pickle


def write_saved(
    name: str, format: str, folder: str, notebook: str, run_id: str, step: str | None, trusted: list[str]
) -> None:
    """Write a variable that a run saved. `trusted` are the digests of the files that the caller checked."""
    store = ProjectStore(Path(notebook))
    saved = SavedVariables.of(store, store.run(run_id), step, trust=set(trusted))

    def load() -> object:
        return load_variables(saved, [name], str(store.notebook_folder), ModuleType("__main__"))[name]

    _write(load, name, format, Path(folder), saved.blobs.secrets)


def write_copy(name: str, format: str, folder: str) -> None:
    """Write the value whose pickle the caller has put in the folder."""
    write_value(name, format, folder, lambda: pickle.loads((Path(folder) / COPY_FILE).read_bytes()))


def write_value(name: str, format: str, folder: str, load: Callable[[], object]) -> None:
    _write(load, name, format, Path(folder), Secrets(Path.cwd(), os.environ))


def _write(load: Callable[[], object], name: str, format: str, folder: Path, secrets: Secrets) -> None:
    answer: dict[str, Any]
    secrets.add_surroundings()
    try:
        value = load()
        data = _without_secrets(_in_format(value, name, format), value, name, format, secrets)
        (folder / DATA_FILE).write_bytes(data)
        answer = {"type": type(value).__name__, "notices": []}
        if format == "pickle" and b"cloudpickle" in data:
            answer["notices"].append("The pickle holds code of the notebook. Loading it needs cloudpickle.")
    except UsageError as error:
        answer = {"error": secrets.masked_text(str(error))}
    except Exception as error:
        answer = {"error": secrets.masked_text(f"'{name}' cannot be loaded: {type(error).__name__}: {error}")}
    (folder / ANSWER_FILE).write_text(json.dumps(answer))


def _in_format(value: object, name: str, format: str) -> bytes:
    """The value's bytes. Raises UsageError, which names a format that can hold the value."""
    try:
        return WRITERS[format](value, name)
    except Exception as error:  # Each library has errors of its own for what it cannot write.
        cause = "it contains itself" if isinstance(error, RecursionError) else str(error).partition("\n")[0]
    remedy = "No other format can hold it either."
    for other in (each for each in ("json", "csv", "pickle") if each != format):
        with suppress(Exception):
            WRITERS[other](value, name)
            remedy = f"Write it as {FORMATS[other].title}, to a {FORMATS[other].suffixes[0]} file."
            break
    subject = f"'{name}', of type {type(value).__name__},"
    raise UsageError(f"{subject} cannot be written as {FORMATS[format].title}: {cause.rstrip('.')}. {remedy}")


def _without_secrets(data: bytes, value: object, name: str, format: str, secrets: Secrets) -> bytes:
    """Mask the secrets in text. A data file with masked cells would be silently wrong, so it is refused."""
    if format == "text":
        return secrets.masked_text(data.decode()).encode()
    searched = as_pickle(value, name) if format == "parquet" and secrets else data  # Parquet is compressed.
    for secret in filter(secrets.is_credential, secrets.within(searched)):
        raise UsageError(
            f"'{name}' holds {secrets.source_of(secret)}, which is a secret and is never written. "
            "Put the rest in a variable of its own."
        )
    return data
