"""Stops a step that looks up an environment variable which was set at compile time, and is not in the pod.

With `os.getenv("MODE", "test")` the step would take the default, and compute something else than Run All.
"""

import os
import sys
from collections.abc import Collection
from types import FrameType
from typing import Any

from kale_ext.model.run import Failure
from kale_ext.worker.pod.stop import stop_step

_PASS_THROUGH = ("os", "collections.abc", "_collections_abc", "kale_ext.worker.tracing.env_vars", __name__)


def stop_at_missing_variables(names: Collection[str], scratch: str) -> None:
    """From now on, end the step if the user's code looks up one of these names in vain."""
    kind: Any = type(os.environ)
    get, delete, missing = kind.__getitem__, kind.__delitem__, set(names) - os.environ.keys()

    def __getitem__(environ: object, name: Any) -> Any:
        try:
            return get(environ, name)
        except KeyError:
            if name in missing and _is_users_lookup():
                message = f"{name} was set when the notebook was compiled, but is not set in this pod"
                stop_step(scratch, Failure("handover", message, code="missing-variable"))
            raise

    def __delitem__(environ: object, name: Any) -> None:
        delete(environ, name)
        missing.discard(name)  # Run All lacks it too from here on.

    kind.__getitem__, kind.__delitem__ = __getitem__, __delitem__


def _is_users_lookup() -> bool:
    from kale_ext.worker.tracing.noise import is_installed

    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in _PASS_THROUGH:
        frame = frame.f_back
    return frame is not None and not is_installed(frame.f_code.co_filename)
