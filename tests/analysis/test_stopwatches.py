"""Which clock readings are only printed, and which code a kept stopwatch times."""

import pytest

from kale_ext import Pipeline
from support.notebooks import plan_of, write_notebook

TIMER = """\
class Timer:
    def __enter__(self):
        self.began = time.time()
        return self
    def __exit__(self, *error):
        {}
"""
TIMED = """\
@contextmanager
def timed():
    began = time.time()
    yield
    {}
"""


def parts_of(*cells):
    steps = "".join(f"\n--- step:s{number}\n{cell}" for number, cell in enumerate(cells))
    return plan_of(f"--- imports\nimport time{steps}").parts


def printed(*cells):
    """The lines of each step that are only printed."""
    return [
        [line for cell, line in part.clocks.printed if cell == part.code_spans[0].cell]
        for part in parts_of(*cells)
    ]


def measured(*cells):
    return [[(first, last) for _, first, last in part.measured] for part in parts_of(*cells)]


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("t = time.time()\nfit()\nprint(f'{time.time() - t:.1f}')", [1, 3]),
        (
            "from time import perf_counter as tick\nt = tick()\ns = tick() - t\nlog.info('%s', round(s))",
            [2, 3],
        ),
        ("t = datetime.now()\nprint('took %d' % (datetime.now() - t).total_seconds())", [1, 2]),
        ("total = 0\nfor n in ns:\n    t = time.time()\n    total += time.time() - t\nprint(total)", [3, 4]),
        ("def since(t):\n    return time.time() - t\nt = time.time()\nprint(since(t))", [2, 3]),
        ("T = time.time()\ndef say(text):\n    print(time.time() - T, text)\nsay('a')", [1, 3]),
        (TIMER.format("print(time.time() - self.began)") + "with Timer(): fit()", [3, 6]),
        (TIMER.format("pass") + "with Timer() as timer: save(timer)", []),
        (TIMED.format("print(time.time() - began)") + "with timed(): fit()", [3, 5]),
        ("t = time.time()\nprint(time.time() - t)\nt = time.time()\nsave(time.time() - t)", [1, 2]),
    ],
)
def test_readings_that_are_only_printed(code, lines):
    assert printed(code) == [lines]


@pytest.mark.parametrize(
    "use",
    [
        "pass",
        "print(t); save(t)",
        "print(t, file=out)",
        "print(t); x = [t]",
        "print(t)\nif t > 3: x = 1",
        "print(t); x = rows[int(t)]",
        "print(t); run.began = t",
        "print(t); f = lambda: t",
        "print(t); x = globals()['t']",
        "print(t); x = frame.query('at > @t')",
        "print(t)\n%time save(t)",
        "print(t); mlflow.log_metric('t', t)",
        "with redirect_stdout(text): print(t)",
        "def f(x): return x\nprint(t); save(f(t))",
        "def f(): return t\nprint(t); x = list(map(f, xs))",
        "def f(*xs): save(xs)\nprint(t); f(t)",
        "def f():\n    global u\n    u = t\nprint(t)",
        "print(t)\ntry:\n    fit()\n    t = 0\nexcept OSError:\n    save(t)",
        "u = 0\nfor n in ns:\n    save(u)\n    u = t\nprint(t)",
        "t\n--- step:below\nsave(_)",
        "print(t)\n--- pipeline-metrics\nprint(t)",
    ],
)
def test_any_other_use_keeps_a_reading(use):
    assert printed(f"t = time.time()\n{use}")[0] == []


def test_a_printed_stopwatch_can_start_in_one_step_and_end_in_another():
    cells = ("t = time.monotonic()", "fit()", "print(time.monotonic() - t)")
    assert printed(*cells) == [[1], [], [1]]
    assert measured(*cells) == [[], [], []]
    assert parts_of(*cells)[2].clocks.stopwatches == {"t": "monotonic"}


def test_a_start_that_could_not_be_restarted_is_kept():
    assert printed("t = int(time.time())", "print(time.time() - t)") == [[], [1]]


@pytest.mark.parametrize(
    ("code", "stretches"),
    [
        ("load()\nt = time.time()\nfit()\nsave(time.time() - t)\nplot()", [(2, 4)]),
        ("t = time.time()\nfit()\nseconds = time.time() - t", [(1, 3)]),
        ("for n in ns:\n    load()\n    t = time.time()\n    fit()\n    save(time.time() - t)", [(3, 5)]),
        ("end = time.time() + 5\nwhile time.time() < end:\n    fit()\nplot()", [(1, 3)]),
        ("for n in ns:\n    marks.append(time.time())\n    fit()\nplot()", [(1, 3)]),
        ("marks = {'a': time.time()}\nfit()\nsave(time.time() - marks['a'])\nplot()", [(1, 3)]),
        ("def now(): return time.time()\nt = now()\nfit()\nsave(now() - t)\nplot()", [(2, 4)]),
        (
            TIMER.format("self.seconds = time.time() - self.began") + "with Timer():\n    fit()\nplot()",
            [(7, 8)],
        ),
        (TIMED.format("save(time.time() - began)") + "with timed():\n    fit()\nplot()", [(6, 7)]),
        ("since = time.time() - 60\nfit(since)\nname = f'{time.time()}'\nsave(name)", []),
        ("def f():\n    t = time.time()\n    save(time.time() - t)\nf()\nfit()\nf()", []),
    ],
)
def test_the_code_that_a_kept_stopwatch_times(code, stretches):
    assert measured(code) == [stretches]


def test_a_kept_stopwatch_times_the_steps_in_between():
    cells = ("load()\nt = time.time()", "fit()\nscore()", "save(time.time() - t)\nplot()", "show()")
    assert measured(*cells) == [[(2, 2)], [(1, 2)], [(1, 1)], []]


@pytest.mark.parametrize(
    ("cells", "use"),
    [
        (("t = time.time()\nlog.info(t)",), "save(t)"),
        (("def now(): return time.time()", "t = now()\nlog.info(t)"), "save(t)"),
        (("t = time.time()", "fit()"), "save(time.time() - t)"),
    ],
)
def test_the_digest_changes_when_a_step_below_keeps_the_reading(cells, use):
    before, after = (parts_of(*cells, last)[-2].clocks.digest for last in ("log.info(t)", use))
    assert before != after


def test_a_logged_stopwatch_times_its_code_if_the_log_is_kept():
    parts = parts_of(
        "load()\nt = time.time()", "fit()", "log.info(time.time() - t)", "print(time.time() - t)"
    )
    logged = [[(first, last) for _, first, last in part.clocks.logged] for part in parts]
    assert logged == [[(2, 2)], [(1, 1)], [(1, 1)], []]
    assert not any(part.measured for part in parts)


def test_a_print_that_is_replaced_keeps_its_readings():
    assert printed("print = partial(print, file=out)\nt = time.time()\nprint(time.time() - t)") == [[]]


@pytest.mark.parametrize(
    ("code", "is_kept"),
    [
        ("pd.DataFrame(search.cv_results_).to_csv('a.csv')", True),
        ("table = pd.DataFrame(search.cv_results_)\ntable.sort_values('rank_test_score').to_csv('a')", True),
        ("all = {}\nall['a'] = cross_validate(m, X, y)\njson.dump(all, out)", True),
        ("def score(m): return cross_validate(m, X)\nrows.append(score(m))\nsave_all(rows)", True),
        ("def keep(table): table.to_parquet('a')\nkeep(pd.DataFrame(cross_validate(m, X)))", True),
        ("x = cross_validate(m, X)['fit_time']", True),
        ("pd.DataFrame(search.cv_results_)[['params', 'mean_test_score']].to_csv('a.csv')", False),
        ("scores = cross_validate(m, X)\nmlflow.log_metric('a', scores[f'test_{name}'].mean())", False),
        ("print(pd.DataFrame(search.cv_results_))\njoblib.dump(search.best_estimator_, 'a')", False),
    ],
)
def test_a_librarys_timings_count_if_they_are_named_or_written_out(code, is_kept):
    assert parts_of(code)[0].clocks.timed_modules == ("sklearn.model_selection",) * is_kept


def test_only_a_step_that_begins_inside_a_kept_stopwatch_is_timed_from_above(tmp_path):
    text = """
        --- step:own
        import time
        t = time.time()
        times = [time.time() - t]
        --- step:starts
        start = time.time()
        --- step:inside
        x = 1
        --- step:stops
        total = time.time() - start
        --- step:after
        t = time.time()
        times.append(time.time() - t)
        """
    parts = Pipeline.open(write_notebook(tmp_path, text)).plan.parts
    assert [part.step for part in parts if part.clocks.is_timed_from_above] == ["inside", "stops"]
