"""The settings of the standard library and of well-known packages that count as process state."""

import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kale_ext.worker.process_state import loggers
from kale_ext.worker.tracing.env_vars import unwatched_environment


class Removed:
    """Stands for the value of a key that is gone."""


@dataclass(frozen=True, slots=True)
class StateAccessor:
    """Reads and sets one kind of process state, as a table of keys and values."""

    label: str
    """Starts the names under which the state is stored, so it must not change."""
    module: str
    """The module that has the state. There is none until it is imported, and both functions are given it."""
    capture: Callable[[Any], dict[str, Any]]
    restore: Callable[[Any, str, Any], object]
    early: bool = False
    """Whether imports depend on the state, so that it must be restored before them."""


def _single(
    label: str, module: str, get: Callable[[Any], Any], put: Callable[[Any, Any], object], early: bool = False
) -> StateAccessor:
    """An accessor for state that is one value, with no keys."""
    return StateAccessor(label, module, lambda m: {"": get(m)}, lambda m, _, value: put(m, value), early)


def _variables(module: Any) -> dict[str, str]:
    """The environment. After a cell's import, a plain copy would pass for that cell's look at all of it."""
    return unwatched_environment() if type(module.environ) is module._Environ else dict(module.environ)


def _set_variable(module: Any, name: str, value: Any) -> None:
    if value is Removed:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _directory(folder: Path) -> str | None:
    """The working directory, relative to the notebook's folder; None if it is gone."""
    try:
        return os.path.relpath(os.getcwd(), folder)  # The notebook's folder is elsewhere in a pod.
    except FileNotFoundError:
        return None
    except ValueError:  # On another drive
        return os.getcwd()


def _set_directory(folder: Path, directory: str | None) -> None:
    if directory:
        os.chdir(folder / directory)


def _set_import_path(module: Any, entries: tuple[str, ...]) -> None:
    module.path[:] = entries


def _set_filters(module: Any, filters: tuple[Any, ...]) -> None:
    warnings.resetwarnings()
    module.filters[:] = filters


def _umask(module: Any) -> int:
    mask = os.umask(0o022)  # It can be read only by setting it.
    os.umask(mask)
    return mask


def _decimal_context(decimal: Any) -> dict[str, Any]:
    context = decimal.getcontext()
    settings = {
        name: getattr(context, name) for name in ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
    }
    return settings | {"traps": dict(context.traps)}


def _pandas_options(pandas: Any) -> dict[str, Any]:
    def flatten(prefix: str, table: dict[str, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for key, value in table.items():
            if isinstance(value, dict):
                flat |= flatten(f"{prefix}{key}.", value)
            else:
                flat[prefix + key] = value
        return flat

    return flatten("", pandas.options.d)  # get_option would warn of each deprecated option.


def _plot_settings(matplotlib: Any) -> dict[str, Any]:
    # dict's own method does not make matplotlib choose a backend. That choice sets "interactive".
    settings = {key: list(v) if type(v) is list else v for key, v in dict.items(matplotlib.rcParams)}
    del settings["interactive"], settings["backend"]
    return settings


def _plot_backend(matplotlib: Any) -> str:
    backend = dict.get(matplotlib.rcParams, "backend")
    is_inline = not isinstance(backend, str) or "inline" in backend
    return "module://matplotlib_inline.backend_inline" if is_inline else str(backend).lower()


def _open_figures(helpers: Any) -> tuple[tuple[int, object], ...]:
    """The open figures, by number.

    The inline backend closes them after each cell; under another, the next cell draws on.
    """
    return tuple((number, manager.canvas.figure) for number, manager in helpers.Gcf.figs.items())


def _set_open_figures(helpers: Any, figures: tuple[tuple[int, Any], ...]) -> None:
    helpers.Gcf.figs.clear()
    for number, figure in figures:
        figure.canvas.manager.num = number
        helpers.Gcf.set_active(figure.canvas.manager)


def _plot_colors(colors: Any) -> dict[str, Any]:
    """The colours of "b", "g" and the other letters, to which seaborn's themes give new meanings."""
    return {letter: colors.get_named_colors_mapping()[letter] for letter in "bgrcmykw"}


def _torch_settings(torch: Any) -> dict[str, Any]:
    return {
        "set_default_dtype": torch.get_default_dtype(),
        "set_grad_enabled": torch.is_grad_enabled(),
        "set_num_threads": torch.get_num_threads(),
        "set_float32_matmul_precision": torch.get_float32_matmul_precision(),
        "use_deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
    }


def _set_item(table: Any, key: str, value: Any) -> None:
    table[key] = value


def known_accessors(folder: Path) -> list[StateAccessor]:
    """The accessors, in the order in which state is restored. `folder` is the notebook's."""
    return [
        StateAccessor("environment variable", "os", _variables, _set_variable, early=True),
        _single(
            "working directory",
            "os",
            lambda m: _directory(folder),
            lambda m, v: _set_directory(folder, v),
            early=True,
        ),
        _single("import path", "sys", lambda m: tuple(m.path), _set_import_path, early=True),
        _single(
            "recursion limit",
            "sys",
            lambda m: m.getrecursionlimit(),
            lambda m, v: m.setrecursionlimit(v),
            early=True,
        ),
        _single(
            "digit limit",
            "sys",
            lambda m: sys.get_int_max_str_digits(),
            lambda m, v: m.set_int_max_str_digits(v),
        ),
        _single("umask", "os", _umask, lambda m, v: m.umask(v)),
        _single("time zone", "time", lambda m: m.tzname, lambda m, v: m.tzset()),
        _single("warning filters", "warnings", lambda m: tuple(m.filters), _set_filters),
        _single("locale", "locale", lambda m: m.setlocale(m.LC_ALL), lambda m, v: m.setlocale(m.LC_ALL, v)),
        _single("csv field limit", "csv", lambda m: m.field_size_limit(), lambda m, v: m.field_size_limit(v)),
        _single("first weekday", "calendar", lambda m: m.firstweekday(), lambda m, v: m.setfirstweekday(v)),
        _single(
            "socket timeout", "socket", lambda m: m.getdefaulttimeout(), lambda m, v: m.setdefaulttimeout(v)
        ),
        StateAccessor(
            "decimal context", "decimal", _decimal_context, lambda m, k, v: setattr(m.getcontext(), k, v)
        ),
        StateAccessor(
            "logger",
            "logging",
            partial(loggers.capture, os.path.realpath(folder)),
            partial(loggers.restore, os.path.realpath(folder)),
        ),
        _single("numpy print options", "numpy", lambda m: m.get_printoptions(), _set_print_options),
        _single("numpy error handling", "numpy", lambda m: m.geterr(), lambda m, v: m.seterr(**v)),
        StateAccessor("pandas option", "pandas", _pandas_options, lambda m, k, v: m.set_option(k, v)),
        StateAccessor(
            "scikit-learn option", "sklearn", lambda m: m.get_config(), lambda m, k, v: m.set_config(**{k: v})
        ),
        StateAccessor(
            "matplotlib setting", "matplotlib", _plot_settings, lambda m, k, v: _set_item(m.rcParams, k, v)
        ),
        _single("plot backend", "matplotlib", _plot_backend, lambda m, v: m.use(v), early=True),
        _single("open figures", "matplotlib._pylab_helpers", _open_figures, _set_open_figures),
        StateAccessor(
            "plot colour",
            "matplotlib.colors",
            _plot_colors,
            lambda m, k, v: _set_item(m.get_named_colors_mapping(), k, v),
        ),
        StateAccessor("torch setting", "torch", _torch_settings, lambda m, k, v: getattr(m, k)(v)),
        StateAccessor(
            "torch print option",
            "torch._tensor_str",
            lambda m: dict(vars(m.PRINT_OPTS)),
            lambda m, k, v: setattr(m.PRINT_OPTS, k, v),
        ),
    ]


def _set_print_options(numpy: Any, options: dict[str, Any]) -> None:
    numpy.set_printoptions(**options)
