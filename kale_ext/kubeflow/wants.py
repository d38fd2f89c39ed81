"""The files beside the notebook that a job may look for, going by its code and by the last local run."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import escape, iglob
from itertools import islice
from pathlib import Path

from kale_ext.kubeflow.code import Code, Snippet
from kale_ext.model.mentions import Mentions
from kale_ext.model.plan import Part
from kale_ext.model.traces import Traces

MOST_FILES = 2000
_NEVER = re.compile(r"(^|/)(\.kale|\.git|\.ipynb_checkpoints|__pycache__)(/|$)|\.pipeline\.(py|yaml)$")
_MOST_SOURCE_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class Want:
    """Files that are of use only together."""

    subject: str
    files: dict[str, Path]
    """By the name under which a step looks for each."""
    cell: str | None
    line: int | None
    is_sure: bool = True
    """If not, its name merely stands in the code."""
    is_code: bool = False


@dataclass(slots=True)
class Wants:
    found: list[Want] = field(default_factory=list)
    mentions: list[Mentions] = field(default_factory=list)
    """Of the part, and of the user's modules that it comes to."""
    in_modules: list[Snippet] = field(default_factory=list)
    """Each module's mentions, at the import that leads to it."""
    unknown: Snippet | None = None
    """Where it opens a file whose name only a run can tell."""


class Search:
    """Ask about the parts in notebook order."""

    def __init__(self, folder: Path, code: Code, sources: list[Path], traces: Mapping[str, Traces]) -> None:
        self._folder, self._code, self._traces = folder, code, traces
        self.own_modules: set[str] = set()
        self._made: set[str] = set()
        added = (
            s.mentions for s in code.everything if {"sys", "path"} <= s.mentions.names | s.mentions.attributes
        )
        texts = {text for each in added for text in each.texts} | ({".."} if _climbs(code) else set())
        self._homes = [
            (folder / text, text) for text in ["", *sorted(texts)] if _is(Path.is_dir, folder / text)
        ]
        self._homes += [(source, "") for source in sources]

    def of(self, part: Part) -> Wants:
        snippets, traces = self._code.of(part), self._traces.get(part.id)
        wants = Wants(mentions=[snippet.mentions for snippet in snippets])
        overwritten = {_normal(path) for path in part.overwrites if re.search(r"\w", path)}
        outputs = overwritten | (traces.left.keys() - traces.found.keys() if traces else set())
        self.own_modules.update(re.split(r"[/.]", _normal(p))[0] for p in part.files if p.endswith(".py"))
        for pattern in (pattern for pattern in part.files if pattern not in part.overwrites):
            word = max(re.split(r"[*/]", pattern), key=len)
            at = next(
                (snippet for snippet in snippets if word and word in snippet.piece.source), snippets[-1]
            )
            if re.search(r"\w", pattern):
                self._add(wants, pattern, at, self._matching(pattern), set(), sure=True)
            elif not traces or pattern != "*":
                wants.unknown = at
        for snippet in snippets:
            self._follow(wants, snippet.mentions, snippet, outputs, set())
        for path in sorted(traces.found if traces else ()):
            name = os.path.relpath(path, self._folder)
            is_near = not os.path.isabs(path) or (name.count("..") <= 3 and path.endswith(".py"))
            if is_near and _is(Path.is_file, self._folder / path):
                self._add(
                    wants, name if os.path.isabs(path) else path, snippets[-1], None, outputs, sure=True
                )
        if not any(each.has_branches for each in wants.mentions):
            self._made |= overwritten
        self._made |= outputs - overwritten | (overwritten & traces.left.keys() if traces else set())
        return wants

    def listed(self, patterns: Iterable[str]) -> Iterator[Want]:
        """Those of the `files` setting."""
        for pattern in patterns:
            names = (
                name
                for match in iglob(pattern, root_dir=self._folder, recursive=True)
                for name in self._under(match)
            )
            yield Want(pattern, {_normal(name): self._folder / name for name in sorted(names)}, None, None)

    def _follow(
        self, wants: Wants, mentions: Mentions, at: Snippet, outputs: set[str], seen: set[Path]
    ) -> None:
        known = len(wants.found)
        names = {path.partition(".")[0] for path in mentions.imports}
        for name in sorted(names | {text for text in mentions.texts if text.isidentifier()}):
            if files := self._module(name, imported=name in names):
                self.own_modules.add(name)
                fresh = {name: path for name, path in files.items() if not self._is_made(name, outputs)}
                wants.found.append(Want(name, fresh, at.piece.cell, at.line_of(name), is_code=True))
        for text in sorted(mentions.texts):
            if re.search(r"\w", text) and not os.path.isabs(text):
                matches = self._matching(text) if re.search(r"\*.*\.\w+$|/\*", text) else None
                self._add(wants, text, at, matches, outputs, sure=False)
        for path in [path for want in wants.found[known:] for path in want.files.values()]:
            if path.suffix == ".py" and path not in seen and path.stat().st_size < _MOST_SOURCE_BYTES:
                seen.add(path)
                inner = self._code.read(path.read_text(encoding="utf-8-sig", errors="replace"))
                wants.mentions.append(inner)
                wants.in_modules.append(Snippet(at.piece, inner))
                self._follow(wants, inner, at, outputs, seen)

    def _module(self, name: str, imported: bool) -> dict[str, Path]:
        for home, prefix in self._homes if imported and name != "kale_ext" else self._homes[:1]:
            paths = [home / f"{name}.py", *(home.glob(f"{name}.*.so") if imported else ())]
            if imported and (home / name).is_dir() and any(islice((home / name).rglob("*.py"), 1)):
                paths += (Path(home, inner) for inner in self._under(name, home))
            if files := [path for path in paths if _is(Path.is_file, path)]:
                return {_normal(os.path.join(prefix, path.relative_to(home))): path for path in files}
        return {}

    def _matching(self, pattern: str) -> list[str]:
        if "*" not in pattern:
            return [pattern]
        wild = "*".join(map(escape, pattern.replace("**", "\0").split("*"))).replace("\0", "**")
        return sorted(islice(iglob(wild, root_dir=self._folder, recursive=True), MOST_FILES + 1))

    def _add(
        self,
        wants: Wants,
        subject: str,
        at: Snippet,
        matches: list[str] | None,
        outputs: set[str],
        sure: bool,
    ) -> None:
        names = (name for match in ([subject] if matches is None else matches) for name in self._under(match))
        files = {
            name: self._folder / name
            for name in map(_normal, islice(names, MOST_FILES + 1))
            if not self._is_made(name, outputs) and (not name.endswith(".ipynb") or name == _normal(subject))
        }
        if files:
            word = max(re.split(r"[*/]", subject), key=len)
            wants.found.append(Want(subject, files, at.piece.cell, at.line_of(word), sure))

    def _is_made(self, name: str, outputs: set[str]) -> bool:
        """What an earlier run left of the pipeline's own work is no input."""
        for made in (self._made, outputs):
            if name in made or any("*" in each and fnmatchcase(name, each) for each in made):
                return True
        return False

    def _under(self, name: str, home: Path | None = None) -> Iterator[str]:
        path = (home or self._folder) / name
        if _is(Path.is_file, path) and not _NEVER.search(name):
            yield name
        elif _is(Path.is_dir, path) and not self._folder.resolve().is_relative_to(path.resolve()):
            for parent, folders, files in os.walk(path):
                folders[:] = sorted(inner for inner in folders if not _NEVER.search(inner))
                inside = os.path.join(name, os.path.relpath(parent, path))
                names = (os.path.join(inside, file) for file in sorted(files) if Path(parent, file).is_file())
                yield from (name for name in names if not _NEVER.search(name))


def _climbs(code: Code) -> bool:
    """As in `sys.path.append(str(Path.cwd().parent))`."""
    changing = (s.mentions for s in code.everything if "sys" in s.mentions.names)
    return any(each.attributes & {"parent", "parents", "dirname", "pardir"} for each in changing)


def _normal(path: str) -> str:
    return os.path.normpath(path).replace(os.sep, "/")


def _is(test: Callable[[Path], bool], path: Path) -> bool:
    """Any text may be asked about."""
    try:
        return test(path)
    except (OSError, ValueError):
        return False
