"""Tab completion in a real bash, and the main help."""

import os
import subprocess
from pathlib import Path

import pytest

from kale_ext.cli.command_table import COMMANDS
from support.notebooks import write_notebook
from support.paths import KALE_EXT
from support.programs import require_program

FOLDER = Path(KALE_EXT).parent
NOTEBOOK = """
--- parameters
month = 1
region = "north"
--- step:load
open("ran", "w").close()
rows = [month]
--- step:summarize
table = sum(rows)
"""
# What bash does at a Tab. `compopt` works only while a real completion goes on.
SCRIPT = """
eval "$(kale-ext completion bash)"
compopt() { :; }
for COMP_LINE; do
  COMP_POINT=${#COMP_LINE} COMP_TYPE=9 COMPREPLY=()
  $(complete -p kale-ext | sed 's/.*-F \\([^ ]*\\).*/\\1/') kale-ext
  echo "${COMPREPLY[@]}"
done
"""
EXPECTED = {
    "di": ["diagnose"],
    "run ": ["broken.ipynb", "notebook.ipynb"],
    "run notebook.ipynb --log": ["--log-output"],
    "run notebook.ipynb --engine d": ["dask"],
    "run notebook.ipynb -p ": ["month=", "region="],
    "run notebook.ipynb --each m": ["month="],
    "run notebook.ipynb --until ": ["load", "summarize"],
    "run notebook.ipynb -f va": ["values.yaml"],
    "debug notebook.ipynb s": ["summarize"],
    "logs notebook.ipynb l": ["load"],
    "get notebook.ipynb ta": ["table"],
    "debug broken.ipynb s": [],
}


@pytest.mark.slow
def test_bash_completes_commands_flags_and_the_notebooks_names(tmp_path):
    write_notebook(tmp_path, NOTEBOOK)
    (tmp_path / "broken.ipynb").write_text("{")
    (tmp_path / "values.yaml").touch()
    done = subprocess.run(
        [require_program("bash"), "-c", SCRIPT, "bash", *(f"kale-ext {line}" for line in EXPECTED)],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{FOLDER}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )

    offered = [sorted(line.split()) for line in done.stdout.splitlines()]
    assert (dict(zip(EXPECTED, offered, strict=True)), done.stderr) == (EXPECTED, "")
    assert not (tmp_path / "ran").exists()


def test_the_help_lists_every_command_in_groups_with_the_daily_ones_first():
    text = subprocess.run([KALE_EXT, "--help"], capture_output=True, text=True, check=True).stdout
    lines = text.partition("options:")[0].splitlines()

    listed = [line.split()[0] for line in lines if line.startswith("  ")]
    assert (listed[:3], sorted(listed)) == (["run", "logs", "get"], sorted(COMMANDS))
    assert sum(line.endswith(":") for line in lines) > 3
