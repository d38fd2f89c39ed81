"""A run's outputs under the cells, and in a step's details."""

import json
import os
import re
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

WAIT = """
        --- imports
        import os, sys, time
        from IPython.display import HTML, SVG, clear_output
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.02)"""
SCRIPT = "<b>bold</b><script>window.ranScripts = (window.ranScripts ?? 0) + 1</script>"
STALE = "data-kale-stale"


def output(lab, index):
    return lab.cell(index).locator(".jp-Cell-outputArea")


def texts(notebook):
    """Each cell's execution count, and the plain text of each of its outputs."""

    def text(out):
        return "".join(out.get("text") or out.get("ename") or out["data"].get("text/plain", ""))

    return [(cell["execution_count"], [text(out) for out in cell["outputs"]]) for cell in notebook["cells"]]


def save(lab, path):
    """Save the notebook, and return the file's content, which must be valid."""
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    saved = json.loads((lab.root / path).read_text())
    nbformat.validate(saved)
    return saved


def is_trusted_on_disk(lab, path):
    get = "async path => (await jupyterapp.serviceManager.contents.get(path)).content"
    return all(cell["metadata"]["trusted"] for cell in lab.page.evaluate(get, path)["cells"])


def edit_file(lab, path, edit):
    content = json.loads((lab.root / path).read_text())
    edit(content)
    (lab.root / path).write_text(json.dumps(content))


def test_cells_get_their_outputs_live_through_edits_and_a_reload(lab):
    text = f"""{WAIT}
        --- step:first
        print("gone"); clear_output()
        print("10%", end="\\r", flush=True)
        wait_for("one")
        print("99%")
        wait_for("two")
        1 + 1
        --- step:second
        status = display("begun", display_id="status")
        display(HTML({SCRIPT!r}))
        --- step:third
        print("third")
        wait_for("three")
        status.update("ended")
        --- step:fourth
        import os
        print("in the run" if os.path.exists("three") else "in the kernel")
        --- skip
        print("skipped")
        --- step:last
        print("last")
    """
    path = lab.write("live", text)
    old = {"outputs": [{"output_type": "stream", "name": "stdout", "text": "old\n"}], "execution_count": 9}

    def as_format_4_4(content):
        content["nbformat_minor"] = 4
        for cell in content["cells"]:
            del cell["id"]
            cell |= old

    edit_file(lab, path, as_format_4_4)
    lab.open(path)
    lab.run(None)
    expect(output(lab, 1)).to_have_text("10%")
    assert texts(lab.notebook())[2:] == [(None, [])] * 3 + [(9, ["old\n"]), (None, [])]

    lab.open(path)  # The cells now have other ids, and the file's outputs.
    expect(output(lab, 1)).to_have_text("10%")
    (lab.root / "live/one").touch()
    expect(output(lab, 1)).to_have_text("99%")
    lab.retype(3, 'print("edited")')
    lab.cell(4).locator(".cm-content").press("Control+Enter")
    expect(output(lab, 4)).to_have_text("in the kernel")
    lab.page.evaluate("jupyterapp.shell.currentWidget.content.moveCell(6, 5)")
    # Changes that come within half a second of each other are otherwise undone as one.
    lab.page.evaluate("jupyterapp.shell.currentWidget.model.sharedModel.undoManager.stopCapturing()")
    lab.cell(1).locator(".jp-InputPrompt").click()
    lab.command("notebook:delete-cell")
    (lab.root / "live/two").touch()
    expect(output(lab, 2)).to_have_text("third")
    lab.command("notebook:undo-cell-action")
    expect(output(lab, 3)).to_have_text("third")
    expect(output(lab, 3)).to_have_attribute(STALE, re.compile("code changed"))
    expect(lab.cell(2).locator(f"[{STALE}]")).to_have_count(0)
    expect(output(lab, 2)).to_contain_text("begun")
    lab.screenshot("outputs-live")

    lab.command("launcher:create")  # The notebook is no longer the current tab.
    expect(lab.page.locator(".jp-Launcher:visible")).to_be_visible()
    (lab.root / "live/three").touch()
    expect(lab.page.locator(".jp-Notebook")).to_be_hidden()
    last_count = """[...jupyterapp.shell.widgets('main')].find(w => w.context)
        .context.model.cells.get(5).executionCount"""
    lab.page.wait_for_function(last_count)
    lab.command("docmanager:open", path=path)
    expect(output(lab, 2)).to_contain_text("ended")
    saved = save(lab, path)
    assert "".join(saved["cells"][3]["source"]) == 'print("edited")'
    assert texts(saved) == [
        (1, []),
        (2, ["99%\n", "2"]),
        (3, ["'ended'", "<IPython.core.display.HTML object>"]),
        (4, ["third\n"]),
        (1, ["in the kernel\n"]),
        (6, ["last\n"]),
        (9, ["old\n"]),
    ]
    assert lab.page.evaluate("window.ranScripts") >= 1
    assert is_trusted_on_disk(lab, path)

    lab.retype(0, "".join(saved["cells"][0]["source"]).replace("0.02", "0.03"))  # Cell 1 calls this.
    expect(output(lab, 1)).to_have_attribute(STALE, re.compile("wait_for"))
    expect(lab.cell(4).locator(f"[{STALE}]")).to_have_count(0)
    lab.screenshot("outputs-stale")


def test_stored_outputs_come_on_request_and_only_ones_own_are_trusted(lab, tmp_path):
    text = f"""
        --- step:draw
        from IPython.display import HTML
        display(HTML({SCRIPT!r}))
        --- step:bar
        import ipywidgets as w
        bar = w.IntProgress(0, 0, 4, description="Fitting")
        display(bar)
        bar.value = 3
        --- step:fail
        1 / 0
        --- step:below
        print("below")
    """
    path = lab.write("stored", text)
    colleague = os.environ | {"KALE_EXT_KEY_FILE": str(tmp_path / "key")}
    command = [sys.executable, "-m", "kale_ext", "run", lab.root / path]
    assert subprocess.run(command, env=colleague, capture_output=True).returncode == 1
    lab.open(path)
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("Run failed")
    assert texts(lab.notebook()) == [(None, [])] * 4
    lab.screenshot("outputs-offered")
    lab.button("Put outputs under the cells").click()
    expect(output(lab, 0).locator("b")).to_have_text("bold")
    expect(output(lab, 2)).to_contain_text("ZeroDivisionError")
    assert [count for count, _ in texts(save(lab, path))] == [1, 2, 3, None]
    assert not is_trusted_on_disk(lab, path)
    assert lab.page.evaluate("window.ranScripts") is None

    lab.run("failed")
    lab.page.wait_for_function("window.ranScripts")
    expect(output(lab, 1).locator("progress")).to_have_attribute("value", "3.0")
    expect(output(lab, 2)).to_contain_text("ZeroDivisionError")
    expect(output(lab, 2)).to_contain_text("Cell In[3], line 1, in <module>")
    expect(lab.sidebar.locator(".kale-Failure pre")).to_contain_text("Cell 3, line 1, in <module>")
    lab.screenshot("outputs-failed")
    save(lab, path)
    assert is_trusted_on_disk(lab, path)

    lab.command("notebook:clear-all-cell-outputs")
    lab.command("kale-ext:cell-outputs")  # Switches the setting off
    lab.run("failed")
    expect(lab.button("Put outputs under the cells")).to_be_visible()
    assert texts(lab.notebook()) == [(None, [])] * 4


def test_a_long_log_on_dask_is_whole_and_in_order_and_outlasts_a_cut_connection(lab):
    text = f"""{WAIT}
        --- step:talk
        for n in range(3000):
            print("line", n)
            if n % 1000 == 500:
                print("warning", n, file=sys.stderr)
            if n % 1000 == 999:
                display(HTML(f"<table><tr><td>table {{n}}</td></tr></table>"))
        wait_for("go")
        print("the", end=" ", flush=True)
        wait_for("on")
        print("end")
        total = 7
        --- step:use
        total * 6
    """
    expected = []
    for start in (0, 1000, 2000):
        lines = [f"line {n}\n" for n in range(start, start + 1000)]
        expected += ["".join(lines[:501]), f"warning {start + 500}", "".join(lines[501:])]
        expected.append(f"table {start + 999}")
    path = lab.write("talk", text)
    lab.open(path)
    lab.sidebar.get_by_label("Engine").select_option("dask")
    lab.run(None)
    lab.step("talk").click()
    log = lab.details("talk").get_by_role("log")
    for place in (log, output(lab, 1)):
        expect(place.locator(".jp-OutputArea-output")).to_have_text(expected)
        expect(place.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(3)
    lab.screenshot("outputs-long-log")

    lab.page.route("**/kale/rpc*", lambda route: route.abort())
    (lab.root / "talk/go").touch()  # This ends the requests that were waiting.
    expect(lab.details("talk").get_by_text("The log cannot be loaded")).to_be_visible()
    lab.screenshot("outputs-log-cut")
    (lab.root / "talk/on").touch()
    lab.page.unroute("**/kale/rpc*")
    for place in (log, output(lab, 1)):
        expect(place.locator(".jp-OutputArea-output")).to_have_text([*expected, "the end"])
    expect(lab.details("talk").get_by_text("The log cannot be loaded")).to_have_count(0)
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("Run succeeded")
    expect(lab.sidebar.locator(".kale-Run")).to_contain_text("on dask")
    lab.page.wait_for_function("jupyterapp.shell.currentWidget.model.cells.get(2).outputs.length")
    assert texts(lab.notebook())[2] == (3, ["42"])
