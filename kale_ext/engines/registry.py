"""Finds the engines, and checks a run's options against what the chosen one can do."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from kale_ext.model.errors import UsageError
from kale_ext.runs.engine import Engine, ScheduledEngine
from kale_ext.runs.options import Operation, OptionField, RunOptions, option_fields, with_defaults

_EngineClass = TypeVar("_EngineClass", bound=type[Engine])
_registered: dict[str, Engine] = {}


def register(engine: _EngineClass) -> _EngineClass:
    """A class decorator that makes an engine available under its name."""
    _registered[engine.name] = engine()
    return engine


def engines() -> list[Engine]:
    """All engines: the default one, then the others by name."""
    _import_engine_modules()
    default = with_defaults({})["engine"]
    return sorted(_registered.values(), key=lambda engine: (engine.name != default, engine.name))


def complete_options(given: RunOptions, notebook: Path, operation: Operation) -> RunOptions:
    """Every option: as it is given, else as the notebook's project sets it, else with its default."""
    from kale_ext.runs.project_options import with_project_defaults

    accepted = {engine.name: engine.options for engine in engines()}
    return with_defaults(with_project_defaults(given, notebook, operation, accepted))


def engine_for(options: RunOptions) -> Engine:
    """The engine that the options name. Raises UsageError if there is none, or it refuses one of them."""
    options = with_defaults(options)
    by_name = {engine.name: engine for engine in engines()}
    engine = by_name.get(options["engine"])
    if engine is None:
        raise UsageError(f"There is no engine '{options['engine']}'. Choose from: {', '.join(by_name)}.")
    for field in option_fields():
        if field.option.needs_support and options.get(field.name) and field.name not in engine.options:
            able = " or ".join(other.name for other in engines() if field.name in other.options)
            given, remedy = field.flags[-1], f"--engine {able}"
            if field.option.is_object:
                given, remedy = f"a {field.name}", f'engine="{able}"'
            raise UsageError(f"The {engine.name} engine has no use for {given}. Use {remedy}.")
    return engine


def engine_for_preview(options: RunOptions) -> ScheduledEngine:
    """As `engine_for`, for a dry run, which needs the cache."""
    engine = engine_for(options)
    if not isinstance(engine, ScheduledEngine):
        raise UsageError(
            f"The {engine.name} engine runs every step, so there is nothing for a dry run to tell."
        )
    return engine


def engine_for_sweep(options: RunOptions) -> ScheduledEngine:
    """As `engine_for`, for a sweep, whose trials share an executor."""
    able = {engine.name: engine for engine in engines() if isinstance(engine, ScheduledEngine)}
    name = with_defaults(options)["engine"]
    if name not in able:
        raise UsageError(f"A sweep's trials run on the {' or the '.join(able)} engine, and not on '{name}'.")
    return able[engine_for(options).name]


def describe_option(field: OptionField) -> str:
    """An option's description; that of `engine` with the names to choose from."""
    if field.name != "engine":
        return field.option.help
    default, *others = (engine.name for engine in engines())
    return f"{field.option.help.removesuffix('.')}: {default} (the default), {', '.join(others)}."


@cache
def _import_engine_modules() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
