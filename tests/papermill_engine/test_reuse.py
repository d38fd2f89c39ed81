"""What a call reuses from earlier ones, and what it leaves in `.kale/`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import papermill
import pytest

from kale_ext import Pipeline
from support.notebooks import cell_texts, notebook_json, write_notebook
from support.papermill_runs import run_papermill

pytestmark = pytest.mark.slow


def test_an_untagged_notebook_without_ids_reuses_what_a_value_does_not_reach(tmp_path):
    content = notebook_json("""
        ---
        import hashlib
        ---
        key = hashlib.pbkdf2_hmac("sha256", b"a", b"b", 2_000_000)
        print(month, len(key))
    """)
    for cell in content["cells"]:
        del cell["id"]
    notebook = tmp_path / "old.ipynb"
    notebook.write_text(json.dumps({**content, "nbformat_minor": 4}))
    assert [run_papermill(notebook, {"month": month}).stdout for month in (1, 2)] == ["1 32\n", "2 32\n"]
    record = Pipeline.open(notebook).runs()[0]
    assert (record.parameters, sum(step.reused for step in record.steps)) == ({"month": 2}, 1)


def test_the_notebook_runs_in_the_working_directory_and_each_has_its_own_cache(tmp_path):
    notebook = write_notebook(tmp_path, "---\nimport os\nprint(os.listdir('data'))")
    for name in ("a", "b"):
        (tmp_path / name / "data" / name).mkdir(parents=True)
    assert run_papermill(notebook, folder=tmp_path / "a").stdout == "['a']\n"
    assert run_papermill(notebook.name, folder=tmp_path, cwd="b").stdout == "['b']\n"
    assert [(tmp_path / name / ".kale").exists() for name in (".", "a", "b")] == [False, True, True]


def test_a_secret_parameter_is_not_stored(tmp_path):
    text = """
        --- parameters
        password = "default"
        --- step:connect
        url = f"db://me:{password}@host"
        print(url, len(api_token))
        --- step:use
        raise ValueError(url)
    """
    ours = run_papermill(write_notebook(tmp_path, text), {"password": "hunter2ä-xyz", "api_token": "zQ~x"})
    assert (ours.stdout, ours.error.evalue) == ("db://me:hunter2ä-xyz@host 4\n", "db://me:hunter2ä-xyz@host")
    stored = b"".join(file.read_bytes() for file in (tmp_path / ".kale").rglob("*") if file.is_file())
    assert b"db://me:" in stored
    assert b"hunter2" not in stored and b"zQ~x" not in stored


def test_calls_at_once_from_threads_with_event_loops_take_turns_and_share_steps(tmp_path, monkeypatch):
    text = "--- parameters\nn = 0\n--- step:load\nrows = [1, 2]\n--- step:use\nprint(rows * n)"
    notebook = write_notebook(tmp_path, text)
    monkeypatch.chdir(tmp_path)

    async def call(n):
        return papermill.execute_notebook(notebook, None, {"n": n}, "kale", progress_bar=False)

    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(lambda n: asyncio.run(call(n)), (1, 2)))
    assert [cell_texts(each)["c2"] for each in results] == ["[1, 2]\n", "[1, 2, 1, 2]\n"]
    assert sorted(run.steps[0].status for run in Pipeline.open(notebook).runs()) == ["cached", "succeeded"]
