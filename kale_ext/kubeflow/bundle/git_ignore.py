"""Finds the rule by which Git ignores a file.

Git itself is not asked: it may be absent, and it refuses a folder that another user owns.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

_EXCLUDES_FILE = re.compile(r'^\s*excludesfile\s*=\s*"?([^"\n]+)', re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True, slots=True)
class IgnoreRule:
    """A line of a `.gitignore` file."""

    pattern: str
    heading: str
    """The comment that the line stands under, with no blank line in between."""


class GitIgnore:
    """The ignore files of folders, of their repositories and of the user. Each is read once."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[list[str], GitIgnoreSpec]] = {}
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
        texts = map(_text_of, (settings / "config", Path(os.path.expanduser("~/.gitconfig"))))
        named = [name.strip() for text in texts for name in _EXCLUDES_FILE.findall(text)]
        self._of_user = Path(os.path.expanduser(named[-1])) if named else settings / "ignore"

    def rule_for(self, path: Path) -> IgnoreRule | None:
        """The rule that ignores the file at an absolute path. None if Git would track the file."""
        for file, folder in self._ignore_files(path):
            lines, spec = self._rules_in(file)
            result = spec.check_file(path.relative_to(folder).as_posix())
            if result.index is not None:
                return (
                    IgnoreRule(lines[result.index].strip(), _heading_of(lines, result.index))
                    if result.include
                    else None
                )
        return None

    def _ignore_files(self, path: Path) -> Iterator[tuple[Path, Path]]:
        """The files whose rules apply, the strongest first, each with the folder that they start from."""
        for folder in path.parents:
            yield folder / ".gitignore", folder
            if os.path.exists(folder / ".git"):
                yield folder / ".git/info/exclude", folder
                yield self._of_user, folder
                return

    def _rules_in(self, file: Path) -> tuple[list[str], GitIgnoreSpec]:
        if file not in self._read:
            lines = _text_of(file).splitlines()
            # Each line keeps its number, by which a match is reported.
            self._read[file] = lines, GitIgnoreSpec.from_lines(map(_rule_or_comment, lines))
        return self._read[file]


def _rule_or_comment(line: str) -> str:
    """The line, or a comment in place of one that is blank or that Git would pass over as malformed."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return "#"
    return line or "#"


def _heading_of(lines: list[str], number: int) -> str:
    comments: list[str] = []
    for line in reversed(lines[:number]):
        if line.startswith("#"):
            comments.insert(0, line)
        elif comments or not line.strip():
            break
    return " ".join(comments)


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    except OSError:
        return ""
