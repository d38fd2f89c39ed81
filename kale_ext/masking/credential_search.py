"""Tells whether a file's content, or a parameter's default, has a password, a key or a token in it.

Words such as "token" and "key" are common in data and code. So a value under such a name counts only if it
looks generated, while any value of a "password" does.
"""

import re
from collections.abc import Iterator
from pathlib import PurePath

from kale_ext.masking.names import is_secret, passwords_in
from kale_ext.masking.patterns import credentials_in

DATA_SUFFIXES = frozenset(
    {".csv", ".tsv", ".jsonl", ".ndjson", ".geojson", ".arff", ".dat", ".data", ".log"}
    | {".md", ".rst", ".html", ".svg", ".png", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".wav", ".mp3"}
    | {".parquet", ".feather", ".arrow", ".npy", ".npz", ".h5", ".hdf5", ".nc", ".mat", ".xls", ".xlsx"}
    | {".pkl", ".pickle", ".joblib", ".pt", ".pth", ".onnx", ".db", ".sqlite"}
    | {".gz", ".bz2", ".xz", ".zip", ".tar"}
)
"""The suffixes of files that hold data or prose, and no settings."""

_QUOTES_ITS_VALUES = frozenset({".py", ".json", ".toml", ".ipynb", ".r", ".js"})
_SURELY_SECRET = re.compile(
    r"passw(or)?d|passphrase|(?<![a-z])(pass|pwd|pw)$|secret|(api|access|private|account)[_-]?key",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"[_-](env|var|variable|prompt|field|label|hint|ur[il]|id|arn|policy)$", re.IGNORECASE
)
_PLACEHOLDER = re.compile(
    r"(?i:none|null|nil|true|false|yes|no|todo|x{3,}|(your|insert|enter)[_ -].*|.*[_ -]here)|[*.~-]*"
    r"|\$[A-Z_]+|\$[{(].*|\{.*\}|<.*>|\[.*\]|%\(\w+\)s|%s|!\w+ .*|[A-Z]+(_[A-Z]+)+"
)
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{2,80}+)"
# The quote in `getpass("Password: ")` ends a text, and begins no value.
_QUOTED = r"""[bru]?(?P<q>"{3}|'{3}|["'])(?![),]| [+%])\n?(?P<value>(?:(?!(?P=q))[^\n]){0,500})"""
_QUOTED_SETTINGS = [
    re.compile(rf"""{_NAME}["']?\]?(?: *: *str[\w| ]*)?[ \t]*[=:]\s*\(?\s*{_QUOTED}"""),
    re.compile(rf"""(?:env|environ\.\w+)\(["']{_NAME}["'], *{_QUOTED}"""),
    re.compile(
        rf"""(?:name|key)["']? *[=:] *["']?{_NAME}["']?,?\s+["']?value["']? *[=:] *["']?(?P<value>[^\s"']+)"""
    ),
]
_BARE_SETTINGS = [
    re.compile(rf"""(?m)^[ \t#;-]*+(?:export +)?{_NAME}[ \t]*[=:][ \t]*(?P<value>[^\s"'#][^\n]*)"""),
    re.compile(rf"<{_NAME}>(?P<value>[^<]+)</"),
    re.compile(
        r"(?:machine\s+\S+|default)\s+(?:(?:login|account)\s+\S+\s+)*(?P<name>password)\s+(?P<value>\S+)"
    ),
    # A line of PostgreSQL's password file
    re.compile(
        r"(?m)^(?:[a-z*][\w.-]*+|\d+(?:\.\d+){3}):(?:\d{4,5}|\*):[\w*-]+:[\w*-]+:(?P<name>)(?P<value>\S+)$"
    ),
]
_PASSWORDS_IN_COMMANDS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        # A connection string of libpq, ODBC or JDBC. Unlike the arguments of a call, it has no comma there.
        r"""(?:\b(?:host|port|user|dbname|database|uid)=[^\s,;()"']+ +|\S[;?&])(?:password|pwd)="""
        r"""'?(?P<value>[^\s;&"']+)""",
        r"""["'](?:password|pwd)=(?P<value>[^\s;&"']+)[ ;]+[\w ]+=""",
        # SQL that makes a user, or gives a database the keys of another service
        r"""\b(?:create|alter)\s+(?:\w+\s+){0,3}(?:user|role|login|secret)\b[^;]{0,300}?"""
        r"""\b(?:password|identified\s+by|secret)\s*=?\s*'(?P<value>[^'\n]+)[']""",
        r"""(?:--password[ =]|\bsshpass +-p *|\bmysql\w* [^\n|;]{0,200}?(?<= )(?-i:-p))"""
        r"""["']?(?P<value>[^\s"'$,-][^\s"']*)""",
    )
]
_EXAMPLE_LOGIN = re.compile(r"://user(?:name)?:pass(?:word)?@", re.IGNORECASE)
_WORD_WITH_NUMBER = re.compile(r'"[^"\n]{1,40}": *\d+[,\s}]')
_MIN_VOCABULARY_WORDS = 100
_LONG_WORD = re.compile(r"[A-Za-z][\w+/=-]{12}")
_NUMERIC_PASSWORD = re.compile(r"""(?i)passw(?:or)?d["']? *[=:] *\d{4}""")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----|PuTTY-User-Key-File|client-key-data:")


def holds_credentials(name: str, content: bytes) -> bool:
    """Whether a file of this name and content holds a password, a key or a token."""
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    suffix = PurePath(name).suffix.lower()
    if _PRIVATE_KEY.search(text):
        return True
    text = _EXAMPLE_LOGIN.sub("://", text)
    urls = (text[start:end] for start, end in passwords_in(text) if text[start - 1] == ":")
    if any(not _PLACEHOLDER.fullmatch(password) for password in urls):
        return True
    if suffix in DATA_SUFFIXES or "\0" in text:
        with_long_word = "\n".join(filter(_LONG_WORD.search, text.splitlines()))  # The search is slow.
        return _has_password_column(text) or any(map(is_generated, credentials_in(with_long_word)))
    return (
        (_NUMERIC_PASSWORD.search(text) is not None and not _is_vocabulary(text))
        or _has_password_in_command(text)
        or any(is_credential(key, value) for key, value in _settings_in(text, suffix))
        or any(is_generated(found) or _is_quoted_password(found, text) for found in credentials_in(text))
    )


def is_credential(name: str, value: str) -> bool:
    """Whether the value of a setting is a secret, and neither a placeholder nor an ordinary word."""
    if not is_secret(name) or _PLACEHOLDER.fullmatch(value):
        return False
    if _ABOUT_A_SECRET.search(name):
        return is_generated(value)
    return bool(_SURELY_SECRET.search(name)) or is_unusual(value)


def is_unusual(text: str) -> bool:
    """Whether a text is unlikely to be a word, a number or an ordinary name."""
    has_letter, has_digit = re.search(r"[^\W\d_]", text), re.search(r"\d", text)
    return bool(has_letter and " " not in text and len(text) >= (7 if has_digit else 16))


def is_generated(text: str) -> bool:
    """Whether a text looks like a key that a machine made."""
    return len(text) >= 16 and is_unusual(text) and bool(re.search(r"\d|[A-Z]{8}", text))


def _settings_in(text: str, suffix: str) -> Iterator[tuple[str, str]]:
    """The name and the value of each setting, in any of the usual formats."""
    forms = _QUOTED_SETTINGS if suffix in _QUOTES_ITS_VALUES else [*_QUOTED_SETTINGS, *_BARE_SETTINGS]
    for form in forms:
        for found in form.finditer(text):
            yield found["name"] or "password", found["value"].strip()


def _has_password_in_command(text: str) -> bool:
    """Whether a connection string, a statement of SQL or a command line has a password."""
    values = (found["value"] for form in _PASSWORDS_IN_COMMANDS for found in form.finditer(text))
    return any(not _PLACEHOLDER.fullmatch(value) for value in values)


def _is_vocabulary(text: str) -> bool:
    """Whether a text gives a number to each of many words, of which "password" may be one."""
    numbers = _WORD_WITH_NUMBER.findall(text)
    return len(numbers) >= max(_MIN_VOCABULARY_WORDS, text.count('":') / 2)


def _is_quoted_password(found: str, text: str) -> bool:
    """Whether a credential is the last argument of a call, as in `auth=("ada", "hunter2")`."""
    return not _PLACEHOLDER.fullmatch(found) and bool(
        re.search(rf"""["'], *["']{re.escape(found)}["'] *\)""", text) and is_unusual(found)
    )


def _has_password_column(text: str) -> bool:
    header, _, rows = text[:10_000].partition("\n")
    names = (name.strip(" \r\"'").replace(" ", "_") for name in re.split(r"[,;\t]", header))
    return bool(rows.strip()) and any(
        re.fullmatch(r"(?i)(\w+_)?(password|passwd|secret|(api|access|secret)_?(key|token))", name)
        for name in names
    )
