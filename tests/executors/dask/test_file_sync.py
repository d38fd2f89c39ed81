"""Files, where the workers do not run in the notebook's folder."""

import os

import pytest

from kale_ext.executors.dask.file_sync import external_paths
from kale_ext.executors.dask.file_sync.external_paths import ExternalPaths, ExternalPathStates
from kale_ext.executors.dask.process import DaskProcess
from kale_ext.model.traces import Traces

pytestmark = pytest.mark.slow

in_scratch_folders = pytest.mark.parametrize("engine", ["dask-scratch"], indirect=True)


@in_scratch_folders
def test_files_go_from_worker_to_worker_and_land_beside_the_notebook(engine):
    text = """
        --- step:write limit:at-a:1
        import os
        from pathlib import Path
        Path("out/empty").mkdir(parents=True)
        Path("out/result.txt").write_text("one")
        os.remove("old.txt")
        here = os.getcwd()
        print(here)
        --- step:append limit:at-b:1
        with open("out/result.txt", "a") as file:
            file.write(f" two {os.path.exists('old.txt')} {sorted(os.listdir('out'))}")
        --- step:read limit:at-a:1
        length = len(Path("out/result.txt").read_text())
        --- pipeline-metrics
        length
        --- file:old.txt
        old
        """
    run = engine.prepare(text)
    record = run.execute()

    expected = "one two False ['empty', 'result.txt']"
    assert (record.metrics, record.notices) == ({"length": len(expected)}, [])
    assert (engine.folder / "out/result.txt").read_text() == expected
    assert (engine.folder / "out/empty").is_dir()
    assert not (engine.folder / "old.txt").exists()
    assert "kale-ext-scratch" in (run.folder / record.steps[0].logs[0] / "stdout.log").read_text()


@in_scratch_folders
@pytest.mark.parametrize("asks", ["int(os.path.exists(NAME))", "int(os.system(f'test -f {NAME}') == 0)"])
def test_a_file_that_analysis_cannot_see_is_sent_once_a_step_misses_it(engine, asks):
    text = f"""
        --- step:ask
        import helper
        found = helper.ask()
        --- pipeline-metrics
        found
        --- file:helper.py
        import os
        NAME = "settings.json"
        def ask():
            return {asks}
        --- file:settings.json
        {{}}
        """
    first = engine.succeed(text)
    assert first.metrics == {"found": 1}
    assert "had not been sent settings.json" in " ".join(first.notices)
    (failure,) = first.steps[0].retried
    assert (failure.code, failure.details) == ("file-unavailable", {"file": "settings.json"})
    assert engine.succeed(text, cache=False).steps[0].attempts == 1


@in_scratch_folders
def test_a_package_that_is_installed_beside_the_notebook_has_its_data(engine):
    text = """
        --- step:ask
        import sys
        sys.path.append("site-packages")
        from vendored import found
        --- pipeline-metrics
        found
        --- file:site-packages/vendored/__init__.py
        import os
        found = int(os.path.exists(os.path.join(__path__[0], "table.json")))
        --- file:site-packages/vendored/table.json
        {}
        """
    assert engine.succeed(text).metrics == {"found": 1}


HIDDEN = """
        --- pipeline-metrics
        found
        --- file:helper.py
        import os
        def ask():
            return int(os.path.exists("settings.json"))
        --- file:settings.json
        {}
        --- file:log
        0
        """


@in_scratch_folders
def test_a_step_that_misses_a_file_is_restarted_before_its_first_effect(engine, tmp_path):
    code = f"import helper; found = helper.ask(); open('{tmp_path}/outside', 'a').write(str(found))"
    assert engine.succeed(f"\n        --- step:ask\n        {code}{HIDDEN}").metrics == {"found": 1}
    assert (tmp_path / "outside").read_text() == "1"


@in_scratch_folders
def test_what_a_step_wrote_in_the_scratch_folder_before_it_missed_a_file_is_undone(engine):
    code = "import helper, os; print(1, file=open('log', 'a')); os.mkdir('new'); found = helper.ask()"
    assert engine.succeed(f"\n        --- step:ask\n        {code}{HIDDEN}").metrics == {"found": 1}
    assert (engine.folder / "log").read_text().split() == ["0", "1"]


@in_scratch_folders
def test_a_step_that_misses_a_file_after_an_outside_effect_is_not_repeated(engine, tmp_path):
    code = f"import helper; open('{tmp_path}/outside', 'a').write('x'); found = helper.ask()"
    text = f"\n        --- step:ask\n        {code}{HIDDEN}"
    assert engine.run(text).steps[0].error.code == "file-unavailable"
    assert (tmp_path / "outside").read_text() == "x"
    assert engine.succeed(text).metrics == {"found": 1}


@in_scratch_folders
def test_a_log_file_follows_the_steps_from_worker_to_worker(engine):
    text = """
        --- step:one limit:at-a:1
        import logging
        logging.basicConfig(filename="run.log", format="%(message)s", force=True)
        logging.warning("first")
        --- step:two limit:at-b:1
        logging.warning("second")
        """
    engine.succeed(text)
    assert (engine.folder / "run.log").read_text().split() == ["first", "second"]


@in_scratch_folders
def test_links_inside_the_folder_stay_links(engine):
    for name in ("v1/model.txt", "v2/model.txt", "base.txt"):
        (engine.folder / name).parent.mkdir(exist_ok=True)
        (engine.folder / name).write_text(name)
    (engine.folder / "latest").symlink_to("v1")
    (engine.folder / "alias.txt").symlink_to(engine.folder / "base.txt")
    text = """
        --- step:move limit:at-a:1
        import os
        from pathlib import Path
        before = Path("latest/model.txt").read_text()
        os.remove("latest")
        os.symlink(os.path.abspath("v2"), "latest")
        Path("draft").write_text("new")
        os.replace("draft", "alias.txt")
        --- step:write limit:at-b:1
        Path("latest/model.txt").write_text(before + " moved")
        length = len(Path("v2/model.txt").read_text())
        --- pipeline-metrics
        length
        """
    record = engine.succeed(text)

    assert (record.metrics, record.notices) == ({"length": len("v1/model.txt moved")}, [])
    assert (engine.folder / "latest").readlink() == engine.folder / "v2"
    found = [(engine.folder / name).read_text() for name in ("v1/model.txt", "base.txt", "alias.txt")]
    assert found == ["v1/model.txt", "base.txt", "new"]


@in_scratch_folders
def test_a_link_out_of_the_folder_is_written_through_and_never_replaced(engine, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "rows.csv").write_text("kept")
    (engine.folder / "data").symlink_to(outside)
    text = """
        --- step:add
        import os, shutil
        print(open("data/rows.csv").read(), file=open("data/more.csv", "w"), end="", flush=True)
        --- step:clear prev:add
        shutil.rmtree("data")
        os.mkdir("data")
        """
    add, clear = engine.run(text).steps

    assert (add.status, clear.status) == ("succeeded", "failed")
    assert "data, a link that leads out of the notebook's folder" in clear.error.message
    assert {path.name: path.read_text() for path in outside.iterdir()} == {
        "rows.csv": "kept",
        "more.csv": "kept",
    }


@in_scratch_folders
def test_a_change_that_keeps_a_files_size_and_time_comes_back(engine):
    for name, content in (("a.txt", "one"), ("b.txt", "two")):
        (engine.folder / name).write_text(content)
        os.utime(engine.folder / name, (1000, 1000))
    engine.succeed("--- step:copy\nimport shutil\nshutil.copy2('a.txt', 'b.txt')")
    assert (engine.folder / "b.txt").read_text() == "one"


@in_scratch_folders
def test_a_renamed_folder_comes_back_with_all_in_it(engine):
    (engine.folder / "old/inner").mkdir(parents=True)
    (engine.folder / "old/inner/a.bin").write_text("kept")
    engine.succeed("--- step:move\nimport os\nos.rename('o' + 'ld'.lower(), 'new')")
    assert (engine.folder / "new/inner/a.bin").read_text() == "kept"
    assert not (engine.folder / "old").exists()


@in_scratch_folders
def test_a_file_that_no_step_uses_stays_on_this_machine(engine, tmp_path):
    text = """
        --- step:look
        import os
        stored = len(os.popen("grep -rl 'PRIVAT[E]' {store}").read().split())
        used = len(os.popen("grep -rl 'PUBLI[C]' {store}").read().split()) * len(open("data.txt").read())
        listed = len([name for name in os.listdir() if name.endswith(".txt")])
        --- pipeline-metrics
        stored
        used
        listed
        --- file:diary.txt
        PRIVATE
        --- file:data.txt
        PUBLIC
        """
    record = engine.succeed(text.format(store=tmp_path / "store"))

    assert record.metrics == {"stored": 0, "used": 7, "listed": 2}
    assert not list((tmp_path / "store").glob("*/runs/*"))


@in_scratch_folders
@pytest.mark.parametrize("use", ["os.path.exists('../above.txt')", "open('../written.txt', 'w').close()"])
def test_a_file_above_the_notebooks_folder_stops_the_step(engine, tmp_path, use):
    (tmp_path / "above.txt").touch()
    record = engine.run(f"--- step:a\nimport os\n{use}")

    assert record.status == "failed"
    assert record.steps[0].error.code == "file-unavailable"
    assert f"The step uses {tmp_path}/" in record.steps[0].error.message


@in_scratch_folders
def test_a_path_into_another_workers_scratch_folder_stops_the_step(engine):
    text = """
        --- step:name limit:at-a:1
        import os
        path = os.path.abspath("result.txt")
        --- step:write limit:at-b:1
        open(path, "w").close()
        """
    assert "scratch folder of another worker" in engine.run(text).steps[1].error.message


@in_scratch_folders
def test_a_step_may_miss_more_files_than_it_may_lose_workers(engine):
    text = """
        --- step:load
        import helper
        total = helper.load()
        --- pipeline-metrics
        total
        --- file:helper.py
        def load():
            return sum(int(open(f"{number}.csv").read()) for number in range(4))
        """
    for number in range(4):
        (engine.folder / f"{number}.csv").write_text(str(number))

    assert engine.succeed(text).metrics == {"total": 6}


@in_scratch_folders
def test_a_scratch_folders_path_in_a_file_stops_the_step_unless_it_is_a_modules(engine):
    text = """
        --- step:warn
        import os
        with open("log", "w") as file:
            file.write(os.path.abspath("helper.py") + ":3: UserWarning")
        --- step:track prev:warn
        with open("meta.yaml", "w") as file:
            file.write("artifacts: " + os.path.abspath("artifacts"))"""
    warn, track = engine.run(text).steps

    assert warn.status == "succeeded"
    assert (track.error.code, track.error.details) == ("file-unavailable", {"file": "meta.yaml"})


@in_scratch_folders
def test_a_data_set_that_native_code_reads_is_sent_and_cached_until_it_changes(engine):
    import polars

    text = """
        --- step:count
        import polars
        count = polars.read_parquet("rows").height
        --- pipeline-metrics
        count
        """
    (engine.folder / "rows").mkdir()
    polars.DataFrame({"n": [1, 2]}).write_parquet(engine.folder / "rows" / "1.parquet")
    assert engine.succeed(text).steps[0].attempts == 1
    assert engine.succeed(text).steps[0].status == "cached"
    polars.DataFrame({"n": [3]}).write_parquet(engine.folder / "rows" / "2.parquet")
    assert engine.succeed(text).metrics == {"count": 3}


def test_a_file_written_elsewhere_on_another_machine_stops_its_reader():
    outside, path = ExternalPaths("/project"), "/nowhere/model.bin"
    writer, reader = Traces(output_files={path: "content 3 - -"}), Traces(input_files={path: "content 3 - -"})
    assert outside.fault(writer, {}, ExternalPathStates({}, {path: "3 bytes at 1"}), None) is None

    same, other = ({path: state} for state in ("3 bytes at 1", "absent"))
    assert outside.fault(reader, outside.expected(), ExternalPathStates(same, same), None) is None
    failure = outside.fault(reader, outside.expected(), ExternalPathStates(other, other), None)
    assert (failure.code, failure.details) == ("file-differs", {"file": path})
    assert "on another machine" in failure.message


@pytest.fixture
def other_disks(monkeypatch):
    """The driver takes its workers to be on another machine."""
    monkeypatch.setattr(external_paths, "disks_identity", lambda: "the driver's machine")


@in_scratch_folders
def test_a_file_that_may_appear_on_a_worker_s_own_disk_is_looked_for_again(
    engine, tmp_path, other_disks, monkeypatch
):
    text = f"--- step:ask\nimport os\nfound = os.path.exists('{tmp_path}/later')\n--- step:add\nn = 1 + 1"
    engine.succeed(text)
    ask, add = engine.succeed(text).steps
    assert (ask.status, add.status) == ("succeeded", "cached")
    assert f"looks for {tmp_path}/later" in ask.reason
    monkeypatch.setenv(external_paths.DISKS_VARIABLE, "shared")
    engine.succeed(text)
    assert engine.succeed(text).steps[0].status == "cached"


@in_scratch_folders
def test_code_that_a_worker_with_other_disks_cannot_watch_stops_the_run(engine, other_disks, monkeypatch):
    finish = DaskProcess._finish

    def finish_unwatched(process, manifest, found):
        manifest.traces.unwatched = "a program"
        finish(process, manifest, found)

    monkeypatch.setattr(DaskProcess, "_finish", finish_unwatched)
    assert "which its Dask worker cannot watch" in engine.run("--- step:a\n!true").steps[0].error.message
    monkeypatch.setenv(external_paths.DISKS_VARIABLE, "shared")
    assert engine.run("--- step:a\n!true").status == "succeeded"
