"""The manual's examples, run page by page. The curl calls of rpc.md are run with the server's tests."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from kale_ext.cli.main import main, parse_arguments
from support.kfp_server import isolate, kfp_server
from support.live_server import EXAMPLES
from support.notebooks import write_notebook

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# What the pages call the reader's own notebook
OWN = """
--- pipeline-parameters
n_trees = 1
--- step:clean
frame = [n_trees]
--- step:train
score = sum(frame)
--- pipeline-metrics
score
"""
CLUSTER = re.compile(r"http://localhost:8080|https://kubeflow\.example\.org/pipeline")
ONLY_PARSED = re.compile(r"tcp://head|--cluster |kale-ext katib |diagnose pods")
"""They need a Dask cluster, Slurm, Katib or saved pods, which their own tests set up."""


def blocks(page, *languages):
    return re.findall(rf"```(?:{'|'.join(languages)})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_commands(script, monkeypatch):
    count = 0
    for line in re.findall(r"(?m)^(?:export|kale-ext) .*", script.replace("\\\n", "")):
        words = shlex.split(line, comments=True)
        if words[0] == "export":
            monkeypatch.setenv(*words[1].split("=", 1))
        else:
            assert parse_arguments(words[1:]) if ONLY_PARSED.search(line) else main(words[1:]) == 0, line
            count += 1
    return count


@pytest.mark.slow
def test_the_commands_and_python_of_every_page_work(tmp_path, monkeypatch):
    """In one folder, so that pages share the cache as a reader's runs would."""
    isolate(monkeypatch, tmp_path)
    shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns(".*"))
    for name in ("train.ipynb", "nb.ipynb"):
        write_notebook(tmp_path, OWN, name)
    monkeypatch.chdir(tmp_path)
    assert main(["run", "train.ipynb"]) == 0
    (run,) = (tmp_path / ".kale/runs").iterdir()
    count = 0
    with kfp_server() as server:
        server.before = lambda request: [server.finish(each["run_id"]) for each in server.tables["runs"]]
        monkeypatch.setenv("KF_PIPELINES_ENDPOINT", server.url)
        for page in PAGES:
            for script in blocks(page, "sh", "bash"):
                script = CLUSTER.sub(server.url, script).replace("3fa2c1", run.name[-6:])
                count += run_commands(script, monkeypatch)
            for code in blocks(page, "python"):
                exec(code.replace("3fa2c1", run.name[-6:]), {"train_one_epoch": lambda: 0.5})
    assert count > 30


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_data_parses(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (linked := page.parent / target if target else page).is_file(), target
        assert not anchor or anchor in anchors_of(linked), f"{target}#{anchor}"
    assert all(json.loads(text) for text in blocks(page, "json") if "..." not in text)
    assert all(tomllib.loads(text) for text in blocks(page, "toml"))
    assert page.name == "README.md" or f"({page.relative_to(ROOT).as_posix()})" in PAGES[0].read_text(
        encoding="utf-8"
    )


def test_the_files_that_the_architecture_page_names_exist():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    paths = set(re.findall(r"`([\w./-]+(?:/|\.py|\.tsx?|\.json))`", text)) - {".kale/"}
    folders = (ROOT, ROOT / "kale_ext", ROOT / "labextension" / "src")
    assert len(paths) > 50
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def anchors_of(page: Path):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
