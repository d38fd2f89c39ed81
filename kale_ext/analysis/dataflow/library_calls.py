"""A call into a library, carried out on the stand-ins as the library table describes it."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from kale_ext.analysis.dataflow.abstract_values import (
    Object,
    Value,
    elements,
    new,
    pattern_of,
    reachable,
    text,
    union,
)
from kale_ext.analysis.dataflow.side_effects import OUTSIDE
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.libraries.call_effects import CallEffect
from kale_ext.libraries.table import SEED_KEYWORDS, UNKNOWN, USES_FILES

_FILE_NAME = re.compile(r"[^\s:]*[\w*]\.[a-z][a-z0-9]{0,7}")
_SAVES = re.compile(r"(save|write|dump|to_(?!hdf)|tofile|urlretrieve)\w*$")
_PATH_KEYWORDS = re.compile(
    r"file(name|path.*)?|path.*|fname|f|fp|name|database|source|where|io|excel_writer"
)


@dataclass(eq=False, slots=True)
class Given:
    """A call's arguments. A method's receiver is the first."""

    positional: tuple[Value, ...]
    keywords: dict[str, Value]
    line: int
    switched_on: frozenset[str] = frozenset()
    """The keywords that are not plainly None or False."""
    spread: bool = False

    @property
    def all(self) -> Value:
        return union(*self.positional, *self.keywords.values(), ())

    def callbacks(self) -> Value:
        for value in (*self.positional, *self.keywords.values()):  # Few calls have any, so look first.
            for given in value:
                if given.kind in ("function", "method"):
                    return tuple(o for o in self.all if o.kind in ("function", "method"))
        return ()

    def after(self, receiver: Value) -> "Given":
        return Given((receiver, *self.positional), self.keywords, self.line, self.switched_on, self.spread)

    def at(self, index: int) -> Value:
        return self.positional[index] if index < len(self.positional) else ()


def call_library(world: AbstractState, behaviour: CallEffect, given: Given, name: str, package: str) -> Value:
    if given.keywords:
        behaviour = _as_keywords_ask(behaviour, given)
    if behaviour.changes != "nothing":
        _change(world, behaviour, given)
    for filled in ("out", "ax") if given.keywords else ():
        if filled in given.keywords:
            world.change(given.keywords[filled])
    if name.startswith(("matplotlib.pyplot.", "matplotlib.use", "seaborn.")) and "style" not in name:
        world.surroundings.plot(name.rpartition(".")[2], pattern_of(given.at(0)))
    written = _use_files(world, behaviour, given, name) if behaviour.file else None
    if not behaviour.file and (
        behaviour is UNKNOWN or (behaviour.result != "plain" and _hints_at_files(name))
    ):
        # Native code may open it, and the run would not see that.
        for path in [o.text for o in given.all if o.kind == "text" and _FILE_NAME.fullmatch(o.text)]:
            world.surroundings.use_file(path, "read" if re.search("load|read|scan", name) else "write")
    if behaviour.configures and world.names.part.kind != "replayable":
        world.names.configured[package] = world.names.part, f"{name}()"
    if name == "builtins.id" or name.startswith("weakref."):
        world.note_limit(f"{name.removeprefix('builtins.')}()", given.line)
    if behaviour.outside:
        world.surroundings.use_file(OUTSIDE, behaviour.outside)
    if behaviour.process:
        world.surroundings.set_process_state(behaviour.process)
        world.store(world.library("")[0], given.all)
    if behaviour.sees and (seen := _see(world, behaviour, given, name)):
        return seen + new()
    may_draw = behaviour.draws or behaviour.seeds or world.surroundings.first_seed
    draws = _draw(world, behaviour, given) if may_draw else ()
    result = _result(behaviour, given, package, draws)
    for made in result[-1:] if behaviour.unsaveable or behaviour.volatile else ():
        world.trail.assign(made, "unsaveable", behaviour.unsaveable)
        world.trail.assign(made, "volatile", True)
        world.trail.assign(made, "changer", world.names.part)
        world.trail.assign(made, "file", OUTSIDE if behaviour.outside else written)
    return union(result, given.keywords["out"]) if "out" in given.keywords else result


def _as_keywords_ask(behaviour: CallEffect, given: Given) -> CallEffect:
    if not given.switched_on.isdisjoint(("inplace", "in_place")):
        return replace(behaviour, changes="first")
    if "copy" in given.keywords and "copy" not in given.switched_on:
        return replace(behaviour, result="view")
    return behaviour


@lru_cache(maxsize=4096)
def _hints_at_files(name: str) -> bool:
    return bool(USES_FILES.search(name))


def _change(world: AbstractState, behaviour: CallEffect, given: Given) -> None:
    if behaviour.changes == "everything":
        world.change(given.all, deeply=True)
    changed = given.at(1 if behaviour.changes == "second" else 0)
    others = union(*given.positional[1:], *given.keywords.values(), ())
    stored = (
        elements(others)
        if behaviour.stores == "elements"
        else others
        if behaviour.stores == "arguments"
        else ()
    )
    if behaviour.changes == "everything":
        changed = tuple(o for o in changed if o.kind in ("data", "container"))
        stored = _saveable(stored)
    if behaviour.changes == "first deeply":  # A model's parts change, but not its lists of settings.
        changed = (*changed, *(o for o in reachable(changed, through_code=False) if o.kind == "data"))
    world.change(changed, stored)


def _saveable(value: Value) -> Value:
    # Guessing that `load(f)` keeps the file would put steps in one process for nothing.
    return tuple(o for o in value if not o.unsaveable)


def _draw(world: AbstractState, behaviour: CallEffect, given: Given) -> tuple[str, ...]:
    """Returns the generators that the result may draw from later, as an estimator does when fitted."""
    for generator in behaviour.seeds:
        world.surroundings.seed(generator)
    own = behaviour.draws if SEED_KEYWORDS.isdisjoint(given.switched_on) else ()
    if world.surroundings.first_seed:
        # Predicting does not draw; fitting does, and so may handing an estimator to a library.
        active = behaviour.changes != "nothing" or behaviour.draws
        inherited = [generator for o in reachable(given.all) for generator in o.draws] if active else []
        for generator in dict.fromkeys([*own, *inherited]):
            world.surroundings.draw(generator)
    return own


def _result(behaviour: CallEffect, given: Given, package: str, draws: tuple[str, ...]) -> Value:
    match behaviour.result:
        case "new" if package != "torch":
            return (Object("data", "", package, separable=True),)
        case "plain":
            return ()
        case "view":
            return given.at(0) or new(package=package)
        case "element":
            return union(elements(given.all), *given.positional[1:], ()) or new()
        case "elements" if package not in ("builtins", "collections", "copy") and _has_data(given.at(0)):
            return new(package=package)
        case "elements":
            return new("container", union(elements(union(*given.positional, ())), *given.keywords.values()))
        case "pairs":
            (made,) = new("container", new("container", elements(given.at(0))))
            made.follows = given.at(0)
        case "path":
            return text("/".join(map(pattern_of, given.positional)))
        case "anything":
            (made,) = new(holding=_saveable(given.all), package=package)
        case "holder":
            (made,) = new(holding=given.all, package=package)
        case _ if package == "torch":  # A tensor remembers what it was computed from.
            (made,) = new(holding=given.all, package=package)
        case _:
            return (Object(package=package),)
    made.draws = draws
    return (made,)


def _has_data(value: Value) -> bool:
    return all(o.kind == "data" and o.package in ("numpy", "pandas", "scipy", "sklearn") for o in value)


def _use_files(world: AbstractState, behaviour: CallEffect, given: Given, name: str) -> str | None:
    """Returns the file that it writes."""
    written = None
    named = [value for keyword, value in given.keywords.items() if _PATH_KEYWORDS.fullmatch(keyword)]
    paths = [*given.positional[behaviour.file_at :], *named][: 2 if behaviour.file == "move" else 1]
    if not paths and behaviour.file == "read":
        paths = [()]  # The working directory
    for path in paths:
        if any(o.volatile for o in path):
            continue  # An open file, which counted when it was opened.
        pattern = re.sub(r"\?|\[.*?\]", "*", pattern_of(path))
        if "://" in pattern and behaviour.file == "read":
            world.surroundings.use_file(OUTSIDE, "read")
        elif behaviour.file == "open":
            has_mode = "mode" in given.keywords or len(given.positional) > 1
            mode = pattern_of(given.keywords.get("mode") or given.at(1)) if has_mode else "r"
            written = pattern if re.search(r"[wax+*]", mode) else None
            world.surroundings.use_file(pattern, "write" if written else "read", anew="w" in mode)
        elif behaviour.file and pattern != ":memory:":
            access = "write" if behaviour.file == "move" else behaviour.file
            anew = access == "write" and "mode" not in given.keywords and bool(_SAVES.search(name))
            world.surroundings.use_file(pattern, access, anew)
            written = None if behaviour.file == "read" else pattern
    return written


def _see(world: AbstractState, behaviour: CallEffect, given: Given, name: str) -> Value:
    code = f"{name.removeprefix('builtins.')}()"
    match behaviour.sees:
        case "shell":
            world.barrier(code, given.line)
        case "definitions":
            world.names.read_matching("*", lambda value: any(o.kind in ("class", "function") for o in value))
        case "@names" | "names":
            words = r"@\s*([^\W\d]\w*)" if behaviour.sees == "@names" else r"[^\W\d]\w*"
            for word in re.findall(words, " ".join(o.text for o in given.all if o.kind == "text")):
                if world.names.is_bound(word) or world.names.unseen_binders:
                    world.names.read(word)
        case _:
            binds = behaviour.sees == "everything"
            return world.see_everything(code, given.line, changes=True, binds=binds)
    return ()
