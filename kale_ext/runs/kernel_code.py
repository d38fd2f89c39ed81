"""Writes code by which a notebook's kernel calls one of our functions, even if it lacks this package."""

from pathlib import Path

from kale_ext.util.dependencies import own_folders

_CALL = """\
import importlib.util, sys
if "kale_ext" not in sys.modules:
    spec = importlib.util.spec_from_file_location("kale_ext", package)
    sys.modules["kale_ext"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["kale_ext"])
try:
    importlib.import_module("kale_ext.util.dependencies").GIVEN_FOLDERS.update(folders)
    called = getattr(importlib.import_module(module), function)
except (ModuleNotFoundError, AttributeError):
    raise ImportError("The kernel has imported an older kale-ext. Upgrade it there, and restart the kernel.")
called(*arguments)
"""


def code_that_calls(module: str, function: str, *arguments: object) -> str:
    """Python that calls a function with these literals, and leaves no name in the kernel."""
    package = str(Path(__file__).parent.parent / "__init__.py")
    given: dict[str, object]
    given = {"package": package, "module": module, "function": function, "arguments": arguments}
    given["folders"] = own_folders()
    return f"__import__('builtins').exec({_CALL!r}, {given!r})"
