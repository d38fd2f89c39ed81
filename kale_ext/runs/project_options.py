"""Defaults for run options, from the table `[tool.kale-ext]` of a project's pyproject.toml."""

import logging
import os
import tomllib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import UsageError
from kale_ext.runs.options import Operation, Option, OptionField, RunOptions, option_fields

_LOG = logging.getLogger(__name__)
_TABLE_NAMES = ("kale-ext", "kale_ext")
_CLUSTER_CHOICES = ("scheduler", "cluster", "client")
LOG_OUTPUT = OptionField("log_output", bool, Option(False, "Show what the steps print, live, on stderr."))
"""A flag of the command line's that the table may set too."""


def project_options(notebook: Path) -> dict[str, Any]:
    """The options that the notebook's project sets, by their names in Python. Raises UsageError."""
    file, table = _nearest_table(Path(os.path.abspath(notebook)).parent)
    fields = [field for field in (*option_fields(), LOG_OUTPUT) if not field.option.is_object]
    by_key = {field.flags[-1].removeprefix("--"): field for field in fields}
    by_name = {field.name.replace("_", "-"): field for field in fields}
    options = {}
    for key, value in table.items():
        spelled = key.replace("_", "-")
        plain = spelled.removeprefix("no-")
        field = (by_key | by_name).get(plain)
        if field is None or (plain != spelled and field.type is not bool):
            raise UsageError(
                f"{file}: [tool.kale-ext] has no option '{key}'. "
                f"{did_you_mean(spelled, by_key)}It takes: {', '.join(by_key)}."
            )
        if wanted := _wanted_instead(field, value):
            raise UsageError(f"{file}: '{key}' in [tool.kale-ext] takes {wanted}.")
        if Path in field.classes and "://" not in value:
            value = str(file.parent / os.path.expanduser(value)) if value else None
        options[field.name] = value if plain == spelled else not value
    if options:
        _LOG.debug("%s sets %s", file, ", ".join(options))
    return options


def with_project_defaults(
    given: RunOptions, notebook: Path, operation: Operation, engine_options: Mapping[str, Collection[str]]
) -> RunOptions:
    """The given options, and the project's for the others. Mappings are merged, name by name.

    `engine_options` is what each engine accepts. A default that the chosen engine has no use for is left out,
    so that `--engine local` works in a project that names a Dask cluster.
    """
    project, options = project_options(notebook), dict(given)
    engine = given.get("engine") or project.get("engine") or "local"
    chooses_cluster = any(options.get(name) for name in _CLUSTER_CHOICES)
    for field in option_fields(operation):
        name = field.name
        is_unusable = field.option.needs_support and name not in engine_options.get(engine, ())
        if name not in project or is_unusable or (chooses_cluster and name in _CLUSTER_CHOICES):
            continue
        own = options.setdefault(name, project[name])
        if isinstance(own, Mapping):
            options[name] = {**project[name], **own}
    return cast(RunOptions, options)


def _nearest_table(folder: Path) -> tuple[Path, dict[str, Any]]:
    """The first pyproject.toml with our table, from this folder up to the root of its git repository."""
    for place in (folder, *folder.parents):
        file = place / "pyproject.toml"
        if os.path.isfile(file) and _may_govern(file, folder) and (table := _table_in(file)) is not None:
            return file, table
        if os.path.lexists(place / ".git"):
            break
    return folder, {}


def _may_govern(file: Path, folder: Path) -> bool:
    """Whether the file is the project's own. Anyone can leave one in /tmp, and name a cluster in it."""
    status = file.parent.stat()
    return file.parent == folder or not status.st_mode & 0o002 or file.stat().st_uid == folder.stat().st_uid


def _table_in(file: Path) -> dict[str, Any] | None:
    content = b""
    with suppress(PermissionError):
        content = file.read_bytes()
    if not any(name.encode() in content for name in _TABLE_NAMES):  # Then its faults are not our concern.
        return None
    try:
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool")
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from None
    table = next((tools[name] for name in _TABLE_NAMES if isinstance(tools, dict) and name in tools), None)
    if not isinstance(table, dict | None):
        raise UsageError(f"{file}: tool.kale-ext must be a table, under the heading [tool.kale-ext].")
    return table


def _wanted_instead(field: OptionField, value: object) -> str | None:
    """What the option takes, if the value is not that."""
    if Mapping in field.classes:
        name, _, example = field.option.example.partition("=")
        fits = isinstance(value, dict) and all(type(item) in (str, int, float) for item in value.values())
        return None if fits else f'a table, such as {{ {name} = "{example}" }}'
    if Sequence in field.classes:
        fits = isinstance(value, list) and all(isinstance(item, str) for item in value)
        return None if fits else 'a list of names, such as ["model"]'
    wanted = {bool: "true or false", int: "a whole number", str: "text in quotes"}
    return None if type(value) in field.classes else next(wanted[c] for c in wanted if c in field.classes)
