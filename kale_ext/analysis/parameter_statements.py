"""Finds the parameters that a statement declares, and writes the code that gives each its value.

A parameter with a constant default, such as `3` or `date(2025, 1, 1)`, is one replayable statement.

A computed default, such as `date.today()`, must run once in each run, like any other code of a shared cell.
Its replayable statement binds the name to the override, or else to `...`. A setup part of its own then
evaluates the default or converts the override. So the cache, the sweeps and the pods see an ordinary literal
parameter with one reader.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from kale_ext.analysis import parameter_conversion
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.parameter_defaults import Defaults, NotConstantError
from kale_ext.analysis.parameter_types import LIST_TYPES, LITERAL_TYPES, TEXT_TYPES, UNKNOWN
from kale_ext.analysis.parameters import allows_none, assigned_by, declared_by, literal
from kale_ext.masking.names import HIDDEN, masked_parameter
from kale_ext.model.document import Cell
from kale_ext.model.plain_values import plain
from kale_ext.model.plan import Parameter

NOT_GIVEN = "..."
"""The literal of a computed parameter that the run does not override."""
_SEE_ALL_NAMES = frozenset({"globals", "locals", "vars", "dir", "eval", "get_ipython"})
_GIVEN = "_kale_ext_given"
_CONTAINERS = ("list", "tuple", "dict")


@dataclass(frozen=True, slots=True)
class Declaration:
    """A parameter, with the code that gives it its value."""

    parameter: Parameter
    code: str
    """The literal that the replayable statement has unless a run overrides it."""
    source: str = ""
    """The source of a constant default."""
    convert: str = ""
    """`ReplayableStatement.convert`."""
    executed: str = ""
    """For a computed default, the simple statements that run in place of the notebook's."""
    is_pure: bool = False
    """Whether that default sets nothing up, so that only its readers need wait for it."""


def declarations_in(
    statement: ast.stmt, cell: Cell, python: str, state: AbstractState, types: Mapping[str, str]
) -> list[Declaration]:
    """The parameters that a statement of a parameters cell declares. All are constant, or all are computed.

    `python` is the source that the statement was parsed from. `types` is as `Defaults` takes it.
    """
    pairs = assigned_by(statement)
    names = [name for name, _ in pairs]
    targets = getattr(statement, "targets", [statement])[0]
    if not pairs or len(pairs) != len(getattr(targets, "elts", [targets])):
        return []
    defaults = Defaults(state, types)
    annotation = getattr(statement, "annotation", None)
    if literals := declared_by(statement, cell.id):
        return [_annotated(each, defaults.annotated(annotation)) for each in literals]
    if cell.has_only_literals or not cell.fixed.isdisjoint(names):
        return []
    optional = annotation is not None and allows_none(ast.unparse(annotation))
    blanks = [Parameter(name, UNKNOWN, None, cell.id, statement.lineno, optional) for name in names]
    values = [value for _, value in pairs]
    try:
        return [_constant(*each, annotation, defaults) for each in zip(blanks, values, strict=True)]
    except NotConstantError:
        if cell.may_raise or not _can_replace(names, values, state):
            return []
    sources = [ast.get_source_segment(python, value) or ast.unparse(value) for value in values]
    return [_computed(*each, annotation, defaults) for each in zip(blanks, values, sources, strict=True)]


def as_one_statement(declared: list[Declaration]) -> str:
    """`CodeSpan.executed`. One statement on the lines of the original, for timers and tracebacks."""
    return f"if True: {'; '.join(each.executed for each in declared)}"


def _annotated(parameter: Parameter, kind: str) -> Declaration:
    """A literal's declaration. The annotation types a None or an empty list, as in `day: date | None`."""
    code = literal(parameter.default)
    if (code == "None" and kind in TEXT_TYPES) or (code in ("None", "[]") and kind in LIST_TYPES):
        return Declaration(replace(parameter, type=kind), code, code, _reader(parameter.name, kind))
    return Declaration(parameter, code, code)


def _constant(
    parameter: Parameter, node: ast.expr, annotation: ast.expr | None, defaults: Defaults
) -> Declaration:
    value = defaults.constant(node)
    kind = "Path" if type(value) is type(TEXT_TYPES["Path"].example) else type(value).__name__
    if kind == "int" and defaults.annotated(annotation) == "float":
        kind = "float"
    if kind not in (*TEXT_TYPES, "bool", "int", "float", "str"):
        raise NotConstantError
    if getattr(value, "tzinfo", None) or getattr(value, "fold", 0):  # The text of a time would lose them.
        raise NotConstantError
    parameter = replace(parameter, type=kind, default=plain(value))
    return Declaration(
        parameter, literal(parameter.default), ast.unparse(node), _reader(parameter.name, kind)
    )


def _can_replace(names: list[str], values: list[ast.expr], state: AbstractState) -> bool:
    """Whether the defaults are values that need no earlier value of these names, as `n = int(n)` does."""
    read = {node.id for value in values for node in ast.walk(value) if isinstance(node, ast.Name)}
    if read.intersection(names) or any(isinstance(value, ast.Lambda | ast.Starred) for value in values):
        return False
    if not any(map(state.names.is_bound, names)):
        return True
    used = (each for name in read & state.names.bindings.keys() for each in state.names.bindings[name].value)
    return read.isdisjoint(_SEE_ALL_NAMES) and all(each.kind in ("library", "text") for each in used)


def _computed(
    parameter: Parameter, node: ast.expr, source: str, annotation: ast.expr | None, defaults: Defaults
) -> Declaration:
    name, kind = parameter.name, defaults.type_of(node)
    annotated = defaults.annotated(annotation)
    if kind == UNKNOWN or (kind, annotated) == ("int", "float"):
        kind = annotated
    shown = masked_parameter(name, " ".join(line.strip() for line in source.splitlines()))
    secret = defaults.secret_variable(node)
    if secret:  # A second constant is a fallback, and so a secret. The variable's name is none.
        has_fallback = sum(isinstance(each, ast.Constant) for each in ast.walk(node)) > 1
        shown = HIDDEN if has_fallback else ast.unparse(node)
    optional = parameter.optional or defaults.may_be_none(node)
    parameter = replace(parameter, type=kind, optional=optional, computed=shown, secret_variable=secret)
    # The default also tells the type of a container's items, and the time zone of a time that has none.
    if kind in (UNKNOWN, *_CONTAINERS, "datetime", "time"):
        example = name if kind == UNKNOWN else f"{name} or {_example(kind)}"
        converted = f"{_override()}({name!r}, {_GIVEN}, {example})"
        if optional:
            converted = f"None if {_GIVEN} is None else {converted}"
        assigned = f"{name} = ({source}); {name} = {name} if {_GIVEN} is {NOT_GIVEN} else {converted}"
    else:
        assigned = f"{name} = ({source}) if {_GIVEN} is {NOT_GIVEN} else {_reader(name, kind)}({_GIVEN})"
    # The default must not see the name bound, as `globals().get("n", 1)` would.
    executed = f"{_GIVEN} = {name}; del {name}; {assigned}; del {_GIVEN}"
    return Declaration(parameter, NOT_GIVEN, executed=executed, is_pure=defaults.is_pure(node))


def _reader(name: str, kind: str) -> str:
    """The source of a function that makes a value of this type from its literal. "" if they are the same."""
    if kind in LITERAL_TYPES:
        return ""
    if kind in TEXT_TYPES and (reader := TEXT_TYPES[kind].reader):
        made = f"{_module_of(kind)}.{reader}(text)"
    else:
        made = f"{_override()}({name!r}, text, {_example(kind)})"
    return f"(lambda text: None if text is None else {made})"


def _module_of(kind: str) -> str:
    return f"__import__({TEXT_TYPES[kind].path.partition('.')[0]!r})"


def _example(kind: str) -> str:
    """The source of some value of this type."""
    if kind in _CONTAINERS:
        return repr(LITERAL_TYPES[kind].example)
    if kind in LIST_TYPES:
        return f"[{_example(kind.removeprefix('list[').removesuffix(']'))}]"
    return f"{_module_of(kind)}.{kind}{'.min' if kind in ('date', 'datetime') else '()'}"


@cache
def _override() -> str:
    """An expression for `parameter_conversion.override` that needs no kale-ext, and binds no name."""
    tree = ast.parse(Path(parameter_conversion.__file__).read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return f"(lambda names: exec({ast.unparse(tree)!r}, names) or names['override'])({{}})"
