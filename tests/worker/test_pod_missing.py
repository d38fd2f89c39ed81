"""A step in a pod finds the files, modules and packages that Run All finds, or stops and says why."""

from dataclasses import replace

import pytest

from kale_ext.model.pod import PackageIndex
from support import pods as pod_support
from support.pods import logged_failure, pods_in
from support.programs import require_package

pytestmark = pytest.mark.slow

FILES = """
--- file:data/a.csv
1
--- file:data/b.txt
2
--- file:data/.hidden
3
--- file:other.ipynb
{}
--- file:plugin.py
--- file:../raw/c.csv
4
"""


@pytest.fixture
def pods(tmp_path):
    return pods_in(tmp_path)


def notebook(code):
    """`spelt` gives a text that compiling cannot tell."""
    start = "import glob, importlib, os, pathlib\nspelt = lambda text: text.lower()[::-1]"
    return f"--- step:ask\n{start}\n{code}\n--- pipeline-metrics\nfound{FILES}"


@pytest.mark.parametrize(
    ("code", "missed"),
    [
        ("found = len(list(pathlib.Path(spelt('ATAD')).iterdir()))", "data"),
        ("name = spelt('ATAD')\nlines = !ls {name}\nfound = len(lines)", "data"),
        (
            "glob.glob('data/*.csv')\nfound = len(open(glob.glob(spelt('TXT.*/ATAD'))[0]).read())",
            "data/b.txt",
        ),
        ("found = len(open(spelt('BNYPI.REHTO')).read())", "other.ipynb"),
        ("os.rename(spelt('BNYPI.REHTO'), spelt('X'))\nfound = 0", "other.ipynb|x"),
        ("found = len(glob.glob(spelt('*/WAR/..')))", r"\.\./raw"),
        ("found = len(os.listdir(pathlib.Path.cwd().parent))", r"\.\./"),
        ("found = len(glob.glob(spelt('*/STESATAD/~').replace('~', os.path.expanduser('~'))))", "datasets"),
        ("try:\n  importlib.import_module(spelt('NIGULP'))\nexcept ImportError:\n  found = 0", "plugin.py"),
    ],
)
def test_a_step_that_misses_something_by_a_computed_name_stops(pods, tmp_path, monkeypatch, code, missed):
    (tmp_path / "user/datasets").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    compile_bundle = pod_support.bundle_for

    def compile_and_leave_home(pipeline):
        bundle = compile_bundle(pipeline)
        (tmp_path / "user/datasets").rmdir()
        return bundle

    monkeypatch.setattr(pod_support, "bundle_for", compile_and_leave_home)
    with pytest.raises(SystemExit, match=rf"looks for \S*({missed})"):
        pods(notebook(code))


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("found = len(os.listdir('data'))", 3),
        ("found = len(glob.glob('*.ipynb'))", 2),
        ("found = len(glob.glob('data/*.csv')) + len(glob.glob(spelt('*/ATAD')))", 3),
        ("found = len(glob.glob('../raw/*.csv') + glob.glob('../none/*') + glob.glob('/tmp/no/such/*'))", 1),
        ("found = int(os.path.exists(spelt('HCUS/ON/')))", 0),
    ],
)
def test_a_listing_that_does_not_stop_is_that_of_run_all(pods, code, found):
    assert pods(notebook(code)) == {"found": found}


def test_native_code_may_search_a_folder_for_a_pattern(pods):
    require_package("duckdb")
    code = """import duckdb\nfound = len(duckdb.read_csv("data/*.csv", header=False).fetchall())"""
    assert pods(f"--- step:ask\n{code}\n--- pipeline-metrics\nfound{FILES}") == {"found": 1}


@pytest.mark.parametrize(
    ("code", "file", "reason"),
    [
        (
            "import configparser\nconfigparser.ConfigParser().read('site.ini')",
            "site.ini",
            "holds credentials",
        ),
        ("try:\n  import site_config\nexcept BaseException:\n  pass", "site_config.py", "holds credentials"),
        ("import tools", "tools/local.py", "holds credentials"),
        ("import dotenv\ndotenv.load_dotenv()", ".env", "going by its name"),
    ],
)
def test_a_step_that_needs_a_confidential_file_stops_and_says_why(pods, capsys, code, file, reason):
    require_package("dotenv")
    files = f"--- file:{file}\npassword = 'hunter2'\n--- file:tools/__init__.py\n"
    files += "try:\n  from . import local\nexcept ImportError:\n  pass"
    with pytest.raises(SystemExit, match=f"{file} was there.*{reason}.*'secret:NAME:KEY:ENV'.*'files'"):
        pods(f"--- step:a\n{code}\n{files}")
    assert logged_failure(capsys)["code"] == "file-unavailable"


def test_an_install_that_fails_during_an_import_stops_the_step(pods, tmp_path, monkeypatch, capsys):
    index = PackageIndex({"speedups": ("kale-test-speedups==9",)})
    compile_bundle = pod_support.bundle_for
    monkeypatch.setattr(
        pod_support, "bundle_for", lambda each: replace(compile_bundle(each), package_index=index)
    )
    # A pip that finds nothing, and asks no index
    (tmp_path / "tools/pip").mkdir(parents=True)
    (tmp_path / "tools/pip/__init__.py").write_text("")
    (tmp_path / "tools/pip/__main__.py").write_text("raise SystemExit('No matching distribution')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "tools"))
    text = f"""
        --- step:a
        try:
            __import__("speed" + "UPS".lower())
        except BaseException:
            open("{tmp_path}/went on", "w").close()
        """
    with pytest.raises(
        SystemExit, match=r"No matching distribution\npip could not install kale-test-speedups"
    ):
        pods(text)
    assert logged_failure(capsys)["code"] == "package-install"
    assert not (tmp_path / "went on").exists()


@pytest.mark.parametrize(
    ("code", "stops"),
    [
        ("found = len(os.getenv('MODE', 'test'))", True),
        ("found = sum(name in os.environ for name in ('MODE', 'OTHER'))", True),
        ("os.environ['MODE'] = 'set here'\nfound = len(os.environ['MODE'])", False),
        ("found = len(os.getenv('NEVER_SET', 'fallback'))", False),
    ],
)
def test_a_variable_that_was_set_when_compiling_is_not_missed_in_silence(
    pods, monkeypatch, capsys, code, stops
):
    def compile_with_the_variable(pipeline):
        with monkeypatch.context() as patch:
            patch.setenv("MODE", "full")
            return bundle_for(pipeline)

    bundle_for = pod_support.bundle_for
    monkeypatch.setattr(pod_support, "bundle_for", compile_with_the_variable)
    if stops:
        with pytest.raises(SystemExit, match="MODE was set when the notebook was compiled"):
            pods(notebook(code))
        assert logged_failure(capsys)["code"] == "missing-variable"
    else:
        assert pods(notebook(code)) == {"found": 8}


def test_the_package_index_reaches_pods_whole():
    pins = {"a_b": ("a-b==1",), "a": ("a-b==1", "a===2"), "ns.c": ("c @ git+https://example.org/c@1",)}
    assert PackageIndex.from_text(PackageIndex(pins).as_text()) == PackageIndex(pins)
