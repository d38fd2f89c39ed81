"""Lowers IPython's magics and shell escapes to operations."""

import ast
import re
from collections.abc import Callable
from typing import Protocol

from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.ops import Op
from kale_ext.analysis.ir.scopes import Scopes
from kale_ext.libraries.call_effects import ENVIRONMENT, WORKING_DIRECTORY
from kale_ext.libraries.magics import SETTING_MAGICS

_SHELL = re.compile(
    r"bash|sh|script|system|sx|sc|!|perl|ruby|python[23]?|pypy|cmd|pip|conda|mamba|micromamba|uv"
    r"|cat|cp|mv|rm|rmdir|mkdir|l[sfklx]|ldir|more|less"
)
_PROCESS = re.compile(r"cd|pushd|popd|env|set_env|bookmark")
_INSPECT = re.compile(r"who|whos|who_ls|psearch")
_HARMLESS = re.compile(
    r"html|HTML|markdown|latex|javascript|js|svg|SVG|pwd|dirs|dhist|lsmagic|magic|quickref|autosave|clear"
    r"|history|hist|watermark|pycat|tb"
)
_ABOUT_A_NAME = re.compile(r"pinfo2?|pdoc|pdef|psource|pfile")
_RUNS_PYTHON = re.compile(r"time|timeit|prun|memit|mprun|lprun|capture|debug")
_OPTIONS = re.compile(r"\s*(?:(?:-[nrplsTDfmuiv]\s*[\w./]+|--?[a-zA-Z][\w-]*)(?:\s+|$))*")
_EXPANSION = re.compile(r"\{([^{}]+)\}|\$([^\W\d]\w*)")

AUTOMAGIC = re.compile(
    r"\s*(cd|pwd|ls|ll|cat|cp|mv|rm|rmdir|mkdir|pip|conda|run|time|timeit|env|who|whos|history|lsmagic"
    r"|matplotlib|load_ext|precision)(?:[ \t]+[^\s=,].*)?\s*"
)
"""Matches a one-line cell that IPython takes for a magic without its `%`."""


class PythonLowering(Protocol):
    """What lowers the Python inside a magic: the lowering of the cell that holds the magic."""

    scopes: Scopes

    def snippet(self, source: str, line: int, optional: bool = False) -> Op | None: ...

    def function(
        self, name: str, arguments: ast.arguments | None, body: Callable[[], ops.Block]
    ) -> ops.Function: ...


def lower_magic(lowering: PythonLowering, method: str, texts: list[str], line: int) -> Op | None:
    """Lower `get_ipython().METHOD(*texts)`, as IPython's translation writes a magic.

    None for other methods.
    """
    match method, texts:
        case (("system" | "getoutput"), [command]):
            return _expanded(lowering, command, ops.Effect("shell", "a shell command", line))
        case "run_line_magic", [name, rest]:
            return _magic(lowering, name, rest, None, line)
        case "run_cell_magic", [name, rest, body]:
            return _magic(lowering, name, rest, body, line)
        case "magic", [whole]:
            name, _, rest = whole.removeprefix("%").partition(" ")
            return _magic(lowering, name, rest, None, line)
    return None


def _magic(lowering: PythonLowering, name: str, rest: str, body: str | None, line: int) -> Op:
    """Lower one magic. `rest` is the rest of its line, and `body` is None for a line magic."""
    written = f"{'%' if body is None else '%%'}{name}"
    python = _python(lowering, name, rest, body, line) if _RUNS_PYTHON.fullmatch(name) else None
    if python:
        return python
    if name in ("writefile", "file"):
        path = _EXPANSION.sub("*", re.sub(r"^\s*(-a|--append)\s+", "", rest)).strip().strip("'\"")
        return _expanded(lowering, rest, ops.Effect("write", path, line))
    if _SHELL.fullmatch(name):
        captured = re.findall(r"--(?:out|err|proc)[ =](\w+)", rest) if body is not None else []
        if name == "sc":
            captured += re.findall(r"^(?:-\w\s+)*(\w+)=", rest)
        binds = [ops.Bind((lowering.scopes.store(target, line),), ops.Pack(())) for target in captured]
        return ops.Then((*binds, _expanded(lowering, rest, ops.Effect("shell", written, line))))
    if name in SETTING_MAGICS:
        names = [lowering.scopes.load(word, line, optional=True) for word in _config_names(name, rest)]
        effect = ops.Effect("setting", f"{written} {rest}".strip(), line)
        return ops.Then((*names, _expanded(lowering, rest, effect)))
    if _PROCESS.fullmatch(name):
        subject = ENVIRONMENT if "env" in name else WORKING_DIRECTORY
        return _expanded(lowering, rest, ops.Effect("process", subject, line))
    if _ABOUT_A_NAME.fullmatch(name):
        return lowering.snippet(rest, line, optional=True) or ops.NOTHING
    if _HARMLESS.fullmatch(name):
        return ops.NOTHING
    return ops.Effect("inspect" if _INSPECT.fullmatch(name) else "opaque", written, line)


def _config_names(magic: str, rest: str) -> list[str]:
    """The names that `%config A.b = value` may read: it evaluates the value in the notebook's namespace."""
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "", rest.partition("=")[2])
    return re.findall(r"[^\W\d]\w*", unquoted) if magic == "config" else []


def _python(lowering: PythonLowering, name: str, rest: str, body: str | None, line: int) -> Op | None:
    """Lower a magic that runs Python, such as `%time`. Returns None if the code does not parse."""
    options = _OPTIONS.match(rest)
    statement = rest[options.end() :] if options else rest
    if name == "capture":
        inner = lowering.snippet(body or "", line + 1)
        captured = [
            ops.Bind((lowering.scopes.store(word, line),), ops.Pack(())) for word in statement.split()[:1]
        ]
        return inner and ops.Then((inner, *captured))

    readable = True

    def lowered() -> ops.Block:
        nonlocal readable
        snippets = [lowering.snippet(statement, line)]
        if body:
            snippets.append(lowering.snippet(body, line + 1))
        readable = None not in snippets
        return tuple(snippet for snippet in snippets if snippet)

    # %timeit runs the code inside a function, so its assignments do not last.
    if name == "timeit":
        result: Op = ops.Combine(
            "test", (ops.Call(lowering.function("%timeit", None, lowered), (), (), line),)
        )
    else:
        result = ops.Then(lowered())
    profiled = [lowering.scopes.load(word, line, optional=True) for word in re.findall(r"-f\s*(\w+)", rest)]
    saved = re.findall(r"-v\s+(\w+)", options[0]) if options else []
    binds = [ops.Bind((lowering.scopes.store(word, line),), ops.Pack(())) for word in saved]
    return ops.Then((*profiled, *binds, result)) if readable else None


def _expanded(lowering: PythonLowering, text: str, effect: ops.Effect) -> Op:
    """Operations that read each `{expression}` and `$name` in a magic's text, and then have its effect."""
    found = [
        lowering.snippet(braced or named, effect.line, True) for braced, named in _EXPANSION.findall(text)
    ]
    return ops.Then((*(op for op in found if op), effect))
