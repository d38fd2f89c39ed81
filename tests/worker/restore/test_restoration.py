"""A real kernel that is restored has what running the cells would give, and nothing of ours."""

import os

import pytest

from kale_ext import UsageError
from kale_ext.store.run_lock import RunLock
from kale_ext.store.trust.signing import KEY_VARIABLE
from support.restoring import new_kernel

pytestmark = pytest.mark.slow

START = """
    --- imports
    import logging, os, random, sqlite3, sys, time
    --- functions
    def slow(value):
        time.sleep(0.15)
        print("made", value)
        return [value]
"""
HOOKS = """(
    lambda ip, builtins, bootstrap: [
        sorted(name for name in vars(ip) if name in ("run_code", "transform_ast", "run_line_magic")),
        {event: len(callbacks) for event, callbacks in ip.events.callbacks.items()},
        [name for name in vars(builtins) if "kale" in name],
        [name for name in __import__("os").environ if name.startswith("KALE_EXT_RUN")],
        [id(each) for each in (bootstrap._find_and_load, bootstrap._find_spec, bootstrap._load_unlocked)],
        [id(each) for each in (__import__("sys").stdout, __import__("random").seed, __import__("time").time)],
        id(__import__("logging").Handler.handle),
    ]
)(get_ipython(), __import__("builtins"), __import__("importlib")._bootstrap)"""


def test_every_name_and_all_set_up_is_back_and_slow_statements_are_reused(project):
    project.write(
        START
        + """
    --- parameters
    k = 1
    double = k * 2
    --- step:set_up
    logging.basicConfig(filename="log.txt", level="INFO")
    os.makedirs("work", exist_ok=True)
    sys.path.append("src")
    random.seed(3)
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t as select 7")
    logging.info("set up")
    --- step:fit
    class Model:
        def fit(self):
            self.weights = slow(random.random() * double)
    model = Model()
    alias, unread = {"model": model}, (number for number in range(3))
    model.fit()
    parts = {}
    for key in "ab":
        parts[key] = slow(key)
        logging.info(key)
    ---
    %%time
    timed = slow(k)
    ---
    os.chdir("work")
    ---
    below = 1
    """
    ).run({"k": 5})

    with new_kernel(project.folder) as kernel:
        hooks = kernel.value(HOOKS)
        outcome = kernel.restore(project.path, {"k": 5}, cell="c6")

        assert (outcome["status"], outcome["statements"]) == ("restored", 4), outcome
        assert kernel.printed["c4"] == "made 2.3796462709189137\nmade a\nmade b\n"
        assert kernel.value("(model.weights, parts, timed, random.random())") == (
            [2.3796462709189137],
            {"a": ["a"], "b": ["b"]},
            [5],
            0.5442292252959519,
        )
        assert kernel.value("alias['model'] is model and type(model) is sys.modules['__main__'].Model")
        assert kernel.value("(list(unread), connection.execute('select * from t').fetchall())") == (
            [0, 1, 2],
            [(7,)],
        )
        assert kernel.value("(os.path.basename(os.getcwd()), sys.path[-1], 'below' in dir())") == (
            "work",
            "src",
            False,
        )
        assert kernel.value(HOOKS) == hooks
        reply, _ = kernel.execute("logging.info('later')")
        assert reply["execution_count"] == 8
        assert (project.folder / "log.txt").read_text().split()[-3:] == [
            f"INFO:root:{text}" for text in ("a", "b", "later")
        ]
        assert "Restart the kernel" in kernel.restore(project.path)["message"]


def test_a_step_is_loaded_whole_only_if_its_entry_holds_all_that_it_left(project):
    project.write(
        START
        + """
    --- step:load
    time.sleep(0.1)
    rows = [1, 2]
    table = {"rows": rows}
    random.seed(1)
    os.environ["LOADED"] = "yes"
    print("loaded")
    --- step:change
    rows.append(3)
    --- step:leftover
    scratch = rows
    total = sum(table["rows"])
    --- step:changes_what_the_kernel_holds
    rows.append(4)
    --- step:end
    last = total, len(table["rows"]), len(rows), random.random()
    """
    ).run()

    with new_kernel(project.folder) as kernel:
        outcome = kernel.restore(project.path)

        assert (outcome["status"], outcome["steps"], kernel.printed["c2"]) == ("restored", 2, "loaded\n")
        assert kernel.value("(last, scratch is rows is table['rows'], os.environ['LOADED'])") == (
            (6, 4, 4, 0.13436424411240122),
            True,
            "yes",
        )


def test_an_edit_to_a_file_or_a_setting_makes_the_statement_run(project):
    project.write(
        START
        + """
    --- step:work
    import decimal
    with open("data.txt", "w") as file:
        file.write("old")
    text = slow(open("data.txt").read())
    same = slow(0)
    decimal.getcontext().prec = 3
    third = slow(str(decimal.Decimal(1) / 3))
    """
    ).run()
    project.edit('"old"', '"new"')
    project.edit("prec = 3", "prec = 2")

    with new_kernel(project.folder) as kernel:
        assert kernel.restore(project.path)["statements"] == 1
        assert kernel.value("(third, text, same)") == (["0.33"], ["new"], [0])


def test_a_restore_stops_at_a_failure_an_interrupt_or_a_run_and_leaves_no_hook(project):
    project.write("""
        --- step:first raises-exception
        x = 1
        raise KeyError
        --- step:second
        import time
        print("waiting", flush=True)
        while waits:
            time.sleep(0.01)
        raise ValueError("no good")
        ---
        below = 1
    """)
    project.edit("x = 1", "waits = True")

    with new_kernel(project.folder) as kernel:
        hooks = kernel.value(HOOKS)
        restore = project.pipeline.plan_restore()
        with RunLock(project.path).hold(print, lambda: False):
            assert "is under way" in kernel.carry_out(restore)["message"]
            with pytest.raises(UsageError, match="is under way"):
                project.pipeline.plan_restore()
        outcome = kernel.carry_out(restore, on_text=lambda text: kernel.manager.interrupt_kernel())
        assert (outcome["status"], outcome["cell"]) == ("interrupted", "c1")
        assert kernel.value(HOOKS) == hooks

    project.edit("waits = True", "waits = False")
    with new_kernel(project.folder) as kernel:
        outcome = kernel.restore(project.path)
        assert outcome["message"].startswith("The restore stopped at cell 2: it raised ValueError: no good.")
        assert not kernel.value("'below' in dir()")
        with RunLock(project.path).hold(pytest.fail, lambda: False):
            pass


def test_results_that_are_not_signed_as_the_users_are_not_loaded(project, monkeypatch, tmp_path_factory):
    project.write(f"{START}    --- step:a\n    a = slow(1)\n    --- step:b\n    b = a").run()
    monkeypatch.setitem(os.environ, KEY_VARIABLE, str(tmp_path_factory.mktemp("other") / "key"))

    with new_kernel(project.folder) as kernel:
        outcome = kernel.restore(project.path)

        assert (outcome["steps"], outcome["statements"], kernel.value("b")) == (0, 0, [1])
