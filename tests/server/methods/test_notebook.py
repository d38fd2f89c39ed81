"""The methods that analyse, edit, verify or compile a notebook, and the analysis process."""

import asyncio
import signal

import pytest

from kale_ext.server.analysis_process import AnalysisError
from server.notebooks import MISSPELT, SUMS, notebook

pytestmark = pytest.mark.slow


async def test_detect_dependencies_gives_steps_and_edges(rpc, jp_serverapp):
    analysis = await rpc.result("detect_dependencies", path="sums.ipynb")
    load, add = analysis["steps"]
    assert (load["name"], load["cells"], load["outs"]) == ("load", ["c2"], ["numbers"])
    assert (add["ins"], add["parameters"], add["metrics"]) == (
        ["numbers"],
        ["factor", "label"],
        ["grand-total"],
    )
    [edge] = analysis["edges"]
    assert (edge["source"], edge["target"], edge["variables"], edge["declared"]) == (
        "load",
        "add",
        ["numbers"],
        True,
    )
    assert analysis["diagnostics"] == []
    assert jp_serverapp.kernel_manager.list_kernel_ids() == []


async def test_every_way_of_naming_a_notebook(rpc, root):
    for params in (
        {"path": "sums.ipynb"},
        {"source_notebook_path": "sums.ipynb"},
        {"source_notebook_path": str(root / "sums.ipynb")},
        {"notebook": SUMS},
        {"notebook": SUMS, "path": "not-saved-yet.ipynb"},
    ):
        assert await rpc.result("get_pipeline_metrics", **params) == {"grand-total": "grand_total"}


async def test_unsaved_work_wins_over_the_file(rpc):
    assert await rpc.result("get_pipeline_metrics", path="sums.ipynb", notebook=MISSPELT) == {}


async def test_parameters_come_with_type_and_default(rpc):
    found = await rpc.result("get_pipeline_parameters", path="sums.ipynb")
    assert found == [["factor", "int", 2], ["label", "str", "sum"]]


async def test_defaults_that_json_lacks_leave_the_reply_valid(rpc):
    content = notebook(("pipeline-parameters", "top = 1e999\nodd = '\\ud800'"), ("step:a", "print(top)"))
    assert await rpc.result("get_pipeline_parameters", notebook=content) == [
        ["top", "float", "inf"],
        ["odd", "str", "\ud800"],
    ]
    assert len((await rpc.result("detect_dependencies", notebook=content))["parameters"]) == 2


async def test_validation_is_true_or_an_error_with_diagnostics(rpc):
    assert await rpc.result("validate_notebook", path="sums.ipynb") is True
    for method in ("validate_notebook", "compile", "start_run"):
        error = await rpc.error(method, notebook=MISSPELT)
        [found] = error["data"]["diagnostics"]
        assert (error["code"], found["severity"], found["cell"], found["line"]) == (-32004, "error", "c2", 2)


async def test_a_file_that_is_no_notebook_is_named(rpc, root):
    (root / "empty.ipynb").touch()
    for name in ("empty.ipynb", "absent.ipynb"):
        error = await rpc.error("detect_dependencies", path=name)
        assert error["code"] == -32003
        assert name in error["message"]


async def test_compile_writes_below_the_root_and_takes_overrides(rpc, root):
    for method in ("compile", "compile_notebook"):
        overrides = {"pipeline_name": "renamed"}
        package = await rpc.result(method, path="sums.ipynb", notebook_metadata_overrides=overrides)
        assert package["pipeline_package_path"].startswith(".kale/")
        assert "name: renamed" in (root / package["pipeline_package_path"]).read_text()
        assert (root / package["script_path"]).read_text() == package["script_content"]
        assert package["pipeline_metadata"]["pipeline_name"] == "renamed"


async def test_compilations_at_the_same_time_do_not_mix(rpc, root):
    def compile_as(name):
        return rpc.result("compile", path="sums.ipynb", notebook_metadata_overrides={"pipeline_name": name})

    names = ["first", "second", "third"]
    together = await asyncio.gather(*map(compile_as, names))
    for name, package in zip(names, together, strict=True):
        text = (root / package["pipeline_package_path"]).read_text()
        assert [other for other in names if f"name: {other}" in text] == [name]


async def test_compile_into_a_file_names_the_cause(rpc):
    error = await rpc.error("compile", path="sums.ipynb", directory="sums.ipynb/below")
    assert error["code"] in (-32602, -32005)
    assert "is not a writable folder" in error["message"]


async def test_jupyter_answers_while_an_analysis_is_busy(rpc, workspace, jp_fetch):
    await rpc.result("detect_dependencies", path="sums.ipynb")
    workspace.analysis.process.send_signal(signal.SIGSTOP)
    try:
        analysis = asyncio.ensure_future(rpc.result("detect_dependencies", path="sums.ipynb"))
        assert (await jp_fetch("api", "contents", "sums.ipynb")).code == 200
        assert await rpc.result("list_runs", path="sums.ipynb") == []
        assert not analysis.done()
    finally:
        workspace.analysis.process.send_signal(signal.SIGCONT)
    assert len((await analysis)["steps"]) == 2


async def test_an_analysis_that_hangs_is_stopped_and_the_next_one_works(rpc, workspace, monkeypatch):
    await rpc.result("detect_dependencies", path="sums.ipynb")
    hung = workspace.analysis.process
    hung.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(workspace.analysis, "timeout", 0.1)
        assert "was stopped" in (await rpc.error("detect_dependencies", path="sums.ipynb"))["message"]
    assert hung.returncode == -signal.SIGKILL
    assert len((await rpc.result("detect_dependencies", path="sums.ipynb"))["steps"]) == 2


async def test_a_fault_in_the_analysis_process_comes_back_with_its_traceback(workspace, root):
    with pytest.raises(AnalysisError, match=r"(?s)Traceback.*TypeError"):
        await workspace.analysis.call(divmod, workspace.root, 1)


async def test_split_proposes_tags_and_writes_only_where_asked(rpc, root):
    untagged = notebook(("", "import math"), ("other", "score = math.sqrt(2)"))
    proposal = await rpc.result("split", notebook=untagged)
    assert proposal["tags"] == {"c1": ["imports"], "c2": ["other", "step:prepare_data"]}
    assert [path.name for path in root.glob("*.ipynb")] == ["sums.ipynb"]
    await rpc.result("split", notebook=untagged, output="tagged.ipynb")
    assert (await rpc.result("detect_dependencies", path="tagged.ipynb"))["steps"] == proposal["steps"]


async def test_verify(rpc):
    verdict = await rpc.result("verify", path="sums.ipynb")
    assert (verdict["same"], verdict["differences"]) == (True, [])


async def test_tagging_one_cell_of_an_untagged_notebook_keeps_the_steps_on_show(rpc):
    content = notebook(("", "import math"), ("", "x = math.pi"), ("", "print(x)"))
    shown = await rpc.result("inspect_notebook", notebook=content)
    assert (
        [cell["id"] for cell in shown["cells"] if cell["proposed"]] == list(shown["proposal"]["tags"]) != []
    )

    edit = await rpc.result("tag_cell", notebook=content, cell="c3", kind="step", name="show")
    assert edit["tags"] == shown["proposal"]["tags"] | {"c3": ["step:show"]}


async def test_a_file_of_another_kind_is_replaced_only_by_force(rpc, root):
    for name in ("util.py", "sums.pipeline.py"):
        (root / name).write_text("mine = 1\n")
    for method, params in [
        ("split", {"output": "util.py"}),
        ("start_run", {"output": "util.py"}),
        ("compile", {"directory": "."}),
    ]:
        assert "force" in (await rpc.error(method, path="sums.ipynb", **params))["message"]
    assert (root / "util.py").read_text() == (root / "sums.pipeline.py").read_text() == "mine = 1\n"
    await rpc.result("split", path="sums.ipynb", output="util.py", force=True)
    assert "grand_total" in (root / "util.py").read_text()
