"""The file in an attempt's folder that has the fingerprints of the secrets which its worker knows."""

import json
from contextlib import suppress
from pathlib import Path

from kale_ext.masking.fingerprints import Fingerprint, fingerprints_of
from kale_ext.masking.secrets import Secrets

_FILE = "fingerprints.jsonl"


def read_fingerprints(folder: Path) -> set[Fingerprint]:
    found = set()
    with suppress(OSError, ValueError, TypeError), (folder / _FILE).open("rb") as lines:
        for line in lines:
            found.add(Fingerprint(*json.loads(line)))
    return found


def add_fingerprints(folder: Path, secrets: Secrets) -> None:
    """Add those that the file lacks. Without a key none is written, as a secret could be found by trying."""
    if secrets and secrets.key:
        new = set(fingerprints_of(secrets.needles(), secrets.key)) - read_fingerprints(folder)
        with suppress(OSError), (folder / _FILE).open("ab") as file:
            file.write("".join(f"{json.dumps(each)}\n" for each in new).encode())
