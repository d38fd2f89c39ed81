"""What each method of the table may do. A new method is covered without a change here."""

import json
import os
import subprocess
import sys
from functools import cache

import pytest
from jupyter_server.auth import Authorizer

from kale_ext.server.analysis_process import AnalysisProcess
from kale_ext.server.method_table import METHODS
from kale_ext.server.methods.kubeflow import ServerParams
from server.notebooks import notebook, save
from support.kfp_server import isolate, kfp_server

pytestmark = pytest.mark.slow

FORBIDDEN, OUTSIDE = -32001, -32002
MARK = "open(__import__('os').environ['TELLTALE'], 'a').write('ran')"
TELLING = notebook(
    ("imports", f"import helper\n{MARK}"),
    ("pipeline-parameters", "factor = 2"),
    ("step:load", f"numbers = [1, 2, 3] * 99\n{MARK}"),
    ("step:add", "total = sum(numbers) * factor"),
    ("pipeline-metrics", "print(total)"),
    pipeline_description=f"'''\"\"\"\n{MARK}\n#",
    katib_metadata={
        "parameters": [{"name": "factor", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "2"}}],
        "objective": {"type": "maximize", "objectiveMetricName": "total"},
        "algorithm": {"algorithmName": "grid"},
        "maxTrialCount": 1,
    },
)
VALUES = {"path": "telling.ipynb", "step": "add", "name": "total", "cell": "c3", "kind": "skip", "title": "x"}
VALUES |= {"parameters": {"factor": 3}, "values": {"factor": {"text": "3"}}}
ANY_ID = "20200101-000000-abcdef"


@cache
def schema_of(name):
    return METHODS[name].params.json_schema(by_alias=False)


def fields_of(name):
    return schema_of(name).get("properties", {})


def call_of(name, **values):
    """A request with all that the method requires, and with those of `values` that it takes."""
    required = schema_of(name).get("required", [])
    given = VALUES | values
    params = {key: given.get(key, ANY_ID) for key in fields_of(name) if key in {*required, *values, "path"}}
    if name == "fix_problem":
        params["kind"] = "setting"
    if "change" in params:
        params["change"] = "delete"
    return {"jsonrpc": "2.0", "id": name, "method": name, "params": params}


async def codes(rpc, names, **values):
    """Call each method, and return by its name the code of its error, or None."""
    replies = await rpc.reply([call_of(name, **values) for name in names])
    return {reply["id"]: reply.get("error", {}).get("code") for reply in replies}


def methods_that_may(*actions):
    return [name for name, method in METHODS.items() if method.action in actions]


def state_of(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in folder.rglob("*")}


@pytest.fixture
def mark(root, monkeypatch, tmp_path):
    """The file that any of the notebook's code, or of the modules beside it, writes."""
    isolate(monkeypatch, tmp_path)
    mark = tmp_path / "ran"
    monkeypatch.setenv("TELLTALE", str(mark))
    save(root / "telling.ipynb", TELLING)
    (root / "helper.py").write_text(MARK)
    return mark


def plant_modules(folder):
    for name in ("json", "typing", "argparse", "ast", "pathlib", "yaml", "kfp", "pydantic", "sitecustomize"):
        (folder / f"{name}.py").write_text(MARK)


async def swept(rpc, mark):
    """Run a sweep, and return the ids of the sweep, its trial and its run."""
    sweep = await rpc.result("sweep", path="telling.ipynb")
    mark.unlink()
    return {"sweep_id": sweep["id"], "trial": sweep["trials"][0]["name"], "run_id": sweep["trials"][0]["run"]}


async def test_reading_changes_nothing_and_writing_runs_nothing(rpc, workspace, root, mark, monkeypatch):
    past = await swept(rpc, mark)
    plant_modules(root)
    monkeypatch.chdir(root)
    monkeypatch.setenv("KALE_EXT_KEY_FILE", str(root / "key"))  # So the results are someone else's.
    await workspace.analysis.close()
    workspace.analysis = AnalysisProcess(workspace.limits.analysis_timeout)  # It starts among those modules.
    await rpc.result("validate_notebook", path="telling.ipynb")
    before = state_of(root)
    started = []
    with monkeypatch.context() as watching:
        watching.setattr(
            subprocess.Popen, "_execute_child", lambda _, command, *rest: started.append(command)
        )
        found = await codes(rpc, methods_that_may("read"), **past, run_ids=[past["run_id"]])
    assert (state_of(root), started) == (before, [])
    # Only those that lack a cluster, and the one that would load a foreign run, did not do their work.
    local = [name for name in found if not {"namespace", "pipeline_metadata"} & fields_of(name).keys()]
    assert [name for name in local if found[name]] == ["get_loading_code"]

    writing = {METHODS[name].summary: name for name in methods_that_may("write")}.values()  # Aliases once
    deleting_last = sorted(writing, key=lambda name: name == "delete_run")
    assert not any((await codes(rpc, deleting_last, **past)).values())
    assert not mark.exists()


def test_the_command_runs_no_module_of_its_folder(root, mark):
    plant_modules(root)
    command = [sys.executable, "-m", "kale_ext", "check", "telling.ipynb"]
    assert subprocess.run(command, cwd=root, capture_output=True).returncode == 0
    assert not mark.exists()


async def test_a_host_that_the_caller_names_needs_execute(rpc, root, mark, jp_serverapp, monkeypatch):
    class NoExecuting(Authorizer):
        def is_authorized(self, handler, user, action, resource):
            return action != "execute"

    jp_serverapp.web_app.settings["authorizer"] = NoExecuting()
    names = [name for name in methods_that_may("read", "write") if "path" in fields_of(name)]
    asking = {name for name in names if ServerParams.model_fields.keys() <= fields_of(name).keys()}
    with kfp_server() as server:
        named = {"kfp_host": server.url}
        save(root / "named.ipynb", notebook(("step:a", "x = 1"), **named))
        for values in ({"path": "named.ipynb"}, {"pipeline_metadata": named}):
            found = await codes(
                rpc, [n for n in names if n in asking or METHODS[n].action == "read"], **values
            )
            assert {name for name in found if found[name] == FORBIDDEN} == asking - {"get_custom_links"}
        assert server.requests == []
        monkeypatch.setenv("KF_PIPELINES_ENDPOINT", server.url)
        assert await rpc.result("list_experiments", path="named.ipynb") == []


async def test_no_method_takes_a_path_outside_the_root(rpc, root, mark):
    save(root.parent / "outside" / "private.ipynb", TELLING)
    (root / "door").symlink_to(root.parent / "outside")
    names = [name for name in METHODS if "path" in fields_of(name) and name != "get_custom_links"]
    for path in ("../outside/private.ipynb", "door/private.ipynb"):
        assert await codes(rpc, names, path=path) == dict.fromkeys(names, OUTSIDE)


async def test_no_link_below_the_store_is_followed_out_of_the_root(rpc, root, mark, tmp_path, monkeypatch):
    """Each kind of file and folder in turn is moved outside, and a link takes its place."""
    past = await swept(rpc, mark)
    (root / ".kale" / "lessons").mkdir(exist_ok=True)
    (root / ".kale" / "lessons" / "telling.ipynb.json").write_text("{}")
    outside = tmp_path / "outside"
    opened = []
    kinds = {
        (len(p.parts), p.relative_to(root).parts[:2], p.suffix and p.name): p for p in root.glob(".kale/**/*")
    }

    def watch(event, arguments):
        is_use = watching and event == "open" and isinstance(arguments[0], str | os.PathLike)
        if is_use and os.path.realpath(arguments[0]).startswith(str(outside)):
            opened.append(arguments[0])

    watching = [True]
    sys.addaudithook(watch)  # It cannot be removed, only silenced.
    for method in METHODS.values():
        monkeypatch.setattr(method, "in_analysis_process", False)  # So that the hook sees it
    names = [
        name
        for name in methods_that_may("read")
        if {"path"} == {"path", "pipeline_metadata"} & fields_of(name).keys()
    ]
    try:
        for path in kinds.values():
            path.rename(outside)
            path.symlink_to(outside)
            await codes(rpc, names, **past)
            guards = ["gc"] if "runs" in path.parts else ["gc", "start_run", "preview_run", "start_sweep"]
            assert set((await codes(rpc, guards)).values()) == {OUTSIDE}, path
            assert not opened, path
            path.unlink()
            outside.rename(path)
    finally:
        watching.clear()


async def test_nothing_outside_the_root_gets_into_a_package(rpc, root, mark):
    outside = root.parent / "outside"
    outside.mkdir()
    (outside / "module.py").write_text("import psutil\nopen('hidden-name.txt')")
    (outside / "password-of-ann.txt").write_text("x")
    (root / "hidden-name.txt").write_text("x")
    (root / "linked.py").symlink_to(outside / "module.py")
    content = notebook(("step:a", "import glob, linked\nprint(glob.glob('../outside/*.txt'))"))
    package = await rpc.result("compile", notebook=content)
    assert not package["files"]
    assert [word for word in ("hidden-name", "of-ann") if word in json.dumps(package)] == []
    listed = {"files": ["linked.py"]}
    error = await rpc.error("compile", notebook=content, notebook_metadata_overrides=listed)
    assert "outside the server's root" in error["message"]
