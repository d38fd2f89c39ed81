"""The reader's report, from `run --output` and from `report --reader`."""

import json
import subprocess

import pytest

from kale_ext import Pipeline
from kale_ext.model.errors import UsageError
from support.notebooks import write_notebook
from support.paths import KALE_EXT

pytestmark = pytest.mark.slow

NOTEBOOK = """
--- markdown
# Sales & *costs*
![logo](logo.png)
--- parameters
fail = False
api_token = "none"
--- step:load
import warnings
hidden_name = 41
warnings.warn(str(hidden_name))
print("<b>total", hidden_name + 1)
--- remove_output
print("draft" + "1")
--- Remove-Cell
print("draft" + "2")
--- step:show
print("key", api_token)
--- step:check
if fail: raise ValueError(f"bad {hidden_name}")
"""


def test_the_page_has_text_and_outputs_and_no_code(tmp_path):
    notebook = write_notebook(tmp_path, NOTEBOOK)
    (tmp_path / "logo.png").write_bytes(b"\x89PNG")
    token = "tok-4f9a8b7c6d5e"
    good = Pipeline.open(notebook).run({"api_token": token})
    words = ["run", notebook, "-p", "fail=true", "-p", f"api_token={token}", "--output", "r.html", "--json"]
    done = subprocess.run([KALE_EXT, *words], cwd=tmp_path, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["steps"][0]["status"]) == (1, "cached")
    failed = (tmp_path / "r.html").read_text()
    assert "The run failed in step 'check'. ValueError: bad 41" in failed

    write_notebook(tmp_path, NOTEBOOK.replace("Sales", "Edited"))
    words = ["report", notebook, "--reader", "--run", good.id, "-o", "r.html"]
    subprocess.run([KALE_EXT, *words], cwd=tmp_path, check=True)
    past = (tmp_path / "r.html").read_text()
    assert "incomplete" not in past
    for page in (failed, past):
        for text in ("<title>Sales &amp; costs<", "&lt;b&gt;total 42", "key [secret]", "data:image/png"):
            assert text in page
        for text in ("hidden_name", "draft", token, "<script", "http"):
            assert text not in page


@pytest.mark.parametrize(("name", "message"), [("site.html", "is not a reader's report"), ("r.pdf", ".html")])
def test_an_output_is_refused_before_the_run(tmp_path, name, message):
    (tmp_path / "site.html").write_text("<!DOCTYPE html><p>Someone's work")
    with pytest.raises(UsageError, match=message):
        Pipeline.open(write_notebook(tmp_path, NOTEBOOK)).prepare(output=tmp_path / name)


def test_text_or_outputs_that_were_edited_since_are_not_trusted(pipeline_of, tmp_path):
    pipeline = pipeline_of("--- markdown\nshown\n--- step:a\ndisplay('shown')\n--- step:b\nx = 1")
    pipeline.run()
    folder = pipeline.project_store().run_folder(pipeline.run().id)  # From the cache
    assert pipeline.reader_report(tmp_path / "page.html").notices == []

    for file in (folder / "prose.json", next(folder.glob("*-a/outputs.jsonl"))):
        before = file.read_bytes()
        file.write_bytes(before.replace(b"shown", b"other"))
        assert "not signed as yours" in pipeline.reader_report(tmp_path / "page.html").notices[0]
        file.write_bytes(before)
