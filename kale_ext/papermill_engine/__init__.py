"""`papermill --engine kale`: papermill's command and API, with the notebook run by kale-ext.

`notebook.py` plans the notebook as papermill would run it, and `location.py` says where its runs are kept.
`execution.py` carries out the run, and `progress.py` writes what happens into papermill's notebook.

papermill loads `KaleEngine` whenever it is imported, so this module imports next to nothing.
"""

from functools import cache
from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # The class is made on first use. At the top of this module, the import of its base class would make
    # papermill ask for the class before it exists.
    if name != "KaleEngine":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module("papermill.engines")
    return _engine_class()


@cache
def _engine_class() -> type:
    from papermill.engines import Engine

    class KaleEngine(Engine):  # type: ignore[misc]
        """Computes what papermill's own engine computes, and reuses the results of earlier runs."""

        __qualname__ = "KaleEngine"

        @classmethod
        def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **arguments: Any) -> None:
            from kale_ext.papermill_engine.execution import execute

            execute(nb_man, kernel_name, arguments)

    return KaleEngine
