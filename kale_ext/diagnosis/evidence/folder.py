"""Writes and reads evidence as a folder: an index, a JSON file for each large field, and the logs as text."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from kale_ext.diagnosis.evidence.migration import upgrade_evidence
from kale_ext.diagnosis.evidence.models import EVIDENCE_FORMAT, Evidence
from kale_ext.model.errors import UsageError
from kale_ext.util.json_codec import READ_ERRORS, decode, encode

INDEX = "evidence.json"
_SEPARATE_FILES = ("incidents", "cells", "statements", "values", "memory", "packages")


def check_empty(folder: Path) -> None:
    """Raise UsageError unless the folder is new or empty."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} is not an empty folder. Name a new one.")
    except OSError as error:
        raise UsageError(f"Cannot use {folder}: {error.strerror}.") from None


def write_folder(evidence: Evidence, folder: Path, extras: dict[str, str]) -> list[str]:
    """Write the evidence, its index last, and return the files' names. `extras` are more texts, by name."""
    check_empty(folder)
    index = encode(evidence)
    texts = dict(extras)
    for number, (step, streams) in enumerate(index["logs"].items(), 1):
        safe_name = re.sub(r"[^A-Za-z0-9_]+", "-", step).strip("-")[:60]
        for stream, text in streams.items():
            streams[stream] = f"{number:03}-{safe_name}.{stream}.log"
            texts[f"logs/{streams[stream]}"] = text
    texts |= {f"{name}.json": json.dumps(index.pop(name), indent=1) for name in _SEPARATE_FILES}
    texts[INDEX] = json.dumps(index, indent=1)
    written: list[Path] = []
    try:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                written.append(folder / name)
                file.write(text.encode(errors="replace"))
    except OSError as error:
        for path in written:  # Half a folder would stand in the way of the next try.
            path.unlink(missing_ok=True)
        with suppress(OSError):
            (folder / "logs").rmdir()
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
    return sorted(texts)


def read_folder(folder: Path) -> Evidence:
    """The evidence in a folder. A file that is missing or damaged is noted, and the others are used."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format"] > EVIDENCE_FORMAT:
            raise UsageError(f"{folder} was collected by a later version of kale-ext.")
        evidence = decode(Evidence, index)
        for name in _SEPARATE_FILES:
            _read_separate(evidence, folder, name)
        for streams in evidence.logs.values():
            for stream, name in streams.items():
                log = folder / "logs" / Path(name).name
                streams[stream] = log.read_bytes().decode(errors="replace") if log.is_file() else ""
    except READ_ERRORS as error:
        raise UsageError(f"{folder / INDEX} is damaged: {error}.") from None
    upgrade_evidence(evidence)
    return evidence


def _read_separate(evidence: Evidence, folder: Path, name: str) -> None:
    try:
        data: Any = json.loads((folder / f"{name}.json").read_bytes())
        if type(data) is not type(getattr(evidence, name)):
            raise TypeError("it holds something else")
        setattr(evidence, name, getattr(decode(Evidence, {"run": None, "status": "", name: data}), name))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        evidence.notices.append(f"{name}.json cannot be read: {error}.")
