"""Writes a variable as a file that can be opened without kale-ext."""

import json
from typing import IO, Any

from kale_ext.masking.secrets import Secrets
from kale_ext.store.attempt import Attempt
from kale_ext.store.masked_logs import file_holds_secret
from kale_ext.util.dependencies import dump_for_anyone


def export(value: Any, attempt: Attempt, secrets: Secrets) -> None:
    """Write a value, and a note of its type and format, into the attempt's folder.

    The step has done its work, so a value that cannot be saved fails nothing.
    """
    kind = type(value)
    note = {"type": f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")}
    with attempt.exported_file.open("wb") as file:
        try:
            note["format"] = _write(value, file)
            file.flush()
            if file_holds_secret(attempt.exported_file, secrets):
                raise ValueError("it holds a secret")
        except Exception as error:
            file.seek(0)
            file.truncate()
            file.write(f"A {note['type']} cannot be saved: {error}\n".encode(errors="replace"))
            note["format"] = "not saved"
    attempt.exported_metadata_file.write_text(json.dumps(note))


def _write(value: Any, file: IO[bytes]) -> str:
    """Write a value, and return the name of the format."""
    if type(value) in (str, bytes):
        file.write(value if type(value) is bytes else value.encode())
        return "bytes" if type(value) is bytes else "text"
    dump_for_anyone(value, file)
    return "pickle"
