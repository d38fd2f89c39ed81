"""Finds the files beside the notebook that a part may open, going by its code and by the last local run."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from glob import iglob
from pathlib import Path

from kale_ext.kubeflow.bundle.generated_files import GeneratedFiles, normalized
from kale_ext.kubeflow.bundle.job_code import JobCode, Snippet
from kale_ext.kubeflow.bundle.project_files import ProjectFiles
from kale_ext.model.code_references import CodeReferences
from kale_ext.model.plan import Part, Plan
from kale_ext.model.traces import Traces

_LOG = logging.getLogger(__name__)
_LISTS_ITS_FOLDER = re.compile(
    r"""(listdir|scandir|walk)\(\s*(["']\./?["']|(os\.)?getcwd\(\))?\s*\)|\bglob\.i?glob\(["'](\./)?\*["']"""
    r"""|(Path\((["']\./?["'])?\)|cwd\(\))\.(iterdir|walk|r?glob)\("""
)
_CHANGES_FOLDER = re.compile(r"chdir\(|^%?cd ", re.MULTILINE)
_SYSTEM_PATH = re.compile(r"/(usr|bin|sbin|lib\w*|etc|proc|sys|dev|run)(/|$)|/+[^/]*/*$")
_CELL_PREFIX = {".py": "", ".sh": "%%bash\n", ".bash": "%%bash\n"}
"""By suffix, what makes a cell of a script's text, so that it can be parsed as one."""
_MAX_SOURCE_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class FileDependency:
    """Files that are of use only together: a module, a folder, or the matches of a pattern."""

    subject: str
    """The notebook's own text for them: a path, a pattern or a module's name."""
    files: dict[str, Path]
    """The files and empty folders, by the name under which a step looks for each."""
    cell: str | None
    line: int | None
    is_certain: bool = True
    """False if the name merely stands in the code, and no call is known to open it."""
    is_code: bool = False


@dataclass(slots=True)
class PartDependencies:
    """The code that one part may run, and the files that it may open."""

    part: Part
    snippets: list[Snippet]
    """The notebook's code that the part may run."""
    found: list[FileDependency] = field(default_factory=list)
    references: list[CodeReferences] = field(default_factory=list)
    """What the snippets name, and what the user's modules and scripts name that they lead to."""
    in_modules: list[Snippet] = field(default_factory=list)
    """The references of each such module, placed at the notebook's code that leads to it."""
    unknown_file_at: Snippet | None = None
    """Where the part opens a file whose name only a run can tell."""


class FileFinder:
    """Finds the files and modules of the user's project that each part depends on."""

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        code: JobCode,
        sources: list[Path],
        traces: Mapping[str, Traces],
        root: Path | None = None,
    ) -> None:
        """`folder` is the notebook's, and `sources` hold more of the user's modules.

        No file outside `root` is read.
        """
        self._root = root and root.resolve()
        self._folder = folder
        self._code = code
        self._traces = traces
        self._project = ProjectFiles(folder, code, sources)
        self.generated = GeneratedFiles(plan, code, traces)
        written = (path for part in plan.parts for path in part.files if path.endswith(".py"))
        self.own_modules = {re.split(r"[/.]", normalized(path))[0] for path in written}
        """The top-level names of the user's modules. `dependencies_of` adds those that it finds."""
        with_chdir = (each for each in code.all_snippets if _CHANGES_FOLDER.search(each.span.source))
        self._working_folders = ["", *sorted({text for each in with_chdir for text in each.references.texts})]
        """Where a relative path may start."""

    def dependencies_of(self, part: Part) -> PartDependencies:
        """Search the paths in the part's calls, its imports and strings, and its last run's traces."""
        snippets = self._code.reachable_snippets(part)
        traces = self._traces.get(part.id)
        result = PartDependencies(part, snippets, references=[snippet.references for snippet in snippets])
        lists_folder = next((each for each in snippets if _LISTS_ITS_FOLDER.search(each.span.source)), None)
        for pattern in part.files:
            if pattern in part.overwrites:
                continue
            word = _longest_word(pattern)
            at = next((each for each in snippets if word and word in each.span.source), snippets[-1])
            if re.search(r"\w", pattern):
                self._add(result, pattern, at, self._matching(pattern), is_certain=True)
            elif not traces and not lists_folder:
                result.unknown_file_at = at
        for snippet in snippets:
            self._follow(result, snippet.references, snippet, set())
        if lists_folder:
            self._add(result, ".", lists_folder, sorted(iglob("*", root_dir=self._folder)), is_certain=True)
        if traces:
            for path in sorted(traces.input_files):
                name = os.path.relpath(self._folder / path, self._folder)
                is_near = not os.path.isabs(path) or (name.count("..") <= 3 and path.endswith(".py"))
                if is_near and os.path.isfile(self._folder / path):
                    self._add(result, name, snippets[-1], [name], is_certain=True)
        return result

    def listed(self, patterns: Iterable[str]) -> Iterator[FileDependency]:
        """One dependency for each pattern in the `files` setting."""
        for pattern in patterns:
            matches = sorted(iglob(pattern, root_dir=self._folder, recursive=True))
            yield FileDependency(pattern, self._project.files_in(matches), None, None)

    def _follow(
        self, result: PartDependencies, references: CodeReferences, at: Snippet, seen: set[Path]
    ) -> None:
        """Add the modules and files that some code names, and then those that they name in turn."""
        known = len(result.found)
        self._add_modules(result, references, at)
        self._add_named_files(result, references, at)
        for path in [path for dependency in result.found[known:] for path in dependency.files.values()]:
            if self._root and not path.resolve().is_relative_to(self._root):
                continue
            if path.suffix not in _CELL_PREFIX or path in seen:
                continue
            if text := _source_in(path):
                seen.add(path)
                inner = self._code.parse(_CELL_PREFIX[path.suffix] + text)
                result.references.append(inner)
                result.in_modules.append(Snippet(at.span, inner))
                self._follow(result, inner, at, seen)

    def _add_modules(self, result: PartDependencies, references: CodeReferences, at: Snippet) -> None:
        """Add the user's modules that the code imports, or names in a string."""
        imported = {path.partition(".")[0] for path in references.imports}
        for module in sorted(imported | {text for text in references.texts if text.isidentifier()}):
            if files := self._project.module_files(module, imported=module in imported):
                self.own_modules.add(module)
                inputs = {
                    name: path
                    for name, path in files.items()
                    if not self.generated.is_output(name, result.part, is_opened=False)
                }
                result.found.append(
                    FileDependency(module, inputs, at.span.cell, at.line_of(module), is_code=True)
                )

    def _add_named_files(self, result: PartDependencies, references: CodeReferences, at: Snippet) -> None:
        """Add the files that any string in the code names, as a path or as a pattern."""
        texts = set(references.texts)
        if references.imports:
            texts.add("matplotlibrc")  # matplotlib reads it from the working directory when it is imported.
        if any("dotenv" in word for word in (*references.names, *references.attributes)):
            texts.add(".env")  # `load_dotenv()` does not name it.
        for text in sorted(texts):
            may_be_path = "*" not in text or re.search(r"\*.*\.\w+$|/\*", text)
            if may_be_path and re.search(r"\w", text) and not _SYSTEM_PATH.match(text):
                self._add(result, text, at, self._matching(text), is_certain=False)

    def _matching(self, pattern: str) -> list[str]:
        return [
            name
            for folder in self._working_folders
            for name in self._project.matching(normalized(os.path.join(folder, pattern)))
        ]

    def _add(
        self, result: PartDependencies, subject: str, at: Snippet, matches: list[str], is_certain: bool
    ) -> None:
        """Add the files under `matches`, but for the pipeline's outputs and notebooks that are not named."""
        files = {}
        for name, path in self._project.files_in(matches).items():
            is_named = name == normalized(subject)
            is_output = self.generated.is_output(name, result.part, is_opened=is_certain and is_named)
            if not is_output and (is_named or not name.endswith(".ipynb")):
                files[name] = path
        if files:
            line = at.line_of(_longest_word(subject))
            result.found.append(FileDependency(subject, files, at.span.cell, line, is_certain))


def _longest_word(pattern: str) -> str:
    return max(re.split(r"[*/]", pattern), key=len)


def _source_in(path: Path) -> str:
    """A script's text, or "" if it is too large or cannot be read."""
    try:
        is_small = path.stat().st_size < _MAX_SOURCE_BYTES
        return path.read_text(encoding="utf-8-sig", errors="replace") if is_small else ""
    except OSError as error:
        _LOG.debug("%s is not searched for imports and file names: %s", path, error.strerror)
        return ""
