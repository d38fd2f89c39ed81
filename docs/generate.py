"""Fills in the parts of the reference that come from the code. Run it with `make docs`.

A page marks such a part with `<!-- generated: NAME -->` and `<!-- end of generated text -->`, where NAME is
a key of `SECTIONS`. All other text is written by hand, and is left as it is.

Neither argparse's help formatter nor the `repr` of an annotation is used, as those differ with the
terminal's width and with Python's version.
"""

import argparse
import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import kale_ext
from kale_ext.api.past_runs import PastRuns
from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.command_table import COMMANDS, GROUPS, KALE_FORM
from kale_ext.diagnosis.rule_loader import rules_with
from kale_ext.engines.registry import describe_option
from kale_ext.kubeflow.client.client import Cluster
from kale_ext.runs.options import option_fields
from kale_ext.server.app import KaleExtApp
from kale_ext.server.method_table import METHODS
from kale_ext.server.methods.common import NotebookParams
from kale_ext.server.openrpc import SCHEMAS, describe_methods

REFERENCE = Path(__file__).parent / "reference"
GENERATED = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end of generated text -->)", re.DOTALL)

COMMON_FLAGS = {"--help", "--json", "--verbose"}
"""Every command has these, so the page describes them once."""
INTERNAL_METHODS = {"changes_from", "package_directory", "plan_restore", "check_version"}
"""Methods that the server and the commands need, and that are not meant for users."""
DESCRIBED_RECORDS = {
    "RunRecord": "the fields of a [run record](running.md#the-run-record)",
    "ClusterRun": "the fields of a [Kubeflow run](kubeflow.md#json)",
}
"""RPC results whose many fields another page describes."""

Schema = dict[str, Any]


def regenerated(text: str) -> str:
    """A page's text, with each generated part as the code gives it now."""

    def fill(match: re.Match[str]) -> str:
        return match[1] + "\n" + "\n\n".join(SECTIONS[match[2]]()) + "\n\n" + match[3]

    return GENERATED.sub(fill, text)


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table. A cell may hold line breaks and `|`."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(titles), "|---" * len(titles) + "|", *map(line, rows)])


def prose(text: str) -> str:
    """Text from the code as Markdown: outside code spans, `<`, `*` and `__` stay what they are."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"[<*]|_(?=_)|(?<=_)_", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


def sentence(text: str) -> str:
    """A phrase of argparse's help, with a capital letter and a full stop."""
    return prose(text[:1].upper() + text[1:].removesuffix(".") + ".")


def names(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def command_list() -> Iterator[str]:
    for title, group in GROUPS.items():
        rows = [(f"[`{name}`](#{name})", sentence(summary)) for name, (_, summary) in group.items()]
        yield table((title, "What the command does"), rows)


def commands() -> Iterator[str]:
    for name, (definition, summary) in COMMANDS.items():
        yield from _command(name, f"kale-ext {name}", sentence(summary), _parser(definition))
    summary = "Compile, upload and run, with Kale's flags."
    yield from _command("Kale's flags", "kale-ext --nb NB", summary, _parser(KALE_FORM))


def _parser(definition: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    resolve_name(f"kale_ext.cli.commands.{definition}")(parser)
    return parser


def _command(title: str, usage: str, summary: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    """A command's section, followed by those of its subcommands."""
    yield f"### {title}"
    yield summary
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from _command(f"{title} {name}", f"{usage} {name}", subparser.description, subparser)
            return
    shown = [
        action
        for action in parser._actions
        if action.help != argparse.SUPPRESS and COMMON_FLAGS.isdisjoint(action.option_strings)
    ]
    positionals = [action for action in shown if not action.option_strings]
    flags = [action for action in shown if action.option_strings]
    yield "    " + " ".join([usage, *map(_value, positionals), "[OPTIONS]"])
    if shown:
        yield table(("Argument", "Meaning"), map(_argument_row, positionals + flags))
    for group in parser._mutually_exclusive_groups:
        spellings = [(action.option_strings or [_value(action)])[-1] for action in group._group_actions]
        yield f"Give at most one of {names(spellings)}."


def _argument_row(action: argparse.Action) -> tuple[str, str]:
    *others, last = action.option_strings or [""]
    meaning = sentence((action.help or "") % vars(action))
    if isinstance(action, argparse._AppendAction):
        meaning += " Repeatable."
    if action.required and action.option_strings:
        meaning += " Required."
    return names([*others, f"{last} {_value(action)}".strip()]), meaning


def _value(action: argparse.Action) -> str:
    """How an argument's value is shown, such as `NAME` or `[ID ...]`. Empty for a flag without one."""
    if action.nargs == 0:
        return ""
    if isinstance(action.metavar, tuple):
        return " ".join(action.metavar)
    word = action.metavar or "|".join(map(str, action.choices or [action.dest.upper()]))
    forms: dict[object, str] = {"?": f"[{word}]", "*": f"[{word} ...]", "+": f"{word} ..."}
    return forms.get(action.nargs, word)


def pipeline_members() -> Iterator[str]:
    for name in ("open", "plan", "validate", *_public_methods(Pipeline), *_public_methods(PastRuns)):
        yield from _member(f"Pipeline.{name}", inspect.getattr_static(Pipeline, name))


def cluster_members() -> Iterator[str]:
    for name in _public_methods(Cluster):
        yield from _member(f"Cluster.{name}", getattr(Cluster, name))


def package_members() -> Iterator[str]:
    members = {name: getattr(kale_ext, name) for name in kale_ext.__all__}
    errors = [each for each in members.values() if inspect.isclass(each) and issubclass(each, Exception)]
    yield table(("Error", "Meaning"), [(f"`{each.__name__}`", prose(each.__doc__ or "")) for each in errors])
    for name, member in members.items():
        if inspect.isfunction(member):
            yield from _member(f"kale_ext.{name}", member)


def _public_methods(owner: type) -> list[str]:
    methods = (name for name, member in vars(owner).items() if inspect.isfunction(member))
    return [name for name in methods if not name.startswith("_") and name not in INTERNAL_METHODS]


def _member(title: str, member: Any) -> Iterator[str]:
    """The section of a function, method or property. Its signature and docstring are read from its source."""
    is_property = hasattr(member, "func")
    function = inspect.unwrap(member.func if is_property else member)
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(node, ast.FunctionDef)
    result = _annotation(node.returns)
    if is_property:
        signature = f"{node.name}: {result}"
    else:
        parameters = list(_parameters(node.args))
        signature = f"{node.name}({', '.join(parameters)}) -> {result}"
        if len(signature) > 100:
            signature = "\n".join(
                [f"{node.name}(", *(f"    {each}," for each in parameters), f") -> {result}"]
            )
    yield f"### {title}"
    yield f"```text\n{signature}\n```"
    yield prose(ast.get_docstring(node) or "")


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    def shown(argument: ast.arg, default: ast.expr | None) -> str:
        typed = f"{argument.arg}: {_annotation(argument.annotation)}"
        return f"{typed} = {ast.unparse(default)}" if default else typed

    missing: list[ast.expr | None] = [None] * (len(arguments.args) - len(arguments.defaults))
    for argument, default in zip(arguments.args, [*missing, *arguments.defaults], strict=True):
        if argument.arg not in ("self", "cls"):
            yield shown(argument, default)
    if arguments.vararg:
        yield "*" + shown(arguments.vararg, None)
    elif arguments.kwonlyargs:
        yield "*"
    yield from map(shown, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield f"**{arguments.kwarg.arg}"


def _annotation(node: ast.expr | None) -> str:
    if isinstance(node, ast.Constant):  # None, or a name in quotes
        return str(node.value)
    return ast.unparse(node) if node else "Any"


def run_options() -> Iterator[str]:
    rows = [
        (
            f"`{field.name}`",
            f"`{field.option.default!r}`",
            prose(describe_option(field)),
            names(field.option.operations),
        )
        for field in option_fields()
    ]
    yield table(("Option", "Default", "Meaning", "For"), rows)


def rpc_methods() -> Iterator[str]:
    document = describe_methods(METHODS)
    rows = [
        (
            f"`{method['name']}`",
            method["x-action"],
            prose(method["summary"]),
            _rpc_parameters(method["params"]),
            _rpc_result(method["result"]["schema"], document["components"]["schemas"]),
        )
        for method in document["methods"]
    ]
    yield table(("Method", "Action", "What it does or gives", "Parameters", "Result"), rows)


def _rpc_parameters(parameters: list[Schema]) -> str:
    required = [each["name"] for each in parameters if each["required"]]
    optional = [each["name"] for each in parameters if not each["required"]]
    notebook = ""
    if NotebookParams.model_fields.keys() <= set(optional):
        notebook = "*notebook*"
        optional = [name for name in optional if name not in NotebookParams.model_fields]
    parts = (notebook, names(required), f"[{names(optional)}]" if optional else "")
    return ", ".join(part for part in parts if part)


def _rpc_result(schema: Schema, shared: dict[str, Schema]) -> str:
    """The fields of a result that is a record, and the JSON type of any other."""
    if "$ref" in schema:
        record = schema["$ref"].removeprefix(SCHEMAS)
        return DESCRIBED_RECORDS.get(record) or names(shared[record]["properties"])
    if "anyOf" in schema:
        return "; or ".join(_rpc_result(each, shared) for each in schema["anyOf"])
    if "$ref" in schema.get("items", {}):
        return f"array, each with {_rpc_result(schema['items'], shared)}"
    return str(schema["type"])


def server_settings() -> Iterator[str]:
    traits = KaleExtApp.class_own_traits(config=True)
    rows = [(f"`{name}`", f"{trait.default():g}", prose(trait.help)) for name, trait in traits.items()]
    yield table(("Trait", "Default", "Meaning"), rows)


def diagnosis_rules() -> Iterator[str]:
    rules = sorted(rules_with([]), key=lambda rule: rule.code)
    rows = [(f"`{rule.code}`", prose(rule.message), prose(rule.remedy)) for rule in rules]
    yield table(("Code", "Message", "Remedy"), rows)


SECTIONS: dict[str, Callable[[], Iterator[str]]] = {
    "command-list": command_list,
    "commands": commands,
    "pipeline": pipeline_members,
    "cluster": cluster_members,
    "package": package_members,
    "run-options": run_options,
    "rpc-methods": rpc_methods,
    "server-settings": server_settings,
    "diagnosis-rules": diagnosis_rules,
}
"""By name, the function that gives the paragraphs of each generated part."""


def main() -> None:
    for page in sorted(REFERENCE.glob("*.md")):
        old = page.read_text(encoding="utf-8")
        new = regenerated(old)
        if new != old:
            page.write_text(new, encoding="utf-8")
            print(f"Updated {page.name}")


if __name__ == "__main__":
    main()
