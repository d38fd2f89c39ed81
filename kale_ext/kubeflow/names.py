"""The user's names, in the forms that Kubeflow and a Python script accept."""

import keyword
import re
import unicodedata
from collections.abc import Container, Iterable

KUBERNETES_NAME = re.compile(r"(?![a-z0-9.-]*(?:\.[.-]|-\.))[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
"""The name of most objects: a DNS subdomain, so a letter or a digit stands on both sides of each dot."""
KUBERNETES_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
"""The name of a pod's volume: a DNS label."""

_MAX_STEM_LENGTH = 48
# The SDK refuses the first as a parameter, and cannot be called with the second.
_RESERVED = ("Output", "self")


def _ascii(name: str, separator: str) -> str:
    """The name without accents, and with `separator` for each run of characters but letters and digits."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9]+", separator, plain).strip(separator)


def pipeline_name(name: str) -> str:
    """The name of a pipeline on the server and in file names: lower-case letters, digits and hyphens."""
    return _ascii(name, "-").lower()[:100].rstrip("-") or "pipeline"


def without_python3(name: str) -> str:
    """Respell "python3", which the SDK's local runner replaces wherever it stands in a task's arguments."""
    return name.replace("python3", "python_3")


class Identifiers:
    """Hands out identifiers, each only once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, stem: str, suffix: str = "") -> str:
        """Reserve and return `stem` + `suffix`, with a number between them if that is taken or a keyword."""
        name = f"{stem}{suffix}"
        number = 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{stem}_{number}{suffix}"
        self._taken.add(name)
        return name


def stem_of(name: str) -> str:
    """The start of a Python identifier for `name`.

    It has only lower case and single underscores, so that distinct stems stay distinct as task names.
    """
    stem = without_python3(_ascii(name, "_").lower())[:_MAX_STEM_LENGTH].rstrip("_")
    return stem if stem[:1].isalpha() else f"n_{stem}".rstrip("_")


def input_names(parameters: Iterable[str], secret: Container[str] = ()) -> dict[str, str]:
    """By parameter, the name of the pipeline's input. A parameter keeps its name if Kubeflow takes it.

    A run on the server shows only its inputs' names. So a `secret` parameter gets a name that says so.
    """
    names = {name: f"{name}_secret" if name in secret else name for name in parameters}
    kept = {name for name in names if _is_input_name(name) and name not in secret}
    identifiers = Identifiers([*kept, *_RESERVED])
    return {name: name if name in kept else identifiers.claim(stem_of(names[name])) for name in names}


def _is_input_name(name: str) -> bool:
    is_plain = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) is not None
    return is_plain and "python3" not in name and name not in _RESERVED
