"""What analysis assumes of code that it cannot see: unknown libraries, own packages and startup files."""

import json
import sys

import pytest

from kale_ext import Pipeline
from kale_ext.notebook.own_modules import own_modules
from support.notebooks import plan_of, write_notebook


def steps(*codes, above="pass"):
    cells = (f"--- step:{name}\n{code}" for name, code in zip("abcd", codes, strict=False))
    return plan_of("\n".join([f"--- imports\n{above}", *cells]))


def jobs(plan):
    return [" ".join(job.parts) for job in plan.jobs if job.name != "(setup)"]


@pytest.mark.parametrize("call", ["mystery.ask(query)", "duckdb.connect().execute(query.strip())"])
@pytest.mark.parametrize(
    "query", ["query = 'select * from sales'", "query = 'select *'\nquery += ' from sales'"]
)
def test_an_unknown_library_may_read_what_its_texts_name(call, query):
    assert "sales" in steps("sales = [1]", query, call, above="import duckdb, mystery").parts[-1].reads


def test_a_known_library_does_not():
    assert not steps("sales = [1]", "pd.Series(['sales'])", above="import pandas as pd").edges


def test_a_coroutine_reads_its_globals_where_it_is_awaited():
    plan = steps("async def read(): return later\npending = read()", "later = 3", "answer = await pending")
    assert not plan.has_errors
    assert "later" in plan.parts[-1].reads and jobs(plan) == ["b", "a c"]


@pytest.mark.parametrize("code", ["await f()", "await asyncio.gather(f(), f())", "asyncio.run(f())"])
def test_the_result_of_a_coroutine_ties_nothing(code):
    assert jobs(steps(f"x = {code}", "print(x)", above="import asyncio\nasync def f(): return []")) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(("base", "always"), [("mystery.Base", True), ("enum.Enum", False)])
def test_a_subclass_of_an_unknown_class_is_defined_in_every_process(base, always):
    plan = steps("pass", above=f"import enum, mystery\nclass A({base}): pass\nclass B(A): pass")
    assert [statement.always_replay for statement in plan.replayables[2:]] == [always, always]


@pytest.mark.parametrize(
    ("code", "tied"),
    [
        ("nx.set_node_attributes(nx.Graph(), 1, 'n')", False),
        ("with torch.enable_grad(): pass", False),
        ("seed = torch.initial_seed()", False),
        ("torch.set_default_device('cpu')", True),
    ],
)
def test_only_a_lasting_setting_ties_the_users_of_a_library(code, tied):
    plan = steps(code, "nx.Graph(), torch.ones(1)", above="import torch, networkx as nx")
    assert jobs(plan) == (["a b"] if tied else ["a", "b"])


def test_the_users_of_a_c_library_share_a_process():
    assert jobs(steps("ctypes.CDLL(None).srand(7)", "ctypes.CDLL(None).rand()", above="import ctypes")) == [
        "a b"
    ]


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (("x = []", "seen = {id(x): 1}", "print(id(x) in seen)"), ["a", "b c"]),
        (("x = []", "n = id(x)", "x.append(1)", "print(id(x) == n)"), ["a", "b c d"]),
        (("x = []", "print(id(x))", "same = id(x) == id(x)", "print(same)"), ["a", "b", "c", "d"]),
        (("x = set()", "r = weakref.ref(x)", "del x", "print(r())"), ["a", "b c d"]),
    ],
)
def test_addresses_and_weak_references_stay_in_one_process(codes, expected):
    assert jobs(steps(*codes, above="import weakref")) == expected


def test_the_projects_packages_are_the_users(tmp_path, monkeypatch):
    for name in ("flat", "src/laid_out", "src/numpy", "elsewhere/linked"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "__init__.py").touch()
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "site").mkdir()
    (tmp_path / "site/linked.pth").write_text(f"import sys\n{tmp_path / 'elsewhere'}\n")
    (tmp_path / "site/__editable___mapped_1_finder.py").write_text("MAPPING: dict = {'mapped': '/a/mapped'}")
    monkeypatch.setattr("sysconfig.get_path", lambda name: tmp_path / "site")
    assert own_modules(tmp_path / "notebooks") == {"flat", "laid_out", "linked", "mapped"}


def severities(folder):
    plan = Pipeline.open(write_notebook(folder, "--- step:a\nprint(given)")).plan
    return [found.severity for found in plan.diagnostics]


@pytest.mark.parametrize(
    ("file", "text", "severity"),
    [
        ("startup/README", "", "error"),
        ("startup/00.py", "given = 1", "warning"),
        ("ipython_config.py", "# c.InteractiveShellApp.exec_lines = []", "error"),
        ("ipython_kernel_config.py", "c.InteractiveShellApp.exec_lines = ['given = 1']", "warning"),
    ],
)
def test_a_profile_may_bind_a_name(tmp_path, monkeypatch, file, text, severity):
    (tmp_path / "profile_default/startup").mkdir(parents=True)
    (tmp_path / "profile_default" / file).write_text(text)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    assert severities(tmp_path) == [severity]


def test_a_kernelspec_may_bind_a_name(tmp_path, monkeypatch):
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "-c", "given = 1"]
    (tmp_path / "kernels/python3").mkdir(parents=True)
    (tmp_path / "kernels/python3/kernel.json").write_text(json.dumps({"argv": argv}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    assert severities(tmp_path) == ["warning"]


@pytest.mark.parametrize("magic", ["%store -r", "%store -r given", "%load_ext mystery"])
def test_a_magic_may_bind_a_name(magic):
    assert not steps("print(given)", above=magic).has_errors


@pytest.mark.slow
def test_a_run_takes_names_from_startup_files_and_from_store(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    first = write_notebook(tmp_path, "--- step:a\nkept = 2\n--- step:b\n%store kept", "first.ipynb")
    assert Pipeline.open(first).run().status == "succeeded"
    (tmp_path / "ipython/profile_default/startup/00.py").write_text("given = 3")
    text = "--- step:a\nx = given\n--- step:b\n%store -r\n--- step:c\nanswer = kept * x"
    assert Pipeline.open(write_notebook(tmp_path, text, metrics=["answer"])).run().metrics == {"answer": 6}
