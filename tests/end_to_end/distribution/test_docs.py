"""The manual's examples, run page by page. The curl calls of rpc.md are run with the server's tests.

| Block        | What the test does                                                                          |
| `sh`, `bash` | Runs each `kale-ext` and `export` line. A line that ends in `# fails` must have status 1.   |
| `console`    | The same for the lines after `$ `. In the README and the tutorial, the output must fit too. |
| `diff`       | Edits the sales report, until the end of the page.                                          |
| `python`     | Runs the code. A `py` block is a fragment, and is not run.                                  |
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from kale_ext.cli.main import main, parse_arguments
from support.kfp_server import isolate, kfp_server
from support.live_server import EXAMPLES
from support.notebooks import write_notebook

ROOT = EXAMPLES.parent
README = ROOT / "README.md"
# These pages run first, so the cache is as their reader's and their output can be compared.
EXACT_PAGES = [ROOT / "docs/tutorial.md", README]
PAGES = list(dict.fromkeys([*EXACT_PAGES, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]))
SALES_REPORT = "examples/sales_report.ipynb"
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
ONLY_PARSED = re.compile(r"tcp://head|--cluster |kale-ext katib |diagnose pods|kale-ext debug ")
"""They need a Dask cluster, Slurm, Katib, saved pods or typed input, which their own tests set up."""
PROMPT = "(Pdb) "
VARYING = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}|\d+(\.\d+)? m?s\b")
"""Run ids and times."""


def blocks(page, *languages):
    """The page's code blocks in these languages, as pairs of language and text."""
    pattern = rf"```({'|'.join(languages)})\n(.*?)```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL)


def commands_of(language, text):
    """Each command of a block, with the lines of output that the page shows for it."""
    text = text.replace("\\\n", "")
    if language == "console":
        sessions = [session.splitlines() for session in re.split(r"(?m)^\$ ", text)[1:]]
    else:
        sessions = [[line] for line in text.splitlines()]
    return [(line, shown) for line, *shown in sessions if line.startswith(("kale-ext ", "export "))]


def run_command(line, monkeypatch):
    words = shlex.split(re.split(r" (?:\|{1,2}|&&|2?>{1,2}) ", line)[0], comments=True)
    if words[0] == "export":
        monkeypatch.setenv(*words[1].split("=", 1))
    elif ONLY_PARSED.search(line):
        assert parse_arguments(words[1:]), line
    else:
        assert main(words[1:]) == (1 if line.endswith("# fails") else 0), line


def run_debugger(line, shown):
    """Types what the page shows after each prompt."""
    typed = "".join(f"{each.removeprefix(PROMPT)}\n" for each in shown if each.startswith(PROMPT))
    words = shlex.split(line, comments=True)[1:]
    ended = subprocess.run([sys.executable, "-m", "kale_ext", *words], input=typed, text=True, timeout=120)
    assert ended.returncode == (1 if line.endswith("# fails") else 0), line


def comparable(lines):
    return {" ".join(VARYING.sub("_", line).split()) for line in lines} - {"", "..."}


def edit(notebook: Path, diff):
    """Replaces the diff's one `-` line with its `+` line."""
    old, new = (json.dumps(re.search(rf"(?m)^[{sign}](.*)", diff)[1])[1:-1] for sign in "-+")
    text = notebook.read_text(encoding="utf-8")
    assert text.count(old) == 1, old
    notebook.write_text(text.replace(old, new), encoding="utf-8")


def follow(page, substitute, monkeypatch, capfd):
    """Does what the page says, from top to bottom. Returns the commands."""
    commands = []
    for language, text in blocks(page, "sh", "bash", "console", "diff", "python"):
        if language == "diff":
            edit(Path(SALES_REPORT), text)
        elif language == "python":
            exec(substitute(text), {"train_one_epoch": lambda: 0.5})
        else:
            for line, shown in commands_of(language, substitute(text)):
                capfd.readouterr()
                if page in EXACT_PAGES and line.startswith("kale-ext debug "):
                    run_debugger(line, shown)
                else:
                    run_command(line, monkeypatch)
                commands.append(line)
                if page in EXACT_PAGES:
                    printed = "\n".join(capfd.readouterr())
                    assert not comparable(shown) - comparable(printed.splitlines()), printed
    return commands


@pytest.mark.slow
def test_the_commands_and_python_of_every_page_work(tmp_path, monkeypatch, capfd):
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

        def substitute(text):
            text = re.sub(r"\$\(date [^)]*\)", "2025-06-30", text)
            return CLUSTER.sub(server.url, text).replace("3fa2c1", run.name[-6:])

        for page in PAGES:
            with monkeypatch.context() as page_patch:
                try:
                    commands = follow(page, substitute, page_patch, capfd)
                except BaseException as error:
                    error.add_note(f"On the page {page.relative_to(ROOT)}")
                    raise
            count += len(commands)
            Path(SALES_REPORT).write_bytes((ROOT / SALES_REPORT).read_bytes())
            if any(line.endswith("# fails") for line in commands):
                # The next page expects the latest run to be a good one.
                assert main(["run", SALES_REPORT]) == 0
    assert count > 30


def links_of(page):
    """The page's links within the repository, as pairs of path and anchor."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in links]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_links_lead_somewhere_and_its_data_parses(page):
    for linked, anchor in links_of(page):
        assert linked.exists(), linked
        assert not anchor or anchor in anchors_of(linked), f"{linked}#{anchor}"
    assert all(json.loads(text) for _, text in blocks(page, "json") if "..." not in text)
    assert all(tomllib.loads(text) for _, text in blocks(page, "toml"))


def test_every_page_is_in_the_readme_or_in_its_folders_index():
    indexed = {README} | {linked for linked, _ in links_of(README)}
    for index in [page for page in PAGES if page.name == "README.md" and page in indexed]:
        indexed |= {linked for linked, _ in links_of(index) if linked.parent == index.parent}
    assert [page for page in PAGES if page not in indexed] == []


def test_the_files_that_the_internals_name_exist():
    pages = [*(ROOT / "docs/internals").glob("*.md"), ROOT / "docs/reference/source-map.md"]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    paths = set(re.findall(r"`([\w./-]+(?:/|\.py|\.tsx?|\.json))`", text)) - {".kale/"}
    folders = (ROOT, ROOT / "kale_ext", ROOT / "labextension" / "src")
    assert len(paths) > 50
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def anchors_of(page: Path):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
