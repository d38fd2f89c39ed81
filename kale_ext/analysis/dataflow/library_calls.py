"""Applies a call into a library to the abstract state, as the library table describes the call."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from kale_ext.analysis.dataflow.abstract_values import (
    AbstractObject,
    Value,
    elements,
    new,
    pattern_of,
    reachable,
    text,
    union,
)
from kale_ext.analysis.dataflow.side_effects import EXTERNAL
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.ir.ops import CallUse
from kale_ext.libraries.call_effects import ADDRESS, WEAK_REFERENCE, CallEffect
from kale_ext.libraries.calls import SEED_KEYWORDS, UNKNOWN, USES_FILES
from kale_ext.libraries.known import GENERATORS
from kale_ext.libraries.nondeterminism import ASKS_TO_DRAW, DRAWS_ON_REQUEST, MAKES_GENERATOR
from kale_ext.model.manifest import GENERATOR

_FILE_NAME = re.compile(r"[^\s:]*[\w*]\.[a-z][a-z0-9]{0,7}")
_WORD = r"[^\W\d]\w*"
_SAVES = re.compile(r"(save|write|dump|to_(?!hdf)|tofile|urlretrieve)\w*$")
_PATH_KEYWORDS = re.compile(
    r"file(name|path.*)?|path.*|fname|f|fp|name|database|source|where|io|excel_writer"
)


@dataclass(eq=False, slots=True)
class CallArguments:
    """A call's arguments. A method's receiver is the first."""

    positional: tuple[Value, ...]
    keywords: dict[str, Value]
    line: int
    enabled_keywords: frozenset[str] = frozenset()
    """The keywords that are not plainly None or False."""
    has_star_args: bool = False
    """Whether the call has * or ** arguments, so that positions mean nothing."""
    use: CallUse = "value"
    awaited: bool = False

    @property
    def all(self) -> Value:
        """The union of all the arguments."""
        return union(*self.positional, *self.keywords.values(), ())

    def callbacks(self) -> Value:
        """The notebook's functions, and the bound methods, among the arguments."""
        for value in (*self.positional, *self.keywords.values()):  # Few calls have any, so look first.
            for argument in value:
                if argument.kind in ("function", "method"):
                    return tuple(o for o in self.all if o.kind in ("function", "method"))
        return ()

    def with_first(self, receiver: Value) -> "CallArguments":
        """These arguments, with `receiver` in front."""
        return CallArguments(
            (receiver, *self.positional),
            self.keywords,
            self.line,
            self.enabled_keywords,
            self.has_star_args,
            self.use,
            self.awaited,
        )

    def at(self, index: int) -> Value:
        """The positional argument at `index`, or an empty value if there is none."""
        return self.positional[index] if index < len(self.positional) else ()


def call_library(
    state: AbstractState, effect: CallEffect, args: CallArguments, name: str, package: str
) -> Value:
    """Apply a call's effect, and return its result. `name` is a function's dotted path or a method's name."""
    if args.keywords:
        effect = _adjust_for_keywords(effect, args)
    if effect.changes != "nothing":
        _mutate_arguments(state, effect, args)
    if args.keywords:
        for filled in ("out", "ax"):
            if filled in args.keywords:
                state.mutate(args.keywords[filled])
    if name.startswith(("matplotlib.pyplot.", "matplotlib.use", "seaborn.")) and "style" not in name:
        state.side_effects.plot(name.rpartition(".")[2], pattern_of(args.at(0)))
    written = _use_files(state, effect, args, name) if effect.file else None
    if not effect.file and (
        effect.changes == "everything" or (effect.result != "plain" and _hints_at_files(name))
    ):
        # Native code may open it, and the run would not see that.
        for path in [o.text for o in args.all if o.kind == "text" and _FILE_NAME.fullmatch(o.text)]:
            state.side_effects.use_file(path, "read" if re.search("load|read|scan", name) else "write")
    is_undone = effect.configures == "setting" and args.use == "context"  # At the end of the `with`
    if effect.configures and not is_undone and state.names.part.kind != "replayable":
        state.names.configured[package] = state.names.part, f"{name}()"
    if name == "builtins.id" or name.startswith("weakref."):
        state.note_identity_use(f"{name.removeprefix('builtins.')}()", args.line)
    if effect.external:
        state.side_effects.use_file(EXTERNAL, effect.external)
    if effect.process:
        state.side_effects.set_process_state(effect.process)
        state.store(state.library("")[0], args.all)
    if effect.accesses:
        accessed = _access_implicitly(state, effect, args, name)
        if accessed:
            return accessed + new()
    may_draw = effect.draws or effect.seeds or state.side_effects.first_seed
    draws = _draw(state, effect, args) if may_draw else ()
    if (draws or name in MAKES_GENERATOR) and _is_unseeded(state, draws, args, name):
        part = state.names.part
        part.unseeded_call = part.unseeded_call or f"{name.rpartition('.')[2]}()"
    result = _result(effect, args, package, draws)
    if result and (effect.unpicklable or effect.stateful):
        made = result[-1]
        state.undo_log.assign(made, "unpicklable", effect.unpicklable)
        state.undo_log.assign(made, "stateful", True)
        state.undo_log.assign(made, "last_mutator", state.names.part)
        state.undo_log.assign(made, "file", EXTERNAL if effect.external else written)
        if effect.unpicklable == ADDRESS:
            made.depends_on = args.at(0)
        elif effect.unpicklable == WEAK_REFERENCE:
            _keep_in_this_process(state, args.at(0))
    return union(result, args.keywords["out"]) if "out" in args.keywords else result


def _keep_in_this_process(state: AbstractState, referents: Value) -> None:
    """Make all later users of weakly referenced objects share a process: any of them may free one."""
    for referent in referents:
        if referent.kind in ("data", "container"):
            state.undo_log.assign(referent, "unpicklable", f"the target of {WEAK_REFERENCE}")
            state.undo_log.assign(referent, "last_mutator", state.names.part)


def read_names_in_texts(state: AbstractState, args: CallArguments) -> None:
    """Read the variables that a call's texts name. A library can look them up, as DuckDB does for a query."""
    for word in dict.fromkeys(re.findall(_WORD, " ".join(o.text for o in args.all if o.kind == "text"))):
        binding = state.names.bindings.get(word)
        if binding and not binding.deleted and not any(o.unpicklable for o in binding.value):
            state.names.read(word)


def _adjust_for_keywords(effect: CallEffect, args: CallArguments) -> CallEffect:
    """The effect, adjusted for `inplace=True` and `copy=False`."""
    if not args.enabled_keywords.isdisjoint(("inplace", "in_place")):
        return replace(effect, changes="first")
    if "copy" in args.keywords and "copy" not in args.enabled_keywords:
        return replace(effect, result="view")
    return effect


@lru_cache(maxsize=4096)
def _hints_at_files(name: str) -> bool:
    return bool(USES_FILES.search(name))


def _mutate_arguments(state: AbstractState, effect: CallEffect, args: CallArguments) -> None:
    if effect.changes == "everything":
        state.mutate(args.all, deeply=True)
    changed = args.at(1 if effect.changes == "second" else 0)
    others = union(*args.positional[1:], *args.keywords.values(), ())
    stored: Value = ()
    if effect.stores == "elements":
        stored = elements(others)
    elif effect.stores == "arguments":
        stored = others
    if effect.changes == "everything":
        changed = tuple(o for o in changed if o.kind in ("data", "container"))
        stored = _picklable(stored)
    if effect.changes == "first deeply":  # A model's components change, but not its lists of settings.
        changed = (*changed, *(o for o in reachable(changed, through_code=False) if o.kind == "data"))
    state.mutate(changed, stored)


def _picklable(value: Value) -> Value:
    # Guessing that `load(f)` keeps the file would put steps in one process for nothing.
    return tuple(o for o in value if not o.unpicklable)


def _draw(state: AbstractState, effect: CallEffect, args: CallArguments) -> tuple[str, ...]:
    """Record the call's seeds and draws.

    Returns the generators that the result may draw from later, as an estimator does when fitted.
    """
    for generator in effect.seeds:
        state.side_effects.seed(generator)
    own = effect.draws if SEED_KEYWORDS.isdisjoint(args.enabled_keywords) else ()
    if state.side_effects.first_seed:
        # Predicting does not draw; fitting does, and so may handing an estimator to a library.
        active = effect.changes != "nothing" or effect.draws
        inherited = [generator for o in reachable(args.all) for generator in o.draws] if active else []
        for generator in dict.fromkeys([*own, *inherited]):
            state.side_effects.draw(generator)
    return own


def _is_unseeded(state: AbstractState, draws: tuple[str, ...], args: CallArguments, name: str) -> bool:
    """Whether a call that the table knows may draw from a generator which nothing has seeded."""
    if name in MAKES_GENERATOR:
        return not (args.positional or args.enabled_keywords)
    if draws == UNKNOWN.draws or (name in DRAWS_ON_REQUEST and not args.enabled_keywords & ASKS_TO_DRAW):
        return False
    return any(each in GENERATORS and GENERATOR + each not in state.names.bindings for each in draws)


def _result(effect: CallEffect, args: CallArguments, package: str, draws: tuple[str, ...]) -> Value:
    match effect.result:
        case "new" if package != "torch":
            return (AbstractObject("data", "", package, separable=True),)
        case "plain":
            return ()
        case "view":
            return args.at(0) or new(package=package)
        case "element":
            return union(elements(args.all), *args.positional[1:], ()) or new()
        case "elements" if package not in ("builtins", "collections", "copy") and _has_data(args.at(0)):
            return new(package=package)
        case "elements":
            return new("container", union(elements(union(*args.positional, ())), *args.keywords.values()))
        case "pairs":
            (made,) = new("container", new("container", elements(args.at(0))))
            made.depends_on = args.at(0)
        case "path":
            return text("/".join(map(pattern_of, args.positional)))
        case "anything":
            (made,) = new(holding=_picklable(args.all), package=package)
        case "holder":
            (made,) = new(holding=args.all, package=package)
        case _ if package == "torch":  # A tensor remembers what it was computed from.
            (made,) = new(holding=args.all, package=package)
        case _:
            return (AbstractObject(package=package),)
    made.draws = draws
    return (made,)


def _has_data(value: Value) -> bool:
    return all(o.kind == "data" and o.package in ("numpy", "pandas", "scipy", "sklearn") for o in value)


def _use_files(state: AbstractState, effect: CallEffect, args: CallArguments, name: str) -> str | None:
    """Record the files that the call uses, and return the one that it writes."""
    written = None
    named = [value for keyword, value in args.keywords.items() if _PATH_KEYWORDS.fullmatch(keyword)]
    paths = [*args.positional[effect.file_at :], *named][: 2 if effect.file == "move" else 1]
    if not paths and effect.file == "read":
        paths = [()]  # The working directory
    for path in paths:
        if any(o.stateful for o in path):
            continue  # An open file, which counted when it was opened.
        pattern = re.sub(r"\?|\[.*?\]", "*", pattern_of(path))
        if "://" in pattern and effect.file == "read":
            state.side_effects.use_file(EXTERNAL, "read")
        elif effect.file == "open":
            has_mode = "mode" in args.keywords or len(args.positional) > 1
            mode = pattern_of(args.keywords.get("mode") or args.at(1)) if has_mode else "r"
            written = pattern if re.search(r"[wax+*]", mode) else None
            state.side_effects.use_file(pattern, "write" if written else "read", anew="w" in mode)
        elif effect.file and pattern != ":memory:":
            access = "write" if effect.file == "move" else effect.file
            anew = access == "write" and "mode" not in args.keywords and bool(_SAVES.search(name))
            state.side_effects.use_file(pattern, access, anew)
            written = None if effect.file == "read" else pattern
    return written


def _access_implicitly(state: AbstractState, effect: CallEffect, args: CallArguments, name: str) -> Value:
    """Record what the call accesses without being given it, and return the data that it may find."""
    code = f"{name.removeprefix('builtins.')}()"
    match effect.accesses:
        case "shell":
            state.run_program(code, args.line)
        case "definitions":
            state.names.read_matching("*", lambda value: any(o.kind in ("class", "function") for o in value))
        case "@names" | "names":
            words = r"@\s*([^\W\d]\w*)" if effect.accesses == "@names" else _WORD
            for word in re.findall(words, " ".join(o.text for o in args.all if o.kind == "text")):
                if state.names.is_bound(word) or state.names.wildcard_binders:
                    state.names.read(word)
        case _:
            binds = effect.accesses == "everything"
            return state.access_all_globals(code, args.line, changes=True, binds=binds)
    return ()
