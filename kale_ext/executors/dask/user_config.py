"""Reads the user's Dask configuration, also where it has been edited since this process started."""

from typing import Any

import dask.config

from kale_ext.model.errors import UsageError


def _files_and_variables() -> dict[str, Any]:
    try:
        return dask.config.collect()
    except ValueError as error:
        raise UsageError(f"Dask's configuration cannot be read. {error}") from None


_AT_IMPORT = _files_and_variables()


def dask_setting(key: str) -> Any:
    """A value of Dask's configuration, or None.

    Dask reads its files once, but a Jupyter server lives on while the user mends them. Until they change,
    what the user has set with `dask.config.set` holds too.
    """
    now, defaults = _files_and_variables(), dask.config.merge(*dask.config.defaults)
    config = dask.config.merge(dask.config.config if now == _AT_IMPORT else defaults)
    dask.config.update(config, now, priority="new-defaults", defaults=defaults)
    return dask.config.get(key, None, config=config)
