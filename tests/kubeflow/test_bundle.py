"""What compiling decides to bring to each pod, and what it says about the rest."""

import os
from importlib.metadata import version

import pytest

from kale_ext import Pipeline
from kale_ext.worker.pod.folder_index import key_of
from support.notebooks import write_notebook
from support.pods import bundle_for


@pytest.fixture
def bundle(tmp_path):
    """Writes a notebook, and gives its bundle."""
    folder = tmp_path / "project/notebooks"
    folder.mkdir(parents=True)
    return lambda text, root=None, **settings: bundle_for(
        Pipeline.open(write_notebook(folder, text, **settings)), root=root
    )


def names(pins):
    return {pin.partition("==")[0] for pin in pins}


def codes(bundle):
    return [(found.code, found.severity, found.cell, found.line) for found in bundle.diagnostics]


def test_each_step_names_only_its_own_packages_by_their_metadata(bundle):
    jobs = {
        task.title: task.job
        for task in bundle("""
            --- imports
            import numpy as np, json
            import seaborn as sns
            from sklearn.linear_model import Ridge
            --- functions
            def ones():
                return np.ones((2, 1))
            --- step:fit
            model = Ridge().fit(ones(), [1, 2])
            --- step:use
            print(model.coef_)
            --- step:apart
            %time import yaml
            from google.protobuf import text_format
            --- step:plot
            import matplotlib.pyplot as plt
            plt.imshow([[1]], cmap="rocket")
            """).tasks
    }
    assert jobs["fit"].install == (f"numpy=={version('numpy')}", f"scikit-learn=={version('scikit-learn')}")
    assert (jobs["use"].install, jobs["use"].for_inputs) == ((), jobs["fit"].install)
    assert names(jobs["apart"].install) == {"pyyaml", "protobuf"}
    assert names(jobs["plot"].install) == {"matplotlib", "seaborn"}


def test_a_package_that_the_kernel_lacks_is_reported_and_never_guessed(bundle):
    made = bundle("""
        --- step:a
        import kale_ext
        try:
            import perhaps
        except ImportError:
            import absent_package
        """)
    assert codes(made) == [("package-missing", "warning", "c0", 5)]
    assert made.tasks[0].job.install == ()
    assert not made.package_index.suppliers("kale_ext")


def test_only_the_files_that_the_code_leads_to_are_packed(bundle):
    made = bundle("""
        --- pipeline-parameters
        table = "../data/table.csv"
        --- step:a
        import sys
        sys.path.append("../src")
        import helper
        helper.read(table)
        open("result.txt", "w").close()
        --- step:b
        print(open("result.txt").read())
        --- file:../src/helper.py
        import yaml
        --- file:../data/table.csv
        --- file:result.txt
        --- file:unrelated.py
        """)
    assert made.files == ["../data/table.csv", "../src/helper.py"]
    assert names(made.tasks[0].job.install) == {"pyyaml"}
    assert [bool(task.files) for task in made.tasks] == [True, False, False]


def test_a_file_that_cannot_be_packed_is_a_diagnostic(bundle, tmp_path):
    (tmp_path / "project/notebooks/big.bin").write_bytes(os.urandom(400_000))
    (tmp_path / "absolute.txt").touch()
    text = f"""
        --- step:a
        open("big.bin")
        open("credentials.json")
        open("{tmp_path}/absolute.txt")
        open("../above.txt")
        --- step:b
        open(input())
        --- file:credentials.json
        --- file:../above.txt
        """
    made = bundle(text, root=tmp_path / "project/notebooks")
    assert made.files == []
    missing = {found.line: found.message for found in made.diagnostics if found.code == "file-missing"}
    causes = {1: "400 kB", 2: "credentials", 3: "outside the notebook's folder", 4: "server's root"}
    assert all(cause in missing[line] for line, cause in causes.items())
    assert ("file-unknown", "note", "c1", 1) in codes(made)
    assert bundle(text, files=["*.bin", "cred*"]).files == ["../above.txt", "big.bin", "credentials.json"]


def test_only_the_files_that_may_be_confidential_are_left_out(bundle):
    made = bundle("""
        --- step:a
        import tools
        tools.load("conf", {"private": 1})
        --- file:tools/token.py
        --- file:tools/.DS_Store
        --- file:conf/model.yaml
        --- file:conf/secrets/db.yaml
        --- file:conf/tokens.json
        ["q8Zr3Kd9Lm2Xv7Bn5Tc1"]
        --- file:private/notes.txt
        """)
    assert made.files == ["conf/model.yaml", "tools/token.py"]
    left = [
        each.message.partition(" will not")[0] for each in made.diagnostics if each.code == "file-missing"
    ]
    assert left[:2] == ["conf/secrets/db.yaml", "conf/tokens.json"]


def test_shared_cells_get_the_steps_secrets_and_other_variables_are_reported(bundle, monkeypatch):
    monkeypatch.setenv("TOKEN", "x")
    monkeypatch.setenv("MODE", "x")
    made = bundle("""
        --- imports
        import os
        token = os.environ.get("TOKEN", "")
        mode = os.getenv("MODE", "test")
        --- step:a secret:api:key:TOKEN label:access:yes image:python:3.9
        print(token, mode)
        """)
    setup = made.tasks[0].options
    assert ([secret.variable for secret in setup.secrets], setup.labels) == (["TOKEN"], {"access": "yes"})
    assert codes(made) == [
        ("python-differs", "warning", None, None),
        ("variable-missing", "warning", "c0", 3),
        ("not-cached", "note", "c0", 2),
    ]


@pytest.mark.parametrize(
    ("code", "packed"),
    [
        (
            "open(f'data/{input()}.csv', 'w'); os.listdir('data')",
            ["data/empty", "data/linked/x.py", "data/raw.csv"],
        ),
        ("!sh prepare.sh", ["data/raw.csv", "prepare.sh"]),
        ("os.chdir('models'); open('../data/raw.csv')", ["data/raw.csv", "models/x.py"]),
        ("importlib.import_module(f'models.{input()}')", ["models/x.py"]),
    ],
)
def test_files_that_are_named_in_a_roundabout_way_are_packed(bundle, tmp_path, code, packed):
    (tmp_path / "project/notebooks/data/empty").mkdir(parents=True)
    (tmp_path / "project/notebooks/data/linked").symlink_to("../models")
    files = "--- file:data/raw.csv\n--- file:models/x.py\n--- file:prepare.sh\ncat data/raw.csv >clean"
    assert bundle(f"--- step:a\nimport importlib, os\n{code}\n{files}").files == packed


@pytest.mark.slow
def test_a_local_run_leaves_the_package_as_it_was(tmp_path):
    text = """
        --- imports
        import os, pathlib, shutil
        OUT = pathlib.Path("out")
        --- step:a
        OUT.mkdir(exist_ok=True)
        for number in range(2):
            (OUT / f"{number}.txt").write_text("1")
        shutil.copytree("given", "work", dirs_exist_ok=True)
        if not os.path.exists("once.txt"):
            open("once.txt", "w").close()
        --- step:b
        print(list(OUT.glob("*.txt")), os.listdir("work"), open("once.txt").read())
        --- file:given/a.txt
        """
    path = write_notebook(tmp_path, text)
    before = Pipeline.open(path).compile()
    assert [Pipeline.open(path).run(cache=False).status for _ in range(2)] == ["succeeded"] * 2
    after = Pipeline.open(path).compile()
    assert (after["files"], before["files"]) == (["given/a.txt"], ["given/a.txt"])
    assert after["script_content"] == before["script_content"]


@pytest.mark.slow
def test_a_local_run_shows_the_files_that_the_code_does_not_name(tmp_path):
    text = """
        --- step:a
        name = "".join(reversed("txt.ni"))
        open(name.upper(), "w").write(open(name).read())
        --- step:b
        print(open(name.upper()).read())
        --- file:in.txt
        """
    pipeline = Pipeline.open(write_notebook(tmp_path, text))
    assert pipeline.run().status == "succeeded"
    compiled = Pipeline.open(pipeline.path).compile()
    assert compiled["files"] == ["in.txt"]
    assert {found["code"] for found in compiled["diagnostics"]} - {"large-package"} == {"not-cached"}


def test_the_folder_is_indexed_without_names_and_only_if_a_step_may_look_around(bundle):
    beside = "\n--- file:private/plans.txt\nx"
    assert bundle(f"--- step:a\nx = 1{beside}").folder_index is None
    index = bundle(f"--- step:a\nimport os\nx = os.listdir(input()){beside}").folder_index
    assert index.entries[key_of("private")] == [key_of("private/plans.txt")]
    assert "plans" not in repr(index)


def test_an_unknown_package_is_imported_wherever_one_that_it_requires_is_used(bundle):
    made = bundle("""
        --- imports
        import yaml, cloudpickle
        from jupyter_events import EventLogger
        --- step:plain
        size = len(cloudpickle.dumps(1))
        --- step:patched
        text = yaml.dump(1)
        --- step:own
        logger = EventLogger()
        """)
    installs = {task.title: names(task.job.install) for task in made.tasks}
    assert "jupyter-events" not in installs["plain"]
    assert "jupyter-events" in installs["patched"]


def test_a_clock_and_a_variable_count_under_an_imported_name(bundle, monkeypatch):
    monkeypatch.setenv("MODE", "full")
    clock = bundle("--- step:a\nfrom time import strftime\nyear = strftime('%Y')")
    assert [found.message.rpartition("as it ")[2] for found in clock.diagnostics] == ["may read the clock."]
    variable = bundle("--- step:a\nfrom os import getenv as setting\nmode = setting('MODE', 'test')")
    assert variable.tasks[0].job.variables == ("MODE",)
