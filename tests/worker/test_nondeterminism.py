"""Code that uses the clock or entropy is never reused, and code that only seems to is."""

import time

import pytest

from support.programs import require_package

pytestmark = pytest.mark.slow

SHARED = """
--- file:tools.py
import time
import numpy as np
def say(): began = time.time(); print(time.time() - began)
def now(): return time.time()
def stamp(): return np.datetime64("now")
class Timer:
    def __enter__(self): self.began = time.perf_counter()
    def __exit__(self, *error): print(time.perf_counter() - self.began)
--- file:env/site-packages/fakes.py
import random, time
generator = random.Random()
def name(): return generator.random()
def now(): return time.time()
def plain(): return 1
--- imports
import asyncio, copy, datetime as dt, logging, multiprocessing, os, pickle, random, sys, tempfile, time, uuid
from concurrent.futures import ThreadPoolExecutor
import cloudpickle, numpy as np, pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm
sys.path.append("env/site-packages")
import fakes, tools
--- functions
def draw(n): return random.random()
def seeded(n):
    began = time.time()
    print(time.time() - began)
    return np.random.default_rng(n).random()
"""
CLOCK, FRESH, UNSEEDED = "a reading of the clock", "a fresh identifier", "unseeded generator"
IN_THE_WORKER = {
    "x = dt.datetime.today()": CLOCK,
    "read = getattr(dt.datetime, 'n' + 'ow'); x = read()": CLOCK,
    "x = time.strftime('%S')": CLOCK,
    "x = pd.Timestamp.now()": CLOCK,
    "x = pd.to_datetime('today')": CLOCK,
    "x = pd.Timestamp.today()": CLOCK,
    "print(f'Report of {dt.datetime.now():%H:%M}')": CLOCK,
    "x = pd.Period.now('s')": CLOCK,
    "span = {'end': ['now']}; x = np.datetime64(span['end'][0])": CLOCK,
    "import shutil; x = shutil.disk_usage('.').free": "the state of the machine",
    "import psutil; x = psutil.virtual_memory().free": "the state of the machine",
    "x = open('/proc/uptime').read()": "the state of the machine",
    "import pyarrow.compute as pc; x = pc.random(2).to_pylist()": UNSEEDED,
    "import polars as pl; x = pl.Series([[1, 2]]).list.sample(1).to_list()": UNSEEDED,
    "import polars as pl; x = pl.Series([1, 1]).rank('random').to_list()": UNSEEDED,
    "x = asyncio.get_running_loop().time()": CLOCK,
    "x = tools.now()": CLOCK,
    "x = tools.stamp()": CLOCK,
    "x = fakes.now()": CLOCK,
    "%%capture text\nprint(time.time())": CLOCK,
    "x = os.getpid()": "the id of its process",
    "x = tempfile.mktemp()": FRESH,
    "x = uuid.uuid1()": FRESH,
    "with tempfile.TemporaryDirectory() as d: open('where.txt', 'w').write(d)": "name of a temporary file",
    "x = random.SystemRandom().random()": FRESH,
    "x = ThreadPoolExecutor().submit(uuid.uuid4).result()": FRESH,
    "x = random.random()": UNSEEDED,
    "x = random.Random().random()": UNSEEDED,
    "x = np.random.RandomState().rand()": UNSEEDED,
    "x = pd.Series([1, 2]).sample()": UNSEEDED,
    "x = fakes.name()": UNSEEDED,
    "x = fakes.plain(), dt.date.today(), pd.to_datetime('2020-01-02').strftime('%d')": "",
    "x = copy.deepcopy((np.random.RandomState(3), np.random.default_rng(1), random.Random(2)))": "",
    "with tools.Timer(), tempfile.TemporaryDirectory(): tools.say()": "",
    "x = list(tqdm(range(3))); logging.warning('a'); await asyncio.sleep(0.001)": "",
    "%%time\nx = 1": "",
    "x = [time.time, dt.datetime.now, dt.date.today, os.urandom]\n"
    "assert x == pickle.loads(pickle.dumps(x)) == pickle.loads(cloudpickle.dumps(x))": "",
    "x = np.random.get_state(); np.random.seed(1); np.random.set_state(x); del x": "",
    "x = np.random.rand()": UNSEEDED,
    "np.random.seed(1); random.seed(1)": "",
    "x = np.random.rand(), random.random()": "",
    "random.seed()": UNSEEDED,
}
IN_HELPERS = {
    "np.random.seed(0); x = Parallel(2)(delayed(seeded)(n) for n in range(3))": "",
    "x = Parallel(2)(delayed(lambda: __import__('urllib3').__name__)() for n in range(3))": "",
    "x = Parallel(2)(delayed(lambda: np.random.rand())() for n in range(3))": UNSEEDED,
    "x = Parallel(2)(delayed(lambda: time.time())() for n in range(3))": CLOCK,
    "x = Parallel(2)(delayed(uuid.uuid4)() for n in range(3))": FRESH,
    "with multiprocessing.Pool(2) as pool: x = pool.map(seeded, range(3))\ndel pool": "",
    "with multiprocessing.Pool(2) as pool: x = pool.map(draw, range(3))\ndel pool": UNSEEDED,
}


def check_reasons(project, shared, cases):
    """Run each piece of code as a step, and compare why it is never cached with what is expected."""
    project.write(shared + "".join(f"--- step:s{n}\n{code}\n" for n, code in enumerate(cases))).run(workers=1)
    reasons = [step.reason if step.reason_code == "uncacheable" else "" for step in project.record.steps]
    found = {
        code: expected if expected and expected in reason else reason
        for (code, expected), reason in zip(cases.items(), reasons, strict=True)
    }
    assert found == cases


def test_what_counts_in_the_worker_and_in_its_helpers(project):
    check_reasons(project, SHARED, IN_THE_WORKER | IN_HELPERS)


def test_native_draws_of_polars_need_a_seed(project):
    require_package("polars")
    cases = {
        "x = pl.DataFrame({'a': [1, 2]}).sample(1)": UNSEEDED,
        "x = pl.DataFrame({'a': [1, 2]}).sample(1, seed=1), pl.Series([1, 2]).shuffle(3)": "",
    }
    check_reasons(project, "--- imports\nimport polars as pl\n", cases)


def test_a_missing_seed_that_costs_time_is_pointed_out(project):
    project.write("""
        --- imports
        import random, time
        --- step:quick
        spare = random.random()
        --- step:split
        rows = [1, 2, 3]
        random.shuffle(rows)
        --- step:train
        time.sleep(1)
        model = rows[0]
    """).run()
    (notice,) = project.record.notices
    assert "step 'split'" in notice and "cell 3, line 2" in notice and "random.seed(0)" in notice


def test_a_stopwatch_from_the_cache_shows_the_time_of_this_run(project):
    project.write("""
        --- imports
        import time
        --- step:start
        began = time.time()
        --- step:show
        print(f"{time.time() - began} first")
    """).run()
    assert project.run() == {}
    project.edit("first", "second")
    edited = time.time()
    assert list(project.run()) == ["show"]
    assert float(project.printed.split()[0]) <= time.time() - edited


def test_a_kept_stopwatch_makes_the_steps_that_it_times_run(project):
    project.write("""
        --- imports
        import time
        --- step:before
        rows = [1]
        --- step:start
        began = time.time()
        --- step:work
        total = sum(rows)
        --- step:end
        print(time.time() - began)
    """).run()
    assert project.run() == {}
    project.edit("print(time.time() - began)", "scores = {'seconds': time.time() - began}")
    assert list(project.run()) == ["start", "work", "end"]
    assert list(project.run()) == ["start", "work", "end"]
