"""Real faults, each in a step of its own. They share one run, as a run takes seconds."""

import pytest

from kale_ext import Pipeline
from support.notebooks import write_notebook
from support.side_by_side import ALL_AT_ONCE, independent

pytestmark = pytest.mark.slow

SHARED = """
--- imports
import ctypes, json, os, pickle, resource, socket, sys, threading, time
from concurrent.futures import ProcessPoolExecutor
import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder
from programs_here import fetch, load, refuse, start
--- file:programs_here.py
# Out of the notebook's sight, or every step below would wait for these.
import subprocess
def start(program):
    subprocess.run([program], check=True)
def load(statement):
    exec(statement)
def refuse():
    raise RuntimeError("Permission denied for this plan")
def fetch():
    import http.server, threading, urllib.request
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=server.handle_request, daemon=True).start()
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{server.server_port}")
--- file:sales_2024.csv
a,b
1,2
--- file:inputs/prices.csv
a
--- file:script.sh
true
"""

# By step: the code, the source, whose last line fails, and words that the message or remedy must have.
KINDS = {
    "hungry limit:memory:200Mi": ("out-of-memory", "x = 1\nbig = b'x' * 400_000_000; time.sleep(9)", "200Mi"),
    "refused": ("out-of-memory", "np.empty(2**58, 'u1')", "Unable to allocate"),
    "slow limit:runtime:1s": ("timeout", "x = 1\ntime.sleep(60)", "runtime limit"),
    "segfault": ("crash", "x = 1\nctypes.string_at(0)", "SIGSEGV"),
    "abort": ("crash", "os.abort()", "SIGABRT"),
    "killed": ("killed-by-signal", "os.kill(os.getpid(), 9)", "SIGKILL"),
    "leaves": ("exited", "sys.exit(3)", "exit(3)"),
    "full": ("disk-full", "with open('/dev/full', 'wb', 0) as f:\n    f.write(b'x')", "No space left"),
    "module": ("missing-module", "import skopt", "pip install scikit-optimize"),
    "renamed": ("missing-import-name", "from sklearn.externals import joblib as j", "version is sklearn 1."),
    "file": ("missing-file", "pd.read_csv('sales_2025.csv')", "Near names: sales_2024.csv", "directory is /"),
    "elsewhere": ("missing-file", "np.loadtxt('prices.csv')", "inputs/prices.csv"),
    "program": ("missing-program", "start('no-such-program')", "no-such-program"),
    "command": ("command-failed", "start('false')", "exit status 1"),
    "denied": ("permission-denied", "start('./script.sh')", "script.sh", "mode 6"),
    "folder": ("wrong-kind-of-path", "open('inputs')", "inputs"),
    "encoding": ("wrong-encoding", "b'\\xe9t\\xe9'.decode()", "utf-8"),
    "damaged": ("damaged-file", "json.loads('{\"a\": ')", "JSONDecodeError"),
    "variable": ("missing-environment-variable", "os.environ['NOT_SET']", "NOT_SET"),
    "network": (
        "network",
        "s = socket.socket()\ns.bind(('127.0.0.1', 0))\nsocket.create_connection(s.getsockname())",
    ),
    "column": ("missing-column", "d = pd.DataFrame({'Age': [1], 'b': 2})\nd['age']", "Age, b", "mean 'Age'"),
    "columns": ("missing-column", "d = pd.DataFrame({'a': [1], 'b': 2})\nd[['a', 'c']]", "'c'", "a, b"),
    "grouped": ("missing-column", "pd.DataFrame({'a': [1], 'b': 2}).groupby('c')", "'c'", "a, b"),
    "dotted": ("missing-column", "d = pd.DataFrame({'a': [1], 'b': 2})\nd.c", "'c'", "a, b"),
    "dropping": (
        "missing-column",
        "d = pd.DataFrame({'a': [1], 'b': 2})\nd.drop(columns='c')",
        "'c'",
        "a, b",
    ),
    "by_row": ("missing-column", "pd.DataFrame({'a': [1], 'b': 2}).apply(lambda r: r['c'], axis=1)", "a, b"),
    "queried": ("missing-column", "pd.DataFrame({'a': [1], 'b': 2}).query('c > 1')", "'c'", "a, b"),
    "mapped": ("missing-key", "pd.DataFrame({'a': [1]}).apply(lambda r: {}[r['a']], axis=1)"),
    "method": ("missing-attribute", "pd.DataFrame({'a': [1]}).append(1)", "append"),
    "label": ("missing-label", "d = pd.DataFrame({'a': [1]})\nd.loc[7]", "7"),
    "shapes": ("shape-mismatch", "p, q = np.ones((2, 3)), np.ones((4, 5))\np @ q", "p (2, 3), q (4, 5)"),
    "samples": ("shape-mismatch", "LinearRegression().fit(np.ones((3, 1)), np.ones(2))", "[3, 2]"),
    "features": (
        "feature-mismatch",
        "LinearRegression().fit(pd.DataFrame({'a': [1]}), [1]).predict(pd.DataFrame({'b': [1]}))",
    ),
    "text": ("not-numeric", "np.array(['red']).astype(float)", "red"),
    "text_column": ("not-numeric", "pd.DataFrame({'k': [1, 1], 'v': ['2', 'n/a']}).groupby('k').mean()"),
    "category": ("unseen-category", "OneHotEncoder().fit([['a']]).transform([['b']])", "'b'"),
    "classes": ("too-few-samples", "LogisticRegression().fit([[1], [2]], [0, 0])"),
    "singular": ("singular-matrix", "np.linalg.inv(np.zeros((2, 2)))"),
    "unfitted": ("not-fitted", "LinearRegression().predict([[1]])"),
    "argument": ("wrong-argument", "LinearRegression(normalize=True)", "normalize"),
    "pickling": ("unsaveable-value", "pickle.dumps(threading.Lock())", "lock"),
    "protocol": ("version-mismatch", "pickle.loads(b'\\x80\\x09.')", "protocol"),
    "moved": ("version-mismatch", "pickle.loads(b'csklearn.metrics\\nSCORERS\\n.')", "SCORERS"),
    "old_model": (
        "version-mismatch",
        "state = LinearRegression().__getstate__() | {'_sklearn_version': '0.20.1'}; del state['n_jobs']\n"
        "old = object.__new__(LinearRegression); old.__setstate__(state); old.get_params()",
        "made with 0.20.1",
    ),
    "unbound": ("undefined-name", "if os.sep == '':\n    never = 1\nnever", "'never'"),
    "key": ("missing-key", "config = {'rate': 1}\nconfig['rat']", "mean 'rate'"),
    "index": ("index-out-of-range", "items = [1, 2]\nitems[2]", "items (2,)"),
    "zero": ("division-by-zero", "1 / len('')"),
    "types": ("wrong-type", "1 + str(1)"),
    "checked": ("assertion-failed", "assert len('a') == 2"),
    "stops": ("breakpoint", "breakpoint(); str(1)"),
    "asks": ("needs-input", "input()"),
    "recursion": ("endless-recursion", "(lambda f: f(f))(lambda f: f(f))"),
    "library": ("missing-library", "ctypes.CDLL('libabsent.so.1')", "libabsent.so.1"),
    "refusal": ("request-refused", "fetch()", "501"),
    "child": ("child-process-died", "ProcessPoolExecutor(1).submit(os._exit, 1).result()"),
    "handles": (
        "too-many-open-files",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\nlen([os.pipe() for _ in range(99)])",
    ),
    "large": (
        "file-too-large",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\nos.ftruncate(os.memfd_create(''), 10**7)",
    ),
    "date": ("not-a-date", "pd.to_datetime(pd.Series(['2024-01-01', 'x']))", '"x"'),
    "condition": ("ambiguous-condition", "pd.Series([1, 2]) > 1 and 1"),
    "usecols": ("missing-column", "pd.read_csv('sales_2024.csv', usecols=['c'])", "'c'"),
    "submodule": ("missing-import-name", "load('import json.absent')", "json.absent"),
    "nested": ("missing-key", "conf = {'fit': {'rate': 1}}\nconf['fit']['rat']", "The keys are: rate."),
    "numbered": ("missing-key", "names = {1: 'a', 2: 'b'}\nnames[3]", "key 3. The keys are: 1, 2."),
    "key_in_disguise": ("missing-key", "{}['Permission denied']"),
    "data_in_disguise": ("not-numeric", "float('HTTP Error 404')"),
    "check_in_disguise": ("assertion-failed", "assert not os.sep, 'No space left on device'"),
    "exit_in_disguise": ("exited", "sys.exit('Too many open files')"),
    "innocent_none": ("none-value", "unused = None\nprint(unused, {}.get('b') + 1)"),
    "innocent_empty": ("index-out-of-range", "none, one = [], [1]\nprint(none, one[3])"),
    "innocent_caller": ("none-value", "idle = None\nprint(idle, (lambda d: d.get(1) + 1)({}))"),
    "raised_as_is": ("cuda-out-of-memory", "raise RuntimeError('CUDA out of memory. Tried to allocate')"),
    "wrapped_by_sklearn": (
        "nan-in-input",
        "m = np.full((4, 1), np.nan); cross_val_score(LinearRegression(), m, np.ones(4), cv=2)",
    ),
    "wrapped_by_joblib": (
        "missing-file",
        "joblib.Parallel(2, 'multiprocessing')(joblib.delayed(os.stat)(name) for name in ['nowhere'])",
    ),
}

UNKNOWN = """
--- step:odd
class Odd(Exception):
    pass
raise Odd("the flux is low")
--- step:beside_a_handled_error
def fall_back():
    raise RuntimeError("the flux is high")
try:
    import cudf
except ImportError:
    fall_back()
--- step:reworded
try:
    open("settings.ini")
except OSError as error:
    raise RuntimeError("cannot start") from error
"""
# The user's own words, which only look like a known fault's
LOOKALIKES = [
    "raise ValueError('the report says: No space left on device')",
    "raise RuntimeError('CUDA out of memory is what we must avoid')",
    "raise ValueError('the name contains nan')",
    "if os.sep: raise KeyError('z is required')",
    "refuse()",
]
UNKNOWN += "".join(f"--- step:own{number}\n{source}\n" for number, source in enumerate(LOOKALIKES))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    steps = "".join(f"--- step:{tags}\n{source}\n" for tags, (_, source, *_) in KINDS.items())
    pipeline = Pipeline.open(
        write_notebook(tmp_path_factory.mktemp("kinds"), independent(SHARED + steps + UNKNOWN))
    )
    pipeline.run(**ALL_AT_ONCE)
    return {step.name: step.cells[0] for step in pipeline.plan.steps}, pipeline.diagnose()


def test_each_fault_gets_its_cause(run):
    cells, diagnosis = run
    causes = {cause.step: cause for cause in diagnosis.causes}
    expected, found = {}, {}
    for tags, (code, source, *words) in KINDS.items():
        step = tags.split()[0]
        expected[step] = (code, cells[step], len(source.splitlines()), words)
        if cause := causes.get(step):
            said = [word for word in words if word in f"{cause.message} {cause.remedy}"]
            found[step] = (cause.code, cause.cell, cause.line, said)
    assert found == expected
    assert all(cause.message and cause.remedy and cause.evidence for cause in diagnosis.causes)
    assert diagnosis.affected == []

    assert "memory" not in causes["killed"].message
    assert (causes["reworded"].code, causes["reworded"].line) == ("missing-file", 2)
    odd, beside, *own = diagnosis.unexplained
    assert [each.step for each in own] == [f"own{number}" for number in range(len(LOOKALIKES))]
    assert (odd.step, odd.cell, odd.line, beside.step) == ("odd", cells["odd"], 3, "beside_a_handled_error")
    assert f'{odd.place}, line 3, in <module>\n    raise Odd("the flux is low")' in odd.traceback
