import pytest

from kale_ext.libraries import calls
from kale_ext.libraries.call_effects import IMPORT_STATE, OPEN_FILE, CallEffect
from kale_ext.libraries.calls import UNKNOWN, changes_receiver, function_effect, method_effect
from kale_ext.libraries.known import GENERATORS, known
from kale_ext.model.manifest import GENERATOR
from kale_ext.worker.process_state import rng


def test_the_longest_listed_prefix_decides():
    assert function_effect("numpy.linalg.norm") == CallEffect()
    assert function_effect("numpy.random.rand") == CallEffect(draws=("numpy",))
    assert function_effect("numpy.random.seed") == CallEffect("plain", seeds=("numpy",))


@pytest.mark.parametrize("path", ["mystery.process", "numpy_extras.norm"])
def test_an_unlisted_package_may_do_anything(path):
    assert function_effect(path) is UNKNOWN


@pytest.mark.parametrize(
    ("path", "configures", "seeds"),
    [
        ("mystery.set_seed", "state", GENERATORS),
        ("mystery.set_backend", "setting", ()),
        ("mystery.init", "state", ()),
        ("mystery.settle", None, ()),
        ("builtins.set", None, ()),
        ("pandas.set_option", None, ()),
    ],
)
def test_only_an_unlisted_function_is_judged_by_its_name(path, configures, seeds):
    effect = function_effect(path)
    assert (effect.configures, effect.seeds) == (configures, seeds)


def test_a_class_keeps_its_arguments_unless_it_is_from_pandas():
    assert function_effect("sklearn.ensemble.BaggingClassifier").result == "holder"
    assert function_effect("pandas.DataFrame").result == "new"


def test_a_method_is_looked_up_by_its_name_and_then_by_its_package():
    assert method_effect("append", "mystery").changes == "first"
    assert method_effect("unlisted", "pandas") == CallEffect()
    assert method_effect("unlisted", "mystery") is UNKNOWN


def test_some_packages_give_a_listed_method_another_meaning():
    assert method_effect("eval", "pandas").accesses == "@names"
    assert method_effect("eval", "torch") is UNKNOWN
    assert method_effect("get", "matplotlib").changes == "first"
    assert method_effect("savefig", "matplotlib").file == "write"


def test_which_methods_mutate_their_receiver():
    assert list(filter(changes_receiver, ["append", "sort", "copy", "shuffle", "unlisted"])) == [
        "append",
        "sort",
    ]


def test_the_table_uses_the_constants_that_analysis_compares_with():
    assert function_effect("builtins.open").unpicklable == OPEN_FILE
    setters = ["os.chdir", "os.putenv", "site.addsitedir"]
    assert {function_effect(path).process for path in setters} == IMPORT_STATE


def test_an_entry_for_an_unknown_package_only_makes_analysis_more_careful():
    paths = [path for path in calls._TABLE if not path.startswith(".") and not known(path.partition(".")[0])]
    assert "duckdb.connect" in paths
    for path in paths:
        assert calls._TABLE[path] != CallEffect(), (
            f"{path} is said to be harmless, which only known.py may say"
        )
        for effect in (function_effect(path), function_effect(f"{path}.anything")):
            for field in ("result", "changes", "stores", "calls", "draws", "declarative"):
                assert getattr(effect, field) == getattr(UNKNOWN, field), path
    assert all(map(known, (*calls._READING_METHODS, *calls.PLOTTING)))


def test_the_worker_can_hand_on_each_generator():
    assert list(rng._GENERATORS) == [GENERATOR + name for name in GENERATORS]
