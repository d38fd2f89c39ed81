"""Finds the texts that a part has computed from a secret, and in which no search would find it.

    password = dsn.split(":")[2]        a piece: it is masked, and cut from the secret again
    scrambled = token[::-1]             anything else: it is not saved, so its step makes it again

Only the standard library's functions for text count. What a client or a query gives is data.
"""

import ast
import builtins
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from kale_ext.masking.forms import as_bytes
from kale_ext.masking.holes import Source
from kale_ext.masking.secrets import Secrets

_TEXT_MODULES = frozenset(
    {"base64", "binascii", "codecs", "hashlib", "hmac", "json", "re", "urllib", "zlib", "gzip", "bz2", "lzma"}
    | {"textwrap", "shlex", "os", "posixpath", "_codecs", "_hashlib"}
)
_TEXT_BUILTINS = frozenset(
    {"str", "bytes", "repr", "ascii", "format", "reversed", "sorted", "list", "tuple", "map", "chr", "ord"}
)
_MAX_LENGTH = 4096


def add_derived_secrets(
    code: Iterable[str], variables: Mapping[str, Any], environment: Mapping[str, str], secrets: Secrets
) -> None:
    """Add the values of the variables that this code assigns from a credential."""
    flow = _Flow(variables, environment, secrets)
    for source in code:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            for names, value in _assignments(ast.parse(source)):
                if origins := flow.secrets_in(value):
                    flow.assigned |= dict.fromkeys(names, origins)
    for name, origins in flow.assigned.items():
        text = _as_text(variables.get(name))
        if not text or secrets.within(as_bytes(text)):
            continue
        if whole := next((each for each in origins if text in each), None):
            secrets.add_piece(whole, whole.index(text), whole.index(text) + len(text))
        else:
            origin = secrets.source_of(origins[0])
            secrets.add(text, Source("derived", origin.name if origin.kind == "derived" else str(origin)))


def _as_text(value: object) -> str:
    """A short string, or short bytes as the text that `as_bytes` turns into them. Empty for anything else."""
    if type(value) not in (str, bytes) or len(value) > _MAX_LENGTH:  # type: ignore[arg-type]
        return ""
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _assignments(node: ast.AST) -> Iterator[tuple[list[str], ast.expr]]:
    """The assignments to globals, in order, each with its names."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assign | ast.AnnAssign | ast.AugAssign) and child.value:
            targets = child.targets if isinstance(child, ast.Assign) else [child.target]
            named = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
            yield [each.id for each in named if isinstance(each.ctx, ast.Store)], child.value
        elif not isinstance(child, ast.expr | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _assignments(child)


class _Flow:
    """Tells which credentials an expression is built from."""

    def __init__(
        self, variables: Mapping[str, Any], environment: Mapping[str, str], secrets: Secrets
    ) -> None:
        self._variables = variables
        self._environment = environment
        self._secrets = secrets
        self.assigned: dict[str, list[str]] = {}

    def secrets_in(self, node: ast.AST) -> list[str]:
        match node:
            case ast.Name(name):
                return self.assigned.get(name) or self._within(self._variables.get(name))
            case ast.Subscript(holder, ast.Constant(str(name))) | ast.Call(
                holder, [ast.Constant(str(name)), *_]
            ) if ast.unparse(holder).endswith(("environ", "environ.get", "getenv")):
                return self._within(self._environment.get(name))
            case ast.Call(function) if not self._works_on_text(function):
                return []
            case ast.Subscript(holder):
                parts: Iterable[ast.AST] = [holder]
            case ast.IfExp(_, body, otherwise):
                parts = [body, otherwise]
            case ast.Compare() | ast.Lambda() | ast.Dict():
                return []
            case _:
                parts = ast.iter_child_nodes(node)
        return [secret for part in parts for secret in self.secrets_in(part)]

    def _within(self, value: object) -> list[str]:
        return list(filter(self._secrets.is_credential, self._secrets.within(as_bytes(_as_text(value)))))

    def _works_on_text(self, function: ast.expr) -> bool:
        """Whether a callee is a method of a text, or a function of the standard library for texts."""
        while isinstance(function, ast.Attribute | ast.Subscript):
            function = function.value
        if isinstance(function, ast.Call):
            return self._works_on_text(function.func)
        if not isinstance(function, ast.Name):
            return True
        value = self._variables.get(function.id, builtins)
        if value is builtins:
            return function.id in _TEXT_BUILTINS
        if function.id in self.assigned or type(value) in (str, bytes):
            return True
        module = (
            value.__name__ if type(value) is ModuleType else type(value) in _FUNCTIONS and value.__module__
        )
        return str(module).partition(".")[0] in _TEXT_MODULES


_FUNCTIONS = (type(len), type(_as_text))
