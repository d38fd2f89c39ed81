"""Turn a Jupyter notebook into a pipeline that computes what the notebook computes."""

from importlib import import_module

# Under `python -m`, a typing.py in the current folder would be found first; see __main__.py.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kale_ext.api.pipeline import Pipeline
    from kale_ext.model.errors import (
        ClusterError,
        InvalidNotebookError,
        KaleError,
        UnreadableNotebookError,
        UsageError,
    )
    from kale_ext.worker.log_metric import log_metric

__all__ = [
    "ClusterError",
    "InvalidNotebookError",
    "KaleError",
    "Pipeline",
    "UnreadableNotebookError",
    "UsageError",
    "log_metric",
]


def __getattr__(name: str) -> "Any":
    # Names are imported on first use: every step's process imports this package, in an environment that
    # may lack our dependencies.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"Pipeline": "api.pipeline", "log_metric": "worker.log_metric"}.get(name, "model.errors")
    return getattr(import_module(f"{__name__}.{module}"), name)


def load_ipython_extension(ipython: "Any") -> None:
    """Define the magic `%kale`. IPython calls this for `%load_ext kale_ext`."""
    from kale_ext.cli.magic import kale

    ipython.register_magic_function(kale)


def _jupyter_server_extension_points() -> "list[dict[str, Any]]":
    from kale_ext.server.app import KaleExtApp

    return [{"module": "kale_ext.server.app", "app": KaleExtApp}]


def _jupyter_labextension_paths() -> list[dict[str, str]]:
    return [{"src": "labextension", "dest": "kale-ext"}]
