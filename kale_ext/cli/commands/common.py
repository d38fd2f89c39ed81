"""What the commands share: the form of a handler, the flags that all take, and opening the notebook."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kale_ext.cli.problems import show_plan_diagnostics
from kale_ext.cli.terminal import Console
from kale_ext.model.errors import InvalidNotebookError, UsageError

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline

Outcome = tuple[int, object]
"""A command's exit status, and the document that `--json` prints."""
Handler = Callable[[Namespace, Console], Outcome]
PipelineHandler = Callable[["Pipeline", Namespace, Console], Outcome]

_SETTINGS = (
    "pipeline_name",
    "pipeline_description",
    "experiment_name",
    "base_image",
    "kfp_host",
    "output_path",
    "pip_index_urls",
    "install_packages",
    "pipeline_root",
)
"""A flag with one of these as its `dest` overrides the notebook's setting of that name."""


def set_handler(parser: ArgumentParser, handler: Handler) -> None:
    """Give a command its handler, and the flags that every command takes."""
    parser.set_defaults(handler=handler, debug=False)  # Only some commands have `--debug`.
    parser.add_argument(
        "--json", action="store_true", help="print one JSON document; all else goes to stderr"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="log what kale-ext does, on stderr")


def add_notebook_argument(parser: ArgumentParser) -> None:
    parser.add_argument("notebook", type=Path, metavar="NB", help="the notebook")


def add_run_id_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--run", metavar="ID", help="part of an id will do (default: the latest run)")


def add_force_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace a file of another kind, or other work")


def add_limit_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="the most to list (default: 20)")


def with_pipeline(handler: PipelineHandler, empty_result: Mapping[str, object] | None = None) -> Handler:
    """A handler that opens the notebook for `handler`, and shows its errors if they stop the command.

    The JSON document then has the fields of `empty_result` too, so that a script still finds them.
    """

    def open_and_handle(arguments: Namespace, console: Console) -> Outcome:
        from kale_ext.api.pipeline import Pipeline

        pipeline = Pipeline.open(arguments.notebook, overrides=setting_overrides(arguments))
        try:
            return handler(pipeline, arguments, console)
        except InvalidNotebookError as error:
            return refusal(error, pipeline, console, empty_result or {})

    return open_and_handle


def refusal(
    error: InvalidNotebookError, pipeline: Pipeline, console: Console, empty_result: Mapping[str, object]
) -> Outcome:
    """Show the errors for which a command has refused the notebook."""
    show_plan_diagnostics(console.errors, pipeline, ("error", "warning"))
    return 1, {**empty_result, "error": str(error), "diagnostics": error.diagnostics}


def setting_overrides(arguments: Namespace) -> dict[str, Any]:
    """The notebook's settings that flags have replaced."""
    return {name: value for name in _SETTINGS if (value := getattr(arguments, name, None)) is not None}


def existing_path(arguments: Namespace, *, may_be_folder: bool = False) -> Path:
    """The absolute path of NB, for a command that reads only `.kale/`, and so works on a broken notebook."""
    path: Path = arguments.notebook
    if not os.path.exists(path):
        raise UsageError(f"{path} does not exist.")
    if path.is_dir() and not may_be_folder:
        raise UsageError(f"{path} is a folder. Name the notebook.")
    return path.absolute()
