"""Tells which files must stay out of a package, as anyone who sees a pipeline can read what it carries."""

import os
import re
import tempfile
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kale_ext.kubeflow.bundle.git_ignore import GitIgnore
from kale_ext.kubeflow.bundle.unpacking import TooLargeError, pieces_within
from kale_ext.masking.credential_search import DATA_SUFFIXES, holds_credentials, is_generated
from kale_ext.masking.forms import FORMS
from kale_ext.masking.sources import dotenv_values, is_dotenv, is_secret_value

_HIDDEN_NAME = re.compile(r"(^|/)\.[^./]")
_CONFIDENTIAL_NAME = re.compile(
    r"(^|/)(id_(rsa|dsa|ecdsa|ed25519)|kaggle\.json$|kubeconfig|_?netrc$|[^/]*service.?account)"
    r"|(^|[/_.-])(secrets?|credentials?|creds|passw(or)?ds?|(api|access|private).?keys?|token(?!.*\.py$))"
    r"([/_.-]|$)|\.(pem|key|p12|pfx|jks|keystore|keytab|kdbx|ppk|env)$",
    re.IGNORECASE,
)
_TOKENS_NAME = re.compile(r"(^|[/_.-])tokens([/_.-]|$)", re.IGNORECASE)
"""These are as often the words of a text, as in a model's `special_tokens_map.json`."""
_LONG_WORD = re.compile(r"[A-Za-z0-9+/=-]{16,}")
_SETTINGS_NAME = re.compile(
    r"(^|[/_.-])(conf(ig)?s?|settings?|private|auth|login|keys?|env|vault)([/_.-]|$)"
    r"|\.(ini|cfg|cnf|toml|properties|tfvars)$",
    re.IGNORECASE,
)
_SECRET_HEADING = re.compile(
    r"secret|credential|passw|token|\bkeys?\b|private|sensitive|confidential", re.IGNORECASE
)
_GROUP_READS, _OTHERS_READ = 0o040, 0o004
_MAX_TOKEN_BYTES = 5000
_MAX_DOTENV_BYTES = 50_000
_DOTENV_FORM = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+(?:#|(?:export )?[A-Z_][A-Z\d_]*=).*+)*+\s*")


class ConfidentialFiles:
    """Says why a file is confidential, as a clause that follows "it", or gives "" if it is not."""

    def __init__(self, notebook: Path, secrets: Collection[str]) -> None:
        """`secrets` are values that no file in the package may have in it."""
        self._folder = notebook.parent
        self._secrets = {form(secret) for secret in secrets for form in FORMS.values()}
        self._git = GitIgnore()
        self._usual_mode = _mode_of_new_files() | _mode_of(notebook)
        """Under a umask of 077 every file is private, and its mode then says nothing about it."""

    def by_marks(self, name: str, path: Path) -> str:
        """The reason that the file's name, its permissions or Git give."""
        names = (name, path.resolve().name)
        if any(form.search(each) for form in (_HIDDEN_NAME, _CONFIDENTIAL_NAME) for each in names):
            return "may hold credentials, going by its name"
        if self._is_private(path):
            return f"is private (mode {_mode_of(path):o})"
        inner = (self._folder / each for each in PurePosixPath(name).parents if each.name not in ("", ".."))
        if any(map(self._is_private, inner)):
            return "is in a private folder"
        if self._is_ignored_as_secret(name, Path(os.path.abspath(path))):
            return "is ignored by Git, and looks like private settings"
        return ""

    def by_content(self, name: str, path: Path) -> str:
        """The reason that the file's content gives. Raises OSError if the file cannot be read."""
        content = b"" if path.is_dir() else path.read_bytes()
        if reason := self._secret_in(name, content, path.resolve().name):
            return reason
        try:
            for inner, data in pieces_within(name, content):
                # Archives often have hidden files of tools in them, so only a telling name counts here.
                if _CONFIDENTIAL_NAME.search(inner) or is_dotenv(inner) or self._secret_in(inner, data):
                    return f"has a file in it that may hold credentials ({inner!r})"
        except TooLargeError:
            return "unpacks to more than can be searched for credentials"
        return ""

    def _secret_in(self, name: str, content: bytes, target: str = "") -> str:
        """`target` is the name of the file that a link leads to."""
        if any(secret in content for secret in self._secrets):
            return "holds the value of a secret parameter or variable"
        if holds_credentials(name, content):
            return "holds credentials"
        if not name.endswith(".py") and _is_dotenv_with_secret(content):
            return "sets environment variables, whose values may be secrets"
        if _TOKENS_NAME.search(f"{name}/{target}") and _has_generated_word(content):
            return "may hold credentials, going by its name"
        return ""

    def _is_private(self, path: Path) -> bool:
        """Whether fewer people may read a file or a folder than may read the user's other files."""
        mode = _mode_of(path)
        if self._usual_mode & _OTHERS_READ:
            return not mode & _OTHERS_READ
        return bool(self._usual_mode & _GROUP_READS) and not mode & (_GROUP_READS | _OTHERS_READ)

    def _is_ignored_as_secret(self, name: str, path: Path) -> bool:
        """Whether Git ignores the file for what it tells, and not because it is data or is generated."""
        rule = None if path.is_dir() else self._git.rule_for(path)
        if not rule:
            return False
        suffix = path.suffix.lower()
        last = rule.pattern.rpartition("/")[2]
        is_singled_out = last == path.name
        if _SECRET_HEADING.search(rule.pattern):
            return True
        if _SECRET_HEADING.search(rule.heading) and (is_singled_out or suffix not in DATA_SUFFIXES):
            return True
        if suffix in DATA_SUFFIXES:
            return False
        if not last.strip("*") or not fnmatchcase(path.name, last):
            # In a folder that is ignored as a whole, such as `models/`, a `config.json` is part of the data.
            return bool(_SETTINGS_NAME.search(rule.pattern)) or _is_one_token(path)
        is_own_copy = "local" in last or (is_singled_out and suffix in (".yaml", ".yml"))
        return is_own_copy or bool(_SETTINGS_NAME.search(name)) or _is_one_token(path)


def _is_dotenv_with_secret(content: bytes) -> bool:
    """Whether a file has the form of a `.env` file, and a value that a run would mask."""
    if len(content) > _MAX_DOTENV_BYTES or not _DOTENV_FORM.fullmatch(content):
        return False
    return any(is_secret_value(name, value, is_used=True) for name, value in dotenv_values(content))


def _has_generated_word(content: bytes) -> bool:
    words = _LONG_WORD.findall(content.decode(errors="replace"))
    return any(map(is_generated, words))


def _is_one_token(path: Path) -> bool:
    try:
        is_small = path.stat().st_size <= _MAX_TOKEN_BYTES
        text = path.read_text(errors="replace").strip() if is_small else ""
    except OSError:
        return False
    return bool(re.fullmatch(r"[\w.:+/=-]+", text)) and is_generated(text)


def _mode_of(path: Path) -> int:
    """A path's permissions. One that cannot be asked counts as open, and is reported when it is read."""
    try:
        return path.stat().st_mode & 0o777
    except OSError:
        return 0o777


def _mode_of_new_files() -> int:
    """The permissions that the umask leaves. To ask for the umask would change it for all threads."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "new").touch()
        return _mode_of(Path(folder, "new"))
