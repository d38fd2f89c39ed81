"""Defaults for run options in pyproject.toml."""

import json
import subprocess

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import parse_arguments
from kale_ext.cli.run_options import run_options
from kale_ext.runs.project_options import project_options
from kale_ext.server.methods import run_options as rpc
from kale_ext.server.methods.runs import PreviewParams
from support.notebooks import write_notebook
from support.paths import KALE_EXT

TABLE = """\
[tool.kale-ext]
engine = "dask"
scheduler = "tcp://127.0.0.1:9"
jobs = 3
cache = false
output = "out/{notebook}.ipynb"
resources = { memory = "1Gi", db = 2 }
"""


@pytest.fixture
def notebook(tmp_path):
    (tmp_path / ".git").mkdir()
    (folder := tmp_path / "notebooks").mkdir()
    return write_notebook(folder, "--- step:a\nprint('hello')")


def configure(notebook, text, encoding="utf-8"):
    (notebook.parents[1] / "pyproject.toml").write_text(text, encoding=encoding)


def options_of(notebook, *words, command="run"):
    return run_options(parse_arguments([command, str(notebook), *words]), command)


@pytest.mark.slow
def test_the_command_takes_the_projects_defaults_and_a_flag_wins(notebook, tmp_path):
    configure(notebook, '[tool.kale-ext]\ncache = false\nlog-output = true\noutput = "out/{notebook}.ipynb"')

    def run(*words):
        command = [KALE_EXT, "run", notebook.name, "--json", *words]
        done = subprocess.run(command, cwd=notebook.parent, capture_output=True, text=True, check=True)
        return json.loads(done.stdout)["steps"][0]["status"], "hello" in done.stderr

    assert [run(), run("--no-log-output")] == [("succeeded", True), ("succeeded", False)]
    assert run("--cache")[0] == "cached"
    assert (tmp_path / "out/notebook.ipynb").is_file()


def test_flags_replace_values_and_add_to_tables(notebook, tmp_path):
    configure(notebook, TABLE.replace("\n", "\r\n"), encoding="utf-8-sig")
    options = options_of(notebook, "-j", "1", "--resources", "db=5")

    assert (options["engine"], options["workers"], options["cache"]) == ("dask", 1, False)
    assert options["resources"] == {"memory": "1Gi", "db": "5"}
    assert options["output"] == str(tmp_path / "out/{notebook}.ipynb")


def test_a_default_that_does_not_fit_the_flags_or_the_command_is_left_out(notebook):
    configure(notebook, TABLE)

    assert options_of(notebook, "--engine", "local")["scheduler"] is None
    assert options_of(notebook, "--cluster", "queue")["scheduler"] is None
    assert options_of(notebook, command="sweep")["output"] is None
    assert options_of(notebook, command="verify")["output"] is None


def test_python_takes_the_defaults_and_the_server_takes_no_destination(notebook):
    configure(notebook, TABLE)
    from_server = rpc.run_options(PreviewParams(path=notebook.name), root=None)
    for given in ({"engine": "local", "output": None}, from_server):
        options = Pipeline.open(notebook).prepare(**given).request.options
        assert (options["workers"], options["scheduler"], options["output"]) == (3, None, None)


def test_the_nearest_table_counts_and_none_above_the_repository(notebook, tmp_path):
    configure(notebook, "[tool.kale-ext]\nno-cache = true")
    (notebook.parent / "pyproject.toml").write_text("[project]\nname = broken")
    assert project_options(notebook) == {"cache": False}
    (notebook.parent / ".git").touch()
    assert project_options(notebook) == {}
    (notebook.parent / "pyproject.toml").write_text("[tool.kale_ext]\ndefault_resources = { cpu = 2 }")
    assert project_options(notebook) == {"default_resources": {"cpu": 2}}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("job = 2", "Did you mean 'jobs'"),
        ("no-jobs = 2", "has no option"),
        ("jobs = true", "a whole number"),
        ("cache = 'no'", "true or false"),
        ("keep = 'model'", "a list of names"),
        ("resources = ['memory=1Gi']", 'a table, such as { memory = "8Gi" }'),
        ("engine = dask", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file(notebook, line, said):
    configure(notebook, f"[tool.kale-ext]\n{line}")
    with pytest.raises(UsageError, match="pyproject") as raised:
        project_options(notebook)
    assert said in str(raised.value)
