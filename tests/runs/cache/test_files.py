"""Changes on disk between two runs."""

import os
import shutil

import pytest

from kale_ext.store.attempt import Attempt
from support.programs import require_package

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("watch_mode")]


def read_twice(project, reader, change, given=""):
    """What the reading step prints before and after the change. A step beside it must stay cached."""
    project.write(f"{given}\n--- step:beside\nx = 1\n--- step:read\n{reader}").run()
    before = project.printed
    assert project.run() == {}
    change()
    reasons = project.run()
    assert list(reasons) == ["read"]
    return before, project.printed, reasons["read"]


def test_content_counts_and_times_do_not(project):
    data = project.folder / "data.txt"
    data.write_text("one")
    times = data.stat()

    def change_unnoticeably():
        data.write_text("two")
        os.utime(data, ns=(times.st_atime_ns, times.st_mtime_ns))

    found = read_twice(project, "print(open('data.txt').read())", change_unnoticeably)
    assert found == ("one", "two", "the file data.txt changed")
    data.write_text("two")
    assert project.run() == {}
    data.unlink()
    assert project.run(status="failed") == {"read": "the file data.txt is gone"}


@pytest.mark.parametrize(
    "question",
    [
        "os.path.exists('in/' + 'b')",
        "pathlib.Path('in', 'b').is_file()",
        "os.listdir('in')",
        "glob.glob('**/b', recursive=True)",
        "[names for _, _, names in os.walk('in')]",
    ],
)
def test_file_that_appears(project, question):
    (project.folder / "in").mkdir()
    reader = f"import glob, os, pathlib\nprint({question})"
    before, after, _ = read_twice(project, reader, (project.folder / "in/b").touch)
    assert before != after


def test_time_of_a_file_counts_if_it_is_asked_for(project):
    (data := project.folder / "data").touch()
    reader = "import os\nprint(os.path.getmtime('data'))"
    assert read_twice(project, reader, lambda: os.utime(data, (5, 5)))[1] == "5.0"


def test_file_outside_the_folder_read_by_a_function_after_chdir(project, tmp_path_factory):
    (data := tmp_path_factory.mktemp("elsewhere") / "n").write_text("1")
    reader = f"import os\nos.chdir({str(data.parent)!r})\nprint(get('n'))"
    given = "--- functions\ndef get(name):\n    return open(name).read()"
    assert read_twice(project, reader, lambda: data.write_text("2"), given)[:2] == ("1", "2")


@pytest.mark.parametrize(
    ("package", "reader"),
    [
        ("pyarrow", "import pyarrow.parquet as pq\nprint(pq.read_table(f'{stem}/p.parquet')['n'][0])"),
        (
            "pyarrow",
            "from pyarrow.parquet import ParquetFile\nprint(ParquetFile(stem + '/p.parquet').read()[0][0])",
        ),
        ("pyarrow", "import pandas as pd\nprint(pd.read_parquet(stem).n[0])"),
        ("pyarrow", "import pyarrow.dataset as ds\nprint(ds.dataset(stem).to_table()['n'][0])"),
        ("polars", "import polars as pl\nprint(pl.read_parquet(f'{stem}/*.parquet')['n'][0])"),
    ],
)
def test_native_readers(project, package, reader):
    require_package(package)
    require_package("polars")
    import polars

    def store(number):
        polars.DataFrame({"n": [number]}).write_parquet(project.folder / "table/p.parquet")

    (project.folder / "table").mkdir()
    store(1)
    given = "--- pipeline-parameters\nstem = 'table'"
    assert read_twice(project, reader, lambda: store(2), given)[:2] == ("1", "2")


def test_file_that_unknown_native_code_reads(project, watch_mode):
    project.write("""
        --- step:read
        import ctypes
        text = ctypes.create_string_buffer(9)
        descriptor = ctypes.CDLL(None).open(b"n" + b".txt", 0)
        ctypes.CDLL(None).read(descriptor, text, 8)
        print(text.value.decode())
    """)
    for text in "12":
        (project.folder / "n.txt").write_text(text)
        project.run()
        assert project.printed == text
    if watch_mode == "audit":
        assert "the native code of ctypes, which cannot be watched" in project.run()["read"]
    else:
        (folder,) = (project.folder / ".kale/runs" / project.record.id).glob("*-read")
        assert Attempt(folder).manifest().traces.input_files["n.txt"].startswith("content ")


def test_lazy_frame_that_reads_its_file_two_steps_later(project):
    require_package("polars")
    (project.folder / "t.csv").write_text("n\n1\n")
    project.write("""
        --- imports
        import polars as pl
        --- step:scan
        lazy = pl.scan_csv("t" + ".csv")
        --- step:double
        doubled = lazy.select(pl.col("n") * 2)
        --- step:collect
        print(doubled.collect().item())
    """).run()
    (project.folder / "t.csv").write_text("n\n4\n")
    project.run()
    assert project.printed == "8"


@pytest.mark.parametrize(
    ("package", "writer"),
    [
        ("pathlib", "pathlib.Path('out/m.png').write_text('m')"),
        ("pandas", "pandas.DataFrame({'n': [1]}).to_csv('out/m.png')"),
        ("polars", "polars.DataFrame({'n': [1]}).write_parquet('/'.join(['out', 'm.png']))"),
        ("matplotlib", "import matplotlib.pyplot as plt\nplt.savefig('out/m.png')"),
        (
            "tempfile",
            "with open('out/draft', 'w') as f:\n    f.write('m')\nos.replace('out/draft', 'out/m.png')",
        ),
    ],
)
def test_written_file_is_put_back(project, package, writer):
    require_package(package)
    project.write(f"--- step:save\nimport os, {package}\nos.makedirs('out', exist_ok=True)\n{writer}").run()
    written = project.folder / "out/m.png"
    content = written.read_bytes()
    assert project.run() == {}
    written.write_text("spoilt")
    # The cache cannot tell what a library that looks for the file first would do with one that exists.
    looks_first = package == "matplotlib" or (package, os.environ["KALE_EXT_WATCH"]) == (
        "polars",
        "system-calls",
    )
    assert project.run() == ({"save": "its output out/m.png changed"} if looks_first else {})
    assert written.read_bytes() == content
    shutil.rmtree(written.parent)
    assert project.run() == {}
    assert written.read_bytes() == content


def test_file_between_steps_stops_the_rerun_if_it_is_the_same(project):
    project.write("--- step:a\nopen('f', 'w').write('1');\n--- step:b\nprint(open('f').read())").run()
    project.edit("'1'", "str(1)")
    assert project.run() == {"a": "its code changed"}
    project.edit("str(1)", "'2'")
    assert (project.run()["b"], project.printed) == ("the file f changed", "2")


def test_step_that_changes_its_own_input_runs_every_time(project):
    (project.folder / "count").write_text("0")
    project.write("--- step:a\nn = int(open('count').read()) + 1\nopen('count', 'w').write(str(n))\nprint(n)")
    for expected in "123":
        project.run()
        assert project.printed == expected


def test_appending_happens_again(project):
    project.write("--- step:a\nwith open('log', 'a') as log:\n    log.write('a')").run()
    assert project.run() == {"a": "it appends to log, or changes it in place"}
    assert (project.folder / "log").read_text() == "aa"


def test_file_that_is_opened_for_update_and_stays_the_same_is_only_read(project):
    (data := project.folder / "data").write_text("1")
    reader = "with open('data', 'r+') as file:\n    print(file.read())"
    assert read_twice(project, reader, lambda: data.write_text("2")) == ("1", "2", "the file data changed")


def test_folder_that_a_step_empties(project):
    project.write("""
        --- step:a
        import os, shutil
        shutil.rmtree("out", ignore_errors=True)
        os.mkdir("out")
    """).run()
    project.run()
    (project.folder / "out/stray").touch()
    assert "a" in project.run()
    assert not list((project.folder / "out").iterdir())


def test_memory_mapped_file_that_a_later_step_changes(project):
    project.write("""
        --- step:a
        import numpy as np
        np.save("m.npy", np.zeros(2))
        mapped = np.load("m.npy", mmap_mode="r+")
        --- step:b
        mapped += 1
        mapped.flush()
        --- step:c
        print(np.load("m.npy"))
    """)
    for _ in range(2):
        project.run()
        assert project.printed == "[1. 1.]"


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
@pytest.mark.parametrize("value", ["list(range(999))", "np.arange(999 * 999)[::-1].copy()"])
def test_lost_or_damaged_value_is_made_again(project, damage, value):
    project.write(f"--- step:a\nimport numpy as np\nx = {value}\n--- step:b\nprint(len(x))").run()
    damage(max((project.folder / ".kale/blobs").iterdir(), key=lambda path: path.stat().st_size))
    project.edit("len(x)", "min(x[0], x[-1])")
    assert (set(project.run()), project.printed) == ({"a", "b"}, "0")
    assert project.run() == {}


@pytest.mark.parametrize(
    "question",
    [
        "glob.glob('runs/*/result')",
        "os.access('runs/b/result', os.R_OK)",
        "os.path.lexists('runs/b/' + 'result')",
    ],
)
def test_file_that_appears_in_a_folder_that_was_not_listed(project, question):
    (project.folder / "runs/b").mkdir(parents=True)
    before, after, _ = read_twice(
        project, f"import glob, os\nprint({question})", (project.folder / "runs/b/result").touch
    )
    assert before != after


def test_sizes_of_a_folders_entries(project):
    (data := project.folder / "d/f").parent.mkdir()
    data.touch()
    reader = "import os\nprint(*(entry.stat().st_size for entry in os.scandir('d')))"
    assert read_twice(project, reader, lambda: data.write_text("abc"))[:2] == ("0", "3")


def test_folder_that_is_made_sure_of_and_then_read_natively(project):
    require_package("polars")
    (project.folder / "d").mkdir()
    (project.folder / "d/1.csv").write_text("n\n1\n")
    reader = "import os, polars\nos.makedirs('d', exist_ok=True)\nprint(len(polars.scan_csv('d').collect()))"
    assert read_twice(project, reader, lambda: (project.folder / "d/2.csv").write_text("n\n2\n"))[:2] == (
        "1",
        "2",
    )


def test_file_written_in_chunks_is_written_anew(project):
    writer = "for i in range(n):\n    with open('out', 'a' if i else 'w') as f:\n        f.write('x')"
    project.write(f"--- pipeline-parameters\nn = 2\n--- step:a\n{writer}")
    for n in (2, 4, 2):
        project.run({"n": n})
        assert (project.folder / "out").read_text() == "x" * n


@pytest.mark.parametrize(
    "question", ["os.readlink('latest')", "os.path.realpath('latest')", "open('latest/../n').read()"]
)
def test_link_that_is_pointed_elsewhere(project, question):
    def point_at(name):
        (project.folder / name / "inner").mkdir(parents=True)
        (project.folder / name / "n").write_text(name)
        (project.folder / "latest").unlink(missing_ok=True)
        (project.folder / "latest").symlink_to(f"{name}/inner")

    point_at("one")
    before, after, _ = read_twice(project, f"import os\nprint({question})", lambda: point_at("two"))
    assert ("one" in before, "two" in after) == (True, True)


def test_logging_to_a_file_happens_again(project):
    project.write("""
        --- imports
        import logging
        logging.basicConfig(filename="run.log", level=logging.INFO)
        --- step:a
        logging.info("a")
        --- step:b
        logging.info("b")
    """).run()
    project.run()
    assert (project.folder / "run.log").read_text().split() == ["INFO:root:a", "INFO:root:b"] * 2


@pytest.mark.parametrize(
    "mapping",
    [
        "with concurrent.futures.ProcessPoolExecutor(1) as pool:\n"
        "    print(*pool.map(pathlib.Path.read_text, paths))",
        "print(*joblib.Parallel(2)(map(joblib.delayed(pathlib.Path.read_text), paths)))",
    ],
)
def test_file_that_a_helper_process_reads(project, mapping):
    require_package("joblib")
    project.write(
        f"--- step:a\nimport concurrent.futures, joblib, pathlib\npaths = [pathlib.Path('n' * 2)]\n{mapping}"
    )
    for text in "12":
        (project.folder / "nn").write_text(text)
        project.run()
        assert project.printed == text
