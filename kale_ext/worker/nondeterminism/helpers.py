"""Carries the watch into the helper processes of multiprocessing, joblib and data loaders.

A forked helper inherits the wrappers, and a spawned one installs its own. Either reports to the monitor, by a
system call, before it sends anything to its parent and before it ends.
"""

import atexit
import json
import multiprocessing.connection
import multiprocessing.process
import os
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from kale_ext.model.manifest import GENERATOR
from kale_ext.model.plan import ClockUse
from kale_ext.model.traces import FINDING_PATH, IMPORT_BEGINS, IMPORT_ENDS, Finding
from kale_ext.util.dependencies import GIVEN_FOLDERS  # Not in pods
from kale_ext.worker.nondeterminism.watch import Watch
from kale_ext.worker.process_state.rng import Generators
from kale_ext.worker.tracing.databases import Databases
from kale_ext.worker.tracing.imports import Imports

_SEEDING_IN_HELPERS = "give the call a seed such as random_state=0, as the notebook's does not reach a helper"
_BOOTSTRAP = """
import importlib.util, os, sys
try:
    if "kale_ext" not in sys.modules:
        spec = importlib.util.spec_from_file_location("kale_ext", package)
        sys.modules["kale_ext"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["kale_ext"])
    importlib.import_module("kale_ext.util.dependencies").GIVEN_FOLDERS.update(folders)  # Not in pods
    from kale_ext.worker.nondeterminism.helpers import watch_spawned_helper
    watch_spawned_helper(*clocks)
except Exception:
    os.access(failure, os.F_OK)
"""


class _Bootstrap:
    """Installs the watch in the process that unpickles it."""

    def __init__(self, clocks: ClockUse) -> None:
        self._clocks = clocks.printed, clocks.timed_modules  # The helper cannot import our classes yet.

    def __reduce__(self) -> Any:
        package = str(Path(__file__).parents[2] / "__init__.py")
        failure = _path_of(Finding("starts a helper process that cannot be watched"))
        variables: dict[str, object]
        variables = {"__name__": "kale_ext", "package": package, "clocks": self._clocks, "failure": failure}
        variables["folders"] = GIVEN_FOLDERS  # Not in pods
        return exec, (_BOOTSTRAP, variables)


def pass_on_to_spawned_helpers(clocks: ClockUse) -> None:
    """Every `Process` copies the settings of the current one, and they are pickled with it."""
    vars(multiprocessing.process.current_process())["_config"]["kale_ext"] = _Bootstrap(clocks)


def watch_spawned_helper(printed: tuple[tuple[str, int], ...], timed_modules: tuple[str, ...]) -> None:
    if hasattr(os.urandom, "__wrapped__"):
        return  # It has the watch already.
    imports, generators = Imports(), Generators()
    watch = Watch(imports, generators, lambda finding: None, lambda: 0)
    watch.printed, watch.timed_modules, watch.is_in_code = frozenset(printed), timed_modules, True
    imports.after_library.append(generators.watch_new_modules)
    imports.before_library.append(partial(os.access, IMPORT_BEGINS, os.F_OK))
    imports.after_library.append(partial(os.access, IMPORT_ENDS, os.F_OK))
    imports.install()
    generators.watch_new_modules()
    watch.install()
    databases = Databases()
    databases.report = watch.note_native_use
    databases.watch_new_modules()
    imports.after_library.append(databases.watch_new_modules)
    _report_to_monitor(watch, is_spawned=True)
    atexit.register(watch.settle)
    watch_forks(watch)


def watch_forks(watch: Watch) -> None:
    """Have each process that the notebook's code forks report to the monitor."""

    def after_fork() -> None:
        if watch.is_in_code:
            watch.generators.note_randomized(f"{GENERATOR}random")  # Python seeds it anew in a child.
            _report_to_monitor(watch, is_spawned=False)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=after_fork)


def _report_to_monitor(watch: Watch, is_spawned: bool) -> None:
    inherited_report, inherited_serial = watch.report, watch.serial
    numbers, pid = count(), os.getpid()
    message = next(numbers)

    def report(finding: Finding) -> None:
        if is_spawned and finding.remedy and not finding.place:
            finding = finding._replace(remedy=_SEEDING_IN_HELPERS)
        inherited_report(finding)
        os.access(_path_of(finding), os.F_OK)

    def settling_first(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            nonlocal message
            watch.settle()
            message = next(numbers)  # The next task may be another statement's.
            return function(*arguments)

        return call

    watch.report, watch.serial = report, lambda: (inherited_serial(), pid, message)
    connection: Any = multiprocessing.connection.Connection
    connection._send_bytes = settling_first(connection._send_bytes)
    vars(os)["_exit"] = settling_first(os._exit)


def _path_of(finding: Finding) -> str:
    return FINDING_PATH + json.dumps(finding)
