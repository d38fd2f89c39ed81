"""jupytext's `py:percent` format. Importing the library is slow, so it waits for such a file."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest

from kale_ext.notebook import limits
from kale_ext.notebook.limits import FormError
from kale_ext.notebook.normalize import CONFLICT, Json, is_conflicted_code, plain, without_outputs
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of

MAX_CHARACTERS = 20_000_000
MAX_CELLS = 5000
LONGEST_HEADER = 200_000
LONGEST_MARKER = 50_000
MAX_MARKER_KEYS = 100
MAX_ALIASES = 20

_FORMAT = "py:percent"
_TOO_MANY = f"An .ipynb file may have {limits.MAX_CELLS:,}"
_MARKER = re.compile(r"^[ \t]*+#[ \t]*+(?:%%+(?:[ \t].*)?|<codecell>|In\[[0-9 ]*\]:?)[ \t]*$", re.MULTILINE)
_HEADER = re.compile(r"(?:#.*\n){0,3}?# ?--- *\n(?:#(?! ?--- *$).*\n)*", re.MULTILINE)
_FORMAT_NAME = re.compile(r"""^# +format_name: *["']?(\w+)""", re.MULTILINE)
_ALIAS = re.compile(r"[:,\[{#-] *+\*[\w-]")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
# nbformat allows no comma in a tag, and `limit:memory:max(1, 2)` has one. Unicode never assigns this.
_COMMA = "\ufdd0"


def read_percent(text: str) -> Json:
    """Cells have an id only if their marker gives one: the library's are random."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    _check(text)
    with _library_faults("cannot be read as a jupytext file"):
        import jupytext

        hidden = _MARKER.sub(lambda line: _QUOTED.sub(lambda s: s[0].replace(",", _COMMA), line[0]), text)
        content: Json = plain(jupytext.reads(hidden, _FORMAT))
    for number, cell in enumerate(content["cells"], 1):
        cell["source"] = cell["source"].replace(_COMMA, ",")
        cell["metadata"] = metadata = _with_commas(cell["metadata"])
        cell["id"] = metadata.get("id")
        unread = f"{metadata.get('incorrectly_encoded_metadata')} {metadata.get('title')}"
        if re.search(r"""\btags["']? *[=:]""", unread):
            raise FormError(f'has tags on cell {number} that cannot be read. Write # %% tags=["step:NAME"]')
    return content


def _with_commas(metadata: Json) -> Json:
    def restored(value: object) -> object:
        if isinstance(value, list):
            return [restored(item) for item in value]
        if isinstance(value, dict):
            return _with_commas(value)
        return value.replace(_COMMA, ",") if isinstance(value, str) else value

    return {key.replace(_COMMA, ","): restored(value) for key, value in metadata.items()}


def _check(text: str) -> None:
    """First, since the library's time grows faster than its input."""
    limits.check_amount(len(text), MAX_CHARACTERS, "characters", limits.MOVE_DATA)
    limits.check_amount(text.count("\n"), limits.MAX_LINES, "lines", limits.MOVE_DATA)
    if is_conflicted_code(text):
        raise FormError(CONFLICT)
    header = found[0] if (found := _HEADER.match(text)) else ""
    if "jupyter:" in header and not re.match(r"# ?---", text[len(header) : len(header) + 5]):
        raise FormError("has a YAML header that is cut off: no line '# ---' ends it")
    limits.check_amount(len(header), LONGEST_HEADER, "characters in its header", "Remove some metadata")
    limits.check_amount(len(_ALIAS.findall(header)), MAX_ALIASES, "YAML aliases", "Write their values out")
    named, markers = _FORMAT_NAME.search(header), _MARKER.findall(text)
    if named and named[1] not in ("percent", "hydrogen"):
        raise FormError(f"is in jupytext's {named[1]} format. Convert it with `jupytext --to {_FORMAT}`")
    if not markers and not named:
        raise FormError("is not a notebook: it has no '# %%' line to start a cell")
    limits.check_amount(len(markers), MAX_CELLS, "cells", _TOO_MANY)
    for marker in markers:
        limits.check_amount(len(marker), LONGEST_MARKER, "characters in a '# %%' line", "Shorten it")
        limits.check_amount(marker.count("="), MAX_MARKER_KEYS, "'=' in a '# %%' line", "Shorten it")


def percent_text(content: Json) -> str:
    """Raises FormError if the text would not read back as the same pipeline."""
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
    options |= {"notebook_metadata_filter": ",".join(kept)} if kept else {}
    with _library_faults("cannot be put in the percent format"):
        import jupytext
        from nbformat import from_dict

        metadata = content["metadata"] | {"jupytext": options}
        notebook = {**content, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
        text: str = jupytext.writes(from_dict(notebook), _FORMAT)  # type: ignore[no-untyped-call]
    again = read_percent(text)
    for before, after in zip_longest(_essence(content), _essence(again)):
        if before != after:
            start = (before or after)[0].strip().partition("\n")[0][:40]
            raise FormError(f"would not read back the same from the percent format, at {start!r}. Use .ipynb")
    return text


def _essence(content: Json) -> Iterator[tuple[str, object]]:
    for cell in content["cells"]:
        if cell["cell_type"] == "code":
            yield "\n".join(map(str.rstrip, cell["source"].strip().splitlines())), tags_of(cell)
    yield METADATA_KEY, content["metadata"].get(METADATA_KEY) or None


@contextmanager
def _library_faults(what: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (RecursionError, MemoryError):
        raise
    except Exception as error:  # YAML's, nbformat's and its own, of every type
        cause = " ".join(str(getattr(error, "message", None) or error).split())
        raise FormError(f"{what}: {cause[:200]}") from None
