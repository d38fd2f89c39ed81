"""What a diagnosis lists as changed since the last good run."""

from kale_ext.diagnosis.changes import changes_since_good_run
from kale_ext.store.project import ProjectStore

TEXT = """
--- imports
import helper, acme
--- parameters
limit = 10
--- step:load
rows = open("rows.txt").read().split()
open("made.txt", "w").write(str(limit))
--- step:check
# {comment}
steady, extra = open("steady.txt").read(), open("extra.txt").read()
assert len(rows) < {bound}
--- step:other
x = 1  # {comment}
--- file:helper.py
N = {bound!r}
--- file:steady.txt
same
"""


def test_code_parameters_data_and_packages_are_told_and_nothing_else(pipeline_of, tmp_path, monkeypatch):
    def install(version):
        site = tmp_path / f"{version}/site-packages"
        info = site / f"acme-{version}.dist-info"
        info.mkdir(parents=True)
        (site / "acme.py").touch()
        (info / "METADATA").write_text(f"Name: acme\nVersion: {version}\n")
        monkeypatch.setenv("PYTHONPATH", str(site))

    install("1.0")
    (tmp_path / "rows.txt").write_text("a b")
    (tmp_path / "extra.txt").write_text("one")
    pipeline = pipeline_of(TEXT.format(comment="first", bound="limit"))
    good = pipeline.run()
    store = ProjectStore(pipeline.path)
    assert changes_since_good_run(store, good) == (None, [])

    install("2.0")
    (tmp_path / "rows.txt").write_text("a b c")
    (tmp_path / "extra.txt").write_text("two")
    bad = pipeline_of(TEXT.format(comment="second", bound="limit - 1")).run({"limit": 2})

    since, changes = changes_since_good_run(store, bad)
    assert (bad.status, since) == ("failed", good.id)
    assert [(change.kind, change.message) for change in changes] == [
        ("code", "Step 'check' was edited, first at cell 4, line 3."),
        ("parameter", "The parameter 'limit' was 10, and is 2."),
        ("data", "The file extra.txt has changed."),
        ("code", "The module helper.py has changed."),
        ("data", "The file rows.txt has changed."),
        ("package", "The package acme 1.0 became acme 2.0."),
    ]
