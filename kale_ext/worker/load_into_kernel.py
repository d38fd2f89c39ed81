"""Puts the variables of one step of a run into a notebook's kernel."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.store.project import ProjectStore
from kale_ext.store.variables import SavedVariables
from kale_ext.worker.load_variables import load_variables

_MAX_NAMED = 12

Remake = Callable[[Path, SavedVariables, list[str]], AbstractContextManager[SavedVariables]]
"""Makes those of the variables again that were too large to save."""


def load_step(
    notebook: str,
    run_id: str,
    step: str,
    before: bool,
    trusted_digests: list[str],
    remake: Remake | None = None,
) -> None:
    """Put a step's variables into `__main__`, as they stood after the step or just `before` it.

    The imports, definitions and parameters above it come too, so that its cells can be run by hand. The
    server has checked the signatures, as the kernel may not see the key. `trusted_digests` are those of the
    files that it checked.
    """
    store = ProjectStore(Path(notebook))
    saved = SavedVariables.of(store, store.run(run_id), step, before, set(trusted_digests))
    state = saved.state
    wanted = [
        name
        for name in filter(str.isidentifier, state.names)
        if name not in state.writers or saved.used is None or name in saved.used
    ]
    lacking = [name for name in wanted if saved.why_unloadable(name)]
    loadable = [name for name in wanted if name not in lacking]
    if not loadable:
        raise UsageError(
            f"Run {run_id} saved nothing for step '{step}'. Only what a later step reads is saved."
        )
    main = sys.modules["__main__"]
    with ExitStack() as stack:
        try:
            saved = stack.enter_context(remake(Path(notebook), saved, loadable)) if remake else saved
        except UsageError as error:
            print(error)
            lacking += state.large_segments(loadable, for_loading=True)
            loadable = [name for name in loadable if name not in lacking]
        vars(main).update(load_variables(saved, loadable, str(Path(notebook).parent), main))
    own = sorted(name for name in loadable if name in state.writers)
    print(f"Loaded {_listed(own) or 'the shared cells'} into the kernel.", end=" ")
    if public := sorted(name for name in lacking if not name.startswith("_")):
        print(f"The run did not save {_listed(public)}.")


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
