"""Writes the tasks that add to Kubeflow's cache key what only a run can know.

`cache-keys` runs first in every run. Each of its outputs is a text that cached tasks take as a parameter, so
that they run again when the text changes. Each depends on the pod's environment variables. A PodDefault or a
webhook sets those by a pod's labels and annotations, so a step with its own gets a `cache-keys` task too.

A hit does not check that the artifacts are still in the store. So `cache-marker`, which is cached for good,
leaves an artifact that is older than all others. While the marker is there, no lifecycle rule has removed
anything. Once it is gone, keys last only for the day, as no rule removes an object that is younger.
"""

from collections.abc import Mapping

from kale_ext.kubeflow.compiler.literals import source_of
from kale_ext.model.pod import MAX_CACHE_DAYS, UNKEYED_VARIABLE, CacheConditions

MARKER = """\
def {function}(marker: Output[Artifact]):
    import pathlib

    pathlib.Path(marker.path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(marker.path).write_text("Cached results are kept for as long as this file is.")
"""

_KEYS = """\
def {function}(marker: Input[Artifact], {signature}):
    import datetime, hashlib, os, pathlib, re, time

    variables = sorted(each for each in map("=".join, os.environ.items()) if not re.match({unkeyed}, each))
    print("The keys depend on the variables", *(each.partition("=")[0] for each in variables))
    # The digest is slow, as a variable may be a password.
    environment = hashlib.pbkdf2_hmac("sha256", ascii(variables).encode(), b"kale-ext", 100_000)

    def states(top):
        if not os.path.exists(top):  # The time of its folder shows whether it has come and gone.
            return next(each for each in pathlib.Path(top).parents if os.path.exists(each)).stat().st_ctime_ns
        paths = [top]
        for folder, folders, files in os.walk(top, followlinks=True):
            paths += [os.path.join(folder, name) for name in folders + files]
        found = ((path, os.stat(path)) for path in sorted(paths) if os.path.exists(path))
        return [(path, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in found]

    def write(output, seconds, has_date, paths):
        now, days = time.time(), {days} if os.path.exists(marker.path) else 1
        files = [states(path) for path in paths]
        date = has_date and datetime.date.today()
        key = days, now // (days * 86400), seconds and now // seconds, date, files, environment
        pathlib.Path(output).parent.mkdir(parents=True, exist_ok=True)
        pathlib.Path(output).write_text("key-" + hashlib.sha256(ascii(key).encode()).hexdigest()[:16])

{calls}"""

Key = tuple[float, bool, tuple[str, ...]]
"""What one output follows: a length of time in seconds, whether the date, and paths on volumes."""

PLAIN_KEY: Key = (0, False, ())
"""The key that only follows the age of the cache and the environment."""


def key_of(conditions: CacheConditions) -> Key:
    return conditions.seconds, conditions.has_date, conditions.paths


def taking_key(source: str) -> str:
    """The source of a component's function, with a first argument `key` that it does not use."""
    return source.replace("(", "(key: str, ", 1)


def keys_source(function: str, outputs: Mapping[Key, str]) -> str:
    """The source of the function of `cache-keys`. `outputs` has the name of each key's output."""
    calls = (f"    write({name}, *{source_of(list(key))})\n" for key, name in outputs.items())
    signature = ", ".join(f"{name}: OutputPath(str)" for name in outputs.values())
    return _KEYS.format(
        function=function,
        signature=signature,
        unkeyed=source_of(UNKEYED_VARIABLE),
        days=MAX_CACHE_DAYS,
        calls="".join(calls),
    )
