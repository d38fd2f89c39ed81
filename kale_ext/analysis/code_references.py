"""Gathers what code names: a pod has only the packages and files that are brought to it."""

import ast
import re
from functools import lru_cache

from kale_ext.analysis.ir.parse import parse
from kale_ext.model.code_references import CodeReferences

_MAGIC_CALLS = ("run_line_magic", "run_cell_magic")
_PROGRAM_CALLS = ("system", "getoutput", "popen", "Popen", "check_output", "check_call")
_PROGRAM_MAGICS = ("bash", "sh", "script", "sx", "system", "pip", "conda")
_MAGIC_IMPORTS = {"matplotlib": "matplotlib", "pylab": "matplotlib"}
_MAX_TEXT_LENGTH = 300


@lru_cache(maxsize=4096)
def code_references_of(source: str) -> CodeReferences:
    """The modules, names and strings in some code; none if it is not Python.

    The result is cached, and must not be changed.
    """
    found = CodeReferences()
    body = _gather(source, found)
    last = body[-1] if body else None
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Name):
        found.last_name = last.value.id
    return found


def _gather(source: str, found: CodeReferences) -> list[ast.stmt]:
    """Add what the source names to `found`, and return its top-level statements."""
    try:
        tree = parse(source).tree
    except SyntaxError:
        return []
    keys: set[ast.AST | None] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Dict():
                keys.update(node.keys)
            case ast.Subscript(value, index) if getattr(value, "attr", getattr(value, "id", "")) != "environ":
                keys.update(getattr(index, "elts", [index]))
            case ast.Constant(str(text)) if node in keys and text.isidentifier():
                continue  # A key or a column, which a folder's name may equal by chance
            case ast.Import(names):
                found.imports.update(_imported(node))
                found.bare_imports.update(alias.name for alias in names if not alias.asname)
            case ast.ImportFrom():
                found.imports.update(_imported(node))
            case ast.Name(name, ast.Load()):
                found.names.add(name)
                found.runs_programs |= name == "subprocess"
            case ast.Attribute(attr=name):
                found.attributes.add(name)
            case ast.Constant(str(text)) if len(text) < _MAX_TEXT_LENGTH and text.isprintable():
                found.texts.add(text)
            case ast.If():
                found.has_branches = True
            case ast.Try(body):
                found.has_branches = True
                found.optional_imports.update(path for inner in body for path in _imported(inner))
            case ast.Call(
                ast.Attribute(attr="import_module") | ast.Name("import_module"),
                [ast.JoinedStr([ast.Constant(str(start)), *_]) | ast.BinOp(ast.Constant(str(start))), *_],
            ):
                found.imports.update(re.findall(r"^(\w[\w.]*)\.", start))
            case ast.Call(ast.Attribute(attr=name) | ast.Name(name), arguments):
                texts = [a.value for a in arguments if isinstance(a, ast.Constant) and type(a.value) is str]
                _gather_call(name, texts, found)
    return tree.body


def _gather_call(name: str, texts: list[str], found: CodeReferences) -> None:
    """Add what a call imports or runs, judged by its name and its literal string arguments."""
    if name in ("import_module", "__import__"):
        found.imports.update(text for text in texts[:1] if text[:1].isidentifier())
    elif name in _PROGRAM_CALLS and texts:
        found.runs_programs = True
        found.texts.update(_words(texts))
    elif name in _MAGIC_CALLS and texts:
        magic, *rest = texts
        found.runs_programs |= magic in _PROGRAM_MAGICS
        found.texts.update(_words(rest if magic in _PROGRAM_MAGICS else rest[:1]))
        if magic == "timeit":  # It counts as the module's function does.
            found.attributes.add(magic)
        if magic in ("load_ext", "reload_ext"):
            found.optional_imports.update(rest)  # IPython has some of its own.
            found.imports.update(rest)
        elif magic in _MAGIC_IMPORTS:
            found.imports.add(_MAGIC_IMPORTS[magic])
        elif magic not in _PROGRAM_MAGICS:
            for code in rest:
                _gather(code, found)


def _words(texts: list[str]) -> list[str]:
    return [word for text in texts for word in re.findall(r"""[^\s"'<>|;=&]+""", text)]


def _imported(node: ast.stmt) -> list[str]:
    """The dotted paths that a statement imports, but for relative imports."""
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}".removesuffix(".*") for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
