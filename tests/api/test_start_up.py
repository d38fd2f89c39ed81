import subprocess
import sys

from support.notebooks import write_notebook

PROGRAM = """
import sys, kale_ext
assert not kale_ext.Pipeline.open(sys.argv[1]).plan.has_errors
print(*sorted({"networkx", "pydantic", "IPython"} & set(sys.modules)))
"""


def libraries_loaded(folder, text, **settings):
    command = [sys.executable, "-c", PROGRAM, write_notebook(folder, text, **settings)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_a_plain_notebook_is_planned_without_slow_imports(tmp_path):
    text = "--- imports\nimport os\n--- step:a\nx = 1\n--- step:b prev:a\ny = x"
    settings = {"pipeline_name": "p", "timeout": 5, "volumes": [{"name": "v"}], "autosnapshot": True}
    assert libraries_loaded(tmp_path, text, **settings) == []


def test_they_are_imported_where_a_notebook_needs_them(tmp_path):
    text = "--- step:a group:g\nx = 1\n--- step:b group:g\ny = x"
    assert libraries_loaded(tmp_path, text, timeout="5") == ["networkx", "pydantic"]
