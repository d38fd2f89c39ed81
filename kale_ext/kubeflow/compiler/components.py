"""Writes the source of each lightweight Python component: the function that a task runs.

A task either runs a job or is a *publisher*, which writes data from its own source to an artifact for later
tasks. Data that is too large for one component is spread over a chain of publishers, each of which adds to
the artifact of the one before.
"""

import base64
import json
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from kale_ext.kubeflow.compiler.literals import source_of
from kale_ext.kubeflow.compiler.tasks import LAST_JOB, PodTask
from kale_ext.kubeflow.names import Identifiers, stem_of
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import ReplayableStatement
from kale_ext.model.pod import SharedPodConfig

MAX_SOURCE_BYTES = 100_000
"""A component's source is one argument of a command. Linux allows 131,071 bytes, and Kubeflow adds to it."""
_CHUNK_BYTES = 72_000
"""How much of an archive one component holds. It is written as base64, in which nothing is expanded."""
_MARGIN_BYTES = 1000
"""Room that is kept free in a component that is filled with replayable statements."""

Publisher = Callable[[str], str]
"""Takes the name for a publisher's function, and returns the source of that function."""

_PUBLISH_BYTES = '''\
def {function}({earlier}published: Output[Artifact]):
    import base64, pathlib

    archive = {before}base64.b64decode("""
{archive}""")
    pathlib.Path(published.path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(published.path).write_bytes(archive)
'''

_PUBLISH_WORKER = '''\
def {function}({earlier}published: Output[Artifact]):
    # The parameters and the shared cells' imports and definitions, which any step may repeat
    shared = {shared}
    import base64, bz2, json, pathlib

    # The code that runs a step, and the versions of the kernel's packages, as file names and texts
    archive = {before}base64.b64decode("""
{archive}""")
    files = json.loads(bz2.decompress(archive))
    for name, text in [*files.items(), ("shared-0000.json", json.dumps(shared))]:
        path = pathlib.Path(published.path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
'''

_PUBLISH_MORE = """\
def {function}(earlier: Input[Artifact], published: Output[Artifact]):
    # Shared cells for which the task before had no room
    shared = {shared}
    import json, pathlib, shutil

    shutil.copytree(earlier.path, published.path, dirs_exist_ok=True)
    pathlib.Path(published.path, "shared-{number:04}.json").write_text(json.dumps(shared))
"""

_RUN = """\
def {function}({signature}):
    import sys
    sys.path.insert(0, worker.path)
    from kale_ext.worker.pod.main import {entry}
    {entry}({job}, worker, [{inputs}], {output}, {parameters}{more})
"""


def file_publishers(archive: bytes) -> Iterator[Publisher]:
    """The chain of publishers whose last artifact is `archive`."""
    for start in range(0, len(archive), _CHUNK_BYTES):
        yield partial(_render, _PUBLISH_BYTES, _chunk_fields(archive, start), "A file")


def worker_publishers(shared: SharedPodConfig, archive: bytes) -> Iterator[Publisher]:
    """The chain of publishers whose last artifact is a folder with the worker's `archive` and `shared`.

    One publisher is often enough.
    """
    last_start = range(0, len(archive), _CHUNK_BYTES)[-1]
    yield from file_publishers(archive[:last_start])
    last_chunk = _chunk_fields(archive, last_start)
    subject = "The worker, with the parameters' defaults,"
    without_replayables = last_chunk | {"shared": source_of(replace(shared, replayables=()))}
    base_size = _size(_render(_PUBLISH_WORKER, without_replayables, subject, ""))
    for number, portion in enumerate(_split(shared, MAX_SOURCE_BYTES - base_size - _MARGIN_BYTES)):
        fields = last_chunk | {"shared": source_of(portion), "number": number}
        if number == 0:
            yield partial(_render, _PUBLISH_WORKER, fields, subject)
        else:
            yield partial(_render, _PUBLISH_MORE, fields, "A statement in the shared cells")


def _chunk_fields(archive: bytes, start: int) -> dict[str, object]:
    """The template fields for the publisher that adds the chunk at `start` to the chunks before it."""
    encoded = base64.b64encode(archive[start : start + _CHUNK_BYTES]).decode()
    return {
        "earlier": "earlier: Input[Artifact], " if start else "",
        "before": "pathlib.Path(earlier.path).read_bytes() + " if start else "",
        "archive": "\n".join(textwrap.wrap(encoded, 1000)),
    }


def _split(shared: SharedPodConfig, room: int) -> Iterator[SharedPodConfig]:
    """Split `shared` into portions that each fit a component.

    The first portion has all the other fields, and `room` bytes for replayable statements.
    """
    portion = shared
    replayables: list[ReplayableStatement] = []
    for replayable in shared.replayables:
        size = _size(source_of(replayable)) + 12
        if size > room:
            yield replace(portion, replayables=tuple(replayables))
            portion = SharedPodConfig()
            replayables = []
            room = MAX_SOURCE_BYTES - _MARGIN_BYTES
        replayables.append(replayable)
        room -= size
    yield replace(portion, replayables=tuple(replayables))


def job_source(
    function: str, task: PodTask, inputs: list[str], parameters: Mapping[str, tuple[str, str]]
) -> str:
    """The source of the function that runs a task's job.

    `inputs` names the function's input artifacts, apart from the worker. `parameters` maps each of the
    notebook's parameters to the name and annotation of the function's argument.
    """
    is_last = task.job.name == LAST_JOB
    has_report = task.options.report is not False and any(part.kind == "step" for part in task.job.parts)
    identifiers = Identifiers([*inputs, *(argument for argument, _ in parameters.values())])
    exports = [identifiers.claim(stem_of(variable), "_output") for variable in task.job.exports.values()]
    signature = [
        *(f"{name}: Input[Artifact]" for name in ("worker", *inputs)),
        *(f"{argument}: {annotation}" for argument, annotation in parameters.values()),
        "metrics: Output[Metrics]" if is_last else "values: Output[Artifact]",
    ]
    more_arguments = ""
    if has_report:
        signature.append("report: Output[HTML]")
        more_arguments += ", report"
    if exports:
        signature += [f"{name}: Output[Artifact]" for name in exports]
        more_arguments += f", exports=[{', '.join(exports)}]"
    given = ", ".join(f"{source_of(name)}: {argument}" for name, (argument, _) in parameters.items())
    fields: dict[str, object] = {
        "signature": ", ".join(signature),
        "job": source_of(task.job),
        "entry": "finish" if is_last else "run_job",
        "inputs": ", ".join(inputs),
        "output": "metrics" if is_last else "values",
        "parameters": f"{{{given}}}",
        "more": more_arguments,
    }
    return _render(_RUN, fields, f"The code of '{task.title}'", function)


def _size(source: str) -> int:
    """The bytes that `source` takes as JSON, which is how a cluster passes it."""
    return len(json.dumps(source, ensure_ascii=False).encode())


def _render(template: str, fields: Mapping[str, object], subject: str, function: str) -> str:
    """Fill a template in. `subject` begins the error message if the result is too large."""
    source = template.format(function=function, **fields)
    if (size := _size(source)) > MAX_SOURCE_BYTES:
        raise UsageError(
            f"{subject} takes {size:,} bytes, and a Kubeflow task holds at most {MAX_SOURCE_BYTES:,}. "
            "Split it, or move the data in it to a file."
        )
    return source
