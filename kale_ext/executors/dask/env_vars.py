"""Compares environment variables. Steps have their worker's, while the cache and the user know ours."""

import os
import re
from collections.abc import Mapping
from hashlib import sha256

from kale_ext.model.process_variables import is_process_variable
from kale_ext.model.task import Task
from kale_ext.model.traces import EVERY_VARIABLE, Traces
from kale_ext.store.trust.signing import keyed_digest

_ANY_OF_THE_PROCESS = "TZ, LANG or another that Python and native libraries read"
_NAMED = re.compile(r"""(?:["']|\$\{?)([A-Za-z_]\w*)""")


def digests_of(environment: Mapping[str, str]) -> dict[str, str]:
    """A digest of each variable's value. The values may be secrets, and stay on their machine.

    A worker has no key, so these must not be stored as they are: a reader could try out passwords.
    """
    return {name: _digest(text) for name, text in environment.items()}


def _digest(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:8]


def of_the_process(digests: dict[str, str]) -> str:
    """One digest of the variables that Python and native libraries read by themselves."""
    return keyed_digest(repr(sorted(item for item in digests.items() if is_process_variable(item[0]))))


def as_packages(digests: dict[str, str]) -> dict[str, str]:
    """The variables as if they were packages.

    With `count_as_modules`, this makes the cache compare a worker's variables as it does its packages.
    """
    groups = {EVERY_VARIABLE: repr(sorted(digests.items())), _ANY_OF_THE_PROCESS: of_the_process(digests)}
    return {f"${name}": keyed_digest(digest)[:16] for name, digest in (digests | groups).items()}


def count_as_modules(traces: Traces) -> None:
    """List the variables that a part read among its modules, under the names that `as_packages` gives.

    The cache's key has the time zone and the like of the first workers only, so every part counts those too.
    """
    traces.modules += [f"${name}" for name in (*traces.variables, _ANY_OF_THE_PROCESS)]


def differing(task: Task, here: dict[str, str], there: dict[str, str]) -> list[str]:
    """The variables that the part's code names, that are set here, and that differ on its worker."""
    code_spans = (*task.part.code_spans, *(replayable.span for replayable in task.replayables))
    named = {name for span in code_spans for name in _NAMED.findall(span.source)} - {"PYTHONHASHSEED"}
    return sorted(name for name in named & here.keys() if here[name] != there.get(name))
