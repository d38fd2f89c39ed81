"""Tasks as pods have them: each in an empty folder, with only its direct inputs. The SDK is left out."""

import json
import os
import pickle
from dataclasses import replace
from types import SimpleNamespace

import pytest

from kale_ext import Pipeline
from kale_ext.kubeflow.bundle import folder_survey
from kale_ext.kubeflow.compiler.tasks import LAST_JOB
from kale_ext.model.run import Failure
from kale_ext.worker.pod.errors import with_hint
from support.pods import logged_failure, pods_in, shipped_worker
from support.programs import require_package

BIG = 2_000_000
# Looking a key up adds it to a defaultdict, which analysis does not foresee.
HIDDEN_CHANGE = """
    --- step:make
    import collections
    table = collections.defaultdict(list, padding=bytes(2_000_000))
    --- step:peek
    seen = len(table["new"])
    """


@pytest.fixture
def pods(tmp_path):
    return pods_in(tmp_path)


def holders_of_big_values(folder):
    return {path.parent.parent.name for path in folder.glob("store/*/blobs/*") if path.stat().st_size >= BIG}


@pytest.mark.slow
def test_a_big_value_is_not_copied_through_steps_that_only_read_it(pods, tmp_path, capsys):
    logged = pods(f"""
        --- step:make
        big = bytes({BIG})
        --- step:first
        total = len(big)
        print("from the step")
        --- step:second
        total += len(big)
        undefined = float("nan")
        --- pipeline-metrics
        print(total)
        print(undefined)
        """)
    assert logged == {"total": 2 * BIG}
    assert holders_of_big_values(tmp_path) == {"make"}
    assert json.loads((tmp_path / "store" / LAST_JOB).read_text())["metric_flags"] == {"undefined": "nan"}
    assert "from the step" in capsys.readouterr().out


@pytest.mark.slow
def test_a_step_that_might_have_replaced_a_value_passes_it_on(pods):
    logged = pods(f"""
        --- step:make
        big, edited = bytes({BIG}), [b"a"]
        --- step:edit
        edited.append(b"b" * {BIG})
        --- step:perhaps
        if not print:
            big = b""
            edited.clear()
        --- step:use
        size = len(big) + len(edited[1])
        --- pipeline-metrics
        size
        """)
    assert logged == {"size": 2 * BIG}


@pytest.mark.slow
def test_process_state_and_parameters_reach_steps_further_down(pods):
    logged = pods(
        """
        --- pipeline-parameters
        layers = [1]
        --- step:prepare
        import os, random
        random.seed(1)
        os.environ["LONG"] = "x" * 500
        config = {"layers": layers}
        --- step:between
        wrapped = [config]
        --- step:use
        import os, random
        draw, size, first = random.random(), len(os.environ["LONG"]), wrapped[0]["layers"][0]
        --- pipeline-metrics
        draw
        size
        first
        """,
        layers="[8, 4]",
    )
    assert logged == {"draw": 0.13436424411240122, "size": 500, "first": 8}


@pytest.mark.slow
def test_an_unforeseen_change_reaches_a_step_that_waits_for_it(pods):
    text = f"""{HIDDEN_CHANGE}--- step:between
    more = seen + 1
    --- step:count
    size = len(table) + len(table["padding"]) + more
    --- pipeline-metrics
    size
    """
    assert pods(text) == {"size": BIG + 3}


@pytest.mark.slow
def test_an_unforeseen_change_beside_a_reader_fails_until_a_local_run_has_learned_it(pods, tmp_path, capsys):
    text = f"{HIDDEN_CHANGE}--- step:count\n    size = len(table)\n    --- pipeline-metrics\n    size"
    with pytest.raises(SystemExit, match=r"'table', step 'count' must wait for step 'peek'.*'prev:peek'"):
        pods(text)
    assert logged_failure(capsys)["code"] == "out-of-order"
    assert Pipeline.open(tmp_path / "home/notebook.ipynb").run().status == "succeeded"
    assert pods(text) == {"size": 2}


@pytest.mark.slow
def test_a_value_that_cannot_be_saved_fails_until_the_steps_are_grouped(pods, capsys):
    text = """
        --- step:a TAG
        import difflib
        lines = difflib.Differ().compare(["x"], ["x"])
        --- step:b TAG
        taken = len(list(lines))
        --- pipeline-metrics
        taken
        """
    with pytest.raises(SystemExit, match=r"'lines' holds .*must share a process with step 'a'.*'group:NAME'"):
        pods(text)
    assert logged_failure(capsys)["code"] == "unsaveable-value"
    assert pods(text.replace("TAG", "group:both")) == {"taken": 1.0}


@pytest.mark.slow
def test_a_pod_that_lacks_a_librarys_state_fails_until_a_local_run_has_learned_it(pods, tmp_path, capsys):
    require_package("loguru")
    text = """
        --- step:sink
        from loguru import logger
        logger.add("run.log", format="{message}")
        --- step:use
        logger.info("abc")
        size = len(open("run.log").read())
        --- pipeline-metrics
        size
        """
    with pytest.raises(SystemExit, match=r"lacks the state in which step 'sink' left .*loguru.*'group:NAME'"):
        pods(text)
    assert logged_failure(capsys)["code"] == "unsaveable-value"
    assert Pipeline.open(tmp_path / "home/notebook.ipynb").run().status == "succeeded"
    (tmp_path / "home/run.log").unlink()
    assert pods(text) == {"size": 4}


@pytest.mark.slow
@pytest.mark.parametrize("watch", ["", "audit"])
def test_files_reach_the_steps_below_whoever_wrote_them(pods, tmp_path, monkeypatch, watch):
    monkeypatch.setenv("KALE_EXT_WATCH", watch)
    logged = pods(f"""
        --- step:write
        import os, pathlib, tempfile
        os.makedirs("out/empty")
        for name in ("out/kept", "out/gone", "{tmp_path}/elsewhere"):
            pathlib.Path(name).write_text("abc")
        scratch, kept = tempfile.mkdtemp(), pathlib.Path("out/kept").resolve()
        !echo 12345 > {{scratch}}/by-shell; ln -s kept out/link
        --- step:change
        import os
        os.remove("out/gone")
        with open("out/kept", "a") as file:
            file.write("de")
        os.rename("{tmp_path}/elsewhere", "{tmp_path}/moved")
        --- step:read
        import os
        entries, linked = len(os.listdir("out")), len(open("out/link").read())
        by_shell, by_path = int(open(f"{{scratch}}/by-shell").read()), len(kept.read_text())
        outside = os.path.getsize("{tmp_path}/moved")
        --- pipeline-metrics
        entries
        linked
        by_shell
        by_path
        outside
        """)
    assert logged == {"entries": 3, "linked": 5, "by-shell": 12345, "by-path": 5, "outside": 3}


@pytest.mark.slow
def test_modules_and_data_come_from_the_package_and_the_image_is_left_as_it_is(pods, tmp_path):
    (tmp_path / "image/data").mkdir(parents=True)
    (tmp_path / "image/data/baked.txt").write_text("100")
    (tmp_path / "image/data/a.txt").write_text("an older copy")
    logged = pods("""
        --- imports
        import glob
        from tools.reading import number
        --- step:find
        paths = sorted(glob.glob("data/*.txt"))
        open("models/made.txt", "w").close()
        --- step:read
        total = sum(map(number, paths))
        --- pipeline-metrics
        total
        --- file:tools/reading.py
        import scale
        def number(path):
            return int(open(path).read()) * scale.FACTOR
        --- file:scale.py
        FACTOR = int(open("factor.cfg").read())
        --- file:factor.cfg
        2
        --- file:data/a.txt
        5
        --- file:models/.keep
        """)
    assert logged == {"total": 210}
    assert (tmp_path / "image/data/a.txt").read_text() == "an older copy"
    assert os.listdir(tmp_path / "image") == ["data"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "os.path.exists('data/5.bin')",
        "[os.path.exists(f'data/{n}.bin') for n in range(4, 6)]",
        "len(os.listdir('data'))",
        "list(pathlib.Path('data').glob('*.bin'))",
        "os.listdir()",
        "os.system('test -e data/5.bin') if pathlib.Path('data/5.bin') else 0",
    ],
)
def test_a_step_may_not_carry_on_without_a_file_that_was_left_behind(pods, tmp_path, capsys, code):
    (tmp_path / "home/data").mkdir(parents=True)
    for name in (*(f"data/{number}.bin" for number in range(6)), "top.bin"):
        (tmp_path / "home" / name).write_bytes(os.urandom(310_000))
    with pytest.raises(SystemExit, match=r"\.bin was there when the notebook was compiled"):
        pods(f"--- step:ask\nimport os, pathlib\nfound = {code}")
    assert logged_failure(capsys)["code"] == "file-unavailable"


def unnamed(code):
    """A notebook whose `name` is that of a folder beside it, which compiling cannot tell."""
    steps = f"--- step:ask\nimport glob, os, pathlib\nname = 'ATAD'.lower()[::-1]\n{code}"
    return f"{steps}\n--- pipeline-metrics\nfound\n--- file:data/a.csv\n1\n--- file:data/b.txt\n2"


@pytest.mark.slow
@pytest.mark.parametrize("room", [2000, 0], ids=["small", "too large to index"])
@pytest.mark.parametrize(
    "code",
    [
        "found = len(glob.glob(name + os.sep + '*'))",
        "found = len(list(os.walk(name)))",
        "found = int(os.path.exists(os.path.join(name, 'VSC.A'.lower()[::-1])))",
        "os.makedirs(name, exist_ok=True)\nfound = len(os.listdir(name))",
        "found = len(list(pathlib.Path(name).rglob('*')))",
        "found = len(os.listdir(name[:0] or os.curdir))",
        "found = len(os.listdir(name)) - len(glob.glob('data/*.csv'))",
    ],
)
def test_a_step_may_not_carry_on_without_a_folder_that_it_does_not_name(
    pods, capsys, monkeypatch, code, room
):
    monkeypatch.setattr(folder_survey, "MAX_ENTRIES", room)
    with pytest.raises(SystemExit, match="does not have what the notebook's folder had"):
        pods(unnamed(code))
    assert logged_failure(capsys)["code"] == "file-unavailable"


@pytest.mark.slow
def test_a_program_that_cannot_be_watched_may_not_carry_on_without_such_a_folder(pods, monkeypatch):
    monkeypatch.setenv("KALE_EXT_WATCH", "audit")
    with pytest.raises(SystemExit, match="cannot be watched and may look for"):
        pods(unnamed("found = os.system('test -d ' + name)"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "files", "found"),
    [
        ("found = len(os.listdir(name))", ["data"], 2),
        ("found = len(glob.glob('data/*.csv'))", [], 1),
        ("found = len(glob.glob(f'{name}/*.csv'))", [], 1),
        ("found = int(os.path.exists(os.path.join(name, name)))", [], 0),
        ("os.makedirs(name, exist_ok=True)\nfound = open(os.path.join(name, name), 'w').write('x')", [], 1),
        ("import shutil\nshutil.rmtree(name)\n--- step:then\nfound = int(os.path.exists(name))", ["data"], 0),
    ],
)
def test_a_step_that_finds_what_run_all_would_find_goes_on(pods, code, files, found):
    assert pods(unnamed(code), {"files": files}) == {"found": found}


@pytest.mark.slow
@pytest.mark.parametrize("tag", ["", "effects:independent"])
@pytest.mark.parametrize("first", ["", "os.makedirs(name, exist_ok=True)"], ids=["absent", "made"])
def test_a_folder_that_a_step_above_fills_is_not_listed_as_empty(pods, tag, first):
    name = "import glob, os\nname = 'TUO'.lower()[::-1]"
    fill = f"--- step:fill {tag}\n{name}\nos.mkdir(name)\nopen(os.path.join(name, name), 'w').close()"
    count = f"--- step:count {tag}\n{name}\n{first}\nfound = len(glob.glob(name + os.sep + '*'))"
    text = f"{fill}\n{count}\n--- pipeline-metrics\nfound"
    if tag:
        with pytest.raises(SystemExit, match="step 'fill'"):
            pods(text)
    else:
        assert pods(text) == {"found": 1}


@pytest.mark.slow
def test_lines_that_two_pods_add_to_one_file_are_not_lost_in_silence(pods):
    add = "import logging\nlogging.FileHandler('lo' + 'g'.lower()).stream.write('x')\nlogging.shutdown()"
    text = f"--- step:a\n{add}\n--- step:b effects:independent\n{add}\n--- step:c prev:a prev:b\n"
    text += "print(open('log').read())"
    with pytest.raises(SystemExit, match="prev:a"):
        pods(text)


@pytest.mark.slow
def test_a_notebook_on_a_volume_works_there_and_carries_nothing(pods, tmp_path):
    volumes = [{"name": "home", "type": "pvc", "mount_point": str(tmp_path / "home")}]
    text = """
        --- step:write
        open("made.txt", "w").write(open("given.txt").read() * 2)
        --- step:read
        size = len(open("made.txt").read())
        --- pipeline-metrics
        size
        --- file:given.txt
        abc
        """
    assert pods(text, {"volumes": volumes}) == {"size": 8}
    assert (tmp_path / "home/made.txt").exists()
    assert not list(tmp_path.glob("store/*/files"))


@pytest.mark.slow
def test_a_carried_file_never_replaces_one_on_a_volume(pods, tmp_path):
    volume = tmp_path / "image/data"
    volume.mkdir(parents=True)
    (volume / "train.csv").write_text("all the rows")
    text = "--- step:a\nsize = len(open('data/train.csv').read())\n"
    text += "--- pipeline-metrics\nsize\n--- file:data/train.csv\nab"
    assert pods(text, {"volumes": [{"name": "data", "mount_point": str(volume)}]}) == {"size": 3}
    assert (volume / "train.csv").read_text() == "all the rows"


@pytest.mark.slow
def test_a_function_from_another_python_is_not_run(pods, monkeypatch, capsys):
    with shipped_worker():
        version = SimpleNamespace(major=3, minor=99)
        monkeypatch.setattr("kale_ext.worker.pod.errors.sys", SimpleNamespace(version_info=version))
    with pytest.raises(SystemExit, match=r"step 'c'.*'f' holds a function .* this pod has 3\.99"):
        pods("--- step:a\nx, f = [1], lambda: 1\n--- step:b\ny = len(x)\n--- step:c\nz = f() + y")
    failure = logged_failure(capsys)
    assert (failure["code"], failure["details"]["used"]) == ("python-mismatch", "3.99")


def test_a_failure_of_pip_is_recorded_in_the_log(pods, monkeypatch, capsys):
    with shipped_worker():
        monkeypatch.setattr("kale_ext.worker.pod.install.unmet", lambda requirements: ["acme==9"])
        monkeypatch.setattr("kale_ext.worker.pod.install.Installer.install", lambda *_: "No such version")
    with pytest.raises(SystemExit, match=r"No such version\npip could not install acme==9\."):
        pods("--- step:a\nx = 1")
    failure = logged_failure(capsys)
    assert (failure["code"], failure["details"]) == ("package-install", {"packages": "acme==9"})


@pytest.mark.slow
def test_a_report_and_the_variable_on_the_last_line_are_outputs(pods, tmp_path):
    pods("""
        --- step:show
        from IPython.display import HTML, display
        print("<b>plain</b>")
        display(HTML("<script>alert(1)</script>"))
        ---
        double = lambda n: 2 * n
        table = {"f": double}
        table
        --- step:stream
        numbers = (n for n in [1])
        numbers
        """)
    report = (tmp_path / "store/show.html").read_text()
    assert "&lt;b&gt;plain&lt;/b&gt;\n" in report
    assert "table = {&quot;f&quot;: double}" in report
    assert '<iframe sandbox=""' in report
    assert "<script" not in report
    saved = (tmp_path / "store/table.out").read_bytes()
    assert pickle.loads(saved)["f"](4) == 8
    assert b"kale_ext" not in saved
    assert "cannot be saved" in (tmp_path / "store/numbers.out").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "code", "told"),
    [
        ("eval('ab' + 'sent')", "exception", "NameError.*If a step above binds it"),
        ("1 / 0", "exception", "step 'a' in cell c0, line 1. ZeroDivisionError"),
        ("import os; os._exit(0)", "exited-early", "exited early, with status 0"),
        ("import os; os.kill(os.getpid(), 9)", "killed-by-signal", "killed by SIGKILL"),
    ],
)
def test_a_step_that_does_not_reach_its_end_fails_its_task(pods, capsys, source, code, told):
    with pytest.raises(SystemExit, match=told):
        pods(f"--- step:a\n{source}")
    assert logged_failure(capsys)["code"] == code


def test_a_hint_goes_by_the_exceptions_class():
    failure = Failure("exception", "Other words", code="exception", exception="FileNotFoundError")
    assert "'files' setting" in with_hint(failure, set(), on_users_disk=False).message
    lookalike = replace(failure, message="FileNotFoundError: x", exception="RuntimeError")
    assert with_hint(lookalike, set(), on_users_disk=False) == lookalike
