"""Tells the set-up code at the top of a notebook from its work, by the names of what it calls.

A wrong guess changes no result: it only puts a cell in a step that could have been shared, or the reverse.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from kale_ext.analysis.autosplit.naming import activity_of_call
from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.libraries.magics import SETTING_MAGICS

Kind = Literal["quick", "setup", "work"]
"""A statement sets something up, or does the notebook's work, or is too quick to say which its cell does."""

Functions = Mapping[str, Kind]
"""What a call of each of the notebook's own functions does."""

_SETS_UP = re.compile(
    # Settings and seeds
    r"(.*\.)?((set|use|enable|disable|init|register|config|configure|setup|filter|suppress)(_\w+)?|set[A-Z]\w+"
    r"|\w*seed\w*|filterwarnings|simplefilter|catch_warnings|seterr|rc|autolog|output_notebook|extension"
    r"|load_dotenv|chdir|putenv|mkdir|makedirs|mount|login"
    # What the whole notebook uses: a logger, a device, a generator, a connection, a tracked run
    r"|basicConfig|getLogger|\w*Handler|Formatter|device|default_rng|RandomState"
    r"|connect|create_engine|getOrCreate|\w*Client|start_run|SummaryWriter)"
    r"|.*\b(path\.(append|insert|extend)|(rcParams|environ)\.(update|setdefault)|logger\.(add|remove))"
    r"|tqdm\w*\.pandas|nest_asyncio\.apply|nltk\.download"
)
_IS_QUICK = re.compile(
    r"print|display|HTML|str|int|float|bool|len|min|max|round|dict|list|tuple|set|sorted|isinstance|hasattr"
    r"|(.*\.)?(Path|getenv|getcwd|cwd|home|resolve|absolute|expanduser|joinpath|exists|is_\w+|walk|listdir"
    r"|find_dotenv|cpu_count|device_count|get_device_name|list_physical_devices|\w*version\w*|get_\w+_uri"
    r"|time|perf_counter|now|today|date|datetime|timedelta|strftime|isoformat"
    r"|format|join|lower|upper|strip|split|startswith|endswith|log_params?|info|debug|partial|get_ipython)"
    r"|(os\.)?(path|environ)\.\w+"
)
_RUNS_SOMETHING = re.compile(r"main|(run|execute|process|compute|build|generate)(_\w+)?")
_SETUP_MAGICS = SETTING_MAGICS | {"pip", "conda", "env", "set_env", "cd", "pwd", "dotenv", "watermark"}
_SETUP_COMMANDS = re.compile(
    r"\s*(\S+ -m )?(pip3?|uv|conda|mamba|apt|apt-get|nvidia-smi|nvcc|mkdir|pwd|ls|which"
    r"|\S+ (-V|--version))(\s|$)"
)


def _is_constant_name(name: str) -> bool:
    """Whether a name is written as a constant's. `X` and `A` are not: they hold data."""
    return name.isupper() and len(name) > 2


def kind_of(statement: ast.stmt, functions: Functions) -> Kind:
    """What a top-level statement does."""
    return _strongest(_kind_of_node(node, statement, functions) for node in _running(statement))


def kind_of_calling(function: ast.FunctionDef, functions: Functions) -> Kind:
    """What a call of one of the notebook's functions does, judged by its code."""
    return _strongest(kind_of(statement, functions) for statement in function.body)


def _strongest(kinds: Iterable[Kind]) -> Kind:
    found = set(kinds)
    return "work" if "work" in found else "setup" if "setup" in found else "quick"


def _running(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement, without the bodies of the functions that it defines."""
    yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _running(child)


def _kind_of_node(node: ast.AST, statement: ast.stmt, functions: Functions) -> Kind:
    match node:
        case ast.While() | ast.Await():
            return "work"
        case ast.Import() | ast.ImportFrom() | ast.Attribute(attr="__version__"):
            return "setup"
        case ast.Name(name, ast.Store()) if _is_constant_name(name):
            return "setup"
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return "setup"  # As in `os.environ["A"] = "1"`: there is no data yet to assign into.
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            texts = [str(getattr(argument, "value", "")) for argument in arguments]
            return "setup" if _magic_sets_up(method, texts, functions) else "work"
        case ast.Call(ast.Name(name)) if name in functions:
            return functions[name]
        case ast.Call(function):
            return _kind_of_call(_path(function), _needs_no_data(statement))
    return "quick"


def _path(node: ast.expr) -> str:
    """The dotted name at the end of an expression: "a.b" for `a.b`, and ".b" for `a().b`."""
    if isinstance(node, ast.Attribute):
        return f"{_path(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _kind_of_call(path: str, is_lenient: bool) -> Kind:
    """What a call does. If `is_lenient`, one whose name says nothing counts as quick."""
    if path != "set" and _SETS_UP.fullmatch(path):
        return "setup"
    name = path.rpartition(".")[2]
    says_nothing = not activity_of_call(name) and not _RUNS_SOMETHING.fullmatch(name)
    return "quick" if _IS_QUICK.fullmatch(path) or (is_lenient and says_nothing) else "work"


def _needs_no_data(statement: ast.stmt) -> bool:
    """Whether a statement computes a constant, or is a call like `init()` or `switch(True)`."""
    match statement:
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return _is_constant_name(name)
        case ast.Expr(ast.Call(function, arguments, keywords)):
            given = [*arguments, *(keyword.value for keyword in keywords)]
            are_flags = all(isinstance(g, ast.Constant) and not isinstance(g.value, str) for g in given)
            return are_flags and not _path(function).startswith(".")
    return False


def _magic_sets_up(method: str, texts: list[str], functions: Functions) -> bool:
    """Whether a magic or a shell command, as IPython has translated it, sets up or looks at the machine."""
    match method, texts:
        case "run_line_magic", [magic, _]:
            return magic in _SETUP_MAGICS
        case "system" | "getoutput", [command]:
            return bool(_SETUP_COMMANDS.match(command))
        case "run_cell_magic", ["capture", _, body]:
            nodes = lower_cell(body).nodes
            return bool(nodes) and all(kind_of(node, functions) != "work" for node in nodes)
    return False
