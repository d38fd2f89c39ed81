"""The HTML report."""

import copy
import errno
import json
import re
import shutil
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import pytest
from jinja2 import UndefinedError

from kale_ext import UsageError
from kale_ext.cli.main import main
from kale_ext.model.report import SampledCall
from kale_ext.reports.html.environment import template_environment
from kale_ext.reports.html.graph_layout import lay_out
from kale_ext.reports.report import RunReporter
from kale_ext.reports.report_file import render_page, write_report
from support.notebooks import write_notebook
from support.side_by_side import ALL_AT_ONCE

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
    """A parsed page: its elements with their attributes, and its text by the id of each section."""

    def __init__(self, html):
        super().__init__()
        self.elements = []
        self.texts = {"": ""}
        self._section = ""
        self.feed(html)

    @classmethod
    def read(cls, path):
        return cls(Path(path).read_text(encoding="utf-8"))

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
        """Checks that nothing in the page can run a script or reach the network."""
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
    """A notebook's path, and the id of its first run, which succeeds.

    In its second run, `add` fails and `load` is cached.
    """
    path = write_notebook(tmp_path_factory.mktemp("page"), NOTEBOOK)
    assert main(["run", str(path)]) == 0
    (good,) = (path.parent / ".kale/runs").iterdir()
    assert main(["run", str(path), "-p", "fail=True"]) == 1
    return path, good.name


@pytest.mark.slow
def test_a_good_run(notebook):
    path = write_report(*notebook).html
    page = Page.read(path)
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
    page = Page.read(write_report(notebook[0]).html)
    page.assert_inert()
    assert f"addcell 5, line 2ValueError: {PLANTED}" in page.texts["errors"]
    assert 'File "cell 5", line 2' in page.texts["errors"]
    assert re.search(rf"cached: it took [^:]+ in run {notebook[1]}", page.texts["timeline"])


def test_steps_that_fail_alike_share_one_entry(pipeline_of):
    pipeline = pipeline_of("""
        --- imports
        import no_such_module
        --- step:a
        no_such_module.f()
        --- step:b effects:independent
        no_such_module.g()
        """)
    assert pipeline.run(**ALL_AT_ONCE).status == "failed"
    page = Page.read(write_report(pipeline.path).html)
    assert page.values("class").count("failure") == 1
    assert "a, bcell 1, line 1ModuleNotFoundError" in page.texts["errors"]


def test_a_record_from_someone_else(notebook, tmp_path):
    project = shutil.copytree(notebook[0].parent, tmp_path / "copy")
    folder = project / ".kale/runs" / notebook[1]
    record = json.loads((folder / "run.json").read_text())
    record |= {"engine": PLANTED, "status": PLANTED, "notices": [f"{PLANTED}\ud800"]}
    record["metrics"] |= {PLANTED: PLANTED}
    record["steps"][0] |= {"name": PLANTED, "status": PLANTED, "origin": PLANTED}
    record["error"] = {"kind": "exit", "message": PLANTED, "cell": PLANTED, "traceback": PLANTED}
    (folder / "run.json").write_text(json.dumps(record))
    (folder / record["steps"][1]["logs"][0] / "outputs.jsonl").write_text("{}\n")
    (folder / "report.html").unlink(missing_ok=True)
    (folder / "report.html").symlink_to(project / notebook[0].name)

    page = Page.read(write_report(project / notebook[0].name, notebook[1]).html)
    page.assert_inert()
    assert PLANTED in page.texts["graph"]
    assert "The outputs of talk cannot be read" in page.texts["outputs"]
    assert (project / notebook[0].name).read_text() == notebook[0].read_text()


def mapped(value, change, field=""):
    """A copy of a record in which `change(field, leaf)` has replaced each string, number and key."""
    if is_dataclass(value):
        names = [each.name for each in fields(value)]
        prefix = type(value).__name__
        return replace(value, **{n: mapped(getattr(value, n), change, f"{prefix}.{n}") for n in names})
    if isinstance(value, list | tuple):
        return type(value)(mapped(item, change, field) for item in value)
    if isinstance(value, dict):
        return {change(field, key): mapped(item, change, field) for key, item in value.items()}
    return change(field, value)


@pytest.fixture(scope="module")
def full_report(notebook):
    """A reporter, and a report that fills every section and has sampled calls, files and a metric."""
    reporter = RunReporter(*notebook)
    report = reporter.report()
    report.run.trial = "trial-1"
    report.run.error = RunReporter(notebook[0]).report().run.steps[-1].error
    report.run.metric_flags["total"] = "nan"
    report.notices.append("Try `this`.")
    report.steps[0] = replace(report.steps[0], origin="an-earlier-run")
    report.statements[0].inside = [SampledCall(0, "nap", "naps.py", 1, 0.2)]
    report.lineage[0].sources.files.append("in.txt")
    report.lineage[0].sources.parameters["label"] = "text"
    return reporter, report


def test_every_text_stays_text_in_every_section(full_report):
    def plant(field, value):
        return value + PLANTED if isinstance(value, str) else value

    reporter, report = full_report
    page = Page(render_page(reporter, mapped(report, plant)))
    page.assert_inert()
    assert len(page.texts) == 9
    assert all(PLANTED in text for text in page.texts.values())


def test_markup_in_place_of_any_field_stays_text_or_is_refused(full_report):
    reporter, report = full_report
    reporter = copy.copy(reporter)
    reporter.past = replace(reporter.past, parts={})  # Without the long outputs, which take time
    names = set()
    mapped(report, lambda field, value: names.add(field))
    refused = set()
    for name in names:
        damaged = mapped(report, lambda field, value, name=name: PLANTED if field == name else value)
        try:
            page = Page(render_page(reporter, damaged))
        except UsageError:
            refused.add(name)
        else:
            assert "planted" not in page.values("id"), name
            assert "script" not in {tag for tag, _ in page.elements}, name
    assert {"Statement.weight", "SampledCall.depth"} <= refused
    assert {"Failure.line", "SampledCall.line", "StepProfile.status"} <= names - refused


def test_a_value_of_the_wrong_type_is_reported_as_damage(full_report):
    reporter, report = full_report
    with pytest.raises(UsageError, match="is damaged"):
        render_page(reporter, replace(report, notices=[5]))


def test_a_template_s_line_breaks_stay_out_of_the_page_but_a_value_s_do_not():
    source = """
        <p class="a"
           id="b">
          <b>{{ 1 }}</b> <i>{{ 2 }}</i>
          <b>3</b>
          wrapped
          words
        </p>
        <pre>{{ text }}</pre>
    """
    html = template_environment().from_string(source).render(text="\n  <x>\n")
    assert html == '<p class="a" id="b"><b>1</b> <i>2</i><b>3</b>wrapped words</p><pre>\n  &lt;x&gt;\n</pre>'


def test_a_misspelled_name_in_a_template_is_an_error():
    with pytest.raises(UndefinedError):
        template_environment().from_string("{{ stpe }}").render(step="a")


@pytest.mark.slow
def test_only_the_page_needs_jinja2(tmp_path):
    script = """if True:
        import sys
        from kale_ext.cli.main import main
        for command, *more in (["run"], ["lineage", "x"], ["report"]):
            assert main([command, sys.argv[1], *more]) == 0
            assert ("jinja2" in sys.modules) == (command == "report"), command
    """
    path = write_notebook(tmp_path, "--- step:a\nx = 1")
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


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
    assert len(set(layout.positions.values())) == 200
    assert max(row for _, row in layout.positions.values()) == 33


def test_a_wide_layer_begins_with_its_critical_step():
    positions = lay_out([f"s{number}" for number in range(200)], [], {"s150"}).positions
    assert min(positions, key=positions.get) == "s150"


def test_edges_go_around_steps_and_may_form_a_cycle():
    layout = lay_out(list("abcde"), [("a", "b"), ("b", "c"), ("d", "c"), ("c", "e"), ("e", "c")])
    _, passing, _ = layout.routes["d", "c"]
    assert passing[1] == layout.positions["b"][1] and abs(passing[0] - layout.positions["b"][0]) > 0.5
    assert {("c", "e"), ("e", "c")} <= set(layout.routes)
