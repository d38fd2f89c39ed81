"""The user's names, in the forms that Kubeflow and a Python script accept."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

KUBERNETES_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")

_LONGEST = 48
# The SDK refuses the first as a parameter, and cannot be called with the second.
_RESERVED = ("Output", "self")


def _ascii(name: str, separator: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9]+", separator, plain).strip(separator)


def pipeline_name(name: str) -> str:
    return _ascii(name, "-").lower()[:100].rstrip("-") or "pipeline"


def without_python3(name: str) -> str:
    """The SDK's local runner replaces that word wherever it stands in a task's arguments."""
    return name.replace("python3", "python_3")


class Identifiers:
    """Hands out identifiers, each only once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, stem: str, suffix: str = "") -> str:
        name, number = f"{stem}{suffix}", 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{stem}_{number}{suffix}"
        self._taken.add(name)
        return name


def stem_of(name: str) -> str:
    """Lower case and single underscores, so that distinct stems stay distinct as task names."""
    stem = without_python3(_ascii(name, "_").lower())[:_LONGEST].rstrip("_")
    return stem if stem[:1].isalpha() else f"n_{stem}".rstrip("_")


def input_names(parameters: Iterable[str]) -> dict[str, str]:
    """A parameter keeps its name if Kubeflow takes it."""
    names = dict.fromkeys(parameters, "")
    for name in names:
        if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and "python3" not in name:
            names[name] = "" if name in _RESERVED else name
    identifiers = Identifiers([*names.values(), *_RESERVED])
    return {name: kept or identifiers.claim(stem_of(name)) for name, kept in names.items()}
