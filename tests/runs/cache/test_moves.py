"""A project that is moved, copied or cloned: what is reused, and what must run again."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from kale_ext.worker.tracing.routes import Route, Routes
from support.environments import make_environment, site_packages
from support.memory_executor import Simulation
from support.paths import KALE_EXT
from support.project_fixtures import Project

pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="On Windows every step of a moved folder runs."
)


@pytest.fixture
def old(tmp_path):
    (folder := tmp_path / "old" / "first").mkdir(parents=True)
    return Project(folder)


def copy_of(project, name="second"):
    """A copy of the folder above the notebook's, one level deeper, with new times and inodes."""
    root = project.folder.parent
    new = shutil.copytree(root, root.with_name("deep") / "new", symlinks=True, copy_function=shutil.copy)
    return Project((new / project.folder.name).rename(new / name))


@pytest.mark.slow
@pytest.mark.usefixtures("watch_mode")
def test_relative_names_are_checked_and_written_in_the_new_place(old, tmp_path):
    (tmp_path / "fixed.txt").write_text("fixed")
    old.write(f"""
        --- file:../data/a.txt
        one
        --- file:../src/shared.py
        def number(): return 1
        --- file:own.py
        def number(): return 2
        --- imports
        import sys
        sys.path.append("../src")
        import own, shared
        --- step:write
        for name in ("inside.txt", "../beside.txt"):
            with open(name, "w") as file:
                file.write(str(own.number()))
        --- step:read
        print(open("../data/a.txt").read().strip(), open("{tmp_path}/fixed.txt").read())
        --- step:module
        print(shared.number())
    """).run()
    for name in ("inside.txt", "../beside.txt"):
        (old.folder / name).unlink()
    new = copy_of(old)
    (old.folder / "../data/a.txt").write_text("only the old copy has changed")
    assert (new.run(), new.printed) == ({}, "one fixed\n1")
    for name in ("inside.txt", "../beside.txt"):
        assert ((new.folder / name).read_text(), (old.folder / name).exists()) == ("2", False)
    (new.folder / "../data/a.txt").write_text("two")
    (new.folder / "../src/shared.py").write_text("def number(): return 3")
    assert (set(new.run()), new.printed) == ({"read", "module"}, "two fixed\n3")


USES = {
    "getcwd": "print(len(os.getcwd()))",
    "name": "print(Path.cwd().name)",
    "magic": "here = %pwd\nprint(len(here))",
    "program": "!pwd | wc -c",
    "function": "print(depth())",
    "module": "print(len(own.where()))",
    "literal": "print(open('OLD/a.txt').read())",
    "computed": "print(open(os.sep.join(WORDS + ['a.txt'])).read())",
    "link": "print(open('link').read())",
    "by_name": "print(os.path.exists('../first/a.txt'))",
    "proc": "print(os.path.exists('/proc/self/cwd') and len(os.readlink('/proc/self/cwd')))",
    "library": "print(repr(own))",
    "repr": "print(len(f'{plain}'))",
    "variables": "print(max(len(str(each)) for each in vars(plain).values() if isinstance(each, str)))",
    "code": "print(len(repr(plain.number.__code__)))",
    "database": "import sqlite3\ndb = sqlite3.connect('a.db')\n"
    "print(db.execute('select length(file) from pragma_database_list').fetchall())\ndb.close()",
    "trace": "import traceback\nprint(len(traceback.format_exc()))",
    "spec": "import importlib.util\nprint(len(importlib.util.find_spec('own').origin))",
    "frame": "import inspect, other\nprint(len(inspect.getframeinfo(other.frame()).filename))",
}


@pytest.mark.slow
def test_each_use_of_the_absolute_path_runs_again(old):
    steps = "".join(f"--- step:{name}\n{code}\n" for name, code in USES.items())
    steps = steps.replace("OLD", str(old.folder)).replace("WORDS", repr(str(old.folder).split(os.sep)))
    (old.folder / "link").symlink_to(old.folder / "a.txt")
    old.write(
        "--- file:a.txt\nold\n--- file:own.py\ndef where(): return __file__\n"
        "--- file:plain.py\ndef number(): return 1\n--- file:a.db\n"
        "--- file:other.py\ndef frame(): return __import__('sys')._getframe()\n"
        "--- imports\nimport os, own, plain\nfrom pathlib import Path\n"
        "--- functions\ndef depth(): return len(Path().resolve().parts)\n"
        f"--- step:plain\nprint(open('a.txt').read())\n{steps}"
    ).run()
    new = copy_of(old)
    (old.folder / "a.txt").write_text("edited")
    reasons, printed = new.run(), new.printed
    assert reasons.keys() == USES.keys()
    assert (
        reasons["getcwd"]
        == "the notebook's folder was moved, and it asks for the absolute path of its folder"
    )
    # Below the shell command, the `__file__` in own.py would be reason enough for any step.
    assert [name for name, reason in reasons.items() if "__file__" in reason] == ["module"]
    new.run(cache=False)
    assert printed == new.printed


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["sys.path.insert(0, os.path.abspath('..'))", "os.chdir('OLD/..')"])
def test_a_shared_cell_that_fixes_a_path_counts_for_all_steps(old, setup):
    old.write(f"""
        --- file:../own.py
        def number(): return 1
        --- imports
        import os, sys
        {setup.replace("OLD", str(old.folder))}
        import own
        --- step:a
        pass
        --- step:b
        print(own.number())
    """).run()
    new = copy_of(old)
    (new.folder / "../own.py").write_text("def number(): return 2")
    assert "b" in new.run()
    assert new.printed == ("1" if "chdir" in setup else "2")


@pytest.mark.slow
def test_slow_statements_are_reused_unless_they_use_the_path(old):
    old.write("""
        --- file:../a.txt
        one
        --- step:a
        import os, time
        def slow(function):
            time.sleep(0.4)
            return function()
        text = slow(lambda: open("../a.txt").read().strip())
        size = slow(lambda: len(os.getcwd()))
        print(text, size)
    """).run()
    new = copy_of(old)
    (old.folder / "../a.txt").unlink()
    new.run()
    assert (new.record.steps[0].reused, new.printed) == (1, f"one {len(str(new.folder))}")


@pytest.mark.slow
def test_the_ci_recipe_on_a_fresh_machine(old, tmp_path):
    """Each job has another folder, home, virtual environment and run id, and only the key in common."""
    old.write("--- file:a.txt\none\n--- step:a\nimport tool\nprint(tool.name, open('a.txt').read())")

    def job(number, key, source="name = 'x'"):
        home = tmp_path / f"home{number}"
        folder = shutil.copytree(old.folder, home / "work", copy_function=shutil.copy)
        python = make_environment(folder / ".venv")
        (site_packages(python) / "tool.py").write_text(source)
        (spec := home / "jupyter/kernels/python3").mkdir(parents=True)
        (spec / "kernel.json").write_text(json.dumps({"argv": [str(python), "-m", "ipykernel_launcher"]}))
        (home / "key").write_text(key)
        (home / "key").chmod(0o600)
        if number:
            with tarfile.open(tmp_path / "cache.tar") as archive:
                archive.extractall(folder, filter="tar")
        variables = {"HOME": home, "PWD": folder, "GITHUB_RUN_ID": number, "KALE_EXT_KEY_FILE": home / "key"}
        variables["JUPYTER_PATH"] = home / "jupyter"
        command = [KALE_EXT, "run", "notebook.ipynb", "--json"]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        record = json.loads(subprocess.check_output(command, cwd=folder, env=environment))
        if not number:
            with tarfile.open(tmp_path / "cache.tar", "w") as archive:
                archive.add(folder / ".kale", ".kale")
        shutil.rmtree(home)
        return record["steps"][0]

    assert job(0, "a" * 64)["status"] == "succeeded"
    assert job(1, "a" * 64)["status"] == "cached"
    assert "an installed file changed" in job(2, "a" * 64, "name = 'y'")["reason"]
    assert "not signed as yours" in job(3, "b" * 64)["reason"]


@pytest.mark.parametrize(
    ("name", "path", "route"),
    [
        ("../data/a", "data/a", Route.RELATIVE),
        ("near/a", "data/a", Route.RELATIVE),
        ("far/a", "data/a", Route.ABSOLUTE),
        ("ROOT/data/a", "data/a", Route.ABSOLUTE),
        ("ROOT/project/../data/a", "data/a", Route.BOTH),
        ("../project/a", "project/a", Route.BOTH),
    ],
)
def test_the_route_of_a_name(tmp_path, name, path, route):
    (folder := tmp_path / "project").mkdir()
    (folder / "near").symlink_to("../data")
    (folder / "far").symlink_to(tmp_path / "data")
    routes = Routes(str(folder))
    routes.note(str(folder), name.replace("ROOT", str(tmp_path)))
    assert routes.of([str(tmp_path / path)]) == [route]


def test_a_name_that_a_library_expands_is_relative_in_that_statement_only(tmp_path):
    routes, path = Routes(str(tmp_path)), str(tmp_path / "a")
    routes.note_expanded(str(tmp_path), "a", "line 1")
    routes.note("", path, "line 1")
    assert routes.of([path]) == [Route.RELATIVE]
    routes.note("", path, "line 2")
    assert routes.of([path]) == [Route.BOTH]


def test_on_another_machine_only_the_steps_that_ask_about_it_run(tmp_path, monkeypatch):
    sim = Simulation(tmp_path)
    sim.write(
        "--- imports\nfrom platform import node\n--- step:plain\na = 1\n"
        "--- step:host\nimport socket\nb = socket.gethostname()\n--- step:node\nc = node()"
    ).run()
    monkeypatch.setattr("platform.node", lambda: "another")
    assert sim.misses() == {"host": "folder", "node": "folder"}
