"""Which values of the environment, and of `.env` files, count as secrets."""

import os
import re
from contextlib import suppress
from json import detect_encoding
from pathlib import Path

from kale_ext.masking.names import MIN_LENGTH, is_secret, passwords_in

_MAX_FILE_BYTES = 1 << 18
_MIN_WORD_LENGTH = 8
_SYSTEM_VARIABLE = re.compile(
    r"_|(OLD)?PWD|HOME|USER(NAME)?|LOGNAME|HOST(NAME)?|SHELL|VERSION|TZ|LANG(UAGE)?|PS\d|PROMPT\w*|\w*TERM\w*|\w*DISPLAY"
    r"|\w*(PATH|_DIRS?|_VERSION|_SHA\d*|COLORS|FLAGS|_OPTS|_OPTIONS|_DEVICES|BACKEND)"
    r"|(LC|XDG|DBUS|SSH|JPY|JUPYTER|CONDA|VSCODE|PYTEST|KALE|KFP|ARGO|KUBERNETES|DASK|SLURM|GITHUB|RUNNER|CI)_\w+"
    r"|PYTHON\w+|\w+_SERVICE_(HOST|PORT\w*)|\w+_PORT(_\d+_\w+)?|\w*POD_(NAME|NAMESPACE|UID|IP)"
)
_ORDINARY = re.compile(
    r"(?i)\d{1,10}|\d+([-.:/T ]\d+)+Z?|production|development|localhost|disabled|critical|training|validation"
)
_NAME_OF_SETTING = re.compile(
    r"(?i)(\w+_)?(name|user(name)?|owner|col(umn)?|target|label|feature|metric|model|optimi[sz]er|experiment"
    r"|project|dataset|split|task|table|schema|db|database|bucket|region|zone|env(ironment)?|stage|profile"
    r"|mode|level|type|format|method|strategy|provider|driver|device|language|country|city|file|folder)s?"
)
_WORD = r"(?:[A-Z]?[a-z]{1,12}(?:[A-Z][a-z]{2,11}){0,2}|[A-Z]{1,12}|)\d{0,4}[a-zB]?"
_MAX_WORDS = 6
_LETTER_BESIDE_DIGIT = re.compile(r"(?i)(?=[a-z]\d|\d[a-z])")
_DOTENV_NAME = re.compile(r"(?i)(?:^|[/\\])(?:\.env(?:[._-][\w.-]+|rc)?|[^/\\]+\.env)$")
_SETTING = re.compile(
    r"""(?m)^[ \t]*(?:export[ \t]+)?([\w.]+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|(.*))"""
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NAMED_IN_CODE = re.compile(r"""["'${]([A-Za-z_]\w*)["'}\s]""")


def looks_random(text: str) -> bool:
    """Whether a text looks like a generated key or password."""
    return len(text) >= 12 and " " not in text and len(_LETTER_BESIDE_DIGIT.findall(text)) >= 3


def is_secret_value(name: str, value: str, is_used: bool) -> bool:
    """Whether a variable's value must not be stored.

    One that `is_used` by the notebook, or stands in a `.env` file, counts unless it is plainly ordinary. Any
    other needs a telling name or form.
    """
    if len(value) < MIN_LENGTH:
        return False
    if is_secret(name) or any(passwords_in(value)):
        return not _is_path(value)
    if not (is_used or looks_random(value)) or _SYSTEM_VARIABLE.fullmatch(name):
        return False
    if _NAME_OF_SETTING.fullmatch(name) and _is_plain_words(value):
        return False
    is_short = len(value) < _MIN_WORD_LENGTH and not (value.isalnum() and _LETTER_BESIDE_DIGIT.search(value))
    return not (is_short or _ORDINARY.fullmatch(value) or _is_path(value))


def _is_plain_words(value: str) -> bool:
    """Whether a value reads like "random_forest" or "us-east-1", and so not like a generated key."""
    words = re.split(r"[-_./, ]", value)
    are_words = len(words) <= _MAX_WORDS and all(re.fullmatch(_WORD, word) for word in words)
    return are_words and not looks_random(value)


def _is_path(value: str) -> bool:
    folder = os.path.dirname(value := os.path.expanduser(value))
    return os.path.exists(value) or (len(folder) > 1 and os.path.isdir(folder))


def variables_named_in(code: str) -> set[str]:
    """The words that code may use as the names of environment variables: in quotes, or after a `$`."""
    return set(_NAMED_IN_CODE.findall(f"{code}\n"))


def is_dotenv(path: str) -> bool:
    return _DOTENV_NAME.search(path) is not None


def dotenv_files(folder: Path) -> list[Path]:
    """Those in a folder, and the `.env` of each folder above it, where python-dotenv looks too."""
    found = [above / ".env" for above in folder.parents]
    with suppress(OSError):
        found[:0] = (folder / name for name in sorted(os.listdir(folder)) if is_dotenv(name))
    return found


def small_file(path: Path) -> bytes:
    """A file's bytes. Empty if it is large, cannot be read, or is a pipe, which a read would drain."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
            return path.read_bytes()
    return b""


def dotenv_values(data: bytes) -> list[tuple[str, str]]:
    """The names and values in a `.env` file. The worker cannot count on python-dotenv being installed."""
    text = data.decode(detect_encoding(data), "replace").replace("\r\n", "\n")
    found = []
    for name, double, single, bare in _SETTING.findall(text):
        double = re.sub(r"""\\([nrt\\"'])""", lambda escape: _ESCAPES.get(escape[1], escape[1]), double)
        found.append(
            (name, double or re.sub(r"\\([\\'])", r"\1", single) or re.sub(r"\s+#.*", "", bare).strip())
        )
    return found
