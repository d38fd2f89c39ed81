"""A command imports only what it needs, and `--help` or a mistyped flag imports no feature."""

import subprocess
import sys

import pytest

from kale_ext.cli.command_table import COMMANDS
from support.notebooks import write_notebook

PROGRAM = """
import contextlib, io, sys
from kale_ext.cli.main import main

for line in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(line.split())
print(*sys.modules)
"""
SLOW_LIBRARIES = {"IPython", "distributed", "jupyter_server", "kfp", "networkx", "optuna", "pydantic"}


def modules_after(*command_lines, folder=None):
    """The modules that a new process has imported once it has run these command lines."""
    command = [sys.executable, "-c", PROGRAM, *command_lines]
    return set(subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.split())


def below(package, modules):
    """The names of a package's direct children among the modules."""
    prefix = f"{package}."
    return {name.removeprefix(prefix).partition(".")[0] for name in modules if name.startswith(prefix)}


def test_the_main_help_imports_no_command():
    modules = modules_after("--help", "chek")
    assert below("kale_ext", modules) == {"cli", "model"}
    assert below("kale_ext.cli", modules) == {"command_table", "main", "terminal"}


def test_a_commands_help_and_a_mistyped_flag_import_no_feature():
    lines = [f"{name} {rest}" for name in [*COMMANDS, "--nb nb"] for rest in ("--help", "nb --mistyped")]
    modules = modules_after(*lines)
    # The flags of a run are made from its options and from the list of engines.
    assert below("kale_ext", modules) - {"util"} == {"cli", "engines", "model", "runs"}
    assert below("kale_ext.runs", modules) == {"engine", "options"}
    assert below("kale_ext.model", modules) == {"diagnostic", "errors", "export"}  # `get` lists its formats.
    assert not modules & (SLOW_LIBRARIES | {"nbformat", "psutil"})


@pytest.mark.parametrize(("name", "module"), [("check", "notebook"), ("run", "run")])
def test_a_command_imports_no_other_feature(tmp_path, name, module):
    write_notebook(tmp_path, "--- step:a\nx = 1", "nb.ipynb")
    modules = modules_after(f"{name} nb.ipynb", folder=tmp_path)
    assert "kale_ext.analysis.planner" in modules
    assert below("kale_ext.cli.commands", modules) - {"run_results"} == {"common", module}
    others = {"diagnosis", "katib", "kubeflow", "reports", "server", "sweeps", "verify"}
    assert not below("kale_ext", modules) & others
    assert not modules & SLOW_LIBRARIES
