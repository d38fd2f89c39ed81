"""Tasks as pods have them: each in an empty folder, with only its direct inputs. The SDK is left out."""

import json
from contextlib import chdir
from types import SimpleNamespace

import pytest

from kale_ext import Pipeline
from kale_ext.kubeflow.inputs import Inputs
from kale_ext.kubeflow.tasks import LAST, tasks_of
from kale_ext.model.encoding import encode
from kale_ext.model.pod import Shared
from kale_ext.worker.pod.task import finish, run_job
from notebooks import write_notebook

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
    def run(text, **given):
        plan = Pipeline.open(write_notebook(tmp_path, text)).plan
        inputs, logged = Inputs(plan, {}), {}
        values = {name: each.default for name, each in inputs.all.items()} | given

        def artifact(name):
            return SimpleNamespace(path=tmp_path / "store" / name, uri=name, log_metric=logged.__setitem__)

        artifact("").path.mkdir(exist_ok=True)
        shared = Shared(plan.recipes, tuple(inputs.all.values()))
        (artifact("").path / "shared-0.json").write_text(json.dumps(encode(shared)))
        for task in tasks_of(plan, ""):
            job, folder = task.job, tmp_path / "pods" / task.job.name
            folder.mkdir(parents=True, exist_ok=True)
            entry, names = (finish, values) if job.name == LAST else (run_job, inputs.needed_by(job.parts))
            with chdir(folder):
                earlier = [artifact(name) for name in job.after]
                entry(encode(job), artifact(""), earlier, artifact(job.name), {n: values[n] for n in names})
        return logged

    return run


def holders_of_big_values(folder):
    return {path.parent.parent.name for path in folder.glob("store/*/blobs/*") if path.stat().st_size >= BIG}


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
    assert json.loads((tmp_path / "store" / LAST).read_text())["metric_flags"] == {"undefined": "nan"}
    assert "from the step" in capsys.readouterr().out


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


def test_an_unforeseen_change_reaches_a_step_that_waits_for_it(pods):
    text = f"""{HIDDEN_CHANGE}--- step:between
    more = seen + 1
    --- step:count
    size = len(table) + len(table["padding"]) + more
    --- pipeline-metrics
    size
    """
    assert pods(text) == {"size": BIG + 3}


def test_an_unforeseen_change_beside_a_reader_fails_until_a_local_run_has_learned_it(pods, tmp_path):
    text = f"{HIDDEN_CHANGE}--- step:count\n    size = len(table)\n    --- pipeline-metrics\n    size"
    with pytest.raises(SystemExit, match=r"'table', step 'count' must wait for step 'peek'.*'prev:peek'"):
        pods(text)
    assert Pipeline.open(tmp_path / "notebook.ipynb").run().status == "succeeded"
    assert pods(text) == {"size": 2}


def test_a_value_that_cannot_be_saved_fails_until_the_steps_are_grouped(pods):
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
    assert pods(text.replace("TAG", "group:both")) == {"taken": 1.0}


def test_a_step_may_not_carry_on_without_a_file_that_another_pod_wrote(pods):
    with pytest.raises(SystemExit, match=r"The file notes\.txt is not here as step 'write' left it"):
        pods("""
            --- step:write
            open("notes.txt", "w").close()
            --- step:read prev:write
            import os
            count = len(os.listdir())
            """)


def test_a_step_may_not_ask_about_a_file_that_went_with_another_pod(pods):
    with pytest.raises(SystemExit, match="is not here as step 'write' left it"):
        pods("""
            --- step:write
            import tempfile
            scratch = tempfile.NamedTemporaryFile()
            paths = [scratch.name]
            --- step:ask
            import os
            found = os.path.exists(paths[0])
            """)


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("eval('ab' + 'sent')", "NameError.*If a step above binds it"),
        ("1 / 0", "step 'a' in cell c0, line 1. ZeroDivisionError"),
        ("import os; os._exit(0)", "exited early, with status 0"),
        ("import os; os.kill(os.getpid(), 9)", "killed by SIGKILL"),
    ],
)
def test_a_step_that_does_not_reach_its_end_fails_its_task(pods, code, told):
    with pytest.raises(SystemExit, match=told):
        pods(f"--- step:a\n{code}")
