"""Values of many libraries either come back as they were, or are refused."""

import os
import pickle
import sys
from types import ModuleType

import pytest

from kale_ext.store.blobs import Blobs
from kale_ext.worker.serialization.graphs import GraphSerializer
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.pickler import has_identity
from kale_ext.worker.serialization.stdlib import UnpicklableError
from kale_ext.worker.serialization.trial_process import ask_in_child

NP = "import numpy as np; "
PD = NP + "import pandas as pd; "
FRAME = PD + "f = pd.DataFrame({'x': [1.0, 2, 3, 5], 'y': [1.0, 4, 9, 17], 'k': list('aabb')}); "
XY = NP + "X, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2; "
PLOT = "from matplotlib.figure import Figure; v = Figure(); ax = v.subplots(); ax.plot([1, 2]); "
IMAGE = "import io; from PIL import Image; i = Image.new('L', (2, 2), 9); b = io.BytesIO(); "
TORCH = "import torch; m = torch.nn.Linear(2, 1); "

# Code that makes `v`, and an expression whose `repr` must be the same for the copy.
STANDARD = {
    "counter": ("import collections as c; v = c.Counter('aab'); v.source = 's'", "v, v.source"),
    "ordered dict": ("import collections as c; v = c.OrderedDict(b=1, a=2); v.n = 1", "v, v.n"),
    "default dict": ("import collections as c; v = c.defaultdict(list, a=[1])", "v"),
    "deque": ("import collections as c; v = c.deque([1, 2], 3)", "v"),
    "chain map": ("import collections as c; v = c.ChainMap({1: 2}, {})", "v"),
    "random": ("import random; v = random.Random(1); v.gauss(); v.tag = 1", "v.gauss(), v.tag"),
    "partial": ("import functools; v = functools.partial(max, 1); v.tag = 1", "v(3), v.tag"),
    "buffer": ("import io; v = io.StringIO('abc'); v.read(1); v.name = 'n'", "v.read(), v.name"),
    "iterators": (
        "import itertools as i; v = [iter([1, 2]), zip('ab', 'cd')]; next(v[0])",
        "[*map(list, v)]",
    ),
    "uuid, path": ("import uuid, pathlib; v = [uuid.UUID(int=3), pathlib.Path('a')]", "v"),
    "named tuple": ("import urllib.parse as p; v = p.urlparse('a://b/c')", "v"),
    "cause": (
        "v = ValueError(1); v.__cause__ = KeyError(2); v.add_note('n')",
        "v, v.__cause__, v.__notes__, v.__suppress_context__",
    ),
    "context": (
        "v = OSError(2, 'no', 'f'); v.__context__ = KeyError()",
        "str(v), v.__context__, v.__suppress_context__",
    ),
    "own error": ("class E(Exception): pass\nv = E(1)", "v, v.__suppress_context__"),
    "error group": ("v = ExceptionGroup('g', [KeyError(1)]); v.__cause__ = KeyError(2)", "v, v.__cause__"),
    "json error": ("import json; v = json.JSONDecodeError('m', 'doc', 1)", "str(v), v.pos"),
    "weak pair": ("import weakref\nclass A: pass\na = A(); v = [a, weakref.ref(a)]", "v[1]() is v[0]"),
    "function": ("def v(x=[1]): return x", "v()"),
    "tuple": ("v = (1, [2], {3})", "v"),
    "number": ("v = 1.5", "v"),
}
LIBRARIES = {
    "large array": (NP + "v = np.arange(200_000.0)", "v.sum()"),
    "masked": (NP + "v = np.ma.array([1, 2], mask=[0, 1], hard_mask=True)", "v, v.hardmask"),
    "masked objects": (NP + "v = np.ma.array([1, None], mask=[0, 1], hard_mask=True)", "v, v.hardmask"),
    "read-only objects": (
        NP + "v = np.array([[], 1], object); v.flags.writeable = False",
        "v, v.flags.writeable",
    ),
    "generator": (NP + "v = np.random.default_rng(1)", "v.random(), v.spawn(1)[0].random()"),
    "polynomial": (NP + "v = [np.polynomial.Polynomial([1, 2]), np.poly1d([1, 2])]", "v"),
    "frame": (FRAME + "v = f; v.name = 'n'; v._tag = 1; v.attrs['a'] = 1", "v, v.name, v._tag, v.attrs"),
    "flags": (FRAME + "v = f.set_flags(allows_duplicate_labels=False)", "v, v.flags"),
    "series": (FRAME + "v = f.x; v.unit = 'm'", "v, v.unit"),
    "dates": (PD + "v = pd.Series(1, pd.date_range('2020', periods=2, tz='CET'))", "v, v.index"),
    "index": (FRAME + "v = f.set_index(['k', 'x']).index; v.tag = 1", "v, v.tag"),
    "extension types": (FRAME + "v = f.astype({'k': 'category', 'x': 'Int64'})", "v, v.dtypes"),
    "intervals": (FRAME + "v = [pd.cut(f.x, 2), pd.Period('2020'), pd.DateOffset(days=1)]", "v"),
    "group by": (FRAME + "v = f.groupby('k')", "v.sum()"),
    "rolling": (FRAME + "v = f.x.rolling(2)", "v.mean()"),
    "sparse": (NP + "import scipy.sparse as s; v = s.csr_array(np.eye(2))", "v.toarray()"),
    "distribution": ("import scipy.stats as s; v = [s.norm(1, 2), s.poisson(2)]", "[d.cdf(1) for d in v]"),
    "test result": ("import scipy.stats as s; v = s.ttest_1samp([1, 2, 4], 0)", "v, v.confidence_interval()"),
    "spline": ("import scipy.interpolate as i; v = i.CubicSpline([0, 1, 2], [0, 1, 4])", "v(0.5)"),
    "tree": (XY + "import scipy.spatial as s; v = s.KDTree(X)", "v.query([3, 3])"),
    "ridge": (XY + "from sklearn.linear_model import Ridge; v = Ridge().fit(X, y)", "v.predict(X)"),
    "forest": (
        XY + "import sklearn.ensemble as e; v = e.RandomForestClassifier(2).fit(X, y)",
        "v.predict(X)",
    ),
    "bunch": ("from sklearn.utils import Bunch; v = Bunch(a=1)", "v.a"),
    "xgboost": (XY + "import xgboost; v = xgboost.XGBClassifier(n_estimators=2).fit(X, y)", "v.predict(X)"),
    "least squares": (
        FRAME + "import statsmodels.api as s; v = s.OLS(f.y, f[['x']]).fit(); v.bse",
        "v.bse, v.predict()",
    ),
    "glm": (XY + "import statsmodels.api as s; v = s.GLM(y, X, s.families.Binomial()).fit()", "v.params"),
    "figure": (PLOT + "v.tag = 1; v.colorbar(ax.imshow([[1]]))", "v.tag, v.axes[0].lines[0].get_ydata()"),
    "image": (IMAGE + "v = i.convert('P'); v.tag = 1", "v.tobytes(), v.getpalette(), v.tag"),
    "loaded image": (
        IMAGE + "i.save(b, 'JPEG'); v = Image.open(b); v.load()",
        "v.tobytes(), v.format, v.quantization",
    ),
    "module": (TORCH + "v = m", "v.weight"),
    "optimizer": (
        TORCH + "v = torch.optim.SGD(m.parameters()); v.register_step_pre_hook(print)",
        "v, [*v._optimizer_step_pre_hooks.values()]",
    ),
    "schedule": (
        TORCH + "v = torch.optim.lr_scheduler.StepLR(torch.optim.SGD(m.parameters()), 1)",
        "v.optimizer.step(), v.step(), v.get_last_lr()",
    ),
    "polars": ("import polars as p; v = p.DataFrame({'a': [1]}); v.tag = 1", "v, v.tag"),
    "polars parts": (
        "import polars as p; v = [p.Series([1]), p.col('a') + 1, p.List(p.Int8)]",
        "[*map(str, v)]",
    ),
    "pyarrow": ("import pyarrow as p; v = p.table({'a': [1]}, metadata={'k': 'v'})", "v, v.schema.metadata"),
    "networkx": (
        "import networkx as n; v = n.path_graph(3); v.nodes, v.edges, v.degree",
        "v.edges, v.degree",
    ),
    "sympy": ("import sympy as s; x = s.Symbol('x', positive=True); v = s.sin(x) / 2 + s.pi", "v, v.diff()"),
    "sympy matrix": (
        "import sympy as s; x = s.Symbol('x'); v = [s.Matrix([x, 1]), s.Integral(x), s.Poly(x), x > 1]",
        "v",
    ),
    "arrow": ("import arrow; v = arrow.get('2020-01-01').to('Europe/Paris')", "v"),
    "dateutil": (
        "from dateutil import tz, relativedelta as r; "
        "v = [tz.tzutc(), tz.gettz('CET'), tz.tzoffset('a', 60), r.relativedelta(days=1)]",
        "v",
    ),
    "attrs": ("import attrs\n@attrs.define\nclass A:\n    x: int\nv = A(1)", "v"),
    "pydantic": (
        "import pydantic\nclass A(pydantic.BaseModel):\n    x: int = 1\nv = A()",
        "v, v.model_fields_set",
    ),
    "packaging": (
        "from packaging import version as a, specifiers as b; "
        "v = [a.Version('1.2'), b.SpecifierSet('>1')]; hash(v[0])",
        "v",
    ),
    "random state": (NP + "v = np.random.RandomState(1); v.normal()", "v.normal()"),
    "records": (
        NP + "v = [np.rec.array([(1, 2.0)]), np.dtype(int, metadata={'a': 1})]",
        "v, v[1].metadata",
    ),
    "frame subclass": (PD + "\nclass F(pd.DataFrame): pass\nv = F({'a': [1]}); v.tag = 1", "v, v.tag"),
    "pipeline": (
        XY + "from sklearn import pipeline as p, svm, preprocessing as s; "
        "v = p.make_pipeline(s.OneHotEncoder(), svm.SVC()).fit(X, y)",
        "v.predict(X)",
    ),
    "density": ("import scipy.stats as s; v = s.gaussian_kde([1, 2, 4])", "v(1)"),
    "loader": (TORCH + "v = torch.utils.data.DataLoader([1, 2], 2)", "[*v]"),
    "recurrent": (TORCH + "v = torch.nn.LSTM(1, 1)", "v(torch.ones(1, 1))"),
    "torch generator": (TORCH + "v = torch.Generator().manual_seed(1)", "v.initial_seed()"),
    "sorted": ("import sortedcontainers as s; v = s.SortedList([2, 1])", "v"),
    "soup": ("import bs4; v = bs4.BeautifulSoup('<b>a</b>', 'html.parser').b.text", "v"),
    "dask": ("import dask; v = dask.delayed(abs)(-1)", "v.compute(scheduler='sync')"),
    "markup": ("import markupsafe; v = markupsafe.Markup('<b>')", "v"),
    "url": ("import yarl; v = yarl.URL('a://b/c'); v.host", "v"),
    "multidict": ("import multidict; v = multidict.MultiDict(a=1)", "v"),
    "session": ("import requests; v = requests.Session(); v.headers['a'] = 'b'", "v.headers"),
    "toml": ("import tomlkit; v = tomlkit.parse('a = 1 # c')", "v.as_string()"),
}
# Code that makes `v`, and a part of the reason.
REFUSED_STANDARD = {
    "traceback": ("try: 1 / 0\nexcept Exception as e: v = e", "traceback"),
    "finalizer": ("class A:\n    def __del__(self): pass\nv = [A()]", "a A, which cleans up"),
    "weak target": ("import weakref\nclass A: pass\nv = A(); r = weakref.WeakSet([v])", "weak reference"),
    "coroutine": ("async def f(): pass\nv = f(); v.close()", "a coroutine"),
    "future": ("import asyncio; l = asyncio.new_event_loop(); v = l.create_future(); l.close()", "Future"),
    "pointer": ("import ctypes; v = ctypes.c_void_p(8)", "c_void_p"),
}
REFUSED_LIBRARIES = {
    "plotly": (NP + "import plotly.express as px; v = px.line(x=np.arange(4), y=np.arange(4))", "plotly"),
    "formula": (
        FRAME + "import statsmodels.formula.api as s; v = s.ols('y ~ center(x)', f).fit(); f.x *= 9",
        "patsy|statsmodels",
    ),
    "animation": (
        IMAGE + "i.save(b, 'GIF', save_all=True, append_images=[i.point(lambda p: 99)]); "
        "v = Image.open(b); v.load()",
        "image",
    ),
    "image of an array": (NP + IMAGE + "v = Image.fromarray(np.zeros((2, 2), 'uint8'))", "shares its memory"),
    "callback": (PLOT + "ax.callbacks.connect('xlim_changed', lambda ax: 1)", "callback"),
    "compiled": ("import numba\n@numba.njit\ndef v(x): return x + 1", "numba"),
    "widget": ("import ipywidgets; v = ipywidgets.IntSlider()", ""),
    "session with a pool": (
        "import requests; v = requests.Session(); "
        "v.adapters['http://'].poolmanager.connection_from_host('localhost')",
        "requests",
    ),
}


def rows(quick, slow):
    return [
        *(pytest.param(*row, id=name) for name, row in quick.items()),
        *(pytest.param(*row, id=name, marks=pytest.mark.slow) for name, row in slow.items()),
    ]


class Notebook:
    """Runs code as a notebook does, and saves its variable `v`."""

    def __init__(self, folder):
        self.main = ModuleType("__main__")
        self.blobs = Blobs([folder])
        self.located = {}
        self.library = LibraryObjects()
        self.graphs = GraphSerializer(self.library, self.located)

    def run(self, code):
        exec(code, vars(self.main))
        self.library.scan(sorted(self.library.unscanned()))

    def write(self):
        graph = self.graphs.write(self.main.v, "v", self.blobs)
        for number, value in enumerate(graph.objects):
            if has_identity(value) or type(value) is tuple:
                self.located[id(value)] = ("v", number)
        return graph

    def fingerprint(self):
        return self.graphs.fingerprint([self.main.v], "v").fingerprint


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    notebook = Notebook(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", notebook.main)
    return notebook


@pytest.mark.parametrize(("code", "shown"), rows(STANDARD, LIBRARIES))
def test_a_value_comes_back_as_it_was(notebook, code, shown):
    notebook.run(code)
    graph = notebook.write()
    assert graph.fingerprint in (b"", notebook.fingerprint())
    assert notebook.fingerprint() == notebook.fingerprint()
    variables = vars(notebook.main)
    copy = notebook.graphs.read(graph.blobs, notebook.blobs, print)[0]
    assert repr(eval(shown, variables | {"v": copy})) == repr(eval(shown, variables))


@pytest.mark.parametrize(("code", "reason"), rows(REFUSED_STANDARD, REFUSED_LIBRARIES))
def test_a_value_that_would_come_back_changed_is_refused(notebook, code, reason):
    notebook.run(code)
    with pytest.raises(UnpicklableError, match=reason or None):
        notebook.write()


@pytest.mark.parametrize(
    ("code", "change"),
    [
        (FRAME + "v = f", "v.name = 'n'"),
        (FRAME + "v = f[:]", "del f; v.iloc[0, 0] = 7"),
        ("v = KeyError()", "v.__cause__ = KeyError()"),
        ("class A: pass\nv = A()", "import weakref; r = weakref.ref(v)"),
    ],
)
def test_a_fingerprint_notices_a_change(notebook, code, change):
    notebook.run(code)
    graph = notebook.write()
    assert graph.fingerprint == notebook.fingerprint()
    notebook.run(change)
    assert graph.fingerprint != notebook.fingerprint()


def test_a_series_and_its_frame_come_back_apart(notebook):
    notebook.run(FRAME + "v = [f, f.x]")
    frame, series = notebook.graphs.read(notebook.write().blobs, notebook.blobs, print)[0]
    series.iloc[0] = 7
    assert frame.x[0] == 1


def test_saving_a_frame_leaves_its_memory_shared(notebook):
    notebook.run(PD + "a = np.zeros((2, 2)); f = pd.DataFrame(a, copy=False); v = f[:]")
    notebook.write()
    notebook.run("a += 1")
    assert notebook.main.v.iloc[0, 0] == 1


HOOKS = "class A:\n    def __init__(self): self.rows, self.index = [1], {0: 1}\n"


@pytest.fixture
def with_hooks(notebook, monkeypatch):
    """Makes `v` an instance of a library's class that has the given methods."""

    def make(methods):
        module = ModuleType("some_library")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(HOOKS + methods, vars(module))
        notebook.run("import some_library; v = some_library.A()")
        return module

    return make


def test_a_trial_load_runs_no_code_in_this_process(notebook, with_hooks):
    library = with_hooks("    def __setstate__(self, s): loads.append(1); vars(self).update(s)\nloads = []")
    graph = notebook.write()
    assert library.loads == []
    assert notebook.graphs.read(graph.blobs, notebook.blobs, print)[0].rows == [1]


@pytest.mark.parametrize(
    "methods",
    [
        "    def __getstate__(self): return {'rows': self.rows}",
        "    def __setstate__(self, s): vars(self).update(s); self.index.clear()",
        "    def __setstate__(self, s): vars(self).update(s, rows=list(s['rows']))",
        "    def __setstate__(self, s): raise ValueError",
        "    def __reduce__(self): return list, (self.rows,)",
    ],
)
def test_hooks_that_change_an_object_are_found_out(notebook, with_hooks, methods):
    with_hooks(methods)
    with pytest.raises(UnpicklableError, match=r"a some_library\.A"):
        notebook.write()


def test_a_hook_that_edits_the_original_is_undone(notebook, with_hooks):
    with_hooks("    def __getstate__(self): del self.index; return vars(self)")
    with pytest.raises(UnpicklableError, match="pickling changes"):
        notebook.write()
    assert notebook.main.v.index == {0: 1}


def test_a_fingerprint_notices_a_change_that_the_pickle_leaves_out(notebook, with_hooks):
    with_hooks(
        "    def __getstate__(self): return {'rows': self.rows}\n"
        "    def __setstate__(self, s): vars(self).update(s, index={0: 1})"
    )
    notebook.write()
    before = notebook.fingerprint()
    notebook.run("v.index[0] = 2")
    assert notebook.fingerprint() != before


def test_without_fork_only_doubtful_values_are_refused(notebook, with_hooks, monkeypatch):
    monkeypatch.delattr(os, "fork")
    notebook.run(FRAME + "v = f")
    assert notebook.write().blobs
    with_hooks("    def __setstate__(self, s): vars(self).update(s)")
    with pytest.raises(UnpicklableError, match="on trial"):
        notebook.write()


def test_a_trial_has_no_outside_effect(tmp_path):
    kept = tmp_path / "kept"
    with kept.open("wb", buffering=0) as file:
        assert ask_in_child(lambda: str(pickle.dump(1, file)), 10) is None
    assert ask_in_child(lambda: str(kept.write_text("x")), 10) is None
    assert ask_in_child(lambda: str(kept.unlink()), 10) is None
    assert ask_in_child(kept.read_text, 10) == ""


@pytest.mark.slow
def test_a_trial_that_hangs_has_no_answer():
    assert ask_in_child(lambda: str(sum(iter(int, 1))), 1) is None
