"""Reads and writes jupytext's `py:percent` format. The library is slow to import, so it is imported late."""

import re
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import StringIO
from itertools import zip_longest
from typing import Any

from kale_ext.notebook import limits
from kale_ext.notebook.limits import FormatError
from kale_ext.notebook.normalize import CONFLICT, Json, is_conflicted_code, plain, without_outputs
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of

MAX_CHARACTERS = 20_000_000
MAX_LINES = 200_000
MAX_CELLS = 5000
MAX_HEADER_CHARACTERS = 200_000
MAX_MARKER_CHARACTERS = 50_000
MAX_MARKER_KEYS = 100
MAX_ALIASES = 20

_FORMAT = "py:percent"
_TOO_MANY = f"An .ipynb file may have {limits.MAX_CELLS:,}"
_MARKER = re.compile(r"^[ \t]*+#[ \t]*+(?:%%+(?:[ \t].*)?|<codecell>|In\[[0-9 ]*\]:?)[ \t]*$", re.MULTILINE)
_TAGGED_MARKER = re.compile(r"""^#[ \t]*+%%.*?\btags["']? *[=:]""", re.MULTILINE)
_HEADER = re.compile(r"(?:#.*\n){0,3}?# ?--- *\n(?:#(?! ?--- *$).*\n)*", re.MULTILINE)
_FORMAT_NAME = re.compile(r"""^# +format_name: *["']?(\w+)""", re.MULTILINE)
_ALIAS = re.compile(r"[:,\[{#-] *+\*[\w-]")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
# jupytext is given placeholders, code points that Unicode never assigns, for two kinds of character. One is a
# comma in a tag: nbformat allows none, and `limit:memory:max(1, 2)` has one. The others end a line for
# jupytext and not for Python, such as a form feed in a string.
_COMMA = "\ufdd0"
_HIDDEN = {ord(each): 0xFDD1 + n for n, each in enumerate("\v\f\x1c\x1d\x1e\x85\u2028\u2029")}
_RESTORED = {ord(_COMMA): ord(",")} | {placeholder: code for code, placeholder in _HIDDEN.items()}


def read_percent(text: str) -> Json:
    """Parse a percent script. A cell has an id only if its marker gives one, as jupytext's are random."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"(?m)^\f+(?=#|$)", "", text)  # A page break, which means nothing to Python
    _check_text(text)
    hidden = _MARKER.sub(_with_commas_hidden, text).translate(_HIDDEN)
    with _reporting_library_errors("cannot be read as a jupytext file"):
        import jupytext

        content: Json = _restored(plain(jupytext.reads(hidden, _FORMAT)))
    for number, cell in enumerate(content["cells"], 1):
        metadata = cell["metadata"]
        cell["id"] = metadata.get("id")
        unread = f"{metadata.get('incorrectly_encoded_metadata')} {metadata.get('title')}"
        if re.search(r"""\btags["']? *[=:]""", unread):
            raise FormatError(f'has tags on cell {number} that cannot be read. Write # %% tags=["step:NAME"]')
        if cell["cell_type"] == "code":
            _check_markers_were_seen(cell["source"], number)
    _check_no_code_is_text(text, content["cells"])
    return content


def _check_markers_were_seen(source: str, number: int) -> None:
    """Refuse a cell that has taken in a tagged marker, as happens where jupytext misreads a string."""
    if not _TAGGED_MARKER.search(source):
        return
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(StringIO(source).readline):
            if token.type == tokenize.COMMENT and _TAGGED_MARKER.match(token.line):
                raise FormatError(
                    f"has a line in cell {number} that jupytext does not take for the start of a cell: "
                    f"{token.string[:60]!r}. Check its spaces, and the quotes above it"
                )


def _check_no_code_is_text(text: str, cells: list[Json]) -> None:
    """Refuse a line that Python would run, and that stands in a Markdown or raw cell."""
    lines = Counter(line.strip() for line in text.split("\n") if not line.lstrip().startswith("#"))
    texts = {}
    for number, cell in enumerate(cells, 1):
        own = [line for line in map(str.strip, cell["source"].split("\n")) if line]
        if cell["cell_type"] == "code" or "cell_marker" in cell["metadata"]:  # Or text in triple quotes
            lines.subtract(own)
        else:
            texts[number] = own
    for number, own in texts.items():
        if line := next((line for line in own if lines[line] > 0), None):
            raise FormatError(
                f"has code in cell {number}, which is a {cells[number - 1]['cell_type']} cell and would not "
                f"run: {line[:40]!r}. Put '# %%' above the line, or '#' before it"
            )


def _with_commas_hidden(marker: re.Match[str]) -> str:
    """A cell's marker line, with a placeholder for each comma in its quoted strings."""
    return _QUOTED.sub(lambda quoted: quoted[0].replace(",", _COMMA), marker[0])


def _restored(value: Any) -> Any:
    """JSON data with each placeholder replaced by its character."""
    if isinstance(value, list):
        return [_restored(item) for item in value]
    if isinstance(value, dict):
        return {_restored(key): _restored(item) for key, item in value.items()}
    return value.translate(_RESTORED) if isinstance(value, str) else value


def _check_text(text: str) -> None:
    """Check the format and the limits before jupytext sees the text.

    The library's time grows faster than its input.
    """
    limits.check_amount(len(text), MAX_CHARACTERS, "characters", limits.MOVE_DATA)
    limits.check_amount(text.count("\n"), MAX_LINES, "lines", limits.MOVE_DATA)
    if is_conflicted_code(text):
        raise FormatError(CONFLICT)
    if reserved := next((code for code in _RESTORED if chr(code) in text), None):
        raise FormatError(f"holds the noncharacter U+{reserved:X}. Write it as \\u{reserved:x}")
    found = _HEADER.match(text)
    header = found[0] if found else ""
    if "jupyter:" in header and not re.match(r"# ?---", text[len(header) : len(header) + 5]):
        raise FormatError("has a YAML header that is cut off: no line '# ---' ends it")
    limits.check_amount(
        len(header), MAX_HEADER_CHARACTERS, "characters in its header", "Remove some metadata"
    )
    limits.check_amount(len(_ALIAS.findall(header)), MAX_ALIASES, "YAML aliases", "Write their values out")
    named = _FORMAT_NAME.search(header)
    markers = _MARKER.findall(text)
    if named and named[1] not in ("percent", "hydrogen"):
        raise FormatError(f"is in jupytext's {named[1]} format. Convert it with `jupytext --to {_FORMAT}`")
    if not markers and not named:
        raise FormatError("is not a notebook: it has no '# %%' line to start a cell")
    limits.check_amount(len(markers), MAX_CELLS, "cells", _TOO_MANY)
    for marker in markers:
        limits.check_amount(len(marker), MAX_MARKER_CHARACTERS, "characters in a '# %%' line", "Shorten it")
        limits.check_amount(marker.count("="), MAX_MARKER_KEYS, "'=' in a '# %%' line", "Shorten it")


def percent_text(content: Json) -> str:
    """A notebook as a percent script. Raises FormatError if it would not read back the same."""
    limits.check_amount(len(content["cells"]), MAX_CELLS, "cells", _TOO_MANY)
    content = without_outputs(content)
    given = content["metadata"].get("jupytext")
    options = {
        key: value
        for key, value in (given if isinstance(given, dict) else {}).items()
        # Filters that were inferred from a file without tags or settings would now drop them.
        if key not in ("text_representation", "cell_metadata_filter", "notebook_metadata_filter")
    }
    kept = [key for key in content["metadata"] if key not in ("jupytext", "kernelspec", "language_info")]
    if kept:
        options["notebook_metadata_filter"] = ",".join(kept)
    with _reporting_library_errors("cannot be put in the percent format"):
        import jupytext
        from nbformat import from_dict

        metadata = content["metadata"] | {"jupytext": options}
        notebook = {**content, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
        text: str = jupytext.writes(from_dict(notebook), _FORMAT)  # type: ignore[no-untyped-call]
    again = read_percent(text)
    for before, after in zip_longest(_pipeline_content(content), _pipeline_content(again)):
        if before != after:
            start = (before or after)[0].strip().partition("\n")[0][:40]
            raise FormatError(
                f"would not read back the same from the percent format, at {start!r}. Use .ipynb"
            )
    return text


def _pipeline_content(content: Json) -> Iterator[tuple[str, object]]:
    """What must survive a round trip: each code cell's source and tags, and then the settings."""
    for cell in content["cells"]:
        if cell["cell_type"] == "code":
            yield "\n".join(map(str.rstrip, cell["source"].strip().splitlines())), tags_of(cell)
    yield METADATA_KEY, content["metadata"].get(METADATA_KEY) or None


@contextmanager
def _reporting_library_errors(what: str) -> Iterator[None]:
    """Silence jupytext's warnings, and turn its errors into a FormatError that starts with `what`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (RecursionError, MemoryError):
        raise
    except Exception as error:  # YAML's, nbformat's and its own, of every type
        cause = " ".join(str(getattr(error, "message", None) or error).split())
        raise FormatError(f"{what}: {cause[:200]}") from None
