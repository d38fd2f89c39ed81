"""The values that cannot be saved, and that a step may still use again after a failure."""

from typing import Any

from kale_ext.worker.serialization.pickler import ancestry

_HANDLES = frozenset({"tempfile.TemporaryDirectory", "sqlalchemy.Engine", "botocore.BaseClient"})


def is_idle_handle(value: Any) -> bool:
    """Whether a value only leads to something outside the process, and has no work under way."""
    kind: Any = type(value)
    names = ancestry(kind)
    if "sqlite3.Connection" in names:
        return not value.in_transaction
    return not _HANDLES.isdisjoint(names)
