"""Who may call what, and on which files."""

import json

import pytest
from jupyter_server.auth import Authorizer

from kale_ext.diagnosis.diagnose import rules_file_of
from kale_ext.server.method_table import METHODS
from kale_ext.server.path_guard import ServerRoot
from server.notebooks import SUMS, notebook, save
from support.kfp_server import isolate

WRITING = {"collect_evidence", "compile", "compile_notebook", "split", "gc", "label_run", "delete_run"}
WRITING |= {"check_settings"}
EXECUTING = {"start_run", "cancel_run", "verify", "preview_run", "submit", "upload_pipeline", "run_pipeline"}
EXECUTING |= {"create_experiment", "cancel_cluster_run", "change_schedule"}
EXECUTING |= {
    "sweep",
    "start_sweep",
    "cancel_sweep",
    "check_resume",
    "watch_cell_outputs",
    "plan_restore",
    "set_hash_seed",
}
EXECUTING |= {"export_variable", "export_reader_report"}
EXECUTING |= {"submit_katib", "create_katib_experiment", "stop_katib_experiment", "delete_katib_experiment"}


@pytest.fixture
def outside(root):
    """A folder beside the root, and `door`, a link in the root that leads to it."""
    folder = save(root.parent / "outside" / "private.ipynb", SUMS).parent
    (root / "door").symlink_to(folder)
    yield folder
    assert [file.name for file in folder.iterdir()] == ["private.ipynb"]
    assert json.loads((folder / "private.ipynb").read_text()) == SUMS


async def test_a_caller_who_is_not_signed_in_is_refused(http_server_client, jp_serverapp, jp_base_url):
    jp_serverapp.web_app.settings["disable_check_xsrf"] = True  # so that only the sign-in can be the cause
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "rpc.discover"})
    for token, status in (("wrong", 403), ("", 403), (jp_serverapp.identity_provider.token, 200)):
        headers = {"Authorization": f"token {token}"} if token else {}
        response = await http_server_client.fetch(
            f"{jp_base_url}kale/rpc", method="POST", body=body, headers=headers, raise_error=False
        )
        assert response.code == status
    for verb in ("GET", "HEAD", "OPTIONS", "DELETE", "PUT", "PATCH"):
        response = await http_server_client.fetch(
            f"{jp_base_url}kale/rpc", method=verb, raise_error=False, allow_nonstandard_methods=True
        )
        assert response.code == 403, verb


@pytest.mark.parametrize(
    ("denied", "refused"),
    [("write", WRITING), ("execute", EXECUTING), ("read", set(METHODS) - WRITING - EXECUTING)],
)
async def test_the_authorizer_is_asked_for_each_method_of_a_batch(
    rpc, jp_serverapp, denied, refused, monkeypatch, tmp_path
):
    isolate(monkeypatch, tmp_path)

    class AllButOne(Authorizer):
        async def is_authorized(self, handler, user, action, resource):
            return resource == "kale" and action != denied

    jp_serverapp.web_app.settings["authorizer"] = AllButOne()
    call = {"jsonrpc": "2.0", "params": {"unknown": 1}}  # So that those which are allowed ask no cluster
    replies = await rpc.reply([call | {"id": name, "method": name} for name in METHODS])
    assert {reply["id"] for reply in replies if reply.get("error", {}).get("code") == -32001} == refused


@pytest.mark.slow
async def test_no_notebook_outside_the_root_is_read(rpc, root, outside):
    (root / "linked.ipynb").symlink_to(outside / "private.ipynb")
    for path in (
        "../outside/private.ipynb",
        str(outside / "private.ipynb"),
        "door/private.ipynb",
        "door/../outside/private.ipynb",
        "linked.ipynb",
        ".",
    ):
        for method in (
            "detect_dependencies",
            "compile",
            "split",
            "verify",
            "start_run",
            "list_runs",
            "diagnose",
            "collect_evidence",
            "check_sweep",
            "start_sweep",
            "list_sweeps",
            "get_trial_table",
            "submit",
            "ping",
        ):
            assert (await rpc.error(method, path=path))["code"] == -32002, (method, path)


@pytest.mark.slow
async def test_nothing_is_written_outside_the_root(rpc, outside):
    await rpc.run(path="sums.ipynb")
    for place in ("../outside", str(outside), "door"):
        for method, params in [
            ("compile", {"path": "sums.ipynb", "directory": place}),
            ("split", {"path": "sums.ipynb", "output": f"{place}/tagged.ipynb"}),
            ("compile", {"path": "sums.ipynb", "notebook_metadata_overrides": {"output_path": place}}),
            ("compile", {"notebook": notebook(("step:a", "x = 1"), output_path=place)}),
            ("compile", {"notebook": SUMS, "path": f"{place}/new.ipynb"}),
            ("collect_evidence", {"path": "sums.ipynb", "directory": f"{place}/evidence"}),
            ("start_run", {"path": "sums.ipynb", "output": f"{place}/private.ipynb"}),
            ("export_variable", {"path": "sums.ipynb", "name": "total", "output": f"{place}/total.json"}),
            ("export_reader_report", {"path": "sums.ipynb", "output": f"{place}/report.html"}),
        ]:
            assert (await rpc.error(method, **params))["code"] == -32002, (method, params)


@pytest.mark.parametrize("method", ["start_run", "preview_run", "start_sweep", "verify"])
async def test_a_dask_store_stays_within_the_root(rpc, outside, method):
    for store in ("../outside", str(outside), "door/values", f"file://{outside}"):
        error = await rpc.error(method, path="sums.ipynb", engine="dask", store=store)
        assert error["code"] == -32002, store


async def test_a_pipelines_store_stays_within_the_root(rpc, outside):
    for store in ("../outside", str(outside), "door/values", f"file://{outside}"):
        assert (await rpc.error("submit", path="sums.ipynb", store=store))["code"] == -32002, store


@pytest.mark.parametrize("link", [".kale", ".kale/runs", ".kale/blobs"])
async def test_a_linked_store_does_not_lead_outside(rpc, root, outside, link):
    (root / link).parent.mkdir(exist_ok=True)
    (root / link).symlink_to(outside)
    for method in ("start_run", "list_runs"):
        assert (await rpc.error(method, path="sums.ipynb"))["code"] == -32002


@pytest.mark.slow
async def test_compiling_again_does_not_write_through_links(rpc, root, outside):
    package = await rpc.result("compile", path="sums.ipynb")
    for key in ("pipeline_package_path", "script_path"):
        (root / package[key]).unlink()
        (root / package[key]).symlink_to(outside / "private.ipynb")
    await rpc.reply({"jsonrpc": "2.0", "id": 1, "method": "compile", "params": {"path": "sums.ipynb"}})
    assert json.loads((outside / "private.ipynb").read_text()) == SUMS


@pytest.mark.slow
async def test_a_pipeline_name_is_not_a_path(rpc, outside):
    overrides = {"pipeline_name": str(outside / "escaped")}
    params = {"path": "sums.ipynb", "notebook_metadata_overrides": overrides}
    await rpc.reply({"jsonrpc": "2.0", "id": 1, "method": "compile", "params": params})
    assert not list(outside.glob("escaped*"))


@pytest.mark.slow
async def test_a_linked_log_is_not_read(rpc, root, outside):
    run = await rpc.run(path="sums.ipynb")
    for log in (root / ".kale").rglob("stdout.log"):
        log.unlink()
        log.symlink_to(outside / "private.ipynb")
    error = await rpc.error("get_step_log", path="sums.ipynb", run_id=run["id"], step="add")
    assert error["code"] == -32002


@pytest.mark.slow
async def test_rules_and_references_do_not_lead_outside(rpc, root, outside):
    await rpc.run(path="sums.ipynb")
    rules_file_of(root).symlink_to(outside / "private.ipynb")
    for method in ("diagnose", "collect_evidence"):
        assert (await rpc.error(method, path="sums.ipynb"))["code"] == -32002
    for place in ("../outside", str(outside), "door"):
        content = notebook(("notebook:other", ""))
        content["cells"][0]["metadata"]["notebook_path"] = f"{place}/private.ipynb"
        found = await rpc.result("detect_dependencies", notebook=content)
        assert "outside the server's root" in json.dumps(found["diagnostics"])
        assert "grand_total" not in json.dumps(found)


@pytest.mark.slow
async def test_names_that_are_no_file_names_are_wrong_parameters(rpc):
    assert (await rpc.error("detect_dependencies", path="a\0.ipynb"))["code"] == -32602
    assert (await rpc.error("watch_run", path="sums.ipynb", run_id="../../x"))["code"] == -32602


@pytest.mark.slow
async def test_links_within_the_root_work(rpc, root):
    (root / "alias.ipynb").symlink_to("sums.ipynb")
    assert await rpc.result("validate_notebook", path="alias.ipynb") is True


def test_the_root_itself_may_be_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    root = ServerRoot(tmp_path / "link")
    assert root.locate("a/b.ipynb", "It") == tmp_path / "link" / "a" / "b.ipynb"
    assert root.relative(tmp_path / "real" / "a.yaml") == "a.yaml"
