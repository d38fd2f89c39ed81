"""Code for a notebook's own kernel to run. The server loads no saved value itself."""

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
importlib.import_module("kale_ext.worker.load_into_kernel").load_step(*arguments)
"""


def loading_code(notebook: Path, run_id: str, step: str, before: bool, trust: bool = False) -> str:
    """It leaves no name of its own in the kernel."""
    home = ProjectStore(notebook)
    vouched = SavedVariables.of(home, home.run(run_id), step, before, trust).require_trust()
    package = Path(__file__).parent.parent / "__init__.py"
    given = {"package": str(package), "arguments": (str(notebook), run_id, step, before, vouched)}
    return f"__import__('builtins').exec({_LOADING!r}, {given!r})"
