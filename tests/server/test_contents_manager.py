"""RPC serves what Jupyter's contents manager serves."""

import json

import pytest

from kale_ext.server.method_table import METHODS
from kale_ext.server.path_guard import OutsideRootError, ServerRoot
from server.notebooks import SUMS, notebook, save
from support.kfp_server import isolate

pytestmark = pytest.mark.slow

ENABLED = {"ServerApp": {"jpserver_extensions": {"kale_ext": True}}}
REFUSED = -32002


def some_value(schema):
    return {} if schema.get("type") == "object" else schema.get("enum", ["x"])[0]


async def test_no_method_takes_a_hidden_notebook(rpc, root, monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    save(root / ".private/sums.ipynb", SUMS)
    for name, method in METHODS.items():
        schema = method.params.json_schema()
        # get_custom_links takes a path, as in Kale, and does not use it.
        if "path" in schema["properties"] and name != "get_custom_links":
            needed = {key: schema["properties"][key] for key in schema.get("required", ())}
            params = {key: some_value(each) for key, each in needed.items()}
            error = await rpc.error(name, **params | {"path": ".private/sums.ipynb"})
            assert error["code"] == REFUSED, (name, error)


async def test_nothing_hidden_is_written_included_or_packed(rpc, root):
    save(root / ".private/sums.ipynb", SUMS)
    (root / ".env").write_text("A=1")
    await rpc.run(path="sums.ipynb")
    for method, params in [
        ("split", {"output": ".private/tagged.ipynb"}),
        ("split", {"output": ".env", "force": True}),
        ("split", {"output": ".kale/tagged.ipynb"}),
        ("start_run", {"output": ".out.ipynb"}),
        ("start_run", {"engine": "dask", "store": ".private"}),
        ("compile", {"directory": ".private"}),
        ("compile", {"directory": ".private/.kale"}),
        ("compile", {"notebook_metadata_overrides": {"output_path": ".private"}}),
        ("compile", {"notebook_metadata_overrides": {"files": [".private/*"]}}),
        ("collect_evidence", {"directory": ".evidence"}),
        ("upload_pipeline", {"pipeline_package_path": ".private/package.yaml"}),
    ]:
        assert (await rpc.error(method, path="sums.ipynb", **params))["code"] == REFUSED, (method, params)
    content = notebook(("notebook:other", ""))
    content["cells"][0]["metadata"]["notebook_path"] = ".private/sums.ipynb"
    found = json.dumps(await rpc.result("detect_dependencies", notebook=content))
    assert "allow_hidden" in found
    assert "grand_total" not in found


async def test_our_own_store_is_served_but_not_a_link_from_it_to_a_hidden_file(rpc, root):
    run = await rpc.run(path="sums.ipynb")
    assert run["id"] in await rpc.result("get_report_page", path="sums.ipynb")
    (root / ".env").write_text("A=1")
    for log in (root / ".kale").rglob("stdout.log"):
        log.unlink()
        log.symlink_to(root / ".env")
    error = await rpc.error("get_step_log", path="sums.ipynb", run_id=run["id"], step="add")
    assert error["code"] == REFUSED


@pytest.mark.parametrize("jp_server_config", [ENABLED | {"ContentsManager": {"allow_hidden": True}}])
async def test_hidden_notebooks_are_served_where_jupyter_serves_them(rpc, root):
    save(root / ".private/sums.ipynb", SUMS)
    assert await rpc.result("validate_notebook", path=".private/sums.ipynb") is True
    assert await rpc.result("list_runs", path=".private/sums.ipynb") == []


class TestARootOfTheContentsManagersOwn:
    @pytest.fixture
    def jp_server_config(self, jp_root_dir):
        save(jp_root_dir / ".served/inner.ipynb", SUMS)
        return ENABLED | {"FileContentsManager": {"root_dir": str(jp_root_dir / ".served")}}

    async def test_it_counts_and_may_itself_be_hidden(self, rpc):
        assert await rpc.result("validate_notebook", path="inner.ipynb") is True
        assert (await rpc.error("validate_notebook", path="../sums.ipynb"))["code"] == REFUSED


def test_going_up_from_a_link_does_not_reach_a_hidden_folder(tmp_path):
    (tmp_path / ".private/data").mkdir(parents=True)
    (tmp_path / "data").symlink_to(".private/data")
    root = ServerRoot(tmp_path)
    assert root.locate("data/a.ipynb", "It") == tmp_path / "data/a.ipynb"  # Jupyter serves this too.
    with pytest.raises(OutsideRootError, match="hidden"):
        root.locate("data/../a.ipynb", "It")
