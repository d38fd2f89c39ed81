"""Fills in the names of output files, such as `reports/{region}-{month:02}.ipynb`."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from kale_ext.masking.names import HIDDEN, is_secret_parameter
from kale_ext.model.errors import UsageError

_FIELD = re.compile(r"\{(?P<name>[^\W\d]\w*)(?::(?P<format>[^{}]*))?\}")
_NOT_IN_FILE_NAMES = re.compile(r'[/\\\x00-\x1f<>:"|?*]' if os.name == "nt" else r"[/\x00-\x1f]")


def names_in(template: Path | str) -> set[str]:
    return {field["name"] for field in _FIELD.finditer(str(template))}


def filled_in(template: Path | str, values: Mapping[str, Any], notebook: Path) -> str:
    """The template with each `{parameter}` replaced by its value, and `{notebook}` by the notebook's stem.

    A value stays within one file name, whatever it holds. Other braces stay as they are. Raises UsageError.
    """
    known = {"notebook": notebook.stem, **values}

    def text_for(field: re.Match[str]) -> str:
        name, spec = field["name"], field["format"] or ""
        if name not in known:
            return field[0]
        value = known[name]
        if value == HIDDEN or is_secret_parameter(name, value):
            raise UsageError(f"'{name}' is a secret, so it cannot stand in a file's name.")
        try:
            if isinstance(value, str) and "%" in spec:  # A date is text here. Its format may name folders.
                return format(datetime.fromisoformat(value), spec)
            text = _NOT_IN_FILE_NAMES.sub("_", format(value, spec))
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"The output's name has {field[0]}, which does not fit '{name}': {error}."
            ) from None
        return text if text.strip(".") else "_" * max(len(text), 1)

    return _FIELD.sub(text_for, str(template))
