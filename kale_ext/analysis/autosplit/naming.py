"""What a cell is doing, and a readable name for a run of cells."""

import ast
import html
import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from kale_ext.analysis.ir.cell import lower_cell
from kale_ext.model.document import Cell

Activity = Literal["train", "evaluate", "load", "save", "plot", "prepare", "show"]

_CALLS: dict[Activity, re.Pattern[str]] = {
    "train": re.compile(r"fit|fit_predict|train|train_\w*model\w*|cross_val\w+|backward"),
    "evaluate": re.compile(r"predict\w*|score|evaluate|\w+_(score|error|report)|confusion_matrix"),
    "load": re.compile(
        r"(read|load(?!_dotenv)|fetch|download)(_\w+)?|loadtxt|genfromtxt|make_(?!pipeline|union|column|scorer)\w+"
    ),
    "save": re.compile(r"to_(csv|parquet|excel|json|pickle)|dump|save(_\w+)?"),
    "plot": re.compile(r"\w*plot\w*|scatter|hist|imshow|figure|heatmap|bar|barh"),
}
_FILLER = frozenset(
    {"a", "an", "the", "our", "some", "s", "let", "lets", "now", "we", "example", "step", "part"}
)
_JOINS = frozenset(
    {"and", "of", "to", "in", "for", "with", "on", "from", "by", "as", "at", "is", "or", "vs", "into", "via"}
)
_RESERVED = frozenset({"imports", "functions", "skip", "parameters"})
_ABOUT_SETUP = re.compile(
    r"\b(import(s|ing)?|librar|package|dependenc|install|set ?up|config|setting"
    r"|(hyper)?param|constants?|helper|util)(?!an[ct])"
)
_MAX_NAME_LENGTH = 40


def _calls(cell: Cell) -> list[ast.Call]:
    """The calls in a cell, outside its top-level definitions."""
    body = lower_cell(cell.source).nodes
    running = (s for s in body if not isinstance(s, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef))
    return [node for statement in running for node in ast.walk(statement) if isinstance(node, ast.Call)]


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _assigned(cell: Cell) -> list[tuple[str, ast.expr]]:
    assignments = [node for node in lower_cell(cell.source).nodes if isinstance(node, ast.Assign)]
    return [(n.id, s.value) for s in assignments for n in ast.walk(s.targets[0]) if isinstance(n, ast.Name)]


def activity_of_call(name: str) -> Activity | None:
    """What a function of this name does, if the name tells."""
    return next((activity for activity, pattern in _CALLS.items() if pattern.fullmatch(name)), None)


def activity_of(cell: Cell) -> Activity:
    """What a cell is doing, judged by the names of the functions that it calls."""
    found = {"load" if _downloads(call) else activity_of_call(_called(call)) for call in _calls(cell)}
    return next((a for a in _CALLS if a in found), "prepare" if _assigned(cell) else "show")


def _downloads(call: ast.Call) -> bool:
    """Whether a call is a shell command that fetches data, or has `download=True`."""
    match call:
        case ast.Call(ast.Attribute(attr="system"), [ast.Constant(str(command))]):
            return bool(re.match(r"\s*(wget|curl|gdown|kaggle|unzip|tar)\s", command))
    return any(keyword.arg == "download" for keyword in call.keywords)


def is_about_setup(heading: str) -> bool:
    """Whether a heading is one like "Imports" or "Configuration", which names no step below its own cells."""
    return bool(_ABOUT_SETUP.search(" ".join(_words(heading))))


def makes_model_for(cell: Cell, following: Cell) -> bool:
    """Whether `cell` assigns a variable that `following` calls `fit` on."""
    fitted = (getattr(call.func, "value", None) for call in _calls(following) if _called(call) == "fit")
    return not {getattr(node, "id", "") for node in fitted}.isdisjoint(name for name, _ in _assigned(cell))


def name_from_heading(heading: str, others: Sequence[str] = ()) -> str:
    """A step's name from a Markdown heading; "" if the heading has no usable word.

    Of a long "Topic: detail" it takes the topic; or the detail, if `others`, the notebook's headings, share
    that topic.
    """
    topic, _, detail = heading.partition(":")
    words = _words(heading)
    if len("_".join(words)) > _MAX_NAME_LENGTH and detail:
        is_shared = sum(other.partition(":")[0] == topic for other in others) > 1
        words = _words(detail if is_shared else topic) or _words(detail)
    if len("_".join(words)) > _MAX_NAME_LENGTH:
        # Better to end before a "for" or an "and" than in the middle of a phrase.
        fitting = [end for end in range(1, len(words)) if len("_".join(words[:end])) <= _MAX_NAME_LENGTH] or [
            1
        ]
        words = words[: max([end for end in fitting if end > 1 and words[end] in _JOINS] or fitting)]
    while len(words) > 1 and words[-1] in _JOINS:
        del words[-1]
    name = "_".join(words)[:_MAX_NAME_LENGTH]
    return f"step_{name}" if name[:1].isdigit() or name in _RESERVED else name


def _words(heading: str) -> list[str]:
    text = unicodedata.normalize("NFKD", re.sub(r"\([^)]*\)", " ", html.unescape(heading)).lower())
    plain = "".join(character for character in text if not unicodedata.combining(character))
    words = [word for word in re.findall(r"[a-z0-9]+", plain) if word not in _FILLER]
    while words and (words[0].isdigit() or words[0] in _JOINS):
        del words[0]
    return words


def name_from_code(cells: Sequence[Cell], joins_models: bool) -> str:
    """A step's name from what its cells do. `joins_models` says that the two steps above it train models."""
    by_activity = {activity_of(cell): cell for cell in reversed(cells)}
    ranked: tuple[Activity, ...] = (*_CALLS, "prepare", "show")
    activity = next(activity for activity in ranked if activity in by_activity)
    cell = by_activity[activity]
    if activity == "prepare" and any(
        _called(call) == "train_test_split" for c in cells for call in _calls(c)
    ):
        return "split_data"
    if joins_models and activity in ("prepare", "show", "plot"):
        return "compare_results"
    subject = {
        "save": "data",
        "train": _model_in(cell, cells),
        "load": "data",
        "prepare": "data",
        "show": "results",
    }.get(activity, "")
    return "_".join(filter(None, (activity, name_from_heading(subject))))


def _model_in(cell: Cell, step: Sequence[Cell]) -> str:
    """A name for the model that a cell trains: the variable that is fitted, unless its class says more."""
    assigned = [pair for member in step for pair in _assigned(member)]
    for call in _calls(cell):
        if _CALLS["train"].fullmatch(_called(call)):
            holders = [name for name, value in assigned if call in ast.walk(value)]
            receiver = getattr(getattr(call.func, "value", None), "id", None)
            variable = receiver or next(iter(holders), "model")
            made = [*(value for name, value in assigned if name == variable), call]
            calls = [node for value in made for node in ast.walk(value) if isinstance(node, ast.Call)]
            classes = [name for name in map(_called, calls) if name[:1].isupper()]
            is_vague = len(variable) <= 3 or re.fullmatch(r"(model|estimator|\w*scores?)_?\d*", variable)
            if classes and is_vague:
                algorithm = re.sub(r"(Classifier|Regressor)$", "", classes[-1])
                return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", algorithm)
            return variable
    return "model"
