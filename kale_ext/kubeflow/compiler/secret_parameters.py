"""Keeps the defaults of secret parameters out of a package. Each run is given them as arguments instead."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kale_ext.analysis.parameters import literal
from kale_ext.masking.credential_search import holds_credentials, is_credential
from kale_ext.masking.names import HIDDEN, is_secret, is_secret_parameter, named_items
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Parameter, Plan, ReplayableStatement
from kale_ext.model.pod import LITERAL_PREFIX

_CONNECTION_WORDS = ("url", "uri", "dsn", "conn", "db", "database", "endpoint", "hook", "://")


def secret_defaults(plan: Plan) -> dict[str, Any]:
    """The defaults that hold a secret, by parameter. An empty text or a placeholder is none."""
    return {each.name: each.default for each in plan.parameters if any(secrets_in(each.name, each.default))}


def secrets_in(name: str, value: object) -> Iterator[str]:
    """The texts in a value that are credentials, by their names or by their form."""
    for key, item in named_items(name, value):
        if isinstance(item, str):
            if is_credential(key, item) or holds_credentials("", item.encode(errors="replace")):
                yield item
        elif item and is_secret_parameter(key, item):
            yield str(item)


def is_secret_argument(name: str, sent: Any) -> bool:
    """Whether what a run is given holds a secret. It is a value, or the text of a Python literal."""
    readings = [sent]
    with suppress(AttributeError, ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        readings.append(ast.literal_eval(sent.removeprefix(LITERAL_PREFIX)))
    return any(is_secret_parameter(name, value) or any(secrets_in(name, value)) for value in readings)


def may_be_secret(parameter: Parameter) -> bool:
    """Whether a run may give the parameter a secret, going by its name, its type and its default."""
    if parameter.type in ("bool", "float"):
        return False
    words = f"{parameter.name} {parameter.computed or parameter.default}".lower()
    may_connect = parameter.type != "int" and any(word in words for word in _CONNECTION_WORDS)
    return is_secret(parameter.secret_variable or parameter.name) or parameter.type == "dict" or may_connect


def without_secret_defaults(plan: Plan) -> tuple[ReplayableStatement, ...]:
    """The plan's replayable statements, with no value in those that give a parameter a secret default."""
    secrets = secret_defaults(plan)
    statements = []
    for each in plan.replayables:
        if each.is_parameter and (name := each.binds[0]) in secrets:
            _check_unused(plan, each, literal(secrets[name]))
            each = replace(each, code=HIDDEN, span=replace(each.span, source=f"{name} = {HIDDEN!r}"))
        statements.append(each)
    return tuple(statements)


def _check_unused(plan: Plan, statement: ReplayableStatement, secret: str) -> None:
    """Raise UsageError if code reads an earlier default, which the run's argument would replace too."""
    name = statement.binds[0]
    last = max(each.position for each in plan.replayables if each.is_parameter and each.binds[0] == name)
    between = range(statement.position, last)
    readers = [
        *(part.position for part in plan.parts if name in part.reads),
        *(each.position for each in plan.replayables if name in each.uses),
    ]
    if statement.code != secret and any(position in between for position in readers):
        raise UsageError(f"The secret parameter '{name}' has two defaults that are used. Keep one.")
