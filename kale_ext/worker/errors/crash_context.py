"""What only a failed process knows, written down for a diagnosis. `model/evidence.py` reads it."""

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

from kale_ext.model.run import Failure
from kale_ext.store.attempt import Attempt
from kale_ext.util.json_codec import encode
from kale_ext.util.traceback_summary import calls_of
from kale_ext.worker.errors.data_summary import Described, described
from kale_ext.worker.errors.failures import cell_of

_PATIENCE_SECONDS = 5
_INSTALLED = re.compile(r"-packages|/lib/python|[/\\]kale_ext[/\\]")
_NAME = re.compile(r"""(?<![\w.'"])(?!_\b)[^\W\d]\w*""")
_PATH = re.compile(r"""['"]([^'"]+)['"]|(\S*\w[./]\w\S*\w)""")


def record_crash_context(
    attempt: Attempt, failure: Failure, error: BaseException, earlier: Callable[[], Iterable[Described]]
) -> None:
    """In a thread, so that a slow disk or a huge value costs only some facts."""
    crash_context: dict[str, Any] = {"errors": [], "facts": {}, "variables": [], "earlier": []}
    done = _thread.allocate_lock()

    def look() -> None:
        gatherers: tuple[Callable[[], None], ...] = (
            lambda: crash_context["errors"].extend(islice(_chain(error, False), 12)),
            lambda: crash_context["facts"].update(_surroundings()),
            lambda: crash_context["variables"].extend(islice(_variables(error), 12)),
            lambda: crash_context["earlier"].extend(earlier()),
        )
        for gather in gatherers:
            with suppress(BaseException):
                gather()
        done.release()

    with suppress(Exception):
        # Should the process be stopped while it looks, this is still why it failed.
        attempt.failure_file.write_text(json.dumps(encode(failure)))
        done.acquire()
        _thread.start_new_thread(look, ())
        done.acquire(timeout=_PATIENCE_SECONDS)
        attempt.crash_context_file.write_text(json.dumps(encode(crash_context)))


def _chain(error: BaseException, incidental: bool) -> Iterator[Described]:
    frames = list(traceback.walk_tb(error.__traceback__))
    files = [(frame.f_code.co_filename, line) for frame, line in frames]
    facts, text = {"calls": calls_of((f.f_code.co_filename, f.f_code.co_name) for f, _ in frames)}, str(error)
    if _is_own(error):
        facts["own"] = "yes"
    if isinstance(error, OSError) and not isinstance(error, ConnectionError):
        with suppress(Exception):
            facts |= _about_file(error)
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


def _is_own(error: BaseException) -> bool:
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


def _about_file(error: OSError) -> dict[str, str]:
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


def _surroundings() -> dict[str, str]:
    modules = {name: vars(m) for name, m in list(sys.modules.items()) if type(m) is type(sys)}
    versions = (
        f"{name} {version}"
        for name, members in modules.items()
        if name.isidentifier() and name not in sys.stdlib_module_names
        if type(version := members.get("__version__")) is str
    )
    facts = {"cwd": os.getcwd(), "python": sys.executable, "versions": ", ".join(versions)}
    return facts | ({"user": str(os.geteuid())} if sys.platform != "win32" else {})


def _variables(error: BaseException) -> Iterator[Described]:
    """Those that the failing lines name, led by the frame whose method raised."""
    named: dict[int, tuple[str, object]] = {}
    receivers = []
    for _ in range(4):
        stack = traceback.extract_tb(error.__traceback__)
        for (frame, line), told in zip(traceback.walk_tb(error.__traceback__), stack, strict=False):
            scope = frame.f_locals
            if not cell_of(told.filename):
                receivers += [scope["self"]] if type(scope.get("self")).__name__ == "DataFrame" else []
                continue
            text = "".join(linecache.getlines(told.filename)[line - 1 : told.end_lineno or line])
            if told is stack[-1] and (expression := _failing_expression(error, told, text)):
                text = ast.unparse(expression)  # The rest of the line had no part in it.
                if isinstance(error, KeyError):
                    with suppress(LookupError):
                        yield described(*_looked_into(expression, {**frame.f_globals, **scope}))
                    return
                operands = [scope.get(name, frame.f_globals.get(name, sys)) for name in _NAME.findall(text)]
                passed = (key for key, (_, value) in named.items() if any(value is x for x in operands))
                named = {key: named[key] for key in passed}
            for name in _NAME.findall(text):
                value = scope.get(name, frame.f_globals.get(name, sys))
                if not callable(value) and type(value) is not type(sys):
                    named.setdefault(id(name if value is None else value), (name, value))
        error = error.__cause__ or error
    for value in receivers[:1]:
        yield described(*named.pop(id(value), ("", value)))
    yield from (described(*each) for each in named.values())


def _failing_expression(error: BaseException, told: traceback.FrameSummary, lines: str) -> ast.expr | None:
    """Only for errors whose every operand is within the span that Python marks."""
    is_none = isinstance(error, AttributeError | TypeError) and "'NoneType'" in str(error)
    if not (is_none or isinstance(error, LookupError | ZeroDivisionError)) or told.end_colno is None:
        return None
    *above, last = lines.encode().splitlines(keepends=True) or [b""]
    with suppress(SyntaxError, ValueError):
        span = b"".join([*above, last[: told.end_colno]])[told.colno :]
        expression = ast.parse(b"(%b)" % span, mode="eval").body
        is_target = isinstance(expression, ast.Tuple | ast.List)  # As in `a, b = value`
        return None if is_target else expression
    return None


def _looked_into(lookup: ast.expr, scope: dict[str, Any]) -> tuple[str, object]:
    """The container of `a["b"]["c"]`. Raises LookupError if finding it would run any code."""

    def value_of(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return scope[node.id]
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Subscript):
            holder, key = value_of(node.value), value_of(node.slice)
            if type(holder) in (dict, list, tuple) and type(key) in (str, int):
                return holder[key]
        raise LookupError

    if isinstance(lookup, ast.Call) and isinstance(lookup.func, ast.Attribute) and lookup.func.attr == "pop":
        return ast.unparse(lookup.func.value), value_of(lookup.func.value)
    if isinstance(lookup, ast.Subscript):
        return ast.unparse(lookup.value), value_of(lookup.value)
    raise LookupError
