"""The HTML report."""

import errno
import json
import shutil
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import pytest

from kale_ext.cli.main import main
from kale_ext.reports.html.graph_layout import lay_out
from kale_ext.reports.report_file import write_report
from support.notebooks import write_notebook

PLANTED = "\"'><script id=planted></script>"
NOTEBOOK = f"""
    --- imports
    import time
    from IPython.display import display
    --- pipeline-parameters
    label = {PLANTED!r}
    fail = False
    --- step:load
    rows = [1, 2, 3]
    time.sleep(0.2)
    print(label)
    display({{"text/html": "<link rel=preconnect href=x><b>bold</b>" + label}}, raw=True)
    display({{"image/png": label}}, raw=True)
    --- step:talk prev:load
    print("first words", "x" * 3_000_000, "last words")
    --- step:add prev:load
    if fail:
        raise ValueError(label)
    total = sum(rows)
    --- pipeline-metrics
    print(total)
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts, self._section = [], {"": ""}, ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag == "section":
            self._section = dict(attrs)["id"]
            self.texts[self._section] = ""

    def handle_data(self, data):
        self.texts[self._section] += data

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]

    def assert_inert(self):
        assert "planted" not in self.values("id")
        assert not {"script", "link", "object", "form", "base"} & {tag for tag, _ in self.elements}
        assert {link.removeprefix("#") for link in self.values("href")} <= set(self.values("id"))
        assert all(source.startswith("data:image/") for source in self.values("src"))
        assert all(found["sandbox"] == "" for tag, found in self.elements if tag == "iframe")
        assert not any("<link" in framed for framed in self.values("srcdoc"))
        assert "url(" not in self.texts[""].replace("url(#", "") + "".join(self.values("style"))
        assert self.values("content")[0].startswith("default-src 'none'")


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    """Its first run succeeds. In its second, `add` fails and `load` is cached."""
    path = write_notebook(tmp_path_factory.mktemp("page"), NOTEBOOK)
    assert main(["run", str(path)]) == 0
    (good,) = (path.parent / ".kale/runs").iterdir()
    assert main(["run", str(path), "-p", "fail=True"]) == 1
    return path, good.name


def test_a_good_run(notebook):
    page = Page(path := write_report(*notebook).html)
    page.assert_inert()
    assert "total6" in page.texts["summary"] and "<script id=planted>" in page.texts["summary"]
    assert page.values("class").count("node critical") == 2
    assert all(f"phase-{name}" in page.values("class") for name in ("waiting", "startup", "code", "saving"))
    assert "time.sleep(0.2)" in page.texts["slowest"]
    assert ("div", {"class": "line", "id": "cell-2-2", "style": "--weight:1.00"}) in page.elements
    assert "rowslist3" in page.texts["lineage"] and "total = sum(rows)" in page.texts["lineage"]
    assert all(text in page.texts["outputs"] for text in (PLANTED, "first words", "last words"))
    assert "<b>bold</b>" in page.values("srcdoc")[0]
    assert "errors" not in page.texts and "Cached" not in page.texts["timeline"]
    assert Path(path).stat().st_size < 150_000


def test_a_failed_run_with_a_cached_step(notebook):
    page = Page(write_report(notebook[0]).html)
    page.assert_inert()
    assert f"addcell 5, line 2ValueError: {PLANTED}" in page.texts["errors"]
    assert 'File "cell 5", line 2' in page.texts["errors"]
    assert f"cached: the times of run {notebook[1]}" in page.texts["timeline"]


def test_a_record_from_someone_else(notebook, tmp_path):
    copy = shutil.copytree(notebook[0].parent, tmp_path / "copy")
    folder = copy / ".kale/runs" / notebook[1]
    record = json.loads((folder / "run.json").read_text())
    record |= {"engine": PLANTED, "status": PLANTED, "notices": [f"{PLANTED}\ud800"]}
    record["metrics"] |= {PLANTED: PLANTED}
    record["steps"][0] |= {"name": PLANTED, "status": PLANTED, "origin": PLANTED}
    record["error"] = {"kind": "exit", "message": PLANTED, "cell": PLANTED, "traceback": PLANTED}
    (folder / "run.json").write_text(json.dumps(record))
    (folder / record["steps"][1]["logs"][0] / "outputs.jsonl").write_text("{}\n")
    (folder / "report.html").unlink(missing_ok=True)
    (folder / "report.html").symlink_to(copy / notebook[0].name)

    page = Page(write_report(copy / notebook[0].name, notebook[1]).html)
    page.assert_inert()
    assert PLANTED in page.texts["graph"]
    assert "The outputs of talk cannot be read" in page.texts["outputs"]
    assert (copy / notebook[0].name).read_text() == notebook[0].read_text()


def test_where_the_command_writes(notebook, tmp_path, capsys, monkeypatch):
    def report(*flags):
        capsys.readouterr()
        return main(["report", str(notebook[0]), "--json", *flags]), json.loads(capsys.readouterr().out)

    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    _, found = report()
    assert found["html"] == str(notebook[0].parent / ".kale/runs" / found["run"]["id"] / "report.html")
    assert report("-o", str(tmp_path / "a.html"))[1]["html"] == str(tmp_path / "a.html")
    assert (tmp_path / "a.html").read_bytes() == Path(found["html"]).read_bytes()
    (tmp_path / "link.html").symlink_to(notebook[0])
    assert [report("-o", str(path))[0] for path in (notebook[0], tmp_path / "link.html", tmp_path)] == [2] * 3

    monkeypatch.setattr(Path, "replace", refuse)  # Permissions do not stop root.
    status, found = report()
    assert (status, found["html"]) == (0, None)
    assert "Read-only file system" in found["notices"][-1]


def test_a_long_chain_is_folded():
    names = [f"s{number}" for number in range(200)]
    layout = lay_out(names, [*pairwise(names), *(("s0", name) for name in names[2:])])
    assert list(layout.routes) == list(pairwise(names))
    assert len(set(layout.spots.values())) == 200
    assert max(row for _, row in layout.spots.values()) == 33


def test_a_wide_layer_begins_with_its_critical_step():
    spots = lay_out([f"s{number}" for number in range(200)], [], {"s150"}).spots
    assert min(spots, key=spots.get) == "s150"


def test_edges_go_around_steps_and_may_form_a_cycle():
    layout = lay_out(list("abcde"), [("a", "b"), ("b", "c"), ("d", "c"), ("c", "e"), ("e", "c")])
    _, passing, _ = layout.routes["d", "c"]
    assert passing[1] == layout.spots["b"][1] and abs(passing[0] - layout.spots["b"][0]) > 0.5
    assert {("c", "e"), ("e", "c")} <= set(layout.routes)
