"""The source of each lightweight Python component."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kale_ext.kubeflow.archive import worker_archive
from kale_ext.kubeflow.tasks import LAST, PodTask
from kale_ext.kubeflow.text import source_of
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Recipe
from kale_ext.model.pod import Shared

MOST_SOURCE_BYTES = 100_000
"""A component's source is one argument of a command. Linux allows 131,071 bytes, and Kubeflow adds to it."""

_PUBLISH = '''\
def {function}(worker: Output[Artifact]):
    # The parameters and the shared cells' imports and definitions, which any step may repeat
    shared = {shared}
    import base64, bz2, json, pathlib

    # The code that runs a step, as file names and texts
    archive = """
{archive}"""
    files = json.loads(bz2.decompress(base64.b64decode(archive)))
    for name, text in [*files.items(), ("shared-0000.json", json.dumps(shared))]:
        path = pathlib.Path(worker.path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
'''

_PUBLISH_MORE = """\
def {function}(earlier: Input[Artifact], worker: Output[Artifact]):
    # Shared cells for which the task before had no room
    shared = {shared}
    import json, pathlib, shutil

    shutil.copytree(earlier.path, worker.path, dirs_exist_ok=True)
    pathlib.Path(worker.path, "shared-{number:04}.json").write_text(json.dumps(shared))
"""

_RUN = """\
def {function}({signature}):
    job = {job}
    import sys
    sys.path.insert(0, worker.path)
    from kale_ext.worker.pod.task import {entry}
    {entry}(job, worker, [{inputs}], {output}, {parameters})
"""


def spread(shared: Shared) -> Iterator[Shared]:
    """What each publishing task holds. The first, which has the worker, is nearly always enough."""
    current, recipes = replace(shared, recipes=()), list[Recipe]()
    room = MOST_SOURCE_BYTES - _size(publisher("", current, 0)) - 1000
    for recipe in shared.recipes:
        size = _size(source_of(recipe)) + 12
        if size > room:
            yield replace(current, recipes=tuple(recipes))
            current, recipes, room = Shared(), [], MOST_SOURCE_BYTES - 1000
        recipes.append(recipe)
        room -= size
    yield replace(current, recipes=tuple(recipes))


def publisher(function: str, shared: Shared, number: int) -> str:
    if number:
        source = _PUBLISH_MORE.format(function=function, shared=source_of(shared), number=number)
        return _within_limit(source, "A statement in the shared cells")
    archive = "\n".join(textwrap.wrap(worker_archive(), 1000))
    source = _PUBLISH.format(function=function, shared=source_of(shared), archive=archive)
    return _within_limit(source, "The worker, with the parameters' defaults,")


def runner(function: str, task: PodTask, inputs: list[str], parameters: Mapping[str, tuple[str, str]]) -> str:
    """`parameters` has the argument and its annotation for each of the notebook's names."""
    is_last = task.job.name == LAST
    signature = [
        *(f"{name}: Input[Artifact]" for name in ("worker", *inputs)),
        *(f"{argument}: {annotation}" for argument, annotation in parameters.values()),
        "metrics: Output[Metrics]" if is_last else "values: Output[Artifact]",
    ]
    given = ", ".join(f"{source_of(name)}: {argument}" for name, (argument, _) in parameters.items())
    source = _RUN.format(
        function=function,
        signature=", ".join(signature),
        job=source_of(task.job),
        entry="finish" if is_last else "run_job",
        inputs=", ".join(inputs),
        output="metrics" if is_last else "values",
        parameters=f"{{{given}}}",
    )
    return _within_limit(source, f"The code of '{task.title}'")


def _size(source: str) -> int:
    return len(json.dumps(source, ensure_ascii=False).encode())  # As a cluster passes it


def _within_limit(source: str, subject: str) -> str:
    if (size := _size(source)) > MOST_SOURCE_BYTES:
        raise UsageError(
            f"{subject} takes {size:,} bytes, and a Kubeflow task holds at most {MOST_SOURCE_BYTES:,}. "
            "Split it, or move the data in it to a file."
        )
    return source
