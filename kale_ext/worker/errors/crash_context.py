"""Writes the crash context: what only the failed process knows, for a later diagnosis."""

import _thread
import ast
import difflib
import dis
import json
import linecache
import os
import re
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from kale_ext.masking.secrets import Secrets
from kale_ext.model.run import Failure
from kale_ext.store.attempt import Attempt
from kale_ext.util.json_codec import encode
from kale_ext.util.traceback_summary import calls_of
from kale_ext.worker.cell_filenames import cell_of, with_cells_named
from kale_ext.worker.errors.data_summary import Summary, summarize

_MAX_SECONDS = 5
_INSTALLED = re.compile(r"-packages|/lib/python|[/\\]kale_ext[/\\]")
_NAME = re.compile(r"""(?<![\w.'"])(?!_\b)[^\W\d]\w*""")
_PATH = re.compile(r"""['"]([^'"]+)['"]|(\S*\w[./]\w\S*\w)""")


def record_crash_context(
    attempt: Attempt,
    failure: Failure,
    error: BaseException,
    secrets: Secrets,
    earlier: Callable[[], Iterable[Summary]],
) -> None:
    """Write the failure and its crash context into the attempt's folder.

    `earlier` gives summaries of the data's earlier versions. The facts are gathered in a thread, so that a
    slow disk or a huge value costs only some of them.
    """
    crash_context: dict[str, Any] = {"errors": [], "facts": {}, "variables": [], "earlier": []}
    done = _thread.allocate_lock()

    def gather_all() -> None:
        gatherers: tuple[Callable[[], None], ...] = (
            lambda: crash_context["errors"].extend(islice(_chain(error, False), 12)),
            lambda: crash_context["facts"].update(_process_facts()),
            lambda: crash_context["variables"].extend(islice(_variables(error), 12)),
            lambda: crash_context["earlier"].extend(earlier()),
        )
        for gather in gatherers:
            with suppress(BaseException):
                gather()
        done.release()

    with suppress(Exception):
        # Should the process be stopped while it gathers, this is still why it failed.
        attempt.failure_file.write_text(json.dumps(encode(failure)))
        done.acquire()
        _thread.start_new_thread(gather_all, ())
        done.acquire(timeout=_MAX_SECONDS)
        attempt.crash_context_file.write_text(json.dumps(secrets.masked(encode(crash_context))))


def _chain(error: BaseException, incidental: bool) -> Iterator[Summary]:
    """Describe an exception and then its causes. An `incidental` one was only being handled at the time."""
    frames = list(traceback.walk_tb(error.__traceback__))
    files = [(frame.f_code.co_filename, line) for frame, line in frames]
    facts = {"calls": calls_of((with_cells_named(f.f_code.co_filename), f.f_code.co_name) for f, _ in frames)}
    text = str(error)
    if _is_raised_by_user(error):
        facts["own"] = "yes"
    if isinstance(error, OSError) and not isinstance(error, ConnectionError):
        with suppress(Exception):
            facts |= _file_facts(error)
    yield {
        "types": [kind.__name__ for kind in type(error).__mro__[:-2]],
        "text": text[:4000] + text[4000:][-8000:],
        "frames": [(cell_of(file), line) for file, line in files if cell_of(file)],
        "facts": facts,
        "incidental": incidental,
    }
    if isinstance(error, BaseExceptionGroup):
        yield from _chain(error.exceptions[0], incidental)
    elif error.__cause__:
        yield from _chain(error.__cause__, incidental)
    elif inner := error.__context__:
        # Only a `raise` in the handler itself rewords it. Anything else there is a fault of its own.
        handler = inner.__traceback__ and inner.__traceback__.tb_frame
        rewords = frames and frames[-1][0] is handler and "raise " in linecache.getline(*files[-1])
        yield from _chain(inner, incidental or not rewords)


def _is_raised_by_user(error: BaseException) -> bool:
    """Whether the notebook, or a module beside it, chose the words, with `raise`, `assert` or `exit`."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last:
        return False
    code = last.tb_frame.f_code
    is_beside = code.co_filename.startswith(os.path.join(os.getcwd(), ""))
    if not cell_of(code.co_filename) and (not is_beside or _INSTALLED.search(code.co_filename)):
        return False
    return isinstance(error, SystemExit) or dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _file_facts(error: OSError) -> dict[str, str]:
    """Facts about the file that an error names: similar names, its permissions, and the free space."""
    path = os.fsdecode(error.filename or "".join(_PATH.findall(str(error))[-1]))
    folder, name = os.path.split(path)
    facts = {"file": path}
    while folder and not os.path.isdir(folder):
        facts["absent_folder"] = folder
        folder, name = os.path.split(folder)
    if not os.path.exists(path):
        names = {each.lower(): each for each in os.listdir(folder or ".")}
        near = [os.path.join(folder, names[n]) for n in difflib.get_close_matches(name.lower(), names)]
        for root, folders, files in islice(os.walk("."), 200):
            folders[:] = [each for each in folders if each[0] != "."]
            near += [os.path.join(root, each)[2:] for each in files if each == os.path.basename(path)]
        facts["near"] = ", ".join(list(dict.fromkeys(near))[:5])
    else:
        found = os.stat(path)
        facts["mode"] = f"mode {found.st_mode & 0o777:o} and owner {found.st_uid}"
    facts["free"] = f"{shutil.disk_usage(folder or '.').free / 1e6:,.0f} MB"
    return facts


def _process_facts() -> dict[str, str]:
    versions = []
    for name, module in list(sys.modules.items()):
        if type(module) is type(sys) and name.isidentifier() and name not in sys.stdlib_module_names:
            version = vars(module).get("__version__")
            if type(version) is str:
                versions.append(f"{name} {version}")
    facts = {"cwd": os.getcwd(), "python": sys.executable, "versions": ", ".join(versions)}
    if sys.platform != "win32":
        facts["user"] = str(os.geteuid())
    return facts


def _variables(error: BaseException) -> Iterator[Summary]:
    """Summarize the variables that the failing lines name, led by the DataFrame whose method raised."""
    named: dict[int, tuple[str, object]] = {}
    receivers = []
    for _ in range(4):
        stack = traceback.extract_tb(error.__traceback__)
        for (frame, line), summary in zip(traceback.walk_tb(error.__traceback__), stack, strict=False):
            scope = frame.f_locals
            if not cell_of(summary.filename):
                if type(scope.get("self")).__name__ == "DataFrame":
                    receivers.append(scope["self"])
                continue
            text = "".join(linecache.getlines(summary.filename)[line - 1 : summary.end_lineno or line])
            expression = _failing_expression(error, summary, text) if summary is stack[-1] else None
            if expression:
                text = ast.unparse(expression)  # The rest of the line had no part in it.
                if isinstance(error, KeyError):
                    with suppress(LookupError):
                        yield summarize(*_container_of(expression, {**frame.f_globals, **scope}))
                    return
                operands = [scope.get(name, frame.f_globals.get(name, sys)) for name in _NAME.findall(text)]
                passed = (key for key, (_, value) in named.items() if any(value is x for x in operands))
                named = {key: named[key] for key in passed}
            for name in _NAME.findall(text):
                value = scope.get(name, frame.f_globals.get(name, sys))
                if not callable(value) and type(value) is not type(sys):
                    named.setdefault(id(name if value is None else value), (name, value))
        error = error.__cause__ or error
    if receivers:
        yield summarize(*named.pop(id(receivers[0]), ("", receivers[0])))
    yield from (summarize(*each) for each in named.values())


def _failing_expression(error: BaseException, summary: traceback.FrameSummary, lines: str) -> ast.expr | None:
    """The expression that Python marks as failing; None unless it holds every operand of the error."""
    is_none = isinstance(error, AttributeError | TypeError) and "'NoneType'" in str(error)
    if not (is_none or isinstance(error, LookupError | ZeroDivisionError)) or summary.end_colno is None:
        return None
    *above, last = lines.encode().splitlines(keepends=True) or [b""]
    with suppress(SyntaxError, ValueError):
        span = b"".join([*above, last[: summary.end_colno]])[summary.colno :]
        expression = ast.parse(b"(%b)" % span, mode="eval").body
        is_target = isinstance(expression, ast.Tuple | ast.List)  # As in `a, b = value`
        return None if is_target else expression
    return None


def _container_of(lookup: ast.expr, scope: dict[str, Any]) -> tuple[str, object]:
    """The container of `a["b"]["c"]`. Raises LookupError if finding it would run any code."""

    def value_of(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return scope[node.id]
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Subscript):
            holder = value_of(node.value)
            key = value_of(node.slice)
            if type(holder) in (dict, list, tuple) and type(key) in (str, int):
                return holder[key]
        raise LookupError

    if isinstance(lookup, ast.Call) and isinstance(lookup.func, ast.Attribute) and lookup.func.attr == "pop":
        return ast.unparse(lookup.func.value), value_of(lookup.func.value)
    if isinstance(lookup, ast.Subscript):
        return ast.unparse(lookup.value), value_of(lookup.value)
    raise LookupError
