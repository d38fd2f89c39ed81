"""The files beside the notebook that a job may look for, going by its code and by the last local run."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from glob import iglob
from pathlib import Path

from kale_ext.kubeflow.bundle.generated_files import GeneratedFiles, normal
from kale_ext.kubeflow.bundle.job_code import JobCode, Snippet
from kale_ext.kubeflow.bundle.project_files import ProjectFiles
from kale_ext.model.code_references import CodeReferences
from kale_ext.model.plan import Part, Plan
from kale_ext.model.traces import Traces

_LISTS_ITS_FOLDER = re.compile(
    r"""(listdir|scandir|walk)\(\s*(["']\./?["']|(os\.)?getcwd\(\))?\s*\)|\bglob\.i?glob\(["'](\./)?\*["']"""
    r"""|(Path\((["']\./?["'])?\)|cwd\(\))\.(iterdir|walk|r?glob)\("""
)
_CHANGES_FOLDER = re.compile(r"chdir\(|^%?cd ", re.MULTILINE)
_SYSTEM = re.compile(r"/(usr|bin|sbin|lib\w*|etc|proc|sys|dev|run)(/|$)|/+[^/]*/*$")
_AS_CELL = {".py": "", ".sh": "%%bash\n", ".bash": "%%bash\n"}
_MAX_SOURCE_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class FileDependency:
    """Files that are of use only together."""

    subject: str
    files: dict[str, Path]
    """By the name under which a step looks for each. Empty folders are among them."""
    cell: str | None
    line: int | None
    is_sure: bool = True
    """If not, its name merely stands in the code."""
    is_code: bool = False


@dataclass(slots=True)
class FileDependencies:
    part: Part
    snippets: list[Snippet]
    found: list[FileDependency] = field(default_factory=list)
    references: list[CodeReferences] = field(default_factory=list)
    """Of the part, and of the user's modules and scripts that it comes to."""
    in_modules: list[Snippet] = field(default_factory=list)
    """Each module's mentions, at the import that leads to it."""
    unknown: Snippet | None = None
    """Where it opens a file whose name only a run can tell."""


class FileFinder:
    def __init__(
        self,
        plan: Plan,
        folder: Path,
        code: JobCode,
        sources: list[Path],
        traces: Mapping[str, Traces],
        root: Path | None = None,
    ) -> None:
        """No file outside `root` is read."""
        self._root = root and root.resolve()
        self._folder, self._code, self._traces = folder, code, traces
        self._near, self._products = ProjectFiles(folder, code, sources), GeneratedFiles(plan, code, traces)
        written = (path for part in plan.parts for path in part.files if path.endswith(".py"))
        self.own_modules = {re.split(r"[/.]", normal(path))[0] for path in written}
        moving = (snippet for snippet in code.everything if _CHANGES_FOLDER.search(snippet.span.source))
        self._places = ["", *sorted({text for snippet in moving for text in snippet.references.texts})]
        """Where a relative path may start."""

    def of(self, part: Part) -> FileDependencies:
        snippets, traces = self._code.of(part), self._traces.get(part.id)
        wants = FileDependencies(part, snippets, references=[snippet.references for snippet in snippets])
        listing = [snippet for snippet in snippets if _LISTS_ITS_FOLDER.search(snippet.span.source)]
        for pattern in (pattern for pattern in part.files if pattern not in part.overwrites):
            word = _longest_word(pattern)
            at = next((each for each in snippets if word and word in each.span.source), snippets[-1])
            if re.search(r"\w", pattern):
                self._add(wants, pattern, at, self._matching(pattern), is_sure=True)
            elif not traces and not listing:
                wants.unknown = at
        for snippet in snippets:
            self._follow(wants, snippet.references, snippet, set())
        for snippet in listing[:1]:
            self._add(wants, ".", snippet, sorted(iglob("*", root_dir=self._folder)), is_sure=True)
        for path in sorted(traces.input_files if traces else ()):
            name = os.path.relpath(self._folder / path, self._folder)
            is_near = not os.path.isabs(path) or (name.count("..") <= 3 and path.endswith(".py"))
            if is_near and os.path.isfile(self._folder / path):
                self._add(wants, name, snippets[-1], [name], is_sure=True)
        return wants

    def listed(self, patterns: Iterable[str]) -> Iterator[FileDependency]:
        """Those of the `files` setting."""
        for pattern in patterns:
            matches = sorted(iglob(pattern, root_dir=self._folder, recursive=True))
            yield FileDependency(pattern, self._near.files_in(matches), None, None)

    def _follow(
        self, wants: FileDependencies, references: CodeReferences, at: Snippet, seen: set[Path]
    ) -> None:
        known = len(wants.found)
        names = {path.partition(".")[0] for path in references.imports}
        for name in sorted(names | {text for text in references.texts if text.isidentifier()}):
            if files := self._near.module(name, imported=name in names):
                self.own_modules.add(name)
                fresh = {
                    n: path for n, path in files.items() if not self._products.holds(n, wants.part, False)
                }
                wants.found.append(FileDependency(name, fresh, at.span.cell, at.line_of(name), is_code=True))
        # matplotlib reads this file from the working directory when it is imported.
        for text in sorted({*references.texts, *(["matplotlibrc"] if names else [])}):
            if re.search(r"\w", text) and not _SYSTEM.match(text):
                is_pattern = "*" not in text or re.search(r"\*.*\.\w+$|/\*", text)
                self._add(wants, text, at, self._matching(text) if is_pattern else [], is_sure=False)
        for path in [path for want in wants.found[known:] for path in want.files.values()]:
            if self._root and not path.resolve().is_relative_to(self._root):
                continue
            if path.suffix in _AS_CELL and path not in seen and (text := _source_in(path)):
                seen.add(path)
                inner = self._code.read(_AS_CELL[path.suffix] + text)
                wants.references.append(inner)
                wants.in_modules.append(Snippet(at.span, inner))
                self._follow(wants, inner, at, seen)

    def _matching(self, pattern: str) -> list[str]:
        return [
            name
            for place in self._places
            for name in self._near.matching(normal(os.path.join(place, pattern)))
        ]

    def _add(
        self, wants: FileDependencies, subject: str, at: Snippet, matches: list[str], is_sure: bool
    ) -> None:
        files = {
            name: path
            for name, path in self._near.files_in(matches).items()
            for is_named in [name == normal(subject)]
            if not self._products.holds(name, wants.part, is_sure and is_named)
            and (is_named or not name.endswith(".ipynb"))
        }
        if files:
            wants.found.append(
                FileDependency(subject, files, at.span.cell, at.line_of(_longest_word(subject)), is_sure)
            )


def _longest_word(pattern: str) -> str:
    return max(re.split(r"[*/]", pattern), key=len)


def _source_in(path: Path) -> str:
    try:
        is_small = path.stat().st_size < _MAX_SOURCE_BYTES
        return path.read_text(encoding="utf-8-sig", errors="replace") if is_small else ""
    except OSError:
        return ""
