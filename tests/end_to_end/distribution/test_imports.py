"""The rules on imports that are lists of what is allowed, which import-linter cannot express."""

import ast
import sys
from pathlib import Path

import pytest

import kale_ext

PACKAGE = Path(kale_ext.__file__).parent


def imported_on_loading(node):
    """The top-level names of the modules that a file imports outside its functions."""
    match node:
        case ast.Import(names=names):
            yield from (name.name.partition(".")[0] for name in names)
        case ast.ImportFrom(module=module, level=0):
            yield module.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.If(test=ast.Name(id="TYPE_CHECKING")):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from imported_on_loading(child)


@pytest.mark.parametrize(
    ("package", "allowed"),
    [
        ("util", set()),
        ("libraries", set()),
        ("model", set()),
        ("store", set()),
        # ipykernel brings jupyter_client and tornado with it.
        ("worker", {"IPython", "ipykernel", "jupyter_client", "tornado"}),
    ],
)
def test_what_a_step_loads_needs_few_libraries(package, allowed):
    files = list((PACKAGE / package).rglob("*.py"))
    imported = {name for file in files for name in imported_on_loading(ast.parse(file.read_bytes()))}
    assert files
    assert imported - sys.stdlib_module_names - {"kale_ext"} <= allowed
