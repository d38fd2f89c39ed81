import copy
import json

import pytest

from kale_ext import Pipeline
from kale_ext.cli.main import main
from support.notebooks import notebook_json, write_notebook

START = """
---
import numpy as np
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.svm import SVC
np.set_printoptions(precision=2)
---
TREES = 10
test_size = 0.25
---
def report(name, value):
    print(name, value)
"""
LOAD = "---\nX, y = load_iris(return_X_y=True)\n---\nX.shape\n"
SPLIT = "---\nX_train, X_test, y_train, y_test = train_test_split(X, y, test_size=test_size)\n"
MODELS = """---
forest = RandomForestClassifier(TREES)
forest.fit(X_train, y_train)
---
forest_accuracy = accuracy_score(y_test, forest.predict(X_test))
---
clf = SVC()
---
clf.fit(X_train, y_train)
svc_accuracy = round(100 * clf.score(X_test, y_test), 1)
folds = cross_val_score(clf, X, y)
"""
COMPARE = "---\nbest = max(forest_accuracy, svc_accuracy)\nreport('best', best)\n"


def split(text):
    return Pipeline.open("/absent/n.ipynb", content=notebook_json(text)).split()


def tags(pipeline):
    return [" ".join(c["metadata"]["tags"]) for c in pipeline.content["cells"] if c["cell_type"] == "code"]


def test_without_headings_the_cuts_follow_what_the_cells_do():
    pipeline = split(START + LOAD + SPLIT + MODELS + COMPARE)
    assert tags(pipeline) == [
        *("imports", "pipeline-parameters", "functions"),
        *("step:load_data", "", "step:split_data"),
        *("step:train_forest", "", "step:train_svc", ""),
        "step:compare_results",
    ]
    assert list(pipeline.plan.metrics) == ["forest-accuracy", "svc-accuracy"]
    assert [p.name for p in pipeline.plan.parameters] == ["TREES", "test_size"]
    assert {e.source for e in pipeline.plan.edges if e.target == "train_svc"} == {"load_data", "split_data"}


def test_headings_name_the_steps_and_independent_models_still_part():
    title = "--- markdown\n# Iris\n"
    sections = ("## 1. Load the *data*", LOAD + SPLIT), ("## Models", MODELS), ("## Which is best?", COMPARE)
    pipeline = split(
        title + START + "".join(f"--- markdown\n{heading}\n{cells}" for heading, cells in sections)
    )
    assert [step.name for step in pipeline.plan.steps] == [
        "load_data",
        "models",
        "train_svc",
        "which_is_best",
    ]


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ("Step 2: Données [brutes](http://example.org)", "donnees_brutes"),
        ("Fitting the Forest: Many Shallow Trees Instead of One Deep Tree", "fitting_forest"),
        ("Cleaning the customer table for the monthly churn report", "cleaning_customer_table"),
        ("3D plots", "step_3d_plots"),
        ("Imports", "step_imports"),
        ("\u6570\u636e", "prepare_data"),
    ],
)
def test_a_heading_becomes_a_name(heading, name):
    assert (
        tags(split(f"---\nimport os\n--- markdown\n## {heading}\n---\nx = os.getcwd()"))[1] == f"step:{name}"
    )


def test_steps_that_share_a_value_that_cannot_be_saved_stay_steps_and_are_one_job():
    cells = ["log = open('log', 'w')", "x = len('a')", "log.close()"]
    plan = split("".join(f"--- markdown\n# {'abc'[n] * 2}\n---\n{c}\n" for n, c in enumerate(cells))).plan
    assert [step.name for step in plan.steps] == ["aa", "bb", "cc"]
    assert ("aa", "cc") in [job.parts for job in plan.jobs]


WORKING_NOTEBOOK = """
--- markdown
# Churn model
---
%matplotlib inline
import logging, os, sys
from pathlib import Path
sys.path.append("src")
import mlflow, numpy as np, pandas as pd
from dotenv import load_dotenv
from tqdm import tqdm
load_dotenv(".env")
tqdm.pandas(disable=True)
log = logging.getLogger("churn")
---
SEED = 42
TREES = 1500
DATA = Path(os.getenv("DATA_DIR", "."))
np.random.seed(SEED)
---
mlflow.set_experiment(os.environ["EXPERIMENT"])
run = mlflow.start_run()
mlflow.log_params({"seed": SEED, "trees": TREES})
--- markdown
## Load
---
people = pd.read_csv(DATA / "people.csv")
--- markdown
## Count
---
mlflow.log_metric("rows", len(people))
--- markdown
## Compare and save
---
mlflow.end_run()
"""


def test_the_first_cells_of_a_working_notebook_are_shared_and_each_heading_is_a_step():
    pipeline = split(WORKING_NOTEBOOK)
    assert tags(pipeline) == [
        *("imports", "pipeline-parameters", "imports"),
        *("step:load", "step:count", "step:compare_and_save"),
    ]
    assert [p.name for p in pipeline.plan.parameters] == ["SEED", "TREES", "DATA"]


@pytest.mark.parametrize(
    ("cell", "tag"),
    [
        ("import torch\ndevice = torch.device('cuda' if torch.cuda.is_available() else 'cpu')", "imports"),
        ("import os\nfor folder, _, names in os.walk('/kaggle/input'):\n    print(folder, names)", "imports"),
        ("import duckdb\ncon = duckdb.connect()\nprint(duckdb.__version__)", "imports"),
        ("try:\n    import a\nexcept ImportError:\n    !pip install a", "imports"),
        ("%%capture\n%pip install a", "imports"),
        ("!python -V", "imports"),
        ("import os\ntotal = 0", "imports"),
        ("import random\ndef fix(n):\n    random.seed(n)\nfix(0)", "imports"),
        ("import numpy as np\nSIZE = 3\nMEAN = np.array([0.5] * SIZE)", "pipeline-parameters"),
        ("import pandas as pd\nTABLE = pd.read_csv('a.csv')", "step:load_data"),
        ("import pandas as pd\ndef init():\n    return pd.read_csv('a')\nx = init()", "step:prepare_data"),
        ("import numpy as np\nX = np.ones((900, 900))", "step:prepare_data"),
        ("import duckdb\nduckdb.sql('create table t as from big')", "step:show_results"),
        ("from job import main\nmain()", "step:show_results"),
        ("!wget http://example.org/a.csv", "step:load_data"),
    ],
)
def test_a_first_cell_is_shared_unless_it_does_some_of_the_work(cell, tag):
    text = f"--- markdown\n# Title\n---\n{cell}\n--- markdown\n## Sum\n---\ntotal = sum([1])"
    assert tags(split(text.replace("# Title", "Text") if cell.startswith("!") else text)) == [tag, "step:sum"]


def test_a_setting_below_the_first_data_stays_in_its_step():
    pipeline = split("---\nimport random\n---\nx = sum([1])\n---\nrandom.seed(0)\n---\nprint(x)")
    assert tags(pipeline) == ["imports", "step:prepare_data", "", ""]


@pytest.mark.parametrize(("heading", "name"), [("Images", "images"), ("Hyperparameters", "prepare_data")])
def test_a_heading_above_constants_names_the_step_below_unless_it_is_about_them(heading, name):
    text = f"---\nimport os\n--- markdown\n## {heading}\n---\nSIZE = 3\n---\nx = sum([SIZE])"
    assert tags(split(text))[-1] == f"step:{name}"


@pytest.mark.parametrize(
    "markdown", ['# <p style="color: red;\nfont-size: 9px">Load &amp; clean</p>', "<h2>\nLoad, clean</h2>"]
)
def test_a_heading_may_be_html(markdown):
    assert tags(split(f"---\nimport os\n--- markdown\n{markdown}\n---\nx = sum([1])"))[1] == "step:load_clean"


def test_a_first_value_or_data_is_no_parameter():
    pipeline = split(
        "---\ntotal = 0\n---\nrows = []\n---\ntotal += 1\nrows.append(total)\n---\ndata = [1, 2]"
    )
    assert pipeline.plan.parameters == ()


def test_tags_that_are_there_stay():
    pipeline = split(
        "--- parameters\nrate = 1\n--- hide-input\nx = abs(rate)\n--- skip\n1\n--- step:mine\nx\n---\nx"
    )
    assert tags(pipeline) == ["parameters", "hide-input step:prepare_data", "skip", "step:mine", ""]


def test_a_last_cell_that_prints_results_becomes_the_metrics_cell():
    pipeline = split(START + LOAD + SPLIT + MODELS + "---\nprint(forest_accuracy)\nprint(svc_accuracy)")
    assert (tags(pipeline)[-1], pipeline.settings.metrics) == ("pipeline-metrics", [])


def test_an_untagged_notebook_uses_the_proposal_and_says_so():
    content = notebook_json(START + LOAD)
    before = copy.deepcopy(content)
    plan = Pipeline.open("/absent/n.ipynb", content=content).plan
    assert ([step.name for step in plan.steps], [d.code for d in plan.diagnostics]) == (
        ["load_data"],
        ["proposed-steps"],
    )
    assert content == before


def test_the_command_changes_only_tags_and_metadata_and_only_where_asked(tmp_path):
    path = write_notebook(tmp_path, START + LOAD + SPLIT + MODELS)
    original = path.read_bytes()
    assert main(["split", str(path)]) == 0
    assert [entry.name for entry in tmp_path.iterdir()] == [path.name]
    assert main(["split", str(path), "-o", str(tmp_path / "once.ipynb")]) == 0
    assert main(["split", str(tmp_path / "once.ipynb"), "-o", str(tmp_path / "twice.ipynb")]) == 0
    assert path.read_bytes() == original
    assert (tmp_path / "once.ipynb").read_bytes() == (tmp_path / "twice.ipynb").read_bytes()
    written = json.loads((tmp_path / "once.ipynb").read_bytes())["cells"]
    assert [(c["id"], "".join(c["source"])) for c in written] == [
        (c["id"], c["source"]) for c in json.loads(original)["cells"]
    ]


def test_a_step_with_several_cells_of_functions_in_it_stays_one_step():
    cells = ["x = sum([1])", "def f(): ...", "y = x + 1", "def g(): ...", "print(x, y)"]
    assert [step.name for step in split("".join(f"---\n{c}\n" for c in cells)).plan.steps] == ["prepare_data"]
