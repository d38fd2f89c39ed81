"""Writes the code by which a notebook's kernel loads a run's variables. The server loads none itself."""

from pathlib import Path

from kale_ext.store.project import ProjectStore
from kale_ext.store.variables import SavedVariables

# The kernel's Python need not have this package, so it is found by its path.
_LOADING = """\
import importlib.util, sys
if lacking := [name for name in ("cloudpickle", "xxhash") if not importlib.util.find_spec(name)]:
    raise ImportError("The kernel lacks a package. Install it with: %pip install " + " ".join(lacking))
if "kale_ext" not in sys.modules:
    spec = importlib.util.spec_from_file_location("kale_ext", package)
    sys.modules["kale_ext"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["kale_ext"])
needed = "kale_ext.runs.remake" if has_large_values else "kale_ext.worker.load_into_kernel"
if not importlib.util.find_spec(needed):
    raise ImportError("The kernel has imported an older kale-ext. Upgrade it there, and restart the kernel.")
if has_large_values:
    arguments += (importlib.import_module("kale_ext.runs.remake").with_large_values,)
importlib.import_module("kale_ext.worker.load_into_kernel").load_step(*arguments)
"""


def loading_code(notebook: Path, run_id: str, step: str, before: bool, trust: bool = False) -> str:
    """Python that loads a step's variables into the kernel that runs it, and leaves no other name there."""
    store = ProjectStore(notebook)
    saved = SavedVariables.of(store, store.run(run_id), step, before, trust)
    trusted = saved.require_trust()
    package = Path(__file__).parent.parent / "__init__.py"
    given = {
        "package": str(package),
        "arguments": (str(notebook), run_id, step, before, trusted),
        "has_large_values": bool(saved.state.large_segments(saved.state.names)),
    }
    return f"__import__('builtins').exec({_LOADING!r}, {given!r})"
