"""Shortens the names in the worker's modules that nothing outside their scope can see.

Each scope gets the same few names in the same order, which is what makes the text compress. A name stays if a
string has it as a word, or if there is any other doubt.
"""

import ast
import builtins
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import count
from string import ascii_lowercase

from kale_ext.kubeflow.packing.dead_code import Function, has_computed_member, last_name

_PRIVATE = re.compile(r"_[A-Za-z]\w*")
_SEEN_BY_LIBRARIES = ("f_locals", "locals")
"""DuckDB, for one, looks for a table among its callers' variables."""
_PLAIN_DECORATORS = ("cache", "contextmanager", "staticmethod", "classmethod")
_FIELD_WITH_NAME: dict[type, str] = {
    ast.Name: "id",
    ast.arg: "arg",
    ast.Attribute: "attr",
    ast.MatchMapping: "rest",
    **dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name"),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), "name"),
}


def shorten_names(modules: Mapping[str, ast.Module], entry_points: Iterable[str]) -> None:
    """Rename variables, parameters and private members, in place. `entry_points` keep their parameters."""
    uses = _Uses(modules.values(), entry_points)
    for tree in modules.values():
        names = _names_in(tree)
        if names.isdisjoint(_SEEN_BY_LIBRARIES) and not _words_in(tree).intersection(_SEEN_BY_LIBRARIES):
            outer = _module_names(tree)
            classes = [each for each in tree.body if isinstance(each, ast.ClassDef)]
            owners: list[ast.Module | ast.ClassDef] = [tree, *classes]
            for owner in owners:
                for function in (each for each in owner.body if isinstance(each, Function)):
                    _rename_variables(function, outer, uses.keywords_of(function, owner))
        _rename_private(tree, uses)


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(list(ast.iter_child_nodes(node)))


def _name_of(node: ast.AST) -> str:
    return getattr(node, _FIELD_WITH_NAME.get(type(node), "name"), None) or ""


def _names_in(node: ast.AST) -> set[str]:
    """Every identifier below a node."""
    nodes = list(ast.walk(node))
    aliases = (each.asname or each.name.partition(".")[0] for each in nodes if isinstance(each, ast.alias))
    return {*map(_name_of, nodes), *aliases}


def _words_in(node: ast.AST) -> set[str]:
    texts = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {word for text in texts if isinstance(text, str) for word in re.findall(r"\w+", text)}


def _module_names(tree: ast.Module) -> set[str]:
    """At least the names that a function may find outside itself."""
    names = set(vars(builtins))
    for node in tree.body:
        names |= {node.name} if isinstance(node, Function | ast.ClassDef) else _names_in(node)
    return names | {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}


class _Uses:
    """How the worker as a whole uses each name."""

    def __init__(self, trees: Iterable[ast.Module], entry_points: Iterable[str]) -> None:
        self.words = {entry.rpartition(".")[2] for entry in entry_points}
        self._entry_points = set(self.words)
        self.foreign: set[str] = set()
        """The names that are imported, given as keywords, or are attributes of anything but `self`."""
        self.bases: set[str] = set()
        self._keywords: dict[str, set[str | None]] = defaultdict(set)
        self._calls: Counter[str] = Counter()
        self._reads: Counter[str] = Counter()
        for tree in trees:
            self.words |= _words_in(tree)
            for node in ast.walk(tree):
                self._add(node)

    def _add(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            self._reads[last_name(node)] += 1
        match node:
            case ast.Call(func=ast.Name() | ast.Attribute()):
                self._calls[last_name(node)] += 1
                self._keywords[last_name(node)].update(each.arg for each in node.keywords)
            case ast.Attribute() if not (isinstance(node.value, ast.Name) and node.value.id == "self"):
                self.foreign.add(node.attr)
            case ast.alias():
                self.foreign.add(node.name)
                self._reads[node.name] += bool(node.asname)
            case ast.keyword(arg=str(name)):
                self.foreign.add(name)
            case ast.ClassDef():
                self.bases.update(name for base in node.bases for name in _names_in(base))

    def keywords_of(self, function: Function, owner: ast.AST) -> set[str | None]:
        """The keywords in the calls of a function. None among them stands for any keyword."""
        name = function.name
        if isinstance(owner, ast.ClassDef):
            if name == "__init__" and not owner.bases:
                return self._keywords_for(owner.name) | self._keywords["cls"]
            # Such a method may be part of a protocol, as `write` and `find_spec` are.
            if owner.bases or "_" not in name or name.startswith(("__", "find_")):
                return {None}
        is_plain = all(last_name(each) in _PLAIN_DECORATORS for each in function.decorator_list)
        return self._keywords_for(name) if is_plain else {None}

    def _keywords_for(self, name: str) -> set[str | None]:
        is_only_called = 0 < self._calls[name] == self._reads[name]
        is_in_text = name in self._entry_points or (name in self.words and "_" in name)
        return self._keywords[name] if is_only_called and not is_in_text else {None}


def _rename_variables(function: Function, outer: set[str], keywords: Container[str | None]) -> None:
    """Rename the variables of a function and of all scopes in it, each name alike in all of them."""
    nodes = [node for node in _in_order(function) if not isinstance(node, ast.Attribute)][1:]
    kept = {"self", "cls", "_", *outer}
    for outside in (*function.decorator_list, *function.args.defaults, *function.args.kw_defaults):
        kept |= _names_in(outside) if outside else set()
    own = {node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
    for node in nodes:
        match node:
            case ast.ClassDef() | ast.alias():
                kept |= _names_in(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                kept |= {node.name, *(each.arg for each in (*node.args.args, *node.args.kwonlyargs))}
            case ast.Lambda():
                kept |= {each.arg for each in (*node.args.args, *node.args.kwonlyargs)}
            case ast.arg() if node in own and (None in keywords or node.arg in keywords):
                kept.add(node.arg)
            case ast.Nonlocal():
                kept.update(node.names)
    bound = (n for n in nodes if not isinstance(n, ast.Name) or isinstance(n.ctx, ast.Store))
    names = {_name_of(node) for node in bound} - kept - {""}
    _rename(nodes, names, "", {_name_of(node) for node in nodes} - names | kept)


def _rename_private(tree: ast.Module, uses: _Uses) -> None:
    """Rename a module's private constants and functions, and the private members of its plain classes."""
    taken = _names_in(tree) | uses.words

    def unseen(names: Iterable[str]) -> set[str]:
        return {name for name in names if _PRIVATE.fullmatch(name)} - uses.words - uses.foreign

    for owner in (each for each in tree.body if isinstance(each, ast.ClassDef)):
        nodes = list(_in_order(owner))
        is_nested = any(isinstance(node, ast.ClassDef) for node in nodes[1:])
        if owner.bases or owner.name in uses.bases or is_nested or has_computed_member(owner):
            continue
        methods = [each for each in owner.body if isinstance(each, Function)]
        members = [node for node in nodes if isinstance(node, ast.Attribute)]
        stored = {node.attr for node in members if isinstance(node.ctx, ast.Store)}
        defined = unseen(stored | {each.name for each in methods})
        defined -= {node.id for node in nodes if isinstance(node, ast.Name)}
        chosen = {*methods, *members}
        _rename(filter(chosen.__contains__, nodes), defined, "_", taken)

    nodes = list(_in_order(tree))
    top = [node for node in tree.body if isinstance(node, Function)]
    targets = (each for node in tree.body if isinstance(node, ast.Assign) for each in node.targets)
    defined = unseen(_name_of(node) for node in (*top, *targets) if not isinstance(node, ast.Attribute))
    variables = [node for node in nodes if isinstance(node, ast.Name) or node in top]
    for node in set(nodes) - set(variables):
        if isinstance(node, ast.ClassDef):  # A member may have the same name.
            stores = (each for statement in node.body for each in ast.iter_child_nodes(statement))
            defined -= {each.id for each in stores if isinstance(each, ast.Name)}
        defined -= {*node.names} if isinstance(node, ast.Global | ast.Nonlocal) else {_name_of(node)}
    _rename(variables, defined, "_", taken)


def _rename(nodes: Iterable[ast.AST], names: set[str], prefix: str, taken: Container[str]) -> None:
    candidates = (f"{prefix}{letter}{n or ''}" for n in count() for letter in ascii_lowercase)
    free = (name for name in candidates if name not in taken)
    new: dict[str, str] = {}
    for node in nodes:
        if (name := _name_of(node)) in names:
            new[name] = new.get(name) or next(free)
            setattr(node, _FIELD_WITH_NAME[type(node)], new[name])
