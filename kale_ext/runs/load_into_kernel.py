"""Writes the code by which a notebook's kernel loads a run's variables. The server loads none itself."""

from pathlib import Path

from kale_ext.runs.kernel_code import code_that_calls
from kale_ext.store.project import ProjectStore
from kale_ext.store.variables import SavedVariables


def loading_code(notebook: Path, run_id: str, step: str, before: bool, trust: bool = False) -> str:
    """Python that loads a step's variables into the kernel that runs it, and leaves no other name there."""
    store = ProjectStore(notebook)
    saved = SavedVariables.of(store, store.run(run_id), step, before, trust)
    arguments = str(notebook), run_id, step, before, saved.require_trust()
    if saved.state.large_segments(saved.state.names):
        return code_that_calls("kale_ext.runs.remake", "load_step_with_large_values", *arguments)
    return code_that_calls("kale_ext.worker.load_into_kernel", "load_step", *arguments)
