"""Small notebooks for the server's tests."""

import json

from support.notebooks import code_cell, notebook_of


def notebook(*cells, **settings):
    """Each cell is its tags, with spaces between them, and its source. Cell ids are c1, c2 and so on."""
    made = [code_cell(f"c{n}", source, tags=tags.split()) for n, (tags, source) in enumerate(cells, 1)]
    return notebook_of(made, kubeflow_notebook=settings)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


SUMS = notebook(
    ("pipeline-parameters", "factor = 2\nlabel = 'sum'"),
    ("step:load", "numbers = [1, 2, 3]"),
    ("step:add prev:load", "grand_total = sum(numbers) * factor\nprint(label, grand_total)"),
    ("pipeline-metrics", "print(grand_total)"),
    pipeline_name="sums",
)
MISSPELT = notebook(("step:load", "numbers = [1, 2, 3]"), ("step:add", "start = 0\ntotal = sum(numbrs)"))
FAILING = notebook(("step:divide", "zero = 0\nratio = 1 / zero"), ("step:report", "print(ratio)"))
# Its step writes its process id, then waits for a file named "go".
WAITING = notebook(
    ("imports", "import os, pathlib, time"),
    (
        "step:wait",
        "print('waiting for go', flush=True)\n"
        "pathlib.Path('pid.tmp').write_text(str(os.getpid()))\n"
        "os.rename('pid.tmp', 'pid')\n"
        "deadline = time.time() + 120\n"
        "while not os.path.exists('go') and time.time() < deadline:\n"
        "    time.sleep(0.02)",
    ),
)
