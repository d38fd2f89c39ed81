"""Finds the texts that a part has computed from a secret, and in which no search would find it.

    password = dsn.split(":")[2]        a piece: it is masked, and cut from the secret again
    plain = token.replace("-", "")      anything else: it is not saved, so its step makes it again

Only the standard library's functions for text count. What a client or a query gives is data.
"""

import ast
import builtins
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, ModuleType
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
_MAX_ITEMS = 20
_FUNCTIONS = (BuiltinFunctionType, FunctionType)


def add_derived_secrets(
    code: Iterable[str], variables: Mapping[str, Any], environment: Mapping[str, str], secrets: Secrets
) -> None:
    """Add the texts that this code has assigned from a credential."""
    flow = _Flow(variables, environment, secrets)
    found: list[tuple[str, list[str]]] = []
    for source in code:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            for target, expression in _assignments(ast.parse(source)):
                if isinstance(target, ast.Name) and (origins := flow.secrets_in(expression)):
                    flow.assigned[target.id] = origins
                found += flow.texts_from(expression, _value_of(target, variables))
    for text, origins in found:
        if secrets.within(as_bytes(text)):
            continue
        if whole := next((each for each in origins if text in each), None):
            secrets.add_piece(whole, whole.index(text), whole.index(text) + len(text))
        else:
            origin = secrets.source_of(origins[0])
            secrets.add(text, Source("derived", origin.name if origin.kind == "derived" else str(origin)))


def _value_of(target: ast.expr, variables: Mapping[str, Any]) -> object:
    """What `name`, `name["key"]` or `name.attribute` holds now, found without running any code."""
    match target:
        case ast.Name(name):
            return variables.get(name)
        case ast.Subscript(holder, ast.Constant(key)) if type(items := _value_of(holder, variables)) is dict:
            return items.get(key)
        case ast.Attribute(holder, name):
            with suppress(AttributeError):
                return object.__getattribute__(_value_of(holder, variables), "__dict__").get(name)
    return None


def _as_text(value: object) -> str:
    """A short string, or short bytes as the text that `as_bytes` turns into them. Empty for anything else."""
    if type(value) not in (str, bytes) or len(value) > _MAX_LENGTH:  # type: ignore[arg-type]
        return ""
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """The assignments outside functions and classes, in order: each target, with the expression."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assign | ast.AnnAssign | ast.AugAssign) and child.value:
            for target in child.targets if isinstance(child, ast.Assign) else [child.target]:
                if not isinstance(target, ast.Tuple | ast.List):
                    yield target, child.value
                elif isinstance(child.value, ast.Tuple) and len(child.value.elts) == len(target.elts):
                    yield from zip(target.elts, child.value.elts, strict=True)
                else:
                    yield from ((each, child.value) for each in target.elts)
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

    def texts_from(self, node: ast.expr, value: Any) -> Iterator[tuple[str, list[str]]]:
        """The texts in an expression's value that are built from credentials, each with those."""
        if isinstance(node, ast.Dict) and type(value) is dict:
            for key, item in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant):
                    yield from self.texts_from(item, value.get(key.value))
        elif isinstance(node, ast.List | ast.Tuple) and type(value) in (list, tuple):
            for item, item_value in zip(node.elts, value, strict=False):
                yield from self.texts_from(item, item_value)
        elif origins := self.secrets_in(node):
            items = value[:_MAX_ITEMS] if type(value) in (list, tuple) else [value]
            yield from ((text, origins) for text in map(_as_text, items) if text)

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
