"""Files as people have them: each gives the clean result, or one line with the cause."""

import asyncio
import json
import os
import subprocess
import sys
import venv

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from kale_ext.notebook import limits
from kale_ext.server import jsonrpc
from support.notebooks import notebook_json, plan_of, write_notebook

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs pipes, modes and limits")

CELLS = """
--- parameters
n = 2
--- step:a limit:cpu:min(1,2)
%time größe = n * 3
--- step:b
y = größe + 1
--- pipeline-metrics
print(y)
"""
PERCENT = """\
# ---
# jupyter:
#   kubeflow_notebook:
#     pipeline_name: sums
#     pipeline_description: "2024-01-01"
#   saved: 2024-01-01
# ---

# %% tags=["parameters"]
n = 2

# %% Grow tags=["step:a", "limit:cpu:min(1,2)"] id="grow"
# %time größe = n * 3

# %% [markdown]
# Words

# %% {"tags": ["step:b"]}
y = größe + 1

# %% tags=["pipeline-metrics"]
print(y)
"""
FLOW = [("a", (), ("größe",)), ("b", ("größe",), ())]
TEXT = json.dumps(notebook_json(CELLS), indent=1, ensure_ascii=False)


def flow(path):
    plan = Pipeline.open(path).plan
    assert not plan.has_errors
    return [(step.name, step.ins, tuple(name for name in step.outs if name != "y")) for step in plan.steps]


def with_cell(**cell):
    return json.dumps({"cells": [{"cell_type": "code", "source": "", **cell}]})


@pytest.fixture
def kale(capsys):
    def command(*words):
        status = main([*map(str, words), "--json"])
        out, err = capsys.readouterr()
        return status, json.loads(out), err

    return command


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "text"), [("数 n.ipynb", TEXT), ("数 n.py", PERCENT)], ids=["json", "percent"]
)
def test_as_windows_saves_it(tmp_path, name, text, encoding):
    text = text.replace("* 3", "\\\\\\r\\n * 3") if name.endswith("ipynb") else text
    (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    assert flow(tmp_path / name) == FLOW


def test_a_percent_file_has_settings_and_steady_ids_and_can_be_referred_to(tmp_path):
    script = tmp_path / "n.py"
    script.write_text(PERCENT, encoding="utf-8")
    pipeline = Pipeline.open(script)
    assert pipeline.settings.pipeline_name == "sums"
    assert [step.cells for step in pipeline.plan.steps] == [("grow",), ("cell-4",)]
    assert pipeline.plan.options["a"].limits == {"cpu": "min(1,2)"}
    outer = tmp_path / "outer.py"
    outer.write_text('# %% tags=["notebook:sub"] notebook_path="n.py"\n')
    assert [name for name, *_ in flow(outer)] == ["sub/a", "sub/b"]


def test_split_writes_the_format_that_the_name_says(tmp_path, kale):
    source = write_notebook(tmp_path, CELLS, pipeline_name="kept")
    script = tmp_path / "n.py"
    assert kale("split", source, "-o", script)[0] == 0
    assert "# %time größe" in script.read_text(encoding="utf-8")
    assert (flow(script), Pipeline.open(script).settings.pipeline_name) == (FLOW, "kept")

    script.write_text("# %%\nx = [1]\nx.append(2)\n\n# %%\nprint(x)\n")
    assert kale("split", script, "-o", script)[0] == 0
    assert '# %% tags=["step:' in script.read_text()

    marked = write_notebook(tmp_path, "--- step:a\nx = 1\n# %%\ny = 2")
    assert "would not read back" in kale("split", marked, "-o", tmp_path / "other.py")[2]


@posix_only
def test_nothing_else_is_written_over_a_script(tmp_path, kale):
    script = tmp_path / "n.py"
    script.write_text(PERCENT, encoding="utf-8")
    link = tmp_path / "link.ipynb"
    link.symlink_to(script)
    for words in (("run", "--output", script), ("run", "--output", link), ("sweep", "--csv", script)):
        assert kale(words[0], script, *words[1:])[0] == 2
    assert script.read_text(encoding="utf-8") == PERCENT


@pytest.mark.slow
def test_stored_outputs_are_copied_nowhere(tmp_path, kale):
    content, stored = notebook_json(CELLS), "stored" * 1_000_000
    content["cells"][1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": stored}]
    content["metadata"]["widgets"] = {"state": stored}
    path = tmp_path / "n.ipynb"
    path.write_text(json.dumps(content))
    assert kale("run", path, "--output", tmp_path / "out.ipynb")[1]["metrics"] == {"y": 7}
    assert kale("compile", path)[0] == 0
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file != path) < 2_000_000


REFUSED = {
    "the file is empty": ("n.py", "\ufeff\n"),
    "cut off (": ("n.ipynb", TEXT[:200]),
    "middle of a character": ("n.ipynb", TEXT.encode("utf-16")[:201]),
    "save it as UTF-8": ("n.ipynb", TEXT.encode("cp1252")),
    "n.ipynb holds merge-conflict": ("n.ipynb", "{\r\n<<<<<<< HEAD\r\n".encode("utf-16")),
    "n.py holds merge-conflict": ("n.py", "# %%\n<<<<<<< HEAD\nx = 1\n=======\n>>>>>>> b\n"),
    "number 1, that holds merge": ("n.ipynb", with_cell(source="<<<<<<< local\nx = 1\n=======\n>>>>>>> r")),
    "Git LFS": ("n.py", "version https://git-lfs.github.com/spec/v1\n"),
    "web page": ("n.ipynb", "<!DOCTYPE html>"),
    "no '# %%' line": ("n.py", "print(1)\n"),
    "header that is cut off": ("n.py", PERCENT[:40]),
    "tags on cell 1": ("n.py", '# %% tags=["step:a"\nx = 1\n'),
    "as a jupytext file": ("n.py", "# ---\n# jupyter:\n#   a: [\n# ---\n# %%\n"),
    "written in R": ("n.ipynb", '{"cells": [], "metadata": {"kernelspec": {"name": "ir"}}}'),
    "written in julia": ("n.ipynb", '{"worksheets": [{"cells": [{"language": "julia"}]}]}'),
    "20,001 cells": ("n.ipynb", json.dumps({"cells": [{}] * 20_001})),
    "in a tag": ("n.ipynb", with_cell(metadata={"tags": ["x" * 10_001]})),
    "nested too deeply": ("n.ipynb", "[" * 100_000),
    "100 levels": ("n.ipynb", with_cell(metadata={"m": json.loads("[" * 101 + "]" * 101)})),
    "YAML aliases": ("n.py", "# ---\n# jupyter:\n" + "#   a: [*b, *b, *b]\n" * 9 + "# ---\n# %%\n"),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", REFUSED)
def test_every_command_names_the_cause_in_one_line(tmp_path, kale, cause):
    name, data = REFUSED[cause]
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    for command in ("check", "run", "compile", "split", "verify", "sweep", "report", "diagnose"):
        status, _, said = kale(command, tmp_path / name)
        assert (status, said.count("\n"), cause in said) == (2, 1, True), (command, said)


@posix_only
def test_what_is_no_file_is_neither_read_nor_replaced(tmp_path, kale):
    pipe = tmp_path / "pipe.ipynb"
    os.mkfifo(pipe)
    assert "is a pipe" in kale("check", pipe)[2]
    assert "is a folder" in kale("check", tmp_path)[2]
    assert "is a pipe" in kale("split", write_notebook(tmp_path, CELLS), "-o", pipe)[2]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize(("size", "cause"), [(2**40, "the limit is"), (limits.MAX_BYTES, "memory")])
def test_a_huge_file_is_refused_within_little_memory(tmp_path, size, cause):
    with (tmp_path / "n.ipynb").open("wb") as sparse:
        sparse.truncate(size)
    words = ["sh", "-c", 'ulimit -v 250000; exec "$0" -m kale_ext check n.ipynb', sys.executable]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)


def test_a_request_has_limits(monkeypatch):
    monkeypatch.setattr(jsonrpc, "MAX_BODY_BYTES", 5000)
    for body in (b" " * 5001, json.dumps([0] * 1001).encode()):
        assert json.loads(asyncio.run(jsonrpc.answer(body, None)))["error"]["code"] == -32600


DIAMONDS = "".join(f"class A{n + 1}(A{n}, B{n}): pass\nclass B{n + 1}(A{n}, B{n}): pass\n" for n in range(40))
AWKWARD = {
    "elifs": ("x = 1\nif x: pass\n" + "elif x: y = 1\n" * 400, []),
    "diamonds": (f"class A0: pass\nclass B0: pass\n{DIAMONDS}A40().fit()", []),
    "ruler": (f"x = 1;\n{'#' * 80}\ny = 2", []),
    "tower": ("p = 10**10**10\nq = [1j]", []),
    "sum": ("y = " + "1 + " * 2000 + "1", []),
    "number": ("y = 0x" + "f" * 5000, []),
    "spaces": (f"a{' ' * 100_000}b", ["syntax-error"]),
    "magics": ("!ls\n" * 3000, []),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("tag", ["step:a", "parameters"])
def test_awkward_code_is_analysed_or_reported(case, tag):
    code, errors = AWKWARD[case]
    plan = plan_of(f"--- {tag}\n{code}\n--- step:z\nprint(1)")
    assert [found.code for found in plan.diagnostics if found.severity == "error"] == errors


@posix_only
def test_an_unfit_kernel_gets_a_remedy(tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    old = tmp_path / "python2"
    old.write_text("#!/bin/sh\necho kale-ext 2 7 ''\n")
    broken = tmp_path / "python3"
    broken.write_text("#!/bin/sh\necho no libpython >&2\n")
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    for name, python in (("bare", tmp_path / "bare/bin/python"), ("old", old), ("broken", broken)):
        (tmp_path / "kernels" / name).mkdir(parents=True)
        argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        (tmp_path / "kernels" / name / "kernel.json").write_text(json.dumps({"argv": argv}))
    for script in (old, broken):
        script.chmod(0o755)
    # The scripts stand in for interpreters, and are not to be taken for wrappers.
    monkeypatch.setattr("kale_ext.executors.kernel._is_interpreter", lambda program: True)
    for name, remedy in {
        "bare": "bare/bin/python -m pip install ipykernel$",
        "old": "Python 2.7, and kale-ext needs 3.11",
        "broken": "no libpython.*Reinstall",
        "absent": "ipykernel install",
    }.items():
        with pytest.raises(UsageError, match=remedy):
            Pipeline.open(write_notebook(tmp_path, CELLS)).run(kernel=name)
